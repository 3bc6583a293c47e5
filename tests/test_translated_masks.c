/* Every masked store of AVX-512. The oracle is the processor: the bytes that it changes. */
#include "support/translation.h"

#if defined(__x86_64__) && !defined(TALLYHO_SANITIZED)
#include <setjmp.h>
#include <signal.h>
#include <sys/mman.h>

typedef void routine(uint8_t *memory, uint64_t mask);

enum { ROUTINE_BYTES = 32, ENCODINGS = 8 * 4 * 2 * 3 * 256, MOST_STORES = 1024 };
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

static void check_store(tallyho_counters *counters, routine *store, uint64_t mask) {
    uint64_t with[EVENTS], without[EVENTS], bytes;
    count_run(counters, do_nothing, mask, without);
    count_run(counters, do_nothing, mask, without);
    count_run(counters, store, mask, with);
    for (size_t i = 0; i < EVENTS; i++)
        with[i] -= without[i];
    size_t changed = bytes_changed(store, mask);
    memcpy(&bytes, (const uint8_t *)store + 9, sizeof bytes);
    if (with[LOADS] != 0 || with[STORES] != 1 || with[STORE_BYTES] != changed)
        fail_msg("%016lx with the mask %lx stores %zu bytes, but counts %lu in %lu, and %lu loads",
                 __builtin_bswap64(bytes), mask, changed, with[STORE_BYTES], with[STORES],
                 with[LOADS]);
}

static void a_masked_store_counts_the_bytes_that_it_changes(void **state) {
    (void)state;
    need_translator();
    if (!__builtin_cpu_supports("avx512bw"))
        skip_because("this processor has no AVX-512");
    static routine *stores[MOST_STORES];
    static const uint64_t masks[] = {0, 1, 0x8421f00f35c6a69e, UINT64_MAX};
    uint8_t *code = mmap(NULL, (size_t)MOST_STORES * ROUTINE_BYTES,
                         PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    assert_ptr_not_equal(code, MAP_FAILED);
    size_t count = find_stores(code, stores);
    assert_in_range(count, 100, MOST_STORES - 1);
    tallyho_counters *counters = open_translated("loads,stores,store-bytes");
    for (size_t i = 0; i < count; i++)
        for (size_t j = 0; j < sizeof masks / sizeof *masks; j++)
            check_store(counters, stores[i], masks[j]);
    tallyho_counters_close(counters);
}
#else
static void a_masked_store_counts_the_bytes_that_it_changes(void **state) {
    (void)state;
    skip_because("it needs the translator, and faults that no sanitizer takes");
}
#endif

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_masked_store_counts_the_bytes_that_it_changes)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
