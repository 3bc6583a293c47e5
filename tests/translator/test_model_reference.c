/* Seeded random streams of accesses, as machine code, against a plain model of the same caches.
 *
 * For a longer run, give the first seed and the number of seeds as arguments. */
#include "support/model.h"
#include "support/plain_models.h"

#include <stdlib.h>
#include <sys/mman.h>

static uint64_t first_seed = 1, seed_count = 10;

enum { STEPS = 3000, PASSES = 4, CODE_BYTES = 16 * STEPS };

/* Each is followed by a 32-bit offset from rsi. */
static const struct form {
    const char *opcode;
    unsigned bytes;
    enum plain_use use;
} forms[] = {
    {"\x8a\x86", 1, READ},       /* mov al, [] */
    {"\x8b\x86", 4, READ},       /* mov eax, [] */
    {"\x48\x8b\x86", 8, READ},   /* mov rax, [] */
    {"\x0f\x10\x86", 16, READ},  /* movups xmm0, [] */
    {"\x48\x01\x86", 8, READ},   /* add [], rax */
    {"\x66\x89\x86", 2, WRITE},  /* mov [], ax */
    {"\x4c\x89\x9e", 8, WRITE},  /* mov [], r11 */
    {"\x0f\x11\x86", 16, WRITE}, /* movups [], xmm0 */
    {"\x0f\xae\xbe", 1, EVICT},  /* clflush [] */
};

static struct step {
    const struct form *form;
    uint32_t offset;
    const uint8_t *start, *end;
} steps[STEPS];

/* Most go back to near a recent one, so that all levels have both hits and misses. */
static uint32_t next_offset(uint64_t *seed, uint32_t done) {
    uint32_t choice = random_below(seed, 8);
    if (done == 0 || choice == 0)
        return random_below(seed, 4096U << random_below(seed, 13));
    uint32_t earlier = steps[done - 1 - random_below(seed, 1U << 3 * (choice / 2)) % done].offset;
    return choice == 1 ? earlier ^ 4096U << random_below(seed, 14)
                       : earlier ^ random_below(seed, choice % 2 ? 128 : 8);
}

#define PUT(at, ...)                                                                               \
    mempcpy(at, (const uint8_t[]){__VA_ARGS__}, sizeof((const uint8_t[]){__VA_ARGS__}))

/* The steps start at a line, and are followed by `dec edx; jnz`. */
static cold_code *write_code(uint8_t *code, uint64_t *seed) {
    uint8_t *entry = code + 64 - 9, *at = PUT(entry, 0x90, TR_MARKER_BYTES);
    for (uint32_t i = 0; i < STEPS; i++) {
        struct step *step = &steps[i];
        *step = (struct step){&forms[random_below(seed, 65) / 8], next_offset(seed, i), at, NULL};
        at = mempcpy(at, step->form->opcode, strlen(step->form->opcode));
        step->end = at = mempcpy(at, &step->offset, sizeof step->offset);
    }
    at = PUT(at, 0xff, 0xca, 0x0f, 0x85);
    at = mempcpy(at, &(int32_t){(int32_t)(steps[0].start - (at + 4))}, 4);
    memcpy(at, (const uint8_t[]){TR_MARKER_BYTES, 0xc3}, 9);
    return (cold_code *)entry;
}

static void run_reference(void) {
    for (int pass = 0; pass < PASSES; pass++) {
        for (const struct step *at = steps; at < steps + STEPS; at++) {
            uint64_t address = (uintptr_t)model_memory() + at->offset;
            plain_touch((uintptr_t)at->start, (uint64_t)(at->end - at->start), FETCH);
            plain_touch(address, at->form->bytes, at->form->use);
        }
        plain_touch((uintptr_t)steps[STEPS - 1].end, 2, FETCH);
        plain_touch((uintptr_t)steps[STEPS - 1].end + 2, 6, FETCH);
    }
}

/* The empty body, whose figures are taken away, has one fetch from memory. */
static void check_seed(uint64_t seed, uint8_t *code) {
    char geometry[128];
    plain_choose_geometry(&seed, geometry, sizeof geometry);
    mprotect(code, CODE_BYTES, PROT_READ | PROT_WRITE);
    struct cold_run run = {geometry, write_code(code, &seed), .a = PASSES};
    mprotect(code, CODE_BYTES, PROT_READ | PROT_EXEC);
    run_reference();
    const uint64_t *l1d = plain.misses[L1D], *l2 = plain.misses[L2], *llc = plain.misses[LLC];
    const uint64_t *fills = plain.l2_accesses, *tlb = plain.misses[TLB];
    assert_figures(
        run, {"l1d-read-misses", l1d[READ]}, {"l1d-write-misses", l1d[WRITE]},
        {"l1d-straddles", plain.straddles}, {"l1i-misses", plain.misses[L1I][FETCH] - 1},
        {"l2-read-accesses", fills[READ] + fills[FETCH] - 1},
        {"l2-write-hits", fills[WRITE] - l2[WRITE]}, {"l2-read-misses", l2[READ] + l2[FETCH] - 1},
        {"llc-read-misses", llc[READ] + llc[FETCH] - 1}, {"llc-write-misses", llc[WRITE]},
        {"dtlb-read-misses", tlb[READ]}, {"dtlb-write-misses", tlb[WRITE]});
}

TEST(random_streams_match_a_plain_model) {
    need_translator();
    uint8_t *code = mmap(NULL, CODE_BYTES, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    assert_true(code != MAP_FAILED);
    for (uint64_t seed = first_seed; seed < first_seed + seed_count; seed++)
        check_seed(seed, code);
}

int main(int argc, char **argv) {
    if (argc == 3) {
        first_seed = strtoull(argv[1], NULL, 10);
        seed_count = strtoull(argv[2], NULL, 10);
    }
    const struct CMUnitTest tests[] = {cmocka_unit_test(random_streams_match_a_plain_model)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
