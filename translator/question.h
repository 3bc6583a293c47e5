/* What the engine asks the host of a profile, which only a living process can answer. Shared memory
 * only wakes the two. The question and its answer are in the process's private memory, where no
 * other process can read or forge them. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum tr_topic {
    TR_ANSWERED,
    TR_ASK_AREA,    /* take hold of what is mapped at `address`, for this `node` of the tree */
    TR_ASK_MOMENT,  /* the perf map file has changed */
    TR_ASK_CALLERS, /* unwind the stack, from `address` and `registers` */
};

enum { TR_MOST_CALLERS = 255 };

struct tr_caller {
    uint64_t address;       /* the last byte of its call, or else where a signal found it */
    uint64_t stack_pointer; /* before the call, or the signal's handler */
    bool is_interrupted;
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
    uint64_t start, end; /* of the area; both are 0 if nothing is mapped there */
    bool is_executable, is_generated, has_symbols;
    uint64_t moment_ns; /* which stands for the names that generated code has now */
    uint64_t now_ns;
    bool is_cut;
    uint32_t caller_count;
    struct tr_caller callers[TR_MOST_CALLERS]; /* from the innermost out */
};
