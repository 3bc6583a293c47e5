#include "diff/diff.h"

#include "base/shortage.h"
#include "base/text.h"
#include "diff/causes.h"
#include "diff/exact.h"
#include "diff/names.h"
#include "diff/setup.h"
#include "report/benchmarks.h"
#include "result/result.h"

#include <assert.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

/* Fewer than this in both profiles together are within noise, however they are split. */
enum { FEWEST_TELLING_SAMPLES = 10 };

static const char *const side_names[SIDES] = {"old", "new"};
static const char *const kind_names[] = {"total",    "region",  "regions-total", "series",
                                         "function", "inlined", "inclusive",     "line"};

struct comparing {
    struct th_diff *diff;
    struct th_arena *arena; /* the diff's */
    const char *model_obstacle, *core_obstacle, *clock_obstacle, *toggle_obstacle;
    /* Of the subject in hand. */
    struct th_subject_pair subjects;
    struct th_diff_subject *entry;
    size_t sampled_functions; /* that have samples enough to raise a false alarm */
    /* Of the part in hand. */
    struct th_part_pair parts;
    struct th_runs_pair runs;
    uint32_t part_number;
};

/* ---- Obstacles ----
 * What makes two figures, or two results, unfit to be compared. Each gives words, or NULL. */

static const char *own_obstacle(struct th_arena *arena, const struct th_diff_figure *own,
                                enum th_side side) {
    const char *reason = own->figure->reason ?: "";
    if (!th_is_known(own->figure->value) || own->figure->source == ORIGIN_UNAVAILABLE)
        return th_format(arena, "it is unavailable in the %s result%s%s", side_names[side],
                         *reason ? ": " : "", reason);
    return own->incomplete ? th_format(arena, "it is incomplete in the %s result: %s",
                                       side_names[side], own->incomplete)
                           : NULL;
}

static const char *difference_in(struct th_arena *arena, const char *what, const char *old,
                                 const char *new, const char *remedy) {
    if (th_same_text(old, new))
        return NULL;
    return th_format(arena, "its %s is %s in the old result and %s in the new; %s", what,
                     old && *old ? old : "not given", new &&*new ? new : "not given", remedy);
}

static const char *kind_obstacle(struct th_arena *arena, const struct th_diff_figure *old,
                                 const struct th_diff_figure *new) {
    const char *found = difference_in(arena, "source", th_origin_name(old->figure->source),
                                      th_origin_name(new->figure->source),
                                      "measure both on one machine, with the same --translate")
                            ?: difference_in(arena, "unit", old->figure->unit, new->figure->unit,
                                             "measure both with one release of tallyho");
    if (found || th_is_present(old->period) == th_is_present(new->period))
        return found;
    return th_format(arena,
                     "its sources differ: the %s result has it from samples, and the other counted "
                     "it; measure both in the same way",
                     side_names[th_is_present(old->period) ? OLD : NEW]);
}

/* The translator's memory is measured, so a peak that has a doubt is the program's own. */
static bool has_translation_in_it(const struct th_figure *figure) {
    return figure->under_translation &&
           !(strcmp(figure->name, "max-rss") == 0 && th_is_present(figure->doubt));
}

static const char *translation_obstacle(const struct th_figure *old, const struct th_figure *new) {
#define TRANSLATION_IN_IT                                                                          \
    " it under translation, whose own cost can hide or fake a change; measure with `tallyho stat " \
    "-r N`, `tallyho bench` or `--translate never`"
    if (has_translation_in_it(old))
        return has_translation_in_it(new) ? "both results have" TRANSLATION_IN_IT
                                          : "the old result has" TRANSLATION_IN_IT;
    return has_translation_in_it(new) ? "the new result has" TRANSLATION_IN_IT : NULL;
}

/* A metric has no note of its own, so it goes by the cycles beside it. `part` may be NULL. */
static bool rests_on_fixed_rate(const struct th_figure *figure, const struct th_part *part) {
    if (figure->source != ORIGIN_ESTIMATED || figure->note || !part)
        return th_is_fixed_rate_estimate(figure);
    const struct th_diff_figure *cycles =
        th_find_figure(part->counts, "cycles") ?: th_find_figure(part->counts, "cycles:u");
    return cycles && th_is_fixed_rate_estimate(cycles->figure);
}

static const char *estimate_obstacle(const struct comparing *comparing, const struct th_figure *old,
                                     const struct th_figure *new) {
    bool in_old = rests_on_fixed_rate(old, comparing->parts.in[OLD]);
    if (in_old == rests_on_fixed_rate(new, comparing->parts.in[NEW]))
        return NULL;
    return th_format(comparing->arena,
                     "the %s result is from a release that estimated cycles in another way, as "
                     "CPU time at a fixed rate; measure it again",
                     side_names[in_old ? OLD : NEW]);
}

static const char *model_obstacle(struct th_arena *arena, const struct th_cache_model *old,
                                  const struct th_cache_model *new) {
    if (th_same_text(th_model_key(arena, old), th_model_key(arena, new)))
        return NULL;
    return th_format(arena,
                     "the cache models differ: %s in the old result and %s in the new; measure "
                     "both with the same --cache-model, events and release of tallyho",
                     old ? old->geometry : "not given", new ? new->geometry : "not given");
}

static const char *core_words(struct th_arena *arena, const struct th_cache_model *model) {
    if (!model || !model->core)
        return "none";
    return th_format(arena, "%s with memory %.0f cycles away", model->core->name,
                     th_real_of(model->core->memory_latency));
}

static const char *core_obstacle(struct th_arena *arena, const struct th_cache_model *old,
                                 const struct th_cache_model *new) {
    if (th_same_text(th_core_key(arena, old), th_core_key(arena, new)))
        return NULL;
    return th_format(arena,
                     "the modelled cores differ: %s in the old result and %s in the new; measure "
                     "both with the same --core and release of tallyho",
                     core_words(arena, old), core_words(arena, new));
}

static const char *clock_obstacle(struct th_arena *arena, double old_hz, double new_hz) {
    if (!th_clocks_differ(old_hz, new_hz))
        return NULL;
    return th_format(arena,
                     "its units differ: the clock ticks at %.4g MHz in the old result and at %.4g "
                     "MHz in the new; use wall-time",
                     old_hz / 1e6, new_hz / 1e6);
}

static void put_toggles(const void *subject, FILE *stream) {
    const struct th_result *result = subject;
    struct th_texts toggles = result->profile ? result->profile->toggles : (struct th_texts){0};
    FOR_EACH (toggle, toggles)
        fprintf(stream, "%s\"%s\"", toggle == toggles.at ? "inside " : ", ", *toggle);
    fputs(toggles.count == 0 ? "everywhere" : "", stream);
}

static const char *toggle_obstacle(struct th_arena *arena, const struct th_result *old,
                                   const struct th_result *new) {
    const char *before = th_printed(arena, put_toggles, old);
    const char *after = th_printed(arena, put_toggles, new);
    if (th_same_text(before, after))
        return NULL;
    return th_format(arena,
                     "the old result counts %s, and the new one %s; give both the same --toggle",
                     before, after);
}

static const char *obstacle_to(const struct comparing *comparing, const struct th_diff_figure *old,
                               const struct th_diff_figure *new) {
    struct th_arena *arena = comparing->arena;
    const char *event = old->figure->name;
    const char *found = own_obstacle(arena, old, OLD) ?: own_obstacle(arena, new, NEW);
    found = found ?: kind_obstacle(arena, old, new);
    found = found ?: translation_obstacle(old->figure, new->figure);
    found = found ?: estimate_obstacle(comparing, old->figure, new->figure);
    if (th_origin_is_translator(old->figure->source) || old->figure->source == ORIGIN_NONE)
        found = found ?: comparing->toggle_obstacle;
    if (th_uses_cache_model(event, old->figure->source))
        found = found ?: comparing->model_obstacle;
    if (th_uses_core_model(event, old->figure->source))
        found = found ?: comparing->core_obstacle;
    return found ?: strcmp(event, "ticks") == 0 ? comparing->clock_obstacle : NULL;
}

/* These give words that follow "the old run", or NULL. */
static const char *bad_ending(struct th_arena *arena, const char *signal, struct th_number status) {
    if (signal)
        return th_format(arena, "was killed by %s", signal);
    return th_whole_of(status) > 0
               ? th_format(arena, "failed, with exit status %" PRIu64, th_whole_of(status))
               : NULL;
}

static const char *bad_run(struct th_arena *arena, struct th_runs runs) {
    const char *found = NULL;
    FOR_EACH (run, runs)
        found = found ?: bad_ending(arena, run->signal, run->exit_status);
    return found;
}

static const char *failure_of(struct th_arena *arena, const struct th_result *result) {
    const char *found = result->interrupted
                            ? "was interrupted"
                            : bad_ending(arena, result->signal, result->exit_status);
    if (result->ranks && result->ranks->missing.count > 0)
        found = found ?: "lacks some of its ranks";
    FOR_EACH (benchmark, result->benchmarks)
        found = found
                    ?: bad_ending(arena, benchmark->signal, benchmark->exit_status)
                       ?: bad_run(arena, benchmark->runs);
    return found ?: bad_run(arena, result->runs);
}

/* ---- Notes ---- */

/* NULL is not known, and differs from nothing. */
static void note_difference(struct th_diff *diff, const char *what, const char *old,
                            const char *new) {
    if (old && new &&strcmp(old, new) != 0)
        th_diff_note(diff, "%s differ: %s in the old result, and %s in the new", what,
                     *old ? old : "none", *new ? new : "none");
}

static const char *aslr_of(const struct th_result *result) {
    return !result->aslr.is_set ? NULL : result->aslr.is_true ? "on" : "off";
}

static const char *ranks_of(struct th_arena *arena, const struct th_result *result) {
    return th_format(arena, "%" PRIu64, MAX(result->ranks ? result->ranks->count : 0, 1));
}

static void note_result(struct th_diff *diff, const struct th_result *result, enum th_side side) {
    const struct th_profile *profile = result->profile ?: &(struct th_profile){0};
    if (profile->period > 1)
        th_diff_note(diff, "a profile's figures are samples times the period; \"within noise\" is "
                           "a change that sampling alone could cause");
    if (th_whole_of(profile->lost) > 0 || th_whole_of(profile->throttled) > 0)
        th_diff_note(diff, "the %s profile lost samples, so its functions' figures are too low",
                     side_names[side]);
    FOR_EACH (warning, result->warnings)
        th_diff_note(diff, "the %s result warns: %s", side_names[side], *warning);
}

static void note_results(struct th_diff *diff, const struct th_result *old,
                         const struct th_result *new) {
    struct th_arena *arena = &diff->arena;
    if (old->machine && new->machine) {
        if (!old->repeatable || !new->repeatable || new->benchmarks.at || new->runs.at)
            note_difference(diff, "the CPUs", old->machine->cpu, new->machine->cpu);
        note_difference(diff, "the architectures", old->machine->architecture,
                        new->machine->architecture);
    }
    note_difference(diff, "the settings of address randomisation", aslr_of(old), aslr_of(new));
    note_difference(diff, "the numbers of ranks", ranks_of(arena, old), ranks_of(arena, new));
    note_difference(diff, "the conditions", th_conditions_text(arena, old->conditions),
                    th_conditions_text(arena, new->conditions));
    th_diff_note_setups(diff, old, new);
    note_result(diff, old, OLD);
    note_result(diff, new, NEW);
    th_diff_note_fit(diff, old, "old");
    th_diff_note_fit(diff, new, "new");
}

/* What ran, whatever its label; or NULL. */
static const char *command_of(struct th_arena *arena, const struct th_subject *subject) {
    struct th_benchmark plain = subject->own;
    plain.label = NULL;
    return plain.command.at || plain.function || plain.parameters.at
               ? th_benchmark_name(arena, &plain)
               : NULL;
}

static void note_scaling(struct th_diff *diff, const struct th_figure *figure, enum th_side side) {
    if (th_coverage_of(figure) < 1)
        th_diff_note(diff,
                     "%s is scaled up from part of the time in the %s result, so it is an "
                     "estimate; ask for fewer events, or use `tallyho bench`",
                     figure->name, side_names[side]);
}

/* ---- Rows ---- */

static void set_comparison(struct th_arena *arena, struct th_diff_row *row,
                           const struct th_ratio_test *test, const struct th_figure *figure) {
    if (TH_NEW(arena, row->comparison))
        *row->comparison = th_comparison_of(test, figure);
}

static void compare_samples(const struct comparing *comparing, struct th_diff_row *row,
                            const struct th_diff_figure *old, const struct th_diff_figure *new) {
    struct th_sampled_amount before = {th_real_of(old->samples), th_real_of(old->period)};
    struct th_sampled_amount after = {th_real_of(new->samples), th_real_of(new->period)};
    if (MIN(before.period, after.period) < 1 || MAX(before.period, after.period) <= 1)
        return;
    struct th_ratio_test test = th_compare_sampled(before, after, comparing->sampled_functions);
    set_comparison(comparing->arena, row, &test, old->figure);
}

/* A function that one profile lacks had no samples there, which may be by chance. */
static void compare_with_none(const struct comparing *comparing, struct th_diff_row *row) {
    const struct th_profile *profile = th_profile_of(comparing->subjects.in[row->old ? NEW : OLD]);
    if (!profile || !th_same_text(profile->event, row->event))
        return;
    struct th_diff_figure none = th_sampled_figure(comparing->arena, profile, 0);
    if (!obstacle_to(comparing, row->old ?: &none, row->new ?: &none))
        compare_samples(comparing, row, row->old ?: &none, row->new ?: &none);
}

static void compare_figures(const struct comparing *comparing, struct th_diff_row *row) {
    if (row->event) {
        note_scaling(comparing->diff, row->old->figure, OLD);
        note_scaling(comparing->diff, row->new->figure, NEW);
    }
    if ((row->obstacle = obstacle_to(comparing, row->old, row->new)))
        return;
    long double old = th_value_of(row->old), new = th_value_of(row->new);
    row->difference = th_number(new - old);
    row->change_percent = old > 0   ? th_real((double)(100 * (new - old) / old))
                          : new > 0 ? NULL_NUMBER
                                    : th_real(0);
    compare_samples(comparing, row, row->old, row->new);
    struct th_ratio_test test;
    if (comparing->runs.old.count > 0 && comparing->runs.new.count > 0 &&
        th_runs_compare(&comparing->runs, row->old->figure, &test))
        set_comparison(comparing->arena, row, &test, row->old->figure);
}

/* What did not run counted 0, so the row keeps its obstacle or its difference. */
static void leave_out_side(struct th_diff_row *row, enum th_side side) {
    *(side == OLD ? &row->old : &row->new) = NULL;
    row->only_in = side_names[!side];
    row->unmatched = true;
    row->change_percent = NO_NUMBER;
}

/* `like` has what all rows of the part share. */
static void add_row(const struct comparing *comparing, const struct th_diff_row *like,
                    const struct th_diff_figure *old, const struct th_diff_figure *new,
                    bool is_metric) {
    struct th_diff_row *row = TH_ADD(comparing->arena, comparing->entry->rows);
    if (!row)
        return;
    *row = *like;
    row->old = old;
    row->new = new;
    *(is_metric ? &row->metric : &row->event) = (old ?: new)->figure->name;
    if (old && new) {
        compare_figures(comparing, row);
        for (enum th_side side = OLD; side < SIDES; side++)
            if (comparing->parts.in[side]->did_not_run)
                leave_out_side(row, side);
        return;
    }
    row->only_in = side_names[old ? OLD : NEW];
    if (row->unmatched && !own_obstacle(comparing->arena, old ?: new, old ? OLD : NEW))
        row->difference = th_number(th_value_of(new) - th_value_of(old));
    if (row->kind == PART_FUNCTION)
        compare_with_none(comparing, row);
}

static void add_rows(const struct comparing *comparing, const struct th_diff_row *like,
                     struct th_diff_figures old, struct th_diff_figures new, bool are_metrics) {
    FOR_EACH (figure, old)
        add_row(comparing, like, figure, th_find_figure(new, figure->figure->name), are_metrics);
    FOR_EACH (figure, new)
        if (!th_find_figure(old, figure->figure->name))
            add_row(comparing, like, NULL, figure, are_metrics);
}

static void add_part(const struct comparing *comparing) {
    static const struct th_part none = {0};
    const struct th_part *old = comparing->parts.in[OLD], *new = comparing->parts.in[NEW];
    const struct th_part *part = new ?: old;
    struct th_diff_row like = {.kind = part->kind,
                               .kind_name = kind_names[part->kind],
                               .name = part->name,
                               .module = part->module,
                               .function = part->function,
                               .file = part->file,
                               .text = part->text,
                               .old_line = (old ?: &none)->line,
                               .new_line = (new ?: &none)->line,
                               .unmatched = !old || !new,
                               .part = comparing->part_number};
    if (old && new && part->kind != PART_LINE && !th_same_text(old->name, new->name)) {
        assert(part->kind >= PART_FUNCTION);
        like.name = th_function_stem(comparing->arena, new->name);
    }
    add_rows(comparing, &like, (old ?: &none)->counts, (new ?: &none)->counts, false);
    add_rows(comparing, &like, (old ?: &none)->metrics, (new ?: &none)->metrics, true);
}

/* ---- Subjects ---- */

static long double samples_of_part(const struct th_part *part) {
    return part && part->counts.count > 0 ? th_samples_of(part->counts.at) : 0;
}

struct ranked {
    struct th_diff_row row;
    long double moved, size;
    size_t place;
};

static int by_rank(const void *a, const void *b) {
    const struct ranked *x = a, *y = b;
    if (x->row.kind != PART_FUNCTION || y->row.kind != PART_FUNCTION)
        return th_compare(x->row.kind == PART_FUNCTION, y->row.kind == PART_FUNCTION)
                   ?: th_compare(x->place, y->place);
    return (x->moved < y->moved) - (x->moved > y->moved)
               ?: (x->size < y->size) - (x->size > y->size) ?: th_compare(x->place, y->place);
}

/* Puts the functions after all other rows: first those that changed, by how much; then those within
 * noise, by their size. */
static void rank_functions(struct th_diff_subject *entry) {
    size_t first = 0;
    while (first < entry->rows.count && entry->rows.at[first].kind != PART_FUNCTION)
        first++;
    size_t count = entry->rows.count - first;
    struct ranked *ranked = th_needed(calloc(count + 1, sizeof *ranked));
    if (!ranked)
        return;
    for (size_t i = 0; i < count; i++) {
        const struct th_diff_row *row = &entry->rows.at[first + i];
        long double old = th_value_of(row->old), new = th_value_of(row->new);
        ranked[i] =
            (struct ranked){*row, th_is_within_noise(row) ? 0 : fabsl(new - old), old + new, i};
    }
    qsort(ranked, count, sizeof *ranked, by_rank);
    for (size_t i = 0; i < count; i++)
        entry->rows.at[first + i] = ranked[i].row;
    free(ranked);
}

/* The events of the total share one risk of a false alarm, and those of the regions another. */
static void add_parts(struct comparing *comparing, struct th_part_pairs pairs,
                      const struct th_benchmark *old, const struct th_benchmark *new) {
    struct th_runs_by_region before = th_runs_by_region(old->runs);
    struct th_runs_by_region after = th_runs_by_region(new->runs);
    size_t in_total = th_varying_figures(new->statistics), in_all = in_total;
    FOR_EACH (region, new->regions)
        in_all += th_varying_figures(region->statistics);
    comparing->sampled_functions = 0;
    FOR_EACH (pair, pairs)
        comparing->sampled_functions +=
            samples_of_part(pair->in[OLD]) + samples_of_part(pair->in[NEW]) >=
            FEWEST_TELLING_SAMPLES;
    FOR_EACH (pair, pairs) {
        const struct th_part *part = pair->in[NEW] ?: pair->in[OLD];
        comparing->parts = *pair;
        comparing->part_number++;
        comparing->runs = (struct th_runs_pair){0};
        if (part->kind == PART_TOTAL)
            comparing->runs = (struct th_runs_pair){old->runs, new->runs, false, in_total};
        else if (part->kind == PART_REGION)
            comparing->runs =
                (struct th_runs_pair){th_runs_of_region(&before, part->name),
                                      th_runs_of_region(&after, part->name), false, in_all};
        add_part(comparing);
    }
    th_runs_by_region_free(&before);
    th_runs_by_region_free(&after);
}

static int add_subject(struct comparing *comparing) {
    static const struct th_benchmark none = {0};
    struct th_arena *arena = comparing->arena, scratch = {0};
    const struct th_subject *old = comparing->subjects.in[OLD], *new = comparing->subjects.in[NEW];
    struct th_diff_subject *entry = comparing->entry = TH_ADD(arena, comparing->diff->subjects);
    if (!entry)
        return th_shortage_check();
    entry->old = old ? th_benchmark_name(arena, &old->own) : NULL;
    entry->new = new ? th_benchmark_name(arena, &new->own) : NULL;
    entry->benchmark = (old && !old->result) || (new && !new->result);
    if (old && new)
        note_difference(comparing->diff, "the commands", command_of(arena, old),
                        command_of(arena, new));
    bool are_exact = th_are_exact(&comparing->subjects);
    struct th_part_pairs pairs = th_match_parts(arena, &scratch, &comparing->subjects, !are_exact);
    int status = are_exact ? th_match_exact_parts(arena, &scratch, &comparing->subjects, &pairs,
                                                  &entry->exact_events)
                           : 0;
    if (status == 0)
        add_parts(comparing, pairs, old ? &old->own : &none, new ? &new->own : &none);
    th_arena_free(&scratch);
    if (!are_exact)
        rank_functions(entry);
    th_diff_find_cause(entry);
    return status;
}

static struct th_diff_side *side_of(struct th_arena *arena, const struct th_result *result,
                                    const char *path, enum th_side side) {
    const char *failure = failure_of(arena, result);
    struct th_diff_side *made;
    if (!TH_NEW(arena, made))
        return NULL;
    made->path = th_text(arena, path);
    made->failure = failure ? th_format(arena, "the %s run %s", side_names[side], failure) : NULL;
    return made;
}

int th_diff_make(const struct th_result *old, const char *old_path, const struct th_result *new,
                 const char *new_path, struct th_diff *diff) {
    *diff = (struct th_diff){.tallyho_diff = DIFF_VERSION};
    struct th_arena *arena = &diff->arena;
    struct comparing comparing = {
        .diff = diff,
        .arena = arena,
        .model_obstacle = model_obstacle(arena, old->cache_model, new->cache_model),
        .core_obstacle = core_obstacle(arena, old->cache_model, new->cache_model),
        .toggle_obstacle = toggle_obstacle(arena, old, new),
        .clock_obstacle = clock_obstacle(arena, th_result_clock_hz(old), th_result_clock_hz(new))};
    diff->old = side_of(arena, old, old_path, OLD);
    diff->new = side_of(arena, new, new_path, NEW);
    TH_RESERVE(arena, diff->notes, 0);
    note_results(diff, old, new);
    struct th_subject_pairs pairs = th_match_subjects(arena, old, new);
    int status = 0;
    FOR_EACH (pair, pairs) {
        comparing.subjects = *pair;
        status = status ?: add_subject(&comparing);
    }
    return status ?: th_shortage_check();
}

bool th_diff_needs(const struct th_shape *shape, const struct th_field *field) {
    return shape != &th_region_shape || field->offset == offsetof(struct th_region, counts) ||
           field->offset == offsetof(struct th_region, statistics);
}
