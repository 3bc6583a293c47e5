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
 * engine with records then follows all the logs, in the order of the stamps.
 *
 * A profile needs the order of one thread's calls among its other events instead. So a thread also
 * goes through its own records as it replays its event buffer. */
#include "models/heap.h"

#include "core/cache.h"
#include "exec.h"
#include "models/allocators.h"
#include "models/analysis.h"
#include "models/blocks.h"
#include "models/event_buffer.h"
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

    struct heap_record *followed, *written; /* the second, as of when following began */
    struct heap_record log[LOG_RECORDS];
};

/* The memory stays with the context, for its next thread. NULL without memory. */
static struct heap_thread *state_of(struct thread *thread) {
    static struct heap_thread *by_context[TR_MAX_CONTEXTS];
    ASSERT(engine_is_locked());
    if (thread->heap)
        return thread->heap;
    struct heap_thread **place = &by_context[context_of(thread) - engine.control->contexts];
    if (!*place && !(*place = map_pages(0, sizeof **place, PROT_READ | PROT_WRITE))) {
        abandon_engine(TR_NO_MEMORY);
        return NULL;
    }
    return thread->heap = memset(*place, 0, offsetof(struct heap_thread, log));
}

/* --- Live blocks ------------------------------------------------------------------------------ */

static struct {
    uint64_t live_bytes;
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
        abandon_engine(TR_NO_MEMORY);
}

/* Before realloc() returns, another thread may have the old address. So the old block waits under
 * the key of that call. */
static void release(struct heap_thread *state, const struct heap_record *record) {
    struct live_block block = live_blocks_take(record->address);
    if (block.key && record->resize_key) {
        block.key = record->resize_key;
        put(state, block);
    } else {
        subtract(state, block);
    }
}

/* Returns how far the process has raised the command's peak, so that these add up to the peak. */
static uint64_t raise_peak(void) {
    uint64_t *shared = &engine.control->heap.peak_bytes;
    uint64_t peak = __atomic_load_n(shared, __ATOMIC_RELAXED);
    while (peak < process.live_bytes)
        if (__atomic_compare_exchange_n(shared, &peak, process.live_bytes, true, __ATOMIC_RELAXED,
                                        __ATOMIC_RELAXED))
            return process.live_bytes - peak;
    return 0;
}

static void count(enum tr_event event, uint64_t amount) {
    context_of(own_thread())->modelled[event - TR_WEIGHED_EVENTS] += amount;
}

static void allocate(struct heap_thread *state, struct heap_record *record) {
    struct live_block block = {record->address, record->bytes & MOST_BLOCK_BYTES,
                               state->owner & MOST_OWNERS};
    if (record->resize_key)
        subtract(state, live_blocks_take(record->resize_key));
    put(state, block);
    process.live_bytes += block.bytes;
    process.followed_bytes += record->bytes;
    state->level += state->owner ? block.bytes : 0;
    state->high = MAX(state->high, state->level);
    record->raised = engine.control->wanted & TR_BIT(TR_PEAK_HEAP) ? raise_peak() : 0;
    count(TR_PEAK_HEAP, record->raised);
}

static void publish_followed(void) {
    if (process.followed_bytes)
        __atomic_add_fetch(&engine.control->heap.followed_bytes, process.followed_bytes,
                           __ATOMIC_RELAXED);
    process.followed_bytes = 0;
}

/* --- Following all the logs ------------------------------------------------------------------- */

static uint64_t next_stamp(const struct heap_thread *state) {
    return state->followed < state->written ? state->followed->stamp : UINT64_MAX;
}

static void follow_before(struct heap_thread *state, uint64_t stamp) {
    enum { AHEAD = 8 };
    for (; next_stamp(state) < stamp; state->followed++) {
        if (state->written - state->followed > AHEAD)
            live_blocks_prefetch(state->followed[AHEAD].address);
        if (state->followed->bytes == RELEASED)
            release(state, state->followed);
        else
            allocate(state, state->followed);
    }
}

/* A record with a stamp from before `now` may be still to come. But nothing else from before `now`
 * can depend on it, since its thread has not gone on from writing it. */
static void follow_logs(void) {
    static struct heap_thread *logs[TR_MAX_CONTEXTS];
    ASSERT(engine_is_locked());
    if (!(heap_mode & HEAP_FOLLOWED))
        return;
    uint64_t now = __atomic_load_n(&heap_clock, __ATOMIC_ACQUIRE);
    size_t log_count = 0;
    for (const struct thread *thread = engine.threads; thread; thread = thread->next) {
        struct heap_record *cursor = __atomic_load_n(&thread->heap_cursor, __ATOMIC_ACQUIRE);
        if (cursor && cursor != thread->heap->followed) {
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
        follow_before(earliest, second);
    }
    publish_followed();
}

/* The records stay as they are until the thread runs again. Also gives the thread its log. NULL
 * without memory. */
static struct heap_thread *empty_own_log(struct thread *thread) {
    struct heap_thread *state = state_of(thread);
    if (!state)
        return NULL;
    follow_logs();
    state->followed = thread->heap_cursor = state->log;
    thread->heap_log_end = state->log + LOG_RECORDS;
    return state;
}

/* --- A thread's own records ------------------------------------------------------------------- */

/* For a thread that has replayed its event buffer up to the record. */
static void hand_on(struct thread *thread, const struct heap_record *record) {
    struct analysis *analysis = thread->analysis;
    if (heap_mode & HEAP_NAMED && record->bytes == RELEASED)
        block_sites_clear(record->address, record->stamp);
    if (record->bytes == RELEASED)
        return;
    if (heap_mode & HEAP_NAMED)
        block_sites_set(record->address, record->bytes, record->stamp,
                        call_tree_site(&analysis->tree, &analysis->frames, record->return_pc - 1));
    if (!(heap_mode & HEAP_CHARGED))
        return;
    const uint64_t amounts[] = {1, record->bytes, heap_mode & HEAP_FOLLOWED ? record->raised : 0};
    if (analysis->exact && !(heap_mode & HEAP_PROMPT)) /* or else follow_call() has */
        exact_return(analysis->exact, record->function, ~record->frame);
    for (enum tr_event event = TR_ALLOCATIONS; event <= TR_PEAK_HEAP; event++) {
        analysis->totals[event] += amounts[event - TR_ALLOCATIONS];
        if (analysis->exact)
            exact_charge_caller(analysis->exact, event, amounts[event - TR_ALLOCATIONS]);
    }
    if (analysis->sampler_count && engine.mode.flags & SAMPLES_HEAP)
        replay_samples_at(analysis, call_before(record->return_pc), 0);
}

uint64_t *heap_replay(struct thread *thread, bool replays) {
    uint64_t *start = thread->analysis->buffer;
    const struct heap_record *end = thread->heap_cursor;
    if (!(heap_mode & (HEAP_NAMED | HEAP_CHARGED)) || !end || end == thread->heap->log)
        return start;
    engine_lock();
    const struct heap_thread *state = empty_own_log(thread);
    engine_unlock();
    for (const struct heap_record *record = state ? state->log : end; record < end; record++) {
        if (record->bytes == RELEASED && !(heap_mode & HEAP_NAMED))
            continue;
        if (replays && record->cursor > start && record->cursor <= thread->cursor) {
            uint64_t next = *record->cursor;
            replay(thread->analysis, start, record->cursor);
            *(start = record->cursor) = next;
        }
        hand_on(thread, record);
    }
    return start;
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

/* An exact profile's peak is of the blocks that were allocated while it was counting. */
static void follow_call(struct thread *thread, const struct heap_call *call,
                        struct heap_record *record) {
    bool is_counted =
        !(heap_mode & HEAP_PROMPT) || exact_return(exact_of(thread), call->function, ~call->frame);
    engine_lock();
    struct heap_thread *state = empty_own_log(thread);
    if (state && call->resize_key)
        end_resizing(state, call, !record->address);
    if (state && record->address && is_counted)
        allocate(state, record);
    publish_followed();
    engine_unlock();
}

static void end_call(struct thread *thread, const struct heap_call *call, uint64_t result) {
    struct heap_record record = {.stamp = __atomic_fetch_add(&heap_clock, 1, __ATOMIC_SEQ_CST),
                                 .address = !call->result_at   ? result
                                            : (int)result == 0 ? *call->result_at
                                                               : 0,
                                 .bytes = call->bytes,
                                 .frame = call->frame,
                                 .return_pc = call->return_pc,
                                 .function = call->function};
    if (heap_mode & HEAP_FOLLOWED)
        follow_call(thread, call, &record);
    if (!record.address)
        return;
    count(TR_ALLOCATIONS, 1);
    count(TR_ALLOCATED_BYTES, record.bytes);
    if (thread->analysis)
        hand_on(thread, &record);
}

static bool has_log_to_empty(const struct thread *thread) {
    return heap_mode & HEAP_LOGS &&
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
    return has_left && thread->reason == REASON_DISPATCH && thread->generation &&
           !engine.is_abandoned;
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
    follow_logs();
    child->heap_call = parent->heap_call;
    if (parent->heap && state_of(child))
        memcpy(child->heap, parent->heap, offsetof(struct heap_thread, followed));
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
           (wanted & TR_BIT(TR_PEAK_HEAP) ? HEAP_FOLLOWED : 0);
}

/* Only the replay can tell whether a thread is counting, and a peak cannot wait for that. */
static uint32_t modes_for_exact(const struct tr_control *control) {
    bool counts_part = control->exact.starts_off || control->exact.starts_stopped;
    return (control->wanted & TR_HEAP_EVENTS ? HEAP_CHARGED : 0) |
           (control->wanted & TR_BIT(TR_PEAK_HEAP) && counts_part ? HEAP_PROMPT : 0);
}

void heap_start(void) {
    const struct tr_control *control = engine.control;
    bool names = control->sampling.period && control->sampling.event.plus & TR_DATA_EVENTS;
    add_modes(modes_for(control->wanted) | (names ? HEAP_WATCHED | HEAP_NAMED : 0) |
              (is_exact_profile() ? modes_for_exact(control) : 0));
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

void heap_charge_calls(void) {
    __atomic_or_fetch(&heap_mode, HEAP_CHARGED, __ATOMIC_RELAXED);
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
