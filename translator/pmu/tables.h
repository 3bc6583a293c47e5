/* What the parts of the virtual PMU offer each other. Unless it says otherwise, a function here is
 * called under the PMU's lock, which is taken after the engine's. `self` is the calling thread. */
#pragma once

#include "pmu/pmu.h"
#include "virtual_pmu.h"
#include "x86/pmu.h"

/* What a process keeps to itself, in memory that only a command with a PMU has. */
enum { MOST_RECORD_WORDS = UINT16_MAX / sizeof(uint64_t) };
extern struct pmu_private {
    uint32_t descriptors[1 << 16]; /* see descriptors.c */
    struct mapping {
        uint64_t address, id;
        uint32_t event;
    } mappings[TR_PMU_EVENTS];
    uint64_t record[MOST_RECORD_WORDS];
    uint16_t notified[TR_MAX_CONTEXTS]; /* contexts, under the lock that is held now */
    bool has_opened;                    /* an event of ours */
} * pmu_private;

/* --- tables.c: entries and their lists -------------------------------------------------------- */

void pmu_lock(void);

/* With the engine's lock too, which it may let go of. It waits until the threads that must heed a
 * change have been reached. */
void pmu_unlock_and_wait(struct thread *self);
void pmu_unlock(void);

static inline struct tr_pmu_task *task_at(uint32_t number) {
    return &engine.pmu->tasks[number % TR_PMU_TASKS];
}

static inline struct tr_pmu_event *event_at(uint32_t number) {
    return &engine.pmu->events[number % TR_PMU_EVENTS];
}

static inline struct tr_pmu_counter *counter_at(uint32_t number) {
    return &engine.pmu->counters[number % TR_PMU_COUNTERS];
}

#define NUMBER_OF(table, entry) ((uint32_t)((entry)-engine.pmu->table))

/* NOLINTBEGIN(bugprone-macro-parentheses): these take names to declare */
#define EACH_TASK(task)                                                                            \
    for (struct tr_pmu_task *task = task_at(1); task <= task_at(engine.pmu->last_task); task++)
#define EACH_EVENT(event)                                                                          \
    for (struct tr_pmu_event *event = event_at(1); event <= event_at(engine.pmu->last_event);      \
         event++)

static inline struct tr_pmu_counter *counter_after(const struct tr_pmu_counter *last,
                                                   uint32_t next) {
    return counter_at(next) > last ? counter_at(next) : NULL;
}

/* The body may free the counter, which keeps its links. */
#define EACH_COUNTER(counter, owner, next)                                                         \
    for (struct tr_pmu_counter *counter = counter_after(counter_at(0), (owner)->first_counter);    \
         counter; counter = counter_after(counter, counter->next))
#define EACH_OF_TASK(counter, task) EACH_COUNTER (counter, task, next_of_task)
#define EACH_OF_EVENT(counter, event) EACH_COUNTER (counter, event, next_of_event)
/* NOLINTEND(bugprone-macro-parentheses) */

static inline size_t group_size(const struct tr_pmu_event *leader) {
    size_t count = __atomic_load_n(&leader->member_count, __ATOMIC_RELAXED);
    return MIN(count, TR_PMU_GROUP);
}

static inline bool is_kernels(const struct tr_pmu_event *event) {
    return event->code.source == TR_PMU_KERNEL;
}

/* The host describes a core only if that is to be modelled. */
static inline tr_event_set offered_events(void) {
    return TR_WEIGHED | TR_CACHE_EVENTS | TR_BRANCH_MISSES |
           (engine.control->geometry.core.design ? TR_CORE_EVENTS : 0);
}

static inline struct tr_sum sum_in(const struct tr_pmu_code *code) {
    tr_event_set offered = offered_events();
    return (struct tr_sum){code->sum.plus & offered, code->sum.minus & offered};
}

static inline bool is_sampled(const struct tr_pmu_event *event) {
    return event->attributes.sample_period && event->code.source < TR_PMU_NOTHING;
}

/* The thread's own, or NULL if it has none. It needs no lock. */
static inline struct tr_pmu_task *task_of(struct pmu_ticket ticket) {
    struct tr_pmu_task *task = task_at(ticket.task);
    return ticket.serial && task->serial == ticket.serial ? task : NULL;
}

static inline bool is_same_name(struct tr_pmu_name a, struct tr_pmu_name b) {
    return a.id == b.id && a.space == b.space;
}

/* One that the thread knows by this id, which is 0 for its own; or NULL. */
struct tr_pmu_task *task_find(const struct thread *self, int32_t id);

/* The process of the calling thread. */
struct tr_pmu_name own_process(const struct thread *self);

/* As the command sees it. */
int32_t own_cpu(void);

/* NULL for one that this process has no room to map. */
struct tr_context *task_context(const struct tr_pmu_task *task);

/* Its thread is to heed its counters before it runs on. */
void task_notify(struct tr_pmu_task *task);

/* Not yet enabled. NULL if the table is full. */
struct tr_pmu_counter *counter_add(struct tr_pmu_event *event, struct tr_pmu_task *task);
void counter_free(struct tr_pmu_counter *counter);

/* Above the kernel's ids, which start at 1. */
uint64_t pmu_new_id(void);

/* --- readings.c: a task's totals and times ---------------------------------------------------- */

/* A task as of one moment. Each part is read when it is first needed. */
struct reading {
    struct tr_pmu_task *task;
    struct thread *self; /* if it is the task's thread */
    bool has_totals, has_cpu_time, has_native_time;
    uint64_t engine_ticks; /* of the visit to the engine that is under way */
    struct tr_pmu_times of_proc;
    uint64_t totals[TR_EVENTS];
};

void reading_begin(struct reading *reading, struct thread *self, struct tr_pmu_task *task);

/* A sum for the calling thread needs no lock. */
uint64_t reading_total(struct reading *reading, const struct tr_pmu_code *code);
uint64_t reading_cpu_ns(struct reading *reading);

/* Since it was opened, whatever resets there have been. */
uint64_t counter_count(struct reading *reading, const struct tr_pmu_counter *counter);

/* Adds its count since any reset, and perhaps its times. */
void counter_add_figures(struct reading *reading, const struct tr_pmu_counter *counter,
                         bool has_times, struct tr_pmu_figures *sum);

/* Starts and stops the task's counters, after a change to them, to its state or to its CPU. */
void counters_update(struct reading *reading);

/* For the calling thread, which has a task. */
void counters_note_cpu(struct reading *reading);

/* Sets up the counting that the thread's counters need, under the engine's lock. It may flush. */
void readings_prepare(struct thread *self, tr_event_set wanted, bool wants_cycles);

/* --- open.c and events.c: the calls on an event ----------------------------------------------- */

/* These are system calls. */
long event_open(struct thread *self, const struct syscall *call);
long event_ioctl(struct thread *self, struct tr_pmu_event *event, const struct syscall *call);
long event_read(struct thread *self, struct tr_pmu_event *event, uint64_t buffer, size_t room);

/* Whether the kernel can read it without our help. */
bool event_is_all_kernels(const struct tr_pmu_event *event);

enum { MOST_READ_WORDS = 3 + 3 * TR_PMU_GROUP };

/* In its read format. Returns the number of words, which is 0 if it has lost count, or -errno. */
long event_words(struct thread *self, struct tr_pmu_event *event, uint64_t words[MOST_READ_WORDS]);

/* `to` is NULL to stop sharing a ring. Returns 0 or -errno. */
long event_set_output(struct tr_pmu_event *event, struct tr_pmu_event *to);

/* `request` is PERF_EVENT_IOC_ENABLE, DISABLE or RESET. */
void event_control(struct thread *self, struct tr_pmu_event *event, unsigned request,
                   bool is_for_group);

/* Frees it, if it has no descriptor and no mapping. */
void event_release(struct thread *self, struct tr_pmu_event *event);
void event_free(struct thread *self, struct tr_pmu_event *event);

/* --- descriptors.c ---------------------------------------------------------------------------- */

/* Returns a new descriptor for the event, or -errno. */
long descriptor_make(struct thread *self, struct tr_pmu_event *event, bool closes_on_exec);

/* Notes that this is the descriptor by which the event is in use. */
void descriptor_note(struct thread *self, struct tr_pmu_event *event, int descriptor);

/* NULL if it is none of ours. This needs only the engine's lock. */
struct tr_pmu_event *descriptor_event(const struct thread *self, int descriptor);

/* One that this process has for the event, or -1. */
int descriptor_of(const struct thread *self, const struct tr_pmu_event *event);

/* These two take the PMU's lock. The first makes the thread's call, which closes the descriptor, if
 * that is one of ours. The second closes those of ours in a range. */
bool descriptor_close(struct thread *self, int descriptor, long *result);
void descriptors_close(struct thread *self, uint32_t first, uint32_t last);

/* Makes the event readable for poll(), and has the kernel signal its owner if it is to. */
void descriptor_wake(const struct thread *self, struct tr_pmu_event *event);

/* The signal that an overflow would send to the calling thread or its process, or else 0. */
int descriptor_own_signal(const struct thread *self, const struct tr_pmu_event *event);

/* Before the thread polls. It takes the PMU's lock. */
void descriptors_prepare_poll(struct thread *self);

/* --- ring.c: mapped pages and their records --------------------------------------------------- */

long ring_map(struct thread *self, struct tr_pmu_event *event, const struct syscall *call);
void ring_free(struct tr_pmu_event *event);

/* Takes the PMU's lock. */
void rings_unmap(struct thread *self, struct tr_range range);
void rings_after_fork(void);

/* Tells the programs that have mapped the counter's page how to read it now. */
void ring_publish(struct reading *reading, const struct tr_pmu_counter *counter);

/* The event whose ring has its records, which may have none. */
static inline struct tr_pmu_event *ring_owner(struct tr_pmu_event *event) {
    return event->output ? event_at(event->output) : event;
}

/* Whether the reader has taken all that it was last woken for. */
bool ring_is_read(const struct tr_pmu_event *owner);

/* `identity` is what follows a record that is no sample. */
void ring_write(struct thread *self, struct tr_pmu_event *event,
                const struct perf_event_header *record, const uint64_t *identity,
                size_t identity_words);

/* --- records.c -------------------------------------------------------------------------------- */

enum { MOST_CALLERS = 127 };

/* With `has_registers`, the thread is at the start of the sample's block. */
void record_sample(struct thread *self, struct tr_pmu_counter *counter,
                   const struct tr_sample *sample, bool has_registers);

/* These go to the running counters of the calling thread, which has a task. */
void record_name(struct thread *self, bool is_from_exec);
void record_exit(struct thread *self);

/* A parent records it for the events that the child does not inherit, and the child for the rest.
 */
void record_fork(struct thread *self, struct pmu_ids child, struct pmu_ids parent);

/* It needs the engine's lock too. */
void record_mappings(struct thread *self, struct tr_range range, bool is_code);

/* --- overflow.c ------------------------------------------------------------------------------- */

/* Starts a new period, at this count. */
void overflow_restart(struct tr_pmu_counter *counter, uint64_t count);

/* The model of the core takes a thread's read of it for the start of a region, and models all of
 * what follows. Call it outside a replay; it needs no lock. */
void models_note_read(struct thread *thread);

/* --- tracing.c -------------------------------------------------------------------------------- */

/* These need only the engine's lock. The first is for PTRACE_TRACEME, and false if the kernel is to
 * have the call now. The second makes a call that was put off. */
bool tracing_put_off(struct thread *self);
void tracing_settle(struct thread *self, bool is_after_exec);
