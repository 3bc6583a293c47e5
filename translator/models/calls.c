/* The calls that a thread is inside, for an exact profile: all the ways in and out of them. */
#include "models/call_frames.h"
#include "models/parked.h"

#include <sys/mman.h>

enum { SLOT = sizeof(uint64_t) };

/* The height of a root, above its anchor. No return passes it. */
enum { ROOT_RISE = 1 << 30 };

/* --- Edges ------------------------------------------------------------------------------------ */

struct chunk {
    struct chunk *older;
    size_t used;
};

enum { CHUNK_BYTES = 64 << 10 };

static void *take_record(struct calls *calls, size_t bytes) {
    if (!calls->chunk || calls->chunk->used + bytes > CHUNK_BYTES) {
        struct chunk *chunk = map_pages(0, CHUNK_BYTES, PROT_READ | PROT_WRITE);
        if (!chunk)
            return NULL;
        *chunk = (struct chunk){calls->chunk, sizeof *chunk};
        calls->chunk = chunk;
    }
    calls->chunk->used += bytes;
    return (char *)calls->chunk + calls->chunk->used - bytes;
}

/* Zeroed if it is new. NULL without memory. */
static void *find_record(struct calls *calls, uint64_t key, size_t bytes) {
    void **record = (void **)table_enter(&calls->records, key);
    if (record && !*record)
        *record = take_record(calls, bytes);
    calls->lacks_memory |= !record || !*record;
    return calls->lacks_memory ? NULL : *record;
}

static uint32_t tag_of_function(const struct function *function) {
    return !function ? NO_TAG : function->tag == STUB_TAG ? NAMELESS_TAG : function->tag;
}

static struct function *running_function(const struct calls *calls);

/* NULL without memory. */
static struct edge *find_edge(struct calls *calls, struct logged_block *site,
                              struct function *callee) {
    struct edge *edge =
        find_record(calls, key_of(EDGE, site ? site->number : 0, callee->number), sizeof *edge);
    if (!edge || edge->callee)
        return edge;
    const struct function *caller = !site ? NULL
                                    : site->function->tag >= FIRST_FUNCTION
                                        ? site->function
                                        : running_function(calls);
    size_t pair_bytes = sizeof(struct pair) + calls->rows.event_count * sizeof(uint64_t);
    *edge = (struct edge){
        callee->number,
        tag_of_function(caller),
        .pair = find_record(calls, key_of(PAIR, caller ? caller->number : 0, callee->number),
                            pair_bytes),
        .whole = find_record(calls, key_of(WHOLE, 0, callee->number), sizeof(struct pair)),
        site,
        callee,
        calls->edges};
    calls->edges = edge;
    return edge->pair && edge->whole ? edge : NULL;
}

static uint64_t *row_of(struct calls *calls, struct edge *edge) {
    if (!edge->row)
        edge->row = &calls->rows.words[rows_for_calls(&calls->rows, edge->site, edge->callee)];
    edge->usual_row = is_usual(edge) ? edge->row : NULL;
    return edge->row;
}

void calls_forget_rows(struct calls *calls) {
    for (struct edge *edge = calls->edges; edge; edge = edge->next)
        edge->row = edge->usual_row = NULL;
    size_t count = MIN(blocks_limit(), calls->usages.room / sizeof(struct usage));
    for (struct usage *at = usage_of(calls, 0); count--; at++) {
        if (at->runs) {
            at->runs = NULL;
            at->counted_tag = NO_TAG;
        }
    }
}

/* --- Frames ----------------------------------------------------------------------------------- */

static struct function *running_function(const struct calls *calls) {
    return calls->top >= calls->now.root ? frame_at(calls, calls->top)->edge->callee : NULL;
}

static bool reserve(struct calls *calls, struct buffer *buffer, size_t bytes) {
    calls->lacks_memory |= bytes > buffer->room && !buffer_reserve(buffer, bytes);
    return !calls->lacks_memory;
}

static bool reserve_frames(struct calls *calls, size_t more) {
    return reserve(calls, &calls->frames, (calls->top + 1 + more) * sizeof(struct call_frame));
}

static void update_counting(struct calls *calls) {
    uint32_t toggled = calls->now.toggled;
    bool is_inside = engine.control->exact.toggles_flip ? toggled % 2 : toggled > 0;
    calls->is_counting = !calls->is_stopped && calls->is_off == is_inside;
}

/* Code that is not counted needs no rows. */
static void settle_frame(struct calls *calls, const struct call_frame *frame) {
    struct pair *pair = frame->edge->pair;
    if (!frame->edge->row &&
        memcmp(pair->totals, calls->totals, calls->rows.event_count * sizeof(uint64_t)) == 0)
        return;
    row_of(calls, frame->edge);
    add_to_row(calls, so_far(calls), frame);
    note_totals(calls, so_far(calls), pair);
}

static void push(struct calls *calls, struct edge *edge, uint32_t height) {
    if (!edge || !reserve_frames(calls, 1))
        return;
    bool is_outermost = edge->whole->innermost < calls->now.root;
    calls->top++;
    link_frame(calls, so_far(calls), frame_at(calls, calls->top), calls->top, edge, height);
    calls->now.tag = tag_of_function(edge->callee);
    if (edge->callee->triggers && is_outermost)
        calls->entered = edge->callee;
    if (edge->callee->is_toggled && is_outermost) {
        calls->now.toggled++;
        update_counting(calls);
    }
}

/* The thread is then as if at the frame's site. */
static void pop(struct calls *calls) {
    ASSERT(calls->top >= calls->now.root);
    const struct call_frame *frame = frame_at(calls, calls->top--);
    const struct edge *edge = frame->edge;
    unlink_frame(frame);
    if (frame->outer_of_pair < calls->now.root)
        settle_frame(calls, frame);
    if (edge->callee->triggers & 1 << TR_DUMP_AFTER && frame->outer_of_function < calls->now.root)
        calls->left = edge->callee;
    if (edge->callee->is_toggled && frame->outer_of_function < calls->now.root) {
        calls->now.toggled--;
        update_counting(calls);
    }
    calls->now.site = edge->site;
    calls->now.tag = edge->caller_tag;
}

static void pop_all(struct calls *calls) {
    while (calls->top >= calls->now.root)
        pop(calls);
    ASSERT(calls->now.toggled == 0);
}

/* Pops the frames that lie below a height, and returns whether there were any. */
static bool leave(struct calls *calls, uint32_t height) {
    uint32_t top = calls->top;
    while (calls->top > calls->now.root && has_passed(height, frame_at(calls, calls->top)))
        pop(calls);
    return calls->top != top;
}

static uint32_t root_height(const struct calls *calls) {
    return (uint32_t)calls->now.anchor + ROOT_RISE;
}

/* Chains the open frames among those that are new since the last time. Returns the innermost. */
static uint32_t last_open(struct calls *calls) {
    uint32_t index = calls->top, root = calls->now.root;
    while (index >= root && !frame_at(calls, index)->last_open)
        index--;
    uint32_t last = index >= root ? frame_at(calls, index)->last_open : 0;
    while (index++ < calls->top) {
        last = frame_at(calls, index)->outer_of_pair < root ? index : last;
        frame_at(calls, index)->last_open = last;
    }
    return last;
}

static uint32_t open_before(const struct calls *calls, uint32_t index) {
    return index > calls->now.root ? frame_at(calls, index - 1)->last_open : 0;
}

void calls_settle(struct calls *calls) {
    for (uint32_t index = last_open(calls); index; index = open_before(calls, index))
        settle_frame(calls, frame_at(calls, index));
}

/* --- Following any block ---------------------------------------------------------------------- */

/* The call that turns counting on counts, and so does the one that turns it off. */
static void push_call(struct calls *calls, struct edge *edge, uint32_t height, bool is_call) {
    bool was_counting = calls->is_counting;
    push(calls, edge, height);
    if (edge && is_call && (was_counting || calls->is_counting))
        ++*row_of(calls, edge);
}

static void begin_root(struct calls *calls, struct logged_block *block) {
    pop_all(calls);
    calls->now.is_provisional = !block->is_entry;
    push_call(calls, find_edge(calls, NULL, block->function), root_height(calls), block->is_entry);
}

static uint32_t innermost_of(const struct calls *calls, const struct function *function) {
    const struct pair *whole =
        (const struct pair *)table_find(&calls->records, key_of(WHOLE, 0, function->number));
    return whole ? whole->innermost : 0;
}

/* Functions that jump to each other in a ring get no more frames after the first round. */
static struct edge *jump(struct calls *calls, struct logged_block *block) {
    const struct call_frame *top = frame_at(calls, calls->top);
    uint32_t height = top->height,
             inner = block->is_entry ? 0 : innermost_of(calls, block->function);
    struct edge *edge = NULL;
    if (is_at_height(calls, inner, height)) {
        while (calls->top > inner)
            pop(calls);
    } else {
        if (top->edge->is_resolver && block->is_entry && calls->top > calls->now.root)
            pop(calls);
        edge = find_edge(calls, calls->now.site, block->function);
    }
    if (edge && !is_at_height(calls, edge->pair->innermost, height))
        push_call(calls, edge, height, block->is_entry);
    else if (edge && block->is_entry && calls->is_counting)
        ++*row_of(calls, edge);
    calls->now.tag = tag_of_function(block->function);
    return edge;
}

static struct edge *call(struct calls *calls, struct logged_block *block, uint32_t height) {
    struct logged_block *site = calls->now.site;
    leave(calls, height + 1);
    struct edge *edge = find_edge(calls, site, block->function);
    push_call(calls, edge, height, true);
    return edge;
}

/* A root gives way if it returns, as at the start of a coroutine, or has only switched stacks. */
static struct edge *go_elsewhere(struct calls *calls, struct logged_block *block, uint32_t height) {
    struct position *now = &calls->now;
    bool has_left = leave(calls, height);
    if (block->function->tag == now->tag)
        return NULL;
    if (has_left || frame_at(calls, calls->top)->height != root_height(calls) ||
        !(now->ending == ENDS_IN_RETURN || now->is_provisional) ||
        (!block->is_entry && innermost_of(calls, block->function) >= now->root))
        return jump(calls, block);
    begin_root(calls, block);
    return NULL;
}

/* A stub that has pushed anything has led to the dynamic linker. */
void calls_follow(struct calls *calls, struct logged_block *block, uint32_t height) {
    struct position *now = &calls->now;
    uint32_t own_height = now->is_in_stub ? now->stub_height : height;
    struct edge *edge = NULL;
    if (calls->top < now->root)
        begin_root(calls, block);
    else if (now->ending == ENDS_IN_CALL)
        edge = call(calls, block, own_height);
    else if (now->ending == ENDS_IN_RETURN || now->is_in_stub || block->function->tag != now->tag)
        edge = go_elsewhere(calls, block, own_height);
    if (own_height != height && edge) {
        edge->is_resolver = true;
        edge->usual_row = NULL;
    }
    now->is_in_stub = false;
    now->site = block;
    now->ending = block->ending;
}

/* A stub's usage stays empty, so that calls_run() leaves it. */
void calls_count(struct calls *calls, struct logged_block *block) {
    struct usage *usage = usage_of(calls, block->number), unused = {0};
    uint32_t tag = block->function->tag;
    if (tag == STUB_TAG)
        usage = &unused;
    *usage = (struct usage){usage->runs || calls->is_counting ? tag : NO_TAG,
                            tag_after(block->ending, tag),
                            block->function->number,
                            (uint16_t)block->weights.of[TR_INSTRUCTIONS],
                            block->is_entry,
                            tag == NAMELESS_TAG,
                            usage->runs,
                            usage->edge};
    if (!calls->is_counting)
        return;
    struct function *home = tag == NAMELESS_TAG ? running_function(calls) : NULL;
    usage->runs = usage->runs ?: &calls->rows.words[rows_for_runs(&calls->rows, block, home)];
    ++*usage->runs;
    calls->totals[0] += usage->instructions;
    int16_t *weight = weights_of(calls, block->number);
    for (tr_event_set set = calls->weighed; set; set &= set - 1)
        *weight++ = block->weights.of[tr_first_event(set)];
    add_weights(calls, block->number);
}

void calls_return(struct calls *calls, uint64_t start, uint32_t height) {
    leave(calls, height);
    for (bool is_done = false;
         !is_done && calls->top > calls->now.root && frame_at(calls, calls->top)->height == height;
         pop(calls))
        is_done = frame_at(calls, calls->top)->edge->callee->start == start;
}

/* --- Threads ---------------------------------------------------------------------------------- */

static void begin_stack(struct calls *calls, uint64_t stack_pointer, uint64_t ucontext) {
    calls->now = (struct position){calls->top + 1, .anchor = stack_pointer, .ucontext = ucontext,
                                   .height = (uint32_t)stack_pointer};
    update_counting(calls);
}

void calls_start(struct calls *calls, uint64_t stack_pointer) {
    calls->weighed = engine.control->wanted & TR_WEIGHED & ~TR_BIT(TR_INSTRUCTIONS);
    for (tr_event_set set = calls->weighed; set; set &= set - 1)
        calls->weighed_count++;
    begin_stack(calls, stack_pointer, 0);
}

/* Each entry may add a frame. */
bool calls_prepare(struct calls *calls) {
    update_counting(calls);
    return reserve(calls, &calls->usages, blocks_limit() * sizeof(struct usage)) &&
           reserve(calls, &calls->weights,
                   blocks_limit() * calls->weighed_count * sizeof(int16_t)) &&
           reserve_frames(calls, (EVENT_BUFFER_BYTES + EVENT_BUFFER_SLACK_BYTES) / SLOT);
}

void calls_free(struct calls *calls) {
    buffer_free(&calls->frames);
    buffer_free(&calls->usages);
    buffer_free(&calls->weights);
    table_free(&calls->records);
    for (struct chunk *chunk = calls->chunk, *older; chunk; chunk = older) {
        older = chunk->older;
        unmap_pages(chunk, CHUNK_BYTES);
    }
}

/* --- Signals ---------------------------------------------------------------------------------- */

/* Past the limit, the handler takes the place of the one that it interrupts. */
void calls_begin_handler(struct calls *calls, uint64_t ucontext) {
    calls_settle(calls);
    if (calls->handler_count < MOST_HANDLERS)
        calls->interrupted[calls->handler_count++] = calls->now;
    else
        pop_all(calls);
    begin_stack(calls, ucontext, ucontext);
}

static void end_handler(struct calls *calls) {
    pop_all(calls);
    calls->now = calls->interrupted[--calls->handler_count];
    for (uint32_t index = last_open(calls); index; index = open_before(calls, index))
        note_totals(calls, so_far(calls), frame_at(calls, index)->edge->pair);
    update_counting(calls);
}

void calls_restart(struct calls *calls, uint64_t stack_pointer) {
    while (calls->handler_count)
        end_handler(calls);
    pop_all(calls);
    begin_stack(calls, stack_pointer, 0);
}

bool calls_end_handler(struct calls *calls, uint64_t ucontext) {
    size_t level = calls->handler_count;
    while (level > 0 &&
           (level == calls->handler_count ? &calls->now : &calls->interrupted[level])->ucontext !=
               ucontext)
        level--;
    while (level > 0 && calls->handler_count >= level)
        end_handler(calls);
    return level > 0;
}

/* --- Switches of stack ------------------------------------------------------------------------ */

/* No other stack is this near the stack pointer, and no array on the stack is larger than this. */
enum { NEAR_BYTES = 512, LARGEST_ARRAY_BYTES = 8 << 20 };

static uint64_t address_of_height(const struct calls *calls, uint32_t height) {
    uint64_t anchor = calls->now.anchor;
    return height == root_height(calls) ? anchor
                                        : anchor + (uint64_t)(int32_t)(height - (uint32_t)anchor);
}

static uint64_t address_of_frame(const struct calls *calls, uint32_t index) {
    return index < calls->now.root ? calls->now.anchor
                                   : address_of_height(calls, frame_at(calls, index)->height);
}

/* longjmp() and exceptions come to rest at a frame. A stack that is an array in one does not. */
static bool is_plainly_same(const struct calls *calls, uint64_t to) {
    uint64_t from = address_of_height(calls, calls->now.height);
    if (to + NEAR_BYTES < from)
        return false;
    if (to <= MAX(address_of_frame(calls, calls->top) + SLOT, from + NEAR_BYTES))
        return true;
    for (uint32_t i = calls->top; i > calls->now.root && address_of_frame(calls, i) <= to; i--)
        if (to - address_of_frame(calls, i) <= SLOT)
            return true;
    return false;
}

static bool is_above(const struct calls *calls, uint64_t to) {
    return to >= address_of_height(calls, calls->now.height) && to <= calls->now.anchor;
}

/* The code that goes on, such as the rest of longjmp(), has no frame there. */
static void arrive_unseen(struct calls *calls) {
    calls->now.site = NULL;
    calls->now.ending = ENDS_PLAINLY;
    calls->now.tag = NO_TAG;
    calls->now.is_in_stub = false;
}

static uint64_t key_of_interruption(uint64_t ucontext) {
    return key_of(INTERRUPTION, 0, 0) | ucontext;
}

/* One that preempts a coroutine returns after all, perhaps between a call and its callee. */
static void leave_handler(struct calls *calls) {
    struct position *kept =
        find_record(calls, key_of_interruption(calls->now.ucontext), sizeof *kept);
    end_handler(calls);
    if (kept)
        *kept = calls->now;
    arrive_unseen(calls);
}

void calls_end_interruption(struct calls *calls, uint64_t ucontext) {
    struct position *kept =
        (struct position *)table_find(&calls->records, key_of_interruption(ucontext));
    if (!kept || !kept->site)
        return;
    calls->now.tag = kept->tag;
    calls->now.site = kept->site;
    calls->now.ending = kept->ending;
    calls->now.is_in_stub = kept->is_in_stub;
    calls->now.stub_height = kept->stub_height;
    kept->site = NULL;
}

bool calls_stay(struct calls *calls, uint64_t stack_pointer) {
    while (!is_plainly_same(calls, stack_pointer)) {
        if (!calls->handler_count || is_above(calls, stack_pointer))
            return false;
        leave_handler(calls);
    }
    return true;
}

/* Returns where its outermost return address is, or 0. */
static uint64_t park(const struct calls *calls) {
    const struct parked_frame *outer = NULL;
    uint64_t outermost = 0;
    for (uint32_t i = calls->now.root; i <= calls->top; i++) {
        const struct edge *edge = frame_at(calls, i)->edge;
        uint64_t address = address_of_frame(calls, i);
        uint32_t depth = (uint32_t)(address_of_frame(calls, i - 1) - address);
        outermost = outermost ?: depth ? address : 0;
        if (!(outer = parked_add(outer, edge->site, edge->callee, depth, address)))
            break;
    }
    return outermost;
}

static void resume(struct calls *calls, const struct parked_stack *stack) {
    pop_all(calls);
    begin_stack(calls, stack->anchor, calls->now.ucontext);
    uint32_t height = root_height(calls);
    uint64_t address = stack->anchor;
    for (size_t i = stack->count; i-- > 0;) {
        const struct parked_frame *frame = stack->frames[i];
        if (frame->depth)
            height = (uint32_t)(address -= frame->depth);
        push(calls, find_edge(calls, frame->site, frame->callee), height);
    }
    arrive_unseen(calls);
}

/* A function that makes room for an array has its frame pointer in its frame. */
static bool has_made_array(const struct calls *calls, uint64_t to, uint64_t frame_pointer) {
    uint64_t from = address_of_height(calls, calls->now.height);
    return to < from && from - to < LARGEST_ARRAY_BYTES && frame_pointer + NEAR_BYTES >= from &&
           frame_pointer < address_of_frame(calls, calls->top);
}

/* A new stack that is an array in one of the frames is taken for more of the same. */
void calls_switch(struct calls *calls, uint64_t stack_pointer, uint64_t frame_pointer) {
    struct parked_stack stack;
    uint64_t outermost = park(calls);
    bool is_array = has_made_array(calls, stack_pointer, frame_pointer);
    if (parked_find(stack_pointer, &stack) && !(is_array && stack.outermost == outermost)) {
        resume(calls, &stack);
    } else if (!is_array && !is_above(calls, stack_pointer)) {
        pop_all(calls);
        begin_stack(calls, stack_pointer, calls->now.ucontext);
    }
    calls->now.height = (uint32_t)stack_pointer;
}
