/* The designs of core that can be modelled. The figures are those that the makers publish or that
 * loops of one instruction show, for the usual member of each class of instruction. */
#pragma once

#include "events.h"

/* Classes of instruction, apart from their loads and stores. */
enum __attribute__((packed)) tr_work {
    TR_NO_WORK, /* a nop, a zeroing idiom, or a plain load or store */
    TR_MOVE,    /* between registers */
    TR_VECTOR_MOVE,
    TR_SMALL_STEP, /* adds a small constant to a whole register */
    TR_ARITHMETIC,
    TR_SHIFT, /* and what reads the flags */
    TR_SCALED_ADDRESS,
    TR_BIT_COUNT,
    TR_MULTIPLY,
    TR_JUMP,
    TR_VECTOR_LOGIC,
    TR_VECTOR_SHIFT,
    TR_SHUFFLE,
    TR_LANE_CROSSING,
    TR_TRANSFER, /* between kinds of register */
    TR_VECTOR_MULTIPLY,
    TR_FLOAT_ADD,
    TR_FLOAT_MULTIPLY,
    TR_FUSED_MULTIPLY,
    TR_CONVERT,
    TR_CIPHER,
    /* These keep a unit to themselves for several cycles. */
    TR_HASH,
    TR_TILE_PRODUCT,
    TR_DIVIDE_32,
    TR_DIVIDE_64,
    TR_DIVIDE_SINGLE,
    TR_DIVIDE_DOUBLE,
    TR_ROOT_DOUBLE,
    /* These wait for all before them, and hold up all after. */
    TR_ATOMIC,
    TR_STRING, /* the start of a repeated one */
    TR_MICROCODE,
    TR_LONG_MICROCODE,
    TR_WORKS
};

struct tr_timing {
    uint8_t latency;
    uint8_t busy_cycles; /* of a unit that is not pipelined, for each `divider_bytes` */
    uint32_t ports;      /* any one of these serves; with none, renaming does the work */
};

struct tr_design {
    const char *name;
    uint8_t width;                      /* fused operations that are dispatched in a cycle */
    uint8_t taken_per_cycle;            /* branches */
    uint8_t decode_bytes;               /* in a cycle, of code that is not in the decoded cache */
    uint8_t branch_penalty;             /* cycles */
    uint16_t window, scheduler, stores; /* entries */
    uint16_t decoded_lines;             /* of code, that the cache of decoded operations holds */
    uint16_t near_targets, branch_targets; /* of taken branches: the first cost no extra cycle */
    uint8_t load_latency, vector_load_latency;
    bool renames_memory; /* a load takes an integer straight from a store by the same register */
    uint8_t l2_latency, l2_line_cycles;
    uint8_t misses, walks; /* that can be under way at once */
    uint8_t tlb_entries;   /* at level 1 */
    uint8_t vector_bytes, divider_bytes;
    uint32_t load_ports, vector_load_ports, store_ports;
    uint32_t widest_ports; /* those that take 64-byte operations */
    struct tr_shape caches[TR_LEVELS];
    struct tr_memory_speed memory; /* of a typical server */
    struct tr_timing timings[TR_WORKS];
};

// clang-format off

/* An operation takes the lowest of its free ports, so those that can do least come first. */
#define PORTS(first, count) (((1U << (count)) - 1) << (first))
#define LOADS(count) PORTS(16, count)
#define STORES(count) PORTS(20, count)
#define KIB(size, ways) {(size) * 1024 / TR_LINE_BYTES, ways}

/* Intel's integer and vector units share ports. These have their maker's numbers. */
enum { TR_P10 = 1, TR_P6 = 2, TR_P5 = 4, TR_P1 = 8, TR_P0 = 16 };
#define INTEL_TIMINGS(integer, shuffles)                                                           \
    [TR_ARITHMETIC] = {1, 0, integer},           [TR_SHIFT] = {1, 0, TR_P0 | TR_P6},               \
    [TR_BIT_COUNT] = {3, 0, TR_P1},              [TR_MULTIPLY] = {3, 0, TR_P1},                    \
    [TR_JUMP] = {1, 0, TR_P0 | TR_P6},           [TR_VECTOR_LOGIC] = {1, 0, TR_P0 | TR_P1 | TR_P5},\
    [TR_VECTOR_SHIFT] = {1, 0, TR_P0 | TR_P1},   [TR_SHUFFLE] = {1, 0, shuffles},                  \
    [TR_LANE_CROSSING] = {3, 0, TR_P5},          [TR_TRANSFER] = {3, 0, TR_P0},                    \
    [TR_VECTOR_MULTIPLY] = {5, 0, TR_P0 | TR_P1}, [TR_FUSED_MULTIPLY] = {4, 0, TR_P0 | TR_P1},     \
    [TR_CONVERT] = {6, 0, TR_P0 | TR_P1},        [TR_CIPHER] = {3, 0, TR_P0 | TR_P1},              \
    [TR_HASH] = {6, 3, TR_P5},                   [TR_TILE_PRODUCT] = {52, 16, TR_P5},              \
    [TR_DIVIDE_SINGLE] = {11, 3, TR_P0},         [TR_DIVIDE_DOUBLE] = {14, 4, TR_P0},              \
    [TR_ROOT_DOUBLE] = {18, 6, TR_P0},           [TR_ATOMIC] = {18, 0, 0},                         \
    [TR_STRING] = {25, 0, 0}, [TR_MICROCODE] = {30, 0, 0}, [TR_LONG_MICROCODE] = {120, 0, 0}
#define FOUR_PORTS (TR_P0 | TR_P1 | TR_P5 | TR_P6)

#define GOLDEN_COVE(code_kib, multiply_latency)                                                    \
    .width = 6, .taken_per_cycle = 1, .decode_bytes = 24, .branch_penalty = 20,                    \
    .window = 512, .scheduler = 97, .stores = 112, .decoded_lines = 256,                           \
     .near_targets = 128, .branch_targets = 12288,                                                 \
    .load_latency = 5, .vector_load_latency = 7, .renames_memory = true,                           \
    .l2_latency = 16, .l2_line_cycles = 2, .misses = 16, .walks = 4, .tlb_entries = 96,            \
    .vector_bytes = 64, .divider_bytes = 16, .widest_ports = ~(uint32_t)TR_P1,                     \
    .load_ports = LOADS(3), .vector_load_ports = LOADS(3), .store_ports = STORES(2),               \
    .caches = {KIB(48, 12), KIB(code_kib, 8), KIB(2048, 16), KIB(32768, 16), {2048, 16}},          \
    .memory = {0, 95, 360, 30, 200, 90, 190},                                                      \
    .timings = {INTEL_TIMINGS(FOUR_PORTS | TR_P10, TR_P1 | TR_P5),                                 \
                [TR_SCALED_ADDRESS] = {2, 0, FOUR_PORTS | TR_P10},                                 \
                [TR_FLOAT_ADD] = {2, 0, TR_P1 | TR_P5},                                            \
                [TR_FLOAT_MULTIPLY] = {multiply_latency, 0, TR_P0 | TR_P1},                        \
                [TR_DIVIDE_32] = {12, 6, TR_P1}, [TR_DIVIDE_64] = {15, 10, TR_P1}}

/* These have four vector pipes apart from the integer ones: two add, and two multiply. */
#define VECTORS(first, count) PORTS(8 + (first), count)
#define SPLIT_TIMINGS(integer, add, multiply, fused)                                               \
    [TR_ARITHMETIC] = {1, 0, PORTS(0, integer)}, [TR_SHIFT] = {1, 0, PORTS(1, (integer) / 2)},     \
    [TR_SCALED_ADDRESS] = {2, 0, PORTS(0, integer)},                                               \
    [TR_MULTIPLY] = {3, 0, PORTS(3, (integer) - 3)},                                               \
    [TR_JUMP] = {1, 0, PORTS(0, 1) | PORTS(6, (integer) / 2 - 1)},                                 \
    [TR_VECTOR_LOGIC] = {1, 0, VECTORS(0, 4)},   [TR_VECTOR_SHIFT] = {1, 0, VECTORS(1, 2)},        \
    [TR_SHUFFLE] = {1, 0, VECTORS(1, 2)},        [TR_LANE_CROSSING] = {4, 0, VECTORS(1, 1)},       \
    [TR_TRANSFER] = {4, 0, VECTORS(0, 1)},       [TR_VECTOR_MULTIPLY] = {3, 0, VECTORS(2, 2)},     \
    [TR_FLOAT_ADD] = {add, 0, VECTORS(0, 2)},    [TR_FLOAT_MULTIPLY] = {multiply, 0, VECTORS(2, 2)},\
    [TR_FUSED_MULTIPLY] = {fused, 0, VECTORS(2, 2)}, [TR_CONVERT] = {5, 0, VECTORS(0, 2)},         \
    [TR_CIPHER] = {4, 0, VECTORS(2, 2)},         [TR_HASH] = {4, 2, VECTORS(2, 1)},                \
    [TR_TILE_PRODUCT] = {52, 16, VECTORS(2, 1)}, [TR_DIVIDE_SINGLE] = {10, 3, VECTORS(3, 1)},      \
    [TR_DIVIDE_DOUBLE] = {13, 5, VECTORS(3, 1)}, [TR_ROOT_DOUBLE] = {20, 9, VECTORS(3, 1)},        \
    [TR_STRING] = {25, 0, 0}, [TR_MICROCODE] = {30, 0, 0}, [TR_LONG_MICROCODE] = {70, 0, 0}
#define ZEN_TIMINGS(integer, add, fused)                                                           \
    SPLIT_TIMINGS(integer, add, 3, fused), [TR_SMALL_STEP] = {1, 0, PORTS(0, integer)},            \
    [TR_BIT_COUNT] = {1, 0, PORTS(0, integer)}
#define ZEN_3_DIVISIONS [TR_DIVIDE_32] = {12, 6, PORTS(0, 1)}, [TR_DIVIDE_64] = {14, 8, PORTS(0, 1)}

/* A tr_core's `design` is one more than an index here. Results name these, so a name must stay. */
static const struct tr_design tr_designs[] = {
    {"generic", .width = 4, .taken_per_cycle = 1, .decode_bytes = 16, .branch_penalty = 16,
     .window = 256, .scheduler = 80, .stores = 64, .decoded_lines = 192,
     .near_targets = 128, .branch_targets = 4096,
     .load_latency = 4, .vector_load_latency = 7,
     .l2_latency = 14, .l2_line_cycles = 2, .misses = 12, .walks = 2, .tlb_entries = 64,
     .vector_bytes = 32, .divider_bytes = 32, .widest_ports = ~0U,
     .load_ports = LOADS(2), .vector_load_ports = LOADS(2), .store_ports = STORES(1),
     .caches = {KIB(32, 8), KIB(32, 8), KIB(1024, 16), KIB(32768, 16), {2048, 8}},
     .memory = {0, 50, 300, 30, 150, 50, 150},
     .timings = {SPLIT_TIMINGS(4, 3, 4, 4), [TR_SMALL_STEP] = {1, 0, PORTS(0, 4)},
                 [TR_BIT_COUNT] = {3, 0, PORTS(3, 1)}, [TR_DIVIDE_32] = {14, 8, PORTS(0, 1)},
                 [TR_DIVIDE_64] = {20, 12, PORTS(0, 1)}, [TR_ATOMIC] = {18, 0, 0}}},

    {"skylake", .width = 4, .taken_per_cycle = 1, .decode_bytes = 12, .branch_penalty = 16,
     .window = 224, .scheduler = 64, .stores = 56, .decoded_lines = 96,
     .near_targets = 128, .branch_targets = 4096,
     .load_latency = 5, .vector_load_latency = 6,
     .l2_latency = 14, .l2_line_cycles = 2, .misses = 12, .walks = 2, .tlb_entries = 64,
     .vector_bytes = 64, .divider_bytes = 16, .widest_ports = ~(uint32_t)TR_P1,
     .load_ports = LOADS(2), .vector_load_ports = LOADS(2), .store_ports = STORES(1),
     .caches = {KIB(32, 8), KIB(32, 8), KIB(1024, 16), KIB(22528, 11), {1536, 12}},
     .memory = {0, 75, 270, 30, 160, 85, 160},
     .timings = {INTEL_TIMINGS(FOUR_PORTS, TR_P5), [TR_SMALL_STEP] = {1, 0, FOUR_PORTS},
                 [TR_SCALED_ADDRESS] = {1, 0, TR_P1 | TR_P5},
                 [TR_FLOAT_ADD] = {4, 0, TR_P0 | TR_P1}, [TR_FLOAT_MULTIPLY] = {4, 0, TR_P0 | TR_P1},
                 [TR_DIVIDE_32] = {26, 6, TR_P0}, [TR_DIVIDE_64] = {40, 26, TR_P0}}},

    {"ice-lake", .width = 5, .taken_per_cycle = 1, .decode_bytes = 14, .branch_penalty = 16,
     .window = 352, .scheduler = 80, .stores = 72, .decoded_lines = 144,
     .near_targets = 256, .branch_targets = 5120,
     .load_latency = 5, .vector_load_latency = 7,
     .l2_latency = 14, .l2_line_cycles = 2, .misses = 16, .walks = 2, .tlb_entries = 64,
     .vector_bytes = 64, .divider_bytes = 16, .widest_ports = ~(uint32_t)TR_P1,
     .load_ports = LOADS(2), .vector_load_ports = LOADS(2), .store_ports = STORES(2),
     .caches = {KIB(48, 12), KIB(32, 8), KIB(1280, 20), KIB(24576, 12), {2048, 16}},
     .memory = {0, 85, 300, 30, 180, 85, 150},
     .timings = {INTEL_TIMINGS(FOUR_PORTS, TR_P1 | TR_P5), [TR_MOVE] = {1, 0, FOUR_PORTS},
                 [TR_SMALL_STEP] = {1, 0, FOUR_PORTS}, [TR_SCALED_ADDRESS] = {1, 0, TR_P1 | TR_P5},
                 [TR_FLOAT_ADD] = {4, 0, TR_P0 | TR_P1}, [TR_FLOAT_MULTIPLY] = {4, 0, TR_P0 | TR_P1},
                 [TR_DIVIDE_32] = {12, 6, TR_P1}, [TR_DIVIDE_64] = {15, 10, TR_P1}}},

    {"golden-cove", GOLDEN_COVE(32, 4)},
    {"redwood-cove", GOLDEN_COVE(64, 3)},

    {"lion-cove", .width = 8, .taken_per_cycle = 2, .decode_bytes = 32, .branch_penalty = 17,
     .window = 576, .scheduler = 114, .stores = 120, .decoded_lines = 320,
     .near_targets = 256, .branch_targets = 12288,
     .load_latency = 4, .vector_load_latency = 6, .renames_memory = true,
     .l2_latency = 17, .l2_line_cycles = 2, .misses = 24, .walks = 4, .tlb_entries = 128,
     .vector_bytes = 32, .divider_bytes = 32, .widest_ports = ~0U,
     .load_ports = LOADS(3), .vector_load_ports = LOADS(3), .store_ports = STORES(2),
     .caches = {KIB(48, 12), KIB(64, 16), KIB(3072, 12), KIB(36864, 12), {2048, 16}},
     .memory = {0, 84, 450, 30, 200, 55, 110},
     .timings = {SPLIT_TIMINGS(6, 2, 3, 4), [TR_BIT_COUNT] = {3, 0, PORTS(3, 3)},
                 [TR_DIVIDE_32] = {12, 6, PORTS(0, 1)}, [TR_DIVIDE_64] = {15, 10, PORTS(0, 1)},
                 [TR_ATOMIC] = {20, 0, 0}}},

    {"zen2", .width = 5, .taken_per_cycle = 1, .decode_bytes = 16, .branch_penalty = 18,
     .window = 224, .scheduler = 64, .stores = 48, .decoded_lines = 256,
     .near_targets = 512, .branch_targets = 7168,
     .load_latency = 4, .vector_load_latency = 7, .renames_memory = true,
     .l2_latency = 12, .l2_line_cycles = 2, .misses = 22, .walks = 2, .tlb_entries = 64,
     .vector_bytes = 32, .divider_bytes = 32, .widest_ports = ~0U,
     .load_ports = LOADS(2), .vector_load_ports = LOADS(2), .store_ports = STORES(1),
     .caches = {KIB(32, 8), KIB(32, 8), KIB(512, 8), KIB(16384, 16), {2048, 16}},
     .memory = {0, 39, 370, 30, 110, 28, 110},
     .timings = {ZEN_TIMINGS(4, 3, 5), [TR_DIVIDE_32] = {20, 20, PORTS(2, 1)},
                 [TR_DIVIDE_64] = {24, 24, PORTS(2, 1)}, [TR_ATOMIC] = {17, 0, 0}}},

    {"zen3", .width = 6, .taken_per_cycle = 1, .decode_bytes = 16, .branch_penalty = 15,
     .window = 256, .scheduler = 96, .stores = 64, .decoded_lines = 256,
     .near_targets = 1024, .branch_targets = 6656,
     .load_latency = 4, .vector_load_latency = 7, .renames_memory = true,
     .l2_latency = 12, .l2_line_cycles = 2, .misses = 24, .walks = 6, .tlb_entries = 64,
     .vector_bytes = 32, .divider_bytes = 32, .widest_ports = ~0U,
     .load_ports = LOADS(3), .vector_load_ports = LOADS(2), .store_ports = STORES(2),
     .caches = {KIB(32, 8), KIB(32, 8), KIB(512, 8), KIB(32768, 16), {2048, 16}},
     .memory = {0, 46, 340, 30, 90, 28, 90},
     .timings = {ZEN_TIMINGS(4, 3, 4), ZEN_3_DIVISIONS, [TR_ATOMIC] = {8, 0, 0}}},

    {"zen4", .width = 6, .taken_per_cycle = 2, .decode_bytes = 16, .branch_penalty = 15,
     .window = 320, .scheduler = 96, .stores = 64, .decoded_lines = 416,
     .near_targets = 1536, .branch_targets = 8192,
     .load_latency = 4, .vector_load_latency = 7, .renames_memory = true,
     .l2_latency = 14, .l2_line_cycles = 2, .misses = 24, .walks = 6, .tlb_entries = 72,
     .vector_bytes = 32, .divider_bytes = 32, .widest_ports = ~0U,
     .load_ports = LOADS(3), .vector_load_ports = LOADS(2), .store_ports = STORES(2),
     .caches = {KIB(32, 8), KIB(32, 8), KIB(1024, 8), KIB(32768, 16), {3072, 24}},
     .memory = {0, 50, 400, 30, 100, 28, 75},
     .timings = {ZEN_TIMINGS(4, 3, 4), ZEN_3_DIVISIONS, [TR_ATOMIC] = {8, 0, 0}}},

    {"zen5", .width = 8, .taken_per_cycle = 2, .decode_bytes = 16, .branch_penalty = 16,
     .window = 448, .scheduler = 114, .stores = 104, .decoded_lines = 384,
     .near_targets = 16384, .branch_targets = 24576,
     .load_latency = 4, .vector_load_latency = 7, .renames_memory = true,
     .l2_latency = 14, .l2_line_cycles = 1, .misses = 48, .walks = 6, .tlb_entries = 96,
     .vector_bytes = 64, .divider_bytes = 64, .widest_ports = ~0U,
     .load_ports = LOADS(4), .vector_load_ports = LOADS(2), .store_ports = STORES(2),
     .caches = {KIB(48, 12), KIB(32, 8), KIB(1024, 16), KIB(32768, 16), {4096, 16}},
     .memory = {0, 47, 480, 30, 150, 24, 60},
     .timings = {ZEN_TIMINGS(6, 2, 4), ZEN_3_DIVISIONS, [TR_ATOMIC] = {16, 0, 0}}},

    {0},
};

#undef PORTS
#undef LOADS
#undef STORES
#undef KIB
#undef VECTORS
// clang-format on

enum { TR_DESIGNS = sizeof tr_designs / sizeof *tr_designs - 1 };

/* NULL if it names none. The number may come from another process. */
static inline const struct tr_design *tr_design_of(const struct tr_core *core) {
    return core->design - 1 < TR_DESIGNS ? &tr_designs[core->design - 1] : NULL;
}
