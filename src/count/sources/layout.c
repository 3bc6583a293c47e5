#include "count/sources/layout.h"

#include <math.h>
#include <string.h>
#include <tallyho.h>

/* ---- Native time ----
 * The engine's time is measured. That of the code which it adds cannot be, since the core runs it
 * beside the program's own: it is free while the program waits for memory or for a result, and
 * costs in full when the program fills the core. So it is estimated from counts, with a doubt that
 * spans both cases. `./dev bench truth` holds the outcome against native runs. */

struct estimate {
    double ns, doubt_ns;
};

static double word(const uint64_t *words, uint16_t index) {
    return index == NO_WORD || words[index] > INT64_MAX ? 0 : (double)words[index];
}

/* One sample says little of a stretch that is much shorter than a tick, and a run that no sample
 * found in user mode was still there for a while. */
static double user_share(const struct th_timing *timing, const uint64_t *words) {
    double half_tick = timing->tick_ns / 2.0, system = word(words, timing->system);
    if (system <= 0 || word(words, timing->cpu) < half_tick)
        return 1;
    double user = MAX(word(words, timing->user), half_tick);
    return user / (user + system);
}

/* Reading the clocks is mostly the kernel's work, so the samples may have left it out already. */
static double estimate_span(const struct th_timing *timing, const uint64_t *words,
                            enum th_span span) {
    double cpu = word(words, timing->cpu), net = MAX(cpu - word(words, timing->reading), 0);
    double user = MIN(cpu * user_share(timing, words), net);
    return span == SPAN_USER ? user : span == SPAN_KERNEL ? net - user : net;
}

/* The standard error of either mode's time, from the samples that split them. */
static double doubt_of_split(const struct th_timing *timing, const uint64_t *words) {
    double share = user_share(timing, words);
    return sqrt(share * (1 - share) * word(words, timing->cpu) * timing->tick_ns);
}

/* Up to a third of the engine's time is the kernel's, which faults in pages and masks signals. */
static struct estimate cost_of_engine(const double *costs, enum th_span span, double kernel_ns) {
    double engine = costs[COST_ENGINE], stalled = costs[COST_STALLED], starts = costs[COST_STARTS];
    double in_kernel = MIN(engine / 3, kernel_ns);
    switch (span) {
    case SPAN_USER:
        return (struct estimate){engine - in_kernel, 0.3 * engine + 0.5 * stalled};
    case SPAN_KERNEL:
        return (struct estimate){in_kernel + starts, 0.3 * engine + starts};
    default:
        return (struct estimate){engine + starts, 0.2 * engine + 0.5 * stalled + 0.5 * starts};
    }
}

/* A loop cannot turn faster than its counter can be updated. That most likely held it up if it took
 * about that long, but it may also have done so for a part of the time. */
static struct estimate cost_of_added_code(const double *costs, double running_ns) {
    double counting = costs[COST_COUNTING], added = costs[COST_ADDED_CODE];
    double loops = MIN(costs[COST_LOOPS], running_ns),
           tight = running_ns > 0 ? loops / running_ns : 0;
    double waiting = 0.45 * loops * tight * tight * tight;
    double doubt = hypot(hypot(0.5 * counting, 0.75 * added), 0.7 * loops);
    return (struct estimate){MIN(0.25 * counting + added + waiting, 0.8 * running_ns), doubt};
}

/* Threads run their added code side by side, but may well take turns in the engine. Time off the
 * CPU may be sleep, which owes us nothing, or a wait for a busy machine, which grows with our cost.
 */
static struct estimate as_elapsed(struct estimate own, double engine_ns, double wall_per_cpu) {
    if (wall_per_cpu >= 1)
        return (struct estimate){own.ns, own.doubt_ns + own.ns * (wall_per_cpu - 1)};
    return (struct estimate){own.ns * wall_per_cpu,
                             own.doubt_ns * wall_per_cpu + engine_ns * (1 - wall_per_cpu) / 2};
}

static struct estimate own_cost(const struct th_timing *timing, const uint64_t *words,
                                enum th_span span, double total_ns) {
    double costs[COST_WORDS];
    for (size_t i = 0; i < COST_WORDS; i++)
        costs[i] = word(words, (uint16_t)(timing->costs + i));
    double kernel_ns =
        timing->system == NO_WORD ? INFINITY : estimate_span(timing, words, SPAN_KERNEL);
    struct estimate engine = cost_of_engine(costs, span, kernel_ns);
    if (span == SPAN_KERNEL)
        return engine;
    bool has_cpu_time = span == SPAN_WALL && timing->cpu != NO_WORD;
    double busy_ns = has_cpu_time ? word(words, timing->cpu) : total_ns;
    struct estimate added = cost_of_added_code(costs, MAX(busy_ns - engine.ns, 0));
    struct estimate own = {engine.ns + added.ns, hypot(engine.doubt_ns, added.doubt_ns)};
    return has_cpu_time && busy_ns > 0 ? as_elapsed(own, engine.ns, total_ns / busy_ns) : own;
}

static uint64_t whole(double amount) {
    return amount < 0x1p63 ? (uint64_t)amount : INT64_MAX;
}

void th_native_time_apply(const struct th_timing *timing, const uint64_t *difference,
                          enum th_span span, double per_ns, struct th_count *count) {
    if (count->origin == ORIGIN_ESTIMATED) {
        count->value = whole(estimate_span(timing, difference, span) * per_ns);
        /* Starting and ending a process are then most of its time, and the kernel's. */
        if (timing->is_command && span != SPAN_CPU &&
            word(difference, timing->cpu) < timing->tick_ns)
            count->doubt = whole(word(difference, timing->cpu) * per_ns);
    }
    if (timing->costs == NO_WORD || per_ns <= 0)
        return;
    double total_ns = (double)count->value / per_ns;
    struct estimate own = own_cost(timing, difference, span, total_ns);
    uint64_t cost = whole(MIN(own.ns, 0.99 * total_ns) * per_ns);
    if (count->origin == ORIGIN_ESTIMATED && span != SPAN_CPU)
        own.doubt_ns = hypot(own.doubt_ns, doubt_of_split(timing, difference));
    count->has_own_cost = true;
    count->doubt += whole(own.doubt_ns * per_ns);
    if (count->origin == ORIGIN_ESTIMATED || count->origin == ORIGIN_HARDWARE)
        count->value -= cost;
    else
        count->own_cost = cost;
}

/* The engine counts its own faults only for a whole process. In a stretch of one, they go with the
 * time that it spends on starting and on translating. */
static uint64_t doubt_of_faults(const struct th_timing *timing, const uint64_t *difference) {
    const double starting_ns_per_fault = 2500, engine_ns_per_fault = 25000;
    if (timing->costs == NO_WORD)
        return 0;
    return whole(word(difference, (uint16_t)(timing->costs + COST_STARTS)) / starting_ns_per_fault +
                 word(difference, (uint16_t)(timing->costs + COST_ENGINE)) / engine_ns_per_fault);
}

/* ---- Layouts ---- */

size_t th_layout_size(size_t event_count) {
    return sizeof(struct th_layout) + event_count * sizeof(struct th_formula);
}

static bool formula_is_sound(const struct th_formula *formula, uint32_t word_count) {
    if (!memchr(formula->name, 0, sizeof formula->name) ||
        !memchr(formula->note, 0, sizeof formula->note) || formula->origin > ORIGIN_UNAVAILABLE ||
        formula->zero_note_bytes > strlen(formula->note) || formula->unit > UNIT_BYTES ||
        formula->term_count > MAX_TERMS || formula->span > SPAN_KERNEL ||
        !(formula->per_ns >= 0 && formula->per_ns < 1e3))
        return false;
    for (const struct th_term *term = formula->terms; term < formula->terms + formula->term_count;
         term++)
        if (term->word >= word_count ||
            (term->times != NO_WORD && term->times + (uint32_t)TIME_WORDS > word_count))
            return false;
    return true;
}

bool th_layout_is_sound(const struct th_layout *layout) {
    for (size_t i = 0; i < layout->event_count; i++)
        if (!formula_is_sound(&layout->formulas[i], layout->word_count))
            return false;
    const struct th_timing *timing = &layout->timing;
    const uint16_t times[] = {timing->cpu, timing->user, timing->system, timing->reading};
    for (size_t i = 0; i < LENGTH(times); i++)
        if (times[i] != NO_WORD && times[i] >= layout->word_count)
            return false;
    return layout->word_count < NO_WORD &&
           (layout->heap == NO_WORD || (uint64_t)layout->heap + HEAP_WORDS <= layout->word_count) &&
           (layout->precisions == NO_WORD ||
            (uint64_t)layout->precisions + PRECISION_WORDS <= layout->word_count) &&
           (timing->costs == NO_WORD || timing->costs + (uint32_t)COST_WORDS <= layout->word_count);
}

/* Each term is scaled by its own times. The count takes those of the term that counted least. */
static __int128_t sum_scaled(const struct th_formula *formula, const uint64_t *words,
                             struct th_count *count) {
    __int128_t sum = 0;
    for (size_t i = 0; i < formula->term_count; i++) {
        const struct th_term *term = &formula->terms[i];
        uint64_t value = words[term->word];
        if (term->times != NO_WORD) {
            uint64_t running = words[term->times + TIME_RUNNING];
            uint64_t missed = words[term->times + TIME_MISSED];
            if (missed && running)
                value = th_scale(value, running + missed, running);
            if (i == 0 || missed > count->enabled_ns - count->running_ns || (missed && !running)) {
                count->running_ns = running;
                count->enabled_ns = running + missed;
            }
            if (missed && !running)
                break;
        }
        sum += (__int128_t)value * term->weight;
    }
    return sum;
}

/* On a hybrid CPU each PMU misses the time spent on the other kinds of core, so the raw counts add
 * up to the whole. Only time that none of them covers is scaled for. */
static __int128_t sum_pooled(const struct th_formula *formula, const uint64_t *words,
                             struct th_count *count) {
    __int128_t sum = 0;
    double covered = 0;
    for (size_t i = 0; i < formula->term_count; i++) {
        const struct th_term *term = &formula->terms[i];
        sum += (__int128_t)words[term->word] * term->weight;
        bool is_new_group = term->times != NO_WORD;
        for (size_t j = 0; j < i; j++)
            is_new_group &= formula->terms[j].times != term->times;
        if (!is_new_group)
            continue;
        uint64_t running = words[term->times + TIME_RUNNING];
        uint64_t enabled = running + words[term->times + TIME_MISSED];
        covered += enabled ? (double)running / (double)enabled : 1;
        count->enabled_ns = MAX(count->enabled_ns, enabled);
    }
    /* The PMUs are read one after another, so their shares never add up to exactly 1. */
    bool is_whole = covered > 0.995;
    count->running_ns =
        is_whole ? count->enabled_ns : (uint64_t)((double)count->enabled_ns * covered);
    if (is_whole || sum <= 0 || !count->running_ns)
        return sum;
    return th_scale((uint64_t)MIN(sum, (__int128_t)UINT64_MAX), count->enabled_ns,
                    count->running_ns);
}

struct th_count th_layout_count(const struct th_layout *layout, size_t index,
                                const uint64_t *difference) {
    const struct th_formula *formula = &layout->formulas[index];
    struct th_count count = {
        .name = formula->name,
        .note = formula->note,
        .origin = formula->origin,
        .unit = formula->unit,
        .is_partial = th_formula_is_partial(formula),
        .is_under_translation =
            layout->is_under_translation && th_origin_feels_translation(formula->origin),
        .is_level = formula->term_count > 0 && th_word_is_peak(layout, formula->terms[0].word),
    };
    __int128_t sum = formula->is_pooled ? sum_pooled(formula, difference, &count)
                                        : sum_scaled(formula, difference, &count);
    if (count.enabled_ns && !count.running_ns) {
        count.origin = ORIGIN_UNAVAILABLE;
        count.note = "it never had a turn on the hardware counters; ask for fewer events at once, "
                     "or measure for longer";
        return count;
    }
    /* Hits are accesses less misses, and the two are not read at the very same moment. */
    sum = MAX(sum, 0);
    /* The translator's counters are ahead for moments, so a later reading can be the lower. */
    if (th_origin_is_translator(formula->origin) && sum > INT64_MAX)
        sum = 0;
    count.value = (uint64_t)MIN(sum, (__int128_t)UINT64_MAX - 1);
    if (formula->span != SPAN_NONE && count.origin != ORIGIN_UNAVAILABLE)
        th_native_time_apply(&layout->timing, difference, formula->span, formula->per_ns, &count);
    if (formula->is_faults)
        count.doubt = MIN(doubt_of_faults(&layout->timing, difference), count.value);
    /* Without a branch, so that a read runs the same instructions whatever it reads. */
    count.note += formula->zero_note_bytes * (size_t)(count.value != 0);
    return count;
}

void th_layout_counts(const struct th_layout *layout, const uint64_t *difference,
                      struct th_count *counts) {
    for (size_t i = 0; i < layout->event_count; i++)
        counts[i] = th_layout_count(layout, i, difference);
}

static __attribute__((noinline)) void
work_out_values(const struct th_layout *layout, const uint64_t *difference, uint64_t *values) {
    for (size_t i = 0; i < layout->event_count; i++) {
        struct th_count count = th_layout_count(layout, i, difference);
        values[i] = count.origin == ORIGIN_UNAVAILABLE ? TALLYHO_UNAVAILABLE : count.value;
    }
}

/* This runs inside measured code, where most events are one word that has missed no time. */
void th_layout_values(const struct th_layout *layout, const uint64_t *difference,
                      uint64_t *values) {
    for (size_t i = 0; i < layout->event_count; i++) {
        const struct th_formula *formula = &layout->formulas[i];
        const struct th_term *term = &formula->terms[0];
        if (formula->term_count != 1 || term->weight != 1 || formula->span != SPAN_NONE ||
            (term->times != NO_WORD && difference[term->times + TIME_MISSED])) {
            work_out_values(layout, difference, values);
            return;
        }
        values[i] = difference[term->word];
    }
}
