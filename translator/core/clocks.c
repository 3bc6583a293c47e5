/* The clocks of a repeatable run, which advance with instructions.
 *
 * There is no vDSO, so every read is a system call or an emulated instruction. A thread's time is
 * its last, plus what it has run since. It is never behind a time that another thread of the
 * command has reached, since programs rely on clocks not going back between threads.
 *
 * The date starts at the real one, since programs hold it against files and certificates, and
 * delete what looks old. Only its fraction of a second repeats, unless the user has chosen one. */
#include "core/clocks.h"

#include "core/cache.h"
#include "core/randomness.h"
#include "core/turns.h"
#include "core/waits.h"
#include "task_times.h"
#include "x86/runtime.h"

#include <sys/resource.h>
#include <sys/time.h>
#include <sys/times.h>

/* Somewhat less than a read really takes, so that a loop that waits on the clock is never early. */
enum { READ_NS = 100 };

static struct timeval timeval_of(uint64_t ns) {
    return (struct timeval){(time_t)(ns / NS_PER_SECOND), (long)(ns % NS_PER_SECOND / 1000)};
}

uint64_t clocks_real_ns(int clock) {
    struct timespec time = {0};
    KERNEL(clock_gettime, clock, &time);
    return ns_of(time);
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

uint64_t clocks_instructions(struct thread *thread) {
    return tr_plain_total(context_of(thread), TR_INSTRUCTIONS) +
           (thread->classes.is_kept ? thread->classes.of[TR_INSTRUCTIONS] : class_total(thread));
}

/* Adding up the classes takes a microsecond. */
void clocks_use_plain_counters(struct thread *thread) {
    if (engine.uses_classes)
        cache_flush();
    engine.uses_classes = false;
    classes_keep_totals(thread);
}

static uint64_t cpu_ns_at(const struct thread_clock *clock, uint64_t instructions) {
    return MAX(clock->cpu_ns,
               excess(instructions, clock->first_instructions) / TR_INSTRUCTIONS_PER_NS +
                   clock->reads * READ_NS);
}

void clocks_skip_to(struct thread *thread, uint64_t ns) {
    thread->clock.now_ns = raise_to(&engine.control->machine_state.now_ns, ns);
}

uint64_t clocks_advance(struct thread *thread) {
    struct thread_clock *clock = &thread->clock;
    uint64_t cpu_ns = cpu_ns_at(clock, clocks_instructions(thread));
    clocks_skip_to(thread, clock->now_ns + cpu_ns - clock->cpu_ns);
    clock->cpu_ns = cpu_ns;
    return clock->now_ns;
}

uint64_t clocks_peek_ns(struct thread *thread) {
    const struct thread_clock *clock = &thread->clock;
    return clock->now_ns + cpu_ns_at(clock, clocks_instructions(thread)) - clock->cpu_ns;
}

/* --- Keeping up with the world outside -------------------------------------------------------- */

/* A thread that mostly waits for a disk, a terminal or a peer runs few instructions, and its
 * deadlines would take hours to come. So where the clock has all but stood still for a second, and
 * not because translation is slow or the machine is busy, it skips the whole seconds that it has
 * missed. */

/* The calling thread's time in user mode, and in the queue for a CPU. Threads that take turns go by
 * the whole process, with an allowance for its queueing. */
static uint64_t busy_ns(void) {
    struct rusage usage = {0};
    char text[64] = "";
    KERNEL(getrusage, engine.takes_turns ? RUSAGE_SELF : RUSAGE_THREAD, &usage);
    size_t length = tr_read_at(AT_FDCWD, "/proc/thread-self/schedstat", text, sizeof text);
    return ns_of((struct timespec){usage.ru_utime.tv_sec, usage.ru_utime.tv_usec * 1000}) *
               (engine.takes_turns ? 4 : 1) +
           tr_proc_field(text, length, 1);
}

static void keep_up(struct thread *thread) {
    enum { SLOWEST_RATIO = 8, LOOK_TICKS = 1 << 26 };
    struct thread_clock *clock = &thread->clock;
    uint64_t ticks = engine.control->is_untimed ? clock->looked_ticks + LOOK_TICKS : read_ticks();
    if (ticks - clock->looked_ticks < LOOK_TICKS)
        return;
    clock->looked_ticks = ticks;
    uint64_t real = clocks_real_ns(CLOCK_MONOTONIC), passed = excess(real, clock->window.real_ns);
    if (passed < NS_PER_SECOND)
        return;
    uint64_t busy = busy_ns(), shown = clock->now_ns - clock->window.now_ns;
    uint64_t idle = excess(passed, excess(busy, clock->window.busy_ns));
    if (shown < passed / SLOWEST_RATIO && idle > passed / 2)
        clocks_skip_to(thread, clock->now_ns + passed - passed % NS_PER_SECOND);
    clock->window = (struct clock_window){real, clock->now_ns, busy};
}

static uint64_t read_clock(struct thread *thread) {
    enum { CLOSE_NS = 5000 };
    struct thread_clock *clock = &thread->clock;
    uint64_t before = clock->cpu_ns;
    clock->reads++;
    clocks_advance(thread);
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

/* --- Reading the clocks ----------------------------------------------------------------------- */

static bool is_date(int clock) {
    return clock == CLOCK_REALTIME || clock == CLOCK_REALTIME_COARSE ||
           clock == CLOCK_REALTIME_ALARM || clock == CLOCK_TAI;
}

uint64_t clocks_origin_ns(int clock) {
    const struct tr_control *control = engine.control;
    return is_date(clock)
               ? (control->machine.first_date_s + tr_peek(&control->machine_state.date_skip_s)) *
                     NS_PER_SECOND
               : FIRST_UPTIME_NS;
}

/* Of the threads that have ended. */
static uint64_t departed_cpu_ns;

/* Another thread's count may be read partway through a block, and so be a little high. */
static uint64_t latest_process_ns;

static uint64_t process_cpu_ns(struct thread *self) {
    uint64_t total = departed_cpu_ns;
    if (self->actions != engine.actions) /* the child of a vfork */
        return self->clock.cpu_ns;
    for (struct thread *at = engine.threads; at; at = at->next)
        total += at == self ? self->clock.cpu_ns : cpu_ns_at(&at->clock, clocks_instructions(at));
    return latest_process_ns = MAX(latest_process_ns, total);
}

bool clocks_is_cpu_time(int clock) {
    return clock < 0 || clock == CLOCK_PROCESS_CPUTIME_ID || clock == CLOCK_THREAD_CPUTIME_ID;
}

/* pthread_getcpuclockid() and clock_getcpuclockid() have other numbers for the caller's clocks. */
static int usual_number(int clock) {
    enum { KIND_BITS = 3, OF_PROCESS = 2, OF_THREAD = 6 };
    int kind = clock & ((1 << KIND_BITS) - 1), id = ~clock >> KIND_BITS;
    if (clock < 0 && kind == OF_PROCESS && (!id || id == KERNEL(getpid, 0)))
        return CLOCK_PROCESS_CPUTIME_ID;
    if (clock < 0 && kind == OF_THREAD && (!id || id == KERNEL(gettid, 0)))
        return CLOCK_THREAD_CPUTIME_ID;
    return clock;
}

/* Other threads' and devices' clocks, which have negative numbers, stay real. */
static bool is_fixed(int clock) {
    enum { UNUSED_NUMBER = 10 };
    return clock >= 0 && clock <= CLOCK_TAI && clock != UNUSED_NUMBER;
}

static uint64_t read_named(struct thread *thread, int clock) {
    waits_heed_timers(thread);
    uint64_t now = read_clock(thread);
    return clock == CLOCK_THREAD_CPUTIME_ID    ? thread->clock.cpu_ns
           : clock == CLOCK_PROCESS_CPUTIME_ID ? process_cpu_ns(thread)
                                               : clocks_origin_ns(clock) + now;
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
    bool is_seed = !engine.control->machine.has_chosen_date && randomness_is_seeded_by(thread);
    long since_start = (long)(thread->clock.now_ns / NS_PER_SECOND);
    return give(address, &seconds, sizeof seconds)
               ?: is_seed ? TR_EARLIEST_DATE_S + since_start
                          : seconds;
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
        changed_s <= (int64_t)(clocks_real_ns(CLOCK_REALTIME) / NS_PER_SECOND))
        raise_to(&engine.control->machine_state.date_skip_s,
                 excess((uint64_t)changed_s + 1, first_s + clocks_advance(thread) / NS_PER_SECOND));
    return true;
}

static bool serve_read(struct thread *thread, const struct syscall *call, long *result) {
    bool names_clock = call->number == SYS_clock_gettime || call->number == SYS_clock_getres;
    int clock = names_clock ? usual_number((int)call->args[0]) : 0;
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

/* Whoever waits for a thread's end is to find that its work took time. */
bool clocks_serve(struct thread *thread, long *result) {
    const struct syscall call = syscall_in(&thread->cpu);
    if (call.number == SYS_exit || call.number == SYS_exit_group || call.number == SYS_execve ||
        call.number == SYS_execveat) {
        waits_heed_timers(thread);
        clocks_advance(thread);
        departed_cpu_ns += call.number == SYS_exit ? thread->clock.cpu_ns : 0;
        turns_note_exit(thread);
    }
    if (!serve_read(thread, &call, result))
        return false;
    turns_note_read(thread);
    return true;
}

/* --- New threads and programs ----------------------------------------------------------------- */

static void begin(struct thread *thread, uint64_t busy) {
    uint64_t now = tr_peek(&engine.control->machine_state.now_ns);
    thread->clock = (struct thread_clock){.first_instructions = clocks_instructions(thread),
                                          .now_ns = now,
                                          .window = {clocks_real_ns(CLOCK_MONOTONIC), now, busy}};
}

void clocks_start(struct thread *thread) {
    static const uint16_t watched[] = {SYS_clock_gettime, SYS_clock_getres, SYS_gettimeofday,
                                       SYS_time,          SYS_getrusage,    SYS_times};
    for (size_t i = 0; i < LENGTH(watched); i++)
        syscalls_watch(watched[i]);
    begin(thread, busy_ns());
}

void clocks_inherit(struct thread *child, struct thread *parent) {
    clocks_advance(parent);
    begin(child, 0);
}

void clocks_note_fork(void) {
    departed_cpu_ns = latest_process_ns = 0;
}
