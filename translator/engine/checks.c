#include "checks.h"

/* So many checks cost about as much as guarding a page and translating it again. */
enum { CHECKS_PER_SAMPLE = 1 << 15 };

enum { WORD_BYTES = sizeof(uint64_t) };

static void emit_restore(struct emitter *emitter) {
    emit_restore_flags(emitter);
    emit_unspill(emitter, 1);
    emit_unspill(emitter, 0);
}

/*     mov rax, [WORD]
 *     mov rcx, EXPECTED
 *     xor rax, rcx
 *     shl rax, BITS_AFTER               ; where the word has bytes that are not the block's
 *     shr rax, BITS_AFTER + BITS_BEFORE
 *
 * Words are aligned, in case the program checks alignment. */
static void emit_compare(struct emitter *emitter, uint64_t word, struct tr_range block,
                         const uint8_t *bytes) {
    uint64_t start = MAX(word, block.start), end = MIN(word + WORD_BYTES, block.end), expected = 0;
    size_t before = start - word, after = word + WORD_BYTES - end;
    memcpy((char *)&expected + before, bytes + (start - block.start), end - start);
    EMIT(emitter, 0x48, 0xa1);
    emit_64(emitter, word);
    emit_constant(emitter, RCX, expected);
    EMIT(emitter, 0x48, before || after ? 0x31 : 0x39, 0xc8); /* cmp fuses with the branch */
    if (after)
        EMIT(emitter, 0x48, 0xc1, 0xe0, (uint8_t)(8 * after));
    if (before)
        EMIT(emitter, 0x48, 0xc1, 0xe8, (uint8_t)(8 * (before + after)));
}

/*         (spill rax and rcx, and save the flags: new code might read any of them)
 *         add dword gs:[heat], STEP
 *         js changed
 *     then, for each word:
 *         (compare it)
 *         jnz changed
 *
 *         (restore them)
 *
 * `changed` comes before the addition. It restores them too, and goes to the engine. */
void emit_check(struct emitter *emitter, uint64_t pc, const uint8_t *bytes, size_t count,
                bool may_be_guarded) {
    emit_spill(emitter, 0, RAX);
    emit_spill(emitter, 1, RCX);
    emit_save_flags(emitter);
    struct situation saved = emitter->now;
    EMIT(emitter, 0xeb, 0);
    uint8_t *changed = emitter->at;
    emit_restore(emitter);
    emit_exit(emitter, ALWAYS, pc);
    emit_land_short(emitter, changed);

    emitter->now = saved;
    emit_note(emitter);
    if (may_be_guarded) {
        EMIT(emitter, 0x65, 0x81, 0x04, 0x25);
        emit_32(emitter, AT_HEAT);
        emit_32(emitter, (1U << 31) / CHECKS_PER_SAMPLE);
        patch_32(emit_conditional(emitter, SIGN), changed);
    }
    struct tr_range block = {real_address(pc), real_address(pc) + count};
    for (uint64_t word = block.start - pc % WORD_BYTES; word < block.end; word += WORD_BYTES) {
        emit_compare(emitter, word, block, bytes);
        patch_32(emit_conditional(emitter, NOT_ZERO), changed);
    }
    emit_restore(emitter);
}
