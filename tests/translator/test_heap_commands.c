/* The heap events of commands, against what the programs tally themselves, and against Valgrind. */
#include "support/profiling.h"
#include "support/tallies.h"

#ifdef __x86_64__
#define STAT "tallyho stat -o r.json -e "

struct heap {
    double allocations, bytes, peak;
};

/* Each way is compiled once. */
static void build(const char *compiler, const char *options) {
    need_program(compiler);
    need_translated_commands();
    shell_expecting(
        0,
        "way='%s %s'; [ -e \"$way\" ] || %s -O1 -g -w -fno-builtin -pthread -o \"$way\" " SOURCES
        "allocates.c %s && ln -f \"$way\" allocates",
        compiler, options, compiler, options);
}

/* What was counted beyond the program's own tally. */
static struct heap excess_of(const char *events, const char *command, int rounds) {
    struct heap own;
    struct outcome outcome = shell(TIMED STAT "%s -- %s %d", events, command, rounds);
    if (sscanf(outcome.out, "%lf %lf %lf", &own.allocations, &own.bytes, &own.peak) != 3)
        fail_msg("%s: %s", command, outcome.err);
    return (struct heap){count_of("allocations") - own.allocations,
                         count_of("allocated-bytes") - own.bytes,
                         strstr(events, "peak") ? count_of("peak-heap") - own.peak : 0};
}

/* The libraries' own allocations are those of a run with no rounds. They may have freed some. */
static void assert_as_tallied(const char *command, int rounds) {
    static const char *const lists[] = {"allocations,allocated-bytes",
                                        "allocations,allocated-bytes,peak-heap"};
    for (size_t i = 0; i < 2; i++) {
        struct heap idle = excess_of(lists[i], command, 0);
        struct heap busy = excess_of(lists[i], command, rounds);
        if (busy.allocations != idle.allocations || busy.bytes != idle.bytes ||
            busy.peak != idle.peak)
            fail_msg("%s: off by %.0f allocations, %.0f bytes, and %.0f at the peak", command,
                     busy.allocations - idle.allocations, busy.bytes - idle.bytes,
                     busy.peak - idle.peak);
    }
}

TEST(each_function_counts_once_and_a_failure_not_at_all) {
    build("gcc", "");
    assert_as_tallied("./allocates kinds", 1000);
    assert_as_tallied("./allocates resizes", 1);
    assert_as_tallied("/lib64/ld-linux-x86-64.so.2 ./allocates kinds", 3);
}

TEST(blocks_may_be_freed_by_other_threads) {
    build("gcc", "");
    assert_as_tallied("./allocates threads", 100);
}

TEST(the_peak_of_several_processes_is_the_largest) {
    build("gcc", "");
    assert_as_tallied("./allocates forks", 1);
    shell_expecting(0, STAT "peak-heap -- sh -c './allocates kinds 1; exec ./allocates forks 1'");
    assert_true(count_of("peak-heap") == 16 << 20);
}

TEST(a_killed_program_keeps_its_counts) {
    build("gcc", "");
    assert_as_tallied("./allocates killed", 1);
    assert_null(at(load_result("r.json"), "counts/peak-heap/note"));
}

TEST(static_programs_and_musl) {
    build("gcc", "-static");
    assert_as_tallied("./allocates kinds", 100);
    build("musl-gcc", "");
    assert_as_tallied("./allocates kinds", 100);
    build("musl-gcc", "-static");
    assert_as_tallied("./allocates kinds", 100);
}

TEST(replaced_allocators) {
    static const char *const libraries[] = {"-ljemalloc", "-lmimalloc"};
    for (size_t i = 0; i < 2; i++) {
        need_program("gcc");
        if (shell("echo 'int main() {}' | gcc -xc - %s", libraries[i]).status != 0)
            skip_because("there is no jemalloc or no mimalloc");
        build("gcc", libraries[i]);
        assert_as_tallied("./allocates kinds", 100);
        assert_as_tallied("./allocates threads", 10);
    }
}

TEST(an_allocator_may_be_interrupted_and_jumped_out_of) {
    build("gcc", "-DOWN_ALLOCATOR -O2 -fno-inline");
    assert_as_tallied("./allocates kinds", 100);
    assert_as_tallied("./allocates signals", 100);
}

TEST(an_allocator_may_be_loaded_later) {
    build("gcc", "");
    shell_expecting(0, "echo 'char pool[999]; void *mi_malloc() { return pool; } void mi_free() {}'"
                       " | gcc -xc -shared -fPIC -o libpool.so -");
    struct heap idle = excess_of("allocations,allocated-bytes", "./allocates loads", 0);
    struct heap busy = excess_of("allocations,allocated-bytes", "./allocates loads", 50);
    assert_true(busy.allocations == idle.allocations && busy.bytes == idle.bytes);
}

TEST(every_operator_new_counts_once_and_may_throw) {
    need_plain_stage();
    need_translated_commands();
    assert_as_tallied("heap_new kinds", 1);
}

static void assert_withheld(const char *command, const char *cause) {
    shell_expecting(0, STAT "@heap,instructions -- %s", command);
    assert_reason_has("allocations", cause);
    assert_reason_has("peak-heap", cause);
    assert_true(count_of("instructions") > 0);
}

TEST(an_allocator_that_is_not_found_is_no_count_of_zero) {
    build("gcc", "-static -s");
    assert_withheld("./allocates kinds 1", "no allocator was found in allocates");
    assert_withheld("sh -c './allocates kinds 1; true'", "do not strip it");
    need_program("go");
    assert_withheld("go version", "it is in Go");
}

TEST(other_counts_do_not_change) {
    static const char *const events[] = {"instructions", "calls", "syscalls", "branches-taken",
                                         "loads"};
    double alone[5];
    build("gcc", "");
    shell_expecting(0,
                    STAT "instructions,calls,syscalls,branches-taken,loads ./allocates kinds 9999");
    for (size_t i = 0; i < 5; i++)
        alone[i] = count_of(events[i]);
    shell_expecting(0, STAT "instructions,calls,syscalls,branches-taken,loads,@heap "
                            "./allocates kinds 9999");
    for (size_t i = 0; i < 5; i++)
        assert_int_equal(count_of(events[i]), alone[i]);
}

TEST(a_real_program_is_counted_as_valgrind_does) {
    need_program("valgrind");
    need_translated_commands();
    struct heap theirs;
    const char *report =
        shell_expecting(0, "LC_ALL=C valgrind --tool=dhat --dhat-out-file=/dev/null ls -R " SOURCES
                           " 2>&1 >/dev/null | tr -d ,")
            .out;
    assert_int_equal(sscanf(strstr(report, "Total:"),
                            "Total: %lf bytes in %lf blocks %*s At t-gmax: %lf", &theirs.bytes,
                            &theirs.allocations, &theirs.peak),
                     3);
    shell_expecting(0, "LC_ALL=C " STAT "@heap -- ls -R " SOURCES " >/dev/null");
    assert_int_equal(count_of("allocations"), theirs.allocations);
    assert_int_equal(count_of("allocated-bytes"), theirs.bytes);
    assert_int_equal(count_of("peak-heap"), theirs.peak);
}

static void assert_regions_nest(void) {
    json_t *result = load_result("r.json");
    assert_int_equal(number_at(result, "regions/outer/counts/allocations/value"), 4);
    assert_int_equal(number_at(result, "regions/inner/counts/allocated-bytes/value"), 6 << 20);
    assert_int_equal(number_at(result, "regions/first/counts/peak-heap/value"), 8 << 20);
    assert_int_equal(number_at(result, "regions/inner/counts/peak-heap/value"), 3 << 20);
    assert_int_equal(number_at(result, "regions/outer/counts/peak-heap/value"), 4 << 20);
}

TEST(a_regions_peak_is_its_greatest_rise) {
    need_plain_stage();
    need_translated_commands();
    shell_expecting(0, STAT "@heap -- heap_new regions");
    assert_regions_nest();
    shell_expecting(0, "TALLYHO_EVENTS=@heap TALLYHO_OUTPUT=r.json heap_new regions");
    assert_regions_nest();
}

TEST(a_gate_takes_them) {
    build("gcc", "");
    shell_expecting(
        0, "for n in 100 101; do tallyho stat -e @heap -o $n.json ./allocates kinds $n; done");
    shell_expecting(0, "tallyho diff --fail-over peak-heap=0 100.json 101.json");
    shell_expecting(1, "tallyho diff --fail-over allocations=0.5%% 100.json 101.json");
}

static double stores_to(json_t *result, const char *function, const char *mark) {
    char name[128];
    size_t i;
    json_t *entry;
    int line = atoi(shell_expecting(0, "grep -n \"%s\" " SOURCES "allocates.c", mark).out);
    snprintf(name, sizeof name, "[heap] %s (allocates.c:%d)", function, line);
    json_array_foreach (at(result, "profile/data"), i, entry) {
        if (strcmp(text_at(entry, "name"), name) == 0)
            return number_at(entry, "samples");
    }
    return 0;
}

/* The allocator's own stores, to blocks that are free, are not theirs. */
TEST(data_is_named_by_where_it_was_allocated) {
    build("gcc", "");
    json_t *result = profile_of("--translate always -e stores --period 1 ./allocates stores 1");
    assert_int_equal(stores_to(result, "stores", "the table's line"), 100000);
    assert_int_equal(stores_to(result, "stores", "the nodes' line"), 2 * 300);
    result = profile_of("--translate always -g -e stores --period 1 ./allocates stores 1");
    assert_true(stores_to(result, "copy_of", "return strdup") >= 2 * 300);
}

TEST(allocations_can_be_sampled) {
    build("gcc", "");
    json_t *result = profile_of("-e allocated-bytes ./allocates stores 1");
    assert_int_equal(samples_in(result, "stores"), 100000 * sizeof(long) + 300 * 24);
    assert_true(sampled_count(result) == whole_count(result));
}

static double in_function(json_t *result, const char *name, const char *side, const char *event) {
    return number_atf(result, "profile/functions/%s/%s/%s/value", name, side, event);
}

TEST(an_exact_profile_charges_each_allocation_to_its_caller) {
    build("gcc", "-O2 -fno-inline -fno-ipa-cp -fno-ipa-sra");
    json_t *result = profile_of("--exact -e @heap ./allocates parts 3000");
    assert_int_equal(in_function(result, "take", "counts", "allocated-bytes"), 1 << 20);
    assert_int_equal(in_function(result, "pass_on", "counts", "allocations"), 3000);
    assert_int_equal(in_function(result, "pass_on", "counts", "peak-heap"), 3000000 - (1 << 20));
    assert_int_equal(in_function(result, "keep_small", "inclusive", "allocations"), 3000);
    assert_int_equal(in_function(result, "parts", "inclusive", "peak-heap"), 3000000);
    result = profile_of("--exact -e @heap --toggle keep_small ./allocates parts 30");
    assert_int_equal(in_function(result, "pass_on", "inclusive", "allocations"), 30);
    assert_int_equal(count_of("peak-heap"), 30000);
}

static void assert_adds_up(const char *command) {
    shell_expecting(0, STAT "@heap %s", command);
    struct heap whole = {count_of("allocations"), count_of("allocated-bytes"),
                         count_of("peak-heap")};
    shell_expecting(0, "tallyho profile --exact -e @heap -o r.json %s", command);
    assert_int_equal(count_of("allocations"), whole.allocations);
    assert_int_equal(count_of("allocated-bytes"), whole.bytes);
    assert_int_equal(count_of("peak-heap"), whole.peak);
}

TEST(an_exact_profile_adds_up_to_the_counts) {
    build("gcc", "");
    assert_adds_up("./allocates kinds 500");
    assert_adds_up("./allocates threads 10");
    assert_adds_up("./allocates forks 1");
    build("gcc", "-DOWN_ALLOCATOR -O2 -fno-inline");
    double tally =
        atof(shell_expecting(0, "tallyho profile --exact -e @heap -o r.json ./allocates signals 20")
                 .out);
    assert_int_equal(count_of("allocations"), tally);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_function_counts_once_and_a_failure_not_at_all),
        cmocka_unit_test(blocks_may_be_freed_by_other_threads),
        cmocka_unit_test(the_peak_of_several_processes_is_the_largest),
        cmocka_unit_test(a_killed_program_keeps_its_counts),
        cmocka_unit_test(static_programs_and_musl),
        cmocka_unit_test(replaced_allocators),
        cmocka_unit_test(an_allocator_may_be_interrupted_and_jumped_out_of),
        cmocka_unit_test(an_allocator_may_be_loaded_later),
        cmocka_unit_test(every_operator_new_counts_once_and_may_throw),
        cmocka_unit_test(an_allocator_that_is_not_found_is_no_count_of_zero),
        cmocka_unit_test(other_counts_do_not_change),
        cmocka_unit_test(a_real_program_is_counted_as_valgrind_does),
        cmocka_unit_test(a_regions_peak_is_its_greatest_rise),
        cmocka_unit_test(a_gate_takes_them),
        cmocka_unit_test(data_is_named_by_where_it_was_allocated),
        cmocka_unit_test(allocations_can_be_sampled),
        cmocka_unit_test(an_exact_profile_charges_each_allocation_to_its_caller),
        cmocka_unit_test(an_exact_profile_adds_up_to_the_counts),
    };
    return cmocka_run_group_tests(tests, enter_scratch, leave_scratch);
}
#else
int main(void) {
    puts("skipped: translation is x86-64 only");
    return 77;
}
#endif
