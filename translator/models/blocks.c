/* What the replay knows of the blocks that translated code logs, and of their functions.
 *
 * Records are made under the lock, and are never freed or moved, so a replay needs none. */
#include "models/blocks.h"

#include "exec.h"

#include <sys/mman.h>

static struct tr_context *own_context(void) {
    return context_of(own_thread());
}

/* --- Functions -------------------------------------------------------------------------------- */

/* The host lists a file's functions a window at a time, as each question costs two switches of
 * thread. Generated code gets new names all the time, so there it is asked about one address. */
enum { WINDOW_BYTES = 16 << 10 };

struct listing {
    struct listing *next; /* for the rest of the window */
    struct tr_range range;
    size_t count;
    struct tr_function each[];
};

static struct table listings, functions;
static uint32_t function_limit = FIRST_FUNCTION;
static struct perf_map perf_map;

/* What is at an address. Its identity is 0 in a gap. */
struct found {
    struct tr_function function;
    uint32_t area;
};

/* NULL without an answer. */
static const struct tr_question *ask_host(uint32_t area, struct tr_range range) {
    struct tr_question *question = question_begin(TR_ASK_FUNCTIONS);
    question->node = area;
    question->start = range.start;
    question->end = range.end;
    if (question_ask(own_context()) && question->end > range.start)
        return question;
    note_flaw(TR_FUNCTIONS_UNKNOWN);
    return NULL;
}

static struct listing *listing_new(uint32_t area, struct tr_range range) {
    const struct tr_question *answer = ask_host(area, range);
    size_t count = answer ? MIN(answer->caller_count, TR_MOST_CALLERS) : 0;
    struct listing *listing = keep(sizeof *listing + count * sizeof *listing->each);
    if (!listing)
        return NULL;
    *listing = (struct listing){NULL, {range.start, answer ? answer->end : range.end}, count};
    if (answer)
        memcpy(listing->each, answer->functions, count * sizeof *listing->each);
    return listing;
}

static struct tr_function gap(uint64_t start, uint64_t end) {
    return (struct tr_function){start, .bytes = (uint32_t)(end - start)};
}

static struct tr_function search(const struct listing *listing, uint64_t pc) {
    uint64_t start = listing->range.start;
    for (const struct tr_function *at = listing->each; at < listing->each + listing->count; at++) {
        if (pc < at->start + at->bytes)
            return pc >= at->start ? *at : gap(start, at->start);
        start = at->start + at->bytes;
    }
    return gap(start, listing->range.end);
}

static struct tr_function find_in_file(const struct area *area, uint64_t pc) {
    uint64_t start = pc - pc % WINDOW_BYTES;
    struct tr_range rest = {MAX(start, area->range.start),
                            MIN(start + WINDOW_BYTES, area->range.end)};
    struct listing **link =
        (struct listing **)table_enter(&listings, hash_add(start, area->node) | 1);
    for (; link && (*link || (*link = listing_new(area->node, rest))); link = &(*link)->next) {
        if (pc < (*link)->range.end)
            return search(*link, pc);
        rest.start = (*link)->range.end;
    }
    abandon_engine(TR_NO_MEMORY);
    return gap(pc, pc + 1);
}

static struct tr_function find_generated(const struct area *area, uint64_t pc) {
    static struct tr_function last;
    if (perf_map_has_changed(&perf_map)) {
        perf_map_show(&perf_map, own_context());
        last.bytes = 0;
    }
    if (pc - last.start < last.bytes)
        return last;
    const struct tr_question *answer =
        perf_map.signature ? ask_host(area->node, (struct tr_range){pc, pc + 1}) : NULL;
    if (answer && answer->caller_count)
        return last = answer->functions[0];
    return gap(pc - pc % PAGE_BYTES, pc - pc % PAGE_BYTES + PAGE_BYTES);
}

/* A block is asked about as it is read, and again as it is described. */
static const struct found *find(uint64_t pc) {
    static struct found found;
    static uint32_t epoch;
    static uint64_t asked;
    static bool is_generated;
    if (epoch == areas_epoch() && pc - found.function.start < found.function.bytes &&
        (!is_generated || pc == asked))
        return &found;
    struct area area = area_find(own_context(), pc);
    found.function = area.is_generated ? find_generated(&area, pc) : find_in_file(&area, pc);
    found.area = perf_map_node(&perf_map, own_context(), &area);
    epoch = areas_epoch();
    asked = pc;
    is_generated = area.is_generated;
    return &found;
}

struct tr_range functions_extent(uint64_t pc) {
    if (!follows_functions() || is_uncounted(pc))
        return (struct tr_range){0, UINT64_MAX};
    const struct tr_function *function = &find(pc)->function;
    return (struct tr_range){function->start, function->start + function->bytes};
}

bool functions_is_stub(uint64_t pc) {
    return is_exact_profile() && !is_uncounted(pc) && find(pc)->function.is_stub;
}

/* NULL without memory. */
static struct function *function_at(const struct found *found, uint64_t pc) {
    const struct tr_function *known = &found->function;
    bool is_named = known->identity && !known->is_stub;
    uint64_t key = is_named ? known->identity : hash_add(hash_add(0, pc), found->area);
    struct function **function = (struct function **)table_enter(&functions, key ?: 1);
    if (!function || *function || !(*function = keep(sizeof **function)))
        return function ? *function : NULL;
    uint32_t number = function_limit++;
    **function = (struct function){is_named ? known->start : pc,
                                   number,
                                   is_named         ? number
                                   : known->is_stub ? STUB_TAG
                                                    : NAMELESS_TAG,
                                   found->area,
                                   .is_toggled = known->is_toggled,
                                   known->triggers};
    return *function;
}

void functions_inherit(void) {
    perf_map_inherit(&perf_map);
}

/* --- Blocks ----------------------------------------------------------------------------------- */

static struct table numbers; /* by a hash of the content */
static uint32_t block_room;
struct logged_blocks logged_blocks = {.limit = 1};

/* The old array stays, since a replay may be reading it. */
static bool make_room(void) {
    if (logged_blocks.limit < block_room)
        return true;
    uint32_t room = MAX(4 * block_room, 1U << 16);
    struct logged_block **larger = room <= 1U << BLOCK_NUMBER_BITS
                                       ? map_pages(0, room * sizeof(void *), PROT_READ | PROT_WRITE)
                                       : NULL;
    if (!larger)
        return false;
    memcpy(larger, logged_blocks.each, block_room * sizeof(void *));
    __atomic_store_n(&logged_blocks.each, larger, __ATOMIC_RELEASE);
    block_room = room;
    return true;
}

static void weigh_block(struct logged_block *block) {
    block->weights = (struct tr_weights){{0}};
    for (size_t i = 0; i < block->count; i++)
        for (size_t event = 0; event < TR_WEIGHED_EVENTS; event++)
            block->weights.of[event] =
                (int16_t)(block->weights.of[event] +
                          engine.control->classes[block->steps[i].class].weights.of[event]);
}

/* With `copies_steps`, they are the caller's. */
static uint32_t enter(struct logged_block model, uint64_t hash, bool copies_steps) {
    uint64_t *number = table_enter(&numbers, hash ?: 1);
    if (number && *number)
        return (uint32_t)*number;
    size_t step_bytes = copies_steps ? model.count * sizeof *model.steps : 0;
    struct logged_block *block = number && make_room() ? keep(sizeof *block + step_bytes) : NULL;
    if (!block) {
        abandon_engine(TR_NO_MEMORY);
        return 0;
    }
    *block = model;
    if (copies_steps)
        block->steps = memcpy(block + 1, model.steps, step_bytes);
    if (is_exact_profile())
        weigh_block(block);
    *number = block->number = logged_blocks.limit;
    logged_blocks.each[block->number] = block;
    __atomic_store_n(&logged_blocks.limit, logged_blocks.limit + 1, __ATOMIC_RELEASE);
    return block->number;
}

uint32_t blocks_add(const struct step *steps, size_t count, enum ending ending) {
    ASSERT(engine_is_locked() && count > 0);
    struct logged_block block = {steps, .count = (uint8_t)count, .ending = ending};
    uint64_t hash = ending;
    if (is_exact_profile()) {
        const struct found *found = find(steps->pc);
        if (!(block.function = function_at(found, steps->pc))) {
            abandon_engine(TR_NO_MEMORY);
            return 0;
        }
        block.area = found->area;
        block.is_entry = steps->pc == found->function.start || block.function->tag < FIRST_FUNCTION;
        hash = hash_add(hash, (uint64_t)block.area << 32 | block.function->number << 3);
    }
    for (const struct step *at = steps; at < steps + count; at++)
        hash = hash_add(hash_add(hash, at->pc), (uint64_t)at->class << 24 |
                                                    (uint64_t)at->length << 16 |
                                                    (uint64_t)at->words << 8 | at->each);
    return enter(block, hash, true);
}

uint32_t blocks_shorten(uint32_t number, size_t steps_left) {
    struct logged_block part = *logged_block(number);
    ASSERT(steps_left < part.count);
    part.count = (uint8_t)(part.count - steps_left);
    part.ending = ENDS_PLAINLY;
    part.node = 0;
    return enter(part, hash_add(hash_add(~UINT64_C(0), number), steps_left), false);
}

size_t block_step_at(struct block_cursor *cursor, const uint64_t *entry) {
    const struct logged_block *block = logged_block(block_number_in(*cursor->entry));
    size_t offset = (size_t)(entry - cursor->entry - 1);
    while (cursor->step + 1 < block->count &&
           cursor->words + block->steps[cursor->step].words <= offset)
        cursor->words += block->steps[cursor->step++].words;
    return cursor->step;
}
