/* The virtual PMU's lock, its tasks from clone to exit, and the lists of their counters.
 *
 * A task that is killed cannot end itself. Its context keeps its counts, so it is ended when the
 * next thread takes that context, or its id. */
#include "pmu/tables.h"

#include "core/repeatable.h"
#include "core/writers.h"
#include "exec.h"
#include "x86/runtime.h"

#include <linux/sched.h>
#include <sys/mman.h>

/* --- The lock --------------------------------------------------------------------------------- */

enum { FREE, HELD, AWAITED };

static size_t reach; /* the contexts that this process has mapped */
static size_t notified_count;
struct pmu_private *pmu_private;

/* A process can be killed or stopped while it has the lock, so one that stays with a holder for a
 * second is taken over. Every number in the tables is checked, so that can only spoil counts. */
void pmu_lock(void) {
    enum { MOST_WAITS = 100 };
    const struct timespec patience = {0, 10000000};
    struct tr_pmu *pmu = engine.pmu;
    uint32_t found = FREE;
    __atomic_compare_exchange_n(&pmu->lock, &found, HELD, false, __ATOMIC_ACQUIRE,
                                __ATOMIC_RELAXED);
    for (int waits = 0; found != FREE && waits < MOST_WAITS;) {
        uint32_t turns = __atomic_load_n(&pmu->lock_turns, __ATOMIC_RELAXED);
        found = __atomic_exchange_n(&pmu->lock, AWAITED, __ATOMIC_ACQUIRE);
        if (found != FREE)
            waits += KERNEL(futex, &pmu->lock, FUTEX_WAIT, AWAITED, &patience) == -ETIMEDOUT;
        if (turns != __atomic_load_n(&pmu->lock_turns, __ATOMIC_RELAXED))
            waits = 0;
    }
    pmu->lock_turns++;
    notified_count = 0;
}

void pmu_unlock(void) {
    if (__atomic_exchange_n(&engine.pmu->lock, FREE, __ATOMIC_RELEASE) == AWAITED)
        KERNEL(futex, &engine.pmu->lock, FUTEX_WAKE, 1);
}

void pmu_unlock_and_wait(struct thread *self) {
    uint16_t contexts[LENGTH(pmu_private->notified)];
    size_t count = MIN(notified_count, LENGTH(contexts));
    memcpy(contexts, pmu_private->notified, count * sizeof *contexts);
    pmu_unlock();
    for (size_t i = 0; i < count; i++)
        notices_see_through(self, &engine.control->contexts[contexts[i]]);
}

/* --- Lists ------------------------------------------------------------------------------------ */

uint64_t pmu_new_id(void) {
    return UINT64_C(1) << 40 | ++engine.pmu->last_serial;
}

/* `next` is the offset of a link in a counter. Returns the link that leads to it, or would. */
static uint32_t *link_to(uint32_t *link, const struct tr_pmu_counter *counter, size_t next) {
    struct tr_pmu_counter *at = counter_at(0);
    while ((at = counter_after(at, *link)) && at < counter)
        link = (uint32_t *)((char *)at + next);
    return link;
}

#define LINK_TO(counter, owner, next)                                                              \
    link_to(&(owner)->first_counter, counter, offsetof(struct tr_pmu_counter, next))

struct tr_pmu_counter *counter_add(struct tr_pmu_event *event, struct tr_pmu_task *task) {
    uint32_t number = engine.pmu->counters_full_to % TR_PMU_COUNTERS + 1;
    while (number < TR_PMU_COUNTERS && counter_at(number)->event)
        number++;
    if (number == TR_PMU_COUNTERS) {
        engine.pmu->uses.is_full = true;
        return NULL;
    }
    engine.pmu->counters_full_to = number;
    struct tr_pmu_counter *counter = counter_at(number);
    uint32_t *of_event = LINK_TO(counter, event, next_of_event);
    uint32_t *of_task = LINK_TO(counter, task, next_of_task);
    *counter = (struct tr_pmu_counter){NUMBER_OF(events, event), NUMBER_OF(tasks, task), *of_event,
                                       *of_task, .stream_id = event->id};
    *of_event = *of_task = number;
    overflow_restart(counter, 0);
    if (!is_kernels(event))
        task_notify(task);
    return counter;
}

void counter_free(struct tr_pmu_counter *counter) {
    struct tr_pmu *pmu = engine.pmu;
    *LINK_TO(counter, event_at(counter->event), next_of_event) = counter->next_of_event;
    *LINK_TO(counter, task_at(counter->task), next_of_task) = counter->next_of_task;
    if (!is_kernels(event_at(counter->event)))
        task_notify(task_at(counter->task));
    counter->event = counter->is_running = 0;
    pmu->counters_full_to = MIN(pmu->counters_full_to, NUMBER_OF(counters, counter) - 1);
}

/* --- Finding tasks ---------------------------------------------------------------------------- */

struct tr_pmu_name own_process(const struct thread *self) {
    const struct tr_pmu_task *task = task_of(self->pmu.ticket);
    return task ? (struct tr_pmu_name){task->name.space, task->process} : (struct tr_pmu_name){0};
}

static bool goes_by(const struct tr_pmu_task *task, struct tr_pmu_name name) {
    return task->state &&
           (is_same_name(task->name, name) || is_same_name(task->name_for_parent, name));
}

struct tr_pmu_task *task_find(const struct thread *self, int32_t id) {
    if (id == 0)
        return task_of(self->pmu.ticket);
    struct tr_pmu_name name = {own_process(self).space, id};
    EACH_TASK (task)
        if (goes_by(task, name))
            return task;
    return NULL;
}

/* Only a thread that holds the engine's lock asks about a task of another process. */
struct tr_context *task_context(const struct tr_pmu_task *task) {
    uint32_t number = __atomic_load_n(&task->context, __ATOMIC_RELAXED);
    if (&engine.control->contexts[number] == context_of(own_thread()))
        return context_of(own_thread());
    if (number >= reach && engine_is_locked())
        reach = contexts_in_reach();
    return number < reach ? &engine.control->contexts[number] : NULL;
}

void task_notify(struct tr_pmu_task *task) {
    struct tr_context *context = task->state == TR_TASK_RUNNING ? task_context(task) : NULL;
    task->version++;
    if (!context)
        return;
    notices_recall(context);
    size_t count = notified_count;
    if (context != context_of(own_thread()) && count < LENGTH(pmu_private->notified)) {
        pmu_private->notified[count] = (uint16_t)(context - engine.control->contexts);
        notified_count = count + 1;
    }
}

/* --- Ending tasks ----------------------------------------------------------------------------- */

/* It must have stopped. A program that polls hears when its event has no counter left. */
static void counter_end(struct reading *reading, struct tr_pmu_counter *counter) {
    struct tr_pmu_event *event = event_at(counter->event);
    counter_add_figures(reading, counter, true, &event->of_ended[!!counter->is_inherited]);
    counter_free(counter);
    if (!event->first_counter && ring_owner(event)->ring.pages > 1 && !event->is_async)
        descriptor_wake(own_thread(), event);
}

/* Stops its counters, so that it can do without its context. */
static void task_suspend(struct reading *reading) {
    struct tr_pmu_task *task = reading->task;
    if (task->state != TR_TASK_RUNNING)
        return;
    task->state = TR_TASK_IN_EXEC;
    counters_update(reading);
    engine.pmu->task_of_context[task->context % TR_MAX_CONTEXTS] = 0;
}

static void task_end(struct thread *self, struct tr_pmu_task *task) {
    struct reading reading;
    reading_begin(&reading, self, task);
    task_suspend(&reading);
    EACH_OF_TASK (counter, task)
        counter_end(&reading, counter);
    task->state = task->serial = task->is_watched = 0;
}

static void end_siblings(struct thread *self) {
    struct tr_pmu_name process = own_process(self);
    EACH_TASK (task)
        if (task->state && task != task_of(self->pmu.ticket) && process.id &&
            is_same_name((struct tr_pmu_name){task->name.space, task->process}, process))
            task_end(self, task);
}

static void end_namesakes(struct thread *self, const struct tr_pmu_task *own,
                          struct tr_pmu_name name) {
    EACH_TASK (task) {
        if (task != own && goes_by(task, name)) {
            task->name = task->name_for_parent = (struct tr_pmu_name){0};
            task_end(self, task);
        }
    }
}

void pmu_exit(struct thread *thread, bool is_whole_process) {
    if (is_whole_process && is_in_commands_process(thread)) {
        rings_unmap(thread, (struct tr_range){0, UINT64_MAX});
        descriptors_close(thread, 0, UINT32_MAX);
    }
    pmu_lock();
    struct tr_pmu_task *task = task_of(thread->pmu.ticket);
    if (task && is_whole_process) {
        end_siblings(thread);
        EACH_OF_TASK (counter, task)
            event_at(counter->event)->exiting = own_process(thread);
    }
    if (task) {
        record_exit(thread);
        task_end(thread, task);
    }
    pmu_unlock();
}

void pmu_lose(struct thread *thread) {
    tracing_settle(thread, false);
    pmu_lock();
    struct tr_pmu_task *task = task_of(thread->pmu.ticket);
    if (task) {
        EACH_OF_TASK (counter, task)
            event_at(counter->event)->is_lost = true;
        task_end(thread, task);
    }
    pmu_unlock();
}

/* --- Starting tasks --------------------------------------------------------------------------- */

static uint32_t context_number(struct thread *thread) {
    return (uint32_t)(context_of(thread) - engine.control->contexts);
}

int32_t own_cpu(void) {
    int32_t cpu = 0;
    if (!is_repeatable())
        KERNEL(getcpu, &cpu, NULL, NULL);
    return cpu;
}

static void task_attach(struct thread *self, struct tr_pmu_task *task, struct thread *thread) {
    uint16_t *link = &engine.pmu->task_of_context[context_number(thread)];
    if (*link)
        task_end(self, task_at(*link));
    *link = (uint16_t)NUMBER_OF(tasks, task);
    task->state = TR_TASK_RUNNING;
    task->context = context_number(thread);
    task->cpu = own_cpu();
    task->has_baseline = false;
    thread->pmu = (struct pmu_thread){.ticket = {NUMBER_OF(tasks, task), .serial = task->serial},
                                      .version = task->version++};
}

/* A program that has run natively leaves its task in exec. */
static bool is_stale(const struct thread *self, const struct tr_pmu_task *task) {
    return task->state == TR_TASK_IN_EXEC && task->name.space == own_process(self).space &&
           KERNEL(kill, task->process, 0) == -ESRCH;
}

static struct tr_pmu_task *find_free_task(struct thread *self) {
    EACH_TASK (task)
        if (!task->state)
            return task;
    if (engine.pmu->last_task < TR_PMU_TASKS - 1)
        return task_at(++engine.pmu->last_task);
    EACH_TASK (task) {
        if (is_stale(self, task) && !task->first_counter) {
            task_end(self, task);
            return task;
        }
    }
    engine.pmu->uses.is_full = true;
    return NULL;
}

static struct tr_pmu_task *task_new(struct thread *self, struct thread *thread) {
    struct tr_pmu_task *task = find_free_task(self);
    if (!task)
        return NULL;
    *task = (struct tr_pmu_task){.serial = ++engine.pmu->last_serial};
    task_attach(self, task, thread);
    return task;
}

static struct tr_pmu_name own_name(void) {
    return (struct tr_pmu_name){(uint32_t)tr_pid_namespace(), (int32_t)KERNEL(gettid, 0)};
}

static void inherit(struct tr_pmu_task *child, const struct tr_pmu_counter *from, bool is_thread) {
    struct tr_pmu_event *event = event_at(from->event);
    if (!event->attributes.inherit || (event->attributes.inherit_thread && !is_thread))
        return;
    struct tr_pmu_counter *counter = child ? counter_add(event, child) : NULL;
    event->is_lost |= !counter;
    if (!counter)
        return;
    counter->is_enabled = from->is_enabled;
    counter->awaits_exec = from->awaits_exec;
    child->is_watched = counter->is_inherited = true;
    counter->stream_id = pmu_new_id();
    counter->period = counter->next_overflow = from->period;
}

struct pmu_ticket pmu_clone_begin(struct thread *parent, struct thread *child) {
    pmu_lock();
    struct tr_pmu_task *own = task_of(parent->pmu.ticket);
    struct tr_pmu_task *task = own ? task_new(parent, child) : NULL;
    if (own) {
        EACH_OF_TASK (counter, own)
            inherit(task, counter, child->clone_flags & CLONE_THREAD);
        child->pmu.parent = (struct pmu_ids){own->process, own->name.id};
    }
    if (task) {
        struct reading reading;
        reading_begin(&reading, parent, task);
        counters_update(&reading);
    }
    pmu_unlock();
    struct pmu_ticket ticket = child->pmu.ticket;
    ticket.is_thread = child->clone_flags & CLONE_THREAD;
    return ticket;
}

/* The parent may open an event on the child before that has run. */
void pmu_clone_end(struct thread *parent, struct pmu_ticket ticket, long result) {
    int32_t id = (int32_t)result;
    pmu_lock();
    struct tr_pmu_task *task = task_of(ticket), *own = task_of(parent->pmu.ticket);
    if (task && result < 0)
        task_end(parent, task);
    if (task && own && result > 0) {
        task->name_for_parent = (struct tr_pmu_name){own->name.space, id};
        end_namesakes(parent, task, task->name_for_parent);
    }
    if (own && result > 0)
        record_fork(parent, (struct pmu_ids){ticket.is_thread ? own->process : id, id},
                    (struct pmu_ids){own->process, own->name.id});
    pmu_unlock();
}

static void task_name(struct thread *thread, struct tr_pmu_task *task, struct tr_pmu_name name) {
    task->name = name;
    task->process = (int32_t)KERNEL(getpid, 0);
    end_namesakes(thread, task, name);
}

void pmu_child_start(struct thread *child) {
    struct tr_pmu_name name = own_name();
    if (!(child->clone_flags & CLONE_VM))
        rings_after_fork();
    pmu_lock();
    struct tr_pmu_task *task = task_of(child->pmu.ticket);
    if (task) {
        struct reading reading;
        task_name(child, task, name);
        reading_begin(&reading, child, task);
        counters_note_cpu(&reading);
        record_fork(child, (struct pmu_ids){task->process, name.id}, child->pmu.parent);
    }
    pmu_unlock();
}

/* --- exec ------------------------------------------------------------------------------------- */

/* If the call succeeds the other threads are killed, so this is the last chance for their times. */
void pmu_exec_begin(struct thread *thread) {
    struct reading reading;
    pmu_lock();
    struct tr_pmu_name process = own_process(thread);
    EACH_TASK (task) {
        if (task->state != TR_TASK_RUNNING || !task->first_counter ||
            !is_same_name((struct tr_pmu_name){task->name.space, task->process}, process))
            continue;
        reading_begin(&reading, thread, task);
        reading_cpu_ns(&reading);
    }
    if (task_of(thread->pmu.ticket)) {
        reading_begin(&reading, thread, task_of(thread->pmu.ticket));
        task_suspend(&reading);
    }
    pmu_unlock();
}

static void task_resume(struct thread *thread, struct tr_pmu_task *task) {
    struct reading reading;
    task_attach(thread, task, thread);
    reading_begin(&reading, thread, task);
    counters_update(&reading);
}

void pmu_exec_failed(struct thread *thread, bool tries_natively) {
    tracing_settle(thread, false);
    if (tries_natively)
        pmu_lose(thread);
    pmu_lock();
    if (task_of(thread->pmu.ticket))
        task_resume(thread, task_of(thread->pmu.ticket));
    pmu_unlock();
}

static void apply_exec(struct thread *thread, struct tr_pmu_task *task) {
    struct reading reading;
    reading_begin(&reading, thread, task);
    EACH_OF_TASK (counter, task) {
        counter->is_enabled |= counter->awaits_exec;
        counter->awaits_exec = false;
        if (event_at(counter->event)->attributes.remove_on_exec)
            counter_end(&reading, counter);
    }
}

static struct tr_pmu_task *find_task_in_exec(struct tr_pmu_name name) {
    EACH_TASK (task)
        if (task->state == TR_TASK_IN_EXEC && task->name.space == name.space &&
            task->process == name.id)
            return task;
    return NULL;
}

void pmu_start(struct thread *thread) {
    static const uint16_t watched[] = {SYS_perf_event_open,
                                       SYS_read,
                                       SYS_ioctl,
                                       SYS_fcntl,
                                       SYS_close,
                                       SYS_close_range,
                                       SYS_dup2,
                                       SYS_dup3,
                                       SYS_poll,
                                       SYS_ppoll,
                                       SYS_select,
                                       SYS_pselect6,
                                       SYS_epoll_wait,
                                       SYS_epoll_pwait,
                                       SYS_epoll_pwait2,
                                       SYS_sched_setaffinity,
                                       SYS_dup};
    if (!(pmu_private = map_pages(0, sizeof *pmu_private, PROT_READ | PROT_WRITE))) {
        abandon_engine(TR_NO_MEMORY);
        return;
    }
    for (size_t i = 0; i < LENGTH(watched); i++)
        syscalls_watch(watched[i]);
    engine.pmu = tr_pmu_of(engine.control);
    KERNEL(madvise, engine.pmu, tr_pmu_bytes(engine.control->pmu_pages), MADV_DONTDUMP);
    struct tr_pmu_name name = own_name();
    pmu_lock();
    struct tr_pmu_task *task = find_task_in_exec(name);
    if (task) {
        apply_exec(thread, task);
        task_resume(thread, task);
    }
    if ((task = task ?: task_new(thread, thread))) {
        task_name(thread, task, name);
        end_siblings(thread);
        record_name(thread, true);
        record_mappings(thread, (struct tr_range){0, UINT64_MAX}, true);
    }
    pmu_unlock();
    tracing_settle(thread, true);
}
