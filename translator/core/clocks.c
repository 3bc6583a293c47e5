/* The clocks of a repeatable run, which advance with instructions.
 *
 * There is no vDSO, so every read is a system call or an emulated instruction. A thread's time is
 * its last, plus what it has run since. It is never behind a time that another thread of the
 * command has reached, since programs rely on clocks not going back between threads.
 *
 * Waits take real time. A deadline is moved to the kernel's clock for the call, and if the call
 * times out, the thread's time becomes the deadline. A timer that has fired does the same.
 *
 * The date starts at the real one, since programs hold it against files and certificates, and
 * delete what looks old. Only its fraction of a second repeats, unless the user has chosen one. */
#include "core/clocks.h"

#include "core/cache.h"
#include "core/randomness.h"
#include "core/syscalls.h"
#include "core/writers.h"
#include "x86/runtime.h"

#include <linux/futex.h>
#include <sys/resource.h>
#include <sys/time.h>
#include <sys/times.h>

/* Any machine has been up for longer, so the clock goes forward for a process that goes native. */
#define FIRST_UPTIME_NS (60 * NS_PER_SECOND)

/* About what a read really takes, so that a loop that waits on the clock takes about as long. */
enum { READ_NS = 100 };

/* Later deadlines never come, and would overflow. */
#define NEVER_S (INT64_C(1) << 33)

static uint64_t ns_of(struct timespec time) {
    return (uint64_t)time.tv_sec * NS_PER_SECOND + (uint64_t)time.tv_nsec;
}

static struct timespec timespec_of(uint64_t ns) {
    return (struct timespec){(time_t)(ns / NS_PER_SECOND), (long)(ns % NS_PER_SECOND)};
}

static struct timeval timeval_of(uint64_t ns) {
    return (struct timeval){(time_t)(ns / NS_PER_SECOND), (long)(ns % NS_PER_SECOND / 1000)};
}

static uint64_t real_ns(int clock) {
    struct timespec time = {0};
    KERNEL(clock_gettime, clock, &time);
    return ns_of(time);
}

static uint64_t excess(uint64_t amount, uint64_t over) {
    return amount - MIN(amount, over);
}

/* Returns the greater. */
static uint64_t raise_to(uint64_t *shared, uint64_t value) {
    uint64_t found = __atomic_load_n(shared, __ATOMIC_SEQ_CST);
    while (found < value && !__atomic_compare_exchange_n(shared, &found, value, true,
                                                         __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST))
        continue;
    return MAX(found, value);
}

/* --- A thread's time -------------------------------------------------------------------------- */

static uint64_t class_total(struct thread *thread) {
    const struct tr_control *control = engine.control;
    const uint64_t *runs = context_of(thread)->runs;
    uint64_t total = 0;
    for (size_t i = 0, count = MIN(control->class_count, TR_CLASSES); i < count; i++)
        if (runs[i])
            total += runs[i] * (uint64_t)control->classes[i].weights.of[TR_INSTRUCTIONS];
    return total;
}

/* With those of the threads that had its context before it. */
static uint64_t instructions_of(struct thread *thread) {
    return tr_plain_total(context_of(thread), TR_INSTRUCTIONS) +
           (thread->clock.has_class_total ? thread->clock.class_total : class_total(thread));
}

/* Adding up the classes takes a microsecond. */
void clocks_use_plain_counters(struct thread *thread) {
    if (engine.uses_classes)
        cache_flush();
    engine.uses_classes = false;
    thread->clock.class_total = class_total(thread);
    thread->clock.has_class_total = true;
}

static uint64_t cpu_ns_at(const struct thread_clock *clock, uint64_t instructions) {
    return MAX(clock->cpu_ns,
               excess(instructions, clock->first_instructions) / TR_INSTRUCTIONS_PER_NS +
                   clock->reads * READ_NS);
}

static void advance_to(struct thread *thread, uint64_t ns) {
    thread->clock.now_ns = raise_to(&engine.control->machine_state.now_ns, ns);
}

/* Gives the time since the command started. */
static uint64_t advance(struct thread *thread) {
    struct thread_clock *clock = &thread->clock;
    uint64_t cpu_ns = cpu_ns_at(clock, instructions_of(thread));
    advance_to(thread, clock->now_ns + cpu_ns - clock->cpu_ns);
    clock->cpu_ns = cpu_ns;
    return clock->now_ns;
}

/* --- Keeping up with the world outside -------------------------------------------------------- */

/* A thread that mostly waits for a disk, a terminal or a peer runs few instructions, and its
 * deadlines would take hours to come. So where the clock has all but stood still for a second, and
 * not because translation is slow or the machine is busy, it skips the whole seconds that it has
 * missed. */

/* The calling thread's time in user mode, and in the queue for a CPU. */
static uint64_t busy_ns(void) {
    struct rusage usage = {0};
    char text[64] = "", *second = text;
    KERNEL(getrusage, RUSAGE_THREAD, &usage);
    long file = KERNEL(open, "/proc/thread-self/schedstat", O_RDONLY | O_CLOEXEC);
    if (file >= 0) {
        KERNEL(read, file, text, sizeof text - 1);
        KERNEL(close, file);
    }
    while (*second && *second++ != ' ')
        continue;
    return ns_of((struct timespec){usage.ru_utime.tv_sec, usage.ru_utime.tv_usec * 1000}) +
           decimal_at(second);
}

static void keep_up(struct thread *thread) {
    enum { SLOWEST_RATIO = 8, LOOK_TICKS = 1 << 26 };
    struct thread_clock *clock = &thread->clock;
    uint64_t ticks = engine.control->is_untimed ? clock->looked_ticks + LOOK_TICKS : read_ticks();
    if (ticks - clock->looked_ticks < LOOK_TICKS)
        return;
    clock->looked_ticks = ticks;
    uint64_t real = real_ns(CLOCK_MONOTONIC), passed = excess(real, clock->window.real_ns);
    if (passed < NS_PER_SECOND)
        return;
    uint64_t busy = busy_ns(), shown = clock->now_ns - clock->window.now_ns;
    uint64_t idle = excess(passed, excess(busy, clock->window.busy_ns));
    if (shown < passed / SLOWEST_RATIO && idle > passed / 2)
        advance_to(thread, clock->now_ns + passed - passed % NS_PER_SECOND);
    clock->window = (struct clock_window){real, clock->now_ns, busy};
}

static uint64_t read_clock(struct thread *thread) {
    enum { CLOSE_NS = 5000 };
    struct thread_clock *clock = &thread->clock;
    uint64_t before = clock->cpu_ns;
    clock->reads++;
    advance(thread);
    clock->close_reads =
        clock->cpu_ns - before < CLOSE_NS ? clock->close_reads + 1 : excess(clock->close_reads, 4);
    keep_up(thread);
    return clock->now_ns;
}

uint64_t clocks_monotonic_ns(struct thread *thread) {
    return FIRST_UPTIME_NS + read_clock(thread);
}

uint64_t clocks_ticks(struct thread *thread) {
    return clocks_monotonic_ns(thread) * TR_TICKS_PER_NS;
}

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

static void heed_timers(struct thread *thread) {
    if (timer_count == 0)
        return;
    uint64_t real = real_ns(CLOCK_MONOTONIC);
    advance(thread);
    for (struct timer *timer = timers + timer_count; timer-- > timers;) {
        if (real < timer->real_ns)
            continue;
        uint64_t late = real - timer->real_ns;
        uint64_t missed = timer->interval_ns ? late - late % timer->interval_ns : 0;
        advance_to(thread, timer->now_ns + missed);
        timer->real_ns += missed + timer->interval_ns;
        timer->now_ns += missed + timer->interval_ns;
        if (!timer->interval_ns)
            *timer = timers[--timer_count];
    }
}

static bool is_date(int clock) {
    return clock == CLOCK_REALTIME || clock == CLOCK_REALTIME_COARSE ||
           clock == CLOCK_REALTIME_ALARM || clock == CLOCK_TAI;
}

/* What the clock read when the command started. */
static uint64_t origin_of(int clock) {
    const struct tr_control *control = engine.control;
    return is_date(clock)
               ? (control->machine.first_date_s + tr_peek(&control->machine_state.date_skip_s)) *
                     NS_PER_SECOND
               : FIRST_UPTIME_NS;
}

static bool is_valid(struct timespec time) {
    return time.tv_sec >= 0 && time.tv_sec < NEVER_S && (uint64_t)time.tv_nsec < NS_PER_SECOND;
}

/* A timer's clock is not among the arguments, but shows in the size of its deadline. */
static long arm_timer(struct thread *thread, struct syscall call) {
    uint64_t key = call.number << 32 | (uint32_t)call.args[0], real = real_ns(CLOCK_MONOTONIC);
    if (!is_readable(call.args[2], sizeof(struct itimerspec)))
        return syscall_make(&call);
    struct itimerspec setting = *(const struct itimerspec *)call.args[2];
    uint64_t now = advance(thread),
             value = is_valid(setting.it_value) ? ns_of(setting.it_value) : 0;
    if (call.args[1] & TIMER_ABSTIME && value >= FIRST_UPTIME_NS) {
        int clock =
            setting.it_value.tv_sec >= TR_EARLIEST_DATE_S ? CLOCK_REALTIME : CLOCK_MONOTONIC;
        value = excess(value, origin_of(clock) + now) ?: 1;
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
    advance(thread);
    note_timer(thread, SYS_alarm, real_ns(CLOCK_MONOTONIC), timeval_ns(setting.it_value),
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

/* The runtime makes the call, and a notice to itself brings the thread back with the result. */
static void begin_wait(struct thread *thread, const struct syscall *call,
                       const struct timed_call *kind) {
    int clock = deadline_clock(call);
    uint64_t time = clock == UNTIMED ? 0 : time_in(kind->form, call->args[kind->index]);
    if (!time)
        return;
    uint64_t now = advance(thread);
    struct timed_wait *wait = &thread->wait;
    *wait = (struct timed_wait){.after = thread->pc + SYSCALL_BYTES,
                                .index = kind->index,
                                .argument = call->args[kind->index],
                                .timed_out = kind->timed_out,
                                .length_ns =
                                    clock == RELATIVE ? time : excess(time, origin_of(clock) + now),
                                .real_start_ns = real_ns(CLOCK_MONOTONIC)};
    if (clock != RELATIVE) {
        wait->real_deadline = timespec_of(real_ns(clock) + wait->length_ns);
        syscall_set_argument(&thread->cpu, kind->index, (uint64_t)&wait->real_deadline);
    }
    __atomic_or_fetch(&context_of(thread)->notices, NOTICE_FILE, __ATOMIC_RELAXED);
}

/* A sleep that a signal keeps interrupting must still come to an end. */
void clocks_end_wait(struct thread *thread, uint64_t pc, long result) {
    struct timed_wait *wait = &thread->wait;
    bool is_made = pc == wait->after;
    wait->after = 0;
    if (is_made && result == wait->timed_out)
        advance_to(thread, thread->clock.now_ns + wait->length_ns);
    else if (is_made && result == -EINTR)
        advance_to(thread,
                   thread->clock.now_ns +
                       MIN(real_ns(CLOCK_MONOTONIC) - wait->real_start_ns, wait->length_ns));
}

/* --- Reading the clocks ----------------------------------------------------------------------- */

/* Of the threads that have ended. */
static uint64_t departed_cpu_ns;

/* Another thread's count may be read partway through a block, and so be a little high. */
static uint64_t latest_process_ns;

static uint64_t process_cpu_ns(struct thread *self) {
    uint64_t total = departed_cpu_ns;
    if (self->actions != engine.actions) /* the child of a vfork */
        return self->clock.cpu_ns;
    for (struct thread *at = engine.threads; at; at = at->next)
        total += at == self ? self->clock.cpu_ns : cpu_ns_at(&at->clock, instructions_of(at));
    return latest_process_ns = MAX(latest_process_ns, total);
}

bool clocks_is_cpu_time(int clock) {
    return clock < 0 || clock == CLOCK_PROCESS_CPUTIME_ID || clock == CLOCK_THREAD_CPUTIME_ID;
}

/* Other threads' and devices' clocks, which have negative numbers, stay real. */
static bool is_fixed(int clock) {
    enum { UNUSED_NUMBER = 10 };
    return clock >= 0 && clock <= CLOCK_TAI && clock != UNUSED_NUMBER;
}

static uint64_t read_named(struct thread *thread, int clock) {
    heed_timers(thread);
    uint64_t now = read_clock(thread);
    return clock == CLOCK_THREAD_CPUTIME_ID    ? thread->clock.cpu_ns
           : clock == CLOCK_PROCESS_CPUTIME_ID ? process_cpu_ns(thread)
                                               : origin_of(clock) + now;
}

static long give(uint64_t address, const void *from, size_t bytes) {
    return !address || write_program(address, from, bytes) ? 0 : -EFAULT;
}

static long get_time(struct thread *thread, int clock, uint64_t address) {
    struct timespec time = timespec_of(read_named(thread, clock));
    if (clock == CLOCK_REALTIME)
        randomness_note_date(thread, time);
    return address ? give(address, &time, sizeof time) : -EFAULT;
}

static long get_time_of_day(struct thread *thread, const struct syscall *call) {
    struct timeval time = timeval_of(read_named(thread, CLOCK_REALTIME));
    return give(call->args[0], &time, sizeof time)
               ?: give(call->args[1], &(struct timezone){0}, sizeof(struct timezone));
}

static long get_seconds(struct thread *thread, uint64_t address) {
    long seconds = (long)(read_named(thread, CLOCK_REALTIME) / NS_PER_SECOND);
    return give(address, &seconds, sizeof seconds) ?: seconds;
}

/* The peak of memory stays real, since programs act on it. */
static long get_usage(struct thread *thread, const struct syscall *call) {
    struct rusage *usage = (struct rusage *)call->args[1];
    long status = syscall_make(call);
    int clock =
        (int)call->args[0] == RUSAGE_THREAD ? CLOCK_THREAD_CPUTIME_ID : CLOCK_PROCESS_CPUTIME_ID;
    if (status == 0 && (int)call->args[0] != RUSAGE_CHILDREN)
        *usage = (struct rusage){.ru_utime = timeval_of(read_named(thread, clock)),
                                 .ru_maxrss = usage->ru_maxrss};
    return status;
}

static long get_times(struct thread *thread, const struct syscall *call) {
    enum { TICK_NS = 10000000 };
    struct tms *times = (struct tms *)call->args[0];
    long status = syscall_make(call);
    if (tr_is_error(status))
        return status;
    if (times) {
        times->tms_utime = (clock_t)(read_named(thread, CLOCK_PROCESS_CPUTIME_ID) / TICK_NS);
        times->tms_stime = 0;
    }
    return (long)(read_named(thread, CLOCK_MONOTONIC) / TICK_NS);
}

/* The clock mostly runs slow, so a file that the command has written would seem to be from the
 * future. The date skips past it, unless it really is. */
bool clocks_serve_status(struct thread *thread, const struct lookup *lookup, long *result) {
    const struct syscall *call = &lookup->call;
    bool is_extended = call->number == SYS_statx;
    if (engine.control->machine.has_chosen_date ||
        !(is_extended || call->number == SYS_newfstatat || call->number == SYS_stat ||
          call->number == SYS_lstat))
        return false;
    engine_unlock();
    *result = syscall_make(call);
    engine_lock();
    if (*result != 0)
        return true;
    const struct stat *file = (const struct stat *)call->args[lookup->path_index + 1];
    const struct statx *extended = (const struct statx *)call->args[4];
    int64_t changed_s = is_extended ? extended->stx_mtime.tv_sec : file->st_mtim.tv_sec;
    uint64_t first_s = engine.control->machine.first_date_s;
    if (changed_s >= (int64_t)first_s &&
        changed_s <= (int64_t)(real_ns(CLOCK_REALTIME) / NS_PER_SECOND))
        raise_to(&engine.control->machine_state.date_skip_s,
                 excess((uint64_t)changed_s + 1, first_s + advance(thread) / NS_PER_SECOND));
    return true;
}

static bool serve_read(struct thread *thread, const struct syscall *call, long *result) {
    int clock = (int)call->args[0];
    if (call->number == SYS_clock_gettime && is_fixed(clock))
        *result = get_time(thread, clock, call->args[1]);
    else if (call->number == SYS_clock_getres && is_fixed(clock))
        *result = give(call->args[1], &(struct timespec){0, 1}, sizeof(struct timespec));
    else if (call->number == SYS_gettimeofday)
        *result = get_time_of_day(thread, call);
    else if (call->number == SYS_time)
        *result = get_seconds(thread, call->args[0]);
    else if (call->number == SYS_getrusage)
        *result = get_usage(thread, call);
    else if (call->number == SYS_times)
        *result = get_times(thread, call);
    else
        return false;
    return true;
}

bool clocks_serve(struct thread *thread, long *result) {
    const struct syscall call = syscall_in(&thread->cpu);
    switch (call.number) {
    case SYS_timer_settime:
    case SYS_timerfd_settime:
        *result = arm_timer(thread, call);
        return true;
    case SYS_alarm:
    case SYS_setitimer:
        note_alarm(thread, &call);
        return false;
    case SYS_exit: /* whoever waits for it is to find that its work took time */
    case SYS_exit_group:
    case SYS_execve:
    case SYS_execveat:
        heed_timers(thread);
        advance(thread);
        departed_cpu_ns += call.number == SYS_exit ? thread->clock.cpu_ns : 0;
        return false;
    default:
        break;
    }
    if (serve_read(thread, &call, result))
        return true;
    for (const struct timed_call *at = timed_calls; at < timed_calls + LENGTH(timed_calls); at++)
        if (at->number == call.number)
            begin_wait(thread, &call, at);
    return false;
}

/* --- New threads and programs ----------------------------------------------------------------- */

static void begin(struct thread *thread, uint64_t busy) {
    uint64_t now = tr_peek(&engine.control->machine_state.now_ns);
    thread->clock = (struct thread_clock){.first_instructions = instructions_of(thread),
                                          .now_ns = now,
                                          .window = {real_ns(CLOCK_MONOTONIC), now, busy}};
}

void clocks_start(struct thread *thread) {
    static const uint16_t watched[] = {
        SYS_clock_gettime, SYS_clock_getres,  SYS_gettimeofday,    SYS_time,  SYS_getrusage,
        SYS_times,         SYS_timer_settime, SYS_timerfd_settime, SYS_alarm, SYS_setitimer};
    for (size_t i = 0; i < LENGTH(watched); i++)
        syscalls_watch(watched[i]);
    for (size_t i = 0; i < LENGTH(timed_calls); i++)
        syscalls_watch(timed_calls[i].number);
    begin(thread, busy_ns());
}

void clocks_inherit(struct thread *child, struct thread *parent) {
    advance(parent);
    begin(child, 0);
}

void clocks_note_fork(void) {
    departed_cpu_ns = latest_process_ns = timer_count = 0;
}
