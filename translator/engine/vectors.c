#include "vectors.h"

#include <cpuid.h>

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

bool vectors_exist(void) {
    static enum { UNKNOWN, NO, YES } answer;
    if (answer == UNKNOWN)
        answer = ask_cpu() ? YES : NO;
    return answer == YES;
}

/*     vmovdqa64 gs:[vector_spill], zmm31
 *     kmovq rax, k7                          ; it would be slow to come back from memory
 *     mov gs:[amount], rax
 */
void vectors_emit_spill(struct emitter *emitter) {
    EMIT(emitter, 0x65, 0x62, 0x61, 0xfd, 0x48, 0x7f, 0x3c, 0x25);
    emit_32(emitter, offsetof(struct thread, vector_spill));
    EMIT(emitter, 0xc4, 0xe1, 0xfb, 0x93, 0xc7);
    emit_store(emitter, AT_AMOUNT, RAX);
    emitter->now.flags |= STATE_VECTORS_SPILLED;
    emit_note(emitter);
}

/*     vmovdqa64 zmm31, gs:[vector_spill]
 *     kmovq k7, rax
 */
void vectors_emit_unspill(struct emitter *emitter) {
    EMIT(emitter, 0x65, 0x62, 0x61, 0xfd, 0x48, 0x6f, 0x3c, 0x25);
    emit_32(emitter, offsetof(struct thread, vector_spill));
    EMIT(emitter, 0xc4, 0xe1, 0xfb, 0x92, 0xf8);
    emitter->now.flags &= (uint8_t)~STATE_VECTORS_SPILLED;
    emit_note(emitter);
}

/*     vmovdqa64 zmm31, [rip + EXPECTED]
 *     kmovq k7, [rip + MASK]                 ; neither this nor {k7} for a whole line
 *     vpcmpneqb k7{k7}, zmm31, [rip + LINE]
 *     kortestq k7, k7
 */
void vectors_emit_compare(struct emitter *emitter, uint64_t line,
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
    memcpy(state + high_vectors_offset + (size_t)15 * VECTOR_BYTES, thread->vector_spill,
           VECTOR_BYTES);
    *(uint64_t *)(state + PARTS_IN_USE_OFFSET) |= 1 << MASKS | 1 << HIGH_VECTORS;
}
