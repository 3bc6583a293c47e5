#include "recorder/callers.h"

#include <stdlib.h>
#include <unwind.h>

const struct th_objects *th_objects;

static struct th_caller *callers; /* it only grows */

struct th_caller *th_caller_take(void) {
    struct th_caller *caller = ACQUIRE(callers);
    for (; caller; caller = caller->next)
        if (!LOAD(caller->is_taken) &&
            !__atomic_exchange_n(&caller->is_taken, true, __ATOMIC_ACQUIRE))
            break;
    if (caller) {
        memset(caller->sites, 0, sizeof caller->sites);
        return caller;
    }
    caller = aligned_alloc(_Alignof(struct th_caller), sizeof *caller);
    if (!caller)
        return NULL;
    *caller = (struct th_caller){.is_taken = true, .next = LOAD(callers)};
    while (!__atomic_compare_exchange_n(&callers, &caller->next, caller, true, __ATOMIC_RELEASE,
                                        __ATOMIC_RELAXED))
        continue;
    return caller;
}

void th_caller_release(struct th_caller *caller) {
    STORE(caller->is_leading, false);
    PUBLISH(caller->is_taken, false);
}

void th_callers_after_fork(const struct th_caller *own) {
    for (struct th_caller *caller = callers; caller; caller = caller->next)
        if (caller != own)
            th_caller_release(caller);
}

bool th_any_caller_leads(void) {
    for (const struct th_caller *caller = ACQUIRE(callers); caller; caller = caller->next)
        if (LOAD(caller->is_leading))
            return true;
    return false;
}

struct walk {
    bool has_met_library;
    const void *beyond; /* the code that called the library */
};

static _Unwind_Reason_Code leave_library(struct _Unwind_Context *frame, void *context) {
    struct walk *walk = context;
    const void *address = (const void *)_Unwind_GetIP(frame);
    if (th_address_is_in_library(address))
        walk->has_met_library = true;
    else if (walk->has_met_library)
        walk->beyond = address;
    return walk->beyond ? _URC_END_OF_STACK : _URC_NO_REASON;
}

/* A worker came into the library straight from pthread_create() or from OpenMP. Any other thread is
 * in a function that we do not measure, such as dgeqp3, and what that calls should count. Unwinding
 * takes microseconds, so the answer is kept for the same call at the same depth. */
bool th_caller_is_worker(struct th_caller *caller, const struct th_call *call) {
    uint64_t key = (uintptr_t)call->return_address ^ (uintptr_t)call;
    struct th_call_site *site =
        &caller->sites[(key * UINT64_C(0x9e3779b97f4a7c15) >> 32) % REMEMBERED_SITES];
    if (site->return_address != call->return_address || site->frame != call) {
        struct walk walk = {0};
        _Unwind_Backtrace(leave_library, &walk);
        *site = (struct th_call_site){call->return_address, call,
                                      th_address_has_role(walk.beyond, ROLE_THREADS)};
    }
    return site->is_worker;
}

static _Unwind_Reason_Code find_wrapper(struct _Unwind_Context *frame, void *context) {
    bool *is_found = context;
    *is_found = _Unwind_GetIP(frame) == (uintptr_t)th_wrapper_return;
    return *is_found ? _URC_END_OF_STACK : _URC_NO_REASON;
}

bool th_stack_has_routine(void) {
    bool is_found = false;
    _Unwind_Backtrace(find_wrapper, &is_found);
    return is_found;
}
