#include "result/profile/calls.h"

#include "base/error.h"

#include <stdlib.h>

struct links {
    uint32_t first_callee, next_sibling;
};

/* Walks depth first from `call`, counting the frames that each function has on the stack. */
static void clear_recursion(struct th_call *calls, const struct links *links, uint32_t *frames,
                            uint32_t call) {
    for (;;) {
        if (frames[calls[call].function]++ > 0)
            calls[call].samples = 0;
        uint32_t next = links[call].first_callee;
        for (; next == NO_ROW; call = calls[call].caller) {
            frames[calls[call].function]--;
            if (calls[call].caller == NO_ROW)
                return;
            next = links[call].next_sibling;
        }
        call = next;
    }
}

int th_calls_include(struct th_call *calls, uint32_t count, uint32_t function_count) {
    struct links *links = calloc((size_t)count + 1, sizeof *links);
    uint32_t *frames = calloc((size_t)function_count + 1, sizeof *frames);
    int status = links && frames ? 0 : FAIL_MEMORY();
    for (uint32_t i = 0; status == 0 && i < count; i++)
        links[i].first_callee = NO_ROW;
    for (uint32_t i = count; status == 0 && i-- > 0;) {
        uint32_t caller = calls[i].caller;
        if (caller == NO_ROW) {
            clear_recursion(calls, links, frames, i);
        } else {
            calls[caller].samples += calls[i].samples;
            links[i].next_sibling = links[caller].first_callee;
            links[caller].first_callee = i;
        }
    }
    free(links);
    free(frames);
    return status;
}
