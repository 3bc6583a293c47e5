/* A shadow stack of the calls that a thread is inside.
 *
 * Calls push frames, and any rise of the stack pointer pops those below it. A load of the stack
 * pointer may be a switch of stacks, and the frames are then saved in a ring, by where they were
 * left. */
#include "models/frames.h"

#include "models/areas.h"
#include "models/call_tree.h"
#include "x86/recover.h"

#include <sys/mman.h>
#include <sys/uio.h>

enum { SLOT = sizeof(uint64_t) };

/* No other stack is this near the stack pointer. A return may skip this much, for its arguments. */
enum { NEAR_BYTES = 512, RETURN_SLACK_BYTES = 16 << 10 };

enum { SAVED_STACKS = 1 << 12, SAVED_FRAMES = 1 << 15, BUCKET_BITS = 11 };

/* A stack is in the bucket for where it was left. Frames go round a ring, so old ones get lost. */
struct saved_stacks {
    uint64_t end; /* of the ring; it only grows */
    struct saved_stack {
        uint64_t left_at, first;
        uint32_t count, named_count;
        enum outer_frames outer;
    } stacks[SAVED_STACKS];
    struct frame ring[SAVED_FRAMES];
};

#define SAVED_BYTES roundup(sizeof(struct saved_stacks), PAGE_BYTES)

/* A thread sees only its own event buffer. So what it has saved is in doubt if another may have run
 * on that stack since, or if the program has been seen to copy stacks. */
static uint32_t switching_threads;
static bool copies_stacks;

static bool can_trust_saved(void) {
    return __atomic_load_n(&switching_threads, __ATOMIC_RELAXED) <= 1 &&
           !__atomic_load_n(&copies_stacks, __ATOMIC_RELAXED);
}

static void forget(struct frames *frames) {
    frames_keep(frames, 0);
    frames->outer = OUTER_UNKNOWN;
}

static struct saved_stack *bucket_of(struct saved_stacks *saved, uint64_t stack_pointer) {
    uint64_t hash = (stack_pointer >> BUCKET_BITS) * UINT64_C(0x9e3779b97f4a7c15);
    return &saved->stacks[(hash >> 40) % SAVED_STACKS];
}

/* Two that wait at one place must be copies, or else the first has been abandoned. */
static bool has_other_at(const struct frames *frames, uint64_t stack_pointer) {
    const struct saved_stack *other = bucket_of(frames->saved, stack_pointer);
    if (other->left_at != stack_pointer || frames->saved->end - other->first > SAVED_FRAMES)
        return false;
    for (size_t i = 1; i <= MIN(other->count, frames->count); i++)
        if (frames->saved->ring[(other->first + other->count - i) % SAVED_FRAMES].address !=
            frames->each[frames->count - i].address)
            return true;
    return false;
}

static void save(struct frames *frames, uint64_t stack_pointer) {
    if (!frames->saved && (frames->saved = map_pages(0, SAVED_BYTES, PROT_READ | PROT_WRITE)))
        __atomic_add_fetch(&switching_threads, 1, __ATOMIC_RELAXED);
    struct saved_stacks *saved = frames->saved;
    if (saved && has_other_at(frames, stack_pointer))
        __atomic_store_n(&copies_stacks, true, __ATOMIC_RELAXED);
    if (!saved || !can_trust_saved())
        return;
    *bucket_of(saved, stack_pointer) =
        (struct saved_stack){stack_pointer, saved->end, (uint32_t)frames->count,
                             (uint32_t)frames->named_count, frames->outer};
    for (size_t i = 0; i < frames->count; i++)
        saved->ring[saved->end++ % SAVED_FRAMES] = frames->each[i];
}

/* Whether the stack pointer is at the frame's return address, or just past it. */
static bool is_at_frame(const struct frame *frame, int64_t height) {
    return height == frame->height || height == frame->height + SLOT;
}

/* A stack is resumed where it was left, or at one of the calls that led there. */
static bool resumes_at(const struct saved_stacks *saved, const struct saved_stack *stack,
                       uint64_t stack_pointer) {
    enum { NEAREST_CALLS = 4 };
    if (!stack->left_at || saved->end - stack->first > SAVED_FRAMES)
        return false;
    for (size_t i = stack->count; i > 0 && i + NEAREST_CALLS > stack->count; i--)
        if (is_at_frame(&saved->ring[(stack->first + i - 1) % SAVED_FRAMES],
                        (int64_t)stack_pointer))
            return true;
    return stack_pointer == stack->left_at;
}

static bool restore_from(struct frames *frames, struct saved_stack *stack, uint64_t stack_pointer) {
    if (!resumes_at(frames->saved, stack, stack_pointer))
        return false;
    for (size_t i = 0; i < stack->count; i++)
        frames->each[i] = frames->saved->ring[(stack->first + i) % SAVED_FRAMES];
    frames->count = frames->restored_count = stack->count;
    frames->named_count = stack->named_count;
    frames->outer = stack->outer;
    stack->left_at = 0;
    frames_leave(frames, stack_pointer);
    return true;
}

static bool restore(struct frames *frames, uint64_t stack_pointer) {
    struct saved_stacks *saved = frames->saved;
    return saved && can_trust_saved() &&
           (restore_from(frames, bucket_of(saved, stack_pointer), stack_pointer) ||
            restore_from(frames, bucket_of(saved, stack_pointer - (1 << BUCKET_BITS)),
                         stack_pointer));
}

/* longjmp() and exceptions come to rest at a frame. A stack that is an array in one does not. */
static bool is_same_stack(const struct frames *frames, int64_t from, int64_t to) {
    size_t kept = frames_above(frames, to);
    if (kept < frames->count)
        return is_at_frame(&frames->each[kept], to) ||
               (kept > 0 && is_at_frame(&frames->each[kept - 1], to));
    return to > from - NEAR_BYTES && (kept > 0 || to < from + NEAR_BYTES);
}

void frames_load(struct frames *frames, uint64_t to) {
    uint64_t from = frames->loading_at;
    frames->loading_at = 0;
    if (is_same_stack(frames, frames_height(frames, from), frames_height(frames, to))) {
        frames_leave(frames, to);
    } else {
        save(frames, from);
        if (!restore(frames, to))
            forget(frames);
    }
    frames->has_just_switched = true;
}

/* Some code pushes an address to return to, or drops its arguments. A return from much further off
 * comes after a switch that the event buffer does not show. */
void frames_return_elsewhere(struct frames *frames, uint64_t stack_pointer) {
    int64_t height = frames_height(frames, stack_pointer);
    size_t kept = frames_above(frames, height);
    if (frames->count == 0) {
        if (frames->outer != OUTER_NONE && !restore(frames, stack_pointer))
            forget(frames);
        return;
    }
    int64_t distance = height - frames->each[frames->count - 1].height;
    if (frames->has_just_switched || frames->count == MOST_FRAMES ||
        (kept < frames->count && is_at_frame(&frames->each[kept], height)) ||
        (kept + 1 >= frames->count && MAX(distance, -distance) < RETURN_SLACK_BYTES))
        frames_keep(frames, kept);
    else if (!restore(frames, stack_pointer))
        forget(frames);
}

/* A handler's stack shows the instruction that it interrupted as its caller. */
void frames_begin_handler(struct frames *frames, const void *ucontext) {
    const ucontext_t *state = ucontext;
    uint64_t stack = (uint64_t)state->uc_stack.ss_sp;
    frames->alternate = (struct tr_range){stack, stack + state->uc_stack.ss_size};
    frames->interrupted_at = ucontext_stack_pointer(state);
    if (frames->loading_at) /* the signal has come before the entry that follows the load */
        frames_load(frames, frames->interrupted_at);
    frames_enter(frames, ucontext_pc(state), (uint64_t)ucontext);
    frames->each[frames->count - 1].is_interrupted = true;
}

/* Go preempts a goroutine by making it seem to have called the scheduler. After handlers within
 * handlers it cannot be told, and the frames are found anew. */
void frames_end_handler(struct frames *frames, const void *ucontext) {
    const ucontext_t *state = ucontext;
    if (ucontext_stack_pointer(state) != frames->interrupted_at)
        forget(frames);
}

/* Through the kernel, since a stack may have gone. */
static bool stack_has_restored(const struct frames *frames) {
    enum { MOST_CHECKED = 64 };
    struct iovec slots[MOST_CHECKED];
    uint64_t expected[MOST_CHECKED], found[MOST_CHECKED] = {0};
    size_t count = 0;
    size_t first = frames->outer == OUTER_NONE; /* which may not have made a call */
    for (size_t i = frames->restored_count; i-- > first && count < MOST_CHECKED;) {
        const struct frame *frame = &frames->each[i];
        if (frame->height > 0 && !frame->is_interrupted) {
            slots[count] = (struct iovec){(void *)frame->height, SLOT};
            expected[count++] = frame->address + 1;
        }
    }
    struct iovec ours = {found, count * SLOT};
    KERNEL(process_vm_readv, KERNEL(gettid, 0), &ours, 1, slots, count, 0);
    return memcmp(expected, found, count * SLOT) == 0;
}

static struct frame frame_of(const struct frames *frames, const struct tr_caller *caller) {
    return (struct frame){frames_height(frames, caller->stack_pointer) - SLOT, caller->address,
                          .is_interrupted = caller->is_interrupted};
}

/* The host's callers go outside those that the event buffer has shown. By frame pointers it may
 * have missed those, but it must not contradict them. */
static void add_outer(struct frames *frames, const struct tr_question *answer) {
    size_t first = 0, end = MIN(answer->caller_count, TR_MOST_CALLERS);
    while (frames->count && first < end &&
           frame_of(frames, &answer->callers[first]).height <= frames->each[0].height)
        first++;
    size_t added = end - first;
    bool joins = first == 0 || answer->callers[first - 1].address == frames->each[0].address;
    if (!joins || frames->count + added > MOST_FRAMES)
        return;
    for (size_t i = frames->count; i-- > 0;)
        frames->each[i + added] = frames->each[i];
    for (size_t i = 0; i < added; i++)
        frames->each[i] = frame_of(frames, &answer->callers[end - 1 - i]);
    frames->count += added;
    frames->named_count = 0;
    frames->outer = answer->is_cut ? OUTER_UNKNOWABLE : OUTER_NONE;
}

void frames_complete(struct frames *frames, struct thread *thread) {
    if (frames->restored_count && !stack_has_restored(frames)) {
        __atomic_store_n(&copies_stacks, true, __ATOMIC_RELAXED);
        forget(frames);
    }
    frames->restored_count = 0;
    if (frames->outer != OUTER_UNKNOWN)
        return;
    frames->outer = OUTER_UNKNOWABLE;
    engine_lock();
    struct tr_question *question = question_begin(TR_ASK_CALLERS);
    question->address = thread->pc;
    question->mapping_changes = areas_changes();
    memcpy(question->registers, thread->cpu.registers, sizeof question->registers);
    if (question_ask(context_of(thread)))
        add_outer(frames, question);
    engine_unlock();
}

void frames_free(struct frames *frames) {
    if (frames->saved)
        unmap_pages(frames->saved, SAVED_BYTES);
}
