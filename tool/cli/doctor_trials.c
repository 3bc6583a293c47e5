#include "doctor_trials.h"

#include "base/text.h"
#include "count/events/catalog.h"
#include "machine/clock.h"
#include "machine/cpu.h"
#include "machine/known_loop.h"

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

void doctor_note_problem(struct examination *examination, const char *what, const char *cause) {
    struct th_arena *arena = &examination->view.arena;
    struct problem *known = TH_FIND(examination->problems, cause);
    if (known)
        known->what = th_format(arena, "%s, %s", known->what, what);
    else
        TH_APPEND(arena, examination->problems, {th_text(arena, cause), th_text(arena, what)});
}

static struct th_cell count_cell(bool is_known, uint64_t amount, const char *unit) {
    return th_amount_cell(is_known ? th_whole(amount) : NULL_NUMBER, unit);
}

static bool add_outcome(struct examination *examination, const char *event,
                        const tallyho_event_info *info, struct outcome outcome) {
    bool is_counted = strcmp(info->source, "unavailable") != 0;
    const char *verdict = !is_counted         ? "cannot count"
                          : !outcome.is_right ? "WRONG"
                          : outcome.expected  ? "right"
                                              : "no known answer";
    struct th_table *table = examination->table;
    th_table_row(table, ROW(IN_TEXT));
    th_put(table, COLUMN("event", IN_TEXT), th_text_cell(event));
    th_put(table, COLUMN("source", IN_TEXT), th_text_cell(info->source));
    th_put(table, COLUMN("expected", IN_TEXT),
           count_cell(outcome.expected > 0, outcome.expected, info->unit));
    th_put(table, COLUMN("counted", IN_TEXT),
           count_cell(outcome.counted != TALLYHO_UNAVAILABLE, outcome.counted, info->unit));
    th_put(table, COLUMN("verdict", IN_TEXT), th_text_cell(verdict));
    if (!is_counted || strcmp(info->source, "estimated") == 0)
        doctor_note_problem(examination, event, info->note);
    else if (!outcome.is_right)
        doctor_note_problem(
            examination, event,
            "the count is far from the known answer; do not trust it on this machine, "
            "and if it stays so when the machine is idle, report this page as a bug");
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

static bool add_trial(struct examination *examination, const char *event,
                      struct cache_trial *cache) {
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
    bool is_right = add_outcome(examination, event, &info, outcome);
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
static bool add_comparison(struct examination *examination, const char *event) {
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
        is_right = add_outcome(examination, event, &info, attempt(counters, &trial));
    }
    tallyho_counters_close(counters);
    return is_right;
}

bool doctor_try_events(struct examination *examination) {
    examination->table = th_view_table(&examination->view, IN_TEXT, NULL);
    bool is_all_right = true;
    struct cache_trial cache = {0};
    for (const struct th_portable *event = th_portables; event->name; event++)
        is_all_right &= event->is_detail || add_trial(examination, event->name, &cache);
    if (th_pmus()->count > 0) {
        is_all_right &= add_comparison(examination, "instructions");
        is_all_right &= add_comparison(examination, "branches");
    }
    return is_all_right;
}
