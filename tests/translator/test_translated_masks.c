/* Every masked access of AVX-512. The oracle is the processor: the bytes that it changes, or needs
 * to be able to read. */
#include "support/translation.h"

#if defined(__x86_64__) && !defined(TALLYHO_SANITIZED)
#include <setjmp.h>
#include <signal.h>
#include <stdbool.h>
#include <sys/mman.h>

typedef void routine(uint8_t *memory, uint64_t mask);

enum { ROUTINE_BYTES = 32, ENCODINGS = 8 * 4 * 2 * 3 * 256, MOST_STORES = 1024 };
enum { MOST_LOADS = 8192, LOAD_MASKS = 3, PAGE_BYTES = 4096 };
enum { LOADS, STORES, STORE_BYTES, EVENTS };

static _Alignas(64) uint8_t memory[64];
static sigjmp_buf escape;

static void on_illegal(int number) {
    siglongjmp(escape, number);
}

/*     kmovq k1, rsi
 *     vpxor xmm1, xmm1, xmm1
 *     OPERATION [rdi]{k1}, VECTOR1
 *     nop                               ; or the operation's immediate
 *     ret
 */
static routine *write_routine(uint8_t *at, unsigned encoding) {
    unsigned map = encoding >> 8 & 7, prefix = encoding >> 11 & 3, is_wide = encoding >> 13 & 1;
    uint8_t *end = mempcpy(at, "\xc4\xe1\xfb\x92\xce\xc5\xf1\xef\xc9\x62", 10);
    *end++ = (uint8_t)(0xf0 | map);
    *end++ = (uint8_t)(is_wide << 7 | 0x7c | prefix);
    *end++ = (uint8_t)(encoding >> 14 << 5 | 0x09);
    *end++ = (uint8_t)encoding;
    mempcpy(end, "\x0f\x90\xc3", 3);
    return (routine *)at;
}

static size_t bytes_changed(routine *run, uint64_t mask) {
    memset(memory, 0xff, sizeof memory);
    if (sigsetjmp(escape, 0))
        return 0;
    run(memory, mask);
    size_t count = 0;
    for (size_t i = 0; i < sizeof memory; i++)
        count += memory[i] != 0xff;
    return count;
}

static size_t find_stores(uint8_t *code, routine **stores) {
    struct sigaction before;
    sigaction(SIGILL, &(struct sigaction){.sa_handler = on_illegal, .sa_flags = SA_NODEFER},
              &before);
    size_t count = 0;
    for (unsigned encoding = 0; encoding < ENCODINGS && count < MOST_STORES; encoding++) {
        stores[count] = write_routine(code + count * ROUTINE_BYTES, encoding);
        count += bytes_changed(stores[count], UINT64_MAX) > 0;
    }
    sigaction(SIGILL, &before, NULL);
    return count;
}

static void do_nothing(uint8_t *unused, uint64_t mask) {
    __asm__ volatile("" : : "r"(unused), "r"(mask));
}

static __attribute__((noinline)) void count_run(tallyho_counters *counters, routine *volatile run,
                                                uint64_t mask, uint64_t counts[EVENTS]) {
    memset(counts, 0, EVENTS * sizeof *counts);
    tallyho_counters_difference(counters, counts);
    run(memory, mask);
    tallyho_counters_difference(counters, counts);
}

static void count_alone(tallyho_counters *counters, routine *run, uint64_t mask,
                        uint64_t with[EVENTS]) {
    uint64_t without[EVENTS];
    count_run(counters, do_nothing, mask, without);
    count_run(counters, do_nothing, mask, without);
    count_run(counters, run, mask, with);
    for (size_t i = 0; i < EVENTS; i++)
        with[i] -= without[i];
}

static uint64_t encoding_in(routine *run) {
    uint64_t bytes;
    memcpy(&bytes, (const uint8_t *)run + 9, sizeof bytes);
    return __builtin_bswap64(bytes);
}

static void check_store(tallyho_counters *counters, routine *store, uint64_t mask) {
    uint64_t with[EVENTS];
    count_alone(counters, store, mask, with);
    size_t changed = bytes_changed(store, mask);
    if (with[LOADS] != 0 || with[STORES] != 1 || with[STORE_BYTES] != changed)
        fail_msg("%016lx with the mask %lx stores %zu bytes, but counts %lu in %lu, and %lu loads",
                 encoding_in(store), mask, changed, with[STORE_BYTES], with[STORES], with[LOADS]);
}

/* Skips the test if they could not run. */
static uint8_t *room_for(size_t routines) {
    need_translator();
    if (!__builtin_cpu_supports("avx512bw"))
        skip_because("this processor has no AVX-512");
    uint8_t *code = mmap(NULL, routines * ROUTINE_BYTES, PROT_READ | PROT_WRITE | PROT_EXEC,
                         MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    assert_ptr_not_equal(code, MAP_FAILED);
    return code;
}

static void a_masked_store_counts_the_bytes_that_it_changes(void **state) {
    (void)state;
    static routine *stores[MOST_STORES];
    static const uint64_t masks[] = {0, 1, 0x8421f00f35c6a69e, UINT64_MAX};
    size_t count = find_stores(room_for(MOST_STORES), stores);
    assert_in_range(count, 100, MOST_STORES - 1);
    tallyho_counters *counters = open_translated("loads,stores,store-bytes");
    for (size_t i = 0; i < count; i++)
        for (size_t j = 0; j < sizeof masks / sizeof *masks; j++)
            check_store(counters, stores[i], masks[j]);
    tallyho_counters_close(counters);
}

static bool runs(routine *run, uint8_t *operand, uint64_t mask) {
    if (sigsetjmp(escape, 0))
        return false;
    run(operand, mask);
    return true;
}

/* `end` is that of readable memory. */
static size_t bytes_needed(routine *run, uint8_t *end, uint64_t mask) {
    size_t bytes = 0;
    while (bytes < sizeof memory && !runs(run, end - bytes, mask))
        bytes++;
    return bytes;
}

/* Of several lanes. It counts its whole operand. */
static bool is_broadcast(unsigned encoding) {
    unsigned opcode = encoding & 0x7bf;
    return opcode >= 0x219 && opcode <= 0x21b;
}

struct load {
    routine *run;
    size_t needs[LOAD_MASKS];
};

static const uint64_t load_masks[LOAD_MASKS] = {1, 7, UINT64_MAX};

/* Leaves out those that need alignment, for which a fault does not tell. */
static size_t find_loads(uint8_t *code, struct load *loads) {
    uint8_t *end =
        mmap(NULL, 2 * (size_t)PAGE_BYTES, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    assert_ptr_not_equal(end, MAP_FAILED);
    end += PAGE_BYTES;
    assert_int_equal(mprotect(end, PAGE_BYTES, PROT_NONE), 0);
    struct sigaction before[2], action = {.sa_handler = on_illegal, .sa_flags = SA_NODEFER};
    sigaction(SIGILL, &action, &before[0]);
    sigaction(SIGSEGV, &action, &before[1]);
    size_t count = 0;
    for (unsigned encoding = 0; encoding < ENCODINGS && count < MOST_LOADS; encoding++) {
        routine *run = loads[count].run = write_routine(code + count * ROUTINE_BYTES, encoding);
        if (is_broadcast(encoding) || !runs(run, end - sizeof memory - 1, UINT64_MAX))
            continue;
        for (size_t i = 0; i < LOAD_MASKS; i++)
            loads[count].needs[i] = bytes_needed(run, end, load_masks[i]);
        count++;
    }
    sigaction(SIGILL, &before[0], NULL);
    sigaction(SIGSEGV, &before[1], NULL);
    return count;
}

static void a_masked_load_counts_the_bytes_that_it_needs(void **state) {
    (void)state;
    static struct load loads[MOST_LOADS];
    size_t count = find_loads(room_for(MOST_LOADS), loads);
    assert_in_range(count, 1000, MOST_LOADS - 1);
    tallyho_counters *counters = open_translated("load-bytes");
    for (const struct load *at = loads; at < loads + count; at++) {
        for (size_t i = 0; i < LOAD_MASKS; i++) {
            uint64_t counts[EVENTS];
            count_alone(counters, at->run, load_masks[i], counts);
            if (counts[0] != at->needs[i])
                fail_msg("%016lx with the mask %lx needs %zu bytes, but counts %lu",
                         encoding_in(at->run), load_masks[i], at->needs[i], counts[0]);
        }
    }
    tallyho_counters_close(counters);
}
#else
static void a_masked_store_counts_the_bytes_that_it_changes(void **state) {
    (void)state;
    skip_because("it needs the translator, and faults that no sanitizer takes");
}

static void a_masked_load_counts_the_bytes_that_it_needs(void **state) {
    a_masked_store_counts_the_bytes_that_it_changes(state);
}
#endif

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_masked_store_counts_the_bytes_that_it_changes),
        cmocka_unit_test(a_masked_load_counts_the_bytes_that_it_needs)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
