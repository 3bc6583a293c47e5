/* Where the engine puts profiles: samples in the calling-context tree of a command or a sample
 * queue of the library's, and the rows of an exact profile in that tree too. */
#pragma once

#include "events.h"

#include <stdbool.h>
#include <stdint.h>

struct tr_sampling {
    struct tr_sum event;
    uint64_t period;
};

/* A node of the calling-context tree is known by its number. 0 is none. */
enum tr_node_kind {
    TR_NODE_UNUSED,
    TR_NODE_AREA, /* a mapping: `value` is where its text starts, and `address` is a hash of that */
    TR_NODE_CODE, /* an instruction below some calls, or the last byte of one of those */
    TR_NODE_DATA,
    TR_NODE_HEAP,   /* data in the blocks that a call has allocated: `address` is its node */
    TR_NODE_MOMENT, /* stands for its area, when generated code had the names of `address` */
    TR_NODE_FILE,   /* the host has been shown the file that `address` is a hash of */
    /* A thread's samples. `address` has its process id above its own, and `area` is where its name
     * starts in the text, or TR_TEXT_BYTES. */
    TR_NODE_SAMPLED_THREAD,

    /* The rest are an exact profile's. A block's `value` is the word where its steps start,
     * `context_index` is their number, and `address` is a hash of them. */
    TR_NODE_BLOCK,
    /* What the process `address` counts after `area` dumps, or just its thread number `caller`
     * does. Its `value` is the process id, and above that the thread's. Processes may share the
     * part whose `address` is 0. */
    TR_NODE_PART,
    /* It has ended those parts. Its `value` is where its label starts, or TR_ZEROED, and `caller`
     * is the code of any function that has caused it. */
    TR_NODE_DUMP,
    /* Only where processes are separate. `value` is where its command starts, `area` is its id and
     * `caller` its parent's. `context_index` is 1 once it has called exec. */
    TR_NODE_PROCESS,
    /* The code `caller` has waited `value` times for a line that the code `area` keeps writing in
     * another thread. `address` has the nodes of their data: the first one's, and above it the
     * other's. */
    TR_NODE_SHARING,

    /* Rows, whose `caller` is their part, and `value` their first word. `address` is a block. They
     * have a word for each event that is wanted, in order, where these say "events". */
    TR_NODE_RUNS,   /* how often it began; without a name, it first ran in a call of `area` */
    TR_NODE_STEPS,  /* for each step: what to add to those runs, and to the events that they give */
    TR_NODE_COSTS,  /* for each step: a struct tr_step_costs, to add as well */
    TR_NODE_CALLS,  /* from its last step to the code `area`: calls, outermost and nested events */
    TR_NODE_THREAD, /* struct tr_thread_row; its `address` only sets it apart */
};

struct tr_node {
    uint64_t address;
    uint64_t value; /* the samples */
    uint32_t area, caller;
    uint32_t next; /* in its bucket */
    uint16_t context_index, kind;
};

/* A thread context takes this many nodes at a time, so that threads do not add to neighbouring
 * words. */
enum { TR_NODE_BATCH = 16 };

enum { TR_BUCKETS = 1 << 20, TR_TEXT_BYTES = 16 << 20, TR_ASKERS = 4096 };

/* An area's text is this, its lines in /proc/PID/maps, and a null byte. */
struct tr_area_head {
    uint64_t process, pid; /* of generated code, as its lineage has it, and its id; else 0 */
    uint64_t changed_ns;   /* its file's ctime, which sets it apart from later contents; or 0 */
};

struct tr_call_tree {
    uint32_t last_batch, data_node_count, text_bytes; /* each may overshoot its limit */
    uint64_t lost, lost_data, cut_stacks;             /* samples */
    uint64_t word_count;                              /* likewise */
    uint32_t process_count, flaws;                    /* of an exact profile */
    uint32_t is_served, questions;                    /* the second is a futex that counts them */
    int32_t askers[TR_ASKERS]; /* for each context, its thread's id until the host answers; or 0 */
    uint32_t buckets[TR_BUCKETS];
    char text[TR_TEXT_BYTES];
    _Alignas(64) struct tr_node nodes[];
};

struct tr_sample {
    uint64_t address, data_address, count;
};

enum { TR_QUEUED_SAMPLES = 1 << 15, TR_MAX_SAMPLERS = 8 };

/* The engine fills it as the thread runs, and sends the signal. It counts nothing that the signal's
 * handler does. */
struct tr_sample_queue {
    struct tr_sampling sampling;
    int32_t signal;
    uint32_t is_accepted;  /* the engine has room for it among the thread's samplers */
    uint32_t is_abandoned; /* another thread has closed it */
    uint32_t is_in_handler;
    uint32_t added, announced, taken;
    uint64_t until_sample; /* events, while it is stopped */
    uint64_t lost;
    struct tr_sample samples[TR_QUEUED_SAMPLES];
};

/* --- Exact profiles --------------------------------------------------------------------------- */

struct tr_exact {
    bool is_on;
    bool separates; /* each process has parts of its own */
    bool separates_threads;
    bool toggles_flip;   /* entering a toggled function turns counting off if it was on */
    bool starts_off;     /* each thread, until it is toggled */
    bool starts_stopped; /* each process, until it asks to start */
};

enum { TR_PATTERN_BYTES = 1024 };

/* How far the engine stands in for Valgrind. Zero is for not at all. */
struct tr_valgrind {
    bool is_emulated;      /* events are as Callgrind defines them, and RUNNING_ON_VALGRIND is 1 */
    uint32_t time_unit_ns; /* of the times of system calls */
    /* A program that the command starts runs natively if its path or an argument matches one of
     * these. They are lists with commas, in which * and ? are wildcards. */
    char native_paths[TR_PATTERN_BYTES], native_arguments[TR_PATTERN_BYTES];
};

enum tr_flaw {
    TR_ROWS_LOST = 1,
    TR_FUNCTIONS_UNKNOWN = 2, /* the host did not say where they start and end */
    TR_NOT_ZEROED = 4,        /* a process asked, but shared its part with others */
    TR_STACKS_LOST = 8,       /* coroutines waited in too many different calls */
};

#define TR_ZEROED UINT64_MAX

/* A step is one instruction of a block, in a word: its address, and above that its class. */
enum { TR_STEP_ADDRESS_BITS = 48 };

/* The core's events, in order. Nearly every step has some, but few have many, and what does not fit
 * here goes to TR_NODE_STEPS. */
struct tr_step_costs {
    uint16_t of[16];
};

struct tr_thread_row {
    uint64_t pid, tid;
    char name[16];
    uint64_t events[];
};

/* The second half of the nodes' room holds an exact profile's words. */
static inline size_t tr_exact_word_limit(size_t node_limit) {
    return node_limit * (sizeof(struct tr_node) / sizeof(uint64_t));
}

/* --- Questions -------------------------------------------------------------------------------- */

/* What the engine asks the host of a profile, which only a living process can answer. Shared memory
 * only wakes the two. The question and its answer are in the process's private memory, where no
 * other process can read or forge them.
 *
 * The process waits while the host opens a file that it has mapped, reads its perf map, or unwinds
 * a stack that it has switched to. Without an answer, the host goes by the tree's notes at the
 * end. */

enum tr_topic {
    TR_ANSWERED,
    TR_ASK_AREA,      /* take hold of what is mapped at `address`, for this `node` of the tree */
    TR_ASK_MOMENT,    /* the perf map file has changed */
    TR_ASK_CALLERS,   /* unwind the stack, from `address` and `registers` */
    TR_ASK_FUNCTIONS, /* list those of the area `node`, from `start` up to `end` */
};

enum { TR_MOST_CALLERS = 255 };

struct tr_caller {
    uint64_t address;       /* the last byte of its call, or else where a signal found it */
    uint64_t stack_pointer; /* before the call, or the signal's handler */
    bool is_interrupted;
};

/* What entering or leaving a function can do to its process's part. */
enum tr_trigger { TR_DUMP_BEFORE, TR_DUMP_AFTER, TR_ZERO_BEFORE, TR_TRIGGERS };

struct tr_function {
    uint64_t start;
    uint64_t identity; /* which all versions of a generated function share */
    uint32_t bytes;
    bool is_stub, is_toggled; /* the first is for any part of a procedure linkage table */
    uint8_t triggers;         /* a bit for each */
};

/* Tells processes apart, where ids do not. It is new after fork and exec. */
struct tr_lineage {
    uint64_t process;
    uint64_t parent, forked_ns; /* the nearest ancestor with a perf map file, or 0; by the host */
};

struct tr_question {
    uint32_t topic;
    int32_t id; /* of the thread, in its own PID namespace */
    uint32_t context_index;
    struct tr_lineage lineage;
    uint64_t address;
    uint32_t node;
    uint32_t mapping_changes; /* so far */
    uint64_t registers[16];   /* in the order of their numbers in machine code */

    /* The answer. */
    uint64_t start, end; /* of the area, or 0 if nothing is mapped; or of what the list covers */
    bool is_executable, is_generated, has_symbols;
    uint64_t moment_ns; /* which stands for the names that generated code has now */
    uint64_t now_ns;
    bool is_cut;
    uint32_t caller_count;
    union {
        struct tr_caller callers[TR_MOST_CALLERS]; /* from the innermost out */
        struct tr_function functions[TR_MOST_CALLERS];
    };
};
_Static_assert(sizeof(struct tr_function) == sizeof(struct tr_caller), "one count serves both");
