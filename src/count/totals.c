#include "count/totals.h"

#include <string.h>
#include <tallyho.h>

/* A stretch in which a counter ran for less says too little about the time that it missed. */
#define SHORTEST_STRETCH_NS NS_PER_MS

size_t th_totals_memory(const struct th_layout *layout) {
    return 5 * (size_t)layout->word_count + 3 * (size_t)layout->event_count;
}

void th_totals_init(struct th_totals *totals, const struct th_layout *layout, uint64_t *memory) {
    size_t words = layout->word_count, events = layout->event_count;
    uint64_t *per_event = memory + 5 * words;
    *totals = (struct th_totals){
        .layout = layout,
        .older = {memory, per_event},
        .recent = {memory + words, per_event + events},
        .zero = memory + 2 * words,
        .difference = memory + 3 * words,
        .latest = memory + 4 * words,
        .highest = per_event + 2 * events,
    };
}

void th_totals_reset(struct th_totals *totals, const uint64_t *words) {
    for (size_t i = 0; i < totals->layout->word_count; i++)
        totals->zero[i] = totals->latest[i] = totals->older.words[i] = totals->recent.words[i] =
            words[i];
    for (size_t i = 0; i < totals->layout->event_count; i++)
        totals->highest[i] = totals->older.totals[i] = totals->recent.totals[i] = 0;
}

struct th_count th_totals_count(struct th_totals *totals, const uint64_t *words, size_t event) {
    th_words_subtract(totals->layout, totals->difference, words, totals->zero);
    return th_layout_count(totals->layout, event, totals->difference);
}

/* Ends the current stretch if every event has run long enough in it. */
static bool pass_milestone(struct th_totals *totals, const uint64_t *words) {
    const struct th_layout *layout = totals->layout;
    th_words_subtract(layout, totals->difference, words, totals->recent.words);
    for (size_t i = 0; i < layout->event_count; i++)
        if (layout->formulas[i].origin == ORIGIN_HARDWARE &&
            th_layout_count(layout, i, totals->difference).running_ns < SHORTEST_STRETCH_NS)
            return false;
    struct th_milestone next = totals->older;
    for (size_t i = 0; i < layout->event_count; i++)
        next.totals[i] =
            totals->recent.totals[i] + th_layout_count(layout, i, totals->difference).value;
    memcpy(next.words, words, layout->word_count * sizeof *words);
    totals->older = totals->recent;
    totals->recent = next;
    return true;
}

/* Between milestones, the current stretch is scaled together with the one before it. */
static void scale_by_stretch(struct th_totals *totals, const uint64_t *words, uint64_t *values) {
    const struct th_layout *layout = totals->layout;
    const struct th_milestone *from =
        pass_milestone(totals, words) ? &totals->recent : &totals->older;
    th_words_subtract(layout, totals->difference, words, from->words);
    for (size_t i = 0; i < layout->event_count; i++) {
        if (layout->formulas[i].origin != ORIGIN_HARDWARE || values[i] == TALLYHO_UNAVAILABLE)
            continue;
        values[i] = from->totals[i] + th_layout_count(layout, i, totals->difference).value;
    }
}

static void estimate_by_stretch(struct th_totals *totals, const uint64_t *words, uint64_t *values) {
    const struct th_layout *layout = totals->layout;
    th_words_subtract(layout, totals->difference, words, totals->latest);
    memcpy(totals->latest, words, layout->word_count * sizeof *words);
    for (size_t i = 0; i < layout->event_count; i++)
        if (layout->formulas[i].origin == ORIGIN_ESTIMATED)
            values[i] = totals->highest[i] + th_layout_count(layout, i, totals->difference).value;
}

/* An estimate may prove too high, and misses may be counted a moment after their accesses. Returns
 * whether no total had to be held up. */
static bool keep_from_falling(struct th_totals *totals, uint64_t *values) {
    bool is_untouched = true;
    for (size_t i = 0; i < totals->layout->event_count; i++) {
        if (values[i] == TALLYHO_UNAVAILABLE)
            continue;
        is_untouched &= values[i] >= totals->highest[i];
        values[i] = totals->highest[i] = MAX(totals->highest[i], values[i]);
    }
    return is_untouched;
}

bool th_totals_update(struct th_totals *totals, const uint64_t *words, uint64_t *values) {
    const struct th_layout *layout = totals->layout;
    bool is_plain = true, has_hardware = false;
    th_words_subtract(layout, totals->difference, words, totals->zero);
    for (size_t i = 0; i < layout->event_count; i++) {
        struct th_count count = th_layout_count(layout, i, totals->difference);
        values[i] = count.origin == ORIGIN_UNAVAILABLE ? TALLYHO_UNAVAILABLE : count.value;
        is_plain &= count.running_ns == count.enabled_ns;
        has_hardware |= count.origin == ORIGIN_HARDWARE;
    }
    if (!is_plain)
        scale_by_stretch(totals, words, values);
    else if (has_hardware)
        pass_milestone(totals, words);
    if (layout->timing.cpu != NO_WORD)
        estimate_by_stretch(totals, words, values);
    return keep_from_falling(totals, values) && is_plain;
}
