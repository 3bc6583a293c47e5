/* The code that checks a block for changes before each run.
 *
 * The block's bytes are compared with constants, by the word, or by the line with AVX-512. The
 * check also tests that the block's stores will not come near them, and that no protection key
 * hides them. If it fails, the engine drops the fragment. */
#include "x86/checks.h"

#include <cpuid.h>

/* --- Comparing with AVX-512 ------------------------------------------------------------------- */

enum { VECTOR_BYTES = 64 };

/* Parts of the state that xsave writes, and their offsets there. */
enum { MASKS = 5, HIGH_VECTORS = 7, PARTS_IN_USE_OFFSET = 512 };
static unsigned masks_offset, high_vectors_offset;

static bool ask_cpu(void) {
    enum { ALL_OF_AVX_512 = 0xe6, XSAVE_LEAF = 0xd };
    unsigned a = 0, b = 0, c = 0, d = 0;
    if (!__get_cpuid(1, &a, &b, &c, &d) || !(c & bit_OSXSAVE) ||
        !__get_cpuid_count(7, 0, &a, &b, &c, &d) || !(b & bit_AVX512BW))
        return false;
    __cpuid_count(XSAVE_LEAF, MASKS, a, masks_offset, c, d);
    __cpuid_count(XSAVE_LEAF, HIGH_VECTORS, a, high_vectors_offset, c, d);
    __asm__("xgetbv" : "=a"(a), "=d"(d) : "c"(0));
    return (a & ALL_OF_AVX_512) == ALL_OF_AVX_512;
}

/* Whether the CPU and the kernel have what it takes. */
static bool vectors_exist(void) {
    static enum { UNKNOWN, NO, YES } answer;
    if (answer == UNKNOWN)
        answer = ask_cpu() ? YES : NO;
    return answer == YES;
}

/* These need rax spilled, and code between them must leave it alone.
 *
 *     vmovdqa64 gs:[vector_spill], zmm31
 *     kmovq rax, k7                          ; it would be slow to come back from memory
 *     mov gs:[amount], rax
 */
static void vectors_emit_spill(struct emitter *emitter) {
    EMIT(emitter, 0x65, 0x62, 0x61, 0xfd, 0x48, 0x7f, 0x3c, 0x25);
    emit_32(emitter, offsetof(struct thread, wide.vector_spill));
    EMIT(emitter, 0xc4, 0xe1, 0xfb, 0x93, 0xc7);
    emit_store(emitter, AT_AMOUNT, RAX);
    emitter->now.flags |= STATE_VECTORS_SPILLED;
    emit_note(emitter);
}

/*     vmovdqa64 zmm31, gs:[vector_spill]
 *     kmovq k7, rax
 */
static void vectors_emit_unspill(struct emitter *emitter) {
    EMIT(emitter, 0x65, 0x62, 0x61, 0xfd, 0x48, 0x6f, 0x3c, 0x25);
    emit_32(emitter, offsetof(struct thread, wide.vector_spill));
    EMIT(emitter, 0xc4, 0xe1, 0xfb, 0x92, 0xf8);
    emitter->now.flags &= (uint8_t)~STATE_VECTORS_SPILLED;
    emit_note(emitter);
}

/* Sets the zero flag if the line, which must be within reach, has the expected bytes, of those in
 * the mask.
 *
 *     vmovdqa64 zmm31, [rip + EXPECTED]
 *     kmovq k7, [rip + MASK]                 ; neither this nor {k7} for a whole line
 *     vpcmpneqb k7{k7}, zmm31, [rip + LINE]
 *     kortestq k7, k7
 */
static void vectors_emit_compare(struct emitter *emitter, uint64_t line,
                                 const uint8_t expected[VECTOR_BYTES], uint64_t mask) {
    enum { NOT_EQUAL = 4 };
    EMIT(emitter, 0x62, 0x61, 0xfd, 0x48, 0x6f, 0x3d, 0, 0, 0, 0);
    patch_32(emitter->at, arena_keep(emitter->arena, expected, VECTOR_BYTES));
    if (mask != UINT64_MAX) {
        EMIT(emitter, 0xc4, 0xe1, 0xf8, 0x90, 0x3d, 0, 0, 0, 0);
        patch_32(emitter->at, arena_keep(emitter->arena, &mask, sizeof mask));
    }
    EMIT(emitter, 0x62, 0xf3, 0x05, mask != UINT64_MAX ? 0x47 : 0x40, 0x3f, 0x3d);
    emit_32(emitter, (uint32_t)emit_distance(emitter, sizeof(uint32_t) + 1, line));
    EMIT(emitter, NOT_EQUAL, 0xc4, 0xe1, 0xf8, 0x98, 0xff);
}

/* The kernel has written each part, even one that it marks as not in use. */
void vectors_recover(const struct thread *thread, fpregset_t saved) {
    char *state = (char *)saved;
    memcpy(state + masks_offset + 7 * sizeof(uint64_t), &thread->amount, sizeof(uint64_t));
    memcpy(state + high_vectors_offset + (size_t)15 * VECTOR_BYTES, thread->wide.vector_spill,
           VECTOR_BYTES);
    *(uint64_t *)(state + PARTS_IN_USE_OFFSET) |= 1 << MASKS | 1 << HIGH_VECTORS;
}

/* --- Checks ----------------------------------------------------------------------------------- */

enum { WORD_BYTES = sizeof(uint64_t), WORDS_WORTH_VECTORS = 8, BELOW = 2 };

/* Branches share a way out while the same things are spilled. */
static void emit_failure(struct emitter *emitter, struct checks *checks, int condition) {
    ASSERT(checks->branch_count < LENGTH(checks->after_branches));
    const struct situation *last =
        checks->count ? &checks->each[checks->count - 1].situation : NULL;
    if (!last || last->pc != emitter->now.pc || last->flags != emitter->now.flags)
        checks->each[checks->count++].situation = emitter->now;
    ASSERT(checks->count <= LENGTH(checks->each));
    checks->after_branches[checks->branch_count++] = emit_conditional(emitter, condition);
    checks->each[checks->count - 1].branches_end = checks->branch_count;
}

/* From anywhere in the fragment, and for any of its code. */
static bool is_within_reach(const struct emitter *emitter, uint64_t address) {
    return fits_32_bits(2 * emit_distance(emitter, 0, address));
}

enum operation { SUB = 0x2b, XOR = 0x33, CMP = 0x3b, TEST = 0x85 };

/*     OPERATION rax, [rip + PLACE] */
static void emit_with_memory(struct emitter *emitter, enum operation operation, uint64_t place) {
    EMIT(emitter, 0x48, (uint8_t)operation, 0x05, 0, 0, 0, 0);
    patch_32(emitter->at, (const uint8_t *)place);
}

static void emit_with_constant(struct emitter *emitter, enum operation operation, uint64_t value) {
    emit_with_memory(emitter, operation,
                     (uint64_t)arena_keep(emitter->arena, &value, sizeof value));
}

/* It is aligned, in case the program checks alignment. */
struct word {
    uint64_t address, expected, mask;
};

/* A block's addresses only rise. Returns how many words they touch. */
static size_t find_words(const struct source_block *block, struct word words[CHECKED_WORDS]) {
    size_t count = 0;
    for (const struct instruction *at = block->instructions;
         at < block->instructions + block->count; at++) {
        for (size_t i = 0; i < at->length; i++) {
            uint64_t address = real_address(at->pc) + i, place = address % WORD_BYTES;
            if (count == 0 || words[count - 1].address != address - place)
                words[count++] = (struct word){.address = address - place};
            words[count - 1].expected |= (uint64_t)at->bytes[i] << 8 * place;
            words[count - 1].mask |= UINT64_C(0xff) << 8 * place;
        }
    }
    return count;
}

/* It is quicker to compare the block's neighbours too, unless they keep changing. */
static struct word whole(struct word word) {
    word.expected |= *(const volatile uint64_t *)word.address & ~word.mask;
    word.mask = UINT64_MAX;
    return word;
}

/*     mov rax, EXPECTED         or, for part of a word or a far one:       mov rax, [WORD]
 *     cmp rax, [rip + WORD]                                                xor rax, EXPECTED
 *                                                                          test rax, MASK
 */
static void emit_compare(struct emitter *emitter, struct word word) {
    if (word.mask == UINT64_MAX && is_within_reach(emitter, word.address)) {
        emit_constant(emitter, RAX, word.expected);
        emit_with_memory(emitter, CMP, word.address);
        return;
    }
    EMIT(emitter, 0x48, 0xa1);
    emit_64(emitter, word.address);
    emit_with_constant(emitter, XOR, word.expected);
    emit_with_constant(emitter, TEST, word.mask);
}

static void emit_compare_lines(struct emitter *emitter, struct checks *checks,
                               const struct word *word, const struct word *end) {
    vectors_emit_spill(emitter);
    while (word < end) {
        uint64_t line = word->address - word->address % VECTOR_BYTES, mask = 0;
        uint8_t expected[VECTOR_BYTES] = {0};
        for (; word < end && word->address < line + VECTOR_BYTES; word++) {
            memcpy(expected + (word->address - line), &word->expected, WORD_BYTES);
            for (size_t i = 0; i < WORD_BYTES; i++)
                mask |= (word->mask >> 8 * i & 1) << (word->address - line + i);
        }
        vectors_emit_compare(emitter, line, expected, mask);
        emit_failure(emitter, checks, NOT_ZERO);
    }
}

/*     mov rax, gs:[spill]               ; if the address needs it
 *     lea rax, [BASE + SCALE * INDEX]
 *     sub rax, CODE - STORE_REACH - DISPLACEMENT
 *     cmp rax, 2 * STORE_REACH
 */
static void emit_store_test(struct emitter *emitter, struct address store, uint64_t code) {
    int base = store.base == NO_REGISTER ? RBP : store.base;
    int index = store.index == NO_REGISTER ? RSP : store.index;
    if (base == RAX || index == RAX)
        emit_load(emitter, RAX, AT_SPILL);
    EMIT(emitter, (uint8_t)(0x48 | (base >= R8 ? REX_B : 0) | (index >= R8 ? REX_X : 0)), 0x8d,
         store.base == NO_REGISTER ? 0x04 : 0x84,
         (uint8_t)(__builtin_ctz(store.scale) << 6 | (index & 7) << 3 | (base & 7)), 0, 0, 0, 0);
    emit_with_constant(emitter, SUB, code - STORE_REACH - (uint64_t)store.displacement);
    EMIT(emitter, 0x48, 0x3d);
    emit_32(emitter, 2 * STORE_REACH);
}

/*     (spill rcx and rdx)
 *     xor ecx, ecx
 *     rdpkru
 *     (unspill them)
 *     test eax, DENIALS
 *
 * Logging has not borrowed any registers at the start of a block, so rdx can have one of its
 * spills. */
static void emit_key_test(struct emitter *emitter, uint32_t denials) {
    emit_spill(emitter, 1, RCX);
    emit_store(emitter, AT_BUFFER_SPILLS, RDX);
    emitter->now.buffer.registers = RDX ^ RSP;
    emit_note(emitter);
    EMIT(emitter, 0x31, 0xc9, 0x0f, 0x01, 0xee);
    emit_load(emitter, RDX, AT_BUFFER_SPILLS);
    emitter->now.buffer.registers = 0;
    emit_unspill(emitter, 1);
    EMIT(emitter, 0xa9);
    emit_32(emitter, denials);
}

/*     spill rax
 *     (save the flags: new code might read any of them)
 *     (test the key, each store's address and each word, and leave if that fails)
 */
void emit_check(struct emitter *emitter, struct checks *checks, const struct source_block *block,
                const struct code_range *range) {
    struct word words[CHECKED_WORDS];
    uint64_t pc = block->instructions[0].pc;
    bool is_exact = block_keeps_failing(block_find(pc));
    size_t count = find_words(block, words);
    emit_spill(emitter, 0, RAX);
    emit_save_flags(emitter);
    if (range->denials) {
        emit_key_test(emitter, range->denials);
        emit_failure(emitter, checks, NOT_ZERO);
    }
    for (size_t i = 0; i < block->stores.count; i++) {
        emit_store_test(emitter, block->stores.addresses[i], real_address(pc));
        emit_failure(emitter, checks, BELOW);
    }
    if (count >= WORDS_WORTH_VECTORS && is_within_reach(emitter, words[0].address) &&
        vectors_exist()) {
        emit_compare_lines(emitter, checks, words, words + count);
        return;
    }
    for (size_t i = 0; i < count; i++) {
        emit_compare(emitter, is_exact ? words[i] : whole(words[i]));
        emit_failure(emitter, checks, NOT_ZERO);
    }
}

/*     (unspill the vector registers, if they were used)
 *     (restore the flags, if they are needed)
 *     unspill rax
 */
static void emit_restore(struct emitter *emitter, bool needs_flags) {
    if (emitter->now.flags & STATE_VECTORS_SPILLED)
        vectors_emit_unspill(emitter);
    if (needs_flags)
        emit_restore_flags(emitter);
    emit_unspill(emitter, 0);
}

/* Until it does, a signal finds them where they were saved, so nothing else may be saved there. */
static bool overwrites_flags(const struct source_block *block) {
    const struct instruction *at = block->instructions, *last = at + block->count - 1;
    while (at < last && at->kind == KIND_PLAIN && !at->uses_flags && !at->amount)
        at++;
    return at->kills == KILLS_ALL && !engine.mode.flags;
}

void emit_check_end(struct emitter *emitter, const struct source_block *block) {
    emit_restore(emitter, !overwrites_flags(block));
}

/*     mov dword gs:[failed_fragment], JIT_NUMBER
 *     (restore all)
 *     jmp (the engine)
 */
void emit_check_exits(struct emitter *emitter, struct checks *checks, uint32_t jit_number) {
    size_t branch = 0;
    for (const struct check *at = checks->each; at < checks->each + checks->count; at++) {
        while (branch < at->branches_end)
            patch_32(checks->after_branches[branch++], emitter->at);
        emitter->now = at->situation;
        emit_note(emitter);
        EMIT(emitter, 0x65, 0xc7, 0x04, 0x25);
        emit_32(emitter, AT_FAILED_FRAGMENT);
        emit_32(emitter, jit_number);
        emit_restore(emitter, true);
        emit_exit(emitter, ALWAYS, at->situation.pc);
    }
    checks->count = checks->branch_count = 0;
}
