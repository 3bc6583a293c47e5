/* What code can ask of the engine that may be translating it. It asks through nops that have "tlh1"
 * for an offset, so natively these do nothing. Assembly includes this too. */
#pragma once

/* Makes the enum tr_request in rdi, with its argument in rsi. */
#define TR_MARKER_BYTES 0x0f, 0x1f, 0x84, 0x00, 0x74, 0x6c, 0x68, 0x31

/* Puts the thread's context in rax, as quickly as any load. */
#define TR_CONTEXT_MARKER_BYTES 0x66, TR_MARKER_BYTES

/* In uncounted code: the next indirect branch goes to the program, which is counted. */
#define TR_LEAVE_MARKER_BYTES 0x2e, TR_MARKER_BYTES

#ifndef __ASSEMBLER__
#include "control.h"

#ifdef __x86_64__
#define TR_SPELLED_(...) ".byte " #__VA_ARGS__
#define TR_SPELLED(...) TR_SPELLED_(__VA_ARGS__)

static inline void tr_ask(enum tr_request request, uint64_t argument) {
    __asm__ volatile(TR_SPELLED(TR_MARKER_BYTES)
                     :
                     : "D"((uint64_t)request), "S"(argument)
                     : "memory");
}

/* NULL when the calling thread runs natively. */
static inline const struct tr_context *tr_own_context(void) {
    const struct tr_context *context = NULL;
    __asm__ volatile(TR_SPELLED(TR_CONTEXT_MARKER_BYTES) : "+a"(context));
    return context;
}
#else
static inline void tr_ask(enum tr_request request, uint64_t argument) {
    (void)request;
    (void)argument;
}

static inline const struct tr_context *tr_own_context(void) {
    return NULL;
}
#endif

/* The linker defines these in each module. */
#pragma GCC visibility push(hidden)
extern const char __ehdr_start[], _etext[];
#pragma GCC visibility pop

/* All the code of the calling module. */
static inline struct tr_range tr_module_code(void) {
    return (struct tr_range){(uintptr_t)__ehdr_start, (uintptr_t)_etext};
}

static inline void tr_uncount(struct tr_range range) {
    tr_ask(TR_UNCOUNT, (uintptr_t)&range);
}

/* Nothing between these is counted, not even a signal handler. They nest, and each is a context
 * switch to the engine, so the library's own functions are better marked as uncounted. */
static inline void tr_pause(void) {
    tr_ask(TR_PAUSE, 0);
}

static inline void tr_resume(void) {
    tr_ask(TR_RESUME, 0);
}
#endif
