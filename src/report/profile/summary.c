#include "report/profile/summary.h"

#include "result/document.h"

#include <inttypes.h>
#include <string.h>

struct th_summary th_profile_summary(const json_t *section) {
    static const char *const keys[] = {"event", "source",    "period",    "attribution",
                                       "lost",  "throttled", "cut_stacks"};
    struct th_summary summary = {""};
    for (size_t i = 0; i < LENGTH(keys); i++) {
        const json_t *value = json_object_get(section, keys[i]);
        char number[24];
        snprintf(number, sizeof number, "%" PRIu64, th_json_whole(value));
        size_t used = strlen(summary.text);
        if (value)
            snprintf(summary.text + used, sizeof summary.text - used, "%s%s %.96s",
                     used ? ", " : "", keys[i], json_string_value(value) ?: number);
    }
    return summary;
}
