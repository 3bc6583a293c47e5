/* The samples become one more column of the exact profile, so that the same code adds both up by
 * line and function. The column is then taken out of the profile's events, since samples have no
 * inclusive counts, and stays in the counts of each line, function and module. */
#include "why/join.h"

#include "base/error.h"
#include "base/shortage.h"
#include "base/text.h"
#include "machine/clock.h"
#include "profile/section.h"
#include "profile/tally.h"
#include "result/result.h"
#include "why/causes.h"
#include "why/heat.h"

#include <assert.h>
#include <string.h>

/* ---- Times and cycles ---- */

static double count_in(const struct th_result *result, const char *name) {
    return th_real_in(result->counts, name);
}

static uint64_t total_samples(const struct th_recording *recording) {
    uint64_t total = 0;
    for (uint32_t i = 0; i < recording->code.nodes.count; i++)
        total += ((const struct th_node *)th_row(&recording->code.nodes, i))->samples[TRACK_BEST];
    return total;
}

static void add_time(struct th_result *result, const char *name, double ns, enum th_origin origin) {
    struct th_count count = {name, "", origin, UNIT_NS, .value = (uint64_t)MAX(ns, 0)};
    TH_APPEND(&result->arena, result->why->times, th_figure_of_count(&result->arena, &count));
}

/* The kernel splits CPU time by samples too, but takes far fewer than our timer does. */
static void add_times(struct th_result *result, const struct th_why_runs *runs) {
    double cpu_ns = count_in(result, "cpu-time"), program_ns = count_in(result, "user-time");
    double idle_ns = MAX(count_in(result, "wall-time") - cpu_ns, 0);
    double queued_ns = MIN((double)runs->queued_ns, idle_ns);
    enum th_origin origin = ORIGIN_KERNEL;
    if (!runs->no_samples && runs->sampled.origin == ORIGIN_ESTIMATED && !runs->sampled.throttled) {
        program_ns = (double)(total_samples(runs->recording) + runs->sampled.lost) *
                     (double)runs->sampled.period / th_clock_core_ghz();
        origin = ORIGIN_ESTIMATED;
    }
    add_time(result, "program", MIN(program_ns, cpu_ns), origin);
    add_time(result, "kernel", cpu_ns - program_ns, origin);
    add_time(result, "waiting", idle_ns - queued_ns, ORIGIN_KERNEL);
    add_time(result, "queued", queued_ns, ORIGIN_KERNEL);
}

/* A counter that was shared took no samples while it was off. */
static uint64_t cycles_per_sample(const struct th_result *result, const struct th_why_runs *runs) {
    const struct th_figure *cycles = TH_FIND(result->counts, "cycles");
    double coverage = cycles ? th_coverage_of(cycles) : 1;
    return (uint64_t)((double)runs->sampled.period / MAX(coverage, 0.001));
}

static struct th_count sampled_cycles(const struct th_result *result, uint64_t samples) {
    return (struct th_count){"cycles", "", ORIGIN_ESTIMATED,
                             .value = samples * th_whole_of(result->why->cycles_per_sample)};
}

/* Without the whole count, rows would have nothing to be shares of. */
static void settle_cycles(struct th_result *result, const struct th_why_runs *runs) {
    result->why->cycles_per_sample = th_whole(cycles_per_sample(result, runs));
    if (th_is_known(th_value_in(result->counts, "cycles")))
        return;
    struct th_count count =
        sampled_cycles(result, total_samples(runs->recording) + runs->sampled.lost);
    count.note = "the samples times the period";
    th_figures_set(&result->arena, &result->counts, th_figure_of_count(&result->arena, &count));
}

/* ---- The joined rows ---- */

struct joiner {
    struct th_result *result;
    const struct th_why_runs *runs;
    struct th_modules *modules;
    struct th_exact_profile profile;
    struct th_exact_part part;
    size_t counted;    /* the events of the modelled run, after which come the cycles */
    uint32_t nameless; /* the module of generated code without names, or 0 */
    struct th_text_index generated_names;
    struct LIST_OF(struct th_place) generated_places;
    struct th_rows samples; /* struct measured */
    struct th_heat heat;
    struct th_arena scratch;
};

static bool is_generated(const struct joiner *joiner, struct th_place place) {
    return strcmp(th_module_path(joiner->modules, place.module), "[anon]") == 0;
}

/* Generated code is somewhere else in each run, so it is matched by name. What has none is one
 * function. */
static struct th_place common_place(struct joiner *joiner, struct th_place place) {
    struct th_symbol symbol;
    if (!is_generated(joiner, place))
        return place;
    if (!th_symbol_at(joiner->modules, place, &symbol)) {
        joiner->profile.has_inclusive = false;
        joiner->nameless = joiner->nameless ?: symbol.module;
        return (struct th_place){joiner->nameless, 0};
    }
    uint32_t index = th_text_index_enter(&joiner->generated_names, symbol.name);
    if (index == joiner->generated_places.count)
        TH_APPEND(&joiner->scratch, joiner->generated_places, place);
    return index < joiner->generated_places.count ? joiner->generated_places.at[index] : place;
}

static void *enter(struct th_rows *rows, struct th_key key) {
    return th_row_enter(rows, key);
}

static struct th_key key_of(struct th_place place) {
    return (struct th_key){place.module, place.address};
}

static struct th_place place_of(const struct th_key *key) {
    return (struct th_place){(uint32_t)key->high, key->low};
}

/* The native run's cycles at one place. */
struct measured {
    struct th_key key;
    uint64_t cycles;
    uint64_t calls; /* if it is a stub's start: those that have yet to get their part */
};

static struct measured *stub_called_at(struct joiner *joiner, const struct th_exact_address *site) {
    struct th_place place = place_of(&site->key);
    uint64_t target = site->in_stubs ? th_branch_target(joiner->modules, place) : 0;
    return target ? th_row_find(&joiner->samples, (struct th_key){place.module, target}) : NULL;
}

/* The model counts a stub of the linkage table at the instruction that leads to it. So its samples
 * go there too, by the number of calls from each. */
static void move_stubs_to_callers(struct joiner *joiner) {
    const struct th_rows *addresses = &joiner->runs->exact->parts->addresses;
    for (uint32_t i = 0; i < addresses->count; i++) {
        const struct th_exact_address *site = th_row(addresses, i);
        struct measured *stub = stub_called_at(joiner, site);
        if (stub)
            stub->calls += site->runs;
    }
    for (uint32_t i = 0; i < addresses->count; i++) {
        const struct th_exact_address *site = th_row(addresses, i);
        struct measured *stub = stub_called_at(joiner, site);
        if (!stub || !stub->calls)
            continue;
        uint64_t part = (uint64_t)((unsigned __int128)stub->cycles * site->runs / stub->calls);
        stub->cycles -= part;
        stub->calls -= site->runs;
        struct measured *caller = th_row_enter(&joiner->samples, site->key);
        if (caller)
            caller->cycles += part;
    }
}

static void gather_samples(struct joiner *joiner) {
    const struct th_rows *nodes = &joiner->runs->recording->code.nodes;
    for (uint32_t i = 0; i < nodes->count; i++) {
        const struct th_node *node = th_row(nodes, i);
        struct th_place place = common_place(joiner, th_node_place(node));
        struct th_symbol stub;
        if (th_linkage_table_at(joiner->modules, place, &stub) &&
            th_symbol_at(joiner->modules, place, &stub))
            place.address = stub.start;
        struct measured *row = th_row_enter(&joiner->samples, key_of(place));
        if (row)
            row->cycles += sampled_cycles(joiner->result, node->samples[TRACK_BEST]).value;
    }
    move_stubs_to_callers(joiner);
}

static void find_heat(struct joiner *joiner) {
    const struct th_exact_part *from = joiner->runs->exact->parts;
    for (uint32_t i = 0; i < from->addresses.count; i++) {
        const struct th_exact_address *address = th_row(&from->addresses, i);
        struct th_place place = address->home.module ? address->home : place_of(&address->key);
        th_heat_add(&joiner->heat, common_place(joiner, place), address->values[0], 0, 0);
    }
    for (uint32_t i = 0; i < from->calls.count; i++) {
        const struct th_exact_call *call = th_row(&from->calls, i);
        th_heat_add(&joiner->heat, common_place(joiner, call->callee), 0, 0,
                    call->values->outermost);
    }
    for (uint32_t i = 0; i < joiner->samples.count; i++) {
        const struct measured *row = th_row(&joiner->samples, i);
        th_heat_add(&joiner->heat, place_of(&row->key), 0, row->cycles, 0);
    }
}

/* The two ends of each call have rows already, and keep their own counts. */
static void copy_address(struct joiner *joiner, const struct th_exact_address *from) {
    struct th_place place = common_place(joiner, place_of(&from->key));
    bool has_home = from->home.module && !is_generated(joiner, place);
    if (!has_home && th_rows_find(&joiner->part.addresses, key_of(place)) == NO_ROW)
        place = th_heat_fold(&joiner->heat, place, from->operation);
    struct th_exact_address *to = enter(&joiner->part.addresses, key_of(place));
    if (!to)
        return;
    to->runs += from->runs;
    to->in_stubs += from->in_stubs;
    to->home = has_home ? from->home : to->home;
    to->operation = from->operation;
    for (size_t i = 0; i < joiner->counted; i++)
        to->values[i] += from->values[i];
}

static void copy_call(struct joiner *joiner, const struct th_exact_call *from) {
    struct th_exact_call *to = enter(&joiner->part.calls, from->key);
    if (!to)
        return;
    memcpy(to, from, sizeof *to + joiner->counted * sizeof *to->values);
    enter(&joiner->part.addresses, key_of(to->callee = common_place(joiner, from->callee)));
    if (from->has_site)
        enter(&joiner->part.addresses, key_of(to->site = common_place(joiner, from->site)));
}

static void copy_thread(struct joiner *joiner, const struct th_exact_thread *from) {
    struct th_exact_thread *to = enter(&joiner->part.threads, from->key);
    if (to)
        memcpy(to, from, sizeof *to + joiner->counted * sizeof *to->values);
}

static void copy_counted(struct joiner *joiner) {
    const struct th_exact_part *from = joiner->runs->exact->parts;
    size_t bytes = joiner->profile.event_count * sizeof(uint64_t);
    joiner->part.addresses.row_bytes = sizeof(struct th_exact_address) + bytes;
    joiner->part.calls.row_bytes = sizeof(struct th_exact_call) + 2 * bytes;
    joiner->part.threads.row_bytes = sizeof(struct th_exact_thread) + bytes;
    for (uint32_t i = 0; i < from->calls.count; i++)
        copy_call(joiner, th_row(&from->calls, i));
    for (uint32_t i = 0; i < from->addresses.count; i++)
        copy_address(joiner, th_row(&from->addresses, i));
    for (uint32_t i = 0; i < from->threads.count; i++)
        copy_thread(joiner, th_row(&from->threads, i));
}

/* Returns the cycles that are in code which the modelled run never reached. The kernel's code for
 * clocks is not run under translation, and a stub of the linkage table counts at its caller. */
static double add_samples(struct joiner *joiner) {
    double unreached = 0;
    for (uint32_t i = 0; i < joiner->samples.count; i++) {
        const struct measured *row = th_row(&joiner->samples, i);
        struct th_place place = place_of(&row->key);
        uint64_t cycles = row->cycles;
        if (cycles == 0)
            continue;
        struct th_exact_address *address = enter(&joiner->part.addresses, key_of(place));
        if (address)
            address->values[joiner->counted] += cycles;
        if (th_rows_find(&joiner->runs->exact->parts->addresses, key_of(place)) == NO_ROW &&
            *th_module_path(joiner->modules, place.module) != '[' &&
            !th_linkage_table_at(joiner->modules, place, &(struct th_symbol){0}))
            unreached += (double)cycles;
    }
    return unreached;
}

/* ---- Whether the runs did the same work ---- */

static const char *ending_of(struct th_arena *arena, const struct th_result *result) {
    return result->signal ? th_format(arena, "by %s", result->signal)
                          : th_format(arena, "with status %.0f", th_real_of(result->exit_status));
}

static double counted_in(const struct th_exact_profile *exact, const char *name) {
    for (size_t i = 0; i < exact->event_count; i++)
        if (strcmp(exact->counts[i].name, name) == 0)
            return (double)exact->counts[i].value;
    return 0;
}

static bool has_threads(const struct th_exact_part *part) {
    for (uint32_t i = 0; i < part->threads.count; i++) {
        const struct th_exact_thread *thread = th_row(&part->threads, i);
        if (thread->tid != thread->pid)
            return true;
    }
    return false;
}

static bool watches_the_clock(const struct joiner *joiner) {
    static const char *const clocks[] = {"clock_gettime", "gettimeofday", "time"};
    enum { FEWEST_READINGS = 20 };
    for (uint32_t i = 0; i < joiner->part.calls.count; i++) {
        const struct th_exact_call *call = th_row(&joiner->part.calls, i);
        struct th_symbol callee;
        if (call->calls < FEWEST_READINGS || !th_symbol_at(joiner->modules, call->callee, &callee))
            continue;
        const char *name =
            callee.name +
            (th_starts_with(callee.name, "__vdso_") ? strlen("__vdso_") : strspn(callee.name, "_"));
        for (size_t clock = 0; clock < LENGTH(clocks); clock++)
            if (strcmp(name, clocks[clock]) == 0)
                return true;
    }
    return false;
}

/* The same work takes far longer under the model, unless threads then get in each other's way less.
 */
static const char *proof_by_times(const struct joiner *joiner) {
    enum { START_NS = 50 * NS_PER_MS };
    const struct th_result *native = joiner->result, *modelled = joiner->runs->modelled;
    struct th_split split = {.modelled = counted_in(joiner->runs->exact, "cycles-modelled"),
                             .measured = count_in(native, "cycles"),
                             .is_modelled = true,
                             .is_measured = true};
    double program_ns = th_real_in(native->why->times, "program");
    double wall_ns = count_in(native, "wall-time");
    if (th_split_fit(&split, native->why) != FIT_FAR_UNDER || 2 * program_ns < wall_ns)
        return NULL;
    if (count_in(modelled, "wall-time") < 1.25 * wall_ns + START_NS && watches_the_clock(joiner))
        return "the command reads the clock, and took about as long in both, so it seems to run "
               "for a fixed time";
    if (count_in(modelled, "cpu-time") < 0.7 * program_ns && !has_threads(&joiner->part))
        return "the second took less time than the first, though translation slows a program";
    return NULL;
}

/* What shows that the work differed, or NULL. */
static const char *proof_of_difference(const struct joiner *joiner, double unreached) {
    enum { WIDEST_CORE = 12 };
    struct th_result *native = joiner->result;
    const struct th_result *modelled = joiner->runs->modelled;
    struct th_arena *arena = &native->arena;
    double cycles = count_in(native, "cycles"), by_hardware = count_in(native, "instructions");
    double instructions = counted_in(joiner->runs->exact, "instructions");
    if (ending_of(arena, native) != ending_of(arena, modelled))
        return th_format(arena, "the first ended %s, and the second %s", ending_of(arena, native),
                         ending_of(arena, modelled));
    if (by_hardware > 1e7 && fabs(instructions - by_hardware) > 0.25 * by_hardware)
        return th_format(arena, "the first ran %s instructions, and the second %s",
                         th_rounded(arena, by_hardware, NULL),
                         th_rounded(arena, instructions, NULL));
    if (th_is_well_sampled(2 * unreached, native->why) && unreached > 0.25 * cycles)
        return th_format(arena,
                         "%.0f%% of the first one's cycles are in code that the second never "
                         "reached",
                         100 * unreached / cycles);
    /* The kernel's split of CPU time is too coarse for this, unless there are samples. */
    double most_cycles = count_in(native, "cpu-time") * 2 * th_clock_core_ghz();
    if (th_is_well_sampled(instructions / WIDEST_CORE, native->why))
        most_cycles = cycles;
    if (instructions > WIDEST_CORE * most_cycles)
        return "the second ran more instructions than the first had time for";
    return proof_by_times(joiner);
}

#define SAME_WORK "make each run start from the same files and input, and do a fixed amount of work"

static void warn_of_doubts(const struct joiner *joiner, double unreached) {
    struct th_result *result = joiner->result;
    struct th_split whole = th_split_of(result->counts);
    enum th_fit fit = th_split_fit(&whole, result->why);
    bool is_often_in_kernel = th_is_mostly_system_calls(result->counts);
    if (th_is_well_sampled(2 * unreached, result->why) && unreached > 0.05 * whole.measured)
        th_result_warn(result,
                       "the two runs did partly different work: %.0f%% of the first one's cycles "
                       "are in code that the second never reached; " SAME_WORK,
                       100 * unreached / whole.measured);
    else if (fit == FIT_FAR_OVER || (fit == FIT_FAR_UNDER && !is_often_in_kernel))
        th_result_warn(result,
                       "the model has %.2g times the measured cycles. If the two runs did "
                       "different work, as when a program spins or runs for a fixed time, IPC is "
                       "wrong too",
                       whole.modelled / MAX(whole.measured, 1));
}

/* ---- The profile ---- */

static void choose_hot_lines(struct th_tally *tally, void *heat) {
    for (uint32_t i = 0; i < tally->functions.count; i++) {
        struct th_function_sums *function = th_row(&tally->functions, i);
        function->wants_lines = th_is_hot(heat, function->start);
    }
}

static void drop_last(uint32_t *count) {
    *count -= *count > 0;
}

/* Threads and calls are those of the modelled run alone. */
static void take_cycles_from_events(struct th_profile *profile) {
    drop_last(&profile->events.count);
    FOR_EACH (function, profile->functions)
        drop_last(&function->inclusive.count);
    FOR_EACH (address, profile->addresses)
        drop_last(&address->values.count);
    FOR_EACH (thread, profile->threads)
        drop_last(&thread->counts.count);
    FOR_EACH (call, profile->calls) {
        drop_last(&call->values.count);
        drop_last(&call->nested.count);
    }
}

/* The addresses of cold functions are folded, and so not their own. Those of calls are, and stay to
 * tell who called. */
static void drop_cold_addresses(struct th_profile *profile) {
    uint32_t *kept = th_needed(calloc(profile->addresses.count + (size_t)1, sizeof *kept));
    uint32_t count = 0;
    if (!kept)
        return;
    FOR_EACH (call, profile->calls)
        if (th_is_known(call->address_index))
            kept[th_whole_of(call->address_index)] = true;
    for (uint32_t i = 0; i < profile->addresses.count; i++) {
        const struct th_profile_line *line =
            &profile->lines.at[profile->addresses.at[i].line_index];
        if (kept[i] || profile->functions.at[line->function_index].assembly.at)
            profile->addresses.at[kept[i] = count++] = profile->addresses.at[i];
    }
    profile->addresses.count = count;
    FOR_EACH (call, profile->calls)
        if (th_is_known(call->address_index))
            call->address_index = th_whole(kept[th_whole_of(call->address_index)]);
    free(kept);
}

static void add_modelled_counts(struct th_result *result, const struct th_why_runs *runs) {
    for (size_t i = 0; i < runs->exact->event_count; i++)
        th_figures_set(&result->arena, &result->counts,
                       th_figure_of_count(&result->arena, &runs->exact->counts[i]));
    th_result_set_model(result, &runs->counted.geometry);
    result->repeatable = runs->modelled->repeatable;
    result->modules = runs->modelled->modules;
    FOR_EACH (warning, runs->modelled->warnings)
        th_result_warn(result, "%s", *warning);
}

static int add_both_halves(struct joiner *joiner, double unreached) {
    struct th_result *result = joiner->result;
    const struct th_why_runs *runs = joiner->runs;
    runs->recording->facts = runs->counted;
    th_rows_free(&runs->recording->threads); /* the profile lists those of the modelled run */
    runs->recording->threads = ROWS_OF(struct th_sampled_thread);
    th_rows_free(&runs->recording->data.nodes);
    runs->recording->data.nodes = ROWS_OF(struct th_node);
    int status = th_profile_add_exact_lines(result, runs->recording, &joiner->profile,
                                            &joiner->part, choose_hot_lines, &joiner->heat);
    if (status < 0)
        return status;
    if (!runs->no_samples)
        take_cycles_from_events(result->profile);
    drop_cold_addresses(result->profile);
    add_modelled_counts(result, runs);
    warn_of_doubts(joiner, unreached);
    return 0;
}

/* Leaves the result without a profile, and with the reason, if the runs cannot be joined. */
static int join(struct th_result *result, const struct th_why_runs *runs) {
    struct joiner joiner = {result,
                            runs,
                            runs->recording->modules,
                            *runs->exact,
                            .counted = runs->exact->event_count,
                            .samples = ROWS_OF(struct measured),
                            .heat = th_heat_of(runs->recording->modules)};
    assert(runs->exact->part_count == 1 && joiner.counted < MAX_EVENTS);
    if (!runs->no_samples) {
        joiner.profile.counts[joiner.profile.event_count] = sampled_cycles(result, 0);
        joiner.profile.counts[joiner.profile.event_count++].origin = runs->sampled.origin;
    }
    gather_samples(&joiner);
    find_heat(&joiner);
    copy_counted(&joiner);
    double unreached = runs->no_samples ? 0 : add_samples(&joiner);
    th_rows_free(&runs->exact->parts->addresses); /* they would double the peak of memory */
    th_rows_free(&runs->exact->parts->calls);
    const char *proof = proof_of_difference(&joiner, unreached);
    if (proof) {
        result->why->no_model = "the two runs did different work";
        th_result_warn(result, "the two runs did different work: %s; " SAME_WORK, proof);
    }
    int status = th_shortage() == ENOMEM ? FAIL_MEMORY()
                 : proof                 ? 0
                                         : add_both_halves(&joiner, unreached);
    th_rows_free(&joiner.part.addresses);
    th_rows_free(&joiner.part.calls);
    th_rows_free(&joiner.samples);
    th_rows_free(&joiner.part.threads);
    th_text_index_free(&joiner.generated_names);
    th_heat_free(&joiner.heat);
    th_arena_free(&joiner.scratch);
    return status;
}

static void put_cycles(struct th_result *result, struct th_figures *counts, uint64_t samples) {
    struct th_count count = sampled_cycles(result, samples);
    count.origin = result->profile->source;
    TH_APPEND(&result->arena, *counts, th_figure_of_count(&result->arena, &count));
}

static int add_measured_half(struct th_result *result, const struct th_why_runs *runs) {
    runs->recording->facts = runs->sampled;
    int status =
        th_profile_add_section(result, runs->recording, &(struct th_report_options){0}, true);
    if (status < 0)
        return status;
    FOR_EACH (function, result->profile->functions)
        put_cycles(result, &function->counts, function->samples);
    FOR_EACH (line, result->profile->lines)
        put_cycles(result, &line->counts, line->samples);
    return 0;
}

static void warn_of_sampling(struct th_result *result, const struct th_profile_facts *facts) {
    if (facts->lost > 0 || facts->throttled > 0)
        th_result_warn(result, "the kernel lost samples or held them back, so the functions' "
                               "measured cycles are too few; run it again on a quieter machine");
}

int th_why_join(struct th_result *result, const struct th_why_runs *runs) {
    assert(!runs->no_model != !runs->exact);
    if (!TH_NEW(&result->arena, result->why))
        return FAIL_MEMORY();
    result->why->no_samples = th_text(&result->arena, runs->no_samples);
    result->why->no_model = th_text(&result->arena, runs->no_model);
    add_times(result, runs);
    if (!runs->no_samples) {
        settle_cycles(result, runs);
        warn_of_sampling(result, &runs->sampled);
    }
    int status = runs->exact ? join(result, runs) : 0;
    if (status == 0 && !result->profile && !runs->no_samples)
        status = add_measured_half(result, runs);
    return status;
}
