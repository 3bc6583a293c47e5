#include "count/events/catalog.h"

#include <linux/perf_event.h>

// clang-format off
#define HARDWARE(event) .code = {true, PERF_TYPE_HARDWARE, {PERF_COUNT_HW_##event}}
#define SOFTWARE(event) .code = {true, PERF_TYPE_SOFTWARE, {PERF_COUNT_SW_##event}}
#define CACHE_READS(cache, result)                                                                 \
    .code = {true, PERF_TYPE_HW_CACHE, {PERF_COUNT_HW_CACHE_##cache |                              \
                                        PERF_COUNT_HW_CACHE_OP_READ << 8 |                         \
                                        PERF_COUNT_HW_CACHE_RESULT_##result << 16}}
#define GENERIC_DATA .note = "the kernel's generic event, which on most cores leaves out writes"
#define NO_CODE .code = {false}
#define ONLY_TRANSLATED .note = "only translation counts it; use `--translate auto`, on x86-64"
#define COMMON .is_common = true
#define DETAIL .is_detail = true

/* Cores differ too much in what they count of these, so only the model has them. */
#define OUTCOMES(prefix, what)                                                                     \
    {prefix "-accesses", what, DETAIL},                                                            \
    {prefix "-hits", what " that hit", DETAIL},                                                    \
    {prefix "-misses", what " that missed", DETAIL}
#define READS_AND_WRITES(prefix, cache)                                                            \
    OUTCOMES(prefix "-read", cache " reads"), OUTCOMES(prefix "-write", cache " writes")
#define OUTER_PARTS(prefix, cache)                                                                 \
    READS_AND_WRITES(prefix, cache), OUTCOMES(prefix "-load", cache " data reads"),                \
    OUTCOMES(prefix "-data", cache " data accesses"), OUTCOMES(prefix "-fetch", cache " fetches")

const struct th_portable th_portables[] = {
    {"instructions", "instructions retired", HARDWARE(INSTRUCTIONS), COMMON},
    {"cycles", "core cycles", HARDWARE(CPU_CYCLES), COMMON},
    {"branches", "jumps, calls and returns", HARDWARE(BRANCH_INSTRUCTIONS), COMMON},
    {"branches-conditional", "conditional jumps", NO_CODE},
    {"branches-taken", "conditional jumps that were taken", NO_CODE},
    {"branches-indirect", "jumps and calls through a register or memory", NO_CODE},
    {"branches-not-taken", "conditional jumps that were not taken", DETAIL},
    {"branches-unconditional", "branches other than conditional jumps", DETAIL},
    {"branch-misses", "mispredicted branches", HARDWARE(BRANCH_MISSES), COMMON},
    {"branch-conditional-misses", "mispredicted conditional jumps", DETAIL},
    {"branch-conditional-hits", "conditional jumps that were predicted", DETAIL},
    {"branch-indirect-misses", "mispredicted indirect jumps and calls", DETAIL},
    {"loads", "memory operands read", COMMON},
    {"stores", "memory operands written", COMMON},
    {"loads-and-stores", "memory operands read, and those written", DETAIL},
    {"load-bytes", "bytes that loads read", .unit = UNIT_BYTES, COMMON},
    {"store-bytes", "bytes that stores wrote", .unit = UNIT_BYTES, COMMON},
    {"flops", "floating-point operations, per lane; a fused one is two", COMMON},
    {"flops-single", "those in single precision", NO_CODE},
    {"flops-double", "those in double precision", NO_CODE},
    {"flop-instructions", "instructions that do flops, whatever their lanes", DETAIL},
    {"calls", "call instructions; a tail call is a jump", ONLY_TRANSLATED},
    {"syscalls", "system calls made", ONLY_TRANSLATED},
    {"allocations", "calls of malloc, new and their kin that returned memory", ONLY_TRANSLATED},
    {"allocated-bytes", "bytes that those asked for", .unit = UNIT_BYTES, ONLY_TRANSLATED},
    {"peak-heap", "the most of those bytes that were live at once", .unit = UNIT_BYTES,
     ONLY_TRANSLATED},
    {"load-stalls", "cycles spent waiting for data", NO_CODE},
    {"fetch-stalls", "cycles spent waiting for instructions", NO_CODE},
    {"cycles-modelled", "cycles of a model of the core: the sum of these causes", NO_CODE},
    {"cycles-work", "the least that the instructions need at the core's width", NO_CODE},
    {"cycles-dependency", "waiting for an earlier result", NO_CODE},
    {"cycles-units", "waiting for a busy execution unit", NO_CODE},
    {"cycles-divider", "waiting for a division or square root", NO_CODE},
    {"cycles-l2", "waiting for data from level 2", NO_CODE},
    {"cycles-llc", "waiting for data from the last level", NO_CODE},
    {"cycles-memory", "waiting for data from memory", NO_CODE},
    {"cycles-tlb", "waiting for address translation", NO_CODE},
    {"cycles-sharing", "waiting for a line that another thread wrote", NO_CODE},
    {"cycles-branch", "lost after a wrong prediction", NO_CODE},
    {"cycles-fetch", "waiting for instructions", NO_CODE},
    {"memory-bytes", "bytes that the modelled core moves to and from memory", .unit = UNIT_BYTES},
    {"line-fills", "lines of data that the modelled core brings to level 1", DETAIL},
    {"line-fills-prefetched", "those that a prefetch had asked for", DETAIL},
    {"line-fills-conflicting", "those by a stride that falls into few sets", DETAIL},
    {"l1d-accesses", "level 1 data cache accesses", CACHE_READS(L1D, ACCESS), GENERIC_DATA},
    {"l1d-hits", "level 1 data cache hits", NO_CODE},
    {"l1d-misses", "level 1 data cache misses", CACHE_READS(L1D, MISS), GENERIC_DATA, COMMON},
    {"l1d-straddles", "level 1 data cache accesses that span lines", DETAIL},
    READS_AND_WRITES("l1d", "level 1 data cache"),
    {"l1i-accesses", "level 1 instruction cache accesses", CACHE_READS(L1I, ACCESS)},
    {"l1i-hits", "level 1 instruction cache hits", NO_CODE},
    {"l1i-misses", "level 1 instruction cache misses", CACHE_READS(L1I, MISS)},
    OUTCOMES("l1", "level 1 data accesses and fetches"),
    OUTCOMES("l1-read", "level 1 data reads and fetches"),
    {"l2-accesses", "level 2 cache accesses", NO_CODE},
    {"l2-hits", "level 2 cache hits", NO_CODE},
    {"l2-misses", "level 2 cache misses", COMMON},
    OUTER_PARTS("l2", "level 2 cache"),
    {"llc-accesses", "last-level cache accesses", CACHE_READS(LL, ACCESS), GENERIC_DATA},
    {"llc-hits", "last-level cache hits", NO_CODE},
    {"llc-misses", "last-level cache misses", CACHE_READS(LL, MISS), GENERIC_DATA, COMMON},
    OUTER_PARTS("llc", "last-level cache"),
    {"dtlb-accesses", "data TLB accesses", NO_CODE},
    {"dtlb-hits", "data TLB hits", NO_CODE},
    {"dtlb-misses", "data TLB misses", CACHE_READS(DTLB, MISS), GENERIC_DATA, COMMON},
    READS_AND_WRITES("dtlb", "data TLB"),

    {"wall-time", "elapsed time", .quantity = QUANTITY_WALL_TIME, .unit = UNIT_NS, COMMON},
    {"ticks", "elapsed ticks of the time-stamp counter", .quantity = QUANTITY_TICKS},
    {"cpu-time", "time on a CPU, in the program and in the kernel", SOFTWARE(TASK_CLOCK),
     .quantity = QUANTITY_CPU_TIME, .unit = UNIT_NS, COMMON},
    {"user-time", "the part in the program, as the kernel samples it",
     .quantity = QUANTITY_USER_TIME, .unit = UNIT_NS},
    {"system-time", "the part in the kernel, as the kernel samples it",
     .quantity = QUANTITY_SYSTEM_TIME, .unit = UNIT_NS},
    {"page-faults", "page faults", SOFTWARE(PAGE_FAULTS), .quantity = QUANTITY_PAGE_FAULTS, COMMON},
    {"minor-faults", "those served from memory", SOFTWARE(PAGE_FAULTS_MIN),
     .quantity = QUANTITY_MINOR_FAULTS},
    {"major-faults", "those that waited for a disk", SOFTWARE(PAGE_FAULTS_MAJ),
     .quantity = QUANTITY_MAJOR_FAULTS},
    {"context-switches", "times that a thread left its CPU", SOFTWARE(CONTEXT_SWITCHES),
     .quantity = QUANTITY_CONTEXT_SWITCHES, COMMON},
    {"max-rss", "peak resident memory of the largest process", .quantity = QUANTITY_MAX_RSS,
     .unit = UNIT_BYTES, COMMON},
    {0},
};

const struct th_alias th_aliases[] = {
    {"cpu-cycles", "cycles"},             {"branch-instructions", "branches"},
    {"task-clock", "cpu-time"},           {"cpu-clock", "cpu-time"},
    {"duration_time", "wall-time"},       {"faults", "page-faults"},
    {"cs", "context-switches"},

    {"PAPI_TOT_INS", "instructions"},     {"PAPI_TOT_CYC", "cycles"},
    {"PAPI_BR_INS", "branches"},          {"PAPI_BR_CN", "branches-conditional"},
    {"PAPI_BR_TKN", "branches-taken"},    {"PAPI_BR_MSP", "branch-misses"},
    {"PAPI_LD_INS", "loads"},             {"PAPI_SR_INS", "stores"},
    {"PAPI_FP_OPS", "flops"},             {"PAPI_SP_OPS", "flops-single"},
    {"PAPI_DP_OPS", "flops-double"},      {"PAPI_MEM_RCY", "load-stalls"},
    {"PAPI_STL_ICY", "fetch-stalls"},     {"PAPI_TLB_DM", "dtlb-misses"},
    {"PAPI_L1_DCA", "l1d-accesses"},      {"PAPI_L1_DCH", "l1d-hits"},
    {"PAPI_L1_DCM", "l1d-misses"},        {"PAPI_L1_ICA", "l1i-accesses"},
    {"PAPI_L1_ICH", "l1i-hits"},          {"PAPI_L1_ICM", "l1i-misses"},
    {"PAPI_L2_TCA", "l2-accesses"},       {"PAPI_L2_TCH", "l2-hits"},
    {"PAPI_L2_TCM", "l2-misses"},         {"PAPI_L3_TCA", "llc-accesses"},
    {"PAPI_L3_TCH", "llc-hits"},          {"PAPI_L3_TCM", "llc-misses"},

    {"PAPI_BR_NTK", "branches-not-taken"},         {"PAPI_BR_UCN", "branches-unconditional"},
    {"PAPI_BR_PRC", "branch-conditional-hits"},    {"PAPI_LST_INS", "loads-and-stores"},
    {"PAPI_FP_INS", "flop-instructions"},          {"PAPI_L1_DCR", "l1d-read-accesses"},
    {"PAPI_L1_DCW", "l1d-write-accesses"},         {"PAPI_L1_ICR", "l1i-accesses"},
    {"PAPI_L1_LDM", "l1d-read-misses"},            {"PAPI_L1_STM", "l1d-write-misses"},
    {"PAPI_L1_TCA", "l1-accesses"},                {"PAPI_L1_TCH", "l1-hits"},
    {"PAPI_L1_TCM", "l1-misses"},                  {"PAPI_L1_TCR", "l1-read-accesses"},
    {"PAPI_L1_TCW", "l1d-write-accesses"},         {"PAPI_L2_DCA", "l2-data-accesses"},
    {"PAPI_L2_DCH", "l2-data-hits"},               {"PAPI_L2_DCM", "l2-data-misses"},
    {"PAPI_L2_DCR", "l2-load-accesses"},           {"PAPI_L2_DCW", "l2-write-accesses"},
    {"PAPI_L2_ICA", "l2-fetch-accesses"},          {"PAPI_L2_ICH", "l2-fetch-hits"},
    {"PAPI_L2_ICM", "l2-fetch-misses"},            {"PAPI_L2_ICR", "l2-fetch-accesses"},
    {"PAPI_L2_LDM", "l2-load-misses"},             {"PAPI_L2_STM", "l2-write-misses"},
    {"PAPI_L2_TCR", "l2-read-accesses"},           {"PAPI_L2_TCW", "l2-write-accesses"},
    {"PAPI_L3_DCA", "llc-data-accesses"},          {"PAPI_L3_DCH", "llc-data-hits"},
    {"PAPI_L3_DCM", "llc-data-misses"},            {"PAPI_L3_DCR", "llc-load-accesses"},
    {"PAPI_L3_DCW", "llc-write-accesses"},         {"PAPI_L3_ICA", "llc-fetch-accesses"},
    {"PAPI_L3_ICH", "llc-fetch-hits"},             {"PAPI_L3_ICM", "llc-fetch-misses"},
    {"PAPI_L3_ICR", "llc-fetch-accesses"},         {"PAPI_L3_LDM", "llc-load-misses"},
    {"PAPI_L3_STM", "llc-write-misses"},           {"PAPI_L3_TCR", "llc-read-accesses"},
    {"PAPI_L3_TCW", "llc-write-accesses"},
    {0},
};
// clang-format on

const struct th_group th_groups[] = {
    {"@why", "Where do the cycles go?",
     "cycles-modelled,cycles-work,cycles-dependency,cycles-units,cycles-divider,cycles-l2,"
     "cycles-llc,cycles-memory,cycles-tlb,cycles-sharing,cycles-branch,cycles-fetch"},
    {"@ipc", "How busy is the core?", "instructions,cycles"},
    {"@dcache", "Does the data fit in level 1?", "l1d-accesses,l1d-misses"},
    {"@l2", "Does it fit in level 2?", "l2-accesses,l2-hits,l2-misses"},
    {"@load-stalls", "How long does it wait for data?", "load-stalls,cycles,instructions"},
    {"@fetch-stalls", "How long does it wait for code?", "fetch-stalls,cycles,instructions"},
    {"@branch", "Are the branches predicted?", "branches,branch-misses"},
    {"@flops", "How much arithmetic gets done?", "flops,flops-single,flops-double,wall-time"},
    {"@vector", "Is the arithmetic vectorised?", "flops,flop-instructions,load-bytes,store-bytes"},
    {"@memory", "How much data moves?", "loads,stores,load-bytes,store-bytes,wall-time"},
    {"@heap", "How much is allocated?", "allocations,allocated-bytes,peak-heap"},
    {0},
};

const struct th_portable *th_portable_find(const char *name) {
    for (const struct th_alias *alias = th_aliases; alias->name; alias++)
        if (th_same_name(name, alias->name))
            name = alias->portable;
    for (const struct th_portable *event = th_portables; event->name; event++)
        if (th_same_name(name, event->name))
            return event;
    return NULL;
}

const struct th_group *th_group_find(const char *name) {
    for (const struct th_group *group = th_groups; group->name; group++)
        if (th_same_name(name, group->name))
            return group;
    return NULL;
}
