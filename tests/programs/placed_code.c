/* Code at addresses that are awkward for the translator. See tally.h: the size is the runs. */
#ifdef __x86_64__
#include "tally.h"

#define MIB (UINT64_C(1) << 20)

enum { CALL = 0xe8, CALL_BYTES = 5 };

static void write_call(uint8_t *site, int32_t distance) {
    site[0] = CALL;
    memcpy(site + 1, &(int32_t){distance - CALL_BYTES}, sizeof distance);
}

/* A JIT compiler asks for memory near its own code, and takes what it gets. */
static void by_hints(void) {
    for (uint64_t distance = 4 * MIB; distance < 512 * MIB; distance += 8 * MIB) {
        void *hint = (void *)(((uint64_t)by_hints - distance) & -(uint64_t)PAGE);
        void *code = mmap(hint, PAGE, RWX, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        CHECK(code != MAP_FAILED);
        write_adder(code, NARROW);
        run_expecting(code, size, NARROW);
    }
}

/* Translations lie near their originals if there is room, and in a large reserved range there is
 * none. Each call here ends a multiple of 64 MiB below the first code that ran, so one of them
 * returns from the one kind of place to the other. */
static void in_a_large_range(void) {
    uint8_t *range = map(2048 * MIB, PROT_NONE, MAP_PRIVATE | MAP_NORESERVE, -1);
    uint8_t *first = range + 1408 * MIB;
    CHECK(mprotect(first, PAGE, RWX) == 0);
    write_adder(first, NARROW);
    run_expecting(first, 1, NARROW);
    for (uint8_t *after = first - 64 * MIB; after > range; after -= 64 * MIB) {
        CHECK(mprotect(after - PAGE, 2 * PAGE, RWX) == 0);
        write_call(after - CALL_BYTES, CALL_BYTES + 8);
        after[0] = RETURN;
        write_adder(after + 8, WIDE);
        run_expecting(after - CALL_BYTES, size, WIDE);
    }
}

/* One call, of an entry as in a procedure linkage table, is reached from far from its mapping's end
 * and from close to it. */
static void at_the_end_of_a_mapping(void) {
    enum { ENTRY = 0, POINTER = 8, ADDER = 16, SITE = 2 * PAGE - CALL_BYTES - 1 };
    static uint8_t text[3 * PAGE];
    uint8_t *code = map(sizeof text, PROT_NONE, MAP_PRIVATE, -1), *function = code + ADDER;
    memset(text, (uint8_t)NOPS, sizeof text);
    memcpy(text + ENTRY, (uint8_t[]){0xff, 0x25, 2, 0, 0, 0}, 6); /* jmp [rip + 2] */
    memcpy(text + POINTER, &function, sizeof function);
    write_adder(text + ADDER, NARROW);
    write_call(text + SITE, ENTRY - SITE);
    text[SITE + CALL_BYTES] = RETURN;
    int file = memfd_create("code", MFD_CLOEXEC), flags = MAP_PRIVATE | MAP_FIXED;
    CHECK(write(file, text, sizeof text) == sizeof text);
    CHECK(mmap(code, 2 * PAGE, PROT_READ | PROT_EXEC, flags, file, 0) != MAP_FAILED);
    CHECK(mmap(code + 2 * PAGE, PAGE, PROT_READ | PROT_EXEC, flags, file, 0) != MAP_FAILED);
    run_expecting(code + SITE - 32, size, NARROW);
    run_expecting(code + SITE - 1, size, NARROW);
}

static const struct scenario scenes[] = {{"hints", by_hints},
                                         {"large", in_a_large_range},
                                         {"end", at_the_end_of_a_mapping},
                                         {NULL, NULL}};

int main(int argc, char **argv) {
    start_tally(argc, argv);
    raise(SIGURG); /* tells a single-stepper where to begin */
    play(scenes, argc, argv);
    return print_tally();
}
#else
int main(void) {
    return 0;
}
#endif
