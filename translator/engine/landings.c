#include "landings.h"

enum { EXPECTED_END = 23, JUMP_END = 31 };

/* The low 16 bits chose the chain. The next 32 are loaded in two aligned halves, and so swapped. */
static uint32_t expected_for(uint64_t pc) {
    return ((uint32_t)pc & 0xffff0000) | (uint16_t)(pc >> 32);
}

/*         mov ecx, gs:[pc]
 *         mov cx, gs:[pc + 4]
 *         lea ecx, [rcx - EXPECTED]
 *         jrcxz match
 *         jmp [rip + NEXT_IN_CHAIN]
 *     match:
 *         unspill rcx
 */
uint8_t *emit_lookup_entry(struct emitter *emitter, uint64_t pc) {
    uint8_t *lookup_entry = emitter->at;
    emitter->now =
        (struct situation){.pc = pc, .flags = STATE_PC_IN_THREAD, .spilled = {RCX, NO_REGISTER}};
    emit_note(emitter);
    EMIT(emitter, 0x65, 0x8b, 0x0c, 0x25, AT_PC, 0, 0, 0);
    EMIT(emitter, 0x65, 0x66, 0x8b, 0x0c, 0x25, AT_PC + 4, 0, 0, 0, 0x8d, 0x89);
    emit_32(emitter, -expected_for(pc));
    EMIT(emitter, 0xe3, 6, 0xff, 0x25, 0, 0, 0, 0);
    patch_32(emitter->at, (const uint8_t *)--emitter->arena->words);
    emit_unspill(emitter, 0);
    emit_note_clean(emitter, pc);
    return lookup_entry;
}

/* The code may be out of reach, and the table would only lead back here. */
void emit_lookup_entry_exit(struct emitter *emitter, uint64_t pc) {
    uint32_t link = emit_exit(emitter, ALWAYS, pc);
    link_avoid_table(link);
    link_join(block_get(pc), link);
}

static int32_t field_before(const uint8_t *end) {
    int32_t field;
    __builtin_memcpy(&field, end - sizeof field, sizeof field);
    return field;
}

static const uint8_t **next_of(const uint8_t *lookup_entry) {
    return (const uint8_t **)(lookup_entry + JUMP_END + field_before(lookup_entry + JUMP_END));
}

void lookup_entry_publish(struct block *block, const uint8_t *lookup_entry) {
    const uint8_t **first = &cache_table[(uint16_t)block->pc];
    lookup_entry_withdraw(block, (struct tr_range){0, UINT64_MAX});
    *next_of(lookup_entry) = *first;
    __atomic_store_n(first, lookup_entry, __ATOMIC_RELEASE);
    block->has_lookup_entry = true;
}

void lookup_entry_withdraw(struct block *block, struct tr_range code) {
    if (!block->has_lookup_entry)
        return;
    const uint8_t **place = &cache_table[(uint16_t)block->pc];
    while ((uint32_t)field_before(*place + EXPECTED_END) != -expected_for(block->pc))
        place = next_of(*place);
    if (is_within(code, (uint64_t)*place)) {
        __atomic_store_n(place, *next_of(*place), __ATOMIC_RELEASE);
        block->has_lookup_entry = false;
    }
}
