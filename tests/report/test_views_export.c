/* Folded stacks, pprof and Callgrind, as the tools that read them see them. */
#include "support/made_exact.h"
#include "support/sample_profile.h"
#include "support/shell.h"
#include "support/testing.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>

/* Go must not fetch anything, and a user without a home has only the scratch folder. */
#define PPROF                                                                                      \
    "HOME=$PWD GOTOOLCHAIN=local GOPROXY=off go tool pprof -symbolize=none -nodefraction=0 "
#define ANNOTATE "callgrind_annotate --threshold=100 --show-percs=no --auto=no "

static struct made_sums sums;

static uint64_t calls[RANDOM_FUNCTIONS];
static struct made_sums counted;

/* Random calls among f0 to f11, with much recursion. Each run has 3 misses for an instruction. */
static void save_exact(void) {
    static const char *const names[] = {"f0", "f1", "f2", "f3", "f4",  "f5",
                                        "f6", "f7", "f8", "f9", "f10", "f11"};
    struct made_exact exact;
    uint64_t seed = 5;
    made_exact_open(&exact, names, RANDOM_FUNCTIONS, "instructions,l1d-misses");
    for (int step = 0; step < 2000; step++) {
        if (exact.depth > 0 && (exact.depth == 9 || random_below(&seed, 2))) {
            made_exact_return(&exact);
            continue;
        }
        uint32_t callee = (uint32_t)random_below(&seed, RANDOM_FUNCTIONS);
        uint64_t runs = 1 + random_below(&seed, 50), on_stack = 0;
        made_exact_call(&exact, (unsigned)random_below(&seed, 3), callee);
        MADE_RUN(&exact, (unsigned)random_below(&seed, 5), TR_OTHER, runs, 3 * runs);
        calls[callee]++;
        counted.own[callee] += runs;
        counted.total += runs;
        for (size_t level = 0; level < exact.depth; level++)
            on_stack |= 1U << exact.stack[level].function;
        for (int i = 0; i < RANDOM_FUNCTIONS; i++)
            counted.inclusive[i] += on_stack >> i & 1 ? runs : 0;
    }
    made_exact_save(&exact, "exact.json");
    made_exact_close(&exact);
}

static int start(void **state) {
    int status = enter_plain_scratch(state);
    write_file("awkward.json", sample_profile, strlen(sample_profile));
    struct made_profile made;
    sums = made_random(&made, 3, 400, 10);
    made_save(&made, "stacks.json", NULL);
    made.profile.facts.has_stacks = false;
    made_save(&made, "flat.json", NULL);
    made_close(&made);
    save_exact();
    return status;
}

/* The line of `text` that holds the formatted part, without the commas in its numbers. */
PRINTF(2) static const char *line_with(const char *text, const char *format, ...) {
    static char line[256];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    assert_contains(text, line);
    const char *at = strstr(text, line);
    while (at > text && at[-1] != '\n')
        at--;
    size_t length = 0;
    for (; *at && *at != '\n' && length + 1 < sizeof line; at++)
        if (*at != ',')
            line[length++] = *at;
    line[length] = '\0';
    return line;
}

static void folded_stacks_add_up(void **state) {
    (void)state;
    const char *out =
        shell_expecting(0, "tallyho report -f folded stacks.json | awk '{n = split($1, f, \";\"); "
                           "own[f[n]] += $2; if (seen[$1]++) print \"twice\"} END {for (i in own) "
                           "print i \"=\" own[i]}'")
            .out;
    assert_lacks(out, "twice");
    for (int i = 0; i < RANDOM_FUNCTIONS; i++)
        line_with(out, "f%d=%" PRIu64 "\n", i, sums.own[i]);
    out = shell_expecting(0, "tallyho report -f folded flat.json").out;
    for (int i = 0; i < RANDOM_FUNCTIONS; i++)
        line_with(out, "f%d %" PRIu64 "\n", i, sums.own[i]);
    assert_string_equal(
        shell_expecting(0, "tallyho report -f folded awkward.json").out,
        "top 12\ntop;in 18\ntop;in;(2) f<[u8\\x3b 4]> 50\n\\x20two\\nlines\\x207 20\n");
}

static void check_pprof(const char *result, const char *type, uint64_t scale,
                        const uint64_t *inclusive) {
    const char *top = shell_expecting(0,
                                      "tallyho report -f pprof -o p.pb.gz %s && " PPROF
                                      "-top -sample_index=%s p.pb.gz",
                                      result, type)
                          .out;
    line_with(top, "100%% of %" PRIu64 " total", sums.total * scale);
    for (int i = 0; i < RANDOM_FUNCTIONS; i++) {
        uint64_t flat = 0, cumulative = 0;
        sscanf(line_with(top, " f%d\n", i), "%" SCNu64 " %*s %*s %" SCNu64, &flat, &cumulative);
        assert_int_equal(flat, sums.own[i] * scale);
        assert_int_equal(cumulative, inclusive[i] * scale);
    }
}

static void pprof_has_the_same_figures(void **state) {
    (void)state;
    if (shell("command -v go").status != 0)
        skip_because("Go is not installed");
    check_pprof("stacks.json", "samples", 1, sums.inclusive);
    check_pprof("stacks.json", "l1d-misses", 1000, sums.inclusive);
    check_pprof("flat.json", "samples", 1, sums.own);

    const char *top = squeezed(
        shell_expecting(
            0, "tallyho report -f pprof awkward.json > p.pb.gz && gzip -t p.pb.gz && " PPROF
               "-top -lines p.pb.gz")
            .out);
    assert_contains(top, "File: app\nBuild ID: abcd\n");
    assert_contains(top, "of 100ms total");
    assert_contains(top, " 50ms 50.00% (2) f<[u8; 4]>\n");
    assert_contains(top, " 20ms 20.00% two\\nlines 7\n");
    assert_contains(top, " 18ms 18.00% 88.00% 68ms 68.00% in /src/b.h:3 (inline)\n");
    assert_contains(top, " 12ms 12.00% 100% 80ms 80.00% top /src/a.c:7\n");
}

static void check_callgrind(const char *result, const char *options, const uint64_t *expected) {
    struct outcome outcome = shell_expecting(
        0, "tallyho report -f callgrind -o c.out %s && " ANNOTATE "%s c.out", result, options);
    assert_string_equal(outcome.err, "");
    for (int i = -1; i < RANDOM_FUNCTIONS; i++) {
        uint64_t samples = 0, events = 0;
        sscanf(i < 0 ? line_with(outcome.out, "PROGRAM TOTALS")
                     : line_with(outcome.out, ":f%d ", i),
               "%" SCNu64 " %" SCNu64, &samples, &events);
        assert_int_equal(samples, i < 0 ? sums.total : expected[i]);
        assert_int_equal(events, samples * 1000);
    }
}

static void callgrind_has_the_same_figures(void **state) {
    (void)state;
    if (shell("command -v callgrind_annotate").status != 0)
        skip_because("Valgrind is not installed");
    check_callgrind("stacks.json", "", sums.own);
    check_callgrind("stacks.json", "--inclusive=yes", sums.inclusive);
    check_callgrind("flat.json", "--inclusive=yes", sums.own);

    struct outcome outcome =
        shell_expecting(0, "tallyho report -f callgrind awkward.json > c.out && " ANNOTATE "c.out");
    assert_string_equal(outcome.err, "");
    const char *table = squeezed(outcome.out);
    assert_contains(table, "50 50,000,000 ???:(2) f<[u8; 4]> [/lib/libx.so.1]\n");
    assert_contains(table, "20 20,000,000 ???:\\x20two\\nlines\\x207 [/lib/libx.so.1]\n");
    assert_contains(table, "18 18,000,000 /src/b.h:top");
    assert_contains(table, "12 12,000,000 /src/a.c:top [/bin/app]\n");
    assert_contains(squeezed(shell_expecting(0, ANNOTATE "--inclusive=yes c.out").out),
                    "80 80,000,000 /src/a.c:top");
    assert_contains(shell_expecting(0, "cat c.out").out, "\n0x30 3 18 18000000\n");
}

static void an_exact_profile_has_every_event_and_call_in_callgrind(void **state) {
    (void)state;
    if (shell("command -v callgrind_annotate").status != 0)
        skip_because("Valgrind is not installed");
    shell_expecting(0, "tallyho report -f callgrind -o c.out exact.json");
    for (int is_inclusive = 0; is_inclusive < 2; is_inclusive++) {
        struct outcome outcome =
            shell_expecting(0, ANNOTATE "--inclusive=%s c.out", is_inclusive ? "yes" : "no");
        assert_string_equal(outcome.err, "");
        for (int i = 0; i < RANDOM_FUNCTIONS; i++) {
            uint64_t instructions = 0, misses = 0;
            sscanf(line_with(outcome.out, ":f%d ", i), "%" SCNu64 " %" SCNu64, &instructions,
                   &misses);
            assert_int_equal(instructions, is_inclusive ? counted.inclusive[i] : counted.own[i]);
            assert_int_equal(misses, 3 * instructions);
        }
    }
    const char *out =
        shell_expecting(0,
                        "awk '/^c?fn=/ {id = $1; sub(/.*=/, \"\", id); if (NF > 1) name[id] = $2} "
                        "/^calls=/ {n[name[id]] += substr($1, 7)} "
                        "END {for (f in n) print f \"=\" n[f]}' c.out")
            .out;
    for (int i = 0; i < RANDOM_FUNCTIONS; i++)
        line_with(out, "f%d=%" PRIu64 "\n", i, calls[i]);
}

static void an_exact_profile_has_every_event_and_call_in_pprof(void **state) {
    (void)state;
    if (shell("command -v go").status != 0)
        skip_because("Go is not installed");
    shell_expecting(0, "tallyho report -f pprof -o p.pb.gz exact.json");
    static const char *const options[] = {"", "-sample_index=l1d-misses", "-sample_index=calls"};
    for (size_t type = 0; type < LENGTH(options); type++) {
        const char *top = shell_expecting(0, PPROF "-top %s p.pb.gz", options[type]).out;
        for (int i = 0; i < RANDOM_FUNCTIONS; i++)
            assert_int_equal(strtoull(line_with(top, " f%d\n", i), NULL, 10),
                             type == 2 ? calls[i] : counted.own[i] * (1 + 2 * type));
    }
}

static void pprof_is_not_written_to_a_terminal(void **state) {
    (void)state;
    int terminal = posix_openpt(O_RDWR | O_NOCTTY);
    if (terminal < 0 || unlockpt(terminal) != 0)
        skip_because("there are no pseudo-terminals");
    static const char *const ways[] = {">", "-o"};
    for (size_t i = 0; i < LENGTH(ways); i++)
        assert_contains(shell_expecting(2, "tallyho report -f pprof awkward.json %s %s", ways[i],
                                        ptsname(terminal))
                            .err,
                        "a terminal cannot show");
    close(terminal);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(folded_stacks_add_up),
        cmocka_unit_test(pprof_has_the_same_figures),
        cmocka_unit_test(callgrind_has_the_same_figures),
        cmocka_unit_test(an_exact_profile_has_every_event_and_call_in_callgrind),
        cmocka_unit_test(an_exact_profile_has_every_event_and_call_in_pprof),
        cmocka_unit_test(pprof_is_not_written_to_a_terminal),
    };
    return cmocka_run_group_tests(tests, start, leave_scratch);
}
