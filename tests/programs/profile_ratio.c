/* Causes an event in the functions `heavy` and `light`, three times as often in the first.
 *
 *     profile_ratio KIND UNITS [ROUNDS]
 *
 * `light` does UNITS of work in each round. The two take turns, so that both meet the same machine.
 *
 *     spin      a unit is a turn of a loop of 5 instructions, one of them a branch
 *     loads     one load, which hits the level 1 cache
 *     misses    one load from the next line of `lines`, whose 64 MB no cache holds
 *     branches  one branch that goes either way at random, and the loop's own
 *     faults    one store to a fresh page
 */
#include "profile_work.h"

enum { LINE_BYTES = 64, LINE_COUNT = 1 << 20 };

static char lines[LINE_COUNT][LINE_BYTES];
static uint64_t next_line, seed = 1;
static volatile char *next_page;
static size_t page_bytes;

static enum kind { SPIN, LOADS, MISSES, BRANCHES, FAULTS, KINDS } kind;

INLINED void load(const char *address) {
    (void)*(const volatile char *)address;
}

/* The stride is odd, so it visits every line, and too long for a prefetcher. */
INLINED void miss(uint64_t units) {
    uint64_t line = next_line;
    for (; units > 0; units--, line += 4099)
        load(lines[line % LINE_COUNT]);
    next_line = line;
}

INLINED void branch(uint64_t units) {
    uint64_t bits = seed;
    for (; units > 0; units--) {
        bits = bits * UINT64_C(6364136223846793005) + 1;
        if (bits >> 63)
            __asm__ volatile("nop");
    }
    seed = bits;
}

/* A loop that straddles a cache line takes twice as long on some cores. */
INLINED void spin_aligned(uint64_t units) {
    __asm__ volatile(".p2align 5" : "+r"(units));
    spin(units);
}

INLINED void work(uint64_t units) {
    if (kind == SPIN)
        spin_aligned(units);
    else if (kind == MISSES)
        miss(units);
    else if (kind == BRANCHES)
        branch(units);
    else if (kind == LOADS)
        for (; units > 0; units--)
            load(lines[0]);
    else
        for (; units > 0; units--, next_page += page_bytes)
            *next_page = 1;
}

FUNCTION void heavy(uint64_t units) {
    work(3 * units);
}

FUNCTION void light(uint64_t units) {
    work(units);
}

int main(int argc, char **argv) {
    static const char *const names[KINDS] = {"spin", "loads", "misses", "branches", "faults"};
    CHECK(argc >= 3);
    while (kind < KINDS && strcmp(argv[1], names[kind]) != 0)
        kind++;
    uint64_t units = strtoull(argv[2], NULL, 10),
             rounds = argc > 3 ? strtoull(argv[3], NULL, 10) : 1;
    CHECK(kind < KINDS && units > 0);
    page_bytes = (size_t)getpagesize();
    if (kind == FAULTS)
        next_page = fresh_pages(4 * units * rounds);
    if (kind == MISSES) /* untouched pages would all be one page of zeros */
        touch(lines[0], sizeof lines / page_bytes);
    if (kind == LOADS)
        touch(lines[0], 1);
    for (; rounds > 0; rounds--) {
        heavy(units);
        light(units);
    }
    return 0;
}
