/* Thread contexts, the state of the engine as a whole, and the lock that guards it.
 *
 * A thread takes a free context in the control segment, makes its first page private, and makes it
 * its own_thread(). Contexts are taken by compare-and-swap, since other processes take them too.
 * Within a process, one futex lock guards all that threads share; translated code never takes it.
 */
#include "core/thread.h"

#include "control.h"
#include "exec.h"
#include "x86/runtime.h"

#include <signal.h>
#include <sys/mman.h>

/* --- The lock --------------------------------------------------------------------------------- */

/* Threads die together, but a process that shares their memory, as after vfork, can be killed on
 * its own, or outlive them. While there is one, the lock has its holder's id. */

enum { FREE = 0, NAMELESS = FUTEX_TID_MASK };

static uint32_t lock; /* one of those or an id, perhaps with FUTEX_WAITERS */
static int sharers;

void lock_count_sharers(int change) {
    __atomic_add_fetch(&sharers, change, __ATOMIC_RELAXED);
}

static bool replace(uint32_t from, uint32_t to) {
    return __atomic_compare_exchange_n(&lock, &from, to, false, __ATOMIC_ACQUIRE, __ATOMIC_RELAXED);
}

static uint32_t own_id(void) {
    return __atomic_load_n(&sharers, __ATOMIC_RELAXED) ? (uint32_t)KERNEL(gettid, 0) : NAMELESS;
}

/* The kernel looks up the owner of a priority-inheriting futex. Unlike kill(), this knows that a
 * zombie has ended. */
static bool has_ended(uint32_t id) {
    return id != NAMELESS && KERNEL(futex, &id, FUTEX_TRYLOCK_PI_PRIVATE) == -ESRCH &&
           tr_has_hosts_ids(engine.control);
}

void abandon_engine(enum tr_loss loss) {
    tr_note_loss(engine.control, loss, NULL);
    engine.is_abandoned = true;
}

void engine_lock(void) {
    const struct timespec patience = {0, 100000000};
    if (replace(FREE, own_id()))
        return;
    for (;;) {
        uint32_t found = __atomic_load_n(&lock, __ATOMIC_RELAXED), wanted = found | FUTEX_WAITERS;
        if (found == FREE && replace(FREE, own_id() | FUTEX_WAITERS))
            return;
        if (found != FREE && replace(found, wanted) &&
            KERNEL(futex, &lock, FUTEX_WAIT_PRIVATE, wanted, &patience) == -ETIMEDOUT &&
            has_ended(found & FUTEX_TID_MASK) && replace(wanted, own_id() | FUTEX_WAITERS))
            break;
    }
    /* What it was doing is half done. */
    abandon_engine(TR_KILLED_MIDWAY);
}

bool engine_is_locked(void) {
    return __atomic_load_n(&lock, __ATOMIC_SEQ_CST) != FREE;
}

void engine_unlock(void) {
    ASSERT(engine_is_locked());
    if (__atomic_exchange_n(&lock, FREE, __ATOMIC_RELEASE) & FUTEX_WAITERS)
        KERNEL(futex, &lock, FUTEX_WAKE_PRIVATE, 1);
}

/* --- Thread contexts -------------------------------------------------------------------------- */

struct engine engine;

/* A stack stays with its context's number, for this process's next thread there. Until a context
 * has one, its first page is not private. */
static char *stacks[TR_MAX_CONTEXTS];
static size_t contexts_of_ours; /* none from this one on has a stack */

static size_t mapped_contexts = TR_CONTEXTS_AT_ONCE;

size_t contexts_in_reach(void) {
    ASSERT(engine_is_locked());
    size_t limit = engine.control->context_limit, count = tr_contexts_in_use(engine.control, limit);
    if (count <= mapped_contexts || is_in_library())
        return count;
    size_t wanted = MIN(roundup(count, TR_CONTEXTS_AT_ONCE), limit);
    char *last_page = (char *)&engine.control->contexts[mapped_contexts] - PAGE_BYTES;
    size_t more_bytes = (wanted - mapped_contexts) * sizeof(struct tr_context);
    if (!tr_is_error(KERNEL(mremap, last_page, PAGE_BYTES, PAGE_BYTES + more_bytes, 0)))
        mapped_contexts = wanted;
    return MIN(count, mapped_contexts);
}

bool context_pass(struct tr_context *context, int32_t from, int32_t to) {
    return __atomic_compare_exchange_n(&context->owner, &from, to, false, __ATOMIC_ACQUIRE,
                                       __ATOMIC_RELAXED);
}

void context_change_pause(struct tr_context *context) {
    uint64_t totals[TR_EVENTS];
    tr_read_context(engine.control, context, totals);
    for (enum tr_event event = 0; event < TR_WEIGHED_EVENTS; event++) {
        if (context->pause_edges % 2)
            context->plain[event][0] -= totals[event] - context->paused_at[event];
        else
            context->paused_at[event] = totals[event];
    }
    __atomic_store_n(&context->pause_edges, context->pause_edges + 1, __ATOMIC_RELEASE);
}

void classes_keep_totals(struct thread *thread) {
    const struct tr_context *context = context_of(thread);
    struct class_totals *kept = &thread->classes;
    uint64_t totals[TR_EVENTS];
    tr_read_context(engine.control, context, totals);
    *kept = (struct class_totals){.is_kept = true};
    for (enum tr_event event = 0; event < TR_WEIGHED_EVENTS; event++)
        kept->of[event] = totals[event] - tr_plain_total(context, event);
    tr_add_class_cost(engine.control, context, &kept->cost);
}

static bool is_in_use(const struct tr_context *context) {
    return stacks[context - engine.control->contexts] &&
           __atomic_load_n(&context->is_in_use, __ATOMIC_ACQUIRE);
}

/* Returns its number, or `count`. A process that is killed, or exits with several threads, leaves
 * its contexts taken. */
static size_t reuse_context(size_t count, int32_t new_owner, bool from_the_dead) {
    for (size_t i = 0; i < count; i++) {
        struct tr_context *context = &engine.control->contexts[i];
        int32_t owner = __atomic_load_n(&context->owner, __ATOMIC_RELAXED);
        bool is_free = !owner || (from_the_dead && owner > 0 && KERNEL(kill, owner, 0) == -ESRCH);
        if (is_free && !is_in_use(context) && context_pass(context, owner, new_owner))
            return i;
    }
    return count;
}

/* NULL after noting the loss. */
static struct tr_context *find_context(int32_t owner) {
    enum { FEW = 64 };
    struct tr_control *control = engine.control;
    for (;;) {
        size_t in_use = tr_contexts_in_use(control, control->context_limit),
               count = contexts_in_reach();
        bool is_last_try = count < in_use || count == control->context_limit;
        size_t found = reuse_context(count, owner, false);
        if (found == count && (is_last_try || count % FEW == 0) && tr_has_hosts_ids(control))
            found = reuse_context(count, owner, true);
        if (found < count)
            return &control->contexts[found];
        if (is_last_try) {
            tr_note_loss(control, count < in_use ? TR_NO_MEMORY : TR_TOO_MANY_THREADS, NULL);
            return NULL;
        }
        __atomic_add_fetch(&control->context_count, 1, __ATOMIC_RELAXED);
    }
}

/* Gives the context's stack, or NULL. */
static char *make_context_ours(struct tr_context *context) {
    size_t number = (size_t)(context - engine.control->contexts);
    if (!stacks[number] && (is_in_library() || make_page_private(context)))
        stacks[number] = map_pages(0, STACK_BYTES, PROT_READ | PROT_WRITE);
    contexts_of_ours = MAX(contexts_of_ours, number + 1);
    return stacks[number];
}

struct thread *thread_new(int32_t owner) {
    ASSERT(engine_is_locked());
    struct tr_context *context = find_context(owner);
    if (!context)
        return NULL;
    char *stack = make_context_ours(context);
    if (!stack) {
        tr_note_loss(engine.control, TR_NO_MEMORY, NULL);
        return NULL;
    }
    context->is_in_use = context->will_look = true;
    context->thread_id = 0;
    context->notices = 0;
    if (context->pause_edges % 2) /* its last thread ended in a pause */
        context_change_pause(context);
    struct thread *thread = (struct thread *)context;
    *thread = (struct thread){
        .self = thread,
        .is_masked = true,
        .dispatch = runtime_dispatch,
        .lookup = runtime_lookup,
        .hop = runtime_hop,
        .fall_back = runtime_fall_back,
        .syscall = runtime_syscall,
        .on_notice = runtime_miss,
        .stack_top = stack + STACK_BYTES,
        .cursor = NO_ROOM,
        .heap_call.frame = NO_HEAP_CALL,
        .next = engine.threads,
        .actions = engine.actions,
    };
    return engine.threads = thread;
}

void thread_retire(struct thread *thread) {
    ASSERT(engine_is_locked());
    struct thread **link = &engine.threads;
    while (*link != thread) {
        ASSERT(*link); /* it is listed */
        link = &(*link)->next;
    }
    *link = thread->next;
}

bool threads_any_other(const struct thread *self, bool is_awake) {
    for (size_t i = 0; i < contexts_of_ours; i++) {
        const struct thread *thread = (const struct thread *)&engine.control->contexts[i];
        if (thread != self && is_in_use(&engine.control->contexts[i]) &&
            !(is_awake && __atomic_load_n(&thread->is_in_syscall, __ATOMIC_SEQ_CST)))
            return true;
    }
    return false;
}

void threads_forget_others(struct thread *survivor) {
    survivor->next = NULL;
    engine.threads = survivor;
    for (size_t i = 0; i < contexts_of_ours; i++) {
        struct tr_context *context = &engine.control->contexts[i];
        if (context != context_of(survivor) && is_in_use(context))
            context->is_in_use = context->exec.stage = 0;
    }
}

/* A signal that arrives meanwhile does it for us. */
void mask_signals(void) {
    struct thread *self = own_thread();
    uint64_t all = UINT64_MAX, before = 0;
    if (!self->is_masked)
        KERNEL(rt_sigprocmask, SIG_SETMASK, &all, &before, sizeof all);
    if (!self->is_masked)
        self->signal_mask = before;
    self->is_masked = true;
}

/* The kernel reads a set of signals before it finds that it has been told nothing to do with it. */
static bool is_word_readable(uint64_t address) {
    enum { NO_OPERATION = -1 };
    return KERNEL(rt_sigprocmask, NO_OPERATION, address, NULL, MASK_BYTES) == -EINVAL;
}

bool is_readable(uint64_t address, size_t bytes) {
    uint64_t first = address & ~UINT64_C(7), last = (address + bytes - 1) & ~UINT64_C(7);
    return first && is_word_readable(first) &&
           (first / PAGE_BYTES == last / PAGE_BYTES || is_word_readable(last));
}

/* The kernel tries first, with the signal mask. The page of the stack pointer needs no trial. */
bool write_program(uint64_t address, const void *from, size_t bytes) {
    ASSERT(bytes >= MASK_BYTES && bytes <= PAGE_BYTES);
    uint64_t stack_page = stack_pointer_in(&own_thread()->cpu) / PAGE_BYTES;
    bool is_on_stack =
        address / PAGE_BYTES == stack_page && (address + bytes - 1) / PAGE_BYTES == stack_page;
    if (!is_on_stack &&
        (!address || KERNEL(rt_sigprocmask, SIG_BLOCK, NULL, address, MASK_BYTES) != 0 ||
         KERNEL(rt_sigprocmask, SIG_BLOCK, NULL, address + bytes - MASK_BYTES, MASK_BYTES) != 0))
        return false;
    memcpy((void *)address, from, bytes);
    return true;
}
