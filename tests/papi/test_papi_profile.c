/* PAPI_profil and PAPI_sprofil, against loops of known length. */
#include "support/papi_watching.h"

static int instructions_set(void) {
    int set = PAPI_NULL;
    add_event(&set, "PAPI_TOT_INS");
    return set;
}

static void run(int set, uint64_t instructions) {
    assert_papi(PAPI_start(set));
    spin_instructions(instructions);
    assert_papi(PAPI_stop(set, NULL));
}

/* With a scale of 2, one bucket has the loop. It starts there, so it has little else. */
static uint64_t one_bucket(int set, int flags, uint64_t start, uint64_t samples) {
    union {
        uint16_t narrow;
        uint32_t middle;
        uint64_t wide;
    } bucket = {.wide = start};
    unsigned bytes = flags & PAPI_PROFIL_BUCKET_64 ? 8 : flags & PAPI_PROFIL_BUCKET_32 ? 4 : 2;
    assert_papi(PAPI_profil(&bucket, bytes, __start_spinning, 2, set, PAPI_TOT_INS, 10000, flags));
    run(set, samples * 10000 + 1000);
    assert_papi(PAPI_profil(NULL, 0, NULL, 0, set, PAPI_TOT_INS, 0, 0));
    return bucket.wide;
}

PAPI_TEST(buckets_have_their_width_and_stay_full) {
    int set = instructions_set();
    assert_int_equal(one_bucket(set, PAPI_PROFIL_POSIX, 7, 100), 107);
    assert_int_equal(one_bucket(set, PAPI_PROFIL_BUCKET_16, UINT16_MAX - 1, 100), UINT16_MAX);
    assert_int_equal(one_bucket(set, PAPI_PROFIL_BUCKET_32, UINT16_MAX, 100), UINT16_MAX + 100);
    assert_int_equal(one_bucket(set, PAPI_PROFIL_BUCKET_32, UINT32_MAX - 1, 100), UINT32_MAX);
    assert_int_equal(one_bucket(set, PAPI_PROFIL_BUCKET_64, UINT32_MAX, 100), UINT32_MAX + 100ULL);
}

PAPI_TEST(flags_drop_and_weigh_samples) {
    int set = instructions_set();
    assert_near(one_bucket(set, PAPI_PROFIL_RANDOM, 0, 2000), 1500, 0.05);
    assert_near(one_bucket(set, PAPI_PROFIL_COMPRESS, 0, 200), 200, 0.02);
    assert_near(one_bucket(set, PAPI_PROFIL_COMPRESS, 49152, 2000) - 49152, 500, 0.15);
    assert_int_equal(one_bucket(set, PAPI_PROFIL_WEIGHTED, 0, 100), 100);

    /* A tick is many thresholds long, so each but the odd one has the greatest weight. */
    uint64_t weighed = one_bucket(
        set, PAPI_PROFIL_WEIGHTED | PAPI_PROFIL_FORCE_SW | PAPI_PROFIL_BUCKET_32, 0, 50000);
    assert_true(weighed >= 255 * 5);
}

PAPI_TEST(the_bucket_follows_the_scale) {
    int set = instructions_set();
    uint32_t each[64] = {0}, fourth[16] = {0};
    int flags = PAPI_PROFIL_BUCKET_32 | PAPI_PROFIL_INST_EAR;
    /* The loop is at the end. The threshold is prime to its length, so samples visit all of it. */
    char *start = (char *)((uintptr_t)__stop_spinning - 64);
    assert_papi(PAPI_profil(each, sizeof each, start, 131072, set, PAPI_TOT_INS, 10001, flags));
    run(set, 500 * 10001 + 1000);
    assert_papi(PAPI_profil(fourth, sizeof fourth, start, 32768, set, PAPI_TOT_INS, 10001, flags));
    run(set, 500 * 10001 + 1000);

    uint32_t instructions = 0, sums[16] = {0};
    for (size_t i = 0; i < 64; i++) {
        assert_true(each[i] == 0 || each[i] == 100);
        instructions += each[i] > 0;
        sums[i / 4] += each[i];
    }
    assert_int_equal(instructions, SPIN_INSTRUCTIONS);
    assert_memory_equal(sums, fourth, sizeof sums);
}

PAPI_TEST(the_nearest_range_below_takes_a_sample) {
    int set = instructions_set();
    uint16_t below = 0, loop = 0, above = 0, rest = 0;
    PAPI_sprofil_t ranges[] = {{&rest, 1, NULL, 2},
                               {&above, 2, __stop_spinning, 2},
                               {&below, 2, (char *)((uintptr_t)__start_spinning - 16), 2},
                               {&loop, 2, __start_spinning, 2}};
    assert_papi(PAPI_sprofil(ranges, 4, set, PAPI_TOT_INS, 100000, 0));
    run(set, 1010000);
    assert_int_equal(loop, 10);
    assert_int_equal(below + above + rest, 0);
    assert_papi(PAPI_sprofil(ranges, 2, set, PAPI_TOT_INS, 100000, 0));
    run(set, 1010000);
    assert_int_equal(rest, 10);
}

PAPI_TEST(data_addresses_are_those_of_missing_loads) {
    enum { BYTES = 1 << 20, LINE = 64, BUCKET = 65536 };
    int set = PAPI_NULL, code = add_event(&set, "DATA_EAR_CACHE_LAT4");
    char *memory = fresh_pages(BYTES / (size_t)getpagesize());
    uint32_t buckets[BYTES / BUCKET] = {0};
    assert_papi(PAPI_profil(buckets, sizeof buckets, memory, 2, set, code, 1,
                            PAPI_PROFIL_DATA_EAR | PAPI_PROFIL_BUCKET_32));
    assert_papi(PAPI_start(set));
    touch(memory + 3 * BUCKET, 2 * BUCKET / LINE, LINE);
    assert_papi(PAPI_stop(set, NULL));
    for (size_t i = 0; i < BYTES / BUCKET; i++)
        assert_int_equal(buckets[i], i == 3 || i == 4 ? BUCKET / LINE : 0);
}

PAPI_TEST(bad_requests_are_refused) {
    int set = instructions_set(), code = PAPI_TOT_INS, state_bits;
    uint64_t buffer[8];
    assert_int_equal(PAPI_profil(NULL, 64, NULL, 2, set, code, 1000, 0), PAPI_EINVAL);
    static const unsigned scales[] = {0, 1, 65537, 131073};
    for (size_t i = 0; i < sizeof scales / sizeof *scales; i++)
        assert_int_equal(PAPI_profil(buffer, 64, NULL, scales[i], set, code, 1000, 0), PAPI_EINVAL);
    static const int flags[] = {PAPI_PROFIL_BUCKET_16 | PAPI_PROFIL_BUCKET_64, 0x200,
                                PAPI_PROFIL_INST_EAR | PAPI_PROFIL_FORCE_SW};
    for (size_t i = 0; i < sizeof flags / sizeof *flags; i++)
        assert_int_equal(PAPI_profil(buffer, 64, NULL, 2, set, code, 1000, flags[i]), PAPI_EINVAL);
    assert_int_equal(PAPI_profil(buffer, 64, NULL, 2, set, code, 1000, PAPI_PROFIL_DATA_EAR),
                     PAPI_ENOSUPP);
    assert_int_equal(PAPI_sprofil(NULL, 0, set, code, 1000, 0), PAPI_EINVAL);
    assert_papi(PAPI_state(set, &state_bits));
    assert_int_equal(state_bits, PAPI_STOPPED);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        papi_test(buckets_have_their_width_and_stay_full),
        papi_test(flags_drop_and_weigh_samples),
        papi_test(the_bucket_follows_the_scale),
        papi_test(the_nearest_range_below_takes_a_sample),
        papi_test(data_addresses_are_those_of_missing_loads),
        papi_test(bad_requests_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
