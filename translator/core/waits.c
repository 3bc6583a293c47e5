/* Sleeps, time-outs and timers under the clocks of a repeatable run.
 *
 * Waits take real time. A deadline is moved to the kernel's clock for the call, and if the call
 * times out, the thread's time becomes the deadline. A timer that has fired does the same. */
#include "core/waits.h"

#include "core/clocks.h"
#include "core/turns.h"
#include "core/writers.h"
#include "x86/runtime.h"

#include <linux/futex.h>
#include <sys/time.h>

/* Later deadlines never come, and would overflow. */
#define NEVER_S (INT64_C(1) << 33)

/* --- Timers ----------------------------------------------------------------------------------- */

/* Those that the process has armed. One that has gone only keeps the clock up with real time. */
static struct timer {
    uint64_t key;     /* its system call and number */
    uint64_t real_ns; /* when it next fires, on the kernel's monotonic clock */
    uint64_t now_ns, interval_ns;
} timers[32];
static size_t timer_count;

static void note_timer(struct thread *thread, uint64_t key, uint64_t real, uint64_t delay_ns,
                       uint64_t interval_ns) {
    for (size_t i = 0; i < timer_count; i++)
        if (timers[i].key == key)
            timers[i] = timers[--timer_count];
    if (!delay_ns)
        return;
    timer_count = MIN(timer_count + 1, LENGTH(timers));
    timers[timer_count - 1] =
        (struct timer){key, real + delay_ns, thread->clock.now_ns + delay_ns, interval_ns};
}

void waits_heed_timers(struct thread *thread) {
    if (timer_count == 0)
        return;
    uint64_t real = clocks_real_ns(CLOCK_MONOTONIC);
    clocks_advance(thread);
    for (struct timer *timer = timers + timer_count; timer-- > timers;) {
        if (real < timer->real_ns)
            continue;
        uint64_t late = real - timer->real_ns;
        uint64_t missed = timer->interval_ns ? late - late % timer->interval_ns : 0;
        clocks_skip_to(thread, timer->now_ns + missed);
        timer->real_ns += missed + timer->interval_ns;
        timer->now_ns += missed + timer->interval_ns;
        if (!timer->interval_ns)
            *timer = timers[--timer_count];
    }
}

static bool is_valid(struct timespec time) {
    return time.tv_sec >= 0 && time.tv_sec < NEVER_S && (uint64_t)time.tv_nsec < NS_PER_SECOND;
}

/* A timer's clock is not among the arguments, but shows in the size of its deadline. */
static long arm_timer(struct thread *thread, struct syscall call) {
    uint64_t key = call.number << 32 | (uint32_t)call.args[0],
             real = clocks_real_ns(CLOCK_MONOTONIC);
    if (!is_readable(call.args[2], sizeof(struct itimerspec)))
        return syscall_make(&call);
    struct itimerspec setting = *(const struct itimerspec *)call.args[2];
    uint64_t now = clocks_advance(thread),
             value = is_valid(setting.it_value) ? ns_of(setting.it_value) : 0;
    if (call.args[1] & TIMER_ABSTIME && value >= FIRST_UPTIME_NS) {
        int clock =
            setting.it_value.tv_sec >= TR_EARLIEST_DATE_S ? CLOCK_REALTIME : CLOCK_MONOTONIC;
        value = excess(value, clocks_origin_ns(clock) + now) ?: 1;
        setting.it_value = timespec_of(value);
        call.args[1] &= ~(uint64_t)TIMER_ABSTIME;
        call.args[2] = (uint64_t)&setting;
    }
    long status = syscall_make(&call);
    if (status == 0)
        note_timer(thread, key, real, call.args[1] & TIMER_ABSTIME ? 0 : value,
                   ns_of(setting.it_interval));
    return status;
}

static uint64_t timeval_ns(struct timeval time) {
    return ns_of((struct timespec){MIN(time.tv_sec, NEVER_S), time.tv_usec * 1000});
}

/* alarm() and setitimer() share one timer. */
static void note_alarm(struct thread *thread, const struct syscall *call) {
    struct itimerval setting = {.it_value.tv_sec = (unsigned)call->args[0]};
    if (call->number == SYS_setitimer) {
        if ((int)call->args[0] != ITIMER_REAL)
            return;
        if (is_readable(call->args[1], sizeof setting))
            setting = *(const struct itimerval *)call->args[1];
    }
    clocks_advance(thread);
    note_timer(thread, SYS_alarm, clocks_real_ns(CLOCK_MONOTONIC), timeval_ns(setting.it_value),
               timeval_ns(setting.it_interval));
}

/* --- Waits ------------------------------------------------------------------------------------ */

enum { SYS_FUTEX_WAITV = 449, SYS_FUTEX_WAIT = 455 };
enum time_form { AS_TIMESPEC, AS_TIMEVAL, AS_MILLISECONDS };

static const struct timed_call {
    uint16_t number;
    uint8_t index; /* of its time among its arguments */
    uint8_t form;
    int16_t timed_out; /* its result then */
} timed_calls[] = {
    {SYS_futex, 3, AS_TIMESPEC, -ETIMEDOUT},
    {SYS_nanosleep, 0, AS_TIMESPEC, 0},
    {SYS_clock_nanosleep, 2, AS_TIMESPEC, 0},
    {SYS_poll, 2, AS_MILLISECONDS, 0},
    {SYS_ppoll, 2, AS_TIMESPEC, 0},
    {SYS_select, 4, AS_TIMEVAL, 0},
    {SYS_pselect6, 4, AS_TIMESPEC, 0},
    {SYS_epoll_wait, 3, AS_MILLISECONDS, 0},
    {SYS_epoll_pwait, 3, AS_MILLISECONDS, 0},
    {SYS_epoll_pwait2, 3, AS_TIMESPEC, 0},
    {SYS_rt_sigtimedwait, 2, AS_TIMESPEC, -EAGAIN},
    {SYS_semtimedop, 3, AS_TIMESPEC, -EAGAIN},
    {SYS_io_getevents, 4, AS_TIMESPEC, 0},
    {SYS_mq_timedsend, 4, AS_TIMESPEC, -ETIMEDOUT},
    {SYS_mq_timedreceive, 4, AS_TIMESPEC, -ETIMEDOUT},
    {SYS_FUTEX_WAITV, 3, AS_TIMESPEC, -ETIMEDOUT},
    {SYS_FUTEX_WAIT, 4, AS_TIMESPEC, -ETIMEDOUT},
};

enum { RELATIVE = -1, UNTIMED = -2 };

static int futex_clock(uint64_t operation) {
    enum { LOCK_PI2 = 13 };
    switch ((int)operation & FUTEX_CMD_MASK) {
    case FUTEX_WAIT:
        return RELATIVE;
    case FUTEX_LOCK_PI:
        return CLOCK_REALTIME;
    case FUTEX_WAIT_BITSET:
    case FUTEX_WAIT_REQUEUE_PI:
    case LOCK_PI2:
        return operation & FUTEX_CLOCK_REALTIME ? CLOCK_REALTIME : CLOCK_MONOTONIC;
    default:
        return UNTIMED;
    }
}

/* The clock that the call's deadline is on, or one of the above. */
static int deadline_clock(const struct syscall *call) {
    switch (call->number) {
    case SYS_futex:
        return futex_clock(call->args[1]);
    case SYS_clock_nanosleep:
        return clocks_is_cpu_time((int)call->args[0]) ? UNTIMED
               : call->args[1] & TIMER_ABSTIME        ? (int)call->args[0]
                                                      : RELATIVE;
    case SYS_mq_timedsend:
    case SYS_mq_timedreceive:
        return CLOCK_REALTIME;
    case SYS_FUTEX_WAITV:
        return (int)call->args[4];
    case SYS_FUTEX_WAIT:
        return (int)call->args[5];
    default:
        return RELATIVE;
    }
}

/* 0 if there is none that could pass. */
static uint64_t time_in(enum time_form form, uint64_t argument) {
    if (form == AS_MILLISECONDS)
        return (uint64_t)MAX((int)argument, 0) * 1000000;
    if (!is_readable(argument, sizeof(struct timespec)))
        return 0;
    if (form == AS_TIMEVAL)
        return timeval_ns(*(const struct timeval *)argument);
    struct timespec time = *(const struct timespec *)argument;
    return is_valid(time) ? ns_of(time) : 0;
}

/* Returns when it is due, or 0 if it is not timed. */
static uint64_t open_wait(struct thread *thread, const struct syscall *call,
                          const struct timed_call *kind) {
    int clock = deadline_clock(call);
    uint64_t time = clock == UNTIMED ? 0 : time_in(kind->form, call->args[kind->index]);
    if (!time)
        return 0;
    uint64_t now = clocks_advance(thread);
    uint64_t length_ns = clock == RELATIVE ? time : excess(time, clocks_origin_ns(clock) + now);
    struct timed_wait *wait = &thread->wait;
    *wait = (struct timed_wait){.after = thread->pc + SYSCALL_BYTES,
                                .index = kind->index,
                                .argument = call->args[kind->index],
                                .timed_out = kind->timed_out,
                                .length_ns = length_ns,
                                .real_start_ns = clocks_real_ns(CLOCK_MONOTONIC)};
    if (clock != RELATIVE) {
        wait->real_deadline = timespec_of(clocks_real_ns(clock) + length_ns);
        syscall_set_argument(&thread->cpu, kind->index, (uint64_t)&wait->real_deadline);
    }
    return now + length_ns;
}

static bool may_sleep(const struct syscall *call, const struct timed_call *kind) {
    if (call->number == SYS_futex)
        return futex_clock(call->args[1]) != UNTIMED;
    return kind->form != AS_MILLISECONDS || (int)call->args[kind->index] != 0;
}

/* Returns whether the call is left to the gate: others would wait for a short sleep's real end. */
static bool begin_wait(struct thread *thread, const struct syscall *call,
                       const struct timed_call *kind) {
    enum { SHORT_SLEEP_NS = 20000000 };
    uint64_t deadline_ns = open_wait(thread, call, kind);
    if (engine.takes_turns) {
        turns_note_wait(thread, may_sleep(call, kind),
                        call->number == SYS_futex ? call->args[0] : 0);
        thread->turn.deadline_ns = deadline_ns;
        thread->turn.real_end_ns = thread->wait.real_start_ns + thread->wait.length_ns;
    }
    if (deadline_ns || engine.takes_turns) /* to see the result, as the runtime makes the call */
        notices_recall(context_of(thread));
    return engine.takes_turns && deadline_ns && call->number == SYS_nanosleep &&
           thread->wait.length_ns <= SHORT_SLEEP_NS;
}

/* A sleep that a signal keeps interrupting must still come to an end. */
void waits_end(struct thread *thread, uint64_t pc, long result) {
    struct timed_wait *wait = &thread->wait;
    bool is_made = pc == wait->after, has_timed_out = is_made && result == wait->timed_out;
    wait->after = 0;
    if (!has_timed_out)
        thread->turn.deadline_ns = 0;
    if (has_timed_out && !engine.takes_turns)
        clocks_skip_to(thread, thread->clock.now_ns + wait->length_ns);
    if (is_made && result == -EINTR)
        clocks_skip_to(thread, thread->clock.now_ns +
                                   MIN(clocks_real_ns(CLOCK_MONOTONIC) - wait->real_start_ns,
                                       wait->length_ns));
}

/* --- Sharing the calls out -------------------------------------------------------------------- */

void waits_start(void) {
    static const uint16_t watched[] = {SYS_timer_settime, SYS_timerfd_settime, SYS_alarm,
                                       SYS_setitimer};
    for (size_t i = 0; i < LENGTH(watched); i++)
        syscalls_watch(watched[i]);
    for (size_t i = 0; i < LENGTH(timed_calls); i++)
        syscalls_watch(timed_calls[i].number);
    if (engine.takes_turns)
        syscalls_watch(SYS_sched_yield);
}

void waits_note_fork(void) {
    timer_count = 0;
}

bool waits_serve(struct thread *thread, long *result) {
    const struct syscall call = syscall_in(&thread->cpu);
    if (call.number == SYS_timer_settime || call.number == SYS_timerfd_settime) {
        *result = arm_timer(thread, call);
        return true;
    }
    if (call.number == SYS_alarm || call.number == SYS_setitimer)
        note_alarm(thread, &call);
    if (call.number == SYS_sched_yield && engine.takes_turns) {
        turns_note_wait(thread, false, 0);
        notices_recall(context_of(thread));
    }
    *result = 0;
    for (const struct timed_call *at = timed_calls; at < timed_calls + LENGTH(timed_calls); at++)
        if (at->number == call.number)
            return begin_wait(thread, &call, at);
    return false;
}
