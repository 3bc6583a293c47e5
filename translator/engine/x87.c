#include "x87.h"

#include <ucontext.h>

/*     mov gs:[last_x87.pc], PC
 *     mov gs:[last_x87.code], COPY        ; last, so that a signal never finds it with another's pc
 */
void x87_emit_note(struct emitter *emitter, const struct instruction *instruction,
                   const uint8_t *copy) {
    emit_store_constant(emitter, offsetof(struct thread, last_x87.pc),
                        &(uint64_t){real_address(instruction->pc)}, sizeof(uint64_t));
    emit_store_constant(emitter, offsetof(struct thread, last_x87.code),
                        &(uint32_t){(uint32_t)(uintptr_t)copy}, sizeof(uint32_t));
}

bool x87_fix_pointer(const struct thread *thread, void *field, size_t bytes) {
    const struct last_x87 *last = &thread->last_x87;
    bool is_ours = last->code && memcmp(field, &last->code, MIN(bytes, sizeof last->code)) == 0;
    if (is_ours)
        memcpy(field, &last->pc, bytes);
    return is_ours;
}

/* Only fxsave has the whole pointer, but on AMD's processors only while an exception is pending. */
void x87_fix_fpu(const struct thread *thread) {
    _Alignas(16) struct _libc_fpstate state;
    uint32_t environment[7];
    if (!thread->last_x87.code)
        return;
    __asm__ volatile("fxsave64 %0" : "=m"(state));
    if (x87_fix_pointer(thread, &state.rip, sizeof state.rip)) {
        __asm__ volatile("fxrstor64 %0"
                         :
                         : "m"(state)
                         : "xmm0", "xmm1", "xmm2", "xmm3", "xmm4", "xmm5", "xmm6", "xmm7", "xmm8",
                           "xmm9", "xmm10", "xmm11", "xmm12", "xmm13", "xmm14", "xmm15");
    } else if (!state.rip) {
        __asm__ volatile("fnstenv %0" : "=m"(environment));
        x87_fix_pointer(thread, &environment[FNSAVE_POINTER_FIELD], sizeof *environment);
        __asm__ volatile("fldenv %0" : : "m"(environment));
    }
}
