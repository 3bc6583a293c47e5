/* tallyho: what your code did, in instructions, cycles, cache misses, flops and bytes.
 *
 * Unless its comment says otherwise, a function that returns int gives 0 or -errno, and after a
 * failure tallyho_error() has the cause in words. No function is async-signal-safe unless its
 * comment says so. Link with `pkg-config --libs tallyho`, or CMake's tallyho::tallyho.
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

/* The version of the library in use, such as "0.1.0". */
TALLYHO_API const char *tallyho_version(void);

/* The calling thread's last failure: operation, cause and remedy. The library owns the text,
 * which lasts until the thread's next call into the library. Never NULL. */
TALLYHO_API const char *tallyho_error(void);

typedef enum tallyho_format {
    TALLYHO_FORMAT_TABLE,
    TALLYHO_FORMAT_JSON,
    TALLYHO_FORMAT_CSV,
    TALLYHO_FORMAT_MARKDOWN
} tallyho_format;

/* ---- Clock ------------------------------------------------------------------------------------
 * Ticks come from the processor's time-stamp counter or, where that is unfit, are the system
 * clock's nanoseconds. They compare across threads and processes. The first call that needs the
 * rate takes up to 2 ms to measure it. All are thread-safe, and async-signal-safe once
 * tallyho_clock_rate_hz() has been called. */

TALLYHO_HOT_API uint64_t tallyho_clock_ticks(void);

/* Nanoseconds since an arbitrary moment. */
TALLYHO_HOT_API uint64_t tallyho_clock_ns(void);

TALLYHO_API uint64_t tallyho_clock_ticks_to_ns(uint64_t ticks);
TALLYHO_API uint64_t tallyho_clock_rate_hz(void);

/* "tsc", "cntvct" or "system". */
TALLYHO_API const char *tallyho_clock_name(void);

/* ---- Counters ---------------------------------------------------------------------------------
 * A set counts the thread that opened it. Only that thread may use it (others get -EPERM), but
 * any may close it. After fork() the child's copy goes on from the same totals and counts the
 * child. */

typedef struct tallyho_counters tallyho_counters;

/* Stands in for a count that is not known: its event is unavailable, or shares the hardware with
 * others and has not had a turn yet. A missing count is never given as 0. */
#define TALLYHO_UNAVAILABLE UINT64_MAX

/* Where no hardware counts an event, tallyho translates the thread's code to count it, from the
 * opening of the first such set to the closing of the last, which that thread must do itself. */
typedef enum tallyho_translate {
    TALLYHO_TRANSLATE_DEFAULT, /* as $TALLYHO_TRANSLATE says, else auto */
    TALLYHO_TRANSLATE_AUTO,
    TALLYHO_TRANSLATE_ALWAYS,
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
     * default is $TALLYHO_CACHE_MODEL, else hardware counters, else a model of this machine. */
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
    int under_translation; /* it includes the translator's own time, faults or misses */
} tallyho_event_info;

/* Starts counting `events`, a comma-separated list of names and @groups. `options` may be NULL.
 * Fails with -ENOENT for an unknown name, and with -EOPNOTSUPP for an event that cannot be counted
 * here. *counters is NULL after a failure. */
TALLYHO_API int tallyho_counters_open(tallyho_counters **counters, const char *events,
                                      const tallyho_counters_options *options);

/* NULL is fine. */
TALLYHO_API void tallyho_counters_close(tallyho_counters *counters);

/* How many values a read gives: one for each name, with groups expanded. */
TALLYHO_API size_t tallyho_counters_size(const tallyho_counters *counters);

/* Totals since open or reset, in the order asked. Neither allocates nor locks. */
TALLYHO_HOT_API int tallyho_counters_read(tallyho_counters *counters, uint64_t *values);

/* Counts since the last call of this function, or since open or reset. */
TALLYHO_HOT_API int tallyho_counters_difference(tallyho_counters *counters, uint64_t *values);

/* Stop freezes the totals and frees the hardware; start goes on from them. Repeats do nothing. */
TALLYHO_API int tallyho_counters_start(tallyho_counters *counters);
TALLYHO_API int tallyho_counters_stop(tallyho_counters *counters);

/* Sets the totals to zero, whether the set is running or stopped. */
TALLYHO_API int tallyho_counters_reset(tallyho_counters *counters);

/* Says where value number `index` comes from. */
TALLYHO_API int tallyho_counters_describe(tallyho_counters *counters, size_t index,
                                          tallyho_event_info *info);

/* Works out a derived metric, such as "ipc", from `values` as this set gives them. Fails with
 * -ENODATA when one of its events is missing or it would divide by zero. */
TALLYHO_API int tallyho_counters_metric(const tallyho_counters *counters, const char *metric,
                                        const uint64_t *values, double *result);

/* Writes the set's whole state for a person to read. The layout may change. */
TALLYHO_API int tallyho_counters_dump(tallyho_counters *counters, FILE *stream);

/* ---- Caches -----------------------------------------------------------------------------------
 * Both calls act on the real caches of the calling thread's core, by reading a buffer that the
 * library keeps, and on that thread's cache model if it has one. Translated and modelled counts
 * leave out their work; hardware counts and times include it. Both are thread-safe. */

/* Pushes all data out of the caches and the TLB. */
TALLYHO_API int tallyho_caches_flush(void);

/* Reads each line of a working set of `bytes`, as another task would, which pushes out some. */
TALLYHO_API int tallyho_caches_pollute(size_t bytes);

/* ---- Series -----------------------------------------------------------------------------------
 * Differences of a set's counts, kept in a buffer that is allocated up front. The set must stay
 * open while samples are taken, on its own thread; everything else works without it. */

typedef struct tallyho_series tallyho_series;

/* Makes room for `capacity` samples. The first covers the time from now. */
TALLYHO_API int tallyho_series_open(tallyho_series **series, const char *name,
                                    tallyho_counters *counters, size_t capacity);

/* NULL is fine. The set stays open. */
TALLYHO_API void tallyho_series_close(tallyho_series *series);

/* Adds the counts since the last sample, without allocation or I/O. When the buffer is full, it
 * fails with -ENOSPC and the result says how many samples were dropped. */
TALLYHO_HOT_API int tallyho_series_sample(tallyho_series *series);

/* Leaves what was counted since the last sample out of the next one. */
TALLYHO_HOT_API int tallyho_series_skip(tallyho_series *series);

TALLYHO_API size_t tallyho_series_length(const tallyho_series *series);

/* Sample number `index`, in the order of the set's events. */
TALLYHO_API int tallyho_series_get(const tallyho_series *series, size_t index, uint64_t *values);

TALLYHO_API int tallyho_series_write(const tallyho_series *series, FILE *stream,
                                     tallyho_format format);

/* Saves a result file for `tallyho report`. It appears whole or not at all. */
TALLYHO_API int tallyho_series_save(const tallyho_series *series, const char *path);

/* ---- Sampling ---------------------------------------------------------------------------------
 * A sampler takes a sample at every Nth event that the opening thread causes in user mode, and
 * hands it to a callback, a histogram or both. It does so in a signal handler, on that thread. A
 * thread may have several samplers, and its sets go on counting. A sampler stops for good when its
 * thread ends, and so does a forked child's copy. Both can still be described and closed. */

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

/* Must be async-signal-safe, and must return. It may start, stop, describe and close samplers.
 * Its own events are not sampled, and errno is restored after it. */
typedef void tallyho_sample_callback(tallyho_sampler *sampler, const tallyho_sample *sample,
                                     void *user_data);

/* The addresses from `start` up to, but not including, `end`. An address belongs to bucket number
 * (address - start) * scale_buckets / scale_bytes. So 1 and 64 give a bucket to each 64 bytes, and
 * `scale` and 131072 are profil(3)'s scale. Zero in either means 1. */
typedef struct tallyho_range {
    uintptr_t start, end;
    uint32_t scale_buckets, scale_bytes;
    void *buckets;       /* must last until the sampler is closed; added to, never cleared */
    size_t buffer_bytes; /* the size of `buckets` */
} tallyho_range;

typedef enum tallyho_attribution {
    TALLYHO_ATTRIBUTION_BEST,   /* the most precise that there is */
    TALLYHO_ATTRIBUTION_PLAIN,  /* where the interrupt arrives, which may be past the cause */
    TALLYHO_ATTRIBUTION_PRECISE /* the instruction that caused the event, or the open fails */
} tallyho_attribution;

/* Set `size` to sizeof(tallyho_sampler_options), and give a callback, ranges or both. Zero in any
 * other field means the default. */
typedef struct tallyho_sampler_options {
    size_t size;
    uint64_t period; /* events from one sample to the next; the default depends on the event */
    tallyho_sample_callback *callback;
    void *user_data;
    const tallyho_range *ranges; /* in any order, without overlaps; the array is copied */
    size_t range_count;
    unsigned bucket_bits; /* 16, 32 or 64; the default is 32. A full bucket stays full. */
    int by_data_address;  /* the ranges are of data, not of code */
    tallyho_attribution attribution;
    int signal_number; /* the default is SIGURG, which is harmless if it outlives an exec */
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
    double coverage;    /* the share of the time, up to the last stop, that it had the hardware */
    int under_translation; /* it includes the translator's own time, faults or misses */
} tallyho_sampler_info;

/* Starts sampling one event. Fails with -ENOENT for an unknown name, with -EOPNOTSUPP for an event
 * that cannot be sampled here, and with -EBUSY if the program handles the signal itself. Our
 * handler stays installed. *sampler is NULL after a failure. */
TALLYHO_API int tallyho_sampler_open(tallyho_sampler **sampler, const char *event,
                                     const tallyho_sampler_options *options);

/* Stops it first. Another thread may close it too, which waits for a running callback and drops
 * the samples that are still waiting. NULL is fine. */
TALLYHO_API void tallyho_sampler_close(tallyho_sampler *sampler);

/* For the sampler's own thread (others get -EPERM). Stop hands over all waiting samples, so the
 * histogram and the totals are then complete. Start goes on from there. Repeats do nothing. */
TALLYHO_API int tallyho_sampler_start(tallyho_sampler *sampler);
TALLYHO_API int tallyho_sampler_stop(tallyho_sampler *sampler);

/* Any thread may call it. */
TALLYHO_API int tallyho_sampler_describe(const tallyho_sampler *sampler,
                                         tallyho_sampler_info *info);

/* The size of the buffer that a range needs, given its addresses and scale, for `bucket_bits` as in
 * the options. 0 if they are not valid, with the cause in tallyho_error(). */
TALLYHO_API size_t tallyho_range_buffer_bytes(const tallyho_range *range, unsigned bucket_bits);

/* Sets `start` and `end` to the code of the main program, without its shared libraries. */
TALLYHO_API int tallyho_range_of_program(tallyho_range *range);

/* ---- Conditions -------------------------------------------------------------------------------
 * What makes one run like the next: fixed CPUs, caches in a known state, real-time priority, and
 * other processes held still. They apply to the thread that enters them, and to the threads and
 * processes that it then starts. Pausing and priority are watched over by forked processes, which
 * wait() does not see, and which undo both however this process ends. As after any fork(), the
 * first write to each page then faults, so enter before warming up. */

typedef struct tallyho_conditions tallyho_conditions;

/* Set `size` to sizeof(tallyho_conditions_options). Zero in any other field means "as it is". */
typedef struct tallyho_conditions_options {
    size_t size;
    const char *cpus;     /* pin to these, by the kernel's numbers, as in "2" or "0-3,8" */
    int cold;             /* flush the caches before each run */
    size_t pollute_bytes; /* read this much other data before each run */
    int realtime;         /* run ahead of all ordinary processes */
    const char *pause;    /* processes to stop, by id or exact name, as in "4312,firefox" */
} tallyho_conditions_options;

/* Returns once all of them hold. If one cannot be had, it fails, nothing is changed, and
 * *conditions is NULL. `options` may be NULL. */
TALLYHO_API int tallyho_conditions_enter(tallyho_conditions **conditions,
                                         const tallyho_conditions_options *options);

/* Call it just before each run, on the thread that entered (others get -EPERM). It sees that the
 * conditions still hold, then flushes or pollutes the caches of each CPU that the run may use. */
TALLYHO_API int tallyho_conditions_prepare(tallyho_conditions *conditions);

/* Puts all back as it was, and frees the handle. Any thread may call it. In a forked child it only
 * frees the child's copy. It leaves tallyho_error() alone. NULL is fine. */
TALLYHO_API void tallyho_conditions_leave(tallyho_conditions *conditions);

/* ---- Benchmarks -------------------------------------------------------------------------------
 * Measures and compares functions on the calling thread, as `tallyho bench` does commands. A run is
 * a batch of calls, and every figure is for one call. Time comes from native runs, and translated
 * counts from runs of their own. A benchmark is for one thread at a time. */

typedef struct tallyho_bench tallyho_bench;

/* It must return: no exception or longjmp() may leave it. */
typedef void tallyho_bench_function(void *data);

/* Set `size` to sizeof(tallyho_bench_options). Zero in any other field means the default. */
typedef struct tallyho_bench_options {
    size_t size;
    const char *events; /* besides times, faults and switches; the default is "instructions" */
    uint64_t runs;      /* of each function; the default is as many as the next two call for */
    double precision;   /* stop once the time is known to within this share; the default is 0.01 */
    uint64_t budget_ns; /* or after this long; the default is 3 s a function, but 10 runs of each */
    int warmup;         /* runs of each that are not kept; the default is 1, and -1 is none */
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
    /* To the first function's figure, with its confidence interval. For the first, all are 1. */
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

/* Enters the conditions, does all the runs, and leaves them. Call it once, after the last add. */
TALLYHO_API int tallyho_bench_run(tallyho_bench *bench);

/* Fails with -ENOENT for an event that was not asked for, and with -ENODATA, and the reason, for
 * one that could not be counted. */
TALLYHO_API int tallyho_bench_get(const tallyho_bench *bench, size_t function, const char *event,
                                  tallyho_bench_figure *figure);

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

/* ---- Regions ----------------------------------------------------------------------------------
 * Named stretches of code. They nest and recurse, are kept for each thread, and need no set-up:
 * their table is printed on stderr at exit, or joins the result of `tallyho stat`. Names are
 * copied. All calls are thread-safe and leave errno alone. A forked child starts an empty table.
 *
 * Define TALLYHO_DISABLE to compile all of this section out. */

/* Remembers which region a place in the code means. Start it at zero, and use it for one name. */
typedef struct tallyho_site {
    uint32_t id;
} tallyho_site;

typedef enum tallyho_precision {
    TALLYHO_PRECISION_DOUBLE,
    TALLYHO_PRECISION_SINGLE
} tallyho_precision;

#ifndef TALLYHO_DISABLE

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

/* Counts `events` in every region, as well as those in $TALLYHO_EVENTS. Fails with -EBUSY after
 * the first region has begun. */
TALLYHO_API int tallyho_regions_add_events(const char *events);

/* The figures so far, from all threads, with the time spent in regions that are still open. */
TALLYHO_API int tallyho_regions_write(FILE *stream, tallyho_format format);

/* Saves them as a result file for `tallyho report`. It appears whole or not at all. */
TALLYHO_API int tallyho_regions_save(const char *path);

/* Forgets the figures of all threads. Open regions stay open and count from now. */
TALLYHO_API int tallyho_regions_clear(void);

/* Prints the table whenever the signal arrives, as $TALLYHO_SIGNAL does. The handler is
 * async-signal-safe: it wakes a thread, started here, that does the printing. */
TALLYHO_API int tallyho_regions_print_on_signal(int signal_number);

/* For TALLYHO_SCOPE. `site` is NULL for a name made at run time. */
TALLYHO_HOT_API tallyho_site tallyho_scope_begin(tallyho_site *site, const char *name);
TALLYHO_HOT_API void tallyho_scope_end(tallyho_site *scope);

/* A string literal gets a site of its own. Any other name may change between calls. */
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

#define TALLYHO_BEGIN(name) TALLYHO_PROBE_(tallyho_region_begin, name)
#define TALLYHO_END(name) TALLYHO_PROBE_(tallyho_region_end, name)

/* A region to the end of the enclosing block, however that is left, C++ exceptions included. */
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
