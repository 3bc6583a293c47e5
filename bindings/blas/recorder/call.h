/* A call in progress, which is the wrapper's stack frame, and reading its arguments. */
#pragma once

#include "binding.h"
#include "frame.h"

#include <string.h>

#ifdef __x86_64__
enum { ARGUMENT_REGISTERS = 6 };
#else
enum { ARGUMENT_REGISTERS = 8 };
#endif

struct th_call {
    uint64_t words[8], reals[2];
    struct th_binding *binding;
    uint64_t kept_by_wrapper[5];

    int64_t stack_words; /* of arguments, or PASS for a call that is not to be measured */
    bool has_work;
    struct th_problem problem;

    const void *frame_pointer, *return_address;
    uint64_t stack[];
};

_Static_assert(offsetof(struct th_call, reals) == FRAME_REALS &&
                   offsetof(struct th_call, binding) == FRAME_BINDING &&
                   offsetof(struct th_call, stack_words) == FRAME_STACK_WORDS &&
                   offsetof(struct th_call, frame_pointer) == FRAME_BYTES,
               "frame.h has the same layout");

/* In wrapper.S: its start, and the address to which real functions return. */
extern const char th_wrapper[] __attribute__((visibility("hidden")));
extern const char th_wrapper_return[] __attribute__((visibility("hidden")));

enum { PASS = -1 };

void th_call_begin(struct th_call *call);
void th_call_end(struct th_call *call);

ALWAYS_INLINE const void *th_call_slot(const struct th_call *call, th_place place) {
    return (const uint64_t *)call + (place - 1);
}

ALWAYS_INLINE const void *th_call_value(const struct th_call *call, th_place place,
                                        bool is_by_value) {
    const void *slot = th_call_slot(call, place), *pointer;
    memcpy(&pointer, slot, sizeof pointer);
    return is_by_value ? slot : pointer;
}

/* Both architectures are little-endian, so a value starts where its word does. */
ALWAYS_INLINE int64_t th_integer_at(const void *value, bool is_wide) {
    int64_t wide;
    int32_t narrow;
    if (is_wide)
        return memcpy(&wide, value, sizeof wide), wide;
    return memcpy(&narrow, value, sizeof narrow), narrow;
}

ALWAYS_INLINE int64_t th_call_integer(const struct th_call *call, th_place place) {
    const struct th_binding *binding = call->binding;
    return th_integer_at(th_call_value(call, place, binding->name.is_cblas), binding->plan.is_wide);
}

/* An option as Fortran's capital letter, or '?'. The layout is R or C. */
ALWAYS_INLINE char th_call_option(const struct th_call *call, th_place place, bool is_cblas) {
    /* CBLAS numbers them from 101, 111, 121, 131 and 141. */
    static const char letters[] = "RC????????NTCR??????UL????????NU????????LR";
    if (!is_cblas)
        return (char)(*(const char *)th_call_value(call, place, false) & ~('a' - 'A'));
    uint64_t index = (uint64_t)th_integer_at(th_call_slot(call, place), false) - 101;
    return index < sizeof letters - 1 ? letters[index] : '?';
}
