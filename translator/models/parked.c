/* The stacks that threads have switched away from. */
#include "models/parked.h"

enum { SLOT = sizeof(uint64_t), MOST_FRAMES_PARKED = 1 << 20, HINTS_KEPT = 1 << 12 };

/* A switch saves no more than this above the stack pointer, before the first return address. */
enum { SEARCH_BYTES = 1024 };

static struct table by_content, by_return;

/* What was last parked at an address. Recursion gives many shapes the same return address. */
static const struct parked_frame *hints[HINTS_KEPT];

static const struct parked_frame **hint_for(uint64_t address) {
    return &hints[hash_add(0, address) % HINTS_KEPT];
}

static struct parked_frame *new_frame(struct parked_frame model) {
    struct parked_frame *frame = by_content.count < MOST_FRAMES_PARKED ? keep(sizeof *frame) : NULL;
    uint64_t *first = frame && model.depth ? table_enter(&by_return, block_end(model.site)) : NULL;
    if (!frame)
        return NULL;
    *frame = model;
    if (first) {
        frame->next = (const struct parked_frame *)*first;
        *first = (uint64_t)frame;
    }
    return frame;
}

const struct parked_frame *parked_add(const struct parked_frame *outer, struct logged_block *site,
                                      struct function *callee, uint32_t depth, uint64_t address) {
    ASSERT(engine_is_locked());
    if (depth && !site)
        return NULL;
    uint64_t hash = hash_add(hash_add(hash_add(depth, (uint64_t)outer), site ? block_end(site) : 0),
                             (uint64_t)callee);
    const struct parked_frame *frame =
        (const struct parked_frame *)table_find(&by_content, hash | 1);
    uint64_t *place = frame ? NULL : table_enter(&by_content, hash | 1);
    if (place)
        *place = (uint64_t)(frame = new_frame((struct parked_frame){
                                outer, NULL, site, callee, depth, outer ? outer->count + 1 : 1}));
    if (!frame)
        note_flaw(TR_STACKS_LOST);
    else if (depth)
        *hint_for(address) = frame;
    return frame;
}

/* The pages that are known to be readable, since a shape may reach past the end of a stack. */
static bool read_slot(struct tr_range *readable, uint64_t address, uint64_t *value) {
    uint64_t page = address - address % PAGE_BYTES;
    if (address % SLOT || (!is_within(*readable, address) && !is_readable(address, SLOT)))
        return false;
    if (!is_within(*readable, address))
        *readable =
            (struct tr_range){page == readable->end ? readable->start : page, page + PAGE_BYTES};
    *value = *(const volatile uint64_t *)address;
    return true;
}

static bool is_at(const struct parked_frame *frame, uint64_t address, struct tr_range *readable) {
    for (uint64_t value; frame; address += frame->depth, frame = frame->outer)
        if (frame->depth &&
            (!read_slot(readable, address, &value) || value != block_end(frame->site)))
            return false;
    return true;
}

/* A shorter one that fits is the inner part of a longer. */
static const struct parked_frame *longest_at(uint64_t address, struct tr_range *readable) {
    uint64_t value;
    if (!read_slot(readable, address, &value) || !value)
        return NULL;
    const struct parked_frame *frame = (const struct parked_frame *)table_find(&by_return, value);
    const struct parked_frame *longest = frame ? *hint_for(address) : NULL;
    if (longest && is_at(longest, address, readable))
        return longest;
    for (longest = NULL; frame; frame = frame->next)
        if ((!longest || frame->count > longest->count) && is_at(frame, address, readable))
            longest = frame;
    return longest;
}

static bool list_frames(const struct parked_frame *frame, uint64_t address,
                        struct parked_stack *stack) {
    static struct buffer list;
    if (!buffer_reserve(&list, frame->count * sizeof(void *)))
        return false;
    *stack = (struct parked_stack){address, .frames = (const struct parked_frame **)list.start};
    for (; frame; frame = frame->outer) {
        stack->frames[stack->count++] = frame;
        stack->outermost = frame->depth ? stack->anchor : stack->outermost;
        stack->anchor += frame->depth;
    }
    return true;
}

/* swapcontext() resumes just above its own return address. */
bool parked_find(uint64_t stack_pointer, struct parked_stack *stack) {
    struct tr_range readable = {0};
    for (uint64_t at = stack_pointer - SLOT; at < stack_pointer + SEARCH_BYTES; at += SLOT) {
        const struct parked_frame *frame = longest_at(at, &readable);
        if (frame)
            return list_frames(frame, at, stack);
        if (at >= stack_pointer && !is_within(readable, at))
            break;
    }
    return false;
}
