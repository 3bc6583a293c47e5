/* arm64 cores. The architecture numbers the events, but each core has only some of them, and one
 * that it lacks opens without error and counts nothing. A set of recipes is named for the first
 * core that has it. QEMU reports a real core, but emulates almost none of its events. */
#include "count/events/core_tables.h"

/* Loads and stores. */

static const char per_instruction[] = "counts instructions, however many registers each one moves";
static const char speculative[] = "counts operations started, speculative ones too";

static const struct th_recipe retired_memory[] = {
    {"loads", {{"LD_RETIRED", 0x06, 1}}, per_instruction},
    {"stores", {{"ST_RETIRED", 0x07, 1}}, per_instruction},
    {0},
};

static const struct th_recipe speculative_memory[] = {
    {"loads", {{"LD_SPEC", 0x70, 1}}, speculative},
    {"stores", {{"ST_SPEC", 0x71, 1}}, speculative},
    {0},
};

/* Caches. The kernel's generic L1 data events leave out stores on some cores, and its generic TLB
 * event counts misses that the second-level TLB serves. */

static const struct th_recipe l1[] = {
    {"l1d-accesses", {{"L1D_CACHE", 0x04, 1}}, NULL},
    {"l1d-misses", {{"L1D_CACHE_REFILL", 0x03, 1}}, NULL},
    {"l1i-accesses", {{"L1I_CACHE", 0x14, 1}}, NULL},
    {"l1i-misses", {{"L1I_CACHE_REFILL", 0x01, 1}}, NULL},
    {0},
};

static const struct th_recipe l2[] = {
    {"l2-accesses", {{"L2D_CACHE", 0x16, 1}}, "includes write-backs from L1"},
    {"l2-misses", {{"L2D_CACHE_REFILL", 0x17, 1}}, NULL},
    {0},
};

static const char optional_l2[] = "L2 is optional on this core; without one, this is not about L2";

static const struct th_recipe a55_l2[] = {
    {"l2-accesses", {{"L2D_CACHE", 0x16, 1}}, optional_l2},
    {"l2-misses", {{"L2D_CACHE_REFILL", 0x17, 1}}, optional_l2},
    {0},
};

static const char last_level[] = "counts reads only, at the level that firmware set as the last";
static const char nothing_past_l2[] = "this core has no events for a cache beyond L2";

static const struct th_recipe llc[] = {
    {"llc-accesses", {{"LL_CACHE_RD", 0x36, 1}}, last_level},
    {"llc-misses", {{"LL_CACHE_MISS_RD", 0x37, 1}}, last_level},
    {0},
};

static const struct th_recipe no_llc[] = {
    {"llc-accesses", .note = nothing_past_l2},
    {"llc-misses", .note = nothing_past_l2},
    {0},
};

static const struct th_recipe dtlb_refills[] = {
    {"dtlb-misses",
     {{"L1D_TLB_REFILL", 0x05, 1}},
     "counts first-level TLB misses, even those that the second level serves"},
    {0},
};

static const struct th_recipe dtlb_walks[] = {
    {"dtlb-misses", {{"DTLB_WALK", 0x34, 1}}, NULL},
    {0},
};

/* Branches. The kernel's generic event can be PC_WRITE_RETIRED, which may leave out branches not
 * taken, and its generic misses are speculative. */

static const struct th_recipe speculative_branches[] = {
    {"branches", {{"BR_PRED", 0x12, 1}}, "counts predictable branches, speculative ones too"},
    {"branch-misses", {{"BR_MIS_PRED", 0x10, 1}}, "includes speculative branches"},
    {0},
};

static const struct th_recipe retired_branches[] = {
    {"branches", {{"BR_RETIRED", 0x21, 1}}, NULL},
    {"branch-misses", {{"BR_MIS_PRED_RETIRED", 0x22, 1}}, NULL},
    {0},
};

static const char no_conditional[] = "this core has no event for conditional branches";
static const char no_taken[] = "this core has no event for taken conditional branches";

static const struct th_recipe a53_conditions[] = {
    {"branches-conditional", {{"BR_COND", 0xc9, 1}}, NULL},
    {"branches-taken", .note = no_taken},
    {0},
};

static const struct th_recipe a55_conditions[] = {
    {"branches-conditional", {{"BR_COND_PRED", 0xc9, 1}}, NULL},
    {"branches-taken", .note = no_taken},
    {0},
};

static const struct th_recipe no_conditions[] = {
    {"branches-conditional", .note = no_conditional},
    {"branches-taken", .note = no_taken},
    {0},
};

/* Flops. Both events count lanes, and a fused multiply-add twice, but FP_SCALE_OPS_SPEC counts as
 * if SVE vectors had 128 bits. */

static const char no_fp_event[] = "this core has no event for floating-point operations";
static const char mixed_precision[] = "this core does not count operations by precision";

static const struct th_recipe no_flops[] = {
    {"flops", .note = no_fp_event},
    {"flops-single", .note = no_fp_event},
    {"flops-double", .note = no_fp_event},
    {0},
};

static const struct th_recipe flops_128[] = {
    {"flops",
     {{"FP_FIXED_OPS_SPEC", 0x80c1, 1}, {"FP_SCALE_OPS_SPEC", 0x80c0, 1}},
     "includes speculative operations and inactive SVE lanes"},
    {"flops-single", .note = mixed_precision},
    {"flops-double", .note = mixed_precision},
    {0},
};

static const struct th_recipe flops_256[] = {
    {"flops",
     {{"FP_FIXED_OPS_SPEC", 0x80c1, 1}, {"FP_SCALE_OPS_SPEC", 0x80c0, 2}},
     "includes speculative operations and inactive SVE lanes; assumes SVE runs at 256 bits"},
    {"flops-single", .note = mixed_precision},
    {"flops-double", .note = mixed_precision},
    {0},
};

/* Stalls. STALL_BACKEND is no stand-in for load stalls: it also counts waits for arithmetic. */

static const char no_load_stalls[] = "this core has no event for cycles spent waiting for data";
static const char load_misses[] = "counts only waits for loads that missed L1";

static const struct th_recipe a53_stalls[] = {
    {"load-stalls", {{"LD_DEP_STALL", 0xe7, 1}}, load_misses},
    {"fetch-stalls",
     {{"IC_DEP_STALL", 0xe1, 1}},
     "counts only waits after an instruction cache miss"},
    {0},
};

static const struct th_recipe a55_stalls[] = {
    {"load-stalls", {{"STALL_BACKEND_LD", 0xe7, 1}}, NULL},
    {"fetch-stalls", {{"STALL_FRONTEND", 0x23, 1}}, NULL},
    {0},
};

static const struct th_recipe a57_stalls[] = {
    {"load-stalls", .note = no_load_stalls},
    {"fetch-stalls", .note = "this core has no event for cycles spent waiting for instructions"},
    {0},
};

static const struct th_recipe a76_stalls[] = {
    {"load-stalls", .note = no_load_stalls},
    {"fetch-stalls", {{"STALL_FRONTEND", 0x23, 1}}, NULL},
    {0},
};

static const struct th_recipe a78_stalls[] = {
    {"load-stalls", {{"STALL_BACKEND_MEM", 0x4005, 1}}, "counts only waits for data beyond L2"},
    {"fetch-stalls", {{"STALL_FRONTEND", 0x23, 1}}, NULL},
    {0},
};

/* The two terms do not overlap: Arm's own metrics add them. */
static const struct th_recipe n3_stalls[] = {
    {"load-stalls",
     {{"STALL_BACKEND_L1D", 0x8165, 1}, {"STALL_BACKEND_MEM", 0x4005, 1}},
     load_misses},
    {"fetch-stalls", {{"STALL_FRONTEND", 0x23, 1}}, NULL},
    {0},
};

static const struct th_recipe ampere_one_stalls[] = {
    {"load-stalls", {{"STALL_BACKEND_CACHE", 0xd20d, 1}}, load_misses},
    {"fetch-stalls", .note = "erratum AC03_CPU_29 makes this core's count of them wrong"},
    {0},
};

/* The cores. */

#define A57_SETS                                                                                   \
    speculative_memory, l1, l2, no_llc, dtlb_refills, speculative_branches, no_conditions,         \
        a57_stalls, no_flops
#define A76_SETS speculative_memory, l1, l2, llc, dtlb_walks, retired_branches, no_conditions

static const struct th_core a53 = {
    "Arm Cortex-A53", .sets = {retired_memory, l1, l2, no_llc, dtlb_refills, speculative_branches,
                               a53_conditions, a53_stalls, no_flops}};
static const struct th_core a55 = {
    "Arm Cortex-A55", .sets = {retired_memory, l1, a55_l2, llc, dtlb_walks, retired_branches,
                               a55_conditions, a55_stalls, no_flops}};
static const struct th_core a57 = {"Arm Cortex-A57", .sets = {A57_SETS}};
static const struct th_core a72 = {"Arm Cortex-A72", .sets = {A57_SETS}};
static const struct th_core a76 = {"Arm Cortex-A76", .sets = {A76_SETS, a76_stalls, no_flops}};
static const struct th_core a77 = {"Arm Cortex-A77", .sets = {A76_SETS, a76_stalls, no_flops}};
static const struct th_core a78 = {"Arm Cortex-A78", .sets = {A76_SETS, a78_stalls, no_flops}};
static const struct th_core a710 = {"Arm Cortex-A710", .sets = {A76_SETS, a78_stalls, flops_128}};
static const struct th_core x1 = {"Arm Cortex-X1", .sets = {A76_SETS, a78_stalls, no_flops}};
static const struct th_core x2 = {"Arm Cortex-X2", .sets = {A76_SETS, a78_stalls, flops_128}};
static const struct th_core n1 = {"Arm Neoverse N1", .sets = {A76_SETS, a76_stalls, no_flops}};
static const struct th_core n2 = {"Arm Neoverse N2", .sets = {A76_SETS, a78_stalls, flops_128}};
static const struct th_core n3 = {"Arm Neoverse N3", .sets = {A76_SETS, n3_stalls, flops_128}};
static const struct th_core v1 = {"Arm Neoverse V1", .sets = {A76_SETS, a78_stalls, flops_256}};
static const struct th_core v2 = {"Arm Neoverse V2", .sets = {A76_SETS, a78_stalls, flops_128}};
static const struct th_core v3 = {"Arm Neoverse V3", .sets = {A76_SETS, n3_stalls, flops_128}};
static const struct th_core ampere_one = {
    "AmpereOne", .sets = {retired_memory, l1, l2, no_llc, dtlb_walks, retired_branches,
                          no_conditions, ampere_one_stalls, no_flops}};

enum { ARM = 0x41, MICROSOFT = 0x6d, AMPERE = 0xc0 };

#define PART(implementer, part, core)                                                              \
    { implementer, part, part, NULL, &(core) }

const struct th_core_models th_arm_models[] = {
    PART(ARM, 0xd03, a53),
    PART(ARM, 0xd05, a55),
    PART(ARM, 0xd07, a57),
    PART(ARM, 0xd08, a72),
    PART(ARM, 0xd0b, a76),
    PART(ARM, 0xd0d, a77),
    PART(ARM, 0xd41, a78),
    PART(ARM, 0xd4b, a78), /* A78C */
    PART(ARM, 0xd47, a710),
    PART(ARM, 0xd44, x1),
    PART(ARM, 0xd4c, x1), /* X1C */
    PART(ARM, 0xd48, x2),
    PART(ARM, 0xd0c, n1),
    PART(ARM, 0xd49, n2),
    PART(ARM, 0xd8e, n3),
    PART(ARM, 0xd40, v1),
    PART(ARM, 0xd4f, v2),
    PART(ARM, 0xd84, v3),
    PART(MICROSOFT, 0xd49, n2), /* Cobalt 100 */
    PART(AMPERE, 0xac3, ampere_one),
    PART(AMPERE, 0xac4, ampere_one),
    {0},
};
