/* Counting the program's allocations, and following the blocks that are live.
 *
 * At the start of an allocator, translated code notes the call in its thread, unless the thread is
 * within one already. So only the outermost counts. The call has ended once a return or an indirect
 * jump leaves the stack pointer above it. If that was its own return, and it has not failed, it is
 * counted. Translated code does all this by itself, and leaves the unusual cases to end_call().
 *
 * A peak needs the size of each block that is freed, and one order of all threads' calls. So each
 * thread writes its allocations and frees to a log of its own, with stamps from one counter. A free
 * is stamped before it starts, and an allocation once it has ended. Whichever thread comes to the
 * engine with records then replays all the logs, in the order of the stamps. */
#include "models/heap.h"

#include "core/cache.h"
#include "exec.h"
#include "models/allocators.h"
#include "models/analysis.h"
#include "models/live_blocks.h"
#include "x86/heap.h"

#include <linux/sched.h>
#include <sys/mman.h>

uint32_t heap_mode;
_Alignas(TR_LINE_BYTES) uint64_t heap_clock;

/* --- A thread's state ------------------------------------------------------------------------- */

enum { LOG_RECORDS = 1000, GAUGES = 32, INTERRUPTED_CALLS = 4 };

struct heap_thread {
    /* While it has gauges, the blocks that it allocates have it for their owner. */
    uint32_t owner, gauges_in_use;
    uint64_t level, high; /* the bytes of those that are live; the most since a gauge was read */
    uint64_t highs[GAUGES];

    size_t interruptions;
    struct interrupted {
        uint64_t ucontext; /* or 0 */
        struct heap_call call;
    } interrupted[INTERRUPTED_CALLS];

    const struct heap_record *replayed, *written; /* the second, as of the start of a replay */
    struct heap_record log[LOG_RECORDS];
};

static void run_out_of_memory(void) {
    tr_note_loss(engine.control, TR_NO_MEMORY, NULL);
    engine.is_abandoned = true;
}

/* The memory stays with the context, for its next thread. NULL without memory. */
static struct heap_thread *state_of(struct thread *thread) {
    static struct heap_thread *by_context[TR_MAX_CONTEXTS];
    ASSERT(engine_is_locked());
    if (thread->heap)
        return thread->heap;
    struct heap_thread **place = &by_context[context_of(thread) - engine.control->contexts];
    if (!*place && !(*place = map_pages(0, sizeof **place, PROT_READ | PROT_WRITE))) {
        run_out_of_memory();
        return NULL;
    }
    return thread->heap = memset(*place, 0, offsetof(struct heap_thread, log));
}

/* --- Live blocks ------------------------------------------------------------------------------ */

static struct {
    uint64_t live_bytes, peak_bytes;
    uint64_t followed_bytes; /* that the host has yet to be told of */
    uint32_t last_owner;
} process;

static struct heap_thread *owner_of(struct live_block block, struct heap_thread *likely) {
    if (!block.owner || block.owner == likely->owner)
        return block.owner ? likely : NULL;
    for (const struct thread *thread = engine.threads; thread; thread = thread->next)
        if (thread->heap && thread->heap->owner == block.owner)
            return thread->heap;
    return NULL;
}

static void subtract(struct heap_thread *state, struct live_block block) {
    struct heap_thread *owner = owner_of(block, state);
    process.live_bytes -= block.bytes;
    if (owner)
        owner->level -= MIN(owner->level, (uint64_t)block.bytes);
}

/* A block that had the same key has been freed unseen. */
static void put(struct heap_thread *state, struct live_block block) {
    struct live_block replaced;
    if (live_blocks_put(block, &replaced))
        subtract(state, replaced);
    else
        run_out_of_memory();
}

/* Before realloc() returns, another thread may have the old address. So the old block waits under
 * the key of that call. */
static void release(struct heap_thread *state, const struct heap_record *record) {
    struct live_block block = live_blocks_take(record->address);
    if (heap_mode & HEAP_NAMED)
        live_blocks_mark(block.key, block.bytes, 0);
    if (block.key && record->resize_key) {
        block.key = record->resize_key;
        put(state, block);
    } else {
        subtract(state, block);
    }
}

static void allocate(struct heap_thread *state, const struct heap_record *record) {
    struct live_block block = {record->address, record->bytes & MOST_BLOCK_BYTES,
                               state->owner & MOST_OWNERS};
    if (record->resize_key)
        subtract(state, live_blocks_take(record->resize_key));
    put(state, block);
    process.live_bytes += block.bytes;
    process.peak_bytes = MAX(process.peak_bytes, process.live_bytes);
    process.followed_bytes += record->bytes;
    state->level += state->owner ? block.bytes : 0;
    state->high = MAX(state->high, state->level);
}

/* Returns how far the process has raised the command's peak, so that these add up to the peak. */
static uint64_t publish_peak(void) {
    struct tr_heap *shared = &engine.control->heap;
    if (!(engine.control->wanted & TR_BIT(TR_PEAK_HEAP)) || !process.followed_bytes)
        return 0;
    __atomic_add_fetch(&shared->followed_bytes, process.followed_bytes, __ATOMIC_RELAXED);
    process.followed_bytes = 0;
    uint64_t peak = __atomic_load_n(&shared->peak_bytes, __ATOMIC_RELAXED);
    while (peak < process.peak_bytes)
        if (__atomic_compare_exchange_n(&shared->peak_bytes, &peak, process.peak_bytes, true,
                                        __ATOMIC_RELAXED, __ATOMIC_RELAXED))
            return process.peak_bytes - peak;
    return 0;
}

static void count(struct thread *thread, enum tr_event event, uint64_t amount) {
    context_of(thread)->modelled[event - TR_WEIGHED_EVENTS] += amount;
}

/* --- Replaying the logs ----------------------------------------------------------------------- */

static uint64_t next_stamp(const struct heap_thread *state) {
    return state->replayed < state->written ? state->replayed->stamp : UINT64_MAX;
}

static void replay_before(struct heap_thread *state, uint64_t stamp) {
    enum { AHEAD = 8 };
    for (; next_stamp(state) < stamp; state->replayed++) {
        if (state->written - state->replayed > AHEAD)
            live_blocks_prefetch(state->replayed[AHEAD].address);
        (state->replayed->bytes == RELEASED ? release : allocate)(state, state->replayed);
    }
}

/* A record with a stamp from before `now` may be still to come. But nothing else from before `now`
 * can depend on it, since its thread has not gone on from writing it. */
static void replay_logs(struct thread *self) {
    static struct heap_thread *logs[TR_MAX_CONTEXTS];
    ASSERT(engine_is_locked());
    uint64_t now = __atomic_load_n(&heap_clock, __ATOMIC_ACQUIRE);
    size_t log_count = 0;
    for (const struct thread *thread = engine.threads; thread; thread = thread->next) {
        const struct heap_record *cursor = __atomic_load_n(&thread->heap_cursor, __ATOMIC_ACQUIRE);
        if (cursor && cursor != thread->heap->replayed) {
            thread->heap->written = cursor;
            logs[log_count++] = thread->heap;
        }
    }
    for (;;) {
        struct heap_thread *earliest = NULL;
        uint64_t first = now, second = now;
        for (size_t i = 0; i < log_count; i++) {
            uint64_t stamp = next_stamp(logs[i]);
            second = MIN(second, MAX(first, stamp));
            earliest = stamp < first ? logs[i] : earliest;
            first = MIN(first, stamp);
        }
        if (!earliest)
            break;
        replay_before(earliest, second);
    }
    count(self, TR_PEAK_HEAP, publish_peak());
}

/* Also gives the thread its log. NULL without memory. */
static struct heap_thread *empty_own_log(struct thread *thread) {
    struct heap_thread *state = state_of(thread);
    if (!state)
        return NULL;
    replay_logs(thread);
    ASSERT(!thread->heap_cursor || thread->heap_cursor == state->replayed);
    state->replayed = thread->heap_cursor = state->log;
    thread->heap_log_end = state->log + LOG_RECORDS;
    return state;
}

/* --- The end of a call ------------------------------------------------------------------------ */

/* realloc() with no bytes frees the block. Any other that fails leaves it as it was. */
static void end_resizing(struct heap_thread *state, const struct heap_call *call, bool has_failed) {
    struct live_block old = live_blocks_take(call->resize_key);
    if (!old.key)
        return;
    old.key = call->resized;
    (has_failed && call->bytes ? put : subtract)(state, old);
}

/* Returns how far that has raised the peak. */
static uint64_t follow_call(struct thread *thread, const struct heap_call *call, uint64_t address,
                            bool is_counted) {
    struct analysis *analysis = thread->analysis;
    uint32_t site = address && analysis && heap_mode & HEAP_NAMED
                        ? call_tree_site(&analysis->tree, &analysis->frames, call->return_pc - 1)
                        : 0;
    engine_lock();
    struct heap_thread *state = empty_own_log(thread);
    if (state && call->resize_key)
        end_resizing(state, call, !address);
    if (state && address && is_counted)
        allocate(state, &(struct heap_record){.address = address, .bytes = call->bytes});
    if (site)
        live_blocks_mark(address, call->bytes, site);
    uint64_t raised = publish_peak();
    engine_unlock();
    return raised;
}

/* An exact profile's peak is of the blocks that were allocated while it was counting. */
static void end_call(struct thread *thread, const struct heap_call *call, uint64_t result) {
    uint64_t address = !call->result_at ? result : (int)result == 0 ? *call->result_at : 0;
    struct exact *exact = heap_mode & HEAP_PROMPT ? exact_of(thread) : NULL;
    bool is_counted = !exact || exact_return(exact, call->function, ~call->frame);
    uint64_t raised = heap_mode & HEAP_LOGGED ? follow_call(thread, call, address, is_counted) : 0;
    const uint64_t amounts[] = {1, call->bytes, raised};
    for (enum tr_event event = TR_ALLOCATIONS; address && event <= TR_PEAK_HEAP; event++) {
        if (heap_mode & HEAP_PROMPT && thread->analysis)
            analysis_add_to_call(thread, call->return_pc, event, amounts[event - TR_ALLOCATIONS]);
        else
            count(thread, event, amounts[event - TR_ALLOCATIONS]);
    }
}

static bool has_log_to_empty(const struct thread *thread) {
    return heap_mode & HEAP_LOGGED &&
           (!thread->heap_cursor || thread->heap_cursor != thread->heap->log);
}

bool heap_catch_up(struct thread *thread, uint64_t stack_pointer, uint64_t result) {
    if (!(heap_mode & HEAP_WATCHED))
        return false;
    struct heap_call call = thread->heap_call;
    bool has_left = stack_pointer > ~call.frame;
    if (has_left)
        thread->heap_call.frame = NO_HEAP_CALL;
    if (has_left && has_returned(&call, thread->pc, stack_pointer))
        end_call(thread, &call, result);
    if (has_log_to_empty(thread)) {
        engine_lock();
        empty_own_log(thread);
        engine_unlock();
    }
    return (has_left || thread->has_logged_free) && thread->reason == REASON_DISPATCH &&
           thread->generation && !engine.is_abandoned;
}

/* --- Signal handlers and children ------------------------------------------------------------- */

/* A handler that was left by longjmp() still has its entry, and a later one may have its ucontext.
 */
static struct interrupted *find_interrupted(struct heap_thread *state, uint64_t ucontext) {
    for (size_t i = 0; state && i < INTERRUPTED_CALLS; i++)
        if (state->interrupted[i].ucontext == ucontext)
            return &state->interrupted[i];
    return NULL;
}

void heap_begin_handler(struct thread *thread, uint64_t ucontext) {
    struct interrupted *entry = find_interrupted(thread->heap, ucontext);
    struct heap_thread *state = thread->heap_call.frame == NO_HEAP_CALL ? NULL : state_of(thread);
    if (state && !entry)
        entry = find_interrupted(state, 0)
                    ?: &state->interrupted[state->interruptions++ % INTERRUPTED_CALLS];
    if (entry)
        *entry = (struct interrupted){state ? ucontext : 0, thread->heap_call};
    thread->heap_call.frame = NO_HEAP_CALL;
    thread->has_logged_free = false;
}

void heap_end_handler(struct thread *thread, uint64_t ucontext) {
    struct interrupted *entry = ucontext ? find_interrupted(thread->heap, ucontext) : NULL;
    if (!entry)
        return;
    thread->heap_call = entry->call;
    entry->ucontext = 0;
}

/* The child of a fork has the blocks that its parent had, and goes on with its gauges. */
void heap_prepare_child(struct thread *parent, struct thread *child) {
    if (!(heap_mode & HEAP_WATCHED) || child->clone_flags & CLONE_VM)
        return;
    replay_logs(parent);
    child->heap_call = parent->heap_call;
    if (parent->heap && state_of(child))
        memcpy(child->heap, parent->heap, offsetof(struct heap_thread, replayed));
}

/* --- The mode --------------------------------------------------------------------------------- */

/* Code that has once been asked for something goes on doing it. */
static void add_modes(uint32_t modes) {
    ASSERT(engine_is_locked());
    if (!(modes & ~heap_mode))
        return;
    cache_flush();
    if (modes & ~heap_mode & HEAP_WATCHED)
        allocators_search();
    __atomic_or_fetch(&heap_mode, modes, __ATOMIC_RELAXED);
}

static uint32_t modes_for(tr_event_set wanted) {
    return (wanted & TR_HEAP_EVENTS ? HEAP_WATCHED : 0) |
           (wanted & TR_BIT(TR_PEAK_HEAP) ? HEAP_LOGGED : 0);
}

void heap_start(void) {
    const struct tr_control *control = engine.control;
    bool names = control->sampling.period && control->sampling.event.plus & TR_DATA_EVENTS;
    add_modes(modes_for(control->wanted) |
              (names ? HEAP_WATCHED | HEAP_LOGGED | HEAP_NAMED | HEAP_PROMPT : 0));
    if (heap_mode & HEAP_WATCHED)
        heap_note_loss(allocators_loss(false));
}

void heap_reset(void) {
    if (!heap_mode)
        return;
    heap_mode = 0;
    allocators_reset();
    live_blocks_clear();
    process.live_bytes = 0;
}

void heap_set_prompt(bool is_prompt) {
    heap_mode = is_prompt || heap_mode & HEAP_NAMED ? heap_mode | HEAP_PROMPT
                                                    : heap_mode & ~(uint32_t)HEAP_PROMPT;
}

void heap_note_loss(enum tr_heap_loss loss) {
    struct tr_native_process *first = &engine.control->heap.first_loss;
    uint32_t none = TR_HEAP_FOUND;
    if (!loss || !__atomic_compare_exchange_n(&first->loss, &none, loss, false, __ATOMIC_RELAXED,
                                              __ATOMIC_RELAXED))
        return;
    first->id = (int32_t)KERNEL(getpid, 0);
    memcpy(first->name, engine.control->name, sizeof first->name - 1);
}

void heap_note_ending(void) {
    if (heap_mode & HEAP_WATCHED)
        heap_note_loss(allocators_loss(true));
}

/* --- The library's gauges --------------------------------------------------------------------- */

/* Brings each gauge's high up to now. */
static void update_gauges(struct heap_thread *state) {
    for (uint32_t rest = state->gauges_in_use; rest; rest &= rest - 1)
        state->highs[__builtin_ctz(rest)] = MAX(state->highs[__builtin_ctz(rest)], state->high);
    state->high = state->level;
}

/* Returns its number, or 0 if all are in use. */
static uint32_t open_gauge(struct heap_thread *state) {
    if (state->gauges_in_use == UINT32_MAX)
        return 0;
    if (!state->gauges_in_use) {
        state->owner = process.last_owner = process.last_owner % MOST_OWNERS + 1;
        state->level = state->high = 0;
    }
    unsigned index = (unsigned)__builtin_ctz(~state->gauges_in_use);
    state->gauges_in_use |= 1U << index;
    state->highs[index] = state->level;
    return index + 1;
}

void heap_serve(struct thread *thread, enum tr_request request, struct tr_heap_gauge *gauge) {
    if (request == TR_HOLD_HEAP) {
        add_modes(modes_for(gauge->wanted));
        gauge->loss = allocators_loss(true);
    }
    struct heap_thread *state = gauge->wanted & TR_BIT(TR_PEAK_HEAP) ? empty_own_log(thread) : NULL;
    if (!state)
        return;
    update_gauges(state);
    if (request == TR_HOLD_HEAP)
        gauge->number = open_gauge(state);
    unsigned index = gauge->number - 1;
    if (index >= GAUGES)
        return;
    gauge->high = state->highs[index];
    gauge->level = state->highs[index] = state->level;
    if (request == TR_RELEASE_HEAP && !(state->gauges_in_use &= ~(1U << index)))
        state->owner = 0;
}
