#include "landings.h"

enum { EXPECTED_END = 14, JUMP_END = 22 };

/*         mov ecx, gs:[pc + 2]          ; the low 16 bits chose the chain
 *         lea ecx, [rcx - EXPECTED]
 *         jrcxz match
 *         jmp [rip + NEXT_IN_CHAIN]
 *     match:
 *         unspill rcx
 */
uint8_t *emit_landing(struct emitter *emitter, uint64_t pc) {
    uint8_t *landing = emitter->at;
    emitter->now =
        (struct situation){.pc = pc, .flags = STATE_PC_IN_THREAD, .spilled = {RCX, NO_REGISTER}};
    emit_note(emitter);
    EMIT(emitter, 0x65, 0x8b, 0x0c, 0x25, AT_PC + 2, 0, 0, 0, 0x8d, 0x89);
    emit_32(emitter, -(uint32_t)(pc >> 16));
    EMIT(emitter, 0xe3, 6, 0xff, 0x25, 0, 0, 0, 0);
    patch_32(emitter->at, (const uint8_t *)--emitter->arena->words);
    emit_unspill(emitter, 0);
    emit_note_clean(emitter, pc);
    return landing;
}

/* The code may be out of reach, and the table would only lead back here. */
void emit_landing_exit(struct emitter *emitter, uint64_t pc) {
    uint32_t link = emit_exit(emitter, ALWAYS, pc);
    link_avoid_table(link);
    link_join(block_get(pc), link);
}

static int32_t field_before(const uint8_t *end) {
    int32_t field;
    __builtin_memcpy(&field, end - sizeof field, sizeof field);
    return field;
}

static const uint8_t **next_of(const uint8_t *landing) {
    return (const uint8_t **)(landing + JUMP_END + field_before(landing + JUMP_END));
}

void landing_publish(struct block *block, const uint8_t *landing) {
    const uint8_t **first = &cache_table[(uint16_t)block->pc];
    landing_withdraw(block, (struct tr_range){0, UINT64_MAX});
    *next_of(landing) = *first;
    __atomic_store_n(first, landing, __ATOMIC_RELEASE);
    block->has_landing = true;
}

void landing_withdraw(struct block *block, struct tr_range code) {
    if (!block->has_landing)
        return;
    const uint8_t **place = &cache_table[(uint16_t)block->pc];
    while ((uint32_t)field_before(*place + EXPECTED_END) != -(uint32_t)(block->pc >> 16))
        place = next_of(*place);
    if (is_within(code, (uint64_t)*place)) {
        __atomic_store_n(place, *next_of(*place), __ATOMIC_RELEASE);
        block->has_landing = false;
    }
}
