/* A thread's model of the core, as the replay feeds it: in full within windows, and scaled between
 * them. */
#pragma once

#include "models/pipeline.h"

struct analysis;

enum { SCALED_WEIGHTS = 8 };

/* What a thread keeps of each block. */
struct block_rate {
    union costs costs;       /* of a run */
    quarter weights[2];      /* the first eight that an exact profile wants, after instructions */
    uint32_t runs, limit;    /* that have been scaled since the last settling; see windows_note() */
    uint32_t weight;         /* the modelled runs that stand behind the costs */
    uint32_t scaled;         /* runs since it was last modelled */
    uint32_t account, steps; /* one past their offsets, or 0 */
    uint32_t window;         /* in which it was last modelled */
    bool has_run;
};

enum phase { SKIPPING, WARMING, FILLING, MODELLING };

enum { MOST_USES = 1024 };

struct windows {
    union costs unflushed; /* only fractions, between blocks */
    struct buffer rates;   /* by block */
    enum phase phase;
    int64_t left;          /* of the phase: instructions, or when skipping, its length in cycles */
    uint32_t chunk_blocks; /* that have been skipped since the last look at that */
    bool has_news;         /* a block has been scaled more often than its costs deserve */
    bool is_sampled, has_been_read, lacks_memory;
    uint32_t number, extra_count; /* of this window; of those that began early, lately */
    uint32_t scaled_count;        /* of different blocks, in the last skip */
    uint64_t *totals;             /* of the first lane, during a replay */
    struct exact *exact;          /* that wants each step's costs, or NULL */
    uint64_t started_at, chunk_cycles, next_survey, scaled_blocks, told_blocks;

    const struct logged_block *block; /* the latest, if the pipeline is to see it; or NULL */
    const struct logged_block *payer; /* of that, or of the stub that it is; NULL for nobody */
    bool has_finished;                /* only its turn is still to come */
    size_t use_count;
    uint64_t stack_pointer; /* as it began */
    struct use_of_memory logged[MOST_USES], uses[MOST_USES + UINT8_MAX + 1];

    struct buffer scaled, accounts, step_rates;
    uint64_t carries[LANES], unread_sums[LANES];
    union costs unread_total;
    struct {
        uint64_t sums[LANES], instructions;
        union costs costs; /* of an instruction */
    } seldom;              /* what blocks cost that have had few runs */

    struct tr_geometry geometry;
    struct pipeline pipeline;
};

/* NULL without memory. */
struct windows *windows_new(const struct tr_geometry *geometry);
void windows_free(struct windows *windows);

/* In the child of a fork. */
void windows_inherit(struct windows *windows);

/* The counts have been read, so what comes next may be a short region, and is modelled in full. */
void windows_restart(struct windows *windows);

/* Charges an exact profile's steps with all that its totals have. */
void windows_settle(struct windows *windows);

/* --- Replay ----------------------------------------------------------------------------------- */

/* These go around each replay, without the lock. They are false without memory. */
bool windows_begin(struct analysis *analysis);
bool windows_end(struct analysis *analysis, bool may_sleep);

/* Takes a block's entry, to an exact profile too. */
void windows_take_block(struct analysis *analysis, const uint64_t *entry);

/* Takes as many entries of blocks and plain accesses as it can skip, from a block's on, where no
 * other model needs them. Returns their number, which may be 0. */
size_t windows_skip(struct analysis *analysis, const uint64_t *first);

/* These are of the latest block, and must come in order. */
void windows_take_use(struct windows *windows, struct use_of_memory use);
void windows_take_string(struct analysis *analysis, size_t step, struct tr_range range,
                         bool is_write);

/* No more of the latest block's entries will come. */
void windows_finish_block(struct analysis *analysis);

/* --- Scaling, for the loops that skip --------------------------------------------------------- */

__attribute__((cold)) void windows_note(struct windows *windows, uint32_t number);

INLINE const struct block_rate *windows_scale(struct windows *windows, union costs *sum,
                                              uint32_t number) {
    struct block_rate *rate = (struct block_rate *)windows->rates.start + number;
    if (__builtin_expect(rate->runs++ == rate->limit, false))
        windows_note(windows, number);
#pragma GCC unroll 4
    for (size_t i = 0; i < LANES / 4; i++)
        sum->quarters[i] += rate->costs.quarters[i];
    return rate;
}

/* Half 0 or 1, as two words. */
INLINE word_pair half_of(quarter lanes, size_t half) {
    __m128i zero = _mm_setzero_si128();
    return (word_pair)(half ? _mm_unpackhi_epi32((__m128i)lanes, zero)
                            : _mm_unpacklo_epi32((__m128i)lanes, zero));
}

/* Leaves whole events in `sum`, and returns the fractions. */
INLINE union costs costs_split(union costs *sum) {
    union costs fractions;
#pragma GCC unroll 4
    for (size_t i = 0; i < LANES / 4; i++) {
        fractions.quarters[i] = sum->quarters[i] & (ONE - 1);
        sum->quarters[i] >>= FRACTION_BITS;
    }
    return fractions;
}

INLINE void costs_add(uint64_t totals[LANES], const union costs *whole) {
#pragma GCC unroll 4
    for (size_t i = 0; i < LANES / 4; i++) {
        ((word_pair *)totals)[2 * i] += half_of(whole->quarters[i], 0);
        ((word_pair *)totals)[2 * i + 1] += half_of(whole->quarters[i], 1);
    }
}

/* Moves whole events to the totals. */
INLINE void costs_flush(union costs *sum, uint64_t totals[LANES]) {
    union costs whole = *sum;
    *sum = costs_split(&whole);
    costs_add(totals, &whole);
}
