/* The tables of native events: identification, invariants, and libpfm4 as a second opinion. */
#include "base/common.h"
#include "count/events/core_tables.h"

#include <inttypes.h>
#include <perfmon/pfmlib.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

static const struct th_native_term *terms_end(const struct th_recipe *recipe) {
    size_t count = 0;
    while (count < MAX_NATIVE_TERMS && recipe->terms[count].name)
        count++;
    return recipe->terms + count;
}

static const struct th_core *find(enum th_vendor vendor, uint32_t family, uint32_t model,
                                  const char *pmu) {
    struct th_cpu_id id = {vendor, family, model, ""};
    snprintf(id.pmu, sizeof id.pmu, "%s", pmu);
    return th_core_find(&id);
}

/* From EAX of CPUID leaf 1, or from MIDR_EL1. */
static const struct th_core *identify(enum th_vendor vendor, uint32_t word, const char *pmu) {
    if (vendor == VENDOR_ARM64)
        return find(vendor, word >> 24, word >> 4 & 0xfff, pmu);
    uint32_t family = (word >> 8 & 0xf) + (word >> 20 & 0xff);
    return find(vendor, family, (word >> 4 & 0xf) | (word >> 12 & 0xf0), pmu);
}

static const struct cpu {
    enum th_vendor vendor;
    uint32_t word;
    const char *pmu;
    const char *core;
    const char *libpfm; /* libpfm4's table for it, if version 4.13 has one */
} cpus[] = {
    {VENDOR_INTEL, 0x306c3, "cpu", "Intel Haswell", "hsw"},
    {VENDOR_INTEL, 0x306f2, "cpu", "Intel Haswell", "hsw_ep"},
    {VENDOR_INTEL, 0x306d4, "cpu", "Intel Broadwell", "bdw"},
    {VENDOR_INTEL, 0x406f1, "cpu", "Intel Broadwell", "bdw_ep"},
    {VENDOR_INTEL, 0x506e3, "cpu", "Intel Skylake", "skl"},
    {VENDOR_INTEL, 0xa0655, "", "Intel Skylake", NULL},
    {VENDOR_INTEL, 0x50654, "cpu", "Intel Skylake server", "skx"},
    {VENDOR_INTEL, 0x50657, "cpu", "Intel Skylake server", "clx"},
    {VENDOR_INTEL, 0x706e5, "cpu", "Intel Ice Lake", "icl"},
    {VENDOR_INTEL, 0x606a6, "cpu", "Intel Ice Lake", "icx"},
    {VENDOR_INTEL, 0x806c1, "cpu", "Intel Ice Lake", NULL},
    {VENDOR_INTEL, 0x806f8, "cpu", "Intel Golden Cove server", "spr"},
    {VENDOR_INTEL, 0xc06f2, "cpu", "Intel Golden Cove server", NULL},
    {VENDOR_INTEL, 0xa06d1, "cpu", "Intel Redwood Cove server", NULL},
    {VENDOR_INTEL, 0x90672, "cpu_core", "Intel Golden Cove", NULL},
    {VENDOR_INTEL, 0xb0671, "cpu_atom", "Intel Gracemont", NULL},
    {VENDOR_INTEL, 0xb06e0, "cpu", "Intel Gracemont", NULL},
    {VENDOR_INTEL, 0xa06a4, "cpu_core", "Intel Redwood Cove", NULL},
    {VENDOR_INTEL, 0xa06a4, "cpu_atom", "Intel Crestmont", NULL},
    {VENDOR_INTEL, 0xa06f3, "cpu", "Intel Crestmont", NULL},
    {VENDOR_INTEL, 0xb0650, "cpu_core", "Intel Redwood Cove", NULL},
    {VENDOR_INTEL, 0xb06d1, "cpu_core", "Intel Lion Cove", NULL},
    {VENDOR_INTEL, 0xc0662, "cpu_atom", "Intel Skymont", NULL},
    {VENDOR_INTEL, 0xc0652, "cpu_lowpower", "Intel Crestmont", NULL},
    {VENDOR_AMD, 0x800f12, "cpu", "AMD Zen 1", "amd64_fam17h_zen1"},
    {VENDOR_AMD, 0x830f10, "cpu", "AMD Zen 2", "amd64_fam17h_zen2"},
    {VENDOR_AMD, 0x870f10, "cpu", "AMD Zen 2", NULL},
    {VENDOR_AMD, 0xa00f11, "cpu", "AMD Zen 3", "amd64_fam19h_zen3"},
    {VENDOR_AMD, 0xa50f00, "cpu", "AMD Zen 3", NULL},
    {VENDOR_AMD, 0xa10f11, "cpu", "AMD Zen 4", "amd64_fam19h_zen4"},
    {VENDOR_AMD, 0xaa0f02, "cpu", "AMD Zen 4", NULL},
    {VENDOR_AMD, 0xb00f21, "cpu", "AMD Zen 5", NULL},
    {VENDOR_AMD, 0xb40f40, "cpu", "AMD Zen 5", NULL},
    {VENDOR_ARM64, 0x410fd034, "armv8_cortex_a53", "Arm Cortex-A53", "arm_ac53"},
    {VENDOR_ARM64, 0x412fd050, "", "Arm Cortex-A55", NULL},
    {VENDOR_ARM64, 0x411fd070, "armv8_pmuv3", "Arm Cortex-A57", "arm_ac57"},
    {VENDOR_ARM64, 0x410fd083, "", "Arm Cortex-A72", NULL},
    {VENDOR_ARM64, 0x414fd0b1, "", "Arm Cortex-A76", NULL},
    {VENDOR_ARM64, 0x413fd0c1, "armv8_pmuv3_0", "Arm Neoverse N1", "arm_n1"},
    {VENDOR_ARM64, 0x410fd490, "", "Arm Neoverse N2", "arm_n2"},
    {VENDOR_ARM64, 0x6d0fd490, "", "Arm Neoverse N2", NULL},
    {VENDOR_ARM64, 0x410fd8e0, "", "Arm Neoverse N3", NULL},
    {VENDOR_ARM64, 0x411fd401, "", "Arm Neoverse V1", "arm_v1"},
    {VENDOR_ARM64, 0x410fd4f0, "", "Arm Neoverse V2", "arm_v2"},
    {VENDOR_ARM64, 0x410fd840, "", "Arm Neoverse V3", NULL},
    {VENDOR_ARM64, 0xc00fac30, "", "AmpereOne", NULL},
};

static void known_cpus_are_identified(void **state) {
    (void)state;
    for (const struct cpu *cpu = cpus; cpu < cpus + LENGTH(cpus); cpu++) {
        const struct th_core *core = identify(cpu->vendor, cpu->word, cpu->pmu);
        assert_string_equal(core ? th_core_name(core) : "unknown", cpu->core);
    }
}

static void other_cpus_are_not_guessed(void **state) {
    (void)state;
    assert_null(identify(VENDOR_INTEL, 0x306a9, "cpu"));      /* Ivy Bridge */
    assert_null(identify(VENDOR_INTEL, 0xc06c0, "cpu_core")); /* Panther Lake */
    assert_null(identify(VENDOR_AMD, 0x600f20, "cpu"));       /* Piledriver */
    assert_null(identify(VENDOR_AMD, 0xb50f00, "cpu"));       /* Zen 6 */
    assert_null(identify(VENDOR_ARM64, 0x611f0221, ""));      /* Apple M1 */
    assert_null(identify(VENDOR_ARM64, 0x000f0510, ""));      /* QEMU's "max" */
    assert_null(identify(VENDOR_ARM64, 0x510fd070, ""));      /* another maker's part 0xd07 */
    assert_null(identify(VENDOR_OTHER, 0x506e3, "cpu"));
    assert_null(identify(VENDOR_AMD, 0x506e3, "cpu"));
}

static void hybrid_cpus_need_the_pmu_name(void **state) {
    (void)state;
    static const uint32_t models[] = {0x97, 0x9a, 0xb7, 0xba, 0xbf, 0xaa,
                                      0xac, 0xb5, 0xbd, 0xc5, 0xc6};
    for (size_t i = 0; i < LENGTH(models); i++) {
        assert_non_null(find(VENDOR_INTEL, 6, models[i], "cpu_core"));
        assert_non_null(find(VENDOR_INTEL, 6, models[i], "cpu_atom"));
        assert_null(find(VENDOR_INTEL, 6, models[i], "cpu"));
        assert_null(find(VENDOR_INTEL, 6, models[i], ""));
    }
}

/* Invariants. */

static const struct th_core_models *const vendors[] = {th_intel_models, th_amd_models,
                                                       th_arm_models};

/* Every core has a recipe for each of these, if only to say why it cannot count it. */
static const char *const required_events[] = {"loads",
                                              "stores",
                                              "flops",
                                              "flops-single",
                                              "flops-double",
                                              "load-stalls",
                                              "fetch-stalls",
                                              "l1d-accesses",
                                              "l1d-misses",
                                              "l1i-accesses",
                                              "l1i-misses",
                                              "l2-accesses",
                                              "l2-misses",
                                              "llc-accesses",
                                              "llc-misses",
                                              "dtlb-misses",
                                              "branches-conditional",
                                              "branches-taken"};
static const char *const optional_events[] = {"l2-hits", "branches", "branch-misses"};

static bool is_among(const char *name, const char *const *names, size_t count) {
    for (size_t i = 0; i < count; i++)
        if (strcmp(name, names[i]) == 0)
            return true;
    return false;
}

static void for_each_core(const struct th_core_models *models,
                          void (*check)(const struct th_core *)) {
    for (; models->core; models++)
        check(models->core);
}

static void for_all_cores(void (*check)(const struct th_core *)) {
    for (size_t i = 0; i < LENGTH(vendors); i++)
        for_each_core(vendors[i], check);
}

static bool overlap(const struct th_core_models *a, const struct th_core_models *b) {
    return a->family == b->family && a->first_model <= b->last_model &&
           b->first_model <= a->last_model && (!a->pmu || !b->pmu || strcmp(a->pmu, b->pmu) == 0);
}

static void no_cpu_has_two_entries(void **state) {
    (void)state;
    for (size_t i = 0; i < LENGTH(vendors); i++)
        for (const struct th_core_models *a = vendors[i]; a->core; a++)
            for (const struct th_core_models *b = a + 1; b->core; b++)
                if (overlap(a, b))
                    fail_msg("%s overlaps %s", a->core->name, b->core->name);
}

static void check_recipe(const struct th_core *core, const struct th_recipe *recipe) {
    if (!is_among(recipe->event, required_events, LENGTH(required_events)) &&
        !is_among(recipe->event, optional_events, LENGTH(optional_events)))
        fail_msg("%s: %s is no portable event", core->name, recipe->event);
    if (th_core_recipe(core, recipe->event) != recipe)
        fail_msg("%s has two recipes for %s", core->name, recipe->event);
    assert_true(recipe->terms[0].name || recipe->note);
    if (recipe->note)
        assert_in_range(strlen(recipe->note), 1, 139);
    for (const struct th_native_term *term = recipe->terms; term < terms_end(recipe); term++) {
        assert_int_not_equal(term->weight, 0);
        for (const struct th_native_term *earlier = recipe->terms; earlier < term; earlier++)
            assert_int_not_equal(earlier->config, term->config);
    }
}

static void check_recipes(const struct th_core *core) {
    for (size_t i = 0; i < LENGTH(core->sets) && core->sets[i]; i++)
        for (const struct th_recipe *recipe = core->sets[i]; recipe->event; recipe++)
            check_recipe(core, recipe);
    for (size_t i = 0; i < LENGTH(required_events); i++)
        if (!th_core_recipe(core, required_events[i]))
            fail_msg("%s says nothing of %s", core->name, required_events[i]);
    assert_null(th_core_recipe(core, "instructions"));
}

static void recipes_are_complete_and_unique(void **state) {
    (void)state;
    for_all_cores(check_recipes);
}

static int32_t weight_of(const struct th_recipe *recipe, uint64_t config) {
    for (const struct th_native_term *term = recipe->terms; term < terms_end(recipe); term++)
        if (term->config == config)
            return term->weight;
    return 0;
}

static void check_l2_sum(const struct th_core *core) {
    const struct th_recipe *accesses = th_core_recipe(core, "l2-accesses");
    const struct th_recipe *hits = th_core_recipe(core, "l2-hits");
    const struct th_recipe *misses = th_core_recipe(core, "l2-misses");
    const struct th_recipe *all[] = {accesses, hits, misses};
    for (size_t i = 0; hits && i < LENGTH(all); i++)
        for (const struct th_native_term *term = all[i]->terms; term < terms_end(all[i]); term++)
            assert_int_equal(weight_of(hits, term->config) + weight_of(misses, term->config),
                             weight_of(accesses, term->config));
}

static void hits_and_misses_make_accesses(void **state) {
    (void)state;
    for_all_cores(check_l2_sum);
}

/* What an x86 recipe adds for one event that has this bit of the unit mask. */
static int32_t weight_of_mask_bit(const struct th_core *core, const char *event, unsigned bit) {
    int32_t weight = 0;
    const struct th_recipe *recipe = th_core_recipe(core, event);
    for (const struct th_native_term *term = recipe->terms; term < terms_end(recipe); term++)
        if (term->config >> (8 + bit) & 1)
            weight += term->weight;
    return weight;
}

/* FP_ARITH's mask has two bits, double then single, for each of scalar, 128, 256 and 512 bits. */
static void check_intel_lanes(const struct th_core *core) {
    if ((th_core_recipe(core, "flops")->terms[0].config & 0xff) != 0xc7)
        return;
    bool has_avx512 = strstr(core->name, "server") || strstr(core->name, "Ice Lake");
    for (unsigned bit = 0; bit < (has_avx512 ? 8 : 6); bit++) {
        bool single = bit % 2;
        int32_t lanes = bit < 2 ? 1 : (64 << bit / 2) / (single ? 32 : 64);
        assert_int_equal(weight_of_mask_bit(core, "flops", bit), lanes);
        assert_int_equal(weight_of_mask_bit(core, "flops-single", bit), single ? lanes : 0);
        assert_int_equal(weight_of_mask_bit(core, "flops-double", bit), single ? 0 : lanes);
    }
}

/* Zen 5's mask has a number for the type, and tests/test_fake_cores.c adds those up. */
static void check_precision_sum(const struct th_core *core) {
    if (!th_core_recipe(core, "flops-single")->terms[0].name || strstr(core->name, "Zen 5"))
        return;
    for (unsigned bit = 0; bit < 8; bit++)
        assert_int_equal(weight_of_mask_bit(core, "flops-single", bit) +
                             weight_of_mask_bit(core, "flops-double", bit),
                         weight_of_mask_bit(core, "flops", bit));
}

static void check_sve_width(const struct th_core *core) {
    const struct th_recipe *flops = th_core_recipe(core, "flops");
    if (!flops->terms[0].name)
        return;
    int32_t vector_bits = strcmp(core->name, "Arm Neoverse V1") == 0 ? 256 : 128;
    assert_int_equal(weight_of(flops, 0x80c0), vector_bits / 128);
    assert_int_equal(weight_of(flops, 0x80c1), 1);
}

static void flops_weights_match_lanes(void **state) {
    (void)state;
    for_each_core(th_intel_models, check_intel_lanes);
    for_each_core(th_intel_models, check_precision_sum);
    for_each_core(th_amd_models, check_precision_sum);
    for_each_core(th_arm_models, check_sve_width);
}

/* libpfm4 does not know these cores, so the value is spelled out from Intel's list. */
static void second_unit_mask_is_at_bit_40(void **state) {
    (void)state;
    const struct th_core *core = find(VENDOR_INTEL, 6, 0xc6, "cpu_core");
    assert_int_equal(th_core_recipe(core, "branches-conditional")->terms[0].config, 0x100000011c4);
}

/* libpfm4 as the oracle. */

#define ZEN_L2 "CORE_TO_L2_CACHEABLE_REQUEST_ACCESS_STATUS"
#define ZEN_L2_DATA ":LS_RD_BLK_C_S:LS_RD_BLK_L_HIT_X:LS_RD_BLK_L_HIT_S:LS_RD_BLK_X:LS_RD_BLK_C"
#define ZEN1_SINGLE ":SP_ADD_SUB_FLOPS:SP_MULT_FLOPS:SP_DIV_FLOPS:SP_MULT_ADD_FLOPS"
#define ZEN1_DOUBLE ":DP_ADD_SUB_FLOPS:DP_MULT_FLOPS:DP_DIV_FLOPS:DP_MULT_ADD_FLOPS"

/* Where libpfm4's name is not the vendor's. A name may have several, for different tables. */
static const struct spelling {
    const char *vendor, *libpfm;
} spellings[] = {
    {"FP_ARITH_INST_RETIRED.SCALAR", "FP_ARITH_INST_RETIRED:SCALAR_SINGLE:SCALAR_DOUBLE"},
    {"FP_ARITH_INST_RETIRED.4_FLOPS",
     "FP_ARITH_INST_RETIRED:128B_PACKED_SINGLE:256B_PACKED_DOUBLE"},
    {"FP_ARITH_INST_RETIRED.8_FLOPS",
     "FP_ARITH_INST_RETIRED:256B_PACKED_SINGLE:512B_PACKED_DOUBLE"},
    {"IDQ_UOPS_NOT_DELIVERED.CYCLES_0_UOPS_DELIV.CORE",
     "IDQ_UOPS_NOT_DELIVERED:CYCLES_0_UOPS_DELIV_CORE"},
    {"LONGEST_LAT_CACHE.REFERENCE", "LONGEST_LAT_CACHE:REFERENCES"},
    {"LONGEST_LAT_CACHE.MISS", "LONGEST_LAT_CACHE:MISSES"},

    {"ls_dispatch.ld_dispatch+ld_st_dispatch", "LS_DISPATCH:LD_DISPATCH:LD_ST_DISPATCH"},
    {"ls_dispatch.store_dispatch+ld_st_dispatch", "LS_DISPATCH:STORE_DISPATCH:LD_ST_DISPATCH"},
    {"ls_dispatch.all", "LS_DISPATCH:LD_DISPATCH:STORE_DISPATCH:LD_ST_DISPATCH"},
    {"l2_cache_req_stat.dc_access_in_l2", ZEN_L2 ZEN_L2_DATA},
    {"l2_cache_req_stat.all", ZEN_L2 ZEN_L2_DATA ":IC_FILL_HIT_X:IC_FILL_HIT_S:IC_FILL_MISS"},
    {"l2_cache_req_stat.ic_dc_miss_in_l2", ZEN_L2 ":LS_RD_BLK_C:IC_FILL_MISS"},
    {"ls_l1_d_tlb_miss.all_l2_miss", "L1_DTLB_MISS:TLB_RELOAD_1G_L2_MISS:TLB_RELOAD_2M_L2_MISS"
                                     ":TLB_RELOAD_COALESCED_PAGE_MISS:TLB_RELOAD_4K_L2_MISS"},
    {"ex_ret_cond", "RETIRED_CONDITIONAL_BRANCH_INSTRUCTIONS"},
    {"ex_ret_brn_tkn", "RETIRED_TAKEN_BRANCH_INSTRUCTIONS"},
    {"ex_ret_brn", "RETIRED_BRANCH_INSTRUCTIONS"},
    {"ic_fw32", "32_BYTE_INSTRUCTION_CACHE_FETCH"},
    {"ic_fw32_miss", "32_BYTE_INSTRUCTION_CACHE_MISSES"},
    {"ic_cache_fill_l2", "INSTRUCTION_CACHE_REFILLS_FROM_L2"},
    {"ic_cache_fill_sys", "INSTRUCTION_CACHE_REFILLS_FROM_SYSTEM"},
    {"ic_tag_hit_miss.all_instruction_cache_accesses", "IC_TAG_HIT_MISS:ALL_IC_ACCESS"},
    {"ic_tag_hit_miss.instruction_cache_miss", "IC_TAG_HIT_MISS:IC_MISS"},
    {"fp_ret_sse_avx_ops.sp_*+dp_*", "RETIRED_SSE_AVX_OPERATIONS" ZEN1_SINGLE ZEN1_DOUBLE},
    {"fp_ret_sse_avx_ops.sp_*", "RETIRED_SSE_AVX_OPERATIONS" ZEN1_SINGLE},
    {"fp_ret_sse_avx_ops.dp_*", "RETIRED_SSE_AVX_OPERATIONS" ZEN1_DOUBLE},
    {"fp_ret_sse_avx_ops.add_sub+mult+div+mac",
     "RETIRED_SSE_AVX_FLOPS:ADD_SUB_FLOPS:MULT_FLOPS:DIV_FLOPS:MAC_FLOPS"},
    {"de_dis_uop_queue_empty_di0", "UOPS_QUEUE_EMPTY"},
    {"de_op_queue_empty", "OPS_QUEUE_EMPTY"},
    {"ex_no_retire.load_not_complete", "CYCLES_NO_RETIRE:NOT_COMPLETE_MISSING_LOAD"},

    {"L1D_CACHE", "L1D_CACHE_ACCESS"},
    {"L1I_CACHE", "L1I_CACHE_ACCESS"},
    {"L2D_CACHE", "L2D_CACHE_ACCESS"},
    {"LD_SPEC", "INST_SPEC_EXEC_LOAD"},
    {"ST_SPEC", "INST_SPEC_EXEC_STORE"},
    {"BR_PRED", "BRANCH_PRED"},
    {"BR_MIS_PRED", "BRANCH_MISPRED"},
};

/* Events in Arm's list for the Cortex-A53, and in Intel's lists, that libpfm4's lack. */
static const char *const not_in_libpfm[] = {"BR_COND", "LD_DEP_STALL", "IC_DEP_STALL",
                                            "BR_INST_RETIRED.ALL_BRANCHES_PEBS",
                                            "BR_MISP_RETIRED.ALL_BRANCHES_PEBS"};

static bool libpfm_has_table(const char *name) {
    pfm_pmu_t pmu;
    pfm_for_all_pmus (pmu) {
        pfm_pmu_info_t info = {.size = sizeof info};
        if (pfm_get_pmu_info(pmu, &info) == PFM_SUCCESS && strcmp(info.name, name) == 0)
            return true;
    }
    return false;
}

/* Leaves out the enable and privilege bits, which are the kernel's to set. */
static bool libpfm_encode(const struct cpu *cpu, const char *name, uint64_t *config) {
    char event[256];
    snprintf(event, sizeof event, "%s::%s", cpu->libpfm, name);
    uint64_t codes[4];
    pfm_pmu_encode_arg_t arg = {.codes = codes, .count = LENGTH(codes), .size = sizeof arg};
    if (pfm_get_os_event_encoding(event, PFM_PLM3, PFM_OS_NONE, &arg) != PFM_SUCCESS)
        return false;
    assert_int_equal(arg.count, 1); /* a second code would be for an extra register */
    *config = codes[0] & (cpu->vendor == VENDOR_ARM64 ? 0xffff : ~UINT64_C(0x530000));
    return true;
}

static bool libpfm_config(const struct cpu *cpu, const char *name, uint64_t *config) {
    for (size_t i = 0; i < LENGTH(spellings); i++)
        if (strcmp(spellings[i].vendor, name) == 0 &&
            libpfm_encode(cpu, spellings[i].libpfm, config))
            return true;
    return libpfm_encode(cpu, name, config);
}

static bool libpfm_agrees(const struct cpu *cpu, const struct th_native_term *term) {
    uint64_t config;
    if (!libpfm_config(cpu, term->name, &config)) {
        print_message("%s: libpfm4 has no %s\n", cpu->libpfm, term->name);
        return is_among(term->name, not_in_libpfm, LENGTH(not_in_libpfm));
    }
    if (config != term->config)
        print_error("%s: %s is %#" PRIx64 ", but %#" PRIx64 " in libpfm4\n", cpu->libpfm,
                    term->name, term->config, config);
    return config == term->config;
}

static int count_in_sets(const struct cpu *cpu, const struct th_recipe *const *sets, size_t total) {
    int count = 0;
    for (size_t i = 0; i < total && sets[i]; i++)
        for (const struct th_recipe *recipe = sets[i]; recipe->event; recipe++)
            for (const struct th_native_term *term = recipe->terms; term < terms_end(recipe);
                 term++)
                count += !libpfm_agrees(cpu, term);
    return count;
}

static int count_disagreements(const struct cpu *cpu) {
    const struct th_core *core = identify(cpu->vendor, cpu->word, cpu->pmu);
    return count_in_sets(cpu, core->sets, LENGTH(core->sets)) +
           (core->pebs ? count_in_sets(cpu, core->pebs->sets, LENGTH(core->pebs->sets)) : 0);
}

static void compare_with_libpfm(enum th_vendor vendor) {
    int tables = 0, disagreements = 0;
    for (const struct cpu *cpu = cpus; cpu < cpus + LENGTH(cpus); cpu++) {
        if (cpu->vendor != vendor || !cpu->libpfm)
            continue;
        if (!libpfm_has_table(cpu->libpfm)) {
            print_message("skipped: %s: this libpfm4 has no table %s\n", cpu->core, cpu->libpfm);
            continue;
        }
        tables++;
        disagreements += count_disagreements(cpu);
    }
    if (tables == 0)
        skip();
    assert_int_equal(disagreements, 0);
}

static void intel_codes_match_libpfm(void **state) {
    (void)state;
    compare_with_libpfm(VENDOR_INTEL);
}

static void amd_codes_match_libpfm(void **state) {
    (void)state;
    compare_with_libpfm(VENDOR_AMD);
}

static void arm_codes_match_libpfm(void **state) {
    (void)state;
    compare_with_libpfm(VENDOR_ARM64);
}

static int start_libpfm(void **state) {
    (void)state;
    unsetenv("LIBPFM_FORCE_PMU");
    setenv("LIBPFM_ENCODE_INACTIVE", "1", 1);
    return pfm_initialize() == PFM_SUCCESS ? 0 : -1;
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(known_cpus_are_identified),
        cmocka_unit_test(other_cpus_are_not_guessed),
        cmocka_unit_test(hybrid_cpus_need_the_pmu_name),
        cmocka_unit_test(no_cpu_has_two_entries),
        cmocka_unit_test(recipes_are_complete_and_unique),
        cmocka_unit_test(hits_and_misses_make_accesses),
        cmocka_unit_test(flops_weights_match_lanes),
        cmocka_unit_test(second_unit_mask_is_at_bit_40),
        cmocka_unit_test(intel_codes_match_libpfm),
        cmocka_unit_test(amd_codes_match_libpfm),
        cmocka_unit_test(arm_codes_match_libpfm),
    };
    return cmocka_run_group_tests(tests, start_libpfm, NULL);
}
