/* A count that can be read straight from a hardware register, for as long as a sequence number
 * stays as it is. */
#pragma once

#include "base/common.h"

struct th_shortcut {
    const volatile uint32_t *lock;
    uintptr_t selector;   /* from th_register_selector() */
    uint64_t unused_bits; /* 64 less the register's width */
    uint64_t offset;
    uint32_t sequence;
};

#ifdef __x86_64__
static inline uintptr_t th_register_selector(uint32_t number) {
    return number;
}

ALWAYS_INLINE uint64_t th_register_read(uintptr_t selector) {
    uint64_t low, high;
    __asm__ volatile("rdpmc" : "=a"(low), "=d"(high) : "c"(selector) : "memory");
    return high << 32 | low;
}
#else
/* `mrs` has the register in its opcode, so shortcut.c has a stub for each. */
enum { REGISTER_STUB_BYTES = 12 };
extern const char th_register_stubs[] __attribute__((visibility("hidden")));

static inline uintptr_t th_register_selector(uint32_t number) {
    return (uintptr_t)th_register_stubs + (uintptr_t)number * REGISTER_STUB_BYTES;
}

/* The stubs keep every register but x16 and x30. */
ALWAYS_INLINE uint64_t th_register_read(uintptr_t selector) {
    register uint64_t value __asm__("x16");
    __asm__ volatile("blr %1" : "=r"(value) : "r"(selector) : "x30", "memory");
    return value;
}
#endif

/* False when the kernel has touched the counter since the shortcut was made. The first check keeps
 * us from a register that is no longer ours, and the second from a value that is not. */
ALWAYS_INLINE bool th_shortcut_read(const struct th_shortcut *shortcut, uint64_t *value) {
    const struct th_shortcut copy = *shortcut; /* lets the compiler load the fields in pairs */
    if (UNLIKELY(*copy.lock != copy.sequence))
        return false;
    /* The kernel starts a counter below zero, so it is a signed number of the register's width. */
    uint64_t raised = th_register_read(copy.selector) << copy.unused_bits;
    *value = copy.offset + (uint64_t)((int64_t)raised >> copy.unused_bits);
    return LIKELY(*copy.lock == copy.sequence);
}
