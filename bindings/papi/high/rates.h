/* The event set that the simplified calls keep for each thread. One family uses it at a time. */
#pragma once

#include "base/common.h"

enum th_papi_user {
    USER_NONE,
    USER_REGIONS,
    USER_COUNTERS, /* PAPI_start_counters */
    USER_FLIPS,
    USER_FLOPS,
    USER_IPC,
    USER_EPC,
};

struct th_papi_own_set {
    enum th_papi_user user;
    int handle;
};

/* Starts the library and its thread support, unless the program has. */
int th_papi_own_init(void);

/* The calling thread's. Its user is USER_NONE once PAPI_shutdown has taken the set. */
struct th_papi_own_set th_papi_own_set(void);

/* Starts counting `events` for `user`, in place of whatever the set counted. */
int th_papi_own_start(enum th_papi_user user, const int *events, int count, bool is_multiplexed);

/* Lets an empty set's events share the hardware. */
int th_papi_multiplex(int handle);

/* Stops the set and destroys it. `values` may be NULL. */
int th_papi_own_stop(long long *values);
