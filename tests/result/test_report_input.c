/* Result files as other tools save them, and damaged ones. */
#include "profile/export.h"
#include "profile/view.h"
#include "report/report.h"
#include "result/result.h"
#include "support/sample_profile.h"
#include "support/sample_result.h"
#include "support/shell.h"
#include "support/testing.h"
#include "json/read.h"

#include <stdlib.h>
#include <time.h>
#include <unistd.h>

enum { SAMPLE_BYTES = sizeof sample_result - 1 };

static void other_encodings_and_line_ends_read_the_same(void **state) {
    (void)state;
    static const char *const conversions[] = {
        "printf '\\357\\273\\277'; cat r.json", "sed 's/$/\\r/' r.json",
        "printf '\\357\\273\\277\\n'; sed 's/$/\\r/' r.json; echo; echo",
        "printf '\\377\\376'; sed 's/$/\\r/' r.json | iconv -f UTF-8 -t UTF-16LE",
        "printf '\\376\\377'; iconv -f UTF-8 -t UTF-16BE r.json"};
    write_file("r.json", sample_result, SAMPLE_BYTES);
    json_auto_t *original = json_loads(sample_result, 0, NULL);
    for (size_t i = 0; i < sizeof conversions / sizeof *conversions; i++) {
        shell_expecting(0, "(%s) | tallyho report -f json -o copy.json -", conversions[i]);
        assert_true(json_equal(load_result("copy.json"), original));
    }
}

/* A new file each time, since some file systems flush one that is truncated and written again. */
static int read_bytes(const char *bytes, size_t length, struct th_result *result) {
    unlink("input.json");
    write_file("input.json", bytes, length);
    return th_result_read("input.json", result);
}

static void every_truncation_is_called_one(void **state) {
    (void)state;
    for (size_t length = 1; length < SAMPLE_BYTES; length++) {
        struct th_result result;
        assert_true(read_bytes(sample_result, length, &result) < 0);
        assert_null(result.arena.blocks);
        assert_contains(tallyho_error(), "cut short");
    }
}

static void check_refused(const char *producer, const char *cause) {
    struct outcome outcome =
        shell_expecting(2, "(%s) >bad.json; tallyho report bad.json", producer);
    assert_contains(outcome.err, "tallyho: cannot read \"bad.json\": ");
    assert_contains(outcome.err, cause);
    assert_int_equal(occurrences(outcome.err, "\n"), 1);
    assert_string_equal(outcome.out, "");
}

static void a_file_that_is_no_result_gets_its_cause(void **state) {
    (void)state;
    check_refused(":", "empty");
    check_refused("echo event,value", "not a tallyho result");
    check_refused("cat /bin/sh", "not a tallyho result");
    check_refused("echo '[1]'", "not a tallyho result");
    check_refused("echo '{\"benchmarks\": []}'", "not a tallyho result");
    check_refused("echo '{\"tallyho\": 2, \"counts\": 5}'", "newer");
    check_refused("echo '{\"tallyho\": 1,}'", "damaged at line 1");
    check_refused("printf '{\"tallyho\": 1,}'", "damaged at line 1");
    check_refused("printf '{\"tallyho\": 1}{\"tallyho\": 1}'", "damaged at line 1");
    check_refused("echo '{\"tallyho\": 1, \"tallyho\": 1}'", "duplicate");
    assert_contains(shell_expecting(2, "mkdir none; tallyho report none").err, "has no files");
    assert_contains(shell_expecting(2, "tallyho report absent").err, "No such file");
}

static int read_nested(size_t depth) {
    static char text[200100];
    size_t length = (size_t)snprintf(text, sizeof text, "{\"tallyho\": 1, \"x\": ");
    memset(text + length, '[', depth - 1);
    memset(text + length + depth - 1, ']', depth - 1);
    length += 2 * (depth - 1);
    text[length++] = '}';
    struct th_result result;
    int status = read_bytes(text, length, &result);
    th_result_close(&result);
    return status;
}

static void the_limits_are_stated(void **state) {
    (void)state;
    check_refused("truncate -s 513M bad.json", "limit of 512 MiB");
    assert_int_equal(read_nested(64), 0);
    assert_true(read_nested(65) < 0);
    assert_contains(tallyho_error(), "limit of 64 levels");
    assert_true(read_nested(100000) < 0);
    assert_contains(tallyho_error(), "limit of 64 levels");
}

static void a_wrong_type_is_found_by_its_path(void **state) {
    (void)state;
    static const char *const cases[][2] = {
        {"\"counts\": []", "counts is not an object"},
        {"\"counts\": {\"x\": {\"value\": \"1,200\", \"source\": \"clock\"}}",
         "counts.x.value is not a number"},
        {"\"counts\": {\"x\": {\"value\": -1, \"source\": \"clock\"}}",
         "counts.x.value is not a number"},
        {"\"counts\": {\"x\": {\"value\": 1}}", "counts.x.source is missing"},
        {"\"cache_model\": {\"geometry\": \"\", \"l2\": {\"bytes\": \"1M\", \"ways\": 8}}",
         "cache_model.l2.bytes is not a whole number"},
        {"\"command\": [\"a\", 1]", "command[1] is not text"},
        {"\"regions\": [{\"name\": \"a\"}]", "regions[0].calls is missing"},
        {"\"regions_total\": {\"share\": \"all\"}", "regions_total.share is not a number"},
        {"\"series\": [{\"name\": \"s\", \"time_ns\": [1, 2], \"counts\": {\"x\": {\"source\": "
         "\"clock\", \"values\": [1]}}}]",
         "series[0].counts.x does not have one value for each time"}};
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        char producer[256];
        snprintf(producer, sizeof producer, "echo '{\"tallyho\": 1, %s}'", cases[i][0]);
        check_refused(producer, cases[i][1]);
    }
}

/* Gives every record in `value` a field that no release knows. Sets of names, such as counts, are
 * no records. */
static void add_unknown_fields(json_t *value, bool is_record, size_t *added) {
    static const char sets[] = " counts exclusive metrics inside statistics comparison reads ";
    const char *key;
    size_t i;
    json_t *child;
    json_array_foreach (value, i, child)
        add_unknown_fields(child, true, added);
    json_object_foreach (value, key, child) {
        char word[256];
        snprintf(word, sizeof word, " %s ", key);
        add_unknown_fields(child, !is_record || !strstr(sets, word), added);
    }
    if (!is_record || !json_is_object(value))
        return;
    json_object_set_new(value, "later \"\xc3\xa9\"",
                        json_pack("{s:[i, f, n, b, [], {}, [[s]]], s:{s:s}}", "", (int)++*added,
                                  -0.5, true, "a\n\xf0\x9f\x98\x80", "counts", "value", "text"));
    json_object_set_new(value, "last", json_null());
}

static void unknown_fields_come_back_from_every_depth(void **state) {
    (void)state;
    const char *const samples[] = {sample_result, sample_profile};
    for (size_t i = 0; i < sizeof samples / sizeof *samples; i++) {
        json_auto_t *original = json_loads(samples[i], 0, NULL);
        size_t added = 0;
        add_unknown_fields(original, true, &added);
        assert_true(added > 10);
        assert_int_equal(json_dump_file(original, "later.json", 0), 0);
        shell_expecting(0, "tallyho report -f json -o copy.json later.json");
        assert_true(json_equal(load_result("copy.json"), original));
    }
}

/* Each warning is an odd number of UTF-16 units, and nearly all of its characters take two. So the
 * ends of the reader's parts fall inside characters. */
static void a_large_file_in_utf16_keeps_every_character(void **state) {
    (void)state;
    enum { WARNINGS = 10000, CHARACTERS = 100 };
    char text[4 * CHARACTERS + 2] = "x";
    for (size_t i = 0; i < CHARACTERS; i++)
        memcpy(text + 1 + 4 * i, "\xf0\x9f\x98\x80", 5);
    json_auto_t *original = json_pack("{s:i, s:[]}", "tallyho", 1, "warnings");
    for (int i = 0; i < WARNINGS; i++)
        json_array_append_new(json_object_get(original, "warnings"), json_string(text));
    assert_int_equal(json_dump_file(original, "wide.json", 0), 0);
    static const char *const conversions[] = {
        "cat wide.json", "printf '\\377\\376'; iconv -f UTF-8 -t UTF-16LE wide.json",
        "printf '\\376\\377'; iconv -f UTF-8 -t UTF-16BE wide.json"};
    for (size_t i = 0; i < sizeof conversions / sizeof *conversions; i++) {
        shell_expecting(0, "(%s) | tallyho report -f json -o copy.json -", conversions[i]);
        assert_true(json_equal(load_result("copy.json"), original));
    }
}

/* Scanning it afresh for each 64 KiB would take about a minute. */
static void a_long_text_is_read_in_linear_time(void **state) {
    (void)state;
    enum { LENGTH_BYTES = 50000000, MOST_SECONDS = 10 };
    shell_expecting(0,
                    "(printf '{\"tallyho\": 1, \"command\": [\"'; "
                    "head -c %d /dev/zero | tr '\\0' x; printf '\"]}') >long.json",
                    LENGTH_BYTES);
    struct th_result result;
    clock_t start = clock();
    assert_int_equal(th_result_read("long.json", &result), 0);
    assert_in_range(clock() - start, 0, MOST_SECONDS * CLOCKS_PER_SEC);
    assert_int_equal(strlen(result.command.at[0]), LENGTH_BYTES);
    th_result_close(&result);
    unlink("long.json");
}

#define WITH_EVENTS(count)                                                                         \
    "printf '{\"tallyho\": 1, \"counts\": {'; "                                                    \
    "seq -s , -f '\"e%g\": {\"value\": 1, \"source\": \"kernel\"}' " count "; echo '}}'"

static void what_a_result_cannot_hold_gets_its_cause(void **state) {
    (void)state;
    check_refused("printf %s '{\"tallyho\": 1, \"command\": [\"a\\u0000b\"]}'",
                  "command[0] has a NUL character");
    check_refused("printf %s '{\"tallyho\": 1, \"counts\": {\"a\\u0000\": {}}}'",
                  "counts has a key with a NUL character");
    check_refused(
        "echo '{\"tallyho\": 1, \"counts\": {\"x\": {\"value\": 1, \"source\": \"guess\"}}}'",
        "counts.x.source is not a source that tallyho knows");
    check_refused(WITH_EVENTS("1001"), "\"counts\" have more than the limit of 1000 names");
    shell_expecting(0, "(%s) | tallyho report -", WITH_EVENTS("1000"));
}

#define AFTER_MANY_LINES(rest)                                                                     \
    "echo '{\"tallyho\": 1, \"warnings\": ['; seq -f '\"line %g\",' 2 50000; printf '" rest "'"

static void damage_far_into_a_file_is_found_by_its_line(void **state) {
    (void)state;
    check_refused(AFTER_MANY_LINES("\"a\", ?]}"), "damaged at line 50001, column 6:");
    check_refused(AFTER_MANY_LINES("\"a"), "cut short at line 50001");
    check_refused(AFTER_MANY_LINES("5]}"), "warnings[49999] is not text");
}

/* Each of these regions would take some hundreds of bytes. */
static void what_follows_damage_is_not_kept(void **state) {
    (void)state;
    enum { REGIONS = 100000 };
    shell_expecting(
        0,
        "(echo '{\"regions\": ['; yes '{},' | head -%d; echo '{}], \"tallyho\": 2}') >empty.json",
        REGIONS);
    struct th_result result = {0};
    FILE *stream = fopen("empty.json", "re");
    assert_non_null(stream);
    assert_true(th_json_read(stream, &result.arena, &th_result_shape, &result) < 0);
    fclose(stream);
    assert_contains(tallyho_error(), "regions[0].name is missing");
    assert_int_equal(result.regions.count, 1);
    th_result_close(&result);
    assert_contains(shell_expecting(2, "tallyho report empty.json").err, "newer");
}

#define LOADS(value) "{\"loads\": {\"value\": " #value ", \"source\": \"hardware\"}}"

static void equal_figures_are_kept_once_and_change_apart(void **state) {
    (void)state;
    const char text[] =
        "{\"tallyho\": 1, \"regions\": [{\"name\": \"a\", \"calls\": 1, "
        "\"counts\": " LOADS(7) ", \"exclusive\": " LOADS(
            5) ", \"metrics\": {}, "
               "\"threads\": [{\"counts\": " LOADS(7) ", \"exclusive\": " LOADS(5) "}]}]}";
    struct th_result result;
    assert_int_equal(read_bytes(text, strlen(text), &result), 0);
    struct th_region *region = result.regions.at;
    const struct th_region_thread *thread = region->threads.at;
    assert_ptr_equal(thread->counts.at, region->counts.at);
    assert_ptr_equal(thread->exclusive.at, region->exclusive.at);
    assert_non_null(region->metrics.at);

    th_figures_set(&result.arena, &region->counts,
                   (struct th_figure){"loads", .value = th_whole(9)});
    th_figures_remove(&result.arena, &region->exclusive, "loads");
    assert_int_equal(th_whole_of(th_value_in(region->counts, "loads")), 9);
    assert_null(region->exclusive.at);
    assert_int_equal(th_whole_of(th_value_in(thread->counts, "loads")), 7);
    assert_int_equal(th_whole_of(th_value_in(thread->exclusive, "loads")), 5);
    th_result_close(&result);
}

/* Walks down from `value`, and swaps something on the way for a value of another kind. */
static void mutate(json_t *value, uint64_t *seed) {
    static const char *const strangers[] = {
        "null",           "0",  "-1", "1e308", "1e-300", "9223372036854775807", "\"\"", "\"solve\"",
        "\"\\u001b[2J\"", "[]", "{}", "[[]]"};
    uint32_t size = (uint32_t)(json_array_size(value) + json_object_size(value));
    if (size == 0)
        return;
    uint32_t index = random_below(seed, size);
    void *member = json_object_iter(value);
    for (uint32_t i = 0; member && i < index; i++)
        member = json_object_iter_next(value, member);
    json_t *child = member ? json_object_iter_value(member) : json_array_get(value, index);
    if (json_array_size(child) + json_object_size(child) > 0 && random_below(seed, 8) > 0) {
        mutate(child, seed);
        return;
    }
    json_t *stranger = json_loads(
        strangers[random_below(seed, sizeof strangers / sizeof *strangers)], JSON_DECODE_ANY, NULL);
    if (member)
        json_object_iter_set_new(value, member, stranger);
    else
        json_array_set_new(value, index, stranger);
}

static int write_as(struct th_result *result, tallyho_format format, FILE *stream) {
    if (format == TALLYHO_FORMAT_JSON)
        return th_result_write(result, stream, format);
    struct th_report_options options = {.view_profile = th_view_profile};
    struct th_view view = {.medium = format == TALLYHO_FORMAT_CSV ? IN_CSV : IN_VERBOSE};
    int status =
        th_view_result(&view, result, &options) ?: th_views_write(&view, 1, format, NULL, stream);
    th_view_close(&view);
    return status;
}

static void check_every_format(struct th_result *result) {
    for (tallyho_format format = TALLYHO_FORMAT_TABLE; format <= TALLYHO_FORMAT_MARKDOWN;
         format++) {
        char *text = NULL;
        size_t length;
        FILE *stream = open_memstream(&text, &length);
        assert_int_equal(write_as(result, format, stream), 0);
        fclose(stream);
        assert_lacks(text, "\033");
        free(text);
    }
}

/* What a view or an export refuses, it refuses in words. */
static void check_every_view(struct th_result *result) {
    check_every_format(result);
    for (enum th_by by = BY_FUNCTION; by <= (result->profile ? BY_OPERATION : BY_FUNCTION); by++) {
        char *text = NULL;
        size_t length;
        FILE *stream = open_memstream(&text, &length);
        struct th_report_options options = {by, .view_profile = th_view_profile};
        assert_int_equal(th_result_show(result, stream, &options), 0);
        options.annotate = "top";
        if (th_result_show(result, stream, &options) < 0)
            assert_contains(tallyho_error(), "\"top\"");
        fclose(stream);
        assert_lacks(text, "\033");
        free(text);
    }
    for (enum th_export format = EXPORT_FOLDED; result->profile && format <= EXPORT_CALLGRIND;
         format++)
        if (th_export_save(result, "/dev/null", format) < 0)
            assert_contains(tallyho_error(), "do not fit");
}

static void show_mutants_of(const char *sample) {
    enum { ROUNDS = 1500 };
    uint64_t seed = 1;
    int shown = 0;
    for (int round = 0; round < ROUNDS; round++) {
        json_auto_t *document = json_loads(sample, 0, NULL);
        mutate(document, &seed);
        char *text = json_dumps(document, 0);
        size_t length = strlen(text);
        if (round % 3 == 0)
            text[random_below(&seed, (uint32_t)length)] = (char)random_below(&seed, 256);
        struct th_result result;
        bool is_read = read_bytes(text, length, &result) == 0;
        if (is_read)
            check_every_view(&result);
        else
            assert_contains(tallyho_error(), "\"input.json\": it ");
        shown += is_read;
        th_result_close(&result);
        free(text);
    }
    assert_in_range(shown, ROUNDS / 20, ROUNDS - ROUNDS / 10);
}

static void a_mutated_file_is_shown_or_refused(void **state) {
    (void)state;
    show_mutants_of(sample_result);
    show_mutants_of(sample_profile);
}

static void a_damaged_profile_gets_its_cause(void **state) {
    (void)state;
    static const char *const cases[][3] = {
        {"[null, 0]", "[1, 0]", "caller_index[0] is not an earlier node"},
        {"[null, 0]", "[null, 1]", "caller_index[1] is not an earlier node"},
        {"[null, 0]", "[null]", "lists of different lengths"},
        {"[2, 0]", "[3, 0]", "address_index[0] is past the end"},
        {"[18, 50]", "[18, 51]", "stacks have more samples than their address"},
        {"[18, 50]", "[18, 0.5]", "stacks.samples[1] is not a whole number"},
        {"\"caller_index\": 1", "\"caller_index\": 2",
         "lines[2].caller_index leads round in a cycle"},
        {"\"caller_index\": 1", "\"caller_index\": 0", "leads to another function"},
        {"\"line_index\": 2", "\"line_index\": 4294967296", "addresses[2].line_index is past"},
        {"\"function_index\": 0", "\"function_index\": 3", "lines[0].function_index is past"},
        {"\"module_index\": 1", "\"module_index\": 2", "functions[1].module_index is past"},
        {"\"samples\": 100", "\"samples\": 99", "functions have more samples than the profile"},
        {"\"0x20\"", "\"near\"", "addresses[1].address is not an address"},
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        const char *at = strstr(sample_profile, cases[i][0]);
        char text[sizeof sample_profile + 32];
        snprintf(text, sizeof text, "%.*s%s%s", (int)(at - sample_profile), sample_profile,
                 cases[i][1], at + strlen(cases[i][0]));
        struct th_result result;
        assert_true(read_bytes(text, strlen(text), &result) < 0);
        assert_contains(tallyho_error(), cases[i][2]);
    }
}

static void a_profile_of_functions_alone_reads_in_every_format(void **state) {
    (void)state;
    static const char text[] = "{\"tallyho\": 1, \"profile\": {\"event\": \"instructions\", "
                               "\"period\": 1e5, \"samples\": 4000,"
                               "\"lost\": 0, \"functions\": [{\"name\": \"solve\", \"module\": "
                               "\"solver\", \"samples\": 3000}]}}";
    struct th_result result;
    assert_int_equal(read_bytes(text, strlen(text), &result), 0);
    check_every_view(&result);
    th_result_close(&result);
    assert_contains(
        squeezed(shell_expecting(0, "tallyho report input.json").out),
        "\n 75.0% 3,000 300,000,000 solver solve\n 25.0% 1,000 100,000,000 [unlisted]\n");
    assert_string_equal(shell_expecting(0, "tallyho report -f folded input.json").out,
                        "solve 3000\n[unlisted] 1000\n");
}

static void the_largest_whole_number_is_read_back(void **state) {
    (void)state;
    static const char text[] =
        "{\"tallyho\": 1, \"regions\": [{\"name\": \"a\", \"calls\": 1, \"call_histogram\": "
        "{\"edges_ns\": [1, 2], \"calls\": [18446744073709551615]}}]}";
    write_file("big.json", text, strlen(text));
    shell_expecting(0, "tallyho report -f json -o a.json big.json && "
                       "tallyho report -f json -o b.json a.json");
    assert_near(number_at(load_result("b.json"), "regions/a/call_histogram/calls/0"), 0x1p64,
                1e-14);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(other_encodings_and_line_ends_read_the_same),
        cmocka_unit_test(every_truncation_is_called_one),
        cmocka_unit_test(a_file_that_is_no_result_gets_its_cause),
        cmocka_unit_test(the_limits_are_stated),
        cmocka_unit_test(a_wrong_type_is_found_by_its_path),
        cmocka_unit_test(unknown_fields_come_back_from_every_depth),
        cmocka_unit_test(a_large_file_in_utf16_keeps_every_character),
        cmocka_unit_test(a_long_text_is_read_in_linear_time),
        cmocka_unit_test(what_a_result_cannot_hold_gets_its_cause),
        cmocka_unit_test(damage_far_into_a_file_is_found_by_its_line),
        cmocka_unit_test(what_follows_damage_is_not_kept),
        cmocka_unit_test(equal_figures_are_kept_once_and_change_apart),
        cmocka_unit_test(a_mutated_file_is_shown_or_refused),
        cmocka_unit_test(a_damaged_profile_gets_its_cause),
        cmocka_unit_test(a_profile_of_functions_alone_reads_in_every_format),
        cmocka_unit_test(the_largest_whole_number_is_read_back),
    };
    return cmocka_run_group_tests(tests, enter_plain_scratch, leave_scratch);
}
