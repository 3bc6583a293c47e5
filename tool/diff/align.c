/* Lines whose text is unique on both sides are joined first, wherever they are. The rest are
 * aligned in order, for the best score: a pair gains by equal text or equal counts, and a change in
 * how far lines have moved costs. So it works without the source too. */
#include "diff/align.h"

#include "base/shortage.h"

enum {
    SAME_TEXT = 16,
    SAME_COUNT = 8,
    EDITED_WITH_SAME_COUNT = 4,
    ANY_PAIR = 2,
    FIRST_SHIFT = 1, /* the whole function may well have moved */
    LATER_SHIFT = 5,
    MOST_PAIRS = 1 << 22 /* of a longer function, only those near the diagonal are tried */
};

/* The best alignment that ends with this pair. */
struct pair {
    int32_t score;
    uint32_t before; /* or NO_ROW */
    uint32_t old, new;
};

struct shift {
    struct th_key key;
    bool has_pair;
    uint32_t best; /* of the pairs that have moved so far */
};

struct aligner {
    struct th_aligned_lines old, new;
    bool uses_text;
    struct pair *pairs;
    uint32_t pair_count;
    uint32_t *best_by_new; /* of the pairs so far that end with each new line, or NO_ROW */
    struct th_rows shifts;
};

static void join(const struct aligner *aligner, uint32_t old, uint32_t new) {
    aligner->old.at[old].partner = new;
    aligner->new.at[new].partner = old;
}

static void join_unique_texts(const struct aligner *aligner) {
    struct uses {
        struct th_key key;
        uint32_t count[2], place[2];
    };
    struct th_rows texts = ROWS_OF(struct uses);
    for (int side = 0; side < 2; side++) {
        struct th_aligned_lines lines = side ? aligner->new : aligner->old;
        FOR_EACH (line, lines) {
            struct uses *uses = th_row_enter(&texts, (struct th_key){(uintptr_t)line->text, 0});
            if (!uses)
                break;
            uses->count[side]++;
            uses->place[side] = (uint32_t)(line - lines.at);
        }
    }
    for (uint32_t i = 0; i < texts.count; i++) {
        const struct uses *uses = th_row(&texts, i);
        if (uses->key.high && uses->count[0] == 1 && uses->count[1] == 1)
            join(aligner, uses->place[0], uses->place[1]);
    }
    th_rows_free(&texts);
}

/* 0 if they cannot be a pair. */
static int32_t gain_of(const struct aligner *aligner, uint32_t old, uint32_t new) {
    const struct th_aligned_line *a = &aligner->old.at[old], *b = &aligner->new.at[new];
    if (a->partner != NO_ROW || b->partner != NO_ROW)
        return a->partner == new ? SAME_TEXT : 0;
    bool has_texts = aligner->uses_text && a->text && b->text;
    if (has_texts && a->text == b->text)
        return SAME_TEXT + (a->count == b->count);
    return a->count != b->count ? ANY_PAIR : has_texts ? EDITED_WITH_SAME_COUNT : SAME_COUNT;
}

static uint32_t better(const struct aligner *aligner, uint32_t a, uint32_t b) {
    if (a == NO_ROW || b == NO_ROW)
        return MIN(a, b);
    return aligner->pairs[b].score > aligner->pairs[a].score ? b : a;
}

/* `earlier` is the best of the pairs that end before both lines. Gives the pair, or NO_ROW. */
static uint32_t try_pair(struct aligner *aligner, uint32_t old, uint32_t new, uint32_t earlier) {
    int32_t gain = gain_of(aligner, old, new);
    if (gain == 0)
        return NO_ROW;
    uint64_t distance = (uint64_t)aligner->new.at[new].number - aligner->old.at[old].number;
    struct shift *shift = th_row_enter(&aligner->shifts, (struct th_key){distance, 0});
    if (!shift)
        return NO_ROW;
    struct pair pair = {distance == 0 ? 0 : -FIRST_SHIFT, NO_ROW, old, new};
    if (earlier != NO_ROW && aligner->pairs[earlier].score - LATER_SHIFT > pair.score)
        pair = (struct pair){aligner->pairs[earlier].score - LATER_SHIFT, earlier, old, new};
    if (shift->has_pair && aligner->pairs[shift->best].score >= pair.score)
        pair = (struct pair){aligner->pairs[shift->best].score, shift->best, old, new};
    pair.score += gain;
    shift->has_pair = true;
    aligner->pairs[shift->best = aligner->pair_count++] = pair;
    return shift->best;
}

static void align_in_order(struct aligner *aligner, uint32_t width) {
    uint32_t *best_by_new = aligner->best_by_new, best = NO_ROW, best_passed = NO_ROW, first = 0;
    for (uint32_t new = 0; new < aligner->new.count; new ++)
        best_by_new[new] = NO_ROW;
    for (uint32_t old = 0; old < aligner->old.count; old++) {
        while (first <
               (uint64_t)old * (aligner->new.count - width) / MAX(aligner->old.count - 1, 1))
            best_passed = better(aligner, best_passed, best_by_new[first++]);
        for (uint32_t new = first, earlier = best_passed; new < first + width; new ++) {
            uint32_t pair = try_pair(aligner, old, new, earlier);
            earlier = better(aligner, earlier, best_by_new[new]);
            best_by_new[new] = better(aligner, best_by_new[new], pair);
            best = better(aligner, best, pair);
        }
    }
    for (; best != NO_ROW; best = aligner->pairs[best].before)
        join(aligner, aligner->pairs[best].old, aligner->pairs[best].new);
}

/* Gives how much has changed by this alignment, rises and falls alike. */
static long double align(struct th_aligned_lines old, struct th_aligned_lines new, bool uses_text) {
    struct aligner aligner = {old, new, uses_text, .shifts = ROWS_OF(struct shift)};
    FOR_EACH (line, old)
        line->partner = NO_ROW;
    FOR_EACH (line, new)
        line->partner = NO_ROW;
    if (uses_text)
        join_unique_texts(&aligner);
    uint32_t width = MIN(new.count, MOST_PAIRS / MAX(old.count, 1) + 1);
    aligner.pairs =
        th_needed(reallocarray(NULL, (size_t)old.count * width + 1, sizeof(struct pair)));
    aligner.best_by_new = th_needed(calloc((size_t) new.count + 1, sizeof(uint32_t)));
    if (aligner.pairs && aligner.best_by_new)
        align_in_order(&aligner, width);
    free(aligner.pairs);
    free(aligner.best_by_new);
    th_rows_free(&aligner.shifts);

    long double changed = 0;
    FOR_EACH (line, old) {
        uint64_t now = line->partner == NO_ROW ? 0 : new.at[line->partner].count;
        changed += (long double)(MAX(now, line->count) - MIN(now, line->count));
    }
    FOR_EACH (line, new)
        changed += line->partner == NO_ROW ? (long double)line->count : 0;
    return changed;
}

/* A result may hold other source than its program was built from, as when both programs were
 * profiled after the edit. Such text makes far more seem changed than the counts alone do. */
void th_align_lines(struct th_aligned_lines old, struct th_aligned_lines new) {
    long double by_text = align(old, new, true);
    if (by_text > 0 && 2 * align(old, new, false) >= by_text)
        align(old, new, true);
}
