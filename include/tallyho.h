/* tallyho: what your code did, in instructions, cycles, cache misses, flops and bytes.
 *
 * Unless stated otherwise, a function that returns int gives 0 or -errno, and after a
 * failure tallyho_error() has the cause in words. Any may fail with -EINVAL for an argument that is
 * malformed, out of range or NULL, with -ENOMEM when memory runs out, and with -E2BIG for options
 * that set a field which this library does not know. One that writes or saves may fail with the
 * error of the file operation. A path is used as it is, without the placeholders of
 * $TALLYHO_OUTPUT, so each rank of a job must give its own.
 *
 * A table shows the main figures, or all of them if $TALLYHO_VERBOSE is set.
 *
 * The library never exits the program. No function is async-signal-safe unless that is stated.
 * Link with `pkg-config --libs tallyho`, or CMake's tallyho::tallyho.
 */
#ifndef TALLYHO_H
#define TALLYHO_H

#include <stddef.h>
#include <stdint.h>
#include <stdio.h>

#define TALLYHO_VERSION_MAJOR 0
#define TALLYHO_VERSION_MINOR 1
#define TALLYHO_VERSION_PATCH 0

#define TALLYHO_API __attribute__((visibility("default")))

/* Calls made inside measured code skip the procedure linkage table and its lazy binding. */
#if __has_attribute(noplt)
#define TALLYHO_HOT_API TALLYHO_API __attribute__((noplt))
#else
#define TALLYHO_HOT_API TALLYHO_API
#endif

#ifdef __cplusplus
extern "C" {
#endif

/* ---- Basics: the last failure in words, the version, and support for bindings ------------------
 * Example:
 *
 *     if (tallyho_counters_open(&counters, events, NULL) < 0)
 *         fprintf(stderr, "%s\n", tallyho_error());
 */

/* The calling thread's last failure: operation, cause and remedy, in English. Read it straight
 * after the failure, since a call that succeeds may change it too. The library owns the text, which
 * lasts until the thread's next call into the library. Never NULL. */
TALLYHO_API const char *tallyho_error(void);

/* The version of the library in use, such as "0.1.0", as a static string. That of the header is in
 * TALLYHO_VERSION_MAJOR, TALLYHO_VERSION_MINOR and TALLYHO_VERSION_PATCH. */
TALLYHO_API const char *tallyho_version(void);

/* For bindings to other languages. Translated and modelled counts and samples leave out calls into
 * the library. After this they also leave out calls of `function`, with all that it calls, on any
 * thread. Signal handlers and inlined copies still count, and times, hardware counts and the
 * kernel's figures include it. It must stay loaded. Call this before the threads that use it begin
 * to count. Repeats do nothing. Fails with -ENOSPC after about 60 functions. Thread-safe. */
TALLYHO_API int tallyho_exclude_function(void (*function)(void));

/* For the functions that write a result to a stream. */
typedef enum tallyho_format {
    TALLYHO_FORMAT_TABLE,
    TALLYHO_FORMAT_JSON,
    TALLYHO_FORMAT_CSV,
    TALLYHO_FORMAT_MARKDOWN
} tallyho_format;

/* ---- Clock: elapsed time from the time-stamp counter -------------------------------------------
 * Ticks come from the processor's time-stamp counter. Where that is unfit, or $TALLYHO_CLOCK is
 * "system" at the clock's first use, they are the nanoseconds of CLOCK_MONOTONIC. The first call
 * that needs the rate takes up to 2 ms to measure it. None of these can fail. All are thread-safe,
 * and async-signal-safe once tallyho_clock_rate_hz() has been called.
 *
 * Example:
 *
 *     uint64_t start = tallyho_clock_ticks();
 *     collect();
 *     uint64_t ns = tallyho_clock_ticks_to_ns(tallyho_clock_ticks() - start);
 */

/* Ticks compare across threads, and across processes that use the same clock. */
TALLYHO_HOT_API uint64_t tallyho_clock_ticks(void);

/* Nanoseconds since an arbitrary moment. Each process measures the rate for itself, so compare
 * these only within one. */
TALLYHO_HOT_API uint64_t tallyho_clock_ns(void);

/* Rounds to the nearest. */
TALLYHO_API uint64_t tallyho_clock_ticks_to_ns(uint64_t ticks);

/* The ticks in a second. */
TALLYHO_API uint64_t tallyho_clock_rate_hz(void);

/* The static string "tsc", "cntvct" or "system". */
TALLYHO_API const char *tallyho_clock_name(void);

/* ---- Counters: count events on the calling thread ----------------------------------------------
 * A set counts the thread that opened it. Only that thread may use it (others get -EPERM), but
 * any may close it. After fork() the child's copy goes on from the same totals and counts the
 * child. A child of a raw clone() or of _Fork() must not read a set that it inherits.
 *
 * Calls on a set fail with -EBADF if the program has closed its descriptors, and with -ENODATA if
 * the kernel has taken the counters off the hardware for good, or the thread had to leave
 * translation.
 *
 * Example:
 *
 *     tallyho_counters *counters;
 *     uint64_t values[2];
 *     if (tallyho_counters_open(&counters, "cpu-time,page-faults", NULL) < 0)
 *         errx(1, "%s", tallyho_error());
 *     work();
 *     if (tallyho_counters_read(counters, values) == 0)
 *         printf("%" PRIu64 " ns, %" PRIu64 " faults\n", values[0], values[1]);
 *     tallyho_counters_close(counters);
 */

typedef struct tallyho_counters tallyho_counters;

/* Stands in for a count that is not known: its event is unavailable, or shares the hardware with
 * others and has not had a turn yet. A missing count is never given as 0. */
#define TALLYHO_UNAVAILABLE UINT64_MAX

/* Where no hardware counts an event, tallyho translates the thread's code to count it, from the
 * opening of the first such set to the closing of the last, which that thread must do itself. */
typedef enum tallyho_translate {
    TALLYHO_TRANSLATE_DEFAULT, /* as $TALLYHO_TRANSLATE says, else auto */
    TALLYHO_TRANSLATE_AUTO,    /* if that counts an event which the hardware cannot */
    TALLYHO_TRANSLATE_ALWAYS,  /* in place of the hardware */
    TALLYHO_TRANSLATE_NEVER
} tallyho_translate;

typedef enum tallyho_read_method {
    TALLYHO_READ_DEFAULT, /* as $TALLYHO_READ says, else whichever a trial shows to be cheaper */
    TALLYHO_READ_USER,    /* rdpmc or mrs wherever the kernel allows it */
    TALLYHO_READ_SYSCALL  /* always read(2) */
} tallyho_read_method;

/* Set `size` to sizeof(tallyho_counters_options). Zero in any other field means the default. */
typedef struct tallyho_counters_options {
    size_t size;
    int allow_unavailable; /* open even if some events cannot be counted here */
    int start_stopped;     /* count nothing until tallyho_counters_start() */
    tallyho_translate translate;
    tallyho_read_method read_method;
    /* Has cache events modelled, with this geometry, as in "l1d=32K/8,l2=512K/8,llc=8M/16". The
     * default is $TALLYHO_CACHE_MODEL, else hardware counters, else a model of this machine.
     * "core=zen3" in it, or $TALLYHO_CORE, chooses the modelled core and its usual caches. */
    const char *cache_model;
} tallyho_counters_options;

/* Set `size` to sizeof(tallyho_event_info). The strings last until the set is closed. */
typedef struct tallyho_event_info {
    size_t size;
    const char *name; /* the canonical spelling */
    /* "hardware", "translated", "modelled", "kernel", "clock", "estimated" or "unavailable" */
    const char *source;
    const char *unit;      /* "ns", "bytes", or "" for a plain count */
    const char *note;      /* why it is unavailable, or what to know about its figure; may be "" */
    double coverage;       /* the share of the time it was counted; below 1 the count is scaled */
    int under_translation; /* translation affects it; cycles have that taken out, roughly */
} tallyho_event_info;

/* Starts counting `events`, a comma-separated list of names and @groups. `options` may be NULL.
 * *counters is NULL after a failure:
 *
 *     -ENOENT        an event or group is unknown
 *     -EOPNOTSUPP    an event cannot be counted here
 *     -EINVAL        a bad list, option or environment variable
 *     -EBUSY         the thread's cache model has another geometry
 *     -E2BIG         there are more than 128 events
 *     -ENAMETOOLONG  an event's name is too long
 */
TALLYHO_API int tallyho_counters_open(tallyho_counters **counters, const char *events,
                                      const tallyho_counters_options *options);

/* NULL is fine. */
TALLYHO_API void tallyho_counters_close(tallyho_counters *counters);

/* How many values a read gives: one for each name, even if repeated, and for a group one for each
 * of its events that is not earlier in the list. */
TALLYHO_API size_t tallyho_counters_size(const tallyho_counters *counters);

/* Totals since open or reset, in the order asked. A value may be TALLYHO_UNAVAILABLE. max-rss is
 * always the peak of the process, and peak-heap is the greatest rise in the thread's live bytes.
 * Neither allocates nor locks, except that peak-heap takes the translator's lock. */
TALLYHO_HOT_API int tallyho_counters_read(tallyho_counters *counters, uint64_t *values);

/* The same for the counts since the last call of this function, or since open or reset. */
TALLYHO_HOT_API int tallyho_counters_difference(tallyho_counters *counters, uint64_t *values);

/* Stop freezes the totals and frees the hardware; start goes on from them. Repeats do nothing. */
TALLYHO_API int tallyho_counters_start(tallyho_counters *counters);
TALLYHO_API int tallyho_counters_stop(tallyho_counters *counters);

/* Sets the totals to zero, whether the set is running or stopped. */
TALLYHO_API int tallyho_counters_reset(tallyho_counters *counters);

/* Says where value number `index`, from 0, comes from. Fails with -ERANGE past the last. */
TALLYHO_API int tallyho_counters_describe(tallyho_counters *counters, size_t index,
                                          tallyho_event_info *info);

/* Works out a derived metric, such as "ipc", from `values` as this set gives them. `tallyho list`
 * shows the metrics. Fails with -ENOENT for an unknown one, and with -ENODATA when one of its
 * events is missing or it would divide by zero. */
TALLYHO_API int tallyho_counters_metric(const tallyho_counters *counters, const char *metric,
                                        const uint64_t *values, double *result);

/* Writes the set's whole state for a person to read. The layout may change. Fails with -EIO if it
 * cannot be written. */
TALLYHO_API int tallyho_counters_dump(tallyho_counters *counters, FILE *stream);

/* ---- Caches: push data out of the real caches and the modelled ones ----------------------------
 * Both calls act on the real caches of the calling thread's core, by reading a buffer that the
 * library keeps, and on that thread's cache model if it has one. Translated and modelled counts
 * leave out their work; hardware counts and times include it, and the buffer counts towards the
 * program's memory. Both are thread-safe, need no privilege, and fail with -ENOMEM if the buffer
 * would be over half of the machine's memory.
 *
 * Example:
 *
 *     tallyho_caches_pollute(8 << 20);
 *     tallyho_series_skip(series);
 *     work();
 *     tallyho_series_sample(series);
 */

/* Pushes all data out of the caches and the TLB, by reading twice their size, twice over. */
TALLYHO_API int tallyho_caches_flush(void);

/* Reads each line of a working set of `bytes`, as another task would, which pushes out some. */
TALLYHO_API int tallyho_caches_pollute(size_t bytes);

/* ---- Series: record counter differences in a preallocated buffer -------------------------------
 * Differences of a set's counts, kept in a buffer that is allocated up front. Open, sample and
 * skip need the set to be open, must be called on its thread, and can fail as
 * tallyho_counters_read() does. The others work on any thread and after the set is closed, but not
 * while a sample is being taken. */

typedef struct tallyho_series tallyho_series;

/* Makes room for `capacity` samples. The first covers the time from now. `name` is copied. *series
 * is NULL after a failure. */
TALLYHO_API int tallyho_series_open(tallyho_series **series, const char *name,
                                    tallyho_counters *counters, size_t capacity);

/* NULL is fine. The set stays open. */
TALLYHO_API void tallyho_series_close(tallyho_series *series);

/* Adds the counts since the last sample, without allocation or I/O. When the buffer is full, it
 * fails with -ENOSPC and the result says how many samples were dropped. */
TALLYHO_HOT_API int tallyho_series_sample(tallyho_series *series);

/* Leaves what was counted since the last sample out of the next one. */
TALLYHO_HOT_API int tallyho_series_skip(tallyho_series *series);

/* How many samples it holds. */
TALLYHO_API size_t tallyho_series_length(const tallyho_series *series);

/* Sample number `index`, from 0, as tallyho_counters_difference() would have given it. Fails with
 * -ERANGE past the last. */
TALLYHO_API int tallyho_series_get(const tallyho_series *series, size_t index, uint64_t *values);

/* Writes the series, and flushes the stream. */
TALLYHO_API int tallyho_series_write(const tallyho_series *series, FILE *stream,
                                     tallyho_format format);

/* Saves a result file for `tallyho report`. It appears whole or not at all. */
TALLYHO_API int tallyho_series_save(const tallyho_series *series, const char *path);

/* ---- Sampling: sample the calling thread at every Nth event ------------------------------------
 * A sampler takes a sample at every Nth event that the opening thread causes in user mode, and
 * hands it to a callback, a histogram or both. It does so in a signal handler, on that thread. A
 * thread may have several samplers, and its sets go on counting. A sampler stops for good when its
 * thread ends, and so does a forked child's copy. Both can still be described and closed. Calls
 * fail with -EBADF if the program has closed the sampler's descriptor. */

typedef struct tallyho_sampler tallyho_sampler;

/* It lasts until the callback returns. */
typedef struct tallyho_sample {
    size_t size;            /* of this struct, which may grow */
    uintptr_t address;      /* of the instruction */
    uintptr_t data_address; /* 0 where the source has none */
    uint64_t count;         /* how many samples this stands for, each of `period` events */
    /* The signal's ucontext_t, which may be from later than the sample. NULL for a sample that was
     * still waiting when a call, or the end of the thread, handed it over. */
    void *context;
} tallyho_sample;

/* Must be async-signal-safe, and must return. Its own events are not sampled, and errno is restored
 * after it. Translated and modelled samples come in batches, after their events. It may start,
 * stop, describe and close samplers, but not open one. A sampler that it closes is freed when that
 * sampler's thread next opens or closes one, or ends. */
typedef void tallyho_sample_callback(tallyho_sampler *sampler, const tallyho_sample *sample,
                                     void *user_data);

/* The addresses from `start` up to, but not including, `end`. An address belongs to bucket number
 * (address - start) * scale_buckets / scale_bytes, rounded down. So 1 and 64 give a bucket to each
 * 64 bytes, and `scale` and 131072 are profil(3)'s scale. Zero in either means 1, and the first
 * must not exceed the second. */
typedef struct tallyho_range {
    uintptr_t start, end;
    uint32_t scale_buckets, scale_bytes;
    /* Unsigned integers, which are added to and never cleared. They must last until the sampler is
     * closed. Several samplers may share them, on any threads. */
    void *buckets;
    size_t buffer_bytes; /* the size of `buckets` */
} tallyho_range;

typedef enum tallyho_attribution {
    TALLYHO_ATTRIBUTION_BEST,   /* the most precise that there is */
    TALLYHO_ATTRIBUTION_PLAIN,  /* where the interrupt arrives, which may be past the cause */
    TALLYHO_ATTRIBUTION_PRECISE /* the causing instruction, by translation if need be, or fail */
} tallyho_attribution;

/* Set `size` to sizeof(tallyho_sampler_options), and give a callback, ranges or both. Zero in any
 * other field means the default. */
typedef struct tallyho_sampler_options {
    size_t size;
    uint64_t period; /* events from one sample to the next; the default depends on the event */
    tallyho_sample_callback *callback;
    void *user_data;
    const tallyho_range *ranges; /* in any order, without overlaps; the array is copied */
    size_t range_count;          /* at most 1048576 */
    unsigned bucket_bits;        /* 16, 32 or 64; the default is 32. A full bucket stays full. */
    int by_data_address;         /* the ranges are of data, not of code */
    tallyho_attribution attribution;
    /* SIGURG, the default, or SIGWINCH, SIGPROF, SIGVTALRM, SIGALRM, SIGUSR1, SIGUSR2, SIGIO,
     * SIGPWR or SIGSTKFLT. All but the first two end a process that has no handler, so with those,
     * stop the sampler and unblock the signal before an exec. */
    int signal_number;
    int start_stopped; /* sample nothing until tallyho_sampler_start() */
    tallyho_translate translate;
    const char *cache_model; /* as in tallyho_counters_options */
} tallyho_sampler_options;

/* Set `size` to sizeof(tallyho_sampler_info). The strings last until the sampler is closed. */
typedef struct tallyho_sampler_info {
    size_t size;
    const char *name;        /* the event's canonical spelling */
    const char *source;      /* as in tallyho_event_info */
    const char *unit;        /* of the period: "ns", "bytes", or "" for a plain count */
    const char *attribution; /* "plain", "precise" (by hardware) or "exact" */
    const char *method;      /* how the addresses are found, in words */
    const char *note;        /* what else to know; may be "" */
    uint64_t period;
    uint64_t samples;   /* handed over so far */
    uint64_t outside;   /* those of them that fell in no range, if there are ranges */
    uint64_t saturated; /* those of them that found their bucket full */
    uint64_t lost;      /* further samples, dropped while the signal was blocked or late */
    uint64_t throttled; /* times that the kernel held sampling back, missing an unknown number */
    /* The share of the time, up to the last stop, that it had the hardware. Samples are not scaled
     * by it. */
    double coverage;
    int under_translation; /* it includes the translator's own time, faults or misses */
} tallyho_sampler_info;

/* Starts sampling one event. The signal's handler stays installed after the sampler is closed.
 * *sampler is NULL after a failure:
 *
 *     -ENOENT      the event is unknown
 *     -EOPNOTSUPP  it cannot be sampled here, or not as precisely as
 *                  asked, or it happens in the kernel
 *     -EINVAL      not one event; no callback and no range; a range is
 *                  empty, overlaps, or has a small or misaligned buffer
 *     -ERANGE      the period is too short or too long
 *     -EBUSY       the program has its own handler for the signal
 *     -EDEADLK     a callback made the call
 *     -ENOBUFS     the limit on locked memory leaves no room for samples
 *     -ENOSPC      the thread already runs 8 translated samplers
 */
TALLYHO_API int tallyho_sampler_open(tallyho_sampler **sampler, const char *event,
                                     const tallyho_sampler_options *options);

/* Stops it first. Another thread may close it too, which waits for a running callback and drops
 * the samples that are still waiting. NULL is fine. */
TALLYHO_API void tallyho_sampler_close(tallyho_sampler *sampler);

/* For the sampler's own thread (others, and a forked child, get -EPERM). Stop hands over all
 * waiting samples, so the histogram and the totals are then complete. Start goes on from there.
 * Repeats do nothing. */
TALLYHO_API int tallyho_sampler_start(tallyho_sampler *sampler);
TALLYHO_API int tallyho_sampler_stop(tallyho_sampler *sampler);

/* Any thread may call it. */
TALLYHO_API int tallyho_sampler_describe(const tallyho_sampler *sampler,
                                         tallyho_sampler_info *info);

/* The size of the buffer that a range needs, given its addresses and scale, for `bucket_bits` as in
 * the options. 0 if they are not valid, with the cause in tallyho_error(). */
TALLYHO_API size_t tallyho_range_buffer_bytes(const tallyho_range *range, unsigned bucket_bits);

/* Sets `start` and `end` to the code of the main program, without its shared libraries, however it
 * was linked. The other fields are left alone. */
TALLYHO_API int tallyho_range_of_program(tallyho_range *range);

/* ---- Conditions: pin, sweep caches, raise priority and pause other processes -------------------
 * What makes one run like the next: fixed CPUs, caches in a known state, real-time priority, and
 * other processes held still. They apply to the thread that enters them, and to the threads and
 * processes that it then starts. Pausing and priority are watched over by forked processes, which
 * wait() does not see, and which undo both if this process ends in any way or calls exec. Paused
 * processes also resume while this one is suspended, and if their watcher is killed. As after any
 * fork(), the first write to each page then faults, so enter before allocating and warming up. */

typedef struct tallyho_conditions tallyho_conditions;

/* Set `size` to sizeof(tallyho_conditions_options). Zero in any other field means "as it is". */
typedef struct tallyho_conditions_options {
    size_t size;
    /* Pin to these, by the kernel's numbers, as in "2", "0-3,8" or "0-7:2". Memory is not bound. */
    const char *cpus;
    int cold;             /* flush the caches before each run */
    size_t pollute_bytes; /* read this much other data before each run, after any flush */
    /* Run ahead of all ordinary processes, at SCHED_RR priority 1. A watchdog lifts that for 0.2 s
     * whenever it has starved them for 2.4 s. */
    int realtime;
    /* Up to 500 processes to stop, by id or exact name, between commas or spaces, as in
     * "4312,firefox". One that was stopped already stays stopped. */
    const char *pause;
} tallyho_conditions_options;

/* Returns once all of them hold. `options` may be NULL. After a failure nothing is changed, and
 * *conditions is NULL:
 *
 *     -EINVAL     a bad list; a CPU that is absent, offline or outside
 *                 the cpuset; a process that is init, the caller, an
 *                 ancestor, a thread, a kernel thread or a zombie
 *     -ESRCH      no process has that id or name
 *     -E2BIG      there are too many processes to pause
 *     -ETIMEDOUT  a process did not stop within 5 s
 *     -EBUSY      a process is being traced, or this one is in
 *                 real-time conditions already
 *     -EPERM      the caller may not signal a process, or may not have
 *                 real-time priority 2, or has a hard RLIMIT_RTTIME
 *     -ENOMEM     pollute_bytes is over half of the machine's memory
 *     -ELIBACC    hwloc, which pinning and sweeps need, is missing
 *     -ENOENT     /proc is missing, or is another PID namespace's
 *     -ENOSYS     the kernel is older than Linux 5.3
 */
TALLYHO_API int tallyho_conditions_enter(tallyho_conditions **conditions,
                                         const tallyho_conditions_options *options);

/* Call it just before each run, on the thread that entered (others get -EPERM). It stops again
 * any paused process that was resumed, then flushes or pollutes the caches of each core that the
 * run may use. Fails with -ECHILD if a watching process was killed. */
TALLYHO_API int tallyho_conditions_prepare(tallyho_conditions *conditions);

/* Puts all back as it was, and frees the handle. Child processes lose their priority, but stay
 * pinned. Any thread may call it. In a forked child it only frees the child's copy. It leaves
 * tallyho_error() alone. NULL is fine. */
TALLYHO_API void tallyho_conditions_leave(tallyho_conditions *conditions);

/* ---- Benchmarks: measure and compare functions -------------------------------------------------
 * Runs functions by turns, in a random order, as `tallyho bench` does commands, and counts only the
 * calling thread. A run is a batch of calls, and every figure is for one call. Time comes from
 * native runs. Translated counts, and events that do not fit on the PMU together, come from runs of
 * their own. A benchmark is for one thread at a time. */

typedef struct tallyho_bench tallyho_bench;

/* It must return: no exception or longjmp() may leave it. */
typedef void tallyho_bench_function(void *data);

/* Set `size` to sizeof(tallyho_bench_options). Zero in any other field means the default. */
typedef struct tallyho_bench_options {
    size_t size;
    const char *events; /* besides times, faults and switches; the default is "instructions" */
    uint64_t runs;      /* of each function; the default is as many as the next two call for */
    double precision;   /* stop once the time is known to within this share; the default is 0.01 */
    /* Or stop after this long, but not before 2 runs of each. The default is 3 s a function, and 10
     * runs. */
    uint64_t budget_ns;
    int warmup; /* runs of each that are not kept; the default is 1, and -1 is none */
    /* In a run. The default is enough to last a millisecond, but just 1 after a set-up function and
     * with cold or polluted caches, since only the first call would find things that way. */
    uint64_t calls;
    tallyho_translate translate;
    const char *cache_model; /* as in tallyho_counters_options */
    const tallyho_conditions_options *conditions;
} tallyho_bench_options;

/* Set `size` to sizeof(tallyho_bench_figure). The strings last until the benchmark is closed. */
typedef struct tallyho_bench_figure {
    size_t size;
    const char *source, *unit; /* as in tallyho_event_info */
    double median, min, max;   /* for one call, over the runs */
    double loop_cost;          /* what an empty function shows, which those include */
    uint64_t runs;             /* that counted the event */
    /* To the first function's figure, with its confidence interval. For the first, all are 1. With
     * too few runs, the interval is from 0 to infinity. */
    double ratio, ratio_low, ratio_high;
    /* "slower", "faster", "more", "fewer", "no difference shown", "too few runs", or "" for the
     * first function */
    const char *verdict;
} tallyho_bench_figure;

/* `options`, which is copied with all that it points to, may be NULL. Fails with -ENOENT for an
 * unknown event. *bench is NULL after a failure. */
TALLYHO_API int tallyho_bench_open(tallyho_bench **bench, const tallyho_bench_options *options);

/* NULL is fine. */
TALLYHO_API void tallyho_bench_close(tallyho_bench *bench);

/* `setup`, which may be NULL, is called before each run and is not measured. Both get `data`. The
 * name is copied. Functions are numbered from 0, and the others are compared with the first. */
TALLYHO_API int tallyho_bench_add(tallyho_bench *bench, const char *name,
                                  tallyho_bench_function *function, tallyho_bench_function *setup,
                                  void *data);

/* Enters the conditions, does all the runs, and leaves them. Call it once, after the last add.
 * Fails as tallyho_conditions_enter() does, with -EINVAL if there is no function, with -EBUSY if it
 * has been run already, and with -E2BIG for over 100,000 runs in all. */
TALLYHO_API int tallyho_bench_run(tallyho_bench *bench);

/* One event of one function. Fails with -ENOENT for an event that was not asked for, and with
 * -ENODATA, and the reason, for one that could not be counted or before the benchmark has run. */
TALLYHO_API int tallyho_bench_get(const tallyho_bench *bench, size_t function, const char *event,
                                  tallyho_bench_figure *figure);

/* Writes the result. */
TALLYHO_API int tallyho_bench_write(const tallyho_bench *bench, FILE *stream,
                                    tallyho_format format);

/* Saves a result file for `tallyho report` and `tallyho diff`. It appears whole or not at all. */
TALLYHO_API int tallyho_bench_save(const tallyho_bench *bench, const char *path);

/* Has the compiler work out a value, and finish all stores to what it points to, even though
 * nothing uses them. It costs a store. C copies the value, so give a large one by its address. */
#ifdef __cplusplus
#define TALLYHO_KEEP(...)                                                                          \
    do {                                                                                           \
        const auto &tallyho_kept_ = (__VA_ARGS__);                                                 \
        __asm__ __volatile__("" : : "r"(__builtin_addressof(tallyho_kept_)) : "memory");           \
    } while (0)
#else
#define TALLYHO_KEEP(...)                                                                          \
    do {                                                                                           \
        __extension__ __auto_type tallyho_kept_ = (__VA_ARGS__);                                   \
        __asm__ __volatile__("" : : "r"(&tallyho_kept_) : "memory");                               \
    } while (0)
#endif

/* Has it forget what a variable holds, so that work on a constant is not done at compile time. */
#define TALLYHO_HIDE(variable) __asm__ __volatile__("" : "+m"(variable) : : "memory")

/* ---- Regions: mark named stretches of code, and report on them ---------------------------------
 * Named stretches of code. They nest and recurse, are kept for each thread, and need no set-up:
 * their table is printed on stderr at exit, or joins the result of `tallyho stat`. Names are
 * copied. All calls are thread-safe and leave errno alone. A forked child starts an empty table,
 * and reports nothing if it only ends its parent's regions. If memory runs out, the result says
 * that it is incomplete. tallyho(1) describes $TALLYHO_EVENTS, $TALLYHO_OUTPUT, $TALLYHO_PEAK,
 * $TALLYHO_QUIET and $TALLYHO_SIGNAL.
 *
 * Define TALLYHO_DISABLE to compile all of this out. The macros then do nothing, the functions give
 * 0, arguments are not evaluated and nothing is linked. The two scope functions are not declared.
 *
 * Example:
 *
 *     void scale(double *x, size_t n, double a) {
 *         TALLYHO_SCOPE("scale");
 *         tallyho_region_work(n, 2 * n * sizeof *x);
 *         for (size_t i = 0; i < n; i++)
 *             x[i] *= a;
 *     }
 */

/* Remembers which region a place in the code means. Start it at zero, and use it for one name.
 * Threads may share it. */
typedef struct tallyho_site {
    uint32_t id;
} tallyho_site;

typedef enum tallyho_precision {
    TALLYHO_PRECISION_DOUBLE,
    TALLYHO_PRECISION_SINGLE
} tallyho_precision;

#ifndef TALLYHO_DISABLE

/* Begins a call of the region on this thread. */
TALLYHO_HOT_API int tallyho_region_begin(const char *name);

/* Ends the innermost region. If that has another name, the result says so and the call fails with
 * -EINVAL: when `name` is open further out it ends, with all inside it, and otherwise nothing
 * changes. */
TALLYHO_HOT_API int tallyho_region_end(const char *name);

/* The same without a look-up of the name on each call. */
TALLYHO_HOT_API int tallyho_region_begin_at(tallyho_site *site, const char *name);
TALLYHO_HOT_API int tallyho_region_end_at(tallyho_site *site, const char *name);

/* Declares work done in the innermost region. The regions around it include it, as they include
 * its time. Fails with -EINVAL outside any region. */
TALLYHO_HOT_API int tallyho_region_work(uint64_t flops, uint64_t bytes);

/* The same, saying which peak to hold the work against: that of its precision, on the `threads`
 * that shared it while the caller waited or took part (0 means 1). tallyho_region_work() declares
 * double precision on one thread. Threads that each declare their own share give 1. */
TALLYHO_HOT_API int tallyho_region_work_as(uint64_t flops, uint64_t bytes,
                                           tallyho_precision precision, unsigned threads);

/* Counts `events` in every region, as well as those from $TALLYHO_EVENTS or `tallyho stat -e`.
 * Fails with -EBUSY after the first region has begun, and with -ENOENT for an unknown name. A list
 * with a fault adds nothing. An event that cannot be counted here is no fault: the result says why.
 */
TALLYHO_API int tallyho_regions_add_events(const char *events);

/* Writes the figures so far, from all threads, with the time spent in regions that are still open,
 * and flushes the stream. It stops no thread and raises no SIGPIPE. Regions with flops get a
 * percent of peak only if the peak is cached: that is measured at exit and by `tallyho doctor`,
 * never here or on a signal. */
TALLYHO_API int tallyho_regions_write(FILE *stream, tallyho_format format);

/* Saves them as a result file for `tallyho report`. It appears whole or not at all. */
TALLYHO_API int tallyho_regions_save(const char *path);

/* Forgets the figures of all threads. Open regions stay open and count from now. */
TALLYHO_API int tallyho_regions_clear(void);

/* Prints the table, and saves $TALLYHO_OUTPUT, whenever the signal arrives, as $TALLYHO_SIGNAL
 * does. A further call adds another signal. It replaces the handler with one that is
 * async-signal-safe and has SA_RESTART. That wakes a thread, started here with all signals blocked,
 * which does the printing. Fails with -EINVAL for SIGKILL, SIGSTOP, SIGSEGV, SIGBUS, SIGILL, SIGFPE
 * and SIGSYS, and with -EAGAIN if the thread cannot be started. */
TALLYHO_API int tallyho_regions_print_on_signal(int signal_number);

/* For TALLYHO_SCOPE. `site` is NULL for a name made at run time. The second takes the address of
 * the first's result, and ends the region if it began. */
TALLYHO_HOT_API tallyho_site tallyho_scope_begin(tallyho_site *site, const char *name);
TALLYHO_HOT_API void tallyho_scope_end(tallyho_site *scope);

#define TALLYHO_PROBE_(probe, name)                                                                \
    do {                                                                                           \
        static tallyho_site tallyho_site_;                                                         \
        (void)(__builtin_constant_p(name) ? probe##_at(&tallyho_site_, name) : probe(name));       \
    } while (0)

#define TALLYHO_SCOPE_(name, number)                                                               \
    static tallyho_site tallyho_site_##number;                                                     \
    __attribute__((cleanup(tallyho_scope_end), unused)) tallyho_site tallyho_scope_##number =      \
        tallyho_scope_begin(__builtin_constant_p(name) ? &tallyho_site_##number : NULL, name)
#define TALLYHO_SCOPE_NUMBERED_(name, number) TALLYHO_SCOPE_(name, number)

/* Statements that begin and end a region, and discard the status. A string literal gets a site of
 * its own. Any other name may change between calls. */
#define TALLYHO_BEGIN(name) TALLYHO_PROBE_(tallyho_region_begin, name)
#define TALLYHO_END(name) TALLYHO_PROBE_(tallyho_region_end, name)

/* A declaration. It begins a region that ends when the enclosing block is left, by a C++ exception
 * too, but not by longjmp(). */
#define TALLYHO_SCOPE(name) TALLYHO_SCOPE_NUMBERED_(name, __COUNTER__)

#else /* TALLYHO_DISABLE: arguments are type-checked, but not evaluated, and nothing is linked. */

static __inline__ __attribute__((always_inline)) int tallyho_disabled_(size_t unused) {
    (void)unused;
    return 0;
}

#define tallyho_region_begin(name) tallyho_disabled_(sizeof((name)[0]))
#define tallyho_region_end(name) tallyho_disabled_(sizeof((name)[0]))
#define tallyho_region_begin_at(site, name) tallyho_disabled_(sizeof(*(site)) + sizeof((name)[0]))
#define tallyho_region_end_at(site, name) tallyho_disabled_(sizeof(*(site)) + sizeof((name)[0]))
#define tallyho_region_work(flops, bytes) tallyho_disabled_(sizeof(flops) + sizeof(bytes))
#define tallyho_region_work_as(flops, bytes, precision, threads)                                   \
    tallyho_disabled_(sizeof(flops) + sizeof(bytes) + sizeof((precision) + (threads)))
#define tallyho_regions_add_events(events) tallyho_disabled_(sizeof((events)[0]))
#define tallyho_regions_write(stream, format) tallyho_disabled_(sizeof(!(stream)) + sizeof(format))
#define tallyho_regions_save(path) tallyho_disabled_(sizeof((path)[0]))
#define tallyho_regions_clear() tallyho_disabled_(0)
#define tallyho_regions_print_on_signal(number) tallyho_disabled_(sizeof(number))

#define TALLYHO_BEGIN(name) ((void)sizeof((name)[0]))
#define TALLYHO_END(name) ((void)sizeof((name)[0]))
#define TALLYHO_SCOPE(name) ((void)sizeof((name)[0]))

#endif

#ifdef __cplusplus
}
#endif

#endif
