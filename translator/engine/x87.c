#include "x87.h"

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

bool x87_mend_pointer(const struct thread *thread, void *field, size_t bytes) {
    const struct last_x87 *last = &thread->last_x87;
    bool is_ours = last->code && memcmp(field, &last->code, MIN(bytes, sizeof last->code)) == 0;
    if (is_ours)
        memcpy(field, &last->pc, bytes);
    return is_ours;
}
