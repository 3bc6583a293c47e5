/* What recordings have found of the program's ways, and the plans for traces that follow from it.
 *
 * A call whose callee soon returns is inlined. The callee's blocks then have a context, which
 * stands for the inlined calls that they are in, and each context has its own profile and its own
 * traces. A way that has no trace in its context falls back to the code that has no context.
 *
 * A recording is gone through twice: to judge its calls, and to count each block's ways in the
 * context that it would have. A trace that later recordings disagree with is made again. */
#include "core/traces.h"

#include "models/heap.h"

/* Counts are halved before they overflow, so the latest recordings weigh most. */
static void count_in(uint8_t *counts, size_t length, size_t index) {
    if (++counts[index] == UINT8_MAX)
        for (size_t i = 0; i < length; i++)
            counts[i] /= 2;
}

/* --- Profiles --------------------------------------------------------------------------------- */

/* Of a block in one context. */
struct profile {
    uint64_t ways[WAYS];      /* where it has gone, the likeliest first */
    uint8_t counts[WAYS + 1]; /* the last is for all other places */
    uint8_t runs;
    uint16_t callee;   /* the context that returns here, or 0 */
    uint32_t recorded; /* metadata, like the next */
    uint32_t trace;
};

static struct profile *profile_find(uint64_t key) {
    const struct block *block = block_find(key);
    return block && block->profile ? cache_metadata(block->profile) : NULL;
}

static struct profile *profile_get(uint64_t key) {
    struct block *block = block_get(key);
    if (!block->profile)
        block->profile = cache_add_metadata(&(struct profile){0}, sizeof(struct profile));
    return cache_metadata(block->profile);
}

static size_t place_of(const struct profile *profile, uint64_t pc) {
    size_t place = 0;
    while (place < WAYS && profile->ways[place] != pc)
        place++;
    return place;
}

/* Other places wear the rarest way down, and then take its place. */
static void note_way(struct profile *profile, uint64_t pc) {
    size_t place = place_of(profile, pc);
    if (place == WAYS && profile->counts[WAYS - 1] > 0)
        profile->counts[WAYS - 1]--;
    else if (place == WAYS)
        place--;
    count_in(profile->counts, WAYS + 1, place);
    if (place == WAYS)
        return;
    uint8_t count = profile->counts[place];
    for (; place > 0 && profile->counts[place - 1] < count; place--) {
        profile->ways[place] = profile->ways[place - 1];
        profile->counts[place] = profile->counts[place - 1];
    }
    profile->ways[place] = pc;
    profile->counts[place] = count;
}

/* Whether the first `ways` are taken at least `odds` times as often as all others. */
static bool mostly_takes(const struct profile *profile, size_t ways, unsigned odds) {
    unsigned sums[2] = {0};
    for (size_t i = 0; i <= WAYS; i++)
        sums[i < ways] += profile->counts[i];
    return sums[true] > 0 && sums[true] >= odds * sums[false];
}

/* --- Contexts --------------------------------------------------------------------------------- */

enum { CONTEXTS = 1 << 14, DEEPEST = 6 };

/* The first is for no context. */
static struct context {
    uint64_t return_pc;
    uint32_t site; /* metadata: the recorded block that has the call */
    uint16_t caller, depth;
} contexts[CONTEXTS];
static size_t context_count;

/* Code that follows the stack, or watches the heap, must see each call and return. */
static bool may_inline(void) {
    return (!engine.mode.flags || logs_only_for_totals()) && !heap_mode;
}

/* A guard that fails leads to the block that starts at its branch, which must not fail likewise. */
static bool may_pass(uint64_t key, const struct recorded_block *block) {
    return may_inline() && block->keeps_context &&
           (context_in(key) || block->count > 1 || !block->is_indirect);
}

/* For the call at the end of a block: the context of its callee, or 0 if it is a real call. */
static uint16_t callee_of(uint64_t key, const struct profile *profile) {
    enum { ODDS = 16 };
    const struct recorded_block *site = cache_metadata(profile->recorded);
    uint16_t caller = context_in(key);
    if (site->is_banned || !(caller ? site->calls[true] >= site->calls[false] : site->is_inlined) ||
        contexts[caller].depth == DEEPEST || !mostly_takes(profile, WAYS, ODDS))
        return 0;
    struct profile *after = profile_get(key_in(caller, site->end));
    if (!after->callee && context_count < CONTEXTS) {
        after->callee = (uint16_t)context_count++;
        contexts[after->callee] =
            (struct context){site->end, profile->recorded, caller, contexts[caller].depth + 1};
    }
    return after->callee;
}

uint64_t trace_home(uint64_t key) {
    uint64_t pc = pc_in(key);
    for (uint16_t context = context_in(key); context; context = contexts[context].caller)
        pc = contexts[context].return_pc;
    return pc;
}

/* --- Judging calls ---------------------------------------------------------------------------- */

/* A signal may have taken the thread elsewhere. */
static bool can_lead_to(const struct recorded_block *block, uint64_t pc) {
    if (block->is_indirect || block->kind == KIND_RETURN)
        return true;
    return (pc == block->end && block->kind != KIND_JUMP && block->kind != KIND_CALL) ||
           (pc == block->target && block->kind >= KIND_CONDITIONAL);
}

/* The margins keep a call from changing back and forth. */
static void judge(struct recorded_block *site, bool is_fit) {
    enum { LEAST_CALLS = 7, ODDS_TO_START = 12, ODDS_TO_STAY = 6 };
    count_in(site->calls, 2, is_fit);
    unsigned odds = site->is_inlined ? ODDS_TO_STAY : ODDS_TO_START;
    site->is_inlined = site->calls[true] >= MAX(LEAST_CALLS, odds * site->calls[false]);
}

/* Whether the callee has gone a way that is new since its first run, which is as often as an
 * inlined one would have to fall back. One with many ways would also take much code. */
static bool has_surprised(struct recorded_block *site, const uint32_t *recorded, size_t count) {
    enum { MOST_WAYS = 64 };
    uint8_t before = site->seen_count;
    for (size_t i = 0; i < count; i++) {
        unsigned bit = (recorded[i] * 31 + recorded[i + 1]) * 0x9e3779b1 >> 25;
        if (!(site->seen[bit / 64] >> bit % 64 & 1))
            site->seen_count++;
        site->seen[bit / 64] |= UINT64_C(1) << bit % 64;
    }
    return site->seen_count > (before ? MIN(before, MOST_WAYS) : MOST_WAYS);
}

/* A call is fit to be inlined if it soon returns, and all the calls within it are fit. */
static void judge_calls(const uint32_t *recorded, size_t count, bool is_cut_short) {
    enum { MOST_BLOCKS = 128 };
    struct {
        struct recorded_block *site;
        size_t start;
    } open[DEEPEST + 1];
    size_t depth = 0;
    for (size_t i = 0; i + 1 < count; i++) {
        struct recorded_block *block = cache_metadata(recorded[i]);
        uint64_t next = ((struct recorded_block *)cache_metadata(recorded[i + 1]))->pc;
        bool is_broken = !block->keeps_context || !can_lead_to(block, next);
        if (block->kind == KIND_CALL) {
            open[depth].site = block;
            open[depth++].start = i;
            is_broken |= block->is_banned;
        } else if (block->kind == KIND_RETURN && depth > 0) {
            is_broken |= next != open[depth - 1].site->end;
            if (!is_broken) {
                size_t start = open[--depth].start;
                judge(open[depth].site,
                      !has_surprised(open[depth].site, recorded + start, i - start));
            }
        }
        while (depth > 0 && (is_broken || depth > DEEPEST || i - open[0].start > MOST_BLOCKS)) {
            judge(open[0].site, false);
            depth--;
            for (size_t j = 0; j < depth; j++)
                open[j] = open[j + 1];
        }
    }
    while (is_cut_short && depth > 0)
        judge(open[--depth].site, false);
}

/* Falling back is slow, so calls that often do are never inlined again. */
static void note_stay(uint16_t context, bool has_stayed) {
    enum { LEAST_FALLS = 4, ODDS = 8 };
    struct recorded_block *site = cache_metadata(contexts[context].site);
    count_in(site->stays, 2, has_stayed);
    site->is_banned |= site->stays[false] >= MAX(LEAST_FALLS, site->stays[true] / ODDS);
}

/* --- Following a recording -------------------------------------------------------------------- */

/* The context in which the block goes on to `pc`. */
static uint16_t context_after(uint64_t key, const struct profile *profile, uint64_t pc) {
    const struct recorded_block *block = cache_metadata(profile->recorded);
    uint16_t context = context_in(key), next = 0;
    if (may_pass(key, block) && can_lead_to(block, pc)) {
        if (block->kind == KIND_RETURN && context && pc == contexts[context].return_pc) {
            note_stay(context, true);
            return contexts[context].caller;
        }
        if (block->kind != KIND_RETURN && place_of(profile, pc) < WAYS)
            next = block->kind == KIND_CALL ? callee_of(key, profile) : context;
    }
    for (; context && !next; context = contexts[context].caller)
        note_stay(context, false);
    return next;
}

struct trace {
    uint32_t leader;
    uint32_t signature; /* of its calls, returns and indirect jumps */
    uint16_t reviewed;  /* the number of the recording that last did */
    uint8_t count;
    bool is_stale; /* for a leader: all of its fragment is */
    uint64_t keys[];
};

static uint16_t recording_number;

static void make_stale(const struct trace *trace) {
    ((struct trace *)cache_metadata(trace->leader))->is_stale = true;
}

/* Its trace needs a lookup entry. */
static void note_jumped_to(uint64_t key) {
    struct block *block = block_get(key);
    const struct profile *profile = profile_get(key);
    if (!block->is_jumped_to && profile->trace)
        make_stale(cache_metadata(profile->trace));
    block->is_jumped_to = true;
}

bool traces_learn(const uint32_t *recorded, uint64_t *keys, size_t count, bool is_cut_short) {
    static uint64_t generation;
    if (generation != cache_generation())
        context_count = 1;
    generation = cache_generation();
    recording_number++;
    if (may_inline())
        judge_calls(recorded, count, is_cut_short);
    uint16_t context = 0;
    for (size_t i = 0; i < count; i++) {
        if (!cache_reserve())
            return false;
        const struct recorded_block *block = cache_metadata(recorded[i]);
        keys[i] = key_in(context, block->pc);
        struct profile *profile = profile_get(keys[i]);
        profile->recorded = recorded[i];
        profile->runs = (uint8_t)MIN(profile->runs + 1, UINT8_MAX);
        if (i + 1 == count) {
            if (is_cut_short && block->is_indirect)
                count_in(profile->counts, WAYS + 1, WAYS);
            break;
        }
        uint64_t next = ((const struct recorded_block *)cache_metadata(recorded[i + 1]))->pc;
        if (can_lead_to(block, next))
            note_way(profile, next);
        context = context_after(keys[i], profile, next);
        if (block->is_indirect && !context)
            note_jumped_to(next);
    }
    return true;
}

/* --- Plans ------------------------------------------------------------------------------------ */

/* Leaving by an exit costs several times what going on saves, unless blocks are logged. */
static bool has_usual_way(const struct profile *profile) {
    enum { ODDS = 4, LEAST_RUNS = 2 };
    return logs_traces() ? mostly_takes(profile, 1, 0)
                         : profile->counts[0] >= LEAST_RUNS && mostly_takes(profile, 1, ODDS);
}

/* With no context to keep, a guard must beat the lookup, and its target's exits be in reach. */
static bool is_worth_guarding(const struct recorded_block *block, const struct profile *profile) {
    enum { ODDS = 32, LEAST_RUNS = 8, NEAR_BYTES = 64 << 20 };
    return profile->counts[0] >= LEAST_RUNS && mostly_takes(profile, 1, ODDS) &&
           profile->ways[0] - block->pc + NEAR_BYTES < 2 * NEAR_BYTES;
}

/* Where a call, a return or an indirect jump leads. */
static void plan_passage(struct leg *leg, const struct profile *profile) {
    const struct recorded_block *block = cache_metadata(profile->recorded);
    uint16_t context = context_in(leg->key);
    if (block->kind == KIND_RETURN) {
        if (context)
            leg->next = key_in(contexts[context].caller, contexts[context].return_pc);
        return;
    }
    if (block->kind == KIND_CALL)
        context = callee_of(leg->key, profile);
    if (!profile->counts[0] ||
        !(context || (block->kind == KIND_JUMP && is_worth_guarding(block, profile))))
        return;
    leg->next = key_in(context, profile->ways[0]);
    for (size_t i = 1; context && i < WAYS && profile->counts[i]; i++)
        leg->other_ways[i - 1] = profile->ways[i];
}

static bool has_passage(const struct recorded_block *block) {
    return block->is_indirect || block->kind == KIND_CALL || block->kind == KIND_RETURN;
}

static struct leg leg_at(uint64_t key, const struct profile *profile) {
    const struct recorded_block *block = cache_metadata(profile->recorded);
    struct leg leg = {.key = key, .last_pc = block->last_pc};
    if (has_passage(block)) {
        if (may_pass(key, block))
            plan_passage(&leg, profile);
    } else if (block->may_go_on && has_usual_way(profile)) {
        leg.next = key_in(context_in(key), profile->ways[0]);
        leg.other_ways[0] = profile->counts[1] ? profile->ways[1] : 0;
    }
    return leg;
}

static struct plan plan;

static bool is_planned(uint64_t key) {
    for (size_t i = 0; i < plan.count; i++)
        if (plan.legs[i].key == key)
            return true;
    return false;
}

bool trace_is_stale(uint32_t leader) {
    return ((const struct trace *)cache_metadata(leader))->is_stale;
}

static bool has_good_trace(const struct profile *profile) {
    return profile->trace &&
           !trace_is_stale(((const struct trace *)cache_metadata(profile->trace))->leader);
}

/* In a context there is no first tier to stay in. */
bool trace_is_wanted(uint64_t key) {
    const struct profile *profile = profile_find(key);
    return profile && profile->runs >= (context_in(key) ? 1 : 2) && !has_good_trace(profile);
}

/* A long trace stops where another starts, or those of a long loop would overlap in many ways. */
const struct plan *trace_plan(uint64_t key) {
    enum { LONG_INSTRUCTIONS = TRACE_INSTRUCTIONS / 2 };
    size_t instructions = 0, exits = 0, guards = 0;
    plan.count = 0;
    for (const struct profile *profile; (profile = profile_find(key)) && profile->recorded;) {
        const struct recorded_block *block = cache_metadata(profile->recorded);
        if (instructions + block->count >= TRACE_INSTRUCTIONS ||
            (instructions >= LONG_INSTRUCTIONS && has_good_trace(profile)))
            break;
        plan.legs[plan.count] = leg_at(key, profile);
        key = plan.legs[plan.count++].next;
        instructions += block->count;
        exits += block->kind == KIND_CONDITIONAL;
        guards += has_passage(block);
        if (!key || is_planned(key) || exits > TRACE_EXITS || guards == TRACE_GUARDS ||
            plan.count == LENGTH(plan.legs))
            break;
    }
    ASSERT(plan.count > 0);
    return &plan;
}

/* The order of a leg's ways is left out, as it matters little. */
static uint32_t sign(uint32_t signature, const struct leg *leg) {
    uint64_t sum = pc_in(leg->next);
    for (size_t i = 0; i < LENGTH(leg->other_ways); i++)
        sum += leg->other_ways[i];
    return (uint32_t)(hash_add(signature, sum) >> 32);
}

static bool ends_in_passage(uint64_t key) {
    return has_passage(cache_metadata(profile_find(key)->recorded));
}

uint32_t trace_note_made(size_t legs, uint32_t leader) {
    ASSERT(legs > 0 && legs <= plan.count);
    struct trace made = {leader, .reviewed = recording_number, .count = (uint8_t)legs};
    uint32_t number = cache_add_metadata(&made, sizeof made);
    struct trace *trace = cache_metadata(number);
    trace->leader = leader ?: number;
    for (const struct leg *leg = plan.legs; leg < plan.legs + legs; leg++) {
        cache_add_metadata(&leg->key, sizeof leg->key); /* just after it */
        if (ends_in_passage(leg->key))
            trace->signature = sign(trace->signature, leg);
    }
    profile_get(plan.legs[0].key)->trace = number;
    return trace->leader;
}

static struct trace *trace_at(uint64_t key) {
    const struct profile *profile = profile_find(key);
    return profile && profile->trace ? cache_metadata(profile->trace) : NULL;
}

size_t trace_follow(const uint64_t *keys, size_t count) {
    const struct trace *trace = trace_at(keys[0]);
    size_t legs = 1;
    while (trace && legs < MIN(count, trace->count) && keys[legs] == trace->keys[legs])
        legs++;
    return legs;
}

void trace_review(uint64_t key) {
    enum { ODDS = 2 };
    struct trace *trace = trace_at(key);
    if (!trace || trace->reviewed == recording_number)
        return;
    trace->reviewed = recording_number;
    uint32_t signature = 0;
    for (size_t i = 0; i < trace->count; i++) {
        const struct profile *profile = profile_find(trace->keys[i]);
        if (ends_in_passage(trace->keys[i])) {
            struct leg leg = leg_at(trace->keys[i], profile);
            signature = sign(signature, &leg);
        } else if (i + 1 < trace->count && profile->ways[0] != pc_in(trace->keys[i + 1]) &&
                   mostly_takes(profile, 1, ODDS)) {
            make_stale(trace);
        }
    }
    if (signature != trace->signature)
        make_stale(trace);
}
