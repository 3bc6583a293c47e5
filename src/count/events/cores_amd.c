/* AMD's cores. A set of recipes is named for the first core that has it.
 *
 * Counts of flops are wrong before Linux 5.6. They take a pair of counters, and on Zen 5 each
 * precision takes two pairs, of the three that there are. */
#include "count/events/core_tables.h"

/* The fields of PERF_CTL. The event select's top four bits are at bit 32. */
#define EVENT(select, umask) ((select) % 0x100 | (umask) << 8 | (uint64_t)((select) / 0x100) << 32)

static const char dispatched[] = "counts micro-operations dispatched, speculative ones too";
static const char l1_prefetches[] = "includes L1's prefetches but not L2's own";
static const char shared_l3[] = "AMD counts L3 on a separate PMU that is shared between cores";

static const struct th_recipe every_zen[] = {
    /* The unit masks add up. ld_st_dispatch is an operation that both loads and stores. */
    {"loads", {{"ls_dispatch.ld_dispatch+ld_st_dispatch", EVENT(0x29, 0x05), 1}}, dispatched},
    {"stores", {{"ls_dispatch.store_dispatch+ld_st_dispatch", EVENT(0x29, 0x06), 1}}, dispatched},
    {"l1d-accesses", {{"ls_dispatch.all", EVENT(0x29, 0x07), 1}}, dispatched},
    {"l1d-misses",
     {{"l2_cache_req_stat.dc_access_in_l2", EVENT(0x64, 0xf8), 1}},
     "counts the data cache's requests to L2, its prefetches too"},
    {"l2-accesses", {{"l2_cache_req_stat.all", EVENT(0x64, 0xff), 1}}, l1_prefetches},
    {"l2-misses", {{"l2_cache_req_stat.ic_dc_miss_in_l2", EVENT(0x64, 0x09), 1}}, l1_prefetches},
    {"llc-accesses", .note = shared_l3},
    {"llc-misses", .note = shared_l3},
    {"dtlb-misses", {{"ls_l1_d_tlb_miss.all_l2_miss", EVENT(0x45, 0xf0), 1}}, NULL},
    {"branches-conditional", {{"ex_ret_cond", EVENT(0xd1, 0x00), 1}}, NULL},
    /* All taken branches, less the unconditional ones. */
    {"branches-taken",
     {{"ex_ret_brn_tkn", EVENT(0xc4, 0x00), 1},
      {"ex_ret_cond", EVENT(0xd1, 0x00), 1},
      {"ex_ret_brn", EVENT(0xc2, 0x00), -1}},
     NULL},
    {0},
};

/* The L1 instruction cache. */

static const char op_cache[] = "code run from the op cache may not be counted";

static const struct th_recipe zen1_l1i[] = {
    {"l1i-accesses",
     {{"ic_fw32", EVENT(0x80, 0x00), 1}},
     "counts 32-byte fetches; code run from the op cache may not be counted"},
    {"l1i-misses", {{"ic_fw32_miss", EVENT(0x81, 0x00), 1}}, "counts 32-byte fetches"},
    {0},
};

/* The kernel's generic events keep Zen 1's codes, which libpfm4 does not list for later cores. */
static const struct th_recipe zen2_l1i[] = {
    {"l1i-accesses", .note = "this core has no dependable event for instruction cache accesses"},
    {"l1i-misses",
     {{"ic_cache_fill_l2", EVENT(0x82, 0x00), 1}, {"ic_cache_fill_sys", EVENT(0x83, 0x00), 1}},
     "counts lines filled, prefetched ones too"},
    {0},
};

static const struct th_recipe zen3_l1i[] = {
    {"l1i-accesses",
     {{"ic_tag_hit_miss.all_instruction_cache_accesses", EVENT(0x18e, 0x1f), 1}},
     op_cache},
    {"l1i-misses", {{"ic_tag_hit_miss.instruction_cache_miss", EVENT(0x18e, 0x18), 1}}, NULL},
    {0},
};

/* Flops. The event counts lanes, and a fused multiply-add twice. It can add more in a cycle than
 * one counter takes, so the kernel gives it a merged pair. */

static const char sse_avx[] =
    "leaves out x87 and perhaps min and max; wrong before Linux 5.6, which pairs its counters";
static const char mixed_precision[] = "this core has no dependable event for one precision alone";

static const struct th_recipe zen1_flops[] = {
    {"flops", {{"fp_ret_sse_avx_ops.sp_*+dp_*", EVENT(0x03, 0xff), 1}}, sse_avx},
    {"flops-single", {{"fp_ret_sse_avx_ops.sp_*", EVENT(0x03, 0x0f), 1}}, sse_avx},
    {"flops-double", {{"fp_ret_sse_avx_ops.dp_*", EVENT(0x03, 0xf0), 1}}, sse_avx},
    {0},
};

static const struct th_recipe zen2_flops[] = {
    {"flops", {{"fp_ret_sse_avx_ops.add_sub+mult+div+mac", EVENT(0x03, 0x0f), 1}}, sse_avx},
    {"flops-single", .note = mixed_precision},
    {"flops-double", .note = mixed_precision},
    {0},
};

/* The mask's top three bits choose one type, or 0 for all, among the operations in its low four. */
static const struct th_recipe zen5_flops[] = {
    {"flops", {{"fp_ret_sse_avx_ops.add_sub+mult+div+mac", EVENT(0x03, 0x0f), 1}}, sse_avx},
    {"flops-single",
     {{"fp_ret_sse_avx_ops.scalar_single_flops+all", EVENT(0x03, 0x4f), 1},
      {"fp_ret_sse_avx_ops.packed_single_flops+all", EVENT(0x03, 0x6f), 1}},
     sse_avx},
    {"flops-double",
     {{"fp_ret_sse_avx_ops.scalar_double_flops+all", EVENT(0x03, 0x8f), 1},
      {"fp_ret_sse_avx_ops.packed_double_flops+all", EVENT(0x03, 0xaf), 1}},
     sse_avx},
    {0},
};

/* Stalls. */

static const char no_load_stalls[] = "this core has no event for cycles spent waiting for data";

static const struct th_recipe zen1_stalls[] = {
    {"load-stalls", .note = no_load_stalls},
    {"fetch-stalls", .note = "this core has no event for cycles with no decoded instruction ready"},
    {0},
};

static const struct th_recipe zen2_stalls[] = {
    {"load-stalls", .note = no_load_stalls},
    {"fetch-stalls", {{"de_dis_uop_queue_empty_di0", EVENT(0xa9, 0x00), 1}}, NULL},
    {0},
};

static const struct th_recipe zen4_stalls[] = {
    {"load-stalls", {{"ex_no_retire.load_not_complete", EVENT(0xd6, 0xa2), 1}}, NULL},
    {"fetch-stalls", {{"de_op_queue_empty", EVENT(0xa9, 0x00), 1}}, NULL},
    {0},
};

static const struct th_core zen1 = {"AMD Zen 1",
                                    .sets = {every_zen, zen1_l1i, zen1_flops, zen1_stalls}};
static const struct th_core zen2 = {"AMD Zen 2",
                                    .sets = {every_zen, zen2_l1i, zen2_flops, zen2_stalls}};
static const struct th_core zen3 = {"AMD Zen 3",
                                    .sets = {every_zen, zen3_l1i, zen2_flops, zen2_stalls}};
static const struct th_core zen4 = {"AMD Zen 4",
                                    .sets = {every_zen, zen3_l1i, zen2_flops, zen4_stalls}};
static const struct th_core zen5 = {"AMD Zen 5",
                                    .sets = {every_zen, zen3_l1i, zen5_flops, zen4_stalls}};

/* Generations interleave within a family, and the gaps in 0x1a hold Zen 6. */
// clang-format off
const struct th_core_models th_amd_models[] = {
    {0x17, 0x00, 0x2f, NULL, &zen1},
    {0x17, 0x30, 0x4f, NULL, &zen2},
    {0x17, 0x60, 0x7f, NULL, &zen2},
    {0x17, 0x90, 0x91, NULL, &zen2},
    {0x17, 0xa0, 0xaf, NULL, &zen2},
    {0x19, 0x00, 0x0f, NULL, &zen3},
    {0x19, 0x10, 0x1f, NULL, &zen4},
    {0x19, 0x20, 0x5f, NULL, &zen3},
    {0x19, 0x60, 0xaf, NULL, &zen4},
    {0x1a, 0x00, 0x2f, NULL, &zen5},
    {0x1a, 0x40, 0x4f, NULL, &zen5},
    {0x1a, 0x60, 0x7f, NULL, &zen5},
    {0x1a, 0xd0, 0xd7, NULL, &zen5},
    {0},
};
// clang-format on
