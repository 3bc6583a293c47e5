#include "result/fields.h"

#include <string.h>

// clang-format off
#define FIGURES(member, about) BY_NAME(member, th_figure_shape, 0, about)
#define STATISTICS(about) BY_NAME(statistics, statistics, 0, about)
#define ENDING \
    FIELD(exit_status, WHOLE, "The command's status, or 128 + N after signal N"), \
    FIELD(signal, 0, "That signal, such as SIGKILL")

/* ---- Figures ---- */

#define RECORD struct th_figure
const struct th_shape th_figure_shape = {SHAPE("figure", ONE_LINE, "A count or a metric",
    FIGURE_FIELDS(, NULL)),
    "\"if\": {\"properties\": {\"source\": {\"const\": \"unavailable\"}}}, "
    "\"then\": {\"properties\": {\"value\": {\"type\": \"null\"}}}, "
    "\"else\": {\"properties\": {\"value\": {\"type\": \"number\"}}}"};
#undef RECORD

#define RECORD struct th_statistics
static const struct th_shape statistics = {SHAPE("statistics", ONE_LINE, "Of one event, over its runs",
    FIELD(runs, REQUIRED),
    FIELD(min, REQUIRED, "The least run"),
    FIELD(q1, 0, "The lower quartile"),
    FIELD(q3, 0, "The upper quartile"),
    FIELD(max, REQUIRED, "The greatest run"),
    FIELD(mad, 0, "The median distance from the median"),
    FIELD(outliers, WHOLE,
          "Runs past a quartile by over 3 times q3 - q1, and by over 1% of the median"),
    FIELD(low, 0, "From six runs up, the low end of the median's 95% interval"),
    FIELD(high, 0, "Its high end"),
    FIELDS(histogram, 0, "If it varied, the runs in bins of equal width, from min to max"),
    FIELD(drift, 0,
          "The later half of the runs over the earlier, if they surely differ by over 3%"))};
#undef RECORD

#define RECORD struct th_comparison
const struct th_shape th_comparison_shape = {SHAPE("comparison", ONE_LINE,
    "New over old. Infinity, as for a rise from 0, is null.",
    FIELD(ratio, REQUIRED | NULLABLE, "From ranks, the Hodges-Lehmann estimate"),
    FIELD(low, NULLABLE, "With enough runs, the low end of the ratio's interval"),
    FIELD(high, NULLABLE, "Its high end"),
    FIELD(method, 0, "How the interval was found; see diff.md",
          "paired|unpaired|exact|range|poisson"),
    FIELD(confidence, UP_TO_1, "Of the interval"),
    FIELD(verdict, REQUIRED, "What the interval shows",
          "slower|faster|more|fewer|no difference shown|too few runs"))};
#undef RECORD

#define RECORD struct th_spread
static const struct th_shape spread = {SHAPE("spread", ONE_LINE,
    "One figure over ranks, with the unit and source of the figure of that name. An unavailable "
    "figure has none.",
    FIELD(sum, 0, "Absent for max-rss, peak-heap and percentiles"),
    FIELD(min, REQUIRED, "The least rank's"),
    FIELD(mean, REQUIRED, "The average"),
    FIELD(max, REQUIRED, "The greatest rank's"),
    FIELD(min_rank, WHOLE,
          "Absent if min is the 0 of ranks that declared no work or had no samples"),
    FIELD(max_rank, WHOLE, "The rank that has max"),
    FIELD(imbalance, REQUIRED, "The maximum over the mean, less 1"))};
#undef RECORD

#define RECORD struct th_row_ranks
static const struct th_shape row_ranks = {SHAPE("region_ranks", MANY_LINES,
    "A row's figures over the ranks that ran it",
    FIELD(count, REQUIRED, "How many ranks ran it"),
    ONE(calls, spread, 0),
    ONE(samples, spread, 0, "Of a profile's function"),
    BY_NAME(counts, spread, 0),
    BY_NAME(exclusive, spread, 0, "Without the regions inside it"),
    BY_NAME(call_ns, spread, 0, "By percentile of a call's time"))};
#undef RECORD

#define RECORD struct th_overhead
static const struct th_shape cost = {SHAPE("cost", MANY_LINES, "What measuring adds to the figures",
    FIGURES(counts, NULL),
    FIGURES(inside, "Of a probe, the part within the region"))};
#undef RECORD

/* ---- The machine ---- */

#define RECORD struct th_machine
const struct th_shape th_machine_shape = {SHAPE("machine", MANY_LINES,
    "A merged result has only the fields that its ranks share.",
    FIELD(cpu, 0, "Its name"),
    FIELD(core, 0, "Its design, if known"),
    FIELD(architecture, 0, "Such as x86_64"),
    FIELD(cpus, WHOLE, "Those online"),
    FIELD(pmu, 0, "Whether it has hardware counters"),
    FIELD(kernel, 0, "Linux's release"),
    FIELD(host, 0, "Its name"),
    FIELD(clock, 0, "What ticks are read from", "tsc|cntvct|system"),
    FIELD(clock_hz, WHOLE, "The rate of ticks"))};
#undef RECORD

#define RECORD struct th_model_level
static const struct th_shape cache = {SHAPE("cache", ONE_LINE, NULL,
    FIELD(bytes, REQUIRED | WHOLE, "Its size"),
    FIELD(ways, REQUIRED, "Its associativity"))};
static const struct th_shape tlb = {SHAPE("tlb", ONE_LINE, NULL,
    FIELD(entries, REQUIRED | WHOLE, "How many pages it maps"),
    FIELD(ways, REQUIRED, "Its associativity"))};
#undef RECORD

#define RECORD struct th_model_stalls
static const struct th_shape stalls = {SHAPE("stall_cycles", ONE_LINE,
    "What a modelled access waited, in results from before the core was modelled",
    FIELD(l2, 0, "If it goes to level 2"),
    FIELD(llc, 0, "If it goes to the last level"),
    FIELD(memory, 0, "If it goes to memory"),
    FIELD(page_walk, 0, "In addition, if it misses the TLB"))};
#undef RECORD

#define RECORD struct th_core_model
static const struct th_shape core = {SHAPE("core", MANY_LINES,
    "The modelled core, and what lies beyond it",
    FIELD(name, REQUIRED, "As --core takes it"),
    FIELD(measured, 0, "Whether the rest was measured on this machine"),
    FIELD(llc_bytes, WHOLE, "How much of the last level a program gets to keep"),
    FIELD(llc_latency, 0, "In cycles"),
    FIELD(memory_latency, 0, "In cycles"),
    FIELD(walk_latency, 0, "The cycles that a miss in the TLB adds, at the least"),
    FIELD(sharing_latency, 0, "In cycles, of a line that another core has written"),
    FIELD(llc_bytes_per_cycle, 0, "As one core reads in order"),
    FIELD(memory_bytes_per_cycle, 0, "As one core reads in order"))};
#undef RECORD

#define RECORD struct th_cache_model
const struct th_shape th_cache_model_shape = {SHAPE("cache_model", MANY_LINES,
    "The shape of the modelled caches",
    FIELD(geometry, REQUIRED, "As --cache-model takes it"),
    FIELD(line_bytes, WHOLE, "A cache line's size"),
    FIELD(page_bytes, WHOLE, "A page's size"),
    ONE(l1d, cache, 0),
    ONE(l1i, cache, 0),
    ONE(l2, cache, 0),
    ONE(llc, cache, 0),
    ONE(dtlb, tlb, 0),
    ONE(stall_cycles, stalls, 0),
    ONE(core, core, 0))};
#undef RECORD

#define RECORD struct th_peak_gflops
static const struct th_shape gflops = {SHAPE("gflops", ONE_LINE, "Billions of flops a second",
    NAMED("double", double_precision, REQUIRED, "In double precision"),
    NAMED("single", single_precision, REQUIRED, "In single precision"))};
#undef RECORD

#define RECORD struct th_bandwidth
static const struct th_shape bandwidth = {SHAPE("bandwidth", ONE_LINE, NULL,
    FIELD(cores, WHOLE, "How many read together, if more than one"),
    FIELD(gb_per_second, REQUIRED, "The rate of reading"),
    FIELD(bytes, WHOLE, "A cache's size"))};
#undef RECORD

#define RECORD struct th_peak
const struct th_shape th_peak_shape = {SHAPE("peak", MANY_LINES,
    "The machine's measured peak, if a region has flops",
    FIELD(source, REQUIRED, "It is measured if that was done for this result",
          "measured|cached|unavailable"),
    FIELD(reason, 0, "Why it is unavailable"),
    FIELD(cores, WHOLE, "Those that the process may use"),
    FIELD(kernel, 0, "The widest instruction set, unless another was a tenth faster",
          "sse2|avx|avx2-fma|avx512|neon"),
    ONE(gflops, gflops, 0, "For one core"),
    BY_NAME(reads, bandwidth, 0, "For one core, from l1d, l2, llc and memory"),
    ONE(shared_memory, bandwidth, 0, "For several cores that read memory together"),
    FIELD(measured_at, WHOLE, "Seconds since 1970"),
    FIELD(busy, 0, "The machine had other work"))};
#undef RECORD

/* ---- Regions ---- */

#define RECORD struct th_roofline
static const struct th_shape roofline = {SHAPE("roofline", ONE_LINE,
    "How a row stands against the peak",
    FIELD(precision, 0, "Of its flops", "double|single|mixed|unknown"),
    FIELD(cores, 0, "What one core's peak was multiplied by"),
    FIELD(verdict, 0, "Which roof limits it, if it has bytes",
          "compute-bound|memory-bound|undecided"),
    FIELD(level, 0, "Whose bandwidth the verdict uses", "l1d|l2|llc|memory"),
    FIELD(level_from, 0, "What chose the level: its largest call, its data rate, that its bytes "
          "were counted at level 1, or the model's traffic", "size|rate|counted|traffic"),
    FIELD(largest_call_bytes, WHOLE, "The most bytes of one call"),
    FIELD(gb_per_second, 0, "That level's bandwidth"))};
#undef RECORD

#define RECORD struct th_call_times
static const struct th_shape call_times = {SHAPE("call_times", ONE_LINE,
    "Of finished calls. A merged result has only min and max.",
    FIELD(min, 0, "The shortest"),
    FIELD(p50, 0, "The median"),
    FIELD(p90, 0, "The 90th percentile"),
    FIELD(p99, 0, "The 99th percentile"),
    FIELD(max, 0, "The longest"))};
#undef RECORD

#define RECORD struct th_call_histogram
static const struct th_shape call_histogram = {SHAPE("call_histogram", ONE_LINE,
    "The times of a region's calls, from 10 finished ones",
    FIELDS(edges_ns, REQUIRED, "One more than there are bins"),
    FIELDS(calls, REQUIRED, "For each bin"))};
#undef RECORD

#define CALLS(rules) \
    FIELD(calls, rules, "Calls begun"), \
    FIELD(open, 0, "Those that have not ended")
#define BOTH_COUNTS \
    FIGURES(counts, "With the regions inside it"), \
    FIGURES(exclusive, "Without them")

#define RECORD struct th_region_thread
static const struct th_shape region_thread = {SHAPE("region_thread", MANY_LINES,
    "A region on one thread",
    FIELD(pid, WHOLE),
    FIELD(tid, WHOLE, "The thread's id"),
    FIELD(name, 0),
    FIELD(merged, WHOLE, "How many threads share this entry, if several"),
    CALLS(0),
    BOTH_COUNTS)};
#undef RECORD

#define RECORD struct th_region
#define REGION_FIGURES \
    FIELD(share, 0, "Exclusive time as a part of the total, from 0 to 1"), \
    FIELD(inclusive_share, 0, "Inclusive time as a part of the total"), \
    BOTH_COUNTS, \
    FIGURES(metrics, "From the counts. With a peak, also percent-of-peak, the peak-gflops that " \
            "it is of, and the ridge, whose note is the verdict in words."), \
    ONE(roofline, roofline, 0), \
    ONE(ranks, row_ranks, 0)

static const struct th_shape size_class = {SHAPE("size_class", MANY_LINES,
    "A BLAS routine's calls of some sizes",
    FIELD(from, REQUIRED | WHOLE, "The least size; see blas.md"),
    FIELD(to, REQUIRED | WHOLE, "The greatest"),
    CALLS(REQUIRED),
    REGION_FIGURES,
    ONE(call_ns, call_times, 0))};

const struct th_shape th_region_shape = {SHAPE("region", MANY_LINES, "A region, or a BLAS routine",
    FIELD(name, REQUIRED),
    FIELD(parent, 0, "The region that it always ran directly inside"),
    CALLS(REQUIRED),
    REGION_FIGURES,
    STATISTICS("With stat -r: by event, over the native runs"),
    ONE(call_ns, call_times, 0),
    ONE(call_histogram, call_histogram, 0),
    MANY(sizes, size_class, 0, "For a BLAS routine"),
    MANY(threads, region_thread, 0, "Its figures on each thread"))};

static const struct th_shape regions_total = {SHAPE("regions_total", MANY_LINES,
    "The sum of the regions' exclusive figures",
    CALLS(0),
    REGION_FIGURES)};

#define SUMMARY \
    FIGURES(counts, "Medians, which may be fractions, with the lowest coverage of their runs"), \
    FIGURES(metrics, "From the medians"), \
    STATISTICS("By event"), \
    BY_NAME(comparison, th_comparison_shape, 0, "By event, against the first benchmark")

static const struct th_shape benchmark_region = {SHAPE("benchmark_region", MANY_LINES,
    "From the runs that had it",
    FIELD(name, REQUIRED),
    FIELD(calls, REQUIRED),
    SUMMARY)};

static const struct th_shape run_region = {SHAPE("run_region", MANY_LINES, NULL,
    FIELD(name, REQUIRED),
    FIELD(calls, REQUIRED),
    FIGURES(counts, NULL))};
#undef RECORD

/* ---- Series and the timeline ---- */

#define RECORD struct th_series_column
static const struct th_shape column = {SHAPE("column", ONE_LINE, "A figure for each sample of a series",
    ORIGIN_FIELDS(, NULL),
    FIELDS(values, REQUIRED | NULLABLE, "Null where it is not known"),
    FIELDS(coverages, UP_TO_1, "For each sample, if any was scaled"))};
#undef RECORD

#define RECORD struct th_series
const struct th_shape th_series_shape = {SHAPE("series", MANY_LINES, "Differences over time",
    FIELD(name, REQUIRED, "It is interval for stat -I"),
    FIELD(start_unix_ns, WHOLE, "When it started, in nanoseconds since 1970"),
    FIELD(dropped, WHOLE, "Samples that did not fit"),
    FIELDS(time_ns, REQUIRED, "When each sample ended, from the start"),
    BY_NAME(counts, column, 0),
    BY_NAME(metrics, column, 0))};
#undef RECORD

#define RECORD struct th_timeline_label
static const struct th_shape timeline_label = {SHAPE("timeline_label", ONE_LINE,
    "A region, or one class of sizes of a BLAS routine",
    FIELD(name, REQUIRED),
    FIELD(size_from, WHOLE, "The class's least size"),
    FIELD(size_to, WHOLE, "Its greatest"))};
#undef RECORD

#define RECORD struct th_timeline_thread
static const struct th_shape timeline_thread = {SHAPE("timeline_thread", MANY_LINES,
    "Three lists have an entry for each call, in the order of their starts.",
    FIELD(tid, REQUIRED, "The thread's id"),
    FIELD(name, 0),
    FIELD(merged, WHOLE, "How many threads share this entry, if several"),
    FIELD(dropped, WHOLE, "Calls that are not in the lists"),
    FIELDS(label_index, REQUIRED, "A position in labels, from 0"),
    FIELDS(start_ns, REQUIRED, "From start_unix_ns"),
    FIELDS(duration_ns, REQUIRED, "An open call reaches to the end of the run"),
    FIELDS(open_index, 0, "The calls that had not ended"))};
#undef RECORD

#define RECORD struct th_timeline_process
static const struct th_shape timeline_process = {SHAPE("timeline_process", MANY_LINES, NULL,
    FIELD(pid, REQUIRED),
    FIELD(name, 0),
    FIELD(limit, WHOLE, "The calls that each thread could log"),
    FIELD(under_translation, 0),
    FIELD(end_unseen, 0, "It was not seen to end, so its open calls stop at its last probe"),
    MANY(threads, timeline_thread, REQUIRED, "The log of each"))};
#undef RECORD

#define RECORD struct th_timeline
static const struct th_shape timeline = {SHAPE("timeline", MANY_LINES,
    "Each call of a region, on its thread",
    FIELD(start_unix_ns, WHOLE, "When the first call began"),
    MANY(labels, timeline_label, REQUIRED, "What was called"),
    MANY(processes, timeline_process, REQUIRED, "An exec starts another, with the same pid"))};
#undef RECORD

/* ---- The profile ---- */

#define SAMPLES(rules) \
    FIELD(samples, rules), \
    FIELD(plain_samples, WHOLE, "Plain samples, when they were taken beside precise ones")
#define OWN_COUNTS \
    FIGURES(counts, "In an exact profile, its own count of each event; from why, also its cycles")
#define CAUSE \
    FIELD(cause, 0, "From why: the largest cause of its modelled cycles, or unexplained if those " \
          "are under half of the measured ones", \
          "work|dependency|units|divider|l2|llc|memory|tlb|sharing|branch|fetch|unexplained")

#define RECORD struct th_profile_module
static const struct th_shape module = {SHAPE("profile_module", ONE_LINE, "A program or library",
    FIELD(name, 0, "The base name"),
    FIELD(path, 0, "Its file"),
    FIELD(build_id, 0, "The ELF file's, in hexadecimal"),
    SAMPLES(WHOLE),
    OWN_COUNTS)};
#undef RECORD

#define RECORD struct th_excerpt
static const struct th_shape excerpt = {SHAPE("excerpt", ONE_LINE,
    "Lines of a source file, which must be regular text of at most 32 MiB",
    FIELD(file_index, REQUIRED, "In files"),
    FIELD(line, REQUIRED, "The number of the first"),
    FIELDS(text, REQUIRED, "Each is cut after 200 characters. Tabs stop every 8 columns, and bytes "
          "that are not UTF-8 are read as Latin-1."))};
#undef RECORD

#define RECORD struct th_instruction
static const struct th_shape instruction = {SHAPE("instruction", ONE_LINE, NULL,
    FIELD(offset, REQUIRED, "In its function"),
    FIELD(text, REQUIRED, "Its assembly"))};
#undef RECORD

#define RECORD struct th_profile_function
const struct th_shape th_profile_function_shape = {SHAPE("profile_function", ONE_LINE,
    "Its samples include what was inlined into it.",
    FIELD(name, REQUIRED,
          "Without a symbol, module+0xaddress. Two functions of one name are two rows."),
    FIELD(module, 0, "The base name"),
    SAMPLES(REQUIRED),
    FIELD(inclusive_samples, WHOLE,
          "With -g, those with it anywhere on the stack; recursion counts once"),
    FIELD(calls, WHOLE, "In an exact profile, how often it was called"),
    OWN_COUNTS,
    FIGURES(inclusive, "The same with all that it called; recursion counts once"),
    CAUSE,
    FIGURES(metrics, "From why: ipc, model-ratio, and those of the roofline; see why.md"),
    ONE(roofline, roofline, 0, "From why, if it is hot and does flops"),
    FIELDS(mix, 0, "In an exact profile, its own instructions of each of the operations"),
    FIELD(module_index, WHOLE, "In modules"),
    FIELD(address, ADDRESS, "Its start"),
    FIELD(file_index, WHOLE, "In files"),
    FIELD(line, WHOLE, "Of its start"),
    MANY(source, excerpt, 0, "They reach 4 lines around its start and each sampled line"),
    MANY(assembly, instruction, 0,
         "Of a function larger than 1 MiB, only the sampled instructions"),
    FIELDS(notes, 0, "Why source or assembly is missing or in doubt"),
    ONE(ranks, row_ranks, 0))};
#undef RECORD

#define RECORD struct th_profile_line
static const struct th_shape line = {SHAPE("profile_line", ONE_LINE, NULL,
    FIELD(function_index, REQUIRED, "The function that holds the code"),
    FIELD(file_index, WHOLE, "In files"),
    FIELD(line, WHOLE, "Its number, if known"),
    SAMPLES(REQUIRED),
    OWN_COUNTS,
    FIELD(inlined, 0, "The name of the inlined function"),
    FIELD(caller_index, WHOLE, "The row in lines that it was inlined at"))};
#undef RECORD

#define RECORD struct th_profile_address
static const struct th_shape address = {SHAPE("profile_address", ONE_LINE, NULL,
    FIELD(address, REQUIRED | ADDRESS, "In a stack, a caller's is the last byte of its call"),
    FIELD(line_index, REQUIRED, "In lines"),
    SAMPLES(REQUIRED),
    FIELDS(values, 0, "In an exact profile, its count of each of the events"))};
#undef RECORD

#define RECORD struct th_profile_call
static const struct th_shape call = {SHAPE("profile_call", ONE_LINE,
    "The calls of one function from one instruction, tail calls included",
    FIELD(address_index, WHOLE,
          "In addresses. Absent where a thread, coroutine or signal handler starts."),
    FIELD(function_index, REQUIRED, "The callee"),
    FIELD(calls, REQUIRED, "It is 0 for a function that was only jumped into"),
    FIELDS(values, REQUIRED,
           "The count of each of the events within those calls. A call within another between the "
           "same two functions adds nothing."),
    FIELDS(nested, 0,
           "The part of the values that is within an outer call of the callee, if any is"))};
#undef RECORD

#define RECORD struct th_sharer
static const struct th_shape sharer = {SHAPE("sharer", ONE_LINE,
    "An instruction that uses a shared line, and its data",
    FIELD(function, 0),
    FIELD(file, 0, "Its source file"),
    FIELD(line, WHOLE),
    FIELD(variable, 0, "Absent for the heap and for stacks"),
    FIELD(offset, WHOLE, "In bytes, from the start of that variable"),
    FIELD(data_address, WHOLE | ADDRESS, "For a variable, as objdump shows it"))};
#undef RECORD

#define RECORD struct th_profile_sharing
static const struct th_shape sharing = {SHAPE("profile_sharing", MANY_LINES,
    "One thread waits for a cache line that another keeps writing. Where the addresses differ, the "
    "sharing is false.",
    FIELD(waits, REQUIRED, "That the model saw, which only ranks the rows"),
    ONE(waiter, sharer, REQUIRED),
    ONE(writer, sharer, REQUIRED))};
#undef RECORD

#define RECORD struct th_profile_thread
static const struct th_shape profile_thread = {SHAPE("profile_thread", ONE_LINE,
    "A thread that calls exec has a row for each program.",
    FIELD(name, 0),
    FIELD(rank, WHOLE, "In a merged result"),
    FIELD(pid, REQUIRED),
    FIELD(tid, REQUIRED, "The thread's id"),
    FIELD(samples, REQUIRED),
    FIELD(waiting_samples, WHOLE, "Of wall-time: those of its samples in which it was off the CPU"),
    OWN_COUNTS)};
#undef RECORD

#define RECORD struct th_profile_variable
static const struct th_shape variable = {SHAPE("profile_data", ONE_LINE,
    "A variable, the heap blocks from one line, or else the rest of a file or mapping",
    FIELD(name, REQUIRED),
    FIELD(module, 0),
    FIELD(samples, REQUIRED),
    FIELD(address, ADDRESS),
    FIELD(bytes, WHOLE, "A variable's size"))};
#undef RECORD

#define RECORD struct th_profile_stacks
static const struct th_shape stacks = {SHAPE("profile_stacks", MANY_LINES,
    "With -g: a tree, as three lists with an entry for each node",
    FIELDS(caller_index, REQUIRED | WHOLE | NULLABLE, "An earlier node, or null"),
    FIELDS(address_index, REQUIRED, "In addresses"),
    FIELDS(samples, REQUIRED, "Those that ended there"))};
#undef RECORD

#define RECORD struct th_profile
const struct th_shape th_profile_shape = {SHAPE("profile", MANY_LINES,
    "Samples of one event. A field that ends in _index is a position in another list, from 0.",
    FIELD(event, REQUIRED),
    FIELDS(events, 0, "Only an exact profile has these. Its samples are counts of the first."),
    FIELDS(toggles, 0, "The patterns of the functions that it was counted inside"),
    FIELDS(operations, 0, "The kinds of instruction that ran"),
    FIELD(source, 0),
    FIELD(unit, 0),
    FIELD(period, REQUIRED, "How much of the event one sample stands for"),
    FIELD(attribution, 0, "How near an address is to the cause; see profile.md",
          "plain|precise|exact"),
    FIELD(method, 0, "How it was done, in words"),
    FIELD(note, 0),
    SAMPLES(REQUIRED),
    FIELD(lost, WHOLE, "Samples that were taken but are in no list"),
    FIELD(throttled, WHOLE, "How many times the kernel held sampling back"),
    FIELD(cut_stacks, WHOLE, "Samples whose outer frames are missing"),
    FIELD(mostly_waited, 0, "The program waited for most of the run. Time queued for a CPU is not waiting"),
    MANY(modules, module, 0),
    MANY(functions, th_profile_function_shape, 0),
    FIELDS(files, 0, "The paths of source files"),
    MANY(lines, line, 0),
    MANY(addresses, address, 0),
    MANY(calls, call, 0),
    MANY(threads, profile_thread, 0),
    MANY(sharing, sharing, 0),
    MANY(data, variable, 0),
    ONE(stacks, stacks, 0))};
#undef RECORD

/* ---- Why ---- */

#define RECORD struct th_finding
static const struct th_shape why_finding = {SHAPE("finding", MANY_LINES, "What some of the time went to",
    FIELD(kind, REQUIRED, "See why.md",
          "chain|divider|branch|latency|memory|bandwidth|stride|tlb|sharing|fetch|scalar|units|"
          "work|allocator|loader|kernel|waiting|unexplained"),
    FIELD(share, REQUIRED | UP_TO_1, "Of the time in the program, in the kernel and waiting"),
    FIELD(function_index, WHOLE, "In the profile's functions"),
    FIELD(file_index, WHOLE, "In the profile's files"),
    FIELD(line, WHOLE, "The first of those that have the most"),
    FIELD(variable, 0, "The one that threads share"),
    FIELD(text, REQUIRED, "The finding, in words"),
    FIELD(evidence, 0, "The figures that it rests on"),
    FIELD(remedy, 0, "What usually helps"))};
#undef RECORD

#define RECORD struct th_why
static const struct th_shape why = {SHAPE("why", MANY_LINES,
    "What tallyho why adds. The counts and the profile have the figures of both its runs.",
    CAUSE,
    FIELD(no_model, 0, "Why there is only the measured half"),
    FIELD(no_samples, 0, "Why no function's cycles are measured"),
    FIELD(cycles_per_sample, WHOLE, "Measured cycles of a function or line are a multiple of this"),
    FIGURES(times, "Of the native run: program, kernel, waiting, and queued for a CPU"),
    MANY(findings, why_finding, 0, "From the most important down"))};
#undef RECORD

/* ---- Benchmarks ---- */

#define RECORD struct th_jvm_threads
static const struct th_shape jvm_threads = {SHAPE("jvm_threads", MANY_LINES,
    "A group of the JVM's own threads",
    FIELD(name, REQUIRED, NULL, "compiler|collector|other"),
    FIGURES(counts, NULL))};
#undef RECORD

#define RECORD struct th_run
const struct th_shape th_run_shape = {SHAPE("run", MANY_LINES,
    "The figures of one round, which may lack some events. A function's are for one call.",
    FIELD(round, WHOLE, "Pairs it with other benchmarks' runs"),
    FIELD(calls, WHOLE, "In a function's batch"),
    FIGURES(counts, NULL),
    ENDING,
    MANY(regions, run_region, 0),
    MANY(jvm, jvm_threads, 0, "Under tallyho java"))};
#undef RECORD

#define RECORD struct th_benchmark
const struct th_shape th_benchmark_shape = {SHAPE("benchmark", MANY_LINES,
    "A command or function that ran many times",
    FIELDS(command, 0),
    FIELD(function, 0, "A function's name, in place of a command"),
    FIELD(label, 0, "The user's name for it"),
    {"parameters", offsetof(RECORD, parameters), HOLDS_MAP, TYPE_TEXT,
     .about = "A sweep's values, by name"},
    SUMMARY,
    ENDING,
    MANY(regions, benchmark_region, 0),
    MANY(runs, th_run_shape, 0))};
#undef RECORD

#define RECORD struct th_conditions
const struct th_shape th_conditions_shape = {SHAPE("conditions", ONE_LINE,
    "What the benchmarks ran under",
    FIELDS(cpus, 0, "Those pinned to"),
    FIELD(cold, 0, "The caches were flushed before each run"),
    FIELD(pollute_bytes, WHOLE, "Other data that was read before each run"),
    FIELD(realtime, 0, "The runs had real-time priority"),
    FIELDS(paused, 0, "Process ids"),
    FIELDS(paused_names, 0, "Their names, in the same order"),
    FIELDS(already_stopped, 0, "Those of them that were stopped before"),
    FIELD(fresh_loader, 0, "Each Java run had a new class loader"))};
#undef RECORD

#define RECORD struct th_noise
static const struct th_shape noise = {SHAPE("noise", MANY_LINES, "What disturbed the runs",
    FIELD(other_cpus, 0, "CPUs kept busy by other processes"),
    FIELD(sibling_busy_share, 0, "How busy the other hyperthreads of their cores were"),
    FIELD(steal_share, 0, "Time that the hypervisor gave to other guests"),
    FIELD(migrations_per_run, 0, "Moves to another CPU"),
    FIELD(preemptions_per_run, 0, "Involuntary context switches"),
    FIELD(governor, 0, "Of the CPUs' frequency"),
    FIELD(turbo, 0, "Whether the CPUs may boost their clocks"))};
#undef RECORD

/* ---- MPI jobs ---- */

#define RECORD struct th_job
static const struct th_shape job = {SHAPE("job", MANY_LINES, "The MPI job. A merged result has no rank.",
    FIELD(rank, WHOLE, "From 0"),
    FIELD(size, WHOLE, "How many ranks it has, if known"),
    FIELD(launcher, 0, "Whose variables gave the rank", "open-mpi|pmi|pmix|alps|flux|pals|slurm"),
    FIELD(id, 0, "The launcher's name for the job"),
    FIELD(started_at, WHOLE, "When the process started, in seconds since 1970"),
    FIELD(ended_at, WHOLE, "When the result was made, in seconds since 1970"),
    FIELD(forked, 0, "The process is a forked child of the rank"))};
#undef RECORD

#define RECORD struct th_slowest_rank
static const struct th_shape slowest_rank = {SHAPE("slowest_rank", MANY_LINES, NULL,
    FIELD(rank, REQUIRED),
    FIELD(host, 0, "Where it ran"),
    FIELD(by, REQUIRED, "Which time it is the slowest by", "regions|wall-time"),
    ONE(time_ns, spread, REQUIRED, "That time, over the ranks"))};
#undef RECORD

#define RECORD struct th_merged_rank
static const struct th_shape merged_rank = {SHAPE("rank", ONE_LINE, NULL,
    FIELD(rank, REQUIRED),
    FIELD(host, 0, "Where it ran"),
    FIELD(file, 0, "Its result"),
    FIELD(wall_ns, 0, "Its wall-time"),
    FIELD(regions_ns, 0, "Its time in regions"),
    FIELD(exit_status, WHOLE, "If it is not 0"))};
#undef RECORD

#define RECORD struct th_missing_ranks
static const struct th_shape missing_ranks = {SHAPE("missing_ranks", ONE_LINE,
    "A run of ranks with no result",
    FIELD(from, REQUIRED, "The first"),
    FIELD(to, REQUIRED, "The last"))};
#undef RECORD

#define RECORD struct th_left_out_file
static const struct th_shape left_out_file = {SHAPE("left_out_file", ONE_LINE, NULL,
    FIELD(file, REQUIRED, "Its path"),
    FIELD(why, REQUIRED, "The kind of cause", "damaged|repeated|other-job|not-a-rank"),
    FIELD(reason, 0, "The cause, in words"))};
#undef RECORD

#define RECORD struct th_job_ranks
static const struct th_shape job_ranks = {SHAPE("job_ranks", MANY_LINES, "The ranks that were merged",
    FIELD(count, REQUIRED, "How many"),
    FIELD(hosts, WHOLE, "From how many hosts"),
    BY_NAME(counts, spread, 0),
    ONE(slowest, slowest_rank, 0),
    MANY(each, merged_rank, 0, "In order of rank"),
    MANY(missing, missing_ranks, 0, "Ranks that the sums lack"),
    MANY(left_out, left_out_file, 0, "Files that were not merged"))};
#undef RECORD

/* ---- The setup ---- */

#define RECORD struct th_repeatable
static const struct th_shape repeatable = {SHAPE("repeatable", ONE_LINE,
    "The fixed machine of a run with --repeatable",
    FIELD(cpu, REQUIRED, "Its level, such as x86-64-v3"),
    FIELD(version, REQUIRED | WHOLE, "Rises when a release changes what programs see"),
    FIELDS(fixed, 0, "Of cpu, memory, randomness, environment, clocks, models and addresses"),
    FIELD(date, 0, "From --date"),
    FIELD(threads, 0, "Whether a program started threads, whose timing may move its counts"))};
#undef RECORD

#define RECORD struct th_run_setting
static const struct th_shape run_setting = {SHAPE("setting", ONE_LINE,
    "A variable, limit or stream that may move counts",
    FIELD(name, REQUIRED, "Such as GLIBC_TUNABLES"),
    FIELD(value, REQUIRED, "Or the length and checksum of one that --env passed on by name"))};
#undef RECORD

#define RECORD struct th_loaded_module
static const struct th_shape loaded_module = {SHAPE("loaded_module", ONE_LINE,
    "A program or library",
    FIELD(path, REQUIRED, "Its file"),
    FIELD(build_id, 0, "In hexadecimal"))};
#undef RECORD

/* ---- The whole ---- */

#define RECORD struct th_result
const struct th_shape th_result_shape = {SHAPE("tallyho result", MANY_LINES,
    "Format version 1. Later releases may add fields, so unknown ones are allowed. results.md has "
    "the details.",
    FIELD(tallyho, REQUIRED | WHOLE, "The format version"),
    FIELD(version, 0, "The release that wrote it"),
    ONE(machine, th_machine_shape, 0),
    ONE(job, job, 0),
    FIELDS(command, 0, "The command's words"),
    FIELD(pid, WHOLE, "With -p, and in a result that a program wrote itself"),
    ENDING,
    FIELD(aslr, 0, "Whether address randomisation was left on"),
    ONE(repeatable, repeatable, 0),
    MANY(settings, run_setting, 0, "Those that the command ran with"),
    MANY(modules, loaded_module, 0, "Under translation: those that the command loaded"),
    FIELD(interrupted, 0, "A signal cut the benchmarks or stat -r short"),
    FIGURES(counts,
            "By event, for all threads and descendants. With stat -r: the medians, rounded."),
    FIGURES(metrics, "From the counts"),
    STATISTICS("With stat -r: by event, over the native runs"),
    MANY(runs, th_run_shape, 0, "With stat -r: the native runs"),
    ONE(cache_model, th_cache_model_shape, 0),
    MANY(regions, th_region_shape, 0, "By falling inclusive time"),
    ONE(regions_total, regions_total, 0),
    ONE(peak, th_peak_shape, 0),
    ONE(probe_cost, cost, 0, "One begin and end"),
    MANY(series, th_series_shape, 0),
    ONE(timeline, timeline, 0),
    ONE(why, why, 0),
    ONE(profile, th_profile_shape, 0),
    MANY(benchmarks, th_benchmark_shape, 0),
    ONE(conditions, th_conditions_shape, 0),
    ONE(noise, noise, 0),
    ONE(loop_cost, cost, 0, "An empty function, in a benchmark of functions"),
    ONE(ranks, job_ranks, 0),
    FIELDS(warnings, 0)),
    "\"allOf\": [{\"properties\": {\"tallyho\": {\"const\": 1}}}]"};
#undef RECORD
// clang-format on

/* ---- Walking a record ---- */

static const size_t value_bytes[] = {
    [TYPE_TEXT] = sizeof(const char *),       [TYPE_WHOLE] = sizeof(uint64_t),
    [TYPE_NUMBER] = sizeof(struct th_number), [TYPE_BOOL] = sizeof(bool),
    [TYPE_FLAG] = sizeof(struct th_flag),     [TYPE_SOURCE] = sizeof(enum th_origin)};

size_t th_item_bytes(const struct th_field *field) {
    if (field->type == TYPE_RECORD)
        return field->shape->bytes;
    return value_bytes[field->type] + (field->container == HOLDS_MAP ? sizeof(const char *) : 0);
}

bool th_field_is_present(const void *record, const struct th_field *field) {
    const void *member = th_member(record, field);
    if (field->container != HOLDS_ONE)
        return ((const struct th_any_list *)member)->at;
    switch (field->type) {
    case TYPE_WHOLE:
        return true;
    case TYPE_NUMBER:
        return field->rules & NULLABLE ? th_is_present(*(const struct th_number *)member)
                                       : th_is_known(*(const struct th_number *)member);
    case TYPE_BOOL:
        return *(const bool *)member;
    case TYPE_FLAG:
        return ((const struct th_flag *)member)->is_set;
    case TYPE_SOURCE:
        return *(const enum th_origin *)member != ORIGIN_NONE;
    default:
        return *(void *const *)member;
    }
}

static void copy_fields(struct th_arena *arena, const struct th_shape *shape, void *to,
                        const void *from);

static void copy_value(struct th_arena *arena, const struct th_field *field, void *to,
                       const void *from) {
    if (field->type == TYPE_RECORD)
        copy_fields(arena, field->shape, to, from);
    else if (field->type == TYPE_TEXT)
        *(const char **)to = th_text(arena, *(const char *const *)from);
    else
        memcpy(to, from, value_bytes[field->type]);
}

static void copy_list(struct th_arena *arena, const struct th_field *field, struct th_any_list *to,
                      const struct th_any_list *from) {
    size_t bytes = th_item_bytes(field);
    if (!from->at || !th_list_reserve(arena, to, bytes, from->count))
        return;
    for (size_t i = 0; i < from->count; i++) {
        const void *item = (const char *)from->at + i * bytes;
        void *copy = th_list_add(arena, to, bytes);
        if (field->container == HOLDS_MAP)
            *(const char **)copy = th_text(arena, *(const char *const *)item);
        copy_value(arena, field, th_item_value(copy, field), th_item_value(item, field));
    }
}

static void copy_fields(struct th_arena *arena, const struct th_shape *shape, void *to,
                        const void *from) {
    for (const struct th_field *field = shape->fields; field->key; field++) {
        void *copy = th_member(to, field), *member = th_member(from, field);
        if (field->container != HOLDS_ONE)
            copy_list(arena, field, copy, member);
        else if (field->type == TYPE_RECORD)
            *(void **)copy = th_record_copy(arena, field->shape, *(void **)member);
        else
            copy_value(arena, field, copy, member);
    }
    struct th_unknown **link = th_unknown_of(to, shape);
    for (const struct th_unknown *member = *th_unknown_of(from, shape);
         member && TH_NEW(arena, *link); member = member->next, link = &(*link)->next)
        (*link)->json = th_text(arena, member->json);
}

void *th_record_copy(struct th_arena *arena, const struct th_shape *shape, const void *record) {
    void *copy = record ? th_arena_take(arena, shape->bytes) : NULL;
    if (copy)
        copy_fields(arena, shape, copy, record);
    return copy;
}
