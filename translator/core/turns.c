/* Has the threads of Go's and Node.js's runtimes take turns in a repeatable run.
 *
 * These runtimes keep threads for short jobs: compiling, collecting garbage, and preempting
 * goroutines. When a job ends decides how much work the main thread does, by percents. So a thread
 * that wakes another, or is woken, stops at a gate until no other thread is running. Of those at
 * the gate, the one that has run least since it last slept goes first. A thread that keeps running
 * is not waited for, and so long jobs stay parallel.
 *
 * A time-out is held at the gate too, until a running thread reads a clock and finds it due, or
 * until all others sleep. Only the kernel knows whether a thread in a system call is asleep. */
#include "core/turns.h"

#include "core/clocks.h"
#include "core/layout.h"
#include "core/overhead.h"
#include "task_times.h"

#include <linux/futex.h>
#include <linux/sched.h>

enum {
    LONG_JOB_INSTRUCTIONS = 400000000,
    LONG_CALL_NS = 100000000, /* of real time, for others that are in the kernel */
    SHORT_PAUSE_NS = 20000,   /* between looks at those */
    LONG_PAUSE_NS = 2000000,  /* and at others that run the program's code */
};

static uint32_t changes; /* a futex for those at the gate */

static bool is_ending; /* the process is, so they stay there */

/* A time-out cannot wait for ever for a thread that reads no clock, which may be spinning until it
 * is preempted. Each time that happens, counts have moved already, and we wait less. */
static uint64_t grace_ns = 250000000;

/* --- Which programs --------------------------------------------------------------------------- */

static bool has_go_note(uint64_t start, uint64_t bytes) {
    if (bytes > PAGE_BYTES || !is_readable(start, bytes))
        return false;
    for (uint64_t at = start; at + sizeof(Elf64_Nhdr) + sizeof "Go" <= start + bytes;) {
        const Elf64_Nhdr *note = (const Elf64_Nhdr *)at;
        if (memcmp(note + 1, "Go", sizeof "Go") == 0)
            return true;
        at += sizeof *note + roundup((uint64_t)note->n_namesz, 4) +
              roundup((uint64_t)note->n_descsz, 4);
    }
    return false;
}

static bool is_node(void) {
    char path[LOOKUP_PATH_BYTES] = "";
    long length = KERNEL(readlink, "/proc/self/exe", path, sizeof path - sizeof "node");
    while (length > 0 && path[length - 1] != '/')
        length--;
    return length > 0 && memcmp(path + length, "node", strlen("node")) == 0;
}

void turns_start(void) {
    engine.takes_turns = is_node();
    for (const Elf64_Phdr *at = layout_program.first; at < layout_program.end; at++)
        engine.takes_turns |=
            at->p_type == PT_NOTE && has_go_note(layout_program.bias + at->p_vaddr, at->p_memsz);
}

/* --- Coming to the gate ----------------------------------------------------------------------- */

static void announce(const struct thread *self) {
    bool is_heard = false;
    for (const struct thread *at = engine.threads; at; at = at->next)
        is_heard |= at != self && at->turn.is_at_gate;
    changes++;
    if (is_heard)
        KERNEL(futex, &changes, FUTEX_WAKE_PRIVATE, INT32_MAX);
}

void turns_note_clone(struct thread *parent, struct thread *child) {
    child->turn.job_start = clocks_instructions(child);
    if (engine.takes_turns && child->clone_flags & CLONE_THREAD)
        parent->turn.is_pending = child->turn.is_pending = true;
}

void turns_note_wait(struct thread *thread, bool may_sleep, uint64_t futex) {
    struct thread_turn *turn = &thread->turn;
    clocks_advance(thread);
    turn->is_pending = true;
    turn->may_sleep = may_sleep;
    turn->futex = futex;
    turn->yields = syscall_in(&thread->cpu).number == SYS_sched_yield;
    if (may_sleep) {
        turn->job_start = clocks_instructions(thread);
        announce(thread);
    }
}

static bool is_due(const struct thread *thread) {
    return thread->turn.deadline_ns &&
           thread->turn.deadline_ns <= tr_peek(&engine.control->machine_state.now_ns);
}

void turns_note_read(struct thread *thread) {
    for (const struct thread *at = engine.threads; engine.takes_turns && at; at = at->next)
        thread->turn.is_pending |= is_due(at) || (at->turn.is_at_gate && !at->turn.deadline_ns);
}

void turns_note_exit(struct thread *thread) {
    is_ending |=
        syscall_in(&thread->cpu).number == SYS_exit_group && is_in_commands_process(thread);
    if (engine.takes_turns)
        announce(NULL);
}

/* --- At the gate ------------------------------------------------------------------------------ */

/* The state follows the name, which is in brackets and may hold any. */
static bool sleeps_in_kernel(struct thread *thread) {
    char path[PROC_PATH_BYTES], text[48] = "";
    proc_path(path, "/proc/self/task/#/stat",
              (const int32_t[]){MAX(context_of(thread)->thread_id, 0)});
    size_t length = tr_read_at(AT_FDCWD, path, text, sizeof text - 2);
    while (length > 0 && text[length - 1] != ')')
        length--;
    return length == 0 || text[length + 1] == 'S';
}

static bool is_in_kernel(const struct thread *thread) {
    return __atomic_load_n(&thread->is_in_syscall, __ATOMIC_SEQ_CST);
}

/* One that will come back to the gate is not asked about again until its futex is woken. */
static bool sleeps(struct thread *thread) {
    struct thread_turn *turn = &thread->turn;
    if (!is_in_kernel(thread) || turn->is_released)
        return false;
    if (turn->is_seen_asleep)
        return true;
    bool is_asleep = sleeps_in_kernel(thread) && is_in_kernel(thread);
    turn->is_seen_asleep = is_asleep && turn->is_pending;
    return is_asleep;
}

static uint64_t job_length(struct thread *thread) {
    return thread->turn.yields ? UINT64_MAX : clocks_instructions(thread) - thread->turn.job_start;
}

/* A thread that spins on what the waiter has yet to do is soon waited for no more. */
static bool has_long_job(struct thread *thread) {
    enum { MOST_OVERRUNS = 8 };
    return !thread->turn.yields && job_length(thread) >= (uint64_t)LONG_JOB_INSTRUCTIONS >>
                                       2 * MIN(thread->turn.overruns, MOST_OVERRUNS);
}

/* Of two at the gate. Those that yield go last, in the order in which they came. */
static bool goes_before(struct thread *one, struct thread *other) {
    uint64_t own = one->turn.deadline_ns, others = other->turn.deadline_ns;
    if (own == others) {
        own = job_length(one);
        others = job_length(other);
    }
    return own != others ? own < others : one->turn.arrival < other->turn.arrival;
}

static bool holds_up(struct thread *other, struct thread *self) {
    uint64_t deadline_ns = self->turn.deadline_ns;
    if (other == self || other->actions != self->actions)
        return false;
    if (other->turn.is_at_gate)
        return goes_before(other, self);
    if (other->turn.deadline_ns && other->turn.deadline_ns < deadline_ns)
        return true;
    return !sleeps(other) && (deadline_ns || other->turn.is_pending || !has_long_job(other));
}

static struct thread *find_obstacle(struct thread *self) {
    for (int in_kernel = 0; in_kernel < 2; in_kernel++) /* the cheaper to ask about come first */
        for (struct thread *at = engine.threads; at; at = at->next)
            if ((in_kernel || !is_in_kernel(at)) && holds_up(at, self))
                return at;
    return NULL;
}

/* A time-out that is due, or whose futex has been woken since, waits like any other thread. */
static void arrive(struct thread *self) {
    static uint64_t arrivals;
    struct thread_turn *turn = &self->turn;
    uint64_t woken = turn->may_sleep ? 0 : turn->futex;
    turn->is_at_gate = true;
    turn->arrival = ++arrivals;
    turn->is_seen_asleep = turn->is_released = false;
    bool is_news = false;
    for (struct thread *at = engine.threads; at; at = at->next) {
        bool is_woken = woken && at != self && at->turn.futex == woken;
        at->turn.is_seen_asleep &= !is_woken;
        if (is_woken && at->turn.is_at_gate && at->turn.deadline_ns)
            syscall_set_result(&at->cpu, 0);
        if (!turn->deadline_ns && (is_due(at) || (is_woken && at->turn.is_at_gate))) {
            at->turn.deadline_ns = 0;
            at->turn.is_released = !at->turn.is_at_gate;
        }
        is_news |=
            at != self && at->turn.is_at_gate && (turn->deadline_ns || !at->turn.deadline_ns);
    }
    if (is_news)
        announce(self);
}

static void pause_for(uint64_t ns) {
    uint32_t seen = changes;
    engine_unlock();
    KERNEL(futex, &changes, FUTEX_WAIT_PRIVATE, seen, &((struct timespec){0, (long)ns}));
    engine_lock();
}

/* Returns how long to pause, or 0 to go on. `last_ns` was the pause before. */
static uint64_t look(struct thread *self, struct thread **obstacle, uint64_t last_ns) {
    const struct thread_turn *turn = &self->turn;
    struct thread *last = *obstacle, *found = *obstacle = find_obstacle(self);
    for (struct thread *at = engine.threads; at && !turn->deadline_ns; at = at->next)
        at->turn.overruns += at == last && at != found && !at->turn.is_at_gate && has_long_job(at);
    if (is_ending)
        return LONG_PAUSE_NS;
    if (!found)
        return turn->deadline_ns && !is_due(self)
                   ? MIN(excess(turn->real_end_ns, clocks_real_ns(CLOCK_MONOTONIC)), LONG_PAUSE_NS)
                   : 0;
    if (turn->deadline_ns && clocks_peek_ns(found) >= turn->deadline_ns + grace_ns) {
        grace_ns /= 2;
        return 0;
    }
    if (!found->turn.is_pending || found->turn.is_at_gate)
        return LONG_PAUSE_NS;
    /* It is about to sleep or to come here, once it has a CPU. */
    return found == last && last_ns < LONG_PAUSE_NS ? MIN(2 * last_ns, LONG_PAUSE_NS / 2)
                                                    : SHORT_PAUSE_NS;
}

/* Returns how long the obstacle was stuck, as it may be waiting for us. One that is not in the
 * kernel is more likely to be waiting for a CPU. */
static uint64_t pause_behind(struct thread *obstacle, uint64_t ns) {
    enum { PATIENCE_FOR_CPU = 20 };
    if (!obstacle || obstacle->turn.is_at_gate) {
        pause_for(ns);
        return 0;
    }
    bool is_in_call = is_in_kernel(obstacle);
    uint64_t start = clocks_real_ns(CLOCK_MONOTONIC), before = clocks_instructions(obstacle);
    pause_for(ns);
    uint64_t passed = MIN(clocks_real_ns(CLOCK_MONOTONIC) - start, LONG_PAUSE_NS);
    return is_in_call                                ? passed
           : clocks_instructions(obstacle) == before ? passed / PATIENCE_FOR_CPU
                                                     : 0;
}

void turns_take(struct thread *thread) {
    struct thread_turn *turn = &thread->turn;
    struct thread *obstacle = NULL;
    uint64_t stuck_ns = 0;
    overhead_stop_clock(thread);
    thread->generation = 0;
    clocks_advance(thread);
    arrive(thread);
    for (uint64_t ns = 0; !engine.is_abandoned && !thread->is_stopped && stuck_ns < LONG_CALL_NS &&
                          (ns = look(thread, &obstacle, ns));)
        stuck_ns += pause_behind(obstacle, ns);
    clocks_skip_to(thread, turn->deadline_ns);
    *turn = (struct thread_turn){.job_start = turn->job_start, .overruns = turn->overruns};
    overhead_start_clock(thread);
}
