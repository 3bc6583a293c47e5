/* A function's share of the run is measured, and the model divides it among the causes. Where the
 * model has well under the measured cycles, it is not stretched to cover them; where it is far off,
 * the finding is that it is. */
#include "why/findings.h"

#include "base/error.h"
#include "base/shortage.h"
#include "base/text.h"
#include "profile/names.h"
#include "result/result.h"
#include "why/wording.h"

#include <string.h>

enum { MOST_FINDINGS = 10 };

/* The least shares of the run's time that are worth a finding, and the least of a function's. */
#define LEAST_SHARE 0.04
#define LEAST_SPREAD_SHARE 0.12
#define LEAST_WORK_SHARE 0.3
#define LEAST_OF_FUNCTION 0.2

#define BY_MODEL_ALONE "This is by the model alone, with too few samples to check it."

struct finder {
    struct th_result *result;
    struct th_arena *arena, scratch;
    struct th_profile_data data;
    double cycles;          /* of the whole run, as rows are weighed */
    double all_ns, in_code; /* the run's time, and the share of it that those cycles took */
    bool *is_allocator;     /* for each function */
    struct th_split small;  /* the functions that have too few samples each, together */
    struct spread {         /* what is in no finding of a function */
        double cycles, most[2];
        uint32_t functions[2]; /* that have the most */
        bool is_rest;          /* some function has a finding of this topic */
    } spread[TOPICS];
};

static double percent_of(const struct finder *finder, double cycles) {
    return 100 * MIN(cycles / finder->cycles, 1);
}

static double share_of(const struct finder *finder, double cycles) {
    return percent_of(finder, cycles) / 100 * finder->in_code;
}

static const char *then(struct finder *finder, const char *first, const char *second) {
    return first && second ? th_format(finder->arena, "%s %s", first, second) : first ?: second;
}

static void add(struct finder *finder, struct th_finding finding, const struct th_spot *spot) {
    finding.share = th_real(round(1e4 * th_real_of(finding.share)) / 1e4);
    if (spot)
        finding.function_index = th_whole(spot->function);
    if (spot && spot->file != NO_ROW) {
        finding.file_index = th_whole(spot->file);
        finding.line = th_whole(spot->line);
    }
    TH_APPEND(finder->arena, finder->result->why->findings, finding);
}

static const char *spot_text(struct finder *finder, const struct th_spot *spot) {
    return th_spot_text(finder->arena, &finder->data, spot);
}

static const char *name_of(struct finder *finder, uint32_t function) {
    return th_function_text(finder->arena, &finder->data, function);
}

/* As in "solver.c:12 in solve". */
static const char *place_text(struct finder *finder, const struct th_spot *spot) {
    return spot->file == NO_ROW ? spot_text(finder, spot)
                                : th_format(finder->arena, "%s in %s", spot_text(finder, spot),
                                            name_of(finder, spot->function));
}

/* Where the user's code calls a library's function, if that has a name to go by. */
static bool find_users_call(struct finder *finder, uint32_t function, struct th_spot *site) {
    const struct th_call_row *call = th_users_call(&finder->data, function);
    if (!call || strstr(name_of(finder, call->caller), "+0x"))
        return false;
    *site = th_spot_of_address(&finder->data, call->address);
    return true;
}

/* As in "strlen, mostly from solver.c:12 in solve". */
static const char *called_from(struct finder *finder, uint32_t function,
                               const struct th_spot *site) {
    return th_format(finder->arena, "%s, mostly from %s", name_of(finder, function),
                     place_text(finder, site));
}

/* ---- Causes in functions ---- */

static const char *tell_of_fit(struct finder *finder, const struct th_split *split) {
    enum th_fit fit = th_split_fit(split, finder->result->why);
    if (fit == FIT_UNDER)
        return th_format(finder->arena, "The model explains only %.0f%% of this function's cycles.",
                         100 * split->modelled / split->measured);
    if (fit == FIT_OVER)
        return th_format(finder->arena,
                         "The model has %.1f times this function's measured cycles, "
                         "so the share may be less.",
                         split->modelled / split->measured);
    return fit == FIT_UNCHECKED ? BY_MODEL_ALONE : NULL;
}

/* The user chooses a library function's data, but cannot change its instructions. */
static const char *remedy_for_library(enum th_topic topic, const char *usual) {
    return topic == TOPIC_DATA || topic == TOPIC_TLB || topic == TOPIC_SHARING
               ? usual
               : "This is a library's code, so call it less often or give it less to do: move the "
                 "call out of the loop, keep its results, or use a cheaper function.";
}

/* False if its cycles turn out too few for a finding. A library's own lines are of little use, so
 * the finding is then at the user's call. */
static bool add_cause(struct finder *finder, uint32_t function, const struct th_split *split,
                      enum th_topic topic, double scale) {
    struct th_wording words = th_word_function(finder->result, &finder->data, function, topic);
    struct th_spot spot = words.spot;
    bool is_called = find_users_call(finder, function, &spot);
    bool is_at_spot = !is_called && spot.part >= TH_MOST_OF_IT;
    double cycles = scale * words.cycles * (is_at_spot ? spot.part : 1);
    double least_work = is_called ? 2 * LEAST_SHARE : LEAST_WORK_SHARE;
    if (share_of(finder, cycles) < (strcmp(words.kind, "work") == 0 ? least_work : LEAST_SHARE))
        return false;
    const char *place = is_called    ? called_from(finder, function, &spot)
                        : is_at_spot ? place_text(finder, &spot)
                                     : name_of(finder, function);
    const char *evidence = words.evidence;
    double calls = th_real_of(finder->data.functions[function].record->calls);
    if (is_called && calls > 1 && topic != TOPIC_WORK)
        evidence = th_format(finder->arena, "It is called %s times. %s",
                             th_rounded(finder->arena, calls, NULL), evidence);
    else if (!is_called && !is_at_spot)
        evidence = th_format(finder->arena, "They are spread out; %s has %.0f%% of them. %s",
                             spot_text(finder, &spot), 100 * spot.part, evidence);
    add(finder,
        (struct th_finding){.kind = words.kind,
                            .share = th_real(share_of(finder, cycles)),
                            .text = th_format(finder->arena, "%s: %.0f%% of the cycles %s", place,
                                              percent_of(finder, cycles), words.claim),
                            .evidence = then(finder, evidence, tell_of_fit(finder, split)),
                            .remedy =
                                is_called ? remedy_for_library(topic, words.remedy) : words.remedy,
                            .variable = words.variable},
        &spot);
    return true;
}

/* What is known of a function that the model misses. That threads share a line is a fact, though
 * its cost depends on where and when they ran. */
static const char *tell_of_mismatch(struct finder *finder, uint32_t function,
                                    const struct th_split *split) {
    enum { SHORT_CALL_INSTRUCTIONS = 30 };
    const struct th_profile_function *record = finder->data.functions[function].record;
    enum th_cause order[CAUSES];
    th_split_order(split, order);
    if (order[0] == CAUSE_SHARING)
        return then(
            finder,
            "Most of those wait for a shared line, whose cost depends on where and when the "
            "threads run.",
            th_word_function(finder->result, &finder->data, function, TOPIC_SHARING).evidence);
    if (split->modelled < split->measured &&
        th_real_in(record->counts, "instructions") <
            SHORT_CALL_INSTRUCTIONS * th_real_of(record->calls))
        return "Its calls are so short that its samples may be of its callers' waits.";
    return split->modelled > 0
               ? th_format(finder->arena, "The measurement does not confirm its largest cause, %s.",
                           th_cause_name(order[0]))
               : NULL;
}

#define ANNOTATE "`tallyho profile --annotate` shows which instructions take the time."

static void add_mismatch(struct finder *finder, uint32_t function, const struct th_split *split) {
    struct th_spot spot = th_spot_of_samples(&finder->data, function);
    bool is_under = split->modelled < split->measured, is_at_spot = spot.part >= TH_MOST_OF_IT;
    const char *figures =
        th_format(finder->arena, "The function took %s cycles, and the model has %s.",
                  th_rounded(finder->arena, split->measured, NULL),
                  th_rounded(finder->arena, split->modelled, NULL));
    add(finder,
        (struct th_finding){
            .kind = "unexplained",
            .share = th_real(share_of(finder, split->measured)),
            .text = th_format(finder->arena,
                              "%s: %.0f%% of the cycles are in a function that the model %s",
                              is_at_spot ? place_text(finder, &spot) : name_of(finder, function),
                              percent_of(finder, split->measured),
                              is_under ? "does not explain" : "takes to be much slower than it is"),
            .evidence = then(finder, figures, tell_of_mismatch(finder, function, split)),
            .remedy = is_under ? ANNOTATE " The model lacks denormal numbers, the after-effects of "
                                          "page faults, and other programs on the same core."
                               : ANNOTATE},
        &spot);
}

static void add_to_spread(struct spread *spread, uint32_t function, double cycles) {
    spread->cycles += cycles;
    if (cycles <= spread->most[1])
        return;
    size_t place = cycles <= spread->most[0];
    spread->most[1] = spread->most[0];
    spread->functions[1] = spread->functions[0];
    spread->most[place] = cycles;
    spread->functions[place] = function;
}

/* Plain work is everywhere, so a function needs more of it. */
static bool is_worth_wording(const struct finder *finder, const struct th_split *split,
                             enum th_topic topic, double scale) {
    double own = th_topic_cycles(split, topic);
    return own >= (topic == TOPIC_WORK ? 2 : 1) * LEAST_OF_FUNCTION * split->modelled &&
           share_of(finder, scale * own) >= LEAST_SHARE;
}

/* Functions that have too few samples each are checked together. */
static void explain_function(struct finder *finder, uint32_t function) {
    struct th_figures counts = finder->data.functions[function].record->counts;
    struct th_split split = th_split_of(counts);
    const struct th_why *why = finder->result->why;
    const struct th_split *checked =
        th_split_fit(&split, why) == FIT_UNCHECKED ? &finder->small : &split;
    enum th_fit fit = th_split_fit(checked, why);
    if (th_fit_is_far(fit) && checked == &split &&
        share_of(finder, split.measured) >= 2 * LEAST_SHARE && !th_is_mostly_system_calls(counts))
        add_mismatch(finder, function, &split);
    if (th_fit_is_far(fit) || !(split.modelled > 0))
        return;
    double scale =
        fit >= FIT_CLOSE ? th_split_weight(checked, finder->result) / checked->modelled : 1;
    for (enum th_topic topic = 0; topic < TOPICS; topic++) {
        if (is_worth_wording(finder, &split, topic, scale) &&
            add_cause(finder, function, &split, topic, scale))
            finder->spread[topic].is_rest = true;
        else
            add_to_spread(&finder->spread[topic], function, scale * th_topic_cycles(&split, topic));
    }
}

static const char *tell_of_part(struct finder *finder, enum th_topic topic, size_t place) {
    const struct spread *spread = &finder->spread[topic];
    return th_format(finder->arena, "%.1f%% in %s", percent_of(finder, spread->most[place]),
                     name_of(finder, spread->functions[place]));
}

static void add_spread(struct finder *finder, enum th_topic topic) {
    const struct spread *spread = &finder->spread[topic];
    struct th_split whole = th_split_of(finder->result->counts);
    struct th_wording words = th_word_topic(topic);
    bool is_checked = th_split_fit(&whole, finder->result->why) != FIT_UNCHECKED;
    if (share_of(finder, spread->cycles) < LEAST_SPREAD_SHARE ||
        spread->most[0] > 0.8 * spread->cycles)
        return;
    add(finder,
        (struct th_finding){
            .kind = words.kind,
            .share = th_real(share_of(finder, spread->cycles)),
            .text = th_format(finder->arena, "across %s: %.0f%% of the cycles %s",
                              spread->is_rest ? "the other functions" : "the program",
                              percent_of(finder, spread->cycles), words.claim),
            .evidence =
                then(finder,
                     th_format(finder->arena, "The largest parts are %s and %s.",
                               tell_of_part(finder, topic, 0), tell_of_part(finder, topic, 1)),
                     is_checked ? NULL : BY_MODEL_ALONE),
            .remedy = words.remedy},
        NULL);
}

/* ---- Starting programs ---- */

static bool is_loader(const struct finder *finder, uint32_t function) {
    return th_is_loader(finder->data.functions[function].module_name);
}

static void add_loader(struct finder *finder) {
    double cycles = 0, starts = 0;
    for (uint32_t i = 0; i < finder->data.function_count; i++) {
        const struct th_profile_function *function = finder->data.functions[i].record;
        cycles += is_loader(finder, i) ? th_real_in(function->counts, "cycles") : 0;
    }
    FOR_EACH (thread, finder->result->profile->threads)
        starts += thread->pid == thread->tid;
    if (share_of(finder, cycles) < 2 * LEAST_SHARE ||
        !th_is_well_sampled(cycles, finder->result->why))
        return;
    add(finder,
        (struct th_finding){
            .kind = "loader",
            .share = th_real(share_of(finder, cycles)),
            .text = th_format(finder->arena, "%.0f%% of the cycles are in the dynamic loader",
                              percent_of(finder, cycles)),
            .evidence = th_format(
                finder->arena, "That is %s cycles, in %s forks and starts of programs.",
                th_rounded(finder->arena, cycles, NULL), th_rounded(finder->arena, starts, NULL)),
            .remedy = "Start fewer programs, and give each more to do; or load fewer libraries, or "
                      "link statically."},
        NULL);
}

/* ---- The allocator ---- */

static void add_allocator(struct finder *finder) {
    const struct th_profile_data *data = &finder->data;
    const struct th_call_row *most = NULL;
    double cycles = 0, calls = 0;
    for (uint32_t i = 0; i < data->function_count; i++) {
        struct th_split split = th_split_of(data->functions[i].record->counts);
        cycles += finder->is_allocator[i] ? th_split_weight(&split, finder->result) : 0;
    }
    if (share_of(finder, cycles) < 2 * LEAST_SHARE)
        return;
    for (const struct th_call_row *call = data->calls; call < data->calls + data->call_count;
         call++) {
        if (call->caller == NO_ROW || finder->is_allocator[call->caller] ||
            !finder->is_allocator[call->callee])
            continue;
        calls += (double)call->calls;
        if (!th_is_release(data->functions[call->callee].record->name) &&
            (!most || call->calls > most->calls))
            most = call;
    }
    struct th_finding finding = {
        .kind = "allocator",
        .share = th_real(share_of(finder, cycles)),
        .text = th_format(finder->arena, "%.0f%% of the cycles are in the memory allocator",
                          percent_of(finder, cycles)),
        .remedy = "Allocate once outside the loop and reuse the memory, reserve room ahead, or use "
                  "the stack or an arena."};
    if (!most) {
        add(finder, finding, NULL);
        return;
    }
    struct th_spot spot =
        th_spot_of_address(data, (th_users_call(data, most->caller) ?: most)->address);
    finding.evidence = th_format(finder->arena,
                                 "It is called %s times, for %.0f cycles each. The most frequent "
                                 "request is %s calls of %s, by way of %s.",
                                 th_rounded(finder->arena, calls, NULL), cycles / MAX(calls, 1),
                                 th_rounded(finder->arena, (double)most->calls, NULL),
                                 name_of(finder, most->callee), place_text(finder, &spot));
    if (4 * (double)most->calls > calls) /* as many again give the memory back */
        finding.text = th_format(finder->arena, "%s: %s", place_text(finder, &spot), finding.text);
    add(finder, finding, &spot);
}

/* ---- Time outside the program's code ---- */

static const char *time_text(struct finder *finder, double ns) {
    return th_rounded(finder->arena, ns, "ns");
}

static const char *tell_of_system_calls(struct finder *finder, double calls) {
    const struct th_profile_data *data = &finder->data;
    uint32_t top = 0;
    double most = 0;
    for (uint32_t i = 0; i < data->function_count; i++) {
        double own = th_real_in(data->functions[i].record->counts, "syscalls");
        top = own > most ? i : top;
        most = MAX(most, own);
    }
    if (most < 0.3 * calls || most < 1000)
        return NULL;
    struct th_spot site;
    return th_format(finder->arena, "%.0f%% of the calls are made by %s.", 100 * most / calls,
                     find_users_call(finder, top, &site) ? called_from(finder, top, &site)
                                                         : name_of(finder, top));
}

static void add_kernel(struct finder *finder) {
    struct th_figures counts = finder->result->counts;
    double ns = th_real_in(finder->result->why->times, "kernel");
    double faults = th_real_in(counts, "page-faults"), calls = th_real_in(counts, "syscalls");
    bool has_calls = th_is_known(th_value_in(counts, "syscalls"));
    if (ns < 0.15 * finder->all_ns || ns < 5 * NS_PER_MS)
        return;
    const char *evidence = th_format(finder->arena, "That is %s, for %s page faults%s.",
                                     time_text(finder, ns), th_rounded(finder->arena, faults, NULL),
                                     has_calls ? th_format(finder->arena, " and %s system calls",
                                                           th_rounded(finder->arena, calls, NULL))
                                               : " and its system calls");
    const char *for_faults = "Touch less new memory, reuse it, or ask for huge pages; "
                             "`tallyho profile -e page-faults` shows where the faults are.";
    const char *for_calls = "Make fewer and larger system calls, as by buffering; "
                            "`tallyho profile -g -e cpu-time` shows which code enters the kernel.";
    add(finder,
        (struct th_finding){
            .kind = "kernel",
            .share = th_real(ns / finder->all_ns),
            .text = th_format(finder->arena, "%.0f%% of the time is in the kernel",
                              100 * ns / finder->all_ns),
            .evidence =
                then(finder, evidence, has_calls ? tell_of_system_calls(finder, calls) : NULL),
            .remedy =
                has_calls && faults > 10 * calls ? for_faults
                : calls > 2 * faults
                    ? for_calls
                    : "`tallyho profile -g -e cpu-time` shows which code enters the "
                      "kernel. System calls, new memory and new processes all cost time there."},
        NULL);
}

/* Only the first thread's waits for a CPU are known. On a busy machine those of the others may be
 * all that seems to be waiting, unless it is long for its number of switches. */
static double waiting_ns(const struct th_result *result) {
    enum { LONGEST_QUEUE_NS = 10 * NS_PER_MS };
    double ns = th_real_in(result->why->times, "waiting");
    bool was_busy = result->noise && th_real_of(result->noise->other_cpus) >= 0.25;
    bool is_alone = result->profile && result->profile->threads.count <= 1;
    return was_busy && !is_alone &&
                   ns < LONGEST_QUEUE_NS * th_real_in(result->counts, "context-switches")
               ? 0
               : ns;
}

static void add_waiting(struct finder *finder) {
    double ns = waiting_ns(finder->result);
    if (ns < 0.15 * finder->all_ns || ns < 5 * NS_PER_MS)
        return;
    add(finder,
        (struct th_finding){
            .kind = "waiting",
            .share = th_real(ns / finder->all_ns),
            .text = th_format(finder->arena, "%.0f%% of the time is spent waiting, off the CPU",
                              100 * ns / finder->all_ns),
            .evidence = th_format(
                finder->arena, "That is %s, with %s context switches.", time_text(finder, ns),
                th_rounded(finder->arena, th_real_in(finder->result->counts, "context-switches"),
                           NULL)),
            .remedy =
                "Faster code does not shorten a sleep, or a wait for input, output or a lock. "
                "`tallyho profile -g -e context-switches` shows where it waits."},
        NULL);
}

/* ---- The whole ---- */

/* Plain work is the least surprising answer, so it gives way to a cause of half its size. */
static double rank_of(const struct th_finding *finding) {
    return th_real_of(finding->share) * (strcmp(finding->kind, "work") == 0 ? 0.5 : 1);
}

static int by_falling_rank(const void *a, const void *b) {
    return (rank_of(b) > rank_of(a)) - (rank_of(b) < rank_of(a))
               ?: strcmp(((const struct th_finding *)a)->text,
                         ((const struct th_finding *)b)->text);
}

static int explain_code(struct finder *finder) {
    const struct th_profile *profile = finder->result->profile;
    int status = th_profile_data_open(&finder->data, profile);
    finder->is_allocator = th_arena_take(&finder->scratch, finder->data.function_count + (size_t)1);
    if (status < 0 || !finder->is_allocator || !(finder->cycles > 0))
        return status;
    th_mark_allocators(&finder->data, finder->is_allocator);
    add_allocator(finder);
    add_loader(finder);
    for (uint32_t i = 0; i < profile->functions.count; i++) {
        struct th_split split = th_split_of(profile->functions.at[i].counts);
        if (!finder->is_allocator[i] && !is_loader(finder, i) &&
            th_split_fit(&split, finder->result->why) == FIT_UNCHECKED)
            th_split_add(&finder->small, &split);
    }
    for (uint32_t i = 0; i < profile->functions.count; i++)
        if (!finder->is_allocator[i] && !is_loader(finder, i))
            explain_function(finder, i);
    for (enum th_topic topic = 0; topic < TOPICS; topic++)
        add_spread(finder, topic);
    return 0;
}

int th_why_add_findings(struct th_result *result) {
    struct th_why *why = result->why;
    struct th_split whole = th_split_of(result->counts);
    struct finder finder = {result, &result->arena, .cycles = th_split_weight(&whole, result)};
    double program_ns = th_real_in(why->times, "program");
    finder.all_ns = MAX(program_ns + th_real_in(why->times, "kernel") + waiting_ns(result), 1);
    finder.in_code = program_ns / finder.all_ns;
    TH_RESERVE(&result->arena, why->findings, 0);
    int status = result->profile ? explain_code(&finder) : 0;
    add_kernel(&finder);
    add_waiting(&finder);
    if (why->findings.count > 0)
        qsort(why->findings.at, why->findings.count, sizeof *why->findings.at, by_falling_rank);
    why->findings.count = MIN(why->findings.count, MOST_FINDINGS);
    th_profile_data_free(&finder.data);
    th_arena_free(&finder.scratch);
    return status ?: th_shortage() == ENOMEM ? FAIL_MEMORY() : 0;
}
