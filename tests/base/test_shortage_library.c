/* The library's writers with each allocation failing in turn. A call gives all that it gives with
 * enough memory, or fails with ENOMEM and writes nothing. */
#include "support/made_peak.h"

#include <errno.h>
#include <stdbool.h>
#include <stdlib.h>
#include <tallyho.h>
#include <unistd.h>

static long countdown; /* the allocation that takes it to 0 fails */
static bool lasts;     /* and so do all after it */
static bool has_failed;

#ifndef TALLYHO_SANITIZED
static bool fails(void) {
    bool does = countdown > 0 ? --countdown == 0 : lasts && has_failed;
    has_failed |= does;
    return does;
}

static void *refuse(void) {
    errno = ENOMEM;
    return NULL;
}

void *__libc_malloc(size_t size);
void *__libc_calloc(size_t nmemb, size_t size);
void *__libc_realloc(void *ptr, size_t size);

void *malloc(size_t size) {
    return fails() ? refuse() : __libc_malloc(size);
}

void *calloc(size_t nmemb, size_t size) {
    return fails() ? refuse() : __libc_calloc(nmemb, size);
}

void *realloc(void *ptr, size_t size) {
    return fails() ? refuse() : __libc_realloc(ptr, size);
}
#endif

static tallyho_format format;
static tallyho_series *series;
static tallyho_bench *bench;

/* Calls `write_out`, which writes the file `out`, with allocations failing. */
static int attempt(int (*write_out)(FILE *out), long nth, bool is_lasting) {
    write_file("out", "old", 3);
    FILE *out = fopen("out", "r+e");
    has_failed = false;
    lasts = is_lasting;
    countdown = nth;
    int status = write_out(out);
    countdown = lasts = 0;
    fclose(out);
    return status;
}

/* The clock's rate is refined as time passes, which moves the last digits of times. */
static char *without_digits(char *text) {
    char *end = text;
    for (const char *at = text; *at; at++)
        if (!strchr("0123456789.,- ", *at))
            *end++ = *at;
    *end = '\0';
    return text;
}

/* Each allocation fails once alone, and once with all that follow it. */
static void sweep(int (*write_out)(FILE *out), void (*check)(const char *whole)) {
#ifdef TALLYHO_SANITIZED
    skip_because("the sanitizer has malloc(), so no allocation can be made to fail");
#endif
    assert_int_equal(attempt(write_out, 0, false), 0);
    char *whole = read_file("out");
    long refusals = 0;
    for (long turn = 2; turn < 4 || has_failed; turn++) {
        long nth = turn / 2;
        int status = attempt(write_out, nth, turn % 2);
        if (status == 0) {
            check(whole);
            continue;
        }
        if (status != -ENOMEM || !strstr(tallyho_error(), "memory"))
            fail_msg("allocation %ld: %d, %s", nth, status, tallyho_error());
        char *kept = read_file("out");
        assert_string_equal(kept, "old");
        free(kept);
        refusals++;
    }
    assert_true(refusals > 0);
    free(whole);
}

static void check_same_text(const char *whole) {
    char *expected = without_digits(strdup(whole)), *got = without_digits(read_file("out"));
    assert_string_equal(got, expected);
    free(expected);
    free(got);
}

static void sweep_formats(int (*write_out)(FILE *out)) {
    for (format = TALLYHO_FORMAT_TABLE; format <= TALLYHO_FORMAT_MARKDOWN; format++)
        sweep(write_out, check_same_text);
}

static int write_regions(FILE *out) {
    return tallyho_regions_write(out, format);
}

static int save_regions(FILE *out) {
    (void)out;
    return tallyho_regions_save("out");
}

static void regions_are_whole_or_refused(void **state) {
    (void)state;
    setenv("TALLYHO_PEAK", "cached", 1);
    plant_peak(made_rates());
    assert_int_equal(tallyho_regions_add_events("page-faults"), 0);
    for (int i = 0; i < 12; i++) {
        TALLYHO_SCOPE("outer");
        TALLYHO_BEGIN("caf\xc3\xa9 \xff");
        tallyho_region_work(100, 800);
        TALLYHO_END("caf\xc3\xa9 \xff");
    }
    tallyho_region_end("stray");
    sweep_formats(write_regions);
    sweep(save_regions, check_same_text);
}

static int write_series(FILE *out) {
    return tallyho_series_write(series, out, format);
}

static int save_series(FILE *out) {
    (void)out;
    return tallyho_series_save(series, "out");
}

static void a_series_is_whole_or_refused(void **state) {
    (void)state;
    tallyho_counters *counters;
    assert_int_equal(tallyho_counters_open(&counters, "wall-time,cpu-time,page-faults", NULL), 0);
    assert_int_equal(tallyho_series_open(&series, "steps", counters, 20), 0);
    for (int i = 0; i < 20; i++)
        assert_int_equal(tallyho_series_sample(series), 0);
    sweep_formats(write_series);
    sweep(save_series, check_same_text);
    tallyho_series_close(series);
    tallyho_counters_close(counters);
}

static void work(void *data) {
    for (volatile int i = 0; i < 1000; i++)
        TALLYHO_KEEP(data);
}

static int run_bench(void) {
    tallyho_bench_options options = {
        .size = sizeof options, .events = "page-faults", .runs = 2, .calls = 1};
    return tallyho_bench_open(&bench, &options)
               ?: tallyho_bench_add(bench, "one", work, NULL, NULL)
               ?: tallyho_bench_add(bench, "two", work, NULL, NULL) ?: tallyho_bench_run(bench);
}

static int write_bench(FILE *out) {
    return tallyho_bench_write(bench, out, format);
}

static int run_and_save_bench(FILE *out) {
    (void)out;
    int status = run_bench() ?: tallyho_bench_save(bench, "out");
    tallyho_bench_close(bench);
    return status;
}

/* Notes, verdicts and the machine's load depend on the moment. */
static void check_has_members(json_t *got, json_t *expected) {
    static const char varying[] =
        "warnings note noise comparison outliers metrics conditions histogram drift";
    const char *key;
    json_t *value;
    size_t index;
    json_object_foreach (expected, key, value) {
        if (strstr(varying, key))
            continue;
        if (!json_object_get(got, key))
            fail_msg("\"%s\" is missing", key);
        check_has_members(json_object_get(got, key), value);
    }
    assert_int_equal(json_array_size(got), json_array_size(expected));
    json_array_foreach (expected, index, value)
        check_has_members(json_array_get(got, index), value);
}

static void check_same_members(const char *whole) {
    json_auto_t *expected = json_loads(whole, 0, NULL);
    check_has_members(load_result("out"), expected);
}

static void a_benchmark_is_whole_or_refused(void **state) {
    (void)state;
    assert_int_equal(run_bench(), 0);
    sweep_formats(write_bench);
    tallyho_bench_close(bench);
    sweep(run_and_save_bench, check_same_members);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(regions_are_whole_or_refused),
        cmocka_unit_test(a_series_is_whole_or_refused),
        cmocka_unit_test(a_benchmark_is_whole_or_refused),
    };
    setenv("TALLYHO_TRACE", "on", 1);
    int failures = cmocka_run_group_tests(tests, enter_plain_scratch, leave_scratch);
    setenv("TALLYHO_QUIET", "1", 1);
    return failures;
}
