/* The calls that a thread is inside, for an exact profile.
 *
 * Of all the frames between the same two functions only the outermost is *open*: it has the totals
 * as of its start, and adds the difference to its row. So recursion counts once, and bringing the
 * rows up to date takes no longer for a deep stack. */
#include "models/calls.h"

#include "models/parked.h"

enum { SLOT = sizeof(uint64_t) };

/* The height of a root, above its anchor. No return passes it. */
enum { ROOT_RISE = 1 << 30 };

/* --- Edges ------------------------------------------------------------------------------------ */

struct edge {
    struct logged_block *site; /* NULL for a root */
    struct function *callee, *caller;
    uint32_t row;
    uint32_t pair;      /* the first edge between the same two functions */
    uint32_t innermost; /* of that edge: the index of the pair's innermost frame, or 0 */
    bool is_resolver;   /* the dynamic linker's, which goes on to the function that was meant */
};

static struct edge *edge_at(const struct calls *calls, uint32_t number) {
    return (struct edge *)calls->edges.start + number;
}

static bool has_room(struct calls *calls, struct buffer *buffer, size_t bytes) {
    bool has = buffer->used + bytes <= buffer->room || buffer_reserve(buffer, bytes);
    calls->lacks_memory |= !has;
    return has;
}

static uint32_t enter_edge(struct calls *calls, uint64_t key, uint32_t number) {
    uint64_t *found = table_enter(&calls->edge_numbers, key);
    calls->lacks_memory |= !found;
    return found ? (uint32_t)(*found = *found ?: number) : 0;
}

/* 0 without memory. */
static uint32_t find_edge(struct calls *calls, struct logged_block *site, struct function *callee) {
    const uint64_t pair_mark = UINT64_C(1) << 63;
    uint32_t next = (uint32_t)(calls->edges.used / sizeof(struct edge));
    if (!has_room(calls, &calls->edges, sizeof(struct edge)))
        return 0;
    uint32_t number =
        enter_edge(calls, (uint64_t)(site ? site->number : 0) << 32 | callee->number, next);
    if (number != next)
        return number;
    struct function *caller = !site                                   ? NULL
                              : site->function->tag >= FIRST_FUNCTION ? site->function
                                                                      : calls->now.function;
    uint64_t pair = pair_mark | (uint64_t)(caller ? caller->number : 0) << 32 | callee->number;
    *(struct edge *)buffer_take(&calls->edges, sizeof(struct edge)) =
        (struct edge){site, callee, caller, .pair = enter_edge(calls, pair, next)};
    return number;
}

static inline uint64_t *row_of(struct calls *calls, struct edge *edge) {
    if (__builtin_expect(!edge->row, false))
        edge->row = rows_for_calls(&calls->rows, edge->site, edge->callee);
    return &calls->rows.words[edge->row];
}

void calls_forget_rows(struct calls *calls) {
    for (size_t i = 0; i < calls->edges.used / sizeof(struct edge); i++)
        edge_at(calls, (uint32_t)i)->row = 0;
}

/* --- Frames ----------------------------------------------------------------------------------- */

struct call_frame {
    uint32_t height; /* of its return address, or that of the frame before for a jump */
    uint32_t edge;
    uint32_t outer_of_function, outer_of_pair; /* what it has displaced as the innermost */
};

struct open_frame {
    uint32_t edge;
    uint32_t first_word; /* of its events in the row: the outermost, or the nested */
    uint64_t totals[];
};

static inline size_t open_bytes(const struct calls *calls) {
    return sizeof(struct open_frame) + calls->rows.event_count * sizeof(uint64_t);
}

static inline struct call_frame *frame_at(const struct calls *calls, uint32_t index) {
    return (struct call_frame *)calls->frames.start + index;
}

/* Frame 0 is never used. */
static inline uint32_t top_of(const struct calls *calls) {
    return (uint32_t)(calls->frames.used / sizeof(struct call_frame)) - 1;
}

static inline uint32_t *innermost_of(const struct calls *calls, const struct function *function) {
    return (uint32_t *)calls->innermost.start + function->number;
}

static void update_counting(struct calls *calls) {
    uint32_t toggled = calls->now.toggled;
    bool is_inside = engine.control->exact.toggles_flip ? toggled % 2 : toggled > 0;
    calls->is_counting = !calls->is_stopped && calls->is_off == is_inside;
}

static inline void run_in(struct calls *calls, struct function *function) {
    calls->now.function = function;
    calls->now.tag = !function ? NO_TAG : function->tag == STUB_TAG ? NAMELESS_TAG : function->tag;
}

static inline void settle_frame(struct calls *calls, struct open_frame *open) {
    for (size_t i = 0; i < calls->rows.event_count; i++) {
        if (calls->totals[i] == open->totals[i])
            continue;
        row_of(calls, edge_at(calls, open->edge))[open->first_word + i] +=
            calls->totals[i] - open->totals[i];
        open->totals[i] = calls->totals[i];
    }
}

static inline void push(struct calls *calls, uint32_t number, uint32_t height) {
    if (!number || !has_room(calls, &calls->frames, sizeof(struct call_frame)) ||
        !has_room(calls, &calls->open, open_bytes(calls)))
        return;
    struct edge *edge = edge_at(calls, number);
    uint32_t *of_function = innermost_of(calls, edge->callee);
    uint32_t *of_pair = &edge_at(calls, edge->pair)->innermost, root = calls->now.root;
    bool is_outermost = *of_function < root;
    *(struct call_frame *)buffer_take(&calls->frames, sizeof(struct call_frame)) =
        (struct call_frame){height, number, *of_function, *of_pair};
    if (*of_pair < root) {
        struct open_frame *open = buffer_take(&calls->open, open_bytes(calls));
        *open =
            (struct open_frame){number, is_outermost ? 1 : 1 + (uint32_t)calls->rows.event_count};
        for (size_t i = 0; i < calls->rows.event_count; i++)
            open->totals[i] = calls->totals[i];
    }
    *of_function = *of_pair = top_of(calls);
    run_in(calls, edge->callee);
    if (edge->callee->triggers && is_outermost)
        calls->entered = edge->callee;
    if (edge->callee->is_toggled && is_outermost) {
        calls->now.toggled++;
        update_counting(calls);
    }
}

/* The thread is then as if at the frame's site. */
static inline void pop(struct calls *calls) {
    ASSERT(top_of(calls) >= calls->now.root);
    const struct call_frame *frame = frame_at(calls, top_of(calls));
    const struct edge *edge = edge_at(calls, frame->edge);
    calls->frames.used -= sizeof *frame;
    *innermost_of(calls, edge->callee) = frame->outer_of_function;
    edge_at(calls, edge->pair)->innermost = frame->outer_of_pair;
    if (frame->outer_of_pair < calls->now.root) {
        calls->open.used -= open_bytes(calls);
        settle_frame(calls, (struct open_frame *)(calls->open.start + calls->open.used));
    }
    if (edge->callee->triggers & 1 << TR_DUMP_AFTER && frame->outer_of_function < calls->now.root)
        calls->left = edge->callee;
    if (edge->callee->is_toggled && frame->outer_of_function < calls->now.root) {
        calls->now.toggled--;
        update_counting(calls);
    }
    calls->now.site = edge->site;
    run_in(calls, edge->caller);
}

static void pop_all(struct calls *calls) {
    while (top_of(calls) >= calls->now.root)
        pop(calls);
    ASSERT(calls->open.used == calls->now.open_bytes && calls->now.toggled == 0);
}

/* Pops the frames that lie below a height, and returns whether there were any. */
static inline bool leave(struct calls *calls, uint32_t height) {
    uint32_t top = top_of(calls);
    while (top_of(calls) > calls->now.root &&
           (int32_t)(height - frame_at(calls, top_of(calls))->height) > 0)
        pop(calls);
    return top_of(calls) != top;
}

static uint32_t root_height(const struct calls *calls) {
    return (uint32_t)calls->now.anchor + ROOT_RISE;
}

/* --- Following blocks ------------------------------------------------------------------------- */

/* The call that turns counting on counts, and so does the one that turns it off. */
static inline void push_call(struct calls *calls, uint32_t edge, uint32_t height, bool is_call) {
    bool was_counting = calls->is_counting;
    push(calls, edge, height);
    if (edge && is_call && (was_counting || calls->is_counting))
        ++*row_of(calls, edge_at(calls, edge));
}

static void begin_root(struct calls *calls, struct logged_block *block) {
    pop_all(calls);
    calls->now.is_provisional = !block->is_entry;
    push_call(calls, find_edge(calls, NULL, block->function), root_height(calls), block->is_entry);
}

static bool is_at_height(const struct calls *calls, uint32_t index, uint32_t height) {
    return index >= calls->now.root && frame_at(calls, index)->height == height;
}

/* Functions that jump to each other in a ring get no more frames after the first round. */
static uint32_t jump(struct calls *calls, struct logged_block *block) {
    const struct call_frame *top = frame_at(calls, top_of(calls));
    uint32_t height = top->height, inner = *innermost_of(calls, block->function);
    if (!block->is_entry && is_at_height(calls, inner, height)) {
        while (top_of(calls) > inner)
            pop(calls);
        run_in(calls, block->function);
        return 0;
    }
    if (edge_at(calls, top->edge)->is_resolver && block->is_entry &&
        top_of(calls) > calls->now.root)
        pop(calls);
    uint32_t edge = find_edge(calls, calls->now.site, block->function);
    if (!is_at_height(calls, edge_at(calls, edge_at(calls, edge)->pair)->innermost, height))
        push_call(calls, edge, height, block->is_entry);
    else if (block->is_entry && calls->is_counting)
        ++*row_of(calls, edge_at(calls, edge));
    run_in(calls, block->function);
    return edge;
}

static uint32_t call(struct calls *calls, struct logged_block *block, uint32_t height,
                     uint32_t *hint) {
    struct logged_block *site = calls->now.site;
    leave(calls, height + 1);
    if (edge_at(calls, *hint)->callee != block->function)
        *hint = find_edge(calls, site, block->function);
    push_call(calls, *hint, height, true);
    return *hint;
}

/* A root gives way if it returns, as at the start of a coroutine, or has only switched stacks. */
static uint32_t go_elsewhere(struct calls *calls, struct logged_block *block, uint32_t height) {
    struct position *now = &calls->now;
    bool has_left = leave(calls, height);
    if (block->function->tag == now->tag)
        return 0;
    bool is_in_root = !has_left && frame_at(calls, top_of(calls))->height == root_height(calls);
    bool is_back = !block->is_entry && *innermost_of(calls, block->function) >= now->root;
    if (!is_in_root || is_back || !(now->ending == ENDS_IN_RETURN || now->is_provisional))
        return jump(calls, block);
    begin_root(calls, block);
    return 0;
}

/* A stub that has pushed anything has led to the dynamic linker. */
void calls_follow(struct calls *calls, struct logged_block *block, uint32_t height,
                  uint32_t *hint) {
    struct position *now = &calls->now;
    uint32_t own_height = now->is_in_stub ? now->stub_height : height, edge = 0;
    if (top_of(calls) < now->root)
        begin_root(calls, block);
    else if (now->ending == ENDS_IN_CALL)
        edge = call(calls, block, own_height, hint);
    else
        edge = go_elsewhere(calls, block, own_height);
    if (own_height != height && edge)
        edge_at(calls, edge)->is_resolver = true;
    now->is_in_stub = false;
}

struct logged_block *calls_site(const struct calls *calls) {
    struct logged_block *site = NULL;
    for (uint32_t i = top_of(calls); !site && i >= calls->now.root; i--)
        site = edge_at(calls, frame_at(calls, i)->edge)->site;
    return site;
}

void calls_settle(struct calls *calls) {
    for (size_t at = calls->now.open_bytes; at < calls->open.used; at += open_bytes(calls))
        settle_frame(calls, (struct open_frame *)(calls->open.start + at));
}

static void begin_stack(struct calls *calls, uint64_t stack_pointer, uint64_t ucontext) {
    calls->now = (struct position){top_of(calls) + 1, .open_bytes = calls->open.used,
                                   .anchor = stack_pointer, .ucontext = ucontext,
                                   .height = (uint32_t)stack_pointer};
    update_counting(calls);
}

void calls_start(struct calls *calls, uint64_t stack_pointer) {
    if (has_room(calls, &calls->frames, sizeof(struct call_frame)) &&
        has_room(calls, &calls->edges, sizeof(struct edge))) {
        buffer_take(&calls->frames, sizeof(struct call_frame));
        buffer_take(&calls->edges, sizeof(struct edge));
        begin_stack(calls, stack_pointer, 0);
    }
}

bool calls_prepare(struct calls *calls) {
    update_counting(calls);
    return has_room(calls, &calls->innermost, functions_limit() * sizeof(uint32_t)) &&
           !calls->lacks_memory;
}

void calls_free(struct calls *calls) {
    buffer_free(&calls->frames);
    buffer_free(&calls->open);
    buffer_free(&calls->edges);
    buffer_free(&calls->innermost);
    table_free(&calls->edge_numbers);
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
    for (size_t at = calls->now.open_bytes; at < calls->open.used; at += open_bytes(calls))
        memcpy(((struct open_frame *)(calls->open.start + at))->totals, calls->totals,
               calls->rows.event_count * sizeof(uint64_t));
    update_counting(calls);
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
    if (to <= MAX(address_of_frame(calls, top_of(calls)) + SLOT, from + NEAR_BYTES))
        return true;
    for (uint32_t i = top_of(calls); i > calls->now.root && address_of_frame(calls, i) <= to; i--)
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

bool calls_stay(struct calls *calls, uint64_t stack_pointer) {
    while (!is_plainly_same(calls, stack_pointer)) {
        if (!calls->handler_count || is_above(calls, stack_pointer))
            return false;
        end_handler(calls);
        arrive_unseen(calls);
    }
    return true;
}

/* Returns where its outermost return address is, or 0. */
static uint64_t park(const struct calls *calls) {
    const struct parked_frame *outer = NULL;
    uint64_t outermost = 0;
    for (uint32_t i = calls->now.root; i <= top_of(calls); i++) {
        const struct edge *edge = edge_at(calls, frame_at(calls, i)->edge);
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
           frame_pointer < address_of_frame(calls, top_of(calls));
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
