#include "sample/request.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

const char *th_attribution_name(enum th_attribution attribution) {
    static const char *const names[] = {[ATTRIBUTION_PLAIN] = "plain",
                                        [ATTRIBUTION_PRECISE] = "precise",
                                        [ATTRIBUTION_EXACT] = "exact"};
    return names[attribution];
}

void th_facts_note(struct th_profile_facts *facts, const char *format, ...) {
    size_t used = strlen(facts->note);
    if (used > 0 && used + 2 < sizeof facts->note)
        used += (size_t)snprintf(facts->note + used, sizeof facts->note - used, "; ");
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(facts->note + used, sizeof facts->note - used, format, arguments);
    va_end(arguments);
}
