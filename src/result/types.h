/* The result, as C types. Members have the names of their JSON fields, and fields.c says what each
 * one means.
 *
 * Zero is "absent" throughout: a NULL text, record or list, a number of kind NUMBER_ABSENT, and a
 * flag that is not set. A list that is there but empty has a non-NULL `at`. Texts hold any bytes.
 * A list whose items start with their `name` is an object in JSON, unless it is one of regions,
 * series or a profile's rows. */
#pragma once

#include "base/arena.h"
#include "count/events/count.h"

#include <math.h>

/* ---- Values ---- */

enum th_number_kind { NUMBER_ABSENT, NUMBER_NULL, NUMBER_WHOLE, NUMBER_REAL };

/* Packed, since a result may hold millions. NUMBER_NULL is a value that is not known. */
struct __attribute__((packed)) th_number {
    union {
        uint64_t whole;
        double real;
    };
    uint8_t kind;
};

#define NO_NUMBER ((struct th_number){.kind = NUMBER_ABSENT})
#define NULL_NUMBER ((struct th_number){.kind = NUMBER_NULL})

static inline struct th_number th_whole(uint64_t whole) {
    return (struct th_number){.whole = whole, .kind = NUMBER_WHOLE};
}

/* Null if it is not finite. */
static inline struct th_number th_real(double real) {
    return isfinite(real) ? (struct th_number){.real = real, .kind = NUMBER_REAL} : NULL_NUMBER;
}

/* Whole if it can be. A long double holds any 64-bit count, on x86-64 and on arm64. */
static inline struct th_number th_number(long double amount) {
    bool is_whole = amount >= 0 && amount < 0x1p64L && amount <= (long double)(uint64_t)amount;
    return is_whole ? th_whole((uint64_t)amount) : th_real((double)amount);
}

static inline bool th_is_present(struct th_number number) {
    return number.kind != NUMBER_ABSENT;
}

static inline bool th_is_known(struct th_number number) {
    return number.kind >= NUMBER_WHOLE;
}

/* These three give 0 for one that is not known. */
static inline long double th_exact_of(struct th_number number) {
    return number.kind == NUMBER_WHOLE  ? (long double)number.whole
           : number.kind == NUMBER_REAL ? (long double)number.real
                                        : 0;
}

static inline double th_real_of(struct th_number number) {
    return (double)th_exact_of(number);
}

static inline uint64_t th_whole_of(struct th_number number) {
    return (uint64_t)MIN(MAX(th_exact_of(number), 0), (long double)UINT64_MAX);
}

/* For a field in which false says something. Any other is a bool, and is written only if true. */
struct th_flag {
    bool is_set, is_true;
};

static inline struct th_flag th_flag(bool is_true) {
    return (struct th_flag){true, is_true};
}

struct th_numbers LIST_OF(struct th_number);
struct th_wholes LIST_OF(uint64_t);

/* A field that this release does not know, kept so that it can be written back. */
struct th_unknown {
    struct th_unknown *next;
    const char *json; /* its key, a colon and its value */
};

/* ---- Figures ---- */

struct th_figure {
    const char *name;
    const char *unit, *reason, *note;
    struct th_number value, coverage, translation_cost, doubt, partial;
    bool under_translation;
    enum th_origin source;
    struct th_unknown *unknown;
};
struct th_figures LIST_OF(struct th_figure);

struct th_statistics {
    const char *name;
    uint64_t runs;
    struct th_number min, q1, q3, max, mad, outliers, low, high, drift;
    struct th_wholes histogram;
    struct th_unknown *unknown;
};
struct th_statistics_list LIST_OF(struct th_statistics);

struct th_comparison {
    const char *name;
    struct th_number ratio, low, high, confidence;
    const char *method, *verdict;
    struct th_unknown *unknown;
};
struct th_comparisons LIST_OF(struct th_comparison);

/* One figure over the ranks of a job. */
struct th_spread {
    const char *name;
    struct th_number sum, min, mean, max, min_rank, max_rank, imbalance;
    struct th_unknown *unknown;
};
struct th_spreads LIST_OF(struct th_spread);

/* Of a region, a class of sizes or a profile's function. */
struct th_row_ranks {
    uint64_t count;
    struct th_spread *calls, *samples;
    struct th_spreads counts, exclusive, call_ns;
    struct th_unknown *unknown;
};

/* Of a probe, or of a benchmark's loop. */
struct th_overhead {
    struct th_figures counts, inside;
    struct th_unknown *unknown;
};

/* ---- The machine ---- */

struct th_machine {
    const char *cpu, *core, *architecture, *kernel, *host, *clock;
    struct th_number cpus, clock_hz;
    struct th_flag pmu;
    struct th_unknown *unknown;
};

struct th_model_level {
    struct th_number bytes, entries;
    uint64_t ways;
    struct th_unknown *unknown;
};

struct th_model_stalls {
    struct th_number l2, llc, memory, page_walk;
    struct th_unknown *unknown;
};

struct th_core_model {
    const char *name;
    struct th_flag measured;
    struct th_number llc_bytes, llc_latency, memory_latency, walk_latency, sharing_latency;
    struct th_number llc_bytes_per_cycle, memory_bytes_per_cycle;
    struct th_unknown *unknown;
};

struct th_cache_model {
    const char *geometry;
    struct th_number line_bytes, page_bytes;
    struct th_model_level *l1d, *l1i, *l2, *llc, *dtlb;
    struct th_model_stalls *stall_cycles;
    struct th_core_model *core;
    struct th_unknown *unknown;
};

struct th_peak_gflops {
    struct th_number double_precision, single_precision;
    struct th_unknown *unknown;
};

struct th_bandwidth {
    const char *name;
    struct th_number gb_per_second, bytes, cores;
    struct th_unknown *unknown;
};

struct th_peak {
    const char *source, *reason, *kernel;
    struct th_number cores, measured_at;
    struct th_flag busy;
    struct th_peak_gflops *gflops;
    struct LIST_OF(struct th_bandwidth) reads;
    struct th_bandwidth *shared_memory;
    struct th_unknown *unknown;
};

/* ---- Regions ---- */

struct th_roofline {
    const char *precision, *verdict, *level, *level_from;
    struct th_number cores, largest_call_bytes, gb_per_second;
    struct th_unknown *unknown;
};

struct th_call_times {
    struct th_number min, p50, p90, p99, max;
    struct th_unknown *unknown;
};

enum { MAX_HISTOGRAM_BINS = 40 };

struct th_call_histogram {
    struct th_numbers edges_ns;
    struct th_wholes calls;
    struct th_unknown *unknown;
};

struct th_region_thread {
    const char *name;
    struct th_number pid, tid, merged, calls, open;
    struct th_figures counts, exclusive;
    struct th_unknown *unknown;
};

struct th_regions LIST_OF(struct th_region);

/* Also the regions' total, a BLAS routine's class of sizes, and a region of a benchmark or of one
 * run. Each of those has only some of the fields. */
struct th_region {
    const char *name, *parent;
    struct th_number from, to;
    struct th_number calls, open, share, inclusive_share;
    struct th_figures counts, exclusive, metrics;
    struct th_statistics_list statistics;
    struct th_comparisons comparison;
    struct th_call_times *call_ns;
    struct th_call_histogram *call_histogram;
    struct th_roofline *roofline;
    struct th_row_ranks *ranks;
    struct th_regions sizes;
    struct LIST_OF(struct th_region_thread) threads;
    struct th_unknown *unknown;
};

/* ---- Series and the timeline ---- */

struct th_series_column {
    const char *name;
    const char *unit, *reason, *note;
    struct th_numbers values, coverages;
    struct th_number coverage;
    bool under_translation;
    enum th_origin source;
    struct th_unknown *unknown;
};
struct th_series_columns LIST_OF(struct th_series_column);

struct th_series {
    const char *name;
    struct th_number start_unix_ns, dropped;
    struct th_numbers time_ns;
    struct th_series_columns counts, metrics;
    struct th_unknown *unknown;
};

struct th_timeline_label {
    const char *name;
    struct th_number size_from, size_to;
    struct th_unknown *unknown;
};

struct th_timeline_thread {
    const char *name;
    uint64_t tid;
    struct th_number merged, dropped;
    struct th_wholes label_index, start_ns, duration_ns, open_index;
    struct th_unknown *unknown;
};

struct th_timeline_process {
    const char *name;
    uint64_t pid;
    struct th_number limit;
    bool under_translation, end_unseen;
    struct LIST_OF(struct th_timeline_thread) threads;
    struct th_unknown *unknown;
};

struct th_timeline {
    struct th_number start_unix_ns;
    struct LIST_OF(struct th_timeline_label) labels;
    struct LIST_OF(struct th_timeline_process) processes;
    struct th_unknown *unknown;
};

/* ---- The profile ---- */

struct th_profile_module {
    const char *name, *path, *build_id;
    struct th_number samples, plain_samples;
    struct th_figures counts;
    struct th_unknown *unknown;
};

struct th_excerpt {
    uint64_t file_index, line;
    struct th_texts text;
    struct th_unknown *unknown;
};

struct th_instruction {
    uint64_t offset;
    const char *text;
    struct th_unknown *unknown;
};

struct th_profile_function {
    const char *name, *module;
    uint64_t samples;
    struct th_number plain_samples, inclusive_samples, module_index, address, file_index, line;
    struct th_number calls;
    const char *cause;
    struct th_figures counts, inclusive, metrics;
    struct th_roofline *roofline;
    struct th_wholes mix;
    struct LIST_OF(struct th_excerpt) source;
    struct LIST_OF(struct th_instruction) assembly;
    struct th_texts notes;
    struct th_row_ranks *ranks;
    struct th_unknown *unknown;
};

struct th_profile_line {
    uint64_t function_index, samples;
    struct th_number file_index, line, plain_samples, caller_index;
    const char *inlined;
    struct th_figures counts;
    struct th_unknown *unknown;
};

struct th_profile_address {
    uint64_t line_index, samples;
    struct th_number address, plain_samples;
    struct th_wholes values;
    struct th_unknown *unknown;
};

struct th_profile_call {
    struct th_number address_index;
    uint64_t function_index, calls;
    struct th_wholes values, nested;
    struct th_unknown *unknown;
};

struct th_profile_thread {
    const char *name;
    uint64_t pid, tid, samples;
    struct th_number rank, waiting_samples;
    struct th_figures counts;
    struct th_unknown *unknown;
};

struct th_sharer {
    const char *function, *file, *variable;
    struct th_number line, offset, data_address;
    struct th_unknown *unknown;
};

struct th_profile_sharing {
    uint64_t waits;
    struct th_sharer *waiter, *writer;
    struct th_unknown *unknown;
};

struct th_profile_variable {
    const char *name, *module;
    uint64_t samples;
    struct th_number address, bytes;
    struct th_unknown *unknown;
};

struct th_profile_stacks {
    struct th_numbers caller_index;
    struct th_wholes address_index, samples;
    struct th_unknown *unknown;
};

struct th_profile {
    const char *event, *unit, *attribution, *method, *note;
    enum th_origin source;
    uint64_t period, samples;
    struct th_number plain_samples, lost, throttled, cut_stacks;
    bool mostly_waited;
    struct th_texts events, toggles, operations, files;
    struct LIST_OF(struct th_profile_module) modules;
    struct LIST_OF(struct th_profile_function) functions;
    struct LIST_OF(struct th_profile_line) lines;
    struct LIST_OF(struct th_profile_address) addresses;
    struct LIST_OF(struct th_profile_variable) data;
    struct LIST_OF(struct th_profile_call) calls;
    struct LIST_OF(struct th_profile_thread) threads;
    struct LIST_OF(struct th_profile_sharing) sharing;
    struct th_profile_stacks *stacks;
    struct th_unknown *unknown;
};

/* ---- Why ---- */

struct th_finding {
    const char *kind, *text, *evidence, *remedy, *variable;
    struct th_number share, function_index, file_index, line;
    struct th_unknown *unknown;
};

struct th_why {
    const char *cause, *no_model, *no_samples;
    struct th_number cycles_per_sample;
    struct th_figures times;
    struct LIST_OF(struct th_finding) findings;
    struct th_unknown *unknown;
};

/* ---- Benchmarks ---- */

struct th_jvm_threads {
    const char *name;
    struct th_figures counts;
    struct th_unknown *unknown;
};

struct th_run {
    struct th_number round, calls, exit_status;
    const char *signal;
    struct th_figures counts;
    struct th_regions regions;
    struct LIST_OF(struct th_jvm_threads) jvm;
    struct th_unknown *unknown;
};
struct th_runs LIST_OF(struct th_run);

struct th_parameter {
    const char *name, *value;
};
struct th_parameters LIST_OF(struct th_parameter);

struct th_benchmark {
    struct th_texts command;
    const char *function, *label, *signal;
    struct th_parameters parameters;
    struct th_number exit_status;
    struct th_figures counts, metrics;
    struct th_statistics_list statistics;
    struct th_comparisons comparison;
    struct th_regions regions;
    struct th_runs runs;
    struct th_unknown *unknown;
};
struct th_benchmarks LIST_OF(struct th_benchmark);

struct th_conditions {
    struct th_wholes cpus, paused, already_stopped;
    struct th_texts paused_names;
    struct th_number pollute_bytes;
    struct th_flag cold, realtime, fresh_loader;
    struct th_unknown *unknown;
};

struct th_noise {
    struct th_number other_cpus, sibling_busy_share, steal_share;
    struct th_number migrations_per_run, preemptions_per_run;
    const char *governor;
    struct th_flag turbo;
    struct th_unknown *unknown;
};

/* ---- MPI jobs ---- */

struct th_job {
    struct th_number rank, size, started_at, ended_at;
    const char *launcher, *id;
    bool forked;
    struct th_unknown *unknown;
};

struct th_slowest_rank {
    uint64_t rank;
    const char *host, *by;
    struct th_spread *time_ns;
    struct th_unknown *unknown;
};

struct th_merged_rank {
    uint64_t rank;
    const char *host, *file;
    struct th_number wall_ns, regions_ns, exit_status;
    struct th_unknown *unknown;
};

struct th_missing_ranks {
    uint64_t from, to;
    struct th_unknown *unknown;
};

struct th_left_out_file {
    const char *file, *why, *reason;
    struct th_unknown *unknown;
};

struct th_job_ranks {
    uint64_t count;
    struct th_number hosts;
    struct th_spreads counts;
    struct th_slowest_rank *slowest;
    struct LIST_OF(struct th_merged_rank) each;
    struct LIST_OF(struct th_missing_ranks) missing;
    struct LIST_OF(struct th_left_out_file) left_out;
    struct th_unknown *unknown;
};

/* ---- The setup ---- */

struct th_repeatable {
    const char *cpu, *date;
    struct th_number version;
    struct th_texts fixed;
    struct th_flag threads;
    struct th_unknown *unknown;
};

struct th_run_setting {
    const char *name, *value;
    struct th_unknown *unknown;
};

struct th_loaded_module {
    const char *path, *build_id;
    struct th_unknown *unknown;
};

/* ---- The whole ---- */

/* Everything in it lives in its arena, but for texts that last for ever. */
struct th_result {
    struct th_arena arena;
    struct th_number tallyho;
    const char *version;
    struct th_machine *machine;
    struct th_job *job;
    struct th_texts command;
    struct th_number pid, exit_status;
    const char *signal;
    struct th_flag aslr;
    struct th_repeatable *repeatable;
    struct LIST_OF(struct th_run_setting) settings;
    struct LIST_OF(struct th_loaded_module) modules;
    bool interrupted;
    struct th_figures counts, metrics;
    struct th_statistics_list statistics;
    struct th_runs runs;
    struct th_cache_model *cache_model;
    struct th_regions regions;
    struct th_region *regions_total;
    struct th_peak *peak;
    struct th_overhead *probe_cost, *loop_cost;
    struct LIST_OF(struct th_series) series;
    struct th_timeline *timeline;
    struct th_profile *profile;
    struct th_why *why;
    struct th_benchmarks benchmarks;
    struct th_conditions *conditions;
    struct th_noise *noise;
    struct th_job_ranks *ranks;
    struct th_texts warnings;
    struct th_unknown *unknown;
};
