/* What a thread's blocks cost in the model of the core.
 *
 * Within a window, costs add up in *accounts*. Elsewhere a block only counts its runs, and each
 * adds the block's *rate* to the totals. When the thread *settles*, an exact profile's steps get
 * their parts of both, and then the rates learn from the accounts. */
#include "models/rates.h"

#include "models/exact.h"

enum { TRUSTED_RUNS = 4, REMEMBERED_RUNS = 32 }; /* the second, from earlier windows */

/* Zeroed. NULL without memory. */
static void *take(struct windows *windows, struct buffer *buffer, size_t bytes) {
    if (buffer->used + bytes <= buffer->room || buffer_reserve(buffer, bytes))
        return memset(buffer_take(buffer, bytes), 0, bytes);
    windows->lacks_memory = true;
    return NULL;
}

/* --- Accounts --------------------------------------------------------------------------------- */

/* Of a run. The spare lane has a bit for each of the others that is not 0. */
struct step_rate {
    uint32_t of[LANES - 1], lanes;
};

static size_t account_bytes(size_t step_count) {
    return sizeof(struct account) + step_count * sizeof(uint64_t[LANES]);
}

struct account *account_new(struct windows *windows, const struct logged_block *block) {
    uint32_t step_count = windows->exact || windows->is_sampled ? block->count : 1;
    struct account *account = take(windows, &windows->accounts, account_bytes(step_count));
    if (account) {
        account->block = block;
        account->step_count = step_count;
    }
    return account;
}

struct account *account_of(struct windows *windows, const struct logged_block *block) {
    struct block_rate *rate = rate_of(windows, block->number);
    uint32_t offset = (uint32_t)windows->accounts.used;
    if (!rate->account && account_new(windows, block))
        rate->account = offset + 1;
    return rate->account ? (struct account *)(windows->accounts.start + rate->account - 1) : NULL;
}

/* --- Settling --------------------------------------------------------------------------------- */

uint64_t costs_carry(struct windows *windows, size_t lane, uint64_t cost) {
    cost += windows->carries[lane];
    windows->carries[lane] = cost % ONE;
    return cost / ONE;
}

static uint32_t lanes_in(const uint32_t costs[LANES - 1]) {
    uint32_t lanes = 0;
    for (size_t lane = 0; lane < LANES - 1; lane++)
        lanes |= (uint32_t)(costs[lane] != 0) << lane;
    return lanes;
}

static struct step_rate *step_rates_of(const struct windows *windows,
                                       const struct block_rate *rate) {
    return (struct step_rate *)(windows->step_rates.start + rate->steps - 1);
}

_Static_assert(LENGTH((struct tr_step_costs){0}.of) == LANES, "a step has room for each lane");

INLINE void charge_step(struct windows *windows, const struct logged_block *block,
                        struct tr_step_costs *costs, size_t step, size_t lane, uint64_t cost) {
    uint64_t sum = costs[step].of[lane] + costs_carry(windows, lane, cost);
    costs[step].of[lane] = sum <= UINT16_MAX ? (uint16_t)sum : 0;
    if (sum > UINT16_MAX)
        exact_core_words(windows->exact, block, step)[lane] += sum;
}

static void charge_scaled(struct windows *windows, const struct logged_block *block,
                          const struct block_rate *rate, const struct step_rate *seldom) {
    bool is_known = rate->weight >= TRUSTED_RUNS;
    struct tr_step_costs *costs = exact_core_costs(windows->exact, block);
    const struct step_rate *step = is_known ? step_rates_of(windows, rate) : seldom;
    for (size_t i = 0; i < block->count; i++, step += is_known) {
        for (uint32_t lanes = step->lanes; lanes; lanes &= lanes - 1) {
            size_t lane = (size_t)__builtin_ctz(lanes);
            charge_step(windows, block, costs, i, lane, (uint64_t)step->of[lane] * rate->runs);
        }
    }
}

/* Skipping has passed code by, so the outer caches get it now. */
static void settle_scaled(struct windows *windows) {
    struct step_rate seldom = {.lanes = lanes_in(windows->seldom.costs.of)};
    memcpy(seldom.of, windows->seldom.costs.of, sizeof seldom.of);
    const uint32_t *numbers = (const uint32_t *)windows->scaled.start;
    for (size_t i = 0; i < windows->scaled.used / sizeof *numbers; i++) {
        const struct logged_block *block = logged_block(numbers[i]);
        struct block_rate *rate = rate_of(windows, numbers[i]);
        if (windows->exact)
            charge_scaled(windows, block, rate, &seldom);
        memory_pass_code(&windows->pipeline.memory, block->steps->pc);
        memory_pass_code(&windows->pipeline.memory, block_end(block) - 1);
        rate->scaled = (uint32_t)MIN((uint64_t)rate->scaled + rate->runs, INT32_MAX);
        rate->runs = rate->limit = 0;
    }
    windows->scaled_count =
        MAX(windows->scaled_count, (uint32_t)(windows->scaled.used / sizeof *numbers));
    windows->scaled.used = 0;
}

static void charge_account(struct windows *windows, const struct account *account) {
    struct tr_step_costs *costs = exact_core_costs(windows->exact, account->block);
    for (size_t i = 0; i < account->step_count; i++)
        for (size_t lane = 0; lane < LANES - 1; lane++)
            if (account->sums[i][lane])
                charge_step(windows, account->block, costs, i, lane, account->sums[i][lane]);
}

static void learn_seldom(struct windows *windows, const struct account *account) {
    for (size_t i = 0; i < account->step_count; i++)
        for (size_t lane = 0; lane < LANES - 1; lane++)
            windows->seldom.sums[lane] += account->sums[i][lane];
    windows->seldom.instructions += (uint64_t)account->runs * account->block->count;
}

static void update_seldom(struct windows *windows) {
    enum { REMEMBERED_INSTRUCTIONS = 1 << 16 };
    uint64_t instructions = windows->seldom.instructions;
    unsigned forgets = instructions > REMEMBERED_INSTRUCTIONS;
    for (size_t lane = 0; lane < LANES - 1 && instructions; lane++) {
        windows->seldom.costs.of[lane] = (uint32_t)(windows->seldom.sums[lane] / instructions);
        windows->seldom.sums[lane] >>= forgets;
    }
    windows->seldom.costs.of[LANE(TR_CYCLES_WORK)] =
        windows->seldom.costs.of[LANE(TR_CYCLES_WORK)]
            ?: (uint32_t)cost_of(windows->pipeline.slot_time);
    windows->seldom.instructions >>= forgets;
}

/* Moves a step's costs to the mean of the old runs and the new. */
static void blend(uint32_t costs[LANES - 1], uint32_t old_runs, const uint64_t sums[LANES],
                  uint32_t new_runs) {
    const uint64_t most = UINT32_MAX / CHUNK_BLOCKS - ONE;
    uint64_t runs = (uint64_t)old_runs + new_runs;
    for (size_t lane = 0; lane < LANES - 1; lane++) {
        uint64_t sum = (uint64_t)costs[lane] * old_runs + sums[lane];
        costs[lane] = sum ? (uint32_t)MIN((sum + runs / 2) / runs, most) : 0;
    }
}

static void learn_steps(struct windows *windows, const struct account *account,
                        struct block_rate *rate, uint32_t old_runs) {
    uint32_t offset = (uint32_t)windows->step_rates.used;
    if (!rate->steps &&
        take(windows, &windows->step_rates, account->step_count * sizeof(struct step_rate)))
        rate->steps = offset + 1;
    if (!rate->steps)
        return;
    struct step_rate *step = step_rates_of(windows, rate);
    rate->costs = (union costs){{0}};
    for (size_t i = 0; i < account->step_count; i++, step++) {
        blend(step->of, old_runs, account->sums[i], account->runs);
        step->lanes = lanes_in(step->of);
        for (size_t lane = 0; lane < LANES - 1; lane++)
            rate->costs.of[lane] += step->of[lane];
    }
}

/* A block's first few runs are too few to go by, but stand for those of the blocks that no window
 * has seen. */
static void learn(struct windows *windows, const struct account *account) {
    struct block_rate *rate = rate_of(windows, account->block->number);
    uint32_t weight =
        rate->window == windows->number ? rate->weight : MIN(rate->weight, REMEMBERED_RUNS);
    uint32_t old_runs = weight >= TRUSTED_RUNS ? weight : 0;
    if (weight + account->runs < 4 * TRUSTED_RUNS)
        learn_seldom(windows, account);
    if (weight + account->runs >= TRUSTED_RUNS && windows->exact)
        learn_steps(windows, account, rate, old_runs);
    else if (weight + account->runs >= TRUSTED_RUNS)
        blend(rate->costs.of, old_runs, account->sums[0], account->runs);
    rate->weight = windows->lacks_memory ? 0 : MIN(weight + account->runs, 1U << 16);
    rate->window = windows->number;
    rate->scaled = 0;
}

void windows_settle(struct windows *windows) {
    settle_scaled(windows);
    for (size_t offset = 0; offset < windows->accounts.used;) {
        const struct account *account = (const struct account *)(windows->accounts.start + offset);
        offset += account_bytes(account->step_count);
        rate_of(windows, account->block->number)->account = 0;
        if (windows->exact)
            charge_account(windows, account);
        if (account->runs)
            learn(windows, account);
    }
    if (windows->accounts.used)
        update_seldom(windows);
    windows->accounts.used = 0;
}

/* --- Scaling ---------------------------------------------------------------------------------- */

/* A block comes here at its first scaled run after a settling, and at its `limit`. */
void windows_note(struct windows *windows, uint32_t number) {
    enum { UNKNOWN_INSTRUCTIONS = 8192, RUNS_PER_RUN = 512 };
    struct block_rate *rate = rate_of(windows, number);
    if (rate->runs > 1) {
        windows->has_news = true;
        return;
    }
    uint32_t *listed = take(windows, &windows->scaled, sizeof number);
    uint32_t count = logged_block(number)->count;
    uint32_t allowed = MAX(UNKNOWN_INSTRUCTIONS / count, rate->weight * RUNS_PER_RUN);
    if (listed)
        *listed = number;
    tr_event_set weighed = engine.control->wanted & TR_WEIGHED & ~TR_BIT(TR_INSTRUCTIONS);
    for (size_t i = 0; i < SCALED_WEIGHTS && weighed && windows->exact; i++, weighed &= weighed - 1)
        rate->weights[i / 4][i % 4] =
            (uint16_t)logged_block(number)->weights.of[tr_first_event(weighed)];
    rate->has_run = true;
    rate->limit = rate->weight >= REMEMBERED_RUNS ? 0 : allowed - MIN(rate->scaled, allowed - 1);
    for (size_t i = 0; i < LANES / 4 && rate->weight < TRUSTED_RUNS; i++)
        rate->costs.quarters[i] = windows->seldom.costs.quarters[i] * count;
}
