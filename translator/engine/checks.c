#include "checks.h"

enum { WORD_BYTES = sizeof(uint64_t), BELOW = 2 };

static void emit_failure(struct emitter *emitter, struct checks *checks, int condition) {
    checks->after_branches[checks->branch_count++] = emit_conditional(emitter, condition);
}

enum operation { XOR = 0x33, CMP = 0x3b, TEST = 0x85 };

/*     OPERATION rax, [rip + VALUE] */
static void emit_with_constant(struct emitter *emitter, enum operation operation, uint64_t value) {
    uint64_t *place = (uint64_t *)--emitter->arena->words;
    *place = value;
    EMIT(emitter, 0x48, (uint8_t)operation, 0x05, 0, 0, 0, 0);
    patch_32(emitter->at, (const uint8_t *)place);
}

/*     mov rax, [WORD]         or, where some bytes are not the block's:       mov rax, [WORD]
 *     cmp rax, EXPECTED                                                       xor rax, EXPECTED
 *                                                                             test rax, MASK
 *
 * Words are aligned, in case the program checks alignment. */
static void emit_compare(struct emitter *emitter, uint64_t word, struct tr_range block,
                         const uint8_t *bytes) {
    uint64_t start = MAX(word, block.start), end = MIN(word + WORD_BYTES, block.end), expected = 0;
    memcpy((char *)&expected + (start - word), bytes + (start - block.start), end - start);
    EMIT(emitter, 0x48, 0xa1);
    emit_64(emitter, word);
    emit_with_constant(emitter, end - start == WORD_BYTES ? CMP : XOR, expected);
    if (end - start < WORD_BYTES)
        emit_with_constant(emitter, TEST,
                           ((UINT64_C(1) << 8 * (end - start)) - 1) << 8 * (start - word));
}

/*     lea eax, [REGISTER - (CODE - STACK_REACH)]
 *     cmp eax, 2 * STACK_REACH
 *
 * Going by the low half alone, it now and then fails for a stack that is far away. */
static void emit_stack_test(struct emitter *emitter, enum reg reg, uint64_t code) {
    EMIT(emitter, 0x8d, 0x84, (uint8_t)(0x20 | reg));
    emit_32(emitter, (uint32_t)(STACK_REACH - code));
    EMIT(emitter, 0x3d);
    emit_32(emitter, 2 * STACK_REACH);
}

/*     spill rax
 *     (save the flags: new code might read any of them)
 *     (test each stack register)
 *     jb failed
 *     (compare each word)
 *     jnz failed
 *     (restore the flags)
 *     unspill rax
 */
void emit_check(struct emitter *emitter, struct checks *checks, const struct source_block *block) {
    uint8_t bytes[PATH_INSTRUCTIONS * LONGEST_INSTRUCTION];
    size_t count = 0;
    for (size_t i = 0; i < block->count; count += block->instructions[i++].length)
        memcpy(bytes + count, block->instructions[i].bytes, block->instructions[i].length);
    uint64_t start = real_address(block->instructions[0].pc);

    emit_spill(emitter, 0, RAX);
    emit_save_flags(emitter);
    for (enum reg reg = RSP; reg <= RBP; reg++) {
        if (block->stack_registers & 1U << reg) {
            emit_stack_test(emitter, reg, start);
            emit_failure(emitter, checks, BELOW);
        }
    }
    for (uint64_t word = start - start % WORD_BYTES; word < start + count; word += WORD_BYTES) {
        emit_compare(emitter, word, (struct tr_range){start, start + count}, bytes);
        emit_failure(emitter, checks, NOT_ZERO);
    }
    checks->each[checks->count++] = (struct check){emitter->now, checks->branch_count};
    emit_restore_flags(emitter);
    emit_unspill(emitter, 0);
}

/*     mov dword gs:[failed_piece], PIECE
 *     (restore the flags)
 *     unspill rax
 *     jmp (the engine)
 */
void emit_check_exits(struct emitter *emitter, struct checks *checks, uint32_t piece) {
    size_t branch = 0;
    for (const struct check *at = checks->each; at < checks->each + checks->count; at++) {
        while (branch < at->branches_end)
            patch_32(checks->after_branches[branch++], emitter->at);
        emitter->now = at->situation;
        emit_note(emitter);
        EMIT(emitter, 0x65, 0xc7, 0x04, 0x25);
        emit_32(emitter, AT_FAILED_PIECE);
        emit_32(emitter, piece);
        emit_restore_flags(emitter);
        emit_unspill(emitter, 0);
        emit_exit(emitter, ALWAYS, at->situation.pc);
    }
    checks->count = checks->branch_count = 0;
}
