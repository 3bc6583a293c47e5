/* The engine's side of exact profiles. Calls and the leaves' counts follow from the subjects'
 * source, and totals from `stat`, which counts another way. */
#include "support/profiling.h"
#include "support/symbols.h"
#include "support/tallies.h"
#include "support/translation.h"

#include <stdlib.h>

enum { LEAF = 2002 };

static json_t *result;

static double own(const char *function) {
    return number_atf(result, "profile/functions/%s/counts/instructions/value", function);
}

static double inclusive(const char *function) {
    return number_atf(result, "profile/functions/%s/inclusive/instructions/value", function);
}

static double calls_of(const char *function) {
    return number_atf(result, "profile/functions/%s/calls", function);
}

static const char *function_name(double index) {
    return json_string_value(json_object_get(
               json_array_get(at(result, "profile/functions"), (size_t)index), "name"))
               ?: "";
}

static double calls_between(const char *caller, const char *callee) {
    size_t i;
    json_t *call;
    double count = 0;
    json_array_foreach (at(result, "profile/calls"), i, call) {
        if (!at(call, "address_index") ||
            strcmp(function_name(number_at(call, "function_index")), callee) != 0)
            continue;
        double line = number_atf(result, "profile/addresses/%.0f/line_index",
                                 number_at(call, "address_index"));
        if (strcmp(function_name(number_atf(result, "profile/lines/%.0f/function_index", line)),
                   caller) == 0)
            count += number_at(call, "calls");
    }
    return count;
}

/* Every function's inclusive count lies between its own and the total, which they add up to. */
static void profile_ending(int status, const char *arguments) {
    shell_expecting(status, "tallyho profile --exact -o r.json %s >out", arguments);
    result = load_result("r.json");
    size_t i;
    json_t *function;
    double sum = 0, total = number_at(result, "counts/instructions/value");
    json_array_foreach (at(result, "profile/functions"), i, function) {
        double self = number_at(function, "counts/instructions/value");
        sum += self;
        if (at(function, "name") && (number_at(function, "inclusive/instructions/value") < self ||
                                     number_at(function, "inclusive/instructions/value") > total))
            fail_msg("%s", json_dumps(function, 0));
    }
    assert_int_equal(sum, total);
}

static void build(void) {
    need_translated_commands();
    need_compiler();
    shell_expecting(0, "test -e calls || { g++ -O2 -mno-red-zone -Wl,-z,lazy -o calls " SOURCES
                       "calls.cc && "
                       "gcc -O1 -o coroutines " SOURCES "coroutines.c; }");
}

static void play(const char *scene) {
    char arguments[64];
    build();
    snprintf(arguments, sizeof arguments, "./calls %s", scene);
    profile_ending(0, arguments);
}

static void assert_totals_are_stats(int status, const char *events, const char *command) {
    char arguments[512];
    snprintf(arguments, sizeof arguments, "-e %s -- %s", events, command);
    shell_expecting(status, "tallyho stat --translate always -o s.json %s >out", arguments);
    json_t *expected = json_incref(load_result("s.json")), *count;
    profile_ending(status, arguments);
    const char *event;
    json_object_foreach (at(result, "counts"), event, count) {
        const char *source = text_at(count, "source");
        if ((!strcmp(source, "translated") || !strcmp(source, "modelled")) &&
            number_at(count, "value") != number_atf(expected, "counts/%s/value", event))
            fail_msg("%s of %s: %.0f, but stat has %.0f", event, command, number_at(count, "value"),
                     number_atf(expected, "counts/%s/value", event));
    }
    json_decref(expected);
}

TEST(totals_are_those_of_stat) {
    build();
    shell_expecting(0, "seq 20000 >numbers");
    static const char *const commands[] = {"./calls exception", "./calls handler",
                                           "gzip -c numbers"};
    for (size_t i = 0; i < sizeof commands / sizeof *commands; i++) {
        assert_totals_are_stats(0, "instructions,calls,syscalls,branches", commands[i]);
        assert_totals_are_stats(0, "instructions,loads,load-bytes,store-bytes,flops,branches-taken",
                                commands[i]);
    }
    assert_totals_are_stats(0, "instructions,load-bytes,flops", "gzip -c numbers"); /* in traces */
    assert_totals_are_stats(0, "instructions,l1d-misses,l1i-misses,l2-misses,branch-misses",
                            "gzip -c numbers");
}

TEST(recursion_counts_once) {
    play("recursion");
    assert_int_equal(calls_of("ping"), 10 * 5001);
    assert_int_equal(calls_between("pong", "ping"), 10 * 5000);
    assert_int_equal(own("inner_leaf"), 10 * LEAF);
    assert_int_equal(inclusive("ping"), own("ping") + own("pong") + 10 * LEAF);
    assert_int_equal(inclusive("recursion"), own("recursion") + inclusive("ping") + LEAF);
}

TEST(tail_calls_are_calls) {
    play("tail");
    assert_int_equal(calls_of("even"), 10 * 50001);
    assert_int_equal(calls_between("even", "odd"), 10 * 50000);
    assert_int_equal(calls_between("even", "inner_leaf"), 10);
    assert_int_equal(inclusive("even"), own("even") + own("odd") + 10 * LEAF);
    assert_int_equal(inclusive("tail_calls"), own("tail_calls") + inclusive("even") + LEAF);
}

TEST(stubs_and_the_dynamic_linker_are_passed_over) {
    build();
    static const char *const arguments[] = {"./calls stubs",
                                            "-e instructions,l1d-misses ./calls stubs"};
    for (size_t i = 0; i < 2; i++) {
        profile_ending(0, arguments[i]);
        assert_int_equal(calls_between("by_tail", "rand_r"), 10);
        assert_int_equal(calls_between("stubs", "a64l"), 10);
        assert_int_equal(inclusive("a64l"), own("a64l"));
        assert_null(at(result, "profile/functions/a64l@plt"));
    }
}

TEST(frames_end_when_they_are_left) {
    static const char *const scenes[] = {"longjmp", "exception", "handler"};
    for (size_t i = 0; i < 3; i++) {
        play(scenes[i]);
        assert_int_equal(calls_of("leaver"), 60);
        assert_int_equal(calls_of("catcher"), 10);
        assert_int_equal(calls_between("catcher", "outer_leaf"), 10);
        assert_true(inclusive("leaver") >= own("leaver") + 10 * LEAF);
        assert_true(inclusive("catcher") >= own("catcher") + inclusive("leaver") + 10 * LEAF);
        assert_true(inclusive("main") >= own("main") + inclusive("catcher"));
    }
}

TEST(signals_cut_nothing_and_add_nothing) {
    play("signals");
    char *rest, *out = read_file("out");
    long signals = strtol(out, &rest, 10), turns = strtol(rest, NULL, 10);
    free(out);
    assert_int_equal(calls_of("handler"), signals);
    assert_int_equal(inclusive("handler"), own("handler") + (double)signals * LEAF);
    assert_int_equal(calls_of("ping"), turns * 21);
    assert_int_equal(own("inner_leaf"), turns * LEAF);
    assert_int_equal(inclusive("ping"), own("ping") + own("pong") + own("inner_leaf"));
    assert_int_equal((long)own("getppid") % turns, 0);
}

TEST(a_handler_that_switches_stacks_adds_no_calls) {
    play("preempted");
    assert_int_equal(calls_of("preempt"), 10);
    assert_int_equal(calls_of("touch"), 10);
    assert_int_equal(calls_between("preempted", "touch"), 10);
}

TEST(an_array_on_the_stack_is_no_switch) {
    play("arrays");
    assert_int_equal(inclusive("with_array"), own("with_array") + 10 * LEAF);
    assert_int_equal(inclusive("arrays"), own("arrays") + inclusive("with_array") + LEAF);
}

TEST(threads_forks_and_programs_add_up) {
    play("tasks");
    assert_int_equal(calls_of("in_thread"), 4);
    assert_int_equal(inclusive("in_thread"),
                     own("in_thread") + own("ping") + own("pong") + 4 * LEAF);
    assert_int_equal(calls_between("tasks", "outer_leaf"), 40);
    assert_int_equal(calls_of("with_array"), 4 * 10);
    assert_int_equal(own("outer_leaf"), 44 * LEAF);
    assert_int_equal(json_array_size(at(result, "profile/threads")), 1 + 4 + 40 + 4);
}

TEST(generated_functions_have_their_names) {
    play("generated");
    shell_expecting(0, "rm \"$(cat out)\"");
    assert_int_equal(calls_between("generated", "made_0"), 10);
    assert_int_equal(calls_between("made_1", "outer_leaf"), 10);
    assert_int_equal(own("made_1"), 10 * 6);
    assert_int_equal(inclusive("made_0"), 10 * (5 + LEAF));
}

TEST(code_without_a_name_belongs_to_what_was_called) {
    play("nameless");
    shell_expecting(0, "rm \"$(cat out)\"");
    size_t i, found = 0;
    json_t *function;
    json_array_foreach (at(result, "profile/functions"), i, function) {
        if (strcmp(text_at(function, "module"), "[anon]") != 0)
            continue;
        double self = number_at(function, "counts/instructions/value");
        found++;
        assert_int_equal(number_at(function, "calls"), 10);
        assert_between(self, 10 * 5, 10 * 6);
        assert_int_equal(number_at(function, "inclusive/instructions/value"), self + 10 * LEAF);
    }
    assert_int_equal(found, 2);
}

TEST(a_killed_program_keeps_its_profile) {
    build();
    assert_totals_are_stats(128 + 9, "instructions", "./calls killed");
    assert_int_equal(inclusive("ping"), own("ping") + own("pong") + 10 * LEAF);
    assert_true(inclusive("main") > inclusive("recursion"));
}

TEST(toggles_count_only_inside) {
    build();
    profile_ending(0, "--toggle 'p?ng' ./calls recursion");
    assert_int_equal(calls_of("ping"), 10 * 5001);
    assert_int_equal(number_at(result, "counts/instructions/value"),
                     own("ping") + own("pong") + 10 * LEAF);
}

TEST(each_coroutine_has_its_own_frames) {
    build();
    static const char *const ways[] = {"./coroutines contexts", "./coroutines hand",
                                       "./coroutines copy"};
    for (size_t i = 0; i < 3; i++) {
        profile_ending(0, ways[i]);
        assert_int_equal(calls_of("a_body"), 1);
        assert_int_equal(calls_of("b_step"), 101);
        assert_between(inclusive("a_body") - own("a_work"), 0, 0.1 * own("a_work"));
        assert_between(inclusive("b_body") - own("b_work"), 0, 0.1 * own("b_work"));
        assert_between(inclusive("schedule") - own("main_work"), 0, 0.1 * own("main_work"));
    }
}

TEST(each_goroutine_has_its_own_frames) {
    need_translated_commands();
    need_plain_stage();
    need_tool("command -v go", "Go is not installed");
    shell_expecting(0, "CGO_ENABLED=0 GOCACHE=\"$PWD/go\" go build " SOURCES "goroutines.go");
    profile_ending(0, "./goroutines");
    assert_int_equal(calls_of("main.aWork"), 400);
    assert_int_equal(calls_between("main.aBody", "main.grow"), 400);
    double a = own("main.aWork") + inclusive("main.grow"), b = own("main.bWork");
    assert_between(inclusive("main.aBody") - a, 0, 0.01 * a);
    assert_between(inclusive("main.bBody") - b, 0, 0.01 * b);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(totals_are_those_of_stat),
        cmocka_unit_test(recursion_counts_once),
        cmocka_unit_test(tail_calls_are_calls),
        cmocka_unit_test(stubs_and_the_dynamic_linker_are_passed_over),
        cmocka_unit_test(frames_end_when_they_are_left),
        cmocka_unit_test(signals_cut_nothing_and_add_nothing),
        cmocka_unit_test(a_handler_that_switches_stacks_adds_no_calls),
        cmocka_unit_test(an_array_on_the_stack_is_no_switch),
        cmocka_unit_test(threads_forks_and_programs_add_up),
        cmocka_unit_test(generated_functions_have_their_names),
        cmocka_unit_test(code_without_a_name_belongs_to_what_was_called),
        cmocka_unit_test(a_killed_program_keeps_its_profile),
        cmocka_unit_test(toggles_count_only_inside),
        cmocka_unit_test(each_coroutine_has_its_own_frames),
        cmocka_unit_test(each_goroutine_has_its_own_frames),
    };
    return cmocka_run_group_tests(tests, enter_scratch, leave_scratch);
}
