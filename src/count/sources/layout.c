#include "count/sources/layout.h"

#include "count/sources/native_time.h"

#include <string.h>
#include <tallyho.h>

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
        .is_level = formula->term_count > 0 && formula->terms[0].word == layout->level_word,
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
