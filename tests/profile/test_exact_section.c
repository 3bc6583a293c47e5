/* The rows of an exact profile in a result, from calls that are made up. */
#include "support/made_exact.h"
#include "support/shell.h"
#include "support/testing.h"

static const char *const names[] = {"f0", "f1", "f2", "f3", "f4", "f5", "f6", "f7"};
enum { FUNCTIONS = LENGTH(names), EVENTS = 2 };
static const char *const events[EVENTS] = {"instructions", "l1d-misses"};

struct sums {
    uint64_t calls[FUNCTIONS], own[FUNCTIONS][EVENTS], inclusive[FUNCTIONS][EVENTS];
    uint64_t loads[FUNCTIONS], totals[EVENTS];
};

static void run_randomly(struct made_exact *exact, struct sums *sums, uint64_t *seed) {
    uint64_t values[MADE_MOST_EVENTS] = {1 + random_below(seed, 99), random_below(seed, 3)};
    uint32_t offset = 4 * random_below(seed, 4), running = exact->stack[exact->depth - 1].function;
    made_exact_run(exact, offset, offset == 4 ? TR_OP_LOAD : TR_OP_INTEGER, values);
    sums->loads[running] += offset == 4 ? values[0] : 0;
    bool is_on_stack[FUNCTIONS] = {0};
    for (size_t level = 0; level < exact->depth; level++)
        is_on_stack[exact->stack[level].function] = true;
    for (size_t event = 0; event < EVENTS; event++) {
        sums->totals[event] += values[event];
        sums->own[running][event] += values[event];
        for (size_t function = 0; function < FUNCTIONS; function++)
            sums->inclusive[function][event] += is_on_stack[function] ? values[event] : 0;
    }
}

static struct sums play(struct made_exact *exact, uint64_t seed) {
    struct sums sums = {0};
    made_exact_open(exact, names, FUNCTIONS, "instructions,l1d-misses");
    for (int step = 0; step < 2000; step++) {
        if (step == 1000)
            made_exact_thread(exact, 100, 101, "second");
        uint32_t choice = random_below(&seed, 3), callee = random_below(&seed, FUNCTIONS);
        if (exact->depth == 0 || (choice == 0 && exact->depth < 12)) {
            made_exact_call(exact, 4 * random_below(&seed, 4), callee);
            sums.calls[callee]++;
        } else if (choice == 1) {
            made_exact_return(exact);
        } else {
            run_randomly(exact, &sums, &seed);
        }
    }
    return sums;
}

static double sum_of(json_t *result, const char *list, const char *path) {
    double sum = 0;
    size_t index;
    json_t *row;
    json_array_foreach (at(at(result, "profile"), list), index, row)
        sum += number_at(row, path);
    return sum;
}

static void check_event(json_t *result, const struct sums *sums, size_t event) {
    static const char *const lists[] = {"functions", "lines", "modules", "threads"};
    char path[64];
    snprintf(path, sizeof path, "counts/%s/value", events[event]);
    assert_int_equal(number_at(result, path), sums->totals[event]);
    for (size_t i = 0; i < LENGTH(lists); i++)
        assert_int_equal(sum_of(result, lists[i], path), sums->totals[event]);
    for (size_t i = 0; i < FUNCTIONS; i++) {
        json_t *function = at(at(result, "profile/functions"), names[i]);
        assert_int_equal(number_at(function, path), sums->own[i][event]);
        assert_int_equal(number_atf(function, "inclusive/%s/value", events[event]),
                         sums->inclusive[i][event]);
    }
    snprintf(path, sizeof path, "values/%zu", event);
    assert_int_equal(sum_of(result, "addresses", path), sums->totals[event]);
}

static void every_list_adds_up_and_recursion_counts_once(void **state) {
    (void)state;
    for (uint64_t seed = 1; seed <= 5; seed++) {
        struct made_exact exact;
        struct sums sums = play(&exact, seed);
        made_exact_save(&exact, "r.json");
        made_exact_close(&exact);
        json_t *result = load_result("r.json");
        for (size_t event = 0; event < EVENTS; event++)
            check_event(result, &sums, event);
        assert_string_equal(text_at(result, "profile/operations/1"), "load");
        uint64_t calls = 0;
        for (size_t i = 0; i < FUNCTIONS; calls += sums.calls[i++]) {
            assert_int_equal(number_atf(result, "profile/functions/%s/calls", names[i]),
                             sums.calls[i]);
            assert_int_equal(number_atf(result, "profile/functions/%s/mix/1", names[i]),
                             sums.loads[i]);
        }
        assert_int_equal(sum_of(result, "calls", "calls"), calls);
        assert_string_equal(text_at(result, "profile/functions/0/counts/l1d-misses/source"),
                            "modelled");
        shell_expecting(0, "tallyho report --format json r.json | cmp - r.json");
    }
}

static void what_was_not_counted_is_never_0(void **state) {
    (void)state;
    struct made_exact exact;
    play(&exact, 1);
    exact.profile.counts[1].origin = ORIGIN_UNAVAILABLE;
    exact.profile.has_inclusive = false;
    made_exact_save(&exact, "r.json");
    made_exact_close(&exact);
    json_t *result = load_result("r.json");
    assert_true(json_is_null(at(result, "profile/functions/0/counts/l1d-misses/value")));
    assert_true(json_is_null(at(result, "profile/lines/0/counts/l1d-misses/value")));
    assert_null(at(result, "profile/functions/0/inclusive"));
    assert_null(at(result, "profile/calls/0/values/0"));
    shell_expecting(0, "tallyho report r.json");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_list_adds_up_and_recursion_counts_once),
        cmocka_unit_test(what_was_not_counted_is_never_0),
    };
    return cmocka_run_group_tests(tests, enter_scratch, leave_scratch);
}
