/* Recording where a thread's branches go, and making traces of the blocks that prove hot. */
#include "core/recording.h"

#include "core/fragments.h"
#include "core/traces.h"
#include "x86/links.h"

enum { RECORDING_BLOCKS = 8192 };

/* A probe comes once in 65,536 runs, which take a millisecond or two. Each recording is paid for in
 * probes before the next, so that a program with no hot spots loses only a few percent. */
enum { PROBES_PER_RECORDING = 6, LINKS_PER_PROBE = 64 };
static int64_t credit;

/* One thread records at a time. */
static struct {
    const struct thread *thread;
    uint64_t generation;
    uint32_t links_before;
    size_t count;
    uint32_t visited[RECORDING_BLOCKS]; /* metadata: each one's struct recorded_block */
} recording;

void recording_note_probe(struct thread *thread) {
    if (recording.thread == thread || ++credit < PROBES_PER_RECORDING)
        return;
    credit = 0;
    recording.links_before = links_made();
    recording.thread = thread;
    recording.generation = cache_generation();
    recording.count = 0;
}

/* Some hot blocks never start a trace, so the wait grows while recordings make nothing new. */
enum { LEAST_BUFFERS = 16, MOST_BUFFERS = 1 << 14 };
static uint32_t buffers_per_probe = LEAST_BUFFERS;

bool recording_is_due(const struct thread *thread) {
    static uint32_t buffers;
    return logs_traces() && makes_traces() && thread->cursor != NO_ROOM &&
           __atomic_add_fetch(&buffers, 1, __ATOMIC_RELAXED) %
                   __atomic_load_n(&buffers_per_probe, __ATOMIC_RELAXED) ==
               0;
}

static void note_yield(uint32_t links) {
    uint32_t wait = links < LINKS_PER_PROBE ? 2 * buffers_per_probe : buffers_per_probe / 2;
    __atomic_store_n(&buffers_per_probe, MIN(MAX(wait, LEAST_BUFFERS), MOST_BUFFERS),
                     __ATOMIC_RELAXED);
    credit -= links / LINKS_PER_PROBE;
}

static bool has_not_flushed(void) {
    return recording.generation == cache_generation();
}

static struct recorded_block describe(const struct translation *made) {
    const struct source_block *block = made->block;
    const struct instruction *last = &block->instructions[block->count - 1];
    bool is_branch = last->kind >= KIND_CONDITIONAL && last->kind <= KIND_CALL;
    return (struct recorded_block){
        .code = made->code,
        .pc = block->instructions[0].pc,
        .last_pc = last->pc,
        .end = end_of(last),
        .target = last->target,
        .count = (uint8_t)block->count,
        .kind = last->kind,
        .is_indirect = is_branch && last->is_indirect,
        .keeps_context = last->kind != KIND_SYSCALL && !last->irregular &&
                         !is_uncounted(last->pc) && !enters_uncounted(last),
        .may_go_on = last->kind == KIND_PLAIN
                         ? block->count == BLOCK_INSTRUCTIONS
                         : is_branch && last->kind != KIND_LOOP && made->may_follow &&
                               last->target != end_of(last),
    };
}

/* Its number among the metadata, or 0 for code that stays in the first tier. */
static uint32_t recorded_at(struct thread *thread) {
    const struct block *block = block_find(thread->pc);
    if (block && block->recorded)
        return block->recorded;
    struct translation made = fragment_make(thread, thread->pc, TIER_RECORDING, false);
    if (!made.code)
        return 0;
    struct recorded_block recorded = describe(&made);
    return block_get(thread->pc)->recorded = cache_add_metadata(&recorded, sizeof recorded);
}

static const uint8_t *code_of(uint32_t recorded) {
    return recorded ? ((const struct recorded_block *)cache_metadata(recorded))->code : NULL;
}

/* A trace starts wherever the thread would have left the one before. */
static void make_traces(struct thread *thread) {
    static uint64_t keys[RECORDING_BLOCKS];
    size_t count = recording.count;
    if (!traces_learn(recording.visited, keys, count, count < RECORDING_BLOCKS))
        return;
    for (size_t i = 0; i < count && cache_reserve(); i += trace_follow(keys + i, count - i))
        trace_review(keys[i]);
    for (size_t i = 0; i < count && has_not_flushed(); i += trace_follow(keys + i, count - i))
        if (trace_is_wanted(keys[i]))
            fragment_make(thread, keys[i], TIER_HOT, block_find(keys[i])->is_jumped_to);
}

const uint8_t *recording_code(struct thread *thread) {
    return code_of(recorded_at(thread));
}

const uint8_t *recording_next(struct thread *thread) {
    ASSERT(engine_is_locked());
    if (recording.thread != thread)
        return NULL;
    bool goes_on = has_not_flushed() && recording.count < RECORDING_BLOCKS;
    uint32_t recorded = goes_on ? recorded_at(thread) : 0;
    if (recorded && has_not_flushed()) {
        recording.visited[recording.count++] = recorded;
        return code_of(recorded);
    }
    recording.thread = NULL;
    if (has_not_flushed())
        make_traces(thread);
    if (has_not_flushed())
        note_yield(links_made() - recording.links_before);
    return NULL;
}
