/* Every figure in the evidence is a count, or a ratio of two. A more specific claim is made only
 * where a count bears it out. */
#include "why/wording.h"

#include "base/shortage.h"
#include "base/text.h"
#include "profile/names.h"
#include "result/result.h"

#include <fnmatch.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

static const struct {
    enum th_cause first, last, also;
    const char *kind, *claim, *remedy;
} topics[TOPICS] = {
    [TOPIC_WORK] = {CAUSE_WORK, CAUSE_WORK, CAUSE_UNITS, "work",
                    "are plain work, in which the core is kept busy",
                    "Only fewer instructions help: a better algorithm, work moved out of the loop, "
                    "vector instructions, or more optimisation by the compiler."},
    [TOPIC_CHAIN] = {CAUSE_DEPENDENCY, CAUSE_DEPENDENCY, CAUSES, "chain",
                     "wait for the results of earlier instructions",
                     "Give the core independent work, by handling several items in each turn of "
                     "the loop; or shorten the chain."},
    [TOPIC_DIVIDER] = {CAUSE_DIVIDER, CAUSE_DIVIDER, CAUSES, "divider",
                       "wait for divisions or square roots",
                       "Where a divisor repeats, divide once and multiply by the reciprocal. Else "
                       "divide several numbers at once with vectors, or in single precision."},
    [TOPIC_DATA] = {CAUSE_L2, CAUSE_MEMORY, CAUSES, "memory",
                    "wait for data that missed the caches",
                    "Make the data smaller, keep what is used together side by side, and visit it "
                    "in the order in which it lies."},
    [TOPIC_TLB] = {CAUSE_TLB, CAUSE_TLB, CAUSES, "tlb", "wait for address translation",
                   "Touch fewer pages at a time, or ask for huge pages with "
                   "madvise(MADV_HUGEPAGE) or GLIBC_TUNABLES=glibc.malloc.hugetlb=1."},
    [TOPIC_SHARING] = {CAUSE_SHARING, CAUSE_SHARING, CAUSES, "sharing",
                       "wait for a cache line that another thread writes",
                       "Put each thread's data on a 64-byte line of its own, as with alignas(64); "
                       "or have each add up in a local variable, and write once."},
    [TOPIC_BRANCH] = {CAUSE_BRANCH, CAUSE_BRANCH, CAUSES, "branch",
                      "are lost to mispredicted branches",
                      "Sort or group the data so that the branch goes one way for long; or compute "
                      "both sides and select, with a conditional move, a mask or a table."},
    [TOPIC_FETCH] = {CAUSE_FETCH, CAUSE_FETCH, CAUSES, "fetch",
                     "wait for instructions to be fetched",
                     "Make the hot code smaller and straighter, with fewer taken jumps and calls; "
                     "profile-guided optimisation does that."}};

static bool is_of_topic(enum th_cause cause, enum th_topic topic) {
    return (cause >= topics[topic].first && cause <= topics[topic].last) ||
           cause == topics[topic].also;
}

double th_topic_cycles(const struct th_split *split, enum th_topic topic) {
    double cycles = 0;
    for (enum th_cause cause = 0; cause < CAUSES; cause++)
        cycles += is_of_topic(cause, topic) ? split->of[cause] : 0;
    return cycles;
}

struct th_wording th_word_topic(enum th_topic topic) {
    return (struct th_wording){topics[topic].kind, topics[topic].claim,
                               .remedy = topics[topic].remedy};
}

/* ---- One function ---- */

struct writer {
    struct th_result *result;
    struct th_arena *arena;
    const struct th_profile_data *data;
    const struct th_function_row *function;
    struct th_split split;
    enum th_topic topic;
    struct th_measure measure; /* of the topic */
    struct th_wording words;
};

static double count_of(const struct writer *writer, const char *event) {
    return th_real_in(writer->function->record->counts, event);
}

static const char *rounded(const struct writer *writer, double amount) {
    return th_rounded(writer->arena, amount, NULL);
}

static const char *instruction_at(const struct writer *writer,
                                  const struct th_address_row *address) {
    return (address ? th_profile_instruction(writer->data, address) : NULL) ?: "";
}

static void add_evidence(struct writer *writer, const char *sentence) {
    const char *before = writer->words.evidence;
    writer->words.evidence =
        before ? th_format(writer->arena, "%s %s", before, sentence) : sentence;
}

#define EVIDENCE(writer, ...) add_evidence(writer, th_format((writer)->arena, __VA_ARGS__))

static bool matches_any(const char *text, const char *patterns) {
    for (char pattern[32]; *patterns; patterns += strspn(patterns, "|")) {
        size_t length = strcspn(patterns, "|");
        snprintf(pattern, sizeof pattern, "%.*s", (int)length, patterns);
        if (fnmatch(pattern, text, 0) == 0)
            return true;
        patterns += length;
    }
    return false;
}

/* Whether the wait can be the instruction's own, and not just that of a result which it needs. */
static bool can_cause(const struct writer *writer, const struct th_address_row *address) {
    switch (writer->topic) {
    case TOPIC_DIVIDER:
        return matches_any(instruction_at(writer, address), "div*|?div*|fidiv*|sqrt*|[vf]sqrt*");
    case TOPIC_DATA:
    case TOPIC_TLB:
    case TOPIC_SHARING:
        return th_count_at(writer->data, address, "load-bytes") > 0 ||
               th_count_at(writer->data, address, "store-bytes") > 0 ||
               th_count_at(writer->data, address, "line-fills") > 0;
    default:
        return true;
    }
}

struct suspect {
    const struct th_address_row *address;
    double cycles, runs;
};

/* Of those that come shortly before the waiter, and run about as often, the one that waits most. */
static const struct suspect *culprit_of(const struct writer *writer,
                                        const struct th_address_row *waiter,
                                        const struct suspect *suspects, size_t count) {
    enum { NEAR_BYTES = 128 };
    const struct suspect *most = NULL;
    double runs = th_count_at(writer->data, waiter, "instructions");
    for (const struct suspect *suspect = suspects; suspect < suspects + count; suspect++)
        if (waiter->address - suspect->address->address <= NEAR_BYTES &&
            2 * suspect->runs >= runs && (!most || suspect->cycles > most->cycles))
            most = suspect;
    return most;
}

/* The model charges a wait to whatever holds up retirement, which is often the user of a quotient
 * or of loaded data. This gives those cycles back to the division or the load. */
static void move_to_causes(struct writer *writer) {
    const struct th_profile_data *data = writer->data;
    struct th_arena scratch = {0};
    struct LIST_OF(struct suspect) suspects = {0};
    for (uint32_t i = writer->function->first_address; i != NO_ROW; i = data->addresses[i].next) {
        const struct th_address_row *address = &data->addresses[i];
        struct suspect suspect = {address, th_measure_at(&writer->measure, address),
                                  th_count_at(data, address, "instructions")};
        if (can_cause(writer, address) &&
            (writer->topic == TOPIC_DIVIDER || th_count_at(data, address, "line-fills") > 0))
            TH_APPEND(&scratch, suspects, suspect);
    }
    double *moved = th_needed(calloc(data->address_count + (size_t)1, sizeof *moved));
    for (uint32_t i = writer->function->first_address; moved && i != NO_ROW;
         i = data->addresses[i].next) {
        const struct th_address_row *waiter = &data->addresses[i];
        double cycles = th_measure_at(&writer->measure, waiter);
        const struct suspect *culprit =
            cycles > 0 && !can_cause(writer, waiter)
                ? culprit_of(writer, waiter, suspects.at, suspects.count)
                : NULL;
        if (!culprit)
            continue;
        moved[i] -= cycles;
        moved[culprit->address - data->addresses] += cycles;
    }
    writer->measure.moved = moved;
    th_arena_free(&scratch);
}

/* Code without lines can be found again only by its address. */
static void cite_instruction(struct writer *writer) {
    const struct th_address_row *address = writer->words.spot.address;
    double runs = th_count_at(writer->data, address, "instructions");
    const char *text = instruction_at(writer, address);
    if (runs <= 0 || !*text)
        return;
    double each = th_measure_at(&writer->measure, address) / runs;
    bool is_cause = can_cause(writer, address);
    EVIDENCE(writer, "`%s`%s runs %s times, and %s %.*f cycles each time%s.", text,
             writer->words.spot.file == NO_ROW
                 ? th_format(writer->arena, " at 0x%" PRIx64, address->address)
                 : "",
             rounded(writer, runs), is_cause ? "costs" : "waits", each < 1 ? 2 : each < 10, each,
             is_cause ? "" : " for a result from elsewhere");
}

/* Patterns are for the text of an instruction, without the v of its AVX form. */
struct variety {
    const char *patterns, *claim, *remedy;
};

/* Takes the words of the variety whose instructions have most of the cycles, if one has. */
static void choose_variety(struct writer *writer, const struct variety *varieties, size_t count) {
    const struct th_profile_data *data = writer->data;
    double *cycles = th_arena_take(writer->arena, (count + 1) * sizeof *cycles);
    for (uint32_t i = writer->function->first_address; cycles && i != NO_ROW;
         i = data->addresses[i].next) {
        double amount = th_measure_at(&writer->measure, &data->addresses[i]);
        const char *text = amount > 0 ? instruction_at(writer, &data->addresses[i]) : "";
        size_t variety = 0;
        while (variety < count && !matches_any(text + (*text == 'v'), varieties[variety].patterns))
            variety++;
        cycles[variety] += amount;
    }
    for (size_t i = 0; cycles && i < count; i++) {
        if (cycles[i] > 0.6 * writer->words.cycles) {
            writer->words.claim = varieties[i].claim;
            writer->words.remedy = varieties[i].remedy ?: writer->words.remedy;
        }
    }
}

/* ---- In the core ---- */

#define ATOMICS                                                                                    \
    {                                                                                              \
        "lock *|xchg *[[]*|?fence", "go to atomic instructions",                                   \
            "Add up in a local variable, and do one atomic operation at the end; or take the "     \
            "lock less often."                                                                     \
    }
#define ACCUMULATORS                                                                               \
    "Keep several partial results, and combine them after the loop. A compiler does that to "      \
    "floating point only with -ffast-math or `#pragma omp simd reduction`."

static void word_chain(struct writer *writer) {
    static const struct variety varieties[] = {
        ATOMICS,
        {"add[sp][sdh] *|sub[sp][sdh] *|fadd*|fsub*", "wait on a chain of additions", ACCUMULATORS},
        {"mul[sp][sdh] *|fmul*", "wait on a chain of multiplications", ACCUMULATORS},
        {"fmadd*|fmsub*|fnm*", "wait on a chain of multiply-adds", ACCUMULATORS},
        {"imul *|mul *|mulx *|pmul*", "wait on a chain of multiplications", NULL},
        {"mov*, *[[]*", "wait on a chain of loads, each of which needs an earlier result",
         "Follow several chains at once, or use an array and an index. If the load is of a value "
         "that was just stored, keep that in a local variable, and compile with optimisation."}};
    choose_variety(writer, varieties, LENGTH(varieties));
    cite_instruction(writer);
}

static void word_divider(struct writer *writer) {
    static const struct variety varieties[] = {
        {"div *|idiv *", "wait for integer divisions",
         "Make the divisor a compile-time constant or a power of two; or work out its reciprocal "
         "once, as libdivide does."},
        {"div*|fdiv*", "wait for divisions", NULL},
        {"sqrt*|fsqrt*", "wait for square roots",
         "Compare squares where that will do; or take several roots at once with vectors, which "
         "needs -fno-math-errno."}};
    choose_variety(writer, varieties, LENGTH(varieties));
    cite_instruction(writer);
}

static void word_branch(struct writer *writer) {
    static const struct variety varieties[] = {
        {"jmp *|call *|notrack *", "are lost to mispredicted indirect jumps and calls",
         "Group the work by its kind, so that the same target comes many times in a row."}};
    choose_variety(writer, varieties, LENGTH(varieties));
    cite_instruction(writer);
}

static double runs_of(const struct writer *writer, const char *operation) {
    const struct th_texts *names = &writer->data->profile->operations;
    const struct th_wholes *mix = &writer->function->record->mix;
    for (uint32_t i = 0; i < MIN(names->count, mix->count); i++)
        if (strcmp(names->at[i], operation) == 0)
            return (double)mix->at[i];
    return 0;
}

/* The loop is the instructions that run about as often as the one with the most flops. */
static bool word_scalar_loop(struct writer *writer) {
    enum { FEWEST_TURNS = 8 };
    double scalar = runs_of(writer, "float-scalar"),
           instructions = count_of(writer, "instructions");
    double vector =
        runs_of(writer, "float-128") + runs_of(writer, "float-256") + runs_of(writer, "float-512");
    struct th_measure flops = {.data = writer->data}, loop = writer->measure;
    th_measure_add(&flops, "flops");
    struct th_spot spot = th_spot_find(&flops, writer->words.spot.function);
    double turns = th_count_at(writer->data, spot.address, "instructions"), cycles = 0;
    if (scalar < 0.15 * instructions || vector > 0.1 * scalar ||
        turns < FEWEST_TURNS * MAX(th_real_of(writer->function->record->calls), 1))
        return false;
    loop.least_runs = turns / 2;
    for (uint32_t i = writer->function->first_address; i != NO_ROW;
         i = writer->data->addresses[i].next)
        cycles += th_measure_at(&loop, &writer->data->addresses[i]);
    writer->words = (struct th_wording){
        "scalar", "go to a loop that does its arithmetic on one number at a time", .spot = spot,
        .cycles = cycles,
        .remedy =
            "If its turns are independent, vectorise it: try -O3 -march=native, and restrict "
            "on its pointers. -fopt-info-vec-missed or -Rpass-missed=loop-vectorize says what "
            "is in the way."};
    writer->words.spot.part = 1;
    EVIDENCE(writer, "%.0f%% of the function's %s floating-point instructions are scalar.",
             floor(100 * scalar / (scalar + vector)), rounded(writer, scalar + vector));
    return true;
}

static void word_work(struct writer *writer) {
    static const struct variety varieties[] = {
        ATOMICS,
        {"rep*", "go to string instructions, which copy or fill memory",
         "Copy and clear less, or in fewer and larger pieces."}};
    if (word_scalar_loop(writer))
        return;
    if (writer->split.of[CAUSE_UNITS] > writer->split.of[CAUSE_WORK]) {
        writer->words.kind = "units";
        writer->words.claim = "go to instructions that compete for the same execution units";
        choose_variety(writer, varieties, LENGTH(varieties));
        cite_instruction(writer);
        return;
    }
    double calls = th_real_of(writer->function->record->calls);
    EVIDENCE(writer, "The function runs %s instructions in %s call%s.",
             rounded(writer, count_of(writer, "instructions")), rounded(writer, calls),
             calls > 0 && calls < 2 ? "" : "s");
}

/* ---- Data ---- */

/* Where most of the cycles waited for, and how long a line takes to come from there. */
struct level {
    const char *name;
    double latency; /* or 0 if it is not known */
};

static struct level main_level(const struct writer *writer) {
    const double *cycles = writer->split.of;
    const struct th_cache_model *model = writer->result->cache_model;
    const struct th_core_model *core =
        model && model->core ? model->core : &(struct th_core_model){0};
    if (cycles[CAUSE_MEMORY] >= MAX(cycles[CAUSE_LLC], cycles[CAUSE_L2]))
        return (struct level){"memory", th_real_of(core->memory_latency)};
    if (cycles[CAUSE_LLC] >= cycles[CAUSE_L2])
        return (struct level){"the last-level cache", th_real_of(core->llc_latency)};
    return (struct level){"the level 2 cache", 0};
}

struct traffic {
    double fills, prefetched, conflicting, used_bytes, cycles;
};

static struct traffic traffic_of(const struct writer *writer, bool only_at_spot) {
    const struct th_profile_data *data = writer->data;
    struct traffic sum = {0};
    for (uint32_t i = writer->function->first_address; i != NO_ROW; i = data->addresses[i].next) {
        const struct th_address_row *address = &data->addresses[i];
        if (only_at_spot && !th_spot_has(data, &writer->words.spot, i))
            continue;
        sum.fills += th_count_at(data, address, "line-fills");
        sum.prefetched += th_count_at(data, address, "line-fills-prefetched");
        sum.conflicting += th_count_at(data, address, "line-fills-conflicting");
        sum.used_bytes +=
            th_count_at(data, address, "load-bytes") + th_count_at(data, address, "store-bytes");
        sum.cycles += th_measure_at(&writer->measure, address);
    }
    return sum;
}

static void word_stride(struct writer *writer, struct level level, const struct traffic *traffic) {
    writer->words.kind = "stride";
    writer->words.claim = th_format(
        writer->arena, "wait for %s, on a stride that falls into few cache sets", level.name);
    writer->words.remedy =
        "Swap the loops so that the inner one walks along memory; or pad each row "
        "by 64 bytes, so that its size is not a power of two.";
    EVIDENCE(writer, "%.0f%% of the %s cache lines that it brings in come by such a stride.",
             100 * traffic->conflicting / traffic->fills, rounded(writer, traffic->fills));
}

static void word_stream(struct writer *writer, struct level level, const struct traffic *traffic) {
    double used = traffic->used_bytes / traffic->fills;
    writer->words.kind = "bandwidth";
    writer->words.claim = th_format(writer->arena, "wait for a stream of data from %s", level.name);
    EVIDENCE(writer, "It brings in %s, and %.0f%% of that is prefetched already.",
             th_rounded(writer->arena, traffic->fills * TR_LINE_BYTES, "bytes"),
             100 * traffic->prefetched / traffic->fills);
    writer->words.remedy =
        "Move fewer bytes: use smaller types, do more in each pass over the data, "
        "or work in blocks that stay in a cache.";
    if (used > TR_LINE_BYTES / 2.0)
        return;
    EVIDENCE(writer, "It uses only %.0f bytes of each 64-byte line.", used);
    writer->words.remedy = "Put the fields that this loop uses in arrays of their own, or swap the "
                           "loops, so that it uses the whole of each line.";
}

static void word_misses(struct writer *writer, struct level level, const struct traffic *traffic) {
    double misses = traffic->fills - traffic->prefetched, each = traffic->cycles / MAX(misses, 1);
    bool is_serial = level.latency > 0 && each >= 0.6 * level.latency;
    writer->words.kind = is_serial ? "latency" : "memory";
    writer->words.claim =
        th_format(writer->arena,
                  is_serial ? "wait for %s, one miss at a time" : "wait for scattered data from %s",
                  level.name);
    EVIDENCE(writer, "%s misses were not prefetched, and cost %.0f cycles each%s.",
             rounded(writer, misses), each,
             level.latency > 0
                 ? th_format(writer->arena, ", where one alone takes %.0f", level.latency)
                 : "");
    if (is_serial)
        writer->words.remedy = "Replace linked nodes by an array, or allocate them in the order of "
                               "their use. Else follow several chains at once, or prefetch.";
}

static void word_data(struct writer *writer) {
    struct level level = main_level(writer);
    /* A function may have many loops. But the line that waits need not be the one that loads. */
    struct traffic all = traffic_of(writer, false), traffic = traffic_of(writer, true);
    if (writer->words.spot.part < TH_MOST_OF_IT || traffic.fills < 0.1 * all.fills)
        traffic = all;
    if (traffic.fills <= 0 || writer->words.spot.file == NO_ROW)
        cite_instruction(writer);
    if (traffic.fills <= 0)
        return;
    if (traffic.conflicting > 0.4 * traffic.fills)
        word_stride(writer, level, &traffic);
    else if (traffic.prefetched > 0.75 * traffic.fills)
        word_stream(writer, level, &traffic);
    else
        word_misses(writer, level, &traffic);
}

/* ---- Sharing ---- */

static const char *code_text(const struct writer *writer, const struct th_sharer *sharer) {
    const char *function =
        th_text(writer->arena, th_name_within(sharer->function ?: "code without a name", 60).text);
    return sharer->file ? th_format(writer->arena, "%s:%" PRIu64 " in %s", basename(sharer->file),
                                    th_whole_of(sharer->line), function)
                        : function;
}

static const char *data_text(const struct writer *writer, const struct th_sharer *sharer) {
    if (!sharer->variable)
        return th_format(writer->arena, "0x%" PRIx64, th_whole_of(sharer->data_address));
    return th_whole_of(sharer->offset) > 0
               ? th_format(writer->arena, "%.100s+%" PRIu64, sharer->variable,
                           th_whole_of(sharer->offset))
               : th_format(writer->arena, "%.100s", sharer->variable);
}

/* The profile's rows are in the order of their waits. */
static void word_sharing(struct writer *writer) {
    FOR_EACH (row, writer->data->profile->sharing) {
        const struct th_sharer *waiter = row->waiter, *other = row->writer;
        if (waiter->function && strcmp(waiter->function, writer->function->record->name) != 0)
            continue;
        bool is_false = th_whole_of(waiter->data_address) != th_whole_of(other->data_address);
        writer->words.variable = waiter->variable ?: other->variable;
        writer->words.claim = th_format(writer->arena, "are lost to %s of %.100s between threads",
                                        is_false ? "false sharing" : "the sharing",
                                        writer->words.variable ?: "data on the heap or a stack");
        EVIDENCE(writer, "%s uses %s, while another thread writes %s at %s.",
                 code_text(writer, waiter), data_text(writer, waiter),
                 is_false ? th_format(writer->arena, "%s, on the same cache line,",
                                      data_text(writer, other))
                          : "it",
                 code_text(writer, other));
        if (!is_false)
            writer->words.remedy = "Give each thread a copy of its own, on its own cache line, and "
                                   "combine them at the end.";
        return;
    }
    cite_instruction(writer);
}

struct th_wording th_word_function(struct th_result *result, const struct th_profile_data *data,
                                   uint32_t function, enum th_topic topic) {
    static void (*const worders[TOPICS])(struct writer *) = {
        [TOPIC_WORK] = word_work,       [TOPIC_CHAIN] = word_chain,
        [TOPIC_DIVIDER] = word_divider, [TOPIC_DATA] = word_data,
        [TOPIC_TLB] = cite_instruction, [TOPIC_SHARING] = word_sharing,
        [TOPIC_BRANCH] = word_branch,   [TOPIC_FETCH] = cite_instruction};
    const struct th_function_row *row = &data->functions[function];
    struct writer writer = {
        result,         &result->arena,      data, row, th_split_of(row->record->counts), topic,
        {.data = data}, th_word_topic(topic)};
    for (enum th_cause cause = 0; cause < CAUSES; cause++)
        if (is_of_topic(cause, topic))
            th_measure_add(&writer.measure, th_cause_event(cause));
    move_to_causes(&writer);
    writer.words.spot = th_spot_find(&writer.measure, function);
    writer.words.cycles = th_topic_cycles(&writer.split, topic);
    worders[topic](&writer);
    if (!writer.words.evidence)
        EVIDENCE(&writer, "The function runs %s instructions, in %s modelled cycles.",
                 rounded(&writer, count_of(&writer, "instructions")),
                 rounded(&writer, writer.split.modelled));
    free(writer.measure.moved);
    return writer.words;
}
