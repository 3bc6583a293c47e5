#include "doctor_trials.h"

#include "count/events/catalog.h"
#include "machine/clock.h"
#include "machine/cpu.h"
#include "machine/known_loop.h"
#include "report/numbers.h"
#include "result/document.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <tallyho.h>
#include <unistd.h>

enum { TURNS = 1000000, PAGES = 1000, NAPS = 20 };

/* A workload returns how many units of its work it did, where it cannot know beforehand. */
static double run_loop(void) {
    th_known_loop(TURNS);
    return TURNS;
}

static double touch_pages(void) {
    size_t page = (size_t)getpagesize();
    volatile char *memory =
        mmap(NULL, PAGES * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED)
        return 0;
    madvise((void *)memory, PAGES * page, MADV_NOHUGEPAGE);
    for (size_t i = 0; i < PAGES; i++)
        memory[i * page] = 1;
    munmap((void *)memory, PAGES * page);
    return PAGES;
}

static double take_naps(void) {
    for (int i = 0; i < NAPS; i++)
        usleep(500);
    return NAPS;
}

static double spin_on(clockid_t clock) {
    uint64_t start = th_system_ns(clock), ns = 0;
    while (ns < 20 * NS_PER_MS)
        ns = th_system_ns(clock) - start;
    return (double)ns;
}

static double spin_by_wall(void) {
    return spin_on(CLOCK_MONOTONIC_RAW);
}

static double spin_by_ticks(void) {
    return spin_by_wall() * (double)tallyho_clock_rate_hz() / 1e9;
}

static double spin_by_cpu(void) {
    return spin_on(CLOCK_PROCESS_CPUTIME_ID);
}

static double provoke(void) {
    for (int i = 0; i < 100; i++)
        th_provoke_events();
    return 0;
}

/* Loads and stores get more room, since most cores count speculative ones too. */
static const struct trial {
    const char *event;
    double (*workload)(void);
    double per_unit, tolerance;
} trials[] = {
    {"instructions", run_loop, LOOP_INSTRUCTIONS, 0.001},
    {"branches", run_loop, LOOP_BRANCHES, 0.01},
    {"branches-conditional", run_loop, LOOP_BRANCHES_CONDITIONAL, 0.01},
    {"branches-taken", run_loop, LOOP_BRANCHES_TAKEN, 0.01},
    {"loads", run_loop, LOOP_LOADS, 0.05},
    {"stores", run_loop, LOOP_STORES, 0.05},
    {"load-bytes", run_loop, 8 * LOOP_LOADS, 0.01},
    {"store-bytes", run_loop, 8 * LOOP_STORES, 0.01},
    {"flops", run_loop, LOOP_FLOPS_SINGLE + LOOP_FLOPS_DOUBLE, 0.02},
    {"flops-single", run_loop, LOOP_FLOPS_SINGLE, 0.02},
    {"flops-double", run_loop, LOOP_FLOPS_DOUBLE, 0.02},
    {"wall-time", spin_by_wall, 1, 0.01},
    {"ticks", spin_by_ticks, 1, 0.01},
    {"cpu-time", spin_by_cpu, 1, 0.01},
    {"page-faults", touch_pages, 1, 0.02},
    {"minor-faults", touch_pages, 1, 0.02},
    {"context-switches", take_naps, 1, 0.25},
};

/* For an event with no known answer, it is enough that the set opens: that includes a trial. */
static struct trial trial_for(const char *event) {
    for (size_t i = 0; i < LENGTH(trials); i++)
        if (strcmp(trials[i].event, event) == 0)
            return trials[i];
    return (struct trial){event, provoke, 0, 0};
}

struct outcome {
    uint64_t counted, expected;
    bool is_right;
};

/* A busy machine can spoil any one attempt. */
static struct outcome attempt(tallyho_counters *counters, const struct trial *trial) {
    struct outcome outcome = {0};
    for (int i = 0; i < 5 && !outcome.is_right; i++) {
        tallyho_counters_reset(counters);
        double expected = trial->workload() * trial->per_unit;
        if (tallyho_counters_read(counters, &outcome.counted) < 0)
            outcome.counted = TALLYHO_UNAVAILABLE;
        double error = __builtin_fabs((double)outcome.counted - expected);
        outcome.expected = (uint64_t)expected;
        outcome.is_right = outcome.counted != TALLYHO_UNAVAILABLE &&
                           (expected == 0 || error <= trial->tolerance * expected);
    }
    return outcome;
}

static void add_amount(struct th_sheet_table *table, bool is_known, uint64_t amount,
                       const char *unit) {
    json_auto_t *value = is_known ? th_json_number(amount) : NULL;
    struct th_digits number = th_number_format(value, unit);
    th_table_cell(table, "%s%s%s", number.digits, *number.unit ? " " : "", number.unit);
}

static tallyho_counters *open_event(const char *event, tallyho_translate translate,
                                    tallyho_event_info *info) {
    tallyho_counters *counters;
    tallyho_counters_options options = {
        .size = sizeof options, .allow_unavailable = 1, .translate = translate};
    *info = (tallyho_event_info){.size = sizeof *info, .source = "unavailable", .unit = ""};
    if (tallyho_counters_open(&counters, event, &options) < 0 ||
        tallyho_counters_describe(counters, 0, info) < 0)
        info->note = tallyho_error();
    return counters;
}

static bool add_outcome(struct th_sheet_table *table, const char *event,
                        const tallyho_event_info *info, struct outcome outcome, json_t *problems) {
    bool is_counted = strcmp(info->source, "unavailable") != 0;
    th_table_cell(table, "%s", event);
    th_table_cell(table, "%s", info->source);
    add_amount(table, outcome.expected > 0, outcome.expected, info->unit);
    add_amount(table, outcome.counted != TALLYHO_UNAVAILABLE, outcome.counted, info->unit);
    th_table_cell(table, "%s",
                  !is_counted         ? "cannot count"
                  : !outcome.is_right ? "WRONG"
                  : outcome.expected  ? "right"
                                      : "no known answer");
    if (!is_counted || strcmp(info->source, "estimated") == 0)
        th_json_append(problems, info->note, json_string(event));
    else if (!outcome.is_right)
        th_json_append(problems,
                       "the count is far from the known answer; do not trust it on this machine, "
                       "and if it stays so when the machine is idle, report this page as a bug",
                       json_string(event));
    return !is_counted || outcome.is_right;
}

/* A cache's accesses, hits and misses add up only if they are of the same work. */
enum { OUTCOMES = 3 };
struct cache_trial {
    char names[OUTCOMES][EVENT_NAME_SIZE];
    uint64_t counted[OUTCOMES];
};

static bool has_source(const char *event, const char *source) {
    tallyho_event_info info;
    tallyho_counters *counters = open_event(event, TALLYHO_TRANSLATE_DEFAULT, &info);
    bool has_it = strcmp(info.source, source) == 0;
    tallyho_counters_close(counters);
    return has_it;
}

/* Those from another source than the accesses could not be held against them, and get no count. */
static void try_cache(const char *accesses, const char *source, struct cache_trial *cache) {
    static const char *const outcomes[OUTCOMES] = {"accesses", "hits", "misses"};
    char list[sizeof cache->names + 1] = "";
    for (size_t i = 0, used = 0; i < OUTCOMES; i++) {
        snprintf(cache->names[i], EVENT_NAME_SIZE, "%.*s-%s", (int)strcspn(accesses, "-"), accesses,
                 outcomes[i]);
        if (has_source(cache->names[i], source))
            used += (size_t)snprintf(list + used, sizeof list - used, "%s,", cache->names[i]);
    }
    uint64_t values[OUTCOMES];
    tallyho_counters *together =
        open_event(list, TALLYHO_TRANSLATE_DEFAULT, &(tallyho_event_info){0});
    provoke();
    bool is_read = tallyho_counters_read(together, values) == 0;
    tallyho_counters_close(together);
    for (size_t i = 0, next = 0; i < OUTCOMES; i++)
        cache->counted[i] =
            is_read && strstr(list, cache->names[i]) ? values[next++] : TALLYHO_UNAVAILABLE;
}

static bool add_trial(struct th_sheet_table *table, const char *event, struct cache_trial *cache,
                      json_t *problems) {
    tallyho_event_info info;
    tallyho_counters *counters = open_event(event, TALLYHO_TRANSLATE_DEFAULT, &info);
    struct outcome outcome = {.counted = TALLYHO_UNAVAILABLE};
    struct trial trial = trial_for(event);
    if (strcmp(info.source, "unavailable") != 0)
        outcome = attempt(counters, &trial);
    if (outcome.is_right && strstr(event, "-accesses"))
        try_cache(event, info.source, cache);
    for (size_t i = 0; i < OUTCOMES; i++)
        if (strcmp(cache->names[i], event) == 0)
            outcome.counted = cache->counted[i];
    bool is_right = add_outcome(table, event, &info, outcome, problems);
    tallyho_counters_close(counters);
    return is_right;
}

static int ascending(const void *a, const void *b) {
    return *(const int *)a - *(const int *)b;
}

/* Ordinary code, with calls and branches that are hard to predict. */
static double sort_numbers(void) {
    enum { NUMBERS = 100000 };
    static int numbers[NUMBERS];
    for (int i = 0; i < NUMBERS; i++)
        numbers[i] = i * 7919 % 100003;
    qsort(numbers, NUMBERS, sizeof *numbers, ascending);
    return 1;
}

/* Where both can count the event, the translator's count is the known answer for the hardware's. */
static bool add_comparison(struct th_sheet_table *table, const char *event, json_t *problems) {
    tallyho_event_info info;
    struct trial trial = {event, sort_numbers, 0, 0.01};
    tallyho_counters *counters = open_event(event, TALLYHO_TRANSLATE_ALWAYS, &info);
    if (strcmp(info.source, "translated") == 0)
        trial.per_unit = (double)attempt(counters, &trial).counted;
    tallyho_counters_close(counters);

    bool is_right = true;
    counters = open_event(event, TALLYHO_TRANSLATE_NEVER, &info);
    if (trial.per_unit > 0 && strcmp(info.source, "hardware") == 0) {
        info.source = "hardware against translated";
        is_right = add_outcome(table, event, &info, attempt(counters, &trial), problems);
    }
    tallyho_counters_close(counters);
    return is_right;
}

bool print_trials(struct th_sheet *sheet, json_t *problems) {
    struct th_sheet_table table = {0};
    th_table_column(&table, ALIGN_LEFT, "event", "");
    th_table_column(&table, ALIGN_LEFT, "source", "");
    th_table_column(&table, ALIGN_RIGHT, "expected", "");
    th_table_column(&table, ALIGN_RIGHT, "counted", "");
    th_table_column(&table, ALIGN_LEFT, "verdict", "");
    bool is_all_right = true;
    struct cache_trial cache = {0};
    for (const struct th_portable *event = th_portables; event->name; event++)
        is_all_right &= event->is_detail || add_trial(&table, event->name, &cache, problems);
    if (th_pmus()->count > 0) {
        is_all_right &= add_comparison(&table, "instructions", problems);
        is_all_right &= add_comparison(&table, "branches", problems);
    }
    th_table_print(&table, sheet);
    return is_all_right;
}
