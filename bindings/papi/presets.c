#include "presets.h"

// clang-format off
#define PRESET(name, topics, meaning) [PAPI_##name##_idx] = {"PAPI_" #name, meaning, topics}
#define ON(topic) PAPI_PRESET_BIT_##topic

#define CACHE(level, kind, topics, what)                                                           \
    PRESET(L##level##_##kind##A, topics, "Level " #level " " what " accesses"),                    \
    PRESET(L##level##_##kind##H, topics, "Level " #level " " what " accesses that hit"),           \
    PRESET(L##level##_##kind##M, topics, "Level " #level " " what " accesses that missed"),        \
    PRESET(L##level##_##kind##R, topics, "Level " #level " " what " accesses that read"),          \
    PRESET(L##level##_##kind##W, topics, "Level " #level " " what " accesses that wrote")
#define LEVEL(level)                                                                               \
    CACHE(level, DC, ON(CACH) | ON(L##level), "data"),                                             \
    CACHE(level, IC, ON(CACH) | ON(L##level) | ON(INS), "code"),                                   \
    CACHE(level, TC, ON(CACH) | ON(L##level), "data and code"),                                    \
    PRESET(L##level##_LDM, ON(CACH) | ON(L##level), "Loads that missed level " #level),            \
    PRESET(L##level##_STM, ON(CACH) | ON(L##level), "Stores that missed level " #level)

const struct th_papi_preset th_papi_presets[PAPI_END_idx] = {
    LEVEL(1), LEVEL(2), LEVEL(3),
    PRESET(CA_SNP, ON(CACH), "Snoops asked for"),
    PRESET(CA_SHR, ON(CACH), "Claims to sole use of a shared line"),
    PRESET(CA_CLN, ON(CACH), "Claims to sole use of a clean line"),
    PRESET(CA_INV, ON(CACH), "Invalidations of a line asked for"),
    PRESET(CA_ITV, ON(CACH), "Interventions on a line asked for"),
    PRESET(PRF_DM, ON(CACH), "Prefetches of data that missed"),
    PRESET(TLB_DM, ON(TLB), "Misses of the data TLB"),
    PRESET(TLB_IM, ON(TLB) | ON(INS), "Misses of the code TLB"),
    PRESET(TLB_TL, ON(TLB), "Misses of either TLB"),
    PRESET(TLB_SD, ON(TLB), "Shootdowns of TLB entries"),

    PRESET(TOT_INS, ON(INS), "Instructions retired"),
    PRESET(TOT_IIS, ON(INS), "Instructions sent for execution"),
    PRESET(INT_INS, ON(INS), "Instructions on integers"),
    PRESET(VEC_INS, ON(INS), "Instructions on vectors"),
    PRESET(SYC_INS, ON(INS) | ON(MEM), "Instructions that synchronize"),
    PRESET(LD_INS, ON(INS) | ON(MEM), "Loads"),
    PRESET(SR_INS, ON(INS) | ON(MEM), "Stores"),
    PRESET(LST_INS, ON(INS) | ON(MEM), "Loads and stores"),
    PRESET(CSR_FAL, ON(CND) | ON(MEM), "Conditional stores that failed"),
    PRESET(CSR_SUC, ON(CND) | ON(MEM), "Conditional stores that worked"),
    PRESET(CSR_TOT, ON(CND) | ON(MEM), "Conditional stores"),
    PRESET(HW_INT, ON(MSC), "Interrupts from hardware"),

    PRESET(BR_INS, ON(BR) | ON(INS), "Jumps, calls and returns"),
    PRESET(BR_UCN, ON(BR) | ON(CND), "Branches without a condition"),
    PRESET(BR_CN, ON(BR) | ON(CND), "Conditional jumps"),
    PRESET(BR_TKN, ON(BR) | ON(CND), "Conditional jumps that were taken"),
    PRESET(BR_NTK, ON(BR) | ON(CND), "Conditional jumps that were not taken"),
    PRESET(BR_MSP, ON(BR) | ON(CND), "Branches that were mispredicted"),
    PRESET(BR_PRC, ON(BR) | ON(CND), "Conditional jumps that were predicted"),
    PRESET(BTAC_M, ON(BR), "Misses of the cache of branch targets"),

    PRESET(FP_INS, ON(FP) | ON(INS), "Instructions that do floating-point arithmetic"),
    PRESET(FMA_INS, ON(FP) | ON(INS), "Instructions that fuse a multiply and an add"),
    PRESET(FML_INS, ON(FP) | ON(INS), "Floating-point instructions that multiply"),
    PRESET(FAD_INS, ON(FP) | ON(INS), "Floating-point instructions that add"),
    PRESET(FDV_INS, ON(FP) | ON(INS), "Floating-point instructions that divide"),
    PRESET(FSQ_INS, ON(FP) | ON(INS), "Floating-point instructions that take a square root"),
    PRESET(FNV_INS, ON(FP) | ON(INS), "Floating-point instructions that take a reciprocal"),
    PRESET(VEC_SP, ON(FP) | ON(INS), "Instructions on vectors in single precision"),
    PRESET(VEC_DP, ON(FP) | ON(INS), "Instructions on vectors in double precision"),
    PRESET(FP_OPS, ON(FP), "Floating-point operations, per lane"),
    PRESET(SP_OPS, ON(FP), "Operations in single precision, per lane"),
    PRESET(DP_OPS, ON(FP), "Operations in double precision, per lane"),

    PRESET(TOT_CYC, ON(MSC), "Core cycles"),
    PRESET(REF_CYC, ON(MSC), "Cycles of the reference clock"),
    PRESET(BRU_IDL, ON(IDL) | ON(BR), "Cycles with no work for the branch units"),
    PRESET(FXU_IDL, ON(IDL), "Cycles with no work for the integer units"),
    PRESET(FPU_IDL, ON(IDL) | ON(FP), "Cycles with no work for the floating-point units"),
    PRESET(LSU_IDL, ON(IDL) | ON(MEM), "Cycles with no work for the load and store units"),
    PRESET(FP_STAL, ON(IDL) | ON(FP), "Cycles in which the floating-point units stalled"),
    PRESET(RES_STL, ON(IDL), "Cycles spent waiting for any resource"),
    PRESET(MEM_SCY, ON(MEM), "Cycles spent waiting for memory"),
    PRESET(MEM_RCY, ON(MEM), "Cycles spent waiting for loads"),
    PRESET(MEM_WCY, ON(MEM), "Cycles spent waiting for stores"),
    PRESET(STL_ICY, ON(INS), "Cycles spent waiting for instructions"),
    PRESET(FUL_ICY, ON(INS), "Cycles that issued all the instructions they could"),
    PRESET(STL_CCY, ON(INS), "Cycles that retired nothing"),
    PRESET(FUL_CCY, ON(INS), "Cycles that retired all the instructions they could"),
};
// clang-format on
