#include "scouts.h"

#include "cache.h"
#include "unit.h"

enum { RECORDING_BLOCKS = 8192 };

/* A probe comes once in 65,536 runs, which take a millisecond or two. Each recording is paid for in
 * probes before the next, so that a program with no hot spots loses only a few percent. */
enum { PROBES_PER_RECORDING = 6, LINKS_PER_PROBE = 64 };
static int64_t credit;

struct recorded_block {
    const uint8_t *code;
    uint64_t branch, target, next; /* if it ends in a conditional branch */
    uint64_t head;                 /* where it goes, if it is a call or may close a loop */
    bool goes_anywhere;            /* by an indirect jump or call */
};

/* One thread records at a time. */
static struct {
    const struct thread *thread;
    uint64_t generation;
    uint32_t links_before;
    struct recorded_block last;
    size_t count;
    uint64_t visited[RECORDING_BLOCKS];
} recording;

void recording_note_probe(struct thread *thread) {
    if (recording.thread == thread || ++credit < PROBES_PER_RECORDING)
        return;
    credit = 0;
    recording.links_before = links_made();
    recording.thread = thread;
    recording.generation = cache_generation();
    recording.last = (struct recorded_block){0};
    recording.count = 0;
}

/* A signal may have taken the thread elsewhere. */
static void note_way(const struct recorded_block *recorded, uint64_t pc) {
    struct block *branch = recorded->branch ? block_find(recorded->branch) : NULL;
    if (!branch || (pc != recorded->target && pc != recorded->next))
        return;
    if (++branch->outcomes[pc == recorded->target] == UINT8_MAX) {
        branch->outcomes[false] /= 2;
        branch->outcomes[true] /= 2;
    }
}

static bool has_not_flushed(void) {
    return recording.generation == cache_generation();
}

/* NULL for code that stays in the first tier. */
static struct block *block_for_recording(struct thread *thread, uint64_t pc) {
    struct block *block = block_find(pc);
    if (block && block->recorded)
        return block;
    struct translation made = fragment_make(thread, pc, TIER_RECORDING, false);
    if (!made.code)
        return NULL;
    struct recorded_block recorded = {.code = made.code,
                                      .goes_anywhere = made.last->is_indirect &&
                                                       made.last->kind >= KIND_JUMP &&
                                                       made.last->kind <= KIND_CALL};
    if (made.last->kind == KIND_CONDITIONAL) {
        recorded.branch = block_get(made.last->pc)->pc;
        recorded.target = made.last->target;
        recorded.next = end_of(made.last);
    }
    if (made.last->kind == KIND_CALL || made.last->target <= made.last->pc)
        recorded.head = made.last->target;
    block = block_get(pc);
    block->recorded = cache_add_metadata(&recorded, sizeof recorded);
    return block;
}

static void promote(struct thread *thread, uint64_t pc) {
    const struct block *block = block_find(pc);
    if (block && block_is_warm(block) && !block->is_hot)
        fragment_make(thread, pc, TIER_HOT, block->is_jumped_to);
}

/* Traces start at functions, loops and the targets of indirect jumps, and where other traces
 * lead. */
static void make_traces(struct thread *thread) {
    uint32_t link = links_made();
    for (size_t i = 0; i < recording.count && has_not_flushed(); i++) {
        const struct block *block = block_find(recording.visited[i]);
        if (block->is_head)
            promote(thread, block->pc);
        while (has_not_flushed() && link < links_made())
            promote(thread, link_target(++link));
    }
}

const uint8_t *recording_code(struct thread *thread) {
    const struct block *block = block_for_recording(thread, thread->pc);
    return block ? ((const struct recorded_block *)cache_metadata(block->recorded))->code : NULL;
}

const uint8_t *recording_next(struct thread *thread) {
    if (recording.thread != thread)
        return NULL;
    uint64_t pc = thread->pc;
    struct block *block = NULL;
    if (has_not_flushed() && recording.count < RECORDING_BLOCKS) {
        note_way(&recording.last, pc);
        block = block_for_recording(thread, pc);
    }
    if (!block || !has_not_flushed()) {
        recording.thread = NULL;
        make_traces(thread);
        credit -= has_not_flushed() ? (links_made() - recording.links_before) / LINKS_PER_PROBE : 0;
        return NULL;
    }
    block->runs = (uint8_t)MIN(block->runs + 1, UINT8_MAX);
    block->is_jumped_to |= recording.last.goes_anywhere;
    block->is_head |= recording.last.goes_anywhere || pc == recording.last.head;
    recording.visited[recording.count++] = pc;
    recording.last = *(const struct recorded_block *)cache_metadata(block->recorded);
    return recording.last.code;
}
