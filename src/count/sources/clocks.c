/* The sources of elapsed time and of a thread's times. */
#include "base/error.h"
#include "count/sources/source.h"
#include "machine/clock.h"

#include <stdlib.h>

/* ---- Elapsed time ---- */

struct clocks {
    struct th_source base;
    uint16_t words[QUANTITY_COUNT];
};

static int open_clocks(struct th_plan *plan, struct th_source **source) {
    struct clocks *clocks = malloc(sizeof *clocks);
    if (!clocks)
        return FAIL_MEMORY();
    if (th_plan_claim_quantities(plan, QUANTITY_WALL_TIME, QUANTITY_TICKS, ORIGIN_CLOCK,
                                 clocks->words))
        *source = &clocks->base;
    else
        free(clocks);
    return 0;
}

static int read_clocks(struct th_source *source, uint64_t *words) {
    const uint16_t *word = ((struct clocks *)source)->words;
    if (word[QUANTITY_WALL_TIME] != NO_WORD)
        words[word[QUANTITY_WALL_TIME]] = th_system_ns(CLOCK_MONOTONIC);
    if (word[QUANTITY_TICKS] != NO_WORD)
        words[word[QUANTITY_TICKS]] = tallyho_clock_ticks();
    return 0;
}

const struct th_source_type th_clock_source = {
    .name = "clocks",
    .open = open_clocks,
    .read = read_clocks,
};

/* ---- A thread's times ----
 * The source of the times from which a thread's cycles are estimated.
 *
 * getrusage() will not do for short stretches. It shares the exact time out in the ratio of all the
 * thread's samples so far, and holds user time still for a tick after each sample in the kernel.
 * The thread's CPU clocks give the samples as they are. */

/* The low bits of a clock's id, from the kernel's posix-timers.h. */
enum cpu_clock { SAMPLED_ALL = 4, SAMPLED_USER = 5, EXACT = 6 };

struct thread_times {
    struct th_source base;
    struct th_timing timing;
    pid_t sibling;     /* or 0 */
    double counter_ns; /* of a tick of th_counter_ticks() */
    uint64_t sampled_at, user_ns, system_ns, reading_ticks;
};

static int open_times(struct th_plan *plan, struct th_source **source) {
    struct thread_times *times = calloc(1, sizeof *times);
    if (!times)
        return FAIL_MEMORY();
    struct th_layout *layout = plan->layout;
    layout->timing.cpu = (uint16_t)layout->word_count++;
    layout->timing.user = (uint16_t)layout->word_count++;
    layout->timing.system = (uint16_t)layout->word_count++;
    layout->timing.reading = (uint16_t)layout->word_count++;
    times->timing = layout->timing;
    times->sibling = plan->target.is_sibling ? plan->target.pid : 0;
    times->counter_ns = 1 / th_core_speed()->counter_ghz;
    *source = &times->base;
    return 0;
}

/* 0 if the thread has ended. */
static uint64_t read_clock(const struct thread_times *times, enum cpu_clock clock) {
    return th_system_ns((clockid_t)(~(unsigned)times->sibling << 3 | clock));
}

/* They change only at a tick, and so does the coarse clock, which takes no system call. */
static void read_samples(struct thread_times *times) {
    uint64_t now = th_system_ns(CLOCK_MONOTONIC_COARSE);
    if (now == times->sampled_at)
        return;
    times->sampled_at = now;
    uint64_t all = read_clock(times, SAMPLED_ALL);
    times->user_ns = read_clock(times, SAMPLED_USER);
    times->system_ns = MAX(times->system_ns, all - MIN(all, times->user_ns));
}

/* A reading that took long was interrupted, or left the CPU, so only so much of it is believed. */
static int read_times(struct th_source *source, uint64_t *words) {
    enum { LONGEST_READING_TICKS = 20000 };
    struct thread_times *times = (struct thread_times *)source;
    uint64_t start = th_counter_ticks();
    read_samples(times);
    uint64_t cpu_ns = read_clock(times, EXACT), ticks = th_counter_ticks() - start;
    if (!cpu_ns)
        return FAIL(ESRCH, "cannot read the CPU time of thread %d, which may have ended",
                    times->sibling);
    if (!times->sibling && ticks < LONGEST_READING_TICKS)
        times->reading_ticks += ticks;
    words[times->timing.cpu] = cpu_ns;
    words[times->timing.user] = times->user_ns;
    words[times->timing.system] = times->system_ns;
    words[times->timing.reading] = (uint64_t)((double)times->reading_ticks * times->counter_ns);
    return 0;
}

static int start_afresh(struct th_source *source, bool resume) {
    (void)resume;
    struct thread_times *times = (struct thread_times *)source;
    times->sampled_at = times->system_ns = 0;
    return 0;
}

const struct th_source_type th_thread_times_source = {
    .name = "thread's times",
    .open = open_times,
    .read = read_times,
    .after_fork = start_afresh,
};
