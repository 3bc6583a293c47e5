/* Overflow handlers. */
#include "hooks.h"

int th_papi_overflow_start(struct th_papi_set *set) {
    (void)set;
    return PAPI_OK;
}

void th_papi_overflow_stop(struct th_papi_set *set) {
    (void)set;
}

void th_papi_overflow_reset(struct th_papi_set *set) {
    (void)set;
}

void th_papi_overflow_remove(struct th_papi_set *set, int place) {
    (void)set;
    (void)place;
}

void th_papi_overflow_cleanup(struct th_papi_set *set) {
    (void)set;
}

int th_papi_overflow_state(const struct th_papi_set *set) {
    (void)set;
    return 0;
}

void th_papi_overflow_thread_start(void) {
}
