/* A thread's model of the core, as the replay feeds it.
 *
 * The pipeline is too slow for all of a long run. So a thread goes round four phases: it *skips*,
 * *warms* the inner caches and the predictor, *fills* the pipeline, and *models* a window. Outside
 * the windows each run of a block costs what its runs did in the latest ones. Phases go by counts
 * alone, so a run repeats. A window begins early for code that has become hot since the last. */
#include "models/windows.h"

#include "models/analysis.h"
#include "models/rates.h"

#include <sys/mman.h>

enum {
    FIRST_INSTRUCTIONS = 1 << 20, /* are all modelled */
    INSTRUCTIONS_AFTER_READ = 256 << 10,
    WARMING_INSTRUCTIONS = 24000,
    FILLING_INSTRUCTIONS = 1000,
    WINDOW_INSTRUCTIONS = EPOCH_INSTRUCTIONS,
    MOST_ACCOUNT_BYTES = 1 << 20,
};

#define WINDOWS_BYTES roundup(sizeof(struct windows), PAGE_BYTES)

static uint32_t own_index(void) {
    return (uint32_t)(context_of(own_thread()) - engine.control->contexts);
}

static struct commons *commons_of(const struct windows *windows) {
    return windows->pipeline.memory.commons;
}

struct windows *windows_new(const struct tr_geometry *geometry) {
    struct windows *windows = map_pages(0, WINDOWS_BYTES, PROT_READ | PROT_WRITE);
    if (!windows)
        return NULL;
    touch_pages(windows, sizeof *windows);
    windows->geometry = *geometry;
    windows->uses[0].place = UINT16_MAX;
    windows->phase = MODELLING;
    windows->left = FIRST_INSTRUCTIONS;
    if (!pipeline_open(&windows->pipeline, geometry)) {
        windows_free(windows);
        return NULL;
    }
    __atomic_add_fetch(&commons_of(windows)->thread_count, 1, __ATOMIC_RELAXED);
    return windows;
}

void windows_free(struct windows *windows) {
    if (!windows)
        return;
    if (commons_of(windows)) {
        commons_of(windows)->threads[windows->pipeline.memory.thread].is_running = false;
        __atomic_sub_fetch(&commons_of(windows)->thread_count, 1, __ATOMIC_RELAXED);
    }
    memory_close(&windows->pipeline.memory);
    buffer_free(&windows->rates);
    buffer_free(&windows->scaled);
    buffer_free(&windows->accounts);
    buffer_free(&windows->step_rates);
    unmap_pages(windows, WINDOWS_BYTES);
}

/* The parent has settled, at its system call. */
void windows_inherit(struct windows *windows) {
    struct commons *commons = commons_of(windows);
    memset(commons->threads, 0, sizeof commons->threads);
    commons->thread_count = 1;
}

/* Takes the samples that the one account brings due, each at its step. */
static void sample_account(struct analysis *analysis) {
    struct windows *windows = analysis->windows;
    const struct account *account = (const struct account *)windows->accounts.start;
    const struct use_of_memory *use = windows->uses;
    for (size_t i = 0; windows->accounts.used && i < account->step_count; i++) {
        uint64_t data_address = 0;
        for (; use->place == i; use++)
            data_address = data_address ?: use->address;
        for (size_t lane = 0; lane < LANES - 1; lane++)
            if (account->sums[i][lane])
                windows->totals[lane] += costs_carry(windows, lane, account->sums[i][lane]);
        replay_samples_at(analysis, account->block->steps[i].pc, data_address);
    }
    windows->accounts.used = 0;
}

/* --- Phases ----------------------------------------------------------------------------------- */

static uint64_t cycles_so_far(const struct windows *windows) {
    uint64_t cycles = 0;
    for (size_t lane = 0; lane <= LANE(TR_CYCLES_FETCH); lane++)
        cycles += windows->totals[lane];
    return cycles;
}

/* Misses show a slow stretch that the costs do not foresee, and blocks one that is not counted. */
static uint64_t progress_of(const struct windows *windows) {
    enum { MISS_CYCLES = 32 };
    return cycles_so_far(windows) + windows->scaled_blocks +
           MISS_CYCLES * windows->pipeline.memory.outer_misses;
}

/* Skips grow with the time since the counts were read, and with the blocks that the last one had to
 * settle. They vary, so that no loop keeps step. */
static int64_t skip_length(struct windows *windows) {
    enum { SHORTEST = 50000, USUAL = 3000000, LONGEST = 12000000, CYCLES_PER_BLOCK = 1000 };
    if (windows->has_been_read)
        windows->started_at = progress_of(windows);
    windows->has_been_read = false;
    uint64_t age = progress_of(windows) - windows->started_at;
    uint64_t least =
        MAX(SHORTEST, MAX(age / 256, windows->scaled_count * (uint64_t)CYCLES_PER_BLOCK));
    uint64_t length = MIN(MAX(MIN(age / 8, USUAL), least), LONGEST);
    return (int64_t)(length / 2 + (mixed(windows->number) >> 32) % length);
}

/* Much code takes longer to teach the predictor, and to come by again. */
static int64_t surplus_blocks(const struct windows *windows) {
    enum { FEW_BLOCKS = 3000, MOST_SURPLUS = 12000 };
    return MIN(MAX((int64_t)windows->scaled_count - FEW_BLOCKS, 0), MOST_SURPLUS);
}

static void next_phase(struct windows *windows) {
    windows->phase = windows->phase == MODELLING ? SKIPPING : windows->phase + 1;
    if (windows->phase == SKIPPING) {
        windows_settle(windows);
        windows->left = skip_length(windows);
        windows->chunk_cycles = progress_of(windows);
        windows->has_news = false;
        windows->scaled_count = 0;
        windows->chunk_blocks = 0;
    } else if (windows->phase == WARMING) {
        windows_settle(windows);
        windows->left = WARMING_INSTRUCTIONS + 200 * surplus_blocks(windows);
    } else if (windows->phase == FILLING) {
        windows->left = FILLING_INSTRUCTIONS;
    } else {
        windows->number++;
        windows->left = WINDOW_INSTRUCTIONS + 20 * surplus_blocks(windows);
    }
}

void windows_restart(struct windows *windows) {
    windows_settle(windows);
    windows->left = MAX(windows->phase == MODELLING ? windows->left : 0, INSTRUCTIONS_AFTER_READ);
    windows->phase = MODELLING;
    windows->number++;
    windows->has_been_read = true;
}

/* After the first few, about every other window may begin early. */
static void count_skipped(struct windows *windows, size_t blocks) {
    enum { MOST_EXTRA = 32 };
    windows->chunk_blocks += (uint32_t)blocks;
    if (windows->chunk_blocks < CHUNK_BLOCKS)
        return;
    uint64_t progress = progress_of(windows);
    windows->left -= (int64_t)(progress - windows->chunk_cycles);
    memory_refresh(&windows->pipeline.memory);
    windows->chunk_cycles = progress;
    windows->chunk_blocks = 0;
    if (windows->left <= 0) {
        windows->extra_count -= windows->extra_count > 0;
    } else if (windows->has_news && windows->extra_count < MOST_EXTRA) {
        windows->extra_count += 2 + (uint32_t)(windows->scaled.used / sizeof(uint32_t) / 1024);
        windows->left = 0;
    }
}

/* --- Replay ----------------------------------------------------------------------------------- */

static bool samples_core(const struct analysis *analysis) {
    for (size_t i = 0; i < analysis->sampler_count; i++)
        if (analysis->samplers[i].sampling.event.plus & TR_CORE_EVENTS)
            return true;
    return false;
}

bool windows_begin(struct analysis *analysis) {
    struct windows *windows = analysis->windows;
    uint64_t *exact_totals = analysis->exact ? exact_core_totals(analysis->exact) : NULL;
    bool is_sampled = !exact_totals && samples_core(analysis);
    windows->totals = exact_totals ?: &analysis->totals[TR_CYCLES_WORK];
    windows->exact = exact_totals ? analysis->exact : NULL;
    if (is_sampled)
        windows_restart(windows);
    windows->is_sampled = is_sampled;
    windows->pipeline.memory.thread = own_index();
    commons_of(windows)->threads[own_index()].is_running = true;
    size_t bytes = blocks_limit() * sizeof(struct block_rate);
    analysis->block.entry = NULL;
    return bytes <= windows->rates.room || buffer_reserve(&windows->rates, bytes);
}

/* The more walks it has taken to find no huge pages, the longer until it looks again. */
static void survey_pages(struct windows *windows) {
    enum { FEWEST_WALKS = 1 << 10, MOST_WALKS_BETWEEN = 1 << 20 };
    uint64_t walks = windows->pipeline.memory.walk_count;
    if (walks < MAX(windows->next_survey, FEWEST_WALKS))
        return;
    windows->next_survey = walks + MIN(walks, MOST_WALKS_BETWEEN);
    commons_find_huge_pages(commons_of(windows), !windows->geometry.core.is_measured);
}

bool windows_end(struct analysis *analysis, bool may_sleep) {
    struct windows *windows = analysis->windows;
    windows_finish_block(analysis);
    if (windows->exact)
        memcpy(&analysis->totals[TR_CYCLES_WORK], windows->totals, sizeof(uint64_t[LANES - 1]));
    analysis->totals[TR_SCALED_BLOCKS] += windows->scaled_blocks - windows->told_blocks;
    windows->told_blocks = windows->scaled_blocks;
    if (may_sleep && windows->exact)
        windows_settle(windows);
    if (may_sleep)
        commons_of(windows)->threads[own_index()].is_running = false;
    survey_pages(windows);
    struct memory *memory = &windows->pipeline.memory;
    for (size_t i = 0; i < memory->contention_count && windows->exact; i++)
        contention_report(&memory->contentions[i]);
    memory->contention_count = 0;
    return !windows->lacks_memory;
}

/* What is modelled outside a window, or while a profile is not counting, is paid by nobody. */
static struct payers payers_in(struct windows *windows, struct account *account) {
    if (!account)
        return (struct payers){{windows->unread_sums, &windows->unread_total}, 0};
    union costs *total = windows->is_sampled ? &windows->unread_total : &windows->unflushed;
    if (account->block != windows->block)
        return (struct payers){{account->sums[account->step_count - 1], total}, 0};
    return (struct payers){{account->sums[0], total}, account->step_count > 1 ? LANES : 0};
}

/* A block's first run has misses that no other will. */
static struct account *account_for_run(struct windows *windows) {
    if (!windows->payer)
        return NULL;
    struct block_rate *rate = rate_of(windows, windows->payer->number);
    bool is_typical = rate->has_run && !windows->is_sampled;
    struct account *account =
        is_typical ? account_of(windows, windows->payer) : account_new(windows, windows->payer);
    if (account && is_typical && windows->payer == windows->block)
        account->runs++;
    rate->has_run = true;
    return account;
}

static void pass_on(struct analysis *analysis) {
    struct windows *windows = analysis->windows;
    if (windows->is_sampled)
        sample_account(analysis);
    else
        costs_flush(&windows->unflushed, windows->totals);
}

/* Gives each logged use its step, and adds those that are implied. A signal may have come before
 * the step that one follows from. */
static void list_uses(struct windows *windows) {
    const struct logged_block *block = windows->block;
    const struct use_of_memory *logged = windows->logged, *end = logged + windows->use_count;
    struct use_of_memory *use = windows->uses;
    uint64_t origins[FROM_PC + 1];
    origins[FROM_STACK] = windows->stack_pointer;
    for (size_t i = 0, words = 0; i < block->count; i++) {
        const struct implied_use *implied = &block->operations[i].implied;
        origins[i] = 0;
        origins[FROM_PC] = block->steps[i].pc;
        for (words += block->steps[i].words; logged < end && logged->place < words; logged++)
            *use++ = (struct use_of_memory){origins[i] = logged->address, (uint16_t)i,
                                            logged->bytes, logged->use};
        if (implied->bytes && origins[implied->from])
            *use++ = (struct use_of_memory){origins[implied->from] + (uint64_t)implied->distance,
                                            (uint16_t)i, implied->bytes, implied->use};
    }
    use->place = UINT16_MAX;
}

void windows_finish_block(struct analysis *analysis) {
    struct windows *windows = analysis->windows;
    if (!windows->block || windows->has_finished)
        return;
    list_uses(windows);
    windows->has_finished = true;
    if (windows->phase == WARMING) {
        pipeline_warm(&windows->pipeline, windows->block, windows->uses);
        return;
    }
    pipeline_run(&windows->pipeline, windows->block, windows->uses,
                 payers_in(windows, account_for_run(windows)));
    pass_on(analysis);
    windows->uses[0].place = UINT16_MAX;
}

static void turn_to(struct analysis *analysis, const struct logged_block *next) {
    struct windows *windows = analysis->windows;
    const struct logged_block *payer = windows->payer;
    windows_finish_block(analysis);
    if (!windows->block)
        return;
    uint64_t sums[LANES];
    sums[LANE(TR_CYCLES_BRANCH)] = 0;
    pipeline_turn(&windows->pipeline, windows->block, windows->block->count - 1U, next->steps->pc,
                  (struct payer){sums, &windows->unread_total});
    struct account *account = !sums[LANE(TR_CYCLES_BRANCH)] || !payer ? NULL
                              : windows->is_sampled                   ? account_new(windows, payer)
                                                                      : account_of(windows, payer);
    if (account) {
        pay((struct payer){account->sums[account->step_count - 1],
                           payers_in(windows, account).first.total},
            LANE(TR_CYCLES_BRANCH), sums[LANE(TR_CYCLES_BRANCH)]);
        pass_on(analysis);
    }
    windows->block = NULL;
}

/* The entry after the last must be of another kind. */
static void scale_blocks(struct analysis *analysis, const uint64_t *entries, size_t count) {
    struct windows *windows = analysis->windows;
    windows->scaled_blocks += count;
    if (windows->exact) {
        exact_run(windows->exact, entries, windows);
        return;
    }
    union costs sum = windows->unflushed;
    for (size_t i = 0; i < count; i++)
        windows_scale(windows, &sum, block_number_in(entries[i]));
    costs_flush(&sum, windows->totals);
    windows->unflushed = sum;
    if (analysis->exact)
        exact_run(analysis->exact, entries, NULL);
}

/* The address with that low half which is nearest. */
static uint64_t widened(uint64_t near, uint32_t low_half) {
    return near + (uint64_t)(int32_t)(low_half - (uint32_t)near);
}

/* Code that was translated before the model was wanted has no operations. */
void windows_take_block(struct analysis *analysis, const uint64_t *entry) {
    struct windows *windows = analysis->windows;
    const struct logged_block *block = logged_block(block_number_in(*entry));
    const uint64_t alone[] = {*entry, 0};
    turn_to(analysis, block);
    if (windows->left <= 0 && !windows->is_sampled)
        next_phase(windows);
    if (windows->accounts.used > MOST_ACCOUNT_BYTES)
        windows_settle(windows);
    windows->payer = NULL;
    if (windows->phase != MODELLING)
        scale_blocks(analysis, alone, 1);
    else if (analysis->exact)
        exact_run(analysis->exact, alone, NULL);
    if (windows->phase == SKIPPING) {
        memory_is_recent(&windows->pipeline.memory, *entry);
        count_skipped(windows, 1);
        return;
    }
    if (windows->phase == MODELLING)
        windows->payer = windows->exact ? exact_payer(windows->exact) : block;
    windows->block = __atomic_load_n(&block->operations, __ATOMIC_ACQUIRE) ? block : NULL;
    windows->has_finished = false;
    windows->stack_pointer = widened(stack_pointer_in(&own_thread()->cpu), (uint32_t)*entry);
    windows->use_count = 0;
    windows->left -= block->count;
}

/* Adding this leaves one bit of the kind at most, for a block or a plain access. */
INLINE bool is_block_or_access(uint64_t entry) {
    _Static_assert(ENTRY_ACCESS == 0 && ENTRY_BLOCK == 14, "they are two apart");
    return !((entry + (UINT64_C(2) << 60)) & UINT64_C(13) << 60);
}

/* Copies out the entries of blocks, with no branch that depends on an entry's kind. A block's entry
 * passes for an access to the stack, which is nearly always recent. */
static __attribute__((noinline)) const uint64_t *
sift(struct memory *memory, const uint64_t *entry, uint64_t *blocks, size_t *count, size_t most) {
    enum { MOST_NEW = 256 };
    uint64_t fresh[MOST_NEW];
    size_t block_count = 0, fresh_count = 0;
#pragma GCC unroll 4
    for (; block_count < most; entry++) {
        uint64_t word = *entry;
        if (__builtin_expect(!is_block_or_access(word), false) &&
            (kind_in(word) != ENTRY_HINT || use_in(word) != USE_FETCH))
            break;
        blocks[block_count] = word;
        block_count += word >> 63;
        if (memory_is_recent(memory, word))
            continue;
        fresh[fresh_count++] = word;
        if (fresh_count == MOST_NEW) {
            memory_pass(memory, fresh, fresh_count);
            fresh_count = 0;
        }
    }
    memory_pass(memory, fresh, fresh_count);
    *count = block_count;
    return entry;
}

size_t windows_skip(struct analysis *analysis, const uint64_t *first) {
    struct windows *windows = analysis->windows;
    if (windows->phase != SKIPPING || windows->left <= 0)
        return 0;
    uint64_t blocks[CHUNK_BLOCKS + 1];
    size_t count;
    const uint64_t *end = sift(&windows->pipeline.memory, first, blocks, &count,
                               CHUNK_BLOCKS - windows->chunk_blocks);
    blocks[count] = 0;
    scale_blocks(analysis, blocks, count);
    count_skipped(windows, count);
    analysis->block = (struct block_cursor){.entry = end - 1};
    while (kind_in(*analysis->block.entry) != ENTRY_BLOCK)
        analysis->block.entry--;
    return (size_t)(end - first);
}

void windows_take_use(struct windows *windows, struct use_of_memory use) {
    struct memory *memory = &windows->pipeline.memory;
    uint64_t entry = (uint64_t)tag_of(ENTRY_ACCESS, use.use) << ADDRESS_BITS | use.address;
    if (windows->phase == SKIPPING && !memory_is_recent(memory, entry))
        memory_pass(memory, &entry, 1);
    if (windows->block && !windows->has_finished && windows->use_count < MOST_USES)
        windows->logged[windows->use_count++] = use;
}

/* Lengths vary too much to be scaled, so this is modelled in every phase. */
void windows_take_string(struct analysis *analysis, size_t step, struct tr_range range,
                         bool is_write) {
    static const enum tr_event events[] = {TR_CYCLES_UNITS, TR_CYCLES_L2, TR_CYCLES_LLC,
                                           TR_CYCLES_MEMORY};
    struct windows *windows = analysis->windows;
    const struct logged_block *block = logged_block(block_number_in(*analysis->block.entry));
    moment times[SOURCES] = {0};
    uint64_t traffic = memory_sweep(&windows->pipeline.memory, range, is_write, times);
    if (windows->accounts.used > MOST_ACCOUNT_BYTES)
        windows_settle(windows);
    if (windows->exact && exact_payer(windows->exact) != block)
        return;
    struct account *account = account_new(windows, block);
    if (!account)
        return;
    struct payer payer = {account->sums[MIN(step, account->step_count - 1)],
                          windows->is_sampled ? &windows->unread_total : &windows->unflushed};
    for (size_t source = 0; source < LENGTH(events); source++)
        pay(payer, LANE(events[source]), cost_of(times[source]));
    pay(payer, LANE(TR_TRAFFIC_BYTES), traffic * ONE);
    pass_on(analysis);
}
