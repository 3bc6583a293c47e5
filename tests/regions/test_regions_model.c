/* Random begins, ends, declarations and clearings, against a model that keeps a plain stack. */
#include "support/shell.h"
#include "support/testing.h"

#include <errno.h>
#include <stdbool.h>
#include <stdlib.h>
#include <tallyho.h>

enum { NAMES = 6, STEPS = 400, SEEDS = 40 };
static const char *const names[NAMES] = {"a", "b", "c", "d", "e", "f"};

/* A probe reads the clock at some moment while it runs, so a time is known only within bounds. */
struct side {
    uint64_t flops, least_ticks, most_ticks;
};

struct row {
    uint64_t calls;
    struct side inclusive, exclusive;
};

static struct model {
    int stack[STEPS], depth;
    struct row rows[NAMES];
    uint64_t last_ticks;
} model;

static int open_calls(int name) {
    int count = 0;
    for (int i = 0; i < model.depth; i++)
        count += model.stack[i] == name;
    return count;
}

static void add(struct side *side, struct side more) {
    side->flops += more.flops;
    side->least_ticks += more.least_ticks;
    side->most_ticks += more.most_ticks;
}

static void charge_open_regions(struct side amount) {
    for (int name = 0; name < NAMES; name++)
        if (open_calls(name))
            add(&model.rows[name].inclusive, amount);
    if (model.depth > 0)
        add(&model.rows[model.stack[model.depth - 1]].exclusive, amount);
}

static uint64_t lap(void) {
    uint64_t before = model.last_ticks;
    model.last_ticks = tallyho_clock_ticks();
    return model.last_ticks - before;
}

static void before_probe(void) {
    uint64_t ticks = lap();
    charge_open_regions((struct side){0, ticks, ticks});
}

/* Its time may have gone to any region. */
static void after_probe(void) {
    uint64_t ticks = lap();
    for (int name = 0; name < NAMES; name++) {
        model.rows[name].inclusive.most_ticks += ticks;
        model.rows[name].exclusive.most_ticks += ticks;
    }
}

static void begin(int name) {
    before_probe();
    int status = tallyho_region_begin(names[name]);
    after_probe();
    assert_int_equal(status, 0);
    model.stack[model.depth++] = name;
    model.rows[name].calls++;
}

static void end(int name) {
    before_probe();
    int status = tallyho_region_end(names[name]);
    after_probe();
    bool is_innermost = model.depth > 0 && model.stack[model.depth - 1] == name;
    assert_int_equal(status, is_innermost ? 0 : -EINVAL);
    for (int before = open_calls(name); before > 0 && open_calls(name) == before;)
        model.depth--;
}

static void declare(uint64_t flops) {
    assert_int_equal(tallyho_region_work(flops, 0), model.depth > 0 ? 0 : -EINVAL);
    charge_open_regions((struct side){.flops = flops});
}

static void clear(void) {
    lap();
    tallyho_regions_clear();
    for (int name = 0; name < NAMES; name++)
        model.rows[name] = (struct row){.calls = (uint64_t)open_calls(name)};
    after_probe();
}

static void step(uint64_t *seed) {
    uint32_t dice = random_below(seed, 200);
    if (dice < 90)
        begin((int)random_below(seed, NAMES));
    else if (dice < 150 && model.depth > 0)
        end(model.stack[model.depth - 1]);
    else if (dice < 160)
        end((int)random_below(seed, NAMES));
    else if (dice < 199)
        declare(1 + random_below(seed, 1000));
    else
        clear();
}

static void compare_side(json_t *counts, const struct side *side) {
    assert_between(number_at(counts, "ticks/value"), side->least_ticks, side->most_ticks);
    assert_int_equal(json_integer_value(at(counts, "flops/value")), side->flops);
}

static void compare(void) {
    before_probe();
    assert_int_equal(tallyho_regions_save("model.json"), 0);
    after_probe();
    json_t *regions = at(load_result("model.json"), "regions");
    for (int name = 0; name < NAMES; name++) {
        json_t *region = at(regions, names[name]);
        assert_int_equal(json_integer_value(at(region, "calls")), model.rows[name].calls);
        assert_int_equal(json_integer_value(at(region, "open")), open_calls(name));
        if (region) {
            compare_side(at(region, "counts"), &model.rows[name].inclusive);
            compare_side(at(region, "exclusive"), &model.rows[name].exclusive);
        }
    }
}

static void regions_follow_the_model(void **state) {
    (void)state;
    for (uint64_t round = 1; round <= SEEDS; round++) {
        uint64_t seed = round;
        clear();
        for (int i = 0; i < STEPS; i++)
            step(&seed);
        if (round % 2)
            compare();
        while (model.depth > 0)
            end(model.stack[model.depth - 1]);
        compare();
    }
}

static int start(void **state) {
    return enter_plain_scratch(state) ?: setenv("TALLYHO_QUIET", "1", 1);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(regions_follow_the_model)};
    return cmocka_run_group_tests(tests, start, leave_scratch);
}
