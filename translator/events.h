/* What the translator can count, and the shape of the machine that it models. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum tr_event {
    /* These are weighed: an instruction adds a known amount to each. */
    TR_INSTRUCTIONS,
    TR_BRANCHES,
    TR_BRANCHES_CONDITIONAL,
    TR_BRANCHES_TAKEN,
    TR_BRANCHES_INDIRECT,
    TR_LOADS,
    TR_STORES,
    TR_LOAD_BYTES,
    TR_STORE_BYTES,
    TR_FLOPS_HALF,
    TR_FLOPS_SINGLE,
    TR_FLOPS_DOUBLE,
    TR_FP_INSTRUCTIONS,
    TR_CALLS,
    TR_SYSCALLS,
    TR_WEIGHED_EVENTS,

    /* These come from the calls of allocators. The last is how far a command's peak has risen. */
    TR_ALLOCATIONS = TR_WEIGHED_EVENTS,
    TR_ALLOCATED_BYTES,
    TR_PEAK_HEAP,

    /* These are modelled. Each cache's come in the order read, write, fetch. */
    TR_L1D_READ_MISSES,
    TR_L1D_WRITE_MISSES,
    TR_L1I_MISSES,
    TR_L2_READS,
    TR_L2_WRITES,
    TR_L2_FETCHES,
    TR_L2_READ_MISSES,
    TR_L2_WRITE_MISSES,
    TR_L2_FETCH_MISSES,
    TR_LLC_READ_MISSES,
    TR_LLC_WRITE_MISSES,
    TR_LLC_FETCH_MISSES,
    TR_DTLB_READ_MISSES,
    TR_DTLB_WRITE_MISSES,
    TR_STRADDLES,
    TR_STREAMED_MISSES, /* of data at level 1, next to a line that has just missed */
    TR_CONDITIONAL_MISSES,
    TR_INDIRECT_MISSES,

    /* These are from the model of the core. The causes of its cycles come first. */
    TR_CYCLES_WORK,
    TR_CYCLES_DEPENDENCY,
    TR_CYCLES_UNITS,
    TR_CYCLES_DIVIDER,
    TR_CYCLES_L2,
    TR_CYCLES_LLC,
    TR_CYCLES_MEMORY,
    TR_CYCLES_TLB,
    TR_CYCLES_SHARING,
    TR_CYCLES_BRANCH,
    TR_CYCLES_FETCH,
    TR_TRAFFIC_BYTES,
    TR_FILLS,
    TR_PREFETCHED_FILLS,
    TR_CONFLICTING_FILLS,
    TR_SCALED_BLOCKS, /* whose costs are those of other runs of them; nobody need want this */

    /* These are timed, and only in place of Callgrind. */
    TR_SYSCALL_TIME,
    TR_SYSCALL_CPU_TIME,
    TR_EVENTS
};

/* A set of events has a bit for each. */
typedef uint64_t tr_event_set;
#define TR_BIT(event) ((tr_event_set)1 << (event))
#define TR_SPAN(first, last) (2 * TR_BIT(last) - TR_BIT(first))

/* The last bit is no event's. In a set that is wanted, it asks for translation's own cost too. */
#define TR_WANTS_OVERHEAD TR_BIT(63)
_Static_assert(TR_EVENTS <= 63, "each event has a bit in a set");

/* The set must not be empty. `set &= set - 1` goes on to the next. */
static inline enum tr_event tr_first_event(tr_event_set set) {
    return (enum tr_event)__builtin_ctzll(set);
}

#define TR_ALL_EVENTS TR_SPAN(0, TR_EVENTS - 1)
#define TR_WEIGHED TR_SPAN(0, TR_WEIGHED_EVENTS - 1)
#define TR_HEAP_EVENTS TR_SPAN(TR_ALLOCATIONS, TR_PEAK_HEAP)
#define TR_MODELLED TR_SPAN(TR_L1D_READ_MISSES, TR_EVENTS - 1)
#define TR_MEMORY_EVENTS TR_SPAN(TR_LOADS, TR_STORE_BYTES)
#define TR_FLOP_EVENTS TR_SPAN(TR_FLOPS_HALF, TR_FLOPS_DOUBLE)
#define TR_CACHE_EVENTS TR_SPAN(TR_L1D_READ_MISSES, TR_STREAMED_MISSES)
#define TR_BRANCH_MISSES TR_SPAN(TR_CONDITIONAL_MISSES, TR_INDIRECT_MISSES)
#define TR_CORE_EVENTS TR_SPAN(TR_CYCLES_WORK, TR_CONFLICTING_FILLS)
#define TR_DATA_WAITS TR_SPAN(TR_CYCLES_L2, TR_CYCLES_SHARING)
#define TR_CYCLE_CAUSES TR_SPAN(TR_CYCLES_WORK, TR_CYCLES_FETCH)

/* Those whose samples have the address of some data. */
#define TR_DATA_EVENTS                                                                             \
    ((TR_MEMORY_EVENTS | TR_CACHE_EVENTS | TR_DATA_WAITS) & ~TR_BIT(TR_L1I_MISSES))

/* An event as users know it: the sum of some of these, less that of others. */
struct tr_sum {
    tr_event_set plus, minus;
};

static inline uint64_t tr_sum_of(struct tr_sum sum, const uint64_t totals[TR_EVENTS]) {
    uint64_t value = 0;
    for (; sum.plus; sum.plus &= sum.plus - 1)
        value += totals[tr_first_event(sum.plus)];
    for (; sum.minus; sum.minus &= sum.minus - 1)
        value -= totals[tr_first_event(sum.minus)];
    return value;
}

/* What an instruction is for, as an instruction mix tells them apart. */
enum __attribute__((packed)) tr_operation {
    TR_OTHER,
    TR_OP_LOAD, /* these three only copy */
    TR_OP_STORE,
    TR_OP_MOVE,
    TR_OP_STACK,
    TR_OP_INTEGER,
    TR_OP_MULTIPLY,
    TR_OP_DIVIDE,
    TR_OP_COMPARE,
    TR_OP_SELECT,
    TR_OP_BRANCH,
    TR_OP_JUMP,
    TR_OP_CALL,
    TR_OP_RETURN,
    TR_OP_FLOAT_SCALAR, /* these four make up TR_FP_INSTRUCTIONS, with the products of tiles */
    TR_OP_FLOAT_128,
    TR_OP_FLOAT_256,
    TR_OP_FLOAT_512,
    TR_OP_VECTOR_128, /* all other work on vectors */
    TR_OP_VECTOR_256,
    TR_OP_VECTOR_512,
    TR_OP_CONVERT,
    TR_OP_TILE,
    TR_OP_STRING,
    TR_OP_ATOMIC,
    TR_OP_NOP,
    TR_OP_SYSTEM_CALL,
    TR_OPERATION_KINDS
};

enum tr_level { TR_L1D, TR_L1I, TR_L2, TR_LLC, TR_DTLB, TR_LEVELS };
enum { TR_LINE_BYTES = 64, TR_PAGE_BYTES = 4096 };
enum { TR_MOST_L1_LINES = 1 << 14, TR_MOST_WAYS = 1024 };

struct tr_shape {
    uint32_t lines, ways; /* a TLB's lines are its entries */
};

/* What lies beyond a core. Latencies are in cycles, from an address to its data. */
struct tr_memory_speed {
    uint32_t llc_lines; /* that one program gets to keep there; 0 for all */
    uint16_t llc_latency, memory_latency;
    uint16_t walk_latency;    /* what a miss in the TLB adds, when the page tables are cached */
    uint16_t sharing_latency; /* of a line that another core has written */
    uint16_t llc_cycles_per_10_lines, memory_cycles_per_10_lines; /* as one core reads in order */
};

struct tr_core {
    uint32_t design;      /* see designs.h; 0 for none */
    uint32_t is_measured; /* the memory is this machine's, and so are the sizes of its pages */
    struct tr_memory_speed memory;
};

struct tr_geometry {
    struct tr_shape of[TR_LEVELS];
    struct tr_core core;
};
