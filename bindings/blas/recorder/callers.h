/* Tells the calls that the program makes from those that a routine makes, on its own thread or on
 * the library's workers. */
#pragma once

#include "recorder/call.h"

enum { REMEMBERED_SITES = 64 };

/* A thread's place in a list that others read. It goes to another thread when its own ends. */
struct th_caller {
    _Alignas(64) bool is_leading; /* it is in a routine, and is not itself a library's worker */
    bool is_taken;
    struct th_caller *next;
    struct th_call_site {
        const void *return_address, *frame;
        bool is_worker;
    } sites[REMEMBERED_SITES];
};

extern const struct th_objects *th_objects __attribute__((visibility("hidden")));

ALWAYS_INLINE bool th_address_has_role(const void *address, enum th_role role) {
    const struct th_object *object = th_objects->each, *end = object + ACQUIRE(th_objects->count);
    for (; object < end; object++)
        if ((uintptr_t)address - object->start < object->bytes && LOAD(object->roles) & role)
            return true;
    return false;
}

ALWAYS_INLINE bool th_address_is_in_library(const void *address) {
    return (uintptr_t)address >= LOAD(th_objects->low) &&
           (uintptr_t)address < LOAD(th_objects->high) &&
           th_address_has_role(address, ROLE_LIBRARY);
}

/* NULL without memory. */
struct th_caller *th_caller_take(void);
void th_caller_release(struct th_caller *caller);

/* In a forked child, where only `own`, which may be NULL, still has a thread. */
void th_callers_after_fork(const struct th_caller *own);

bool th_any_caller_leads(void);

/* For a call from a library's code: whether the library has this thread to itself. */
bool th_caller_is_worker(struct th_caller *caller, const struct th_call *call);

/* Whether a real function that the wrapper called is on this thread's stack. */
bool th_stack_has_routine(void);
