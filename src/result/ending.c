#include "result/ending.h"

#include "result/document.h"

#include <string.h>

const char *th_document_set_signal(json_t *result, int number) {
    const char *name = sigabbrev_np(number);
    json_object_set_new(result, "signal",
                        name ? json_sprintf("SIG%s", name) : json_sprintf("signal %d", number));
    return th_json_get_text(result, "signal");
}
