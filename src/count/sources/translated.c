/* The source that counts exactly, and models, by translating the program. */
#include "base/error.h"
#include "count/sources/definitions.h"
#include "count/sources/hold.h"
#include "count/sources/source.h"
#include "machine/clock.h"

#include <stdlib.h>
#include <string.h>

struct translated {
    struct th_source base;
    struct th_layout *layout;
    struct tr_command *command; /* or NULL */
    struct th_command *target;  /* or NULL */
    pid_t sibling;              /* or 0. Without either, it counts the calling thread */
    struct th_hold hold;
    size_t first_word, word_count;
    struct tr_sum sums[MAX_EVENTS + PRECISION_WORDS + HEAP_WORDS]; /* of each word */
    const struct th_core_speed *speed; /* NULL unless it has words of cost */
    uint64_t loop_turns[TR_STRIPES], tightest_turns, reads;
    const struct th_definition *definitions[MAX_EVENTS]; /* of each event, or NULL */
    bool was_behind; /* a reading found a model behind its thread */
};

/* An event that the engine was once asked for slows all later code, so this asks for the least. */
static int try_translating(struct translated *source) {
    struct tr_settings least = {.wanted = TR_BIT(TR_INSTRUCTIONS)};
    return th_translator_has_run() ? 0 : th_hold_take(&source->hold, &least, false);
}

static struct tr_sibling ask_about(pid_t id) {
    struct tr_sibling sibling = {.id = id};
    tr_ask(TR_READ_SIBLING, (uintptr_t)&sibling);
    return sibling;
}

static int fail_without(pid_t sibling) {
    return FAIL(ESRCH, "thread %d has ended, or runs without translation", sibling);
}

/* The command's counters and models are there already, so this changes no translated code. */
static int find_sibling(struct translated *source, pid_t id, tr_event_set wanted) {
    struct tr_sibling sibling = ask_about(id);
    if (wanted & ~sibling.wanted)
        return FAIL(EOPNOTSUPP, "this process was not started under translation for these events");
    source->sibling = id;
    return sibling.is_found ? 0 : fail_without(id);
}

/* Fails with -EOPNOTSUPP if the target cannot be translated. */
static int begin(struct translated *source, const struct th_plan *plan,
                 struct tr_settings *settings) {
    const struct th_target *target = &plan->target;
    if (target->is_sibling)
        return find_sibling(source, target->pid, settings->wanted & TR_ALL_EVENTS);
    if (th_target_is_task(target->kind))
        return FAIL(EOPNOTSUPP, "translation counts other tasks only under `tallyho pmu`");
    if (target->kind == TARGET_THREAD && target->is_only_asked_about)
        return try_translating(source);
    if (target->kind == TARGET_THREAD)
        return th_hold_take(&source->hold, settings, plan->model.is_chosen);
    const char *obstacle =
        target->kind == TARGET_COMMAND
            ? th_translator_prepare(&source->command, settings, target->pid, target->program)
            : "a process that is already running cannot be translated; start it under `tallyho "
              "stat`";
    return obstacle ? FAIL(EOPNOTSUPP, "%s", obstacle) : 0;
}

/* Leaves out the heap events that the target cannot have, and says why. */
static void drop_heap_events(const struct translated *source, struct th_plan *plan,
                             const struct th_definition **definitions) {
    const char *obstacle = source->sibling ? "a thread's peak-heap can be read only by that thread"
                                           : th_hold_heap_obstacle(&source->hold);
    tr_event_set dropped = source->sibling ? TR_BIT(TR_PEAK_HEAP) : TR_HEAP_EVENTS;
    for (size_t i = 0; obstacle && i < plan->layout->event_count; i++) {
        if (definitions[i] && definitions[i]->sum.plus & dropped) {
            definitions[i] = NULL;
            snprintf(plan->translator_note, sizeof plan->translator_note, "%s", obstacle);
        }
    }
}

/* A command's level stays at 0, so that any difference has its peak so far. */
static uint16_t claim_word(struct translated *source, struct th_layout *layout, struct tr_sum sum) {
    bool is_peak = sum.plus == TR_BIT(TR_PEAK_HEAP);
    if (is_peak && layout->heap != NO_WORD)
        return (uint16_t)layout->heap;
    uint16_t word = (uint16_t)layout->word_count;
    source->sums[source->word_count] = sum;
    source->word_count += is_peak ? HEAP_WORDS : 1;
    layout->word_count += is_peak ? HEAP_WORDS : 1;
    layout->heap = is_peak ? word : layout->heap;
    return word;
}

static void claim(struct translated *source, struct th_layout *layout,
                  const struct th_definition *const *definitions) {
    source->layout = layout;
    source->first_word = layout->word_count;
    for (size_t i = 0; i < layout->event_count; i++) {
        struct th_formula *formula = &layout->formulas[i];
        if (!definitions[i])
            continue;
        source->definitions[i] = definitions[i];
        formula->origin = (uint8_t)th_definition_origin(definitions[i]);
        th_definition_note(definitions[i], &layout->geometry, formula->note, sizeof formula->note);
        th_definition_note_run(definitions[i], NULL, formula->note, sizeof formula->note);
        formula->terms[0] =
            (struct th_term){claim_word(source, layout, definitions[i]->sum), NO_WORD, 1};
        formula->term_count = 1;
    }
}

/* The engine counts them apart anyway. */
static void claim_precisions(struct translated *source, struct th_layout *layout) {
    static const enum tr_event events[PRECISION_WORDS] = {[FLOPS_HALF] = TR_FLOPS_HALF,
                                                          [FLOPS_SINGLE] = TR_FLOPS_SINGLE,
                                                          [FLOPS_DOUBLE] = TR_FLOPS_DOUBLE};
    layout->precisions = layout->word_count;
    layout->word_count += PRECISION_WORDS;
    for (size_t i = 0; i < PRECISION_WORDS; i++)
        source->sums[source->word_count++] = (struct tr_sum){TR_BIT(events[i]), 0};
}

static bool wants_costs(const struct th_plan *plan) {
    bool is_timed = plan->target.is_timed;
    for (size_t i = 0; i < plan->layout->event_count; i++)
        is_timed |= th_span_of(&plan->events[i]) != SPAN_NONE;
    return is_timed && !plan->target.is_sibling;
}

static int open_translated(struct th_plan *plan, struct th_source **result) {
    const struct th_definition *definitions[MAX_EVENTS] = {0};
    struct tr_settings settings;
    for (size_t i = 0; i < plan->layout->event_count; i++)
        definitions[i] = th_definition_of(&plan->events[i]);
    if (plan->target.is_sibling) /* it has the command's model */
        plan->model = (struct th_model_choice){.geometry = ask_about(plan->target.pid).geometry,
                                               .is_chosen = true};
    int status = th_definitions_settle(definitions, MAX_EVENTS, &plan->model, &settings);
    for (size_t i = 0; i < plan->layout->event_count && settings.wanted & TR_CORE_EVENTS; i++)
        definitions[i] = definitions[i] ?: th_definition_beside_core(&plan->events[i]);
    settings.wanted |= wants_costs(plan) ? TR_WANTS_OVERHEAD : 0;
    bool is_translated = plan->target.kind == TARGET_THREAD && tr_own_context();
    if (status < 0 || !(settings.wanted & TR_ALL_EVENTS || (settings.wanted && is_translated)))
        return status;
    const struct th_core_speed *speed =
        settings.wanted & TR_WANTS_OVERHEAD ? th_core_speed() : NULL;
    struct translated *source = calloc(1, sizeof *source);
    if (!source)
        return FAIL_MEMORY();
    if ((status = begin(source, plan, &settings)) < 0) {
        snprintf(plan->translator_note, sizeof plan->translator_note, "%s", tallyho_error());
        free(source);
        return status == -EOPNOTSUPP ? 0 : status;
    }
    if ((source->target = plan->target.command))
        source->target->translation = source->command;
    plan->layout->geometry = settings.geometry;
    drop_heap_events(source, plan, definitions);
    claim(source, plan->layout, definitions);
    if (plan->target.kind == TARGET_THREAD && (settings.wanted & TR_BIT(TR_FLOPS_HALF)))
        claim_precisions(source, plan->layout);
    if ((source->speed = speed)) {
        plan->layout->timing.costs = (uint16_t)plan->layout->word_count;
        plan->layout->word_count += COST_WORDS;
    }
    *result = &source->base;
    return 0;
}

static void launch(struct th_source *base) {
    th_translator_launch(((struct translated *)base)->command);
}

/* A command's other figures are still good when some of it has run natively. The terms stay, for
 * partial counts. */
static void give_up_counts(struct th_layout *layout, const char *reason) {
    for (struct th_formula *at = layout->formulas; at < layout->formulas + layout->event_count;
         at++) {
        if (th_origin_is_translator(at->origin) || th_formula_is_partial(at)) {
            at->origin = ORIGIN_UNAVAILABLE;
            snprintf(at->note, sizeof at->note, "%s", reason);
        }
    }
}

/* The last reading's note stands, for the totals and for any intervals. */
static void update_notes(struct translated *source, const uint64_t totals[TR_EVENTS]) {
    struct th_layout *layout = source->layout;
    bool is_behind = th_translator_open_buffers(source->command) > 0;
    source->was_behind |= is_behind;
    const char *lag = !source->was_behind ? ""
                      : is_behind
                          ? "incomplete: it lacks the last few thousand accesses and branches "
                            "of a thread that was killed as it ran, or still runs; "
                          : "an interval's last few thousand accesses and branches may be "
                            "modelled in a later one; ";
    for (size_t i = 0; i < layout->event_count; i++) {
        struct th_formula *formula = &layout->formulas[i];
        if (!source->definitions[i] || formula->origin != ORIGIN_MODELLED)
            continue;
        char *rest = stpcpy(formula->note, lag);
        th_definition_note(source->definitions[i], &layout->geometry, rest,
                           sizeof formula->note - strlen(lag));
        th_definition_note_run(source->definitions[i], totals, formula->note, sizeof formula->note);
    }
}

/* The allocations of the other processes would be no guide to the whole, so they are not shown. */
static void note_heap(struct translated *source, const uint64_t totals[TR_EVENTS]) {
    uint64_t followed, allocated = totals[TR_ALLOCATED_BYTES];
    const char *loss = th_translator_heap(source->command, &followed);
    for (size_t i = 0; i < source->layout->event_count; i++) {
        struct th_formula *formula = &source->layout->formulas[i];
        tr_event_set parts = source->definitions[i] ? source->definitions[i]->sum.plus : 0;
        if (parts & TR_HEAP_EVENTS && loss) {
            formula->origin = ORIGIN_UNAVAILABLE;
            formula->term_count = 0;
            snprintf(formula->note, sizeof formula->note, "%s", loss);
        } else if (parts & TR_BIT(TR_PEAK_HEAP) && formula->origin != ORIGIN_UNAVAILABLE &&
                   followed < allocated && source->target && source->target->has_ended) {
            snprintf(formula->note, sizeof formula->note,
                     "incomplete: it lacks the last allocations, of %ju bytes in all, of a thread "
                     "that was killed as it ran, or still runs",
                     (uintmax_t)(allocated - followed));
        }
    }
}

/* A model's events are in the trace until the engine has replayed it, and hits and misses add up
 * only if they are of one moment. */
static __attribute__((noinline)) void read_at_once(struct translated *source, uint64_t *words) {
    uint64_t totals[TR_EVENTS] = {0};
    const char *loss = NULL;
    if (source->command)
        loss = th_translator_totals(source->command, totals);
    else
        tr_ask(TR_SNAPSHOT, (uintptr_t)totals);
    if (loss)
        give_up_counts(source->layout, loss);
    if (source->command) {
        update_notes(source, totals);
        note_heap(source, totals);
    }
    for (size_t i = 0; i < source->word_count; i++)
        words[i] = tr_sum_of(source->sums[i], totals);
}

static __attribute__((noinline)) int read_sibling(const struct translated *source,
                                                  uint64_t *words) {
    struct tr_sibling sibling = ask_about(source->sibling);
    for (size_t i = 0; i < source->word_count; i++)
        words[i] = tr_sum_of(source->sums[i], sibling.totals);
    return sibling.is_found ? 0 : fail_without(source->sibling);
}

/* Only a loop that runs for most of a stretch can hold it up, so each stretch adds its busiest. */
static uint64_t count_tightest_turns(struct translated *source, const struct tr_cost *cost) {
    int64_t most = 0;
    for (size_t i = 0; i < TR_STRIPES; i++) {
        most = MAX(most, (int64_t)(cost->loop_turns[i] - source->loop_turns[i]));
        source->loop_turns[i] = cost->loop_turns[i];
    }
    return source->tightest_turns += (uint64_t)most;
}

/* Where in a read each clock is taken is not known, so each adds to the doubt. */
static __attribute__((noinline)) void
read_costs(struct translated *source, const struct tr_context *context, uint64_t *costs) {
    const double start_ns = 1.5e6, read_ns = context ? 200 : 0;
    const struct th_core_speed *speed = source->speed;
    const struct th_cost_rates rates = th_cost_rates(speed);
    struct tr_cost cost = {0};
    if (context)
        tr_add_own_cost(context, &cost);
    else if (!th_translator_cost(source->command, &cost))
        cost.stalled_ticks = (uint64_t)INT64_MAX / 4;
    double ns[COST_WORDS] = {
        [COST_COUNTING] = (double)cost.updates * rates.update_ns,
        [COST_ADDED_CODE] = (double)cost.operations * rates.operation_ns,
        [COST_LOOPS] = (double)count_tightest_turns(source, &cost) * rates.loop_turn_ns,
        [COST_ENGINE] = (double)cost.engine_ticks / speed->counter_ghz,
        [COST_STALLED] =
            (double)cost.stalled_ticks / speed->counter_ghz + (double)++source->reads * read_ns,
        [COST_STARTS] = context ? 0 : (double)cost.processes * start_ns,
    };
    for (size_t i = 0; i < COST_WORDS; i++)
        costs[i] = (uint64_t)MIN(ns[i], 0x1p63);
}

static void read_plain(const struct translated *source, const struct tr_context *context,
                       uint64_t *words) {
    for (size_t i = 0; i < source->word_count; i++) {
        uint64_t total = 0;
        for (tr_event_set parts = source->sums[i].plus; parts; parts &= parts - 1)
            total += tr_own_total(context, tr_first_event(parts));
        for (tr_event_set parts = source->sums[i].minus; parts; parts &= parts - 1)
            total -= tr_plain_total(context, tr_first_event(parts));
        words[i] = total;
    }
}

static __attribute__((noinline)) void read_gauge(struct translated *source, uint64_t *words) {
    tr_ask(TR_READ_HEAP, (uintptr_t)&source->hold.heap);
    words[HEAP_HIGH] = source->hold.heap.high;
    words[HEAP_LEVEL] = source->hold.heap.level;
}

static int read_translated(struct th_source *base, uint64_t *words) {
    struct translated *source = (struct translated *)base;
    words += source->first_word;
    const struct tr_context *context = th_hold_context_to_read(&source->hold);
    if (!context && source->sibling)
        return read_sibling(source, words);
    if (!context && !source->command)
        return FAIL(ENODATA, "cannot read the counters: %s", th_translator_own_loss());
    if (source->command || source->hold.modelled)
        read_at_once(source, words);
    else
        read_plain(source, context, words);
    if (source->layout->heap != NO_WORD && !source->command)
        read_gauge(source, words - source->first_word + source->layout->heap);
    if (source->speed)
        read_costs(source, source->command ? NULL : context, words + source->word_count);
    return 0;
}

static int after_fork(struct th_source *base, bool resume) {
    if (!resume)
        ((struct translated *)base)->hold.epoch = 0;
    return 0;
}

static void close_translated(struct th_source *base) {
    struct translated *source = (struct translated *)base;
    if (source->target)
        source->target->translation = NULL;
    if (source->command)
        th_translator_close(source->command);
    else
        th_hold_release(&source->hold);
}

const struct th_source_type th_translated_source = {
    .name = "translator",
    .open = open_translated,
    .launch = launch,
    .read = read_translated,
    .after_fork = after_fork,
    .close = close_translated,
};
