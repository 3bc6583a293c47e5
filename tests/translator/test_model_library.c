/* The models in the library: whose caches they are, and how their geometry is chosen. */
#include "support/model.h"

#include <errno.h>
#include <pthread.h>
#include <stdlib.h>

/* So roomy that the library's own lines push out none of the test's. */
#define ROOMY "l1d=1M/16,l1i=32K/8,l2=4M/16,llc=8M/16,dtlb=2048/8"

enum { LINES = 4096, PAGES = LINES / 64, NOISE = 1000 };

__attribute__((no_sanitize("address", "undefined"))) static void read_lines(void) {
    for (const volatile char *at = model_memory(), *end = at + 64 * (size_t)LINES; at < end;
         at += 64)
        (void)*at;
}

static uint64_t in_sweep(tallyho_counters *counters) {
    uint64_t before = total_of(counters, 0);
    read_lines();
    return total_of(counters, 0) - before;
}

#define assert_cold(misses) assert_between(misses, LINES, LINES + NOISE)
#define assert_warm(misses) assert_between(misses, 0, NOISE)

TEST(a_flush_empties_every_level_and_is_not_counted) {
    tallyho_counters *counters = open_modelled("llc-misses,loads,dtlb-misses", ROOMY);
    assert_cold(in_sweep(counters));
    assert_warm(in_sweep(counters));
    uint64_t loads = total_of(counters, 1), walks = total_of(counters, 2);
    assert_ok(tallyho_caches_flush());
    assert_between(total_of(counters, 1) - loads, 0, 20000);
    assert_cold(in_sweep(counters));
    assert_between(total_of(counters, 2) - walks, PAGES, PAGES + NOISE);
    tallyho_counters_close(counters);
}

static uint64_t after_pollution(const char *event, size_t bytes) {
    tallyho_counters *counters = open_modelled(event, ROOMY);
    read_lines();
    uint64_t before = total_of(counters, 0);
    assert_ok(tallyho_caches_pollute(bytes));
    assert_warm(total_of(counters, 0) - before);
    uint64_t misses = in_sweep(counters);
    assert_warm(in_sweep(counters));
    tallyho_counters_close(counters);
    return misses;
}

TEST(pollution_pushes_out_as_much_as_its_size) {
    assert_warm(after_pollution("l1d-misses", 0));
    assert_warm(after_pollution("l1d-misses", 256 << 10));
    assert_cold(after_pollution("l1d-misses", 1 << 20));
    assert_warm(after_pollution("l2-read-misses", 2 << 20));
    assert_cold(after_pollution("l2-read-misses", 4 << 20));
    assert_warm(after_pollution("llc-read-misses", 4 << 20));
    assert_cold(after_pollution("llc-read-misses", 8 << 20));
    assert_int_equal(tallyho_caches_pollute(SIZE_MAX), -ENOMEM);
    assert_contains(tallyho_error(), "half of this machine's memory");
}

TEST(a_series_shows_the_recovery) {
    tallyho_counters *counters = open_modelled("l1d-misses,l1d-hits,l1d-accesses", ROOMY);
    tallyho_series *series;
    assert_ok(tallyho_series_open(&series, "sweeps", counters, 4));
    for (int i = 0; i < 4; i++) {
        tallyho_caches_pollute(i == 2 ? 1 << 20 : 0);
        read_lines();
        tallyho_series_sample(series);
    }
    tallyho_counters_close(counters);
    for (size_t i = 0; i < 4; i++) {
        uint64_t counts[3];
        assert_ok(tallyho_series_get(series, i, counts));
        assert_between(counts[0], i % 2 ? 0 : LINES, (i % 2 ? 0 : LINES) + NOISE);
        assert_int_equal(counts[0] + counts[1], counts[2]);
    }
    char *text;
    FILE *stream = open_memstream(&text, &(size_t){0});
    assert_ok(tallyho_series_write(series, stream, TALLYHO_FORMAT_JSON));
    fclose(stream);
    assert_contains(text, "\"" ROOMY "\"");
    assert_contains(text, "\"modelled\"");
    free(text);
    tallyho_series_close(series);
}

static void *sweep_in_own_caches(void *misses) {
    tallyho_counters *counters = open_modelled("l1d-misses", "l1d=512K/16");
    *(uint64_t *)misses = in_sweep(counters);
    tallyho_caches_pollute(4 << 20);
    tallyho_counters_close(counters);
    return NULL;
}

static void sweep_in_child(void *counters) {
    assert_warm(in_sweep(counters));
    assert_ok(tallyho_caches_pollute(1 << 20));
    assert_cold(in_sweep(counters));
    assert_between(total_of(counters, 0), 2 * LINES, 3 * LINES);
}

TEST(a_thread_starts_cold_and_a_child_warm) {
    tallyho_counters *counters = open_modelled("l1d-misses", ROOMY);
    pthread_t thread;
    uint64_t on_thread = 0;
    read_lines();
    assert_int_equal(pthread_create(&thread, NULL, sweep_in_own_caches, &on_thread), 0);
    pthread_join(thread, NULL);
    assert_cold(on_thread);
    in_child(sweep_in_child, counters);
    assert_warm(in_sweep(counters));
    tallyho_counters_close(counters);
}

TEST(a_stopped_set_counts_nothing_but_its_caches_go_on) {
    tallyho_counters *counters = open_modelled("l1d-misses", ROOMY);
    assert_ok(tallyho_counters_stop(counters));
    assert_int_equal(in_sweep(counters), 0);
    assert_ok(tallyho_counters_start(counters));
    assert_warm(in_sweep(counters));
    tallyho_counters_close(counters);
}

static int try_geometry(const char *geometry) {
    tallyho_counters *counters;
    tallyho_counters_options options = {.size = sizeof options, .cache_model = geometry};
    int status = tallyho_counters_open(&counters, "l1d-misses", &options);
    if (status == 0)
        tallyho_counters_close(counters);
    return status;
}

TEST(a_threads_sets_share_one_geometry) {
    tallyho_counters *branches = open_modelled("branch-misses", NULL),
                     *first = open_modelled("l1d-misses", ROOMY);
    assert_int_equal(try_geometry(GEOMETRY), -EBUSY);
    assert_contains(tallyho_error(), "already modelled as " ROOMY);
    assert_ok(try_geometry(ROOMY));
    read_lines();
    tallyho_counters *second = open_modelled("l1d-misses", NULL);
    assert_contains(info_of(second, 0).note, ROOMY);
    assert_string_equal(info_of(second, 0).source, "modelled");
    tallyho_counters_close(first);
    assert_warm(in_sweep(second));
    tallyho_counters_close(second);
    assert_ok(try_geometry(GEOMETRY));
    tallyho_counters_close(branches);
}

static void assert_geometry(const char *typed, const char *meant) {
    tallyho_counters *counters = open_modelled("l1d-misses", typed);
    assert_contains(info_of(counters, 0).note, meant);
    tallyho_counters_close(counters);
}

TEST(geometries_are_read_as_people_type_them) {
    static const char *const spellings[] = {
        "l1d=48K/12,llc=1536K/8",      "L1D=48k/12,LLC=1.5M/8",
        "llc=1.5MiB/8,l1d=48KiB/12,",  " l1d = 48 KB / 12 , l3 = 1536 kb / 8\r\n",
        "l1=49152/12 ll=1.5m/8",       "D1=48K/12; LL=1.5MB/8;",
        "l1d=48K/12\r\nllc=1.5M/8\r\n"};
    const char *meant = "l1d=48K/12,l1i=32K/8,l2=1M/16,llc=1536K/8,dtlb=2048/8";
    for (size_t i = 0; i < sizeof spellings / sizeof *spellings; i++)
        assert_geometry(spellings[i], meant);
    assert_geometry(meant, meant);
    assert_geometry("tlb=1.5K/12", "l1d=32K/8,l1i=32K/8,l2=1M/16,llc=32M/16,dtlb=1536/12");
    setenv("TALLYHO_CACHE_MODEL", ROOMY, 1);
    assert_geometry(NULL, ROOMY);
    assert_geometry(GEOMETRY, GEOMETRY);
    unsetenv("TALLYHO_CACHE_MODEL");
}

TEST(impossible_geometries_are_refused_with_the_cause) {
    static const char *const cases[][2] = {
        {" ", "is empty"},
        {"32K", "NAME=SIZE/WAYS"},
        {"l1d=32K", "NAME=SIZE/WAYS"},
        {"l1d=32K/8/64", "NAME=SIZE/WAYS"},
        {"l1d=-32K/8", "NAME=SIZE/WAYS"},
        {"l1d=32K/2.5", "NAME=SIZE/WAYS"},
        {"l1d=99999999999999999999G/8", "NAME=SIZE/WAYS"},
        {"l4=32M/8", "the levels are"},
        {"l1d=32K/8,L1=32K/8", "l1d is given twice"},
        {"l1d=0/8", "a size of 0"},
        {"l2=1M/0", "0 ways"},
        {"l1d=1000/1", "64-byte lines"},
        {"l1d=32K/7", "do not divide into sets of 7 ways"},
        {"l1d=48K/8", "96 sets"},
        {"l1d=128/4", "more ways than its 2 lines"},
        {"l2=1M/4294967312", "more ways than"},
        {"llc=8M/2048", "the most ways are 1024"},
        {"l1d=2M/16", "the largest size at level 1 is 1M"},
        {"llc=256G/16", "the largest size is 2G"},
        {"l1d=64K/8,l2=32K/8", "l2 is smaller than l1d"},
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        assert_int_equal(try_geometry(cases[i][0]), -EINVAL);
        assert_contains(tallyho_error(), cases[i][1]);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_flush_empties_every_level_and_is_not_counted),
        cmocka_unit_test(pollution_pushes_out_as_much_as_its_size),
        cmocka_unit_test(a_series_shows_the_recovery),
        cmocka_unit_test(a_thread_starts_cold_and_a_child_warm),
        cmocka_unit_test(a_stopped_set_counts_nothing_but_its_caches_go_on),
        cmocka_unit_test(a_threads_sets_share_one_geometry),
        cmocka_unit_test(geometries_are_read_as_people_type_them),
        cmocka_unit_test(impossible_geometries_are_refused_with_the_cause),
    };
    unsetenv("TALLYHO_CACHE_MODEL");
    return cmocka_run_group_tests(tests, NULL, NULL);
}
