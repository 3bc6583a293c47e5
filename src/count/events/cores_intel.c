/* Intel's cores. A set of recipes is named for the first core that has it.
 *
 * Some codes come from another product with the same core: most of Lunar Lake's from Arrow Lake; L2
 * on Meteor Lake's E-cores and Sierra Forest from Arrow Lake-H; L2 on Tiger Lake from Ice Lake, and
 * on Alder and Raptor Lake's P-cores from Sapphire Rapids. A hybrid CPU is known only if the kernel
 * names its PMUs cpu_core, cpu_atom or cpu_lowpower, which it may not in a virtual machine.
 *
 * Intel lists errata against loads, stores, L2 and fetch stalls on Haswell, TLB misses on
 * Broadwell, branches and the last level on Skylake, and branches on Crestmont. It asks for the FTZ
 * and DAZ flags when flops are counted. Those take four counters on a P-core, or five with AVX-512,
 * so a Skylake server with Hyper-Threading has to multiplex them. */
#include "count/events/core_tables.h"

/* The fields of IA32_PERFEVTSELx. A unit mask's second byte, new in Lion Cove, is at bit 40. */
#define EVENT(select, umask) ((select) | ((umask) % 0x100) << 8 | (uint64_t)((umask) / 0x100) << 40)
/* Counts the cycles in which the event happens at least this often. */
#define CMASK(count) ((uint64_t)(count) << 24)

/* Loads, stores and the L1 data cache. The kernel's generic L1 events will not do: they set the
 * loads alone against the lines filled for any reason. */

static const char micro_ops[] = "counts micro-operations, software prefetches among them";
static const char fills[] = "counts lines filled, prefetched ones too";

static const struct th_recipe haswell_memory[] = {
    {"loads", {{"MEM_UOPS_RETIRED.ALL_LOADS", EVENT(0xd0, 0x81), 1}}, micro_ops},
    {"stores", {{"MEM_UOPS_RETIRED.ALL_STORES", EVENT(0xd0, 0x82), 1}}, "counts micro-operations"},
    {0},
};

static const struct th_recipe skylake_memory[] = {
    {"loads",
     {{"MEM_INST_RETIRED.ALL_LOADS", EVENT(0xd0, 0x81), 1}},
     "counts instructions that load, so a gather or REP may count once; may include prefetches"},
    {"stores",
     {{"MEM_INST_RETIRED.ALL_STORES", EVENT(0xd0, 0x82), 1}},
     "counts instructions that store, so a scatter or REP may count once"},
    {"l1d-accesses",
     {{"MEM_INST_RETIRED.ALL_LOADS", EVENT(0xd0, 0x81), 1},
      {"MEM_INST_RETIRED.ALL_STORES", EVENT(0xd0, 0x82), 1}},
     "counts instructions that load and that store, so a gather or REP may be undercounted"},
    {0},
};

static const struct th_recipe haswell_l1d_accesses[] = {
    {"l1d-accesses",
     {{"MEM_UOPS_RETIRED.ALL_LOADS", EVENT(0xd0, 0x81), 1},
      {"MEM_UOPS_RETIRED.ALL_STORES", EVENT(0xd0, 0x82), 1}},
     micro_ops},
    {0},
};

static const struct th_recipe haswell_l1d_misses[] = {
    {"l1d-misses", {{"L1D.REPLACEMENT", EVENT(0x51, 0x01), 1}}, fills},
    {0},
};

static const struct th_recipe lion_cove_l1d_misses[] = {
    {"l1d-misses",
     {{"L1D.L0_REPLACEMENT", EVENT(0x51, 0x01), 1}},
     "counts lines filled into the nearest data cache, which Intel calls L0, prefetched ones too"},
    {0},
};

static const struct th_recipe gracemont_l1d[] = {
    {"l1d-accesses", {{"MEM_UOPS_RETIRED.ALL_LOADS", EVENT(0xd0, 0x81), 1}}, "counts loads only"},
    {"l1d-misses", {{"MEM_LOAD_UOPS_RETIRED.L1_MISS", EVENT(0xd1, 0x08), 1}}, "counts loads only"},
    {0},
};

static const struct th_recipe crestmont_l1d[] = {
    {"l1d-accesses", {{"MEM_UOPS_RETIRED.ALL_LOADS", EVENT(0xd0, 0x81), 1}}, "counts loads only"},
    {"l1d-misses", {{"MEM_LOAD_UOPS_RETIRED.L1_MISS", EVENT(0xd1, 0x40), 1}}, "counts loads only"},
    {0},
};

/* The L1 instruction cache. */

static const char decoded_cache[] = "code run from the micro-operation cache may not be counted";

static const struct th_recipe haswell_l1i[] = {
    {"l1i-accesses",
     {{"ICACHE.HIT", EVENT(0x80, 0x01), 1}, {"ICACHE.MISSES", EVENT(0x80, 0x02), 1}},
     decoded_cache},
    {"l1i-misses", {{"ICACHE.MISSES", EVENT(0x80, 0x02), 1}}, NULL},
    {0},
};

static const struct th_recipe skylake_l1i[] = {
    {"l1i-accesses",
     {{"ICACHE_64B.IFTAG_HIT", EVENT(0x83, 0x01), 1},
      {"ICACHE_64B.IFTAG_MISS", EVENT(0x83, 0x02), 1}},
     decoded_cache},
    {"l1i-misses", {{"ICACHE_64B.IFTAG_MISS", EVENT(0x83, 0x02), 1}}, NULL},
    {0},
};

static const struct th_recipe golden_cove_l1i[] = {
    {"l1i-accesses", .note = "this core has no event for instruction cache accesses"},
    {"l1i-misses",
     {{"L2_RQSTS.ALL_CODE_RD", EVENT(0x24, 0xe4), 1}},
     "counts requests to L2 for code, prefetches too"},
    {0},
};

static const struct th_recipe gracemont_l1i[] = {
    {"l1i-accesses", {{"ICACHE.ACCESSES", EVENT(0x80, 0x03), 1}}, NULL},
    {"l1i-misses", {{"ICACHE.MISSES", EVENT(0x80, 0x02), 1}}, NULL},
    {0},
};

/* L2 and the last level. */

static const char prefetches[] = "includes the hardware prefetchers' requests";
static const char l1_prefetches[] = "may include L1's prefetches but not L2's own";

static const struct th_recipe haswell_l2[] = {
    {"l2-accesses", {{"L2_RQSTS.ALL_DEMAND_REFERENCES", EVENT(0x24, 0xe7), 1}}, l1_prefetches},
    {"l2-misses", {{"L2_RQSTS.ALL_DEMAND_MISS", EVENT(0x24, 0x27), 1}}, l1_prefetches},
    {0},
};

static const struct th_recipe lion_cove_l2[] = {
    {"l2-accesses", {{"L2_RQSTS.REFERENCES", EVENT(0x24, 0xff), 1}}, prefetches},
    {"l2-misses", {{"L2_RQSTS.MISS", EVENT(0x24, 0x3f), 1}}, prefetches},
    {0},
};

/* L2_REQUEST.ALL also counts rejected requests, which are neither hits nor misses. */
static const struct th_recipe gracemont_l2[] = {
    {"l2-accesses",
     {{"L2_REQUEST.HIT", EVENT(0x24, 0x02), 1}, {"L2_REQUEST.MISS", EVENT(0x24, 0x01), 1}},
     prefetches},
    {"l2-hits", {{"L2_REQUEST.HIT", EVENT(0x24, 0x02), 1}}, prefetches},
    {"l2-misses", {{"L2_REQUEST.MISS", EVENT(0x24, 0x01), 1}}, prefetches},
    {0},
};

/* The kernel's generic events for this level need an extra register that guests often lack. */
static const char last_level[] = "includes some prefetches; on a core with no L3 this is L2";

static const struct th_recipe llc[] = {
    {"llc-accesses", {{"LONGEST_LAT_CACHE.REFERENCE", EVENT(0x2e, 0x4f), 1}}, last_level},
    {"llc-misses", {{"LONGEST_LAT_CACHE.MISS", EVENT(0x2e, 0x41), 1}}, last_level},
    {0},
};

/* The data TLB. The kernel's generic event leaves out stores. */

static const struct th_recipe haswell_dtlb[] = {
    {"dtlb-misses",
     {{"DTLB_LOAD_MISSES.WALK_COMPLETED", EVENT(0x08, 0x0e), 1},
      {"DTLB_STORE_MISSES.WALK_COMPLETED", EVENT(0x49, 0x0e), 1}},
     NULL},
    {0},
};

static const struct th_recipe golden_cove_dtlb[] = {
    {"dtlb-misses",
     {{"DTLB_LOAD_MISSES.WALK_COMPLETED", EVENT(0x12, 0x0e), 1},
      {"DTLB_STORE_MISSES.WALK_COMPLETED", EVENT(0x13, 0x0e), 1}},
     NULL},
    {0},
};

/* Flops. FP_ARITH counts a fused multiply-add twice itself, so a weight is just the lanes. Intel's
 * own metrics put the unit masks of equal weight on one counter, as here. */

#define FP_ARITH(name, umask, lanes)                                                               \
    { "FP_ARITH_INST_RETIRED." name, EVENT(0xc7, umask), lanes }

static const char fp_arith[] =
    "leaves out x87, 16-bit and AMX arithmetic; includes reciprocal estimates and dot products";

static const struct th_recipe flops_256[] = {
    {"flops",
     {FP_ARITH("SCALAR", 0x03, 1), FP_ARITH("128B_PACKED_DOUBLE", 0x04, 2),
      FP_ARITH("4_FLOPS", 0x18, 4), FP_ARITH("256B_PACKED_SINGLE", 0x20, 8)},
     fp_arith},
    {"flops-single",
     {FP_ARITH("SCALAR_SINGLE", 0x02, 1), FP_ARITH("128B_PACKED_SINGLE", 0x08, 4),
      FP_ARITH("256B_PACKED_SINGLE", 0x20, 8)},
     fp_arith},
    {"flops-double",
     {FP_ARITH("SCALAR_DOUBLE", 0x01, 1), FP_ARITH("128B_PACKED_DOUBLE", 0x04, 2),
      FP_ARITH("256B_PACKED_DOUBLE", 0x10, 4)},
     fp_arith},
    {0},
};

/* Some of Intel's lists for Skylake-X give 8_FLOPS the mask of 4_FLOPS. Its two parts make 0x60. */
static const struct th_recipe flops_512[] = {
    {"flops",
     {FP_ARITH("SCALAR", 0x03, 1), FP_ARITH("128B_PACKED_DOUBLE", 0x04, 2),
      FP_ARITH("4_FLOPS", 0x18, 4), FP_ARITH("8_FLOPS", 0x60, 8),
      FP_ARITH("512B_PACKED_SINGLE", 0x80, 16)},
     fp_arith},
    {"flops-single",
     {FP_ARITH("SCALAR_SINGLE", 0x02, 1), FP_ARITH("128B_PACKED_SINGLE", 0x08, 4),
      FP_ARITH("256B_PACKED_SINGLE", 0x20, 8), FP_ARITH("512B_PACKED_SINGLE", 0x80, 16)},
     fp_arith},
    {"flops-double",
     {FP_ARITH("SCALAR_DOUBLE", 0x01, 1), FP_ARITH("128B_PACKED_DOUBLE", 0x04, 2),
      FP_ARITH("256B_PACKED_DOUBLE", 0x10, 4), FP_ARITH("512B_PACKED_DOUBLE", 0x40, 8)},
     fp_arith},
    {0},
};

static const char fp_flops[] =
    "uses Intel's own weights, which its event list does not state for fused multiply-add";

static const struct th_recipe crestmont_flops[] = {
    {"flops", {{"FP_FLOPS_RETIRED.ALL", EVENT(0xc8, 0x03), 1}}, fp_flops},
    {"flops-single", {{"FP_FLOPS_RETIRED.FP32", EVENT(0xc8, 0x02), 1}}, fp_flops},
    {"flops-double", {{"FP_FLOPS_RETIRED.FP64", EVENT(0xc8, 0x01), 1}}, fp_flops},
    {0},
};

static const char no_fp_event[] = "this core has no event for floating-point operations";

static const struct th_recipe no_flops[] = {
    {"flops", .note = no_fp_event},
    {"flops-single", .note = no_fp_event},
    {"flops-double", .note = no_fp_event},
    {0},
};

/* Branches. */

static const struct th_recipe haswell_branches[] = {
    {"branches-conditional", {{"BR_INST_RETIRED.CONDITIONAL", EVENT(0xc4, 0x01), 1}}, NULL},
    {"branches-taken",
     {{"BR_INST_RETIRED.CONDITIONAL", EVENT(0xc4, 0x01), 1},
      {"BR_INST_RETIRED.NOT_TAKEN", EVENT(0xc4, 0x10), -1}},
     NULL},
    {0},
};

static const struct th_recipe ice_lake_branches[] = {
    {"branches-conditional", {{"BR_INST_RETIRED.COND", EVENT(0xc4, 0x11), 1}}, NULL},
    {"branches-taken", {{"BR_INST_RETIRED.COND_TAKEN", EVENT(0xc4, 0x01), 1}}, NULL},
    {0},
};

/* Without the mask's second byte these would miss the branches taken forward. */
static const struct th_recipe lion_cove_branches[] = {
    {"branches-conditional", {{"BR_INST_RETIRED.COND", EVENT(0xc4, 0x111), 1}}, NULL},
    {"branches-taken", {{"BR_INST_RETIRED.COND_TAKEN", EVENT(0xc4, 0x101), 1}}, NULL},
    {0},
};

static const struct th_recipe gracemont_branches[] = {
    {"branches-conditional", {{"BR_INST_RETIRED.COND", EVENT(0xc4, 0x7e), 1}}, NULL},
    {"branches-taken", {{"BR_INST_RETIRED.COND_TAKEN", EVENT(0xc4, 0xfe), 1}}, NULL},
    {0},
};

/* Stalls. A fetch stall is a cycle with every issue slot empty, so its mask is the core's width. */

#define EMPTY_SLOTS(width)                                                                         \
    { "IDQ_UOPS_NOT_DELIVERED.CYCLES_0_UOPS_DELIV.CORE", EVENT(0x9c, 0x01) | CMASK(width), 1 }

static const struct th_recipe haswell_stalls[] = {
    {"load-stalls", {{"CYCLE_ACTIVITY.STALLS_LDM_PENDING", EVENT(0xa3, 0x06) | CMASK(6), 1}}, NULL},
    {"fetch-stalls", {EMPTY_SLOTS(4)}, NULL},
    {0},
};

static const struct th_recipe skylake_stalls[] = {
    {"load-stalls", {{"CYCLE_ACTIVITY.STALLS_MEM_ANY", EVENT(0xa3, 0x14) | CMASK(20), 1}}, NULL},
    {"fetch-stalls", {EMPTY_SLOTS(4)}, NULL},
    {0},
};

static const struct th_recipe ice_lake_stalls[] = {
    {"load-stalls", {{"CYCLE_ACTIVITY.STALLS_MEM_ANY", EVENT(0xa3, 0x14) | CMASK(20), 1}}, NULL},
    {"fetch-stalls", {EMPTY_SLOTS(5)}, NULL},
    {0},
};

static const struct th_recipe golden_cove_stalls[] = {
    {"load-stalls", {{"EXE_ACTIVITY.BOUND_ON_LOADS", EVENT(0xa6, 0x21) | CMASK(5), 1}}, NULL},
    {"fetch-stalls", {EMPTY_SLOTS(6)}, NULL},
    {0},
};

static const struct th_recipe lion_cove_stalls[] = {
    {"load-stalls", {{"EXE_ACTIVITY.BOUND_ON_LOADS", EVENT(0xa6, 0x21) | CMASK(5), 1}}, NULL},
    {"fetch-stalls", {{"IDQ_BUBBLES.STARVATION_CYCLES", EVENT(0x9c, 0x01) | CMASK(8), 1}}, NULL},
    {0},
};

static const char load_misses[] = "counts only waits for loads that missed L1";
static const char fetch_misses[] = "counts only waits after an instruction cache or TLB miss";

static const struct th_recipe gracemont_stalls[] = {
    {"load-stalls", {{"MEM_BOUND_STALLS.LOAD", EVENT(0x34, 0x07), 1}}, load_misses},
    {"fetch-stalls", {{"MEM_BOUND_STALLS.IFETCH", EVENT(0x34, 0x38), 1}}, fetch_misses},
    {0},
};

static const struct th_recipe crestmont_stalls[] = {
    {"load-stalls", {{"MEM_BOUND_STALLS_LOAD.ALL", EVENT(0x34, 0x7f), 1}}, load_misses},
    {"fetch-stalls", {{"MEM_BOUND_STALLS_IFETCH.ALL", EVENT(0x35, 0x7f), 1}}, fetch_misses},
    {0},
};

/* PEBS. It knows only events that belong to a retired instruction, which a line's fill does not. */

static const char retired_loads[] =
    "counts only retired loads that missed, since PEBS records no other misses";

#define MISSING_LOADS(event, name, select, umask)                                                  \
    { event, {{name, EVENT(select, umask), 1}}, retired_loads }

static const struct th_recipe haswell_pebs_misses[] = {
    MISSING_LOADS("l1d-misses", "MEM_LOAD_UOPS_RETIRED.L1_MISS", 0xd1, 0x08),
    MISSING_LOADS("l2-misses", "MEM_LOAD_UOPS_RETIRED.L2_MISS", 0xd1, 0x10),
    MISSING_LOADS("llc-misses", "MEM_LOAD_UOPS_RETIRED.L3_MISS", 0xd1, 0x20),
    MISSING_LOADS("dtlb-misses", "MEM_UOPS_RETIRED.STLB_MISS_LOADS", 0xd0, 0x11),
    {0},
};

static const struct th_recipe skylake_pebs_misses[] = {
    MISSING_LOADS("l1d-misses", "MEM_LOAD_RETIRED.L1_MISS", 0xd1, 0x08),
    MISSING_LOADS("l2-misses", "MEM_LOAD_RETIRED.L2_MISS", 0xd1, 0x10),
    MISSING_LOADS("llc-misses", "MEM_LOAD_RETIRED.L3_MISS", 0xd1, 0x20),
    MISSING_LOADS("dtlb-misses", "MEM_INST_RETIRED.STLB_MISS_LOADS", 0xd0, 0x11),
    {0},
};

static const struct th_recipe gracemont_pebs_misses[] = {
    MISSING_LOADS("l2-misses", "MEM_LOAD_UOPS_RETIRED.L2_MISS", 0xd1, 0x10),
    MISSING_LOADS("llc-misses", "MEM_LOAD_UOPS_RETIRED_MISC.L3_MISS", 0xd2, 0x20),
    MISSING_LOADS("dtlb-misses", "MEM_UOPS_RETIRED.STLB_MISS_LOADS", 0xd0, 0x11),
    {0},
};

static const struct th_recipe crestmont_pebs_misses[] = {
    MISSING_LOADS("l2-misses", "MEM_LOAD_UOPS_RETIRED.L2_MISS", 0xd1, 0x80),
    MISSING_LOADS("dtlb-misses", "MEM_UOPS_RETIRED.STLB_MISS_LOADS", 0xd0, 0x11),
    {0},
};

static const struct th_recipe haswell_pebs_branches[] = {
    {"branches", {{"BR_INST_RETIRED.ALL_BRANCHES_PEBS", EVENT(0xc4, 0x04), 1}}, NULL},
    {"branch-misses", {{"BR_MISP_RETIRED.ALL_BRANCHES_PEBS", EVENT(0xc5, 0x04), 1}}, NULL},
    {0},
};

static const struct th_pebs haswell_pebs = {.has_data_for_misses = true,
                                            .sets = {haswell_pebs_misses, haswell_pebs_branches}};
static const struct th_pebs skylake_pebs = {.has_data_for_misses = true,
                                            .sets = {skylake_pebs_misses, haswell_pebs_branches}};
static const struct th_pebs ice_lake_pebs = {
    .has_all_branches = true, .has_data_for_misses = true, .sets = {skylake_pebs_misses}};
static const struct th_pebs gracemont_pebs = {
    .has_all_branches = true, .has_data_for_misses = true, .sets = {gracemont_pebs_misses}};
static const struct th_pebs crestmont_pebs = {.has_all_branches = true,
                                              .sets = {crestmont_pebs_misses}};

/* These are the families that Intel's lists mark as precise on every core that has them. Cycles
 * have no one cause, and PEBS gives the instruction that retires next. */
enum th_pebs_record th_core_pebs_record(const struct th_core *core, uint64_t config) {
    enum { CYCLES = 0x3c, INSTRUCTIONS = 0xc0, BRANCHES = 0xc4, BRANCH_MISSES = 0xc5 };
    enum { FRONT_END = 0xc6, LATENCY = 0xcd, ACCESSES = 0xd0, LAST_OUTCOME = 0xd4 };
    enum { NOT_TAKEN = 0x10, FAR = 0x40 };
    const uint64_t qualifiers = 0xffa40000; /* a threshold, inversion, any thread and edges */
    const struct th_pebs *pebs = core ? core->pebs : &(const struct th_pebs){0};
    uint64_t select = config & 0xff, umask = config >> 8 & 0xff;
    if (!pebs || config & qualifiers)
        return PEBS_NOTHING;
    if (select == LATENCY || select == ACCESSES)
        return PEBS_INSTRUCTION_AND_DATA;
    if (select > ACCESSES && select <= LAST_OUTCOME)
        return pebs->has_data_for_misses ? PEBS_INSTRUCTION_AND_DATA : PEBS_INSTRUCTION;
    bool is_known = config == CYCLES || select == INSTRUCTIONS || select == FRONT_END;
    if (select == BRANCHES || select == BRANCH_MISSES)
        is_known = pebs->has_all_branches || (umask != 0 && umask != NOT_TAKEN && umask != FAR);
    return is_known ? PEBS_INSTRUCTION : PEBS_NOTHING;
}

/* The cores. */

#define HASWELL_SETS                                                                               \
    haswell_memory, haswell_l1d_accesses, haswell_l1d_misses, haswell_l1i, haswell_l2, llc,        \
        haswell_dtlb, haswell_branches, haswell_stalls
#define SKYLAKE_CACHES                                                                             \
    skylake_memory, haswell_l1d_misses, skylake_l1i, haswell_l2, llc, haswell_dtlb
#define GOLDEN_COVE_SETS                                                                           \
    skylake_memory, haswell_l1d_misses, golden_cove_l1i, haswell_l2, llc, golden_cove_dtlb,        \
        ice_lake_branches, golden_cove_stalls
#define CRESTMONT_SETS                                                                             \
    haswell_memory, crestmont_l1d, gracemont_l1i, gracemont_l2, llc, haswell_dtlb,                 \
        gracemont_branches, crestmont_stalls, crestmont_flops

static const struct th_core haswell = {"Intel Haswell", {HASWELL_SETS, no_flops}, &haswell_pebs};
static const struct th_core broadwell = {
    "Intel Broadwell", {HASWELL_SETS, flops_256}, &haswell_pebs};
static const struct th_core skylake = {
    "Intel Skylake", {SKYLAKE_CACHES, haswell_branches, skylake_stalls, flops_256}, &skylake_pebs};
static const struct th_core skylake_server = {
    "Intel Skylake server",
    {SKYLAKE_CACHES, haswell_branches, skylake_stalls, flops_512},
    &skylake_pebs};
static const struct th_core ice_lake = {
    "Intel Ice Lake",
    {SKYLAKE_CACHES, ice_lake_branches, ice_lake_stalls, flops_512},
    &ice_lake_pebs};
static const struct th_core golden_cove = {
    "Intel Golden Cove", {GOLDEN_COVE_SETS, flops_256}, &ice_lake_pebs};
static const struct th_core golden_cove_server = {
    "Intel Golden Cove server", {GOLDEN_COVE_SETS, flops_512}, &ice_lake_pebs};
static const struct th_core redwood_cove = {
    "Intel Redwood Cove", {GOLDEN_COVE_SETS, flops_256}, &ice_lake_pebs};
static const struct th_core redwood_cove_server = {
    "Intel Redwood Cove server", {GOLDEN_COVE_SETS, flops_512}, &ice_lake_pebs};
static const struct th_core lion_cove = {"Intel Lion Cove",
                                         {skylake_memory, lion_cove_l1d_misses, golden_cove_l1i,
                                          lion_cove_l2, llc, golden_cove_dtlb, lion_cove_branches,
                                          lion_cove_stalls, flops_256},
                                         &ice_lake_pebs};
static const struct th_core gracemont = {"Intel Gracemont",
                                         {haswell_memory, gracemont_l1d, gracemont_l1i,
                                          gracemont_l2, llc, haswell_dtlb, gracemont_branches,
                                          gracemont_stalls, no_flops},
                                         &gracemont_pebs};
static const struct th_core crestmont = {"Intel Crestmont", {CRESTMONT_SETS}, &crestmont_pebs};
static const struct th_core skymont = {"Intel Skymont", {CRESTMONT_SETS}, &crestmont_pebs};

#define MODEL(model, core)                                                                         \
    { 6, model, model, NULL, &(core) }

/* One model number covers both kinds of core, and their event codes clash. Only the PMU's name
 * tells them apart, so under any other name the core is unknown. */
// clang-format off
#define HYBRID(model, p_core, e_core) \
    {6, model, model, "cpu_core", &(p_core)}, {6, model, model, "cpu_atom", &(e_core)}
// clang-format on

const struct th_core_models th_intel_models[] = {
    MODEL(0x3c, haswell),
    MODEL(0x3f, haswell), /* server */
    MODEL(0x45, haswell),
    MODEL(0x46, haswell),
    MODEL(0x3d, broadwell),
    MODEL(0x47, broadwell),
    MODEL(0x4f, broadwell), /* server */
    MODEL(0x56, broadwell), /* Xeon D */
    MODEL(0x4e, skylake),
    MODEL(0x5e, skylake),
    MODEL(0x8e, skylake), /* Kaby, Coffee, Whiskey and Amber Lake */
    MODEL(0x9e, skylake),
    MODEL(0xa5, skylake), /* Comet Lake */
    MODEL(0xa6, skylake),
    MODEL(0x55, skylake_server), /* also Cascade and Cooper Lake */
    MODEL(0x7d, ice_lake),
    MODEL(0x7e, ice_lake),
    MODEL(0x6a, ice_lake), /* server */
    MODEL(0x6c, ice_lake),
    MODEL(0x8c, ice_lake), /* Tiger Lake */
    MODEL(0x8d, ice_lake),
    MODEL(0xa7, ice_lake),            /* Rocket Lake */
    MODEL(0x8f, golden_cove_server),  /* Sapphire Rapids */
    MODEL(0xcf, golden_cove_server),  /* Emerald Rapids */
    MODEL(0xad, redwood_cove_server), /* Granite Rapids */
    MODEL(0xae, redwood_cove_server),
    MODEL(0xbe, gracemont),               /* Alder Lake-N */
    MODEL(0xaf, crestmont),               /* Sierra Forest */
    HYBRID(0x97, golden_cove, gracemont), /* Alder Lake */
    HYBRID(0x9a, golden_cove, gracemont),
    HYBRID(0xb7, golden_cove, gracemont), /* Raptor Lake */
    HYBRID(0xba, golden_cove, gracemont),
    HYBRID(0xbf, golden_cove, gracemont),
    HYBRID(0xaa, redwood_cove, crestmont), /* Meteor Lake */
    HYBRID(0xac, redwood_cove, crestmont),
    HYBRID(0xb5, redwood_cove, crestmont), /* Arrow Lake-U */
    HYBRID(0xbd, lion_cove, skymont),      /* Lunar Lake */
    HYBRID(0xc6, lion_cove, skymont),      /* Arrow Lake */
    HYBRID(0xc5, lion_cove, skymont),      /* Arrow Lake-H, which has a third kind of core */
    {6, 0xc5, 0xc5, "cpu_lowpower", &crestmont},
    {0},
};
