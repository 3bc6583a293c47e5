#include "base/text.h"
#include "events/names.h"

#include <string.h>

/* Knowing these lets us say that they cannot be counted, and not that they were mistyped. */
static const char presets[] =
    " BRU_IDL BR_NTK BR_PRC BR_UCN BTAC_M CA_CLN CA_INV CA_ITV CA_SHR CA_SNP CSR_FAL CSR_SUC"
    " CSR_TOT FAD_INS FDV_INS FMA_INS FML_INS FNV_INS FPU_IDL FP_INS FP_STAL FSQ_INS FUL_CCY"
    " FUL_ICY FXU_IDL HW_INT INT_INS L1_DCR L1_DCW L1_ICR L1_ICW L1_LDM L1_STM L1_TCA L1_TCH"
    " L1_TCM L1_TCR L1_TCW L2_DCA L2_DCH L2_DCM L2_DCR L2_DCW L2_ICA L2_ICH L2_ICM L2_ICR L2_ICW"
    " L2_LDM L2_STM L2_TCR L2_TCW L3_DCA L3_DCH L3_DCM L3_DCR L3_DCW L3_ICA L3_ICH L3_ICM L3_ICR"
    " L3_ICW L3_LDM L3_STM L3_TCR L3_TCW LST_INS LSU_IDL MEM_SCY MEM_WCY PRF_DM RES_STL STL_CCY"
    " SYC_INS TLB_IM TLB_SD TLB_TL TOT_IIS VEC_DP VEC_INS VEC_SP";

int th_preset_find(const char *name, struct th_event *event) {
    for (const char *at = presets; at; at = strchr(at + 1, ' ')) {
        char preset[24];
        snprintf(preset, sizeof preset, "PAPI_%.*s", (int)strcspn(at + 1, " "), at + 1);
        if (th_same_name(name, preset)) {
            snprintf(event->name, sizeof event->name, "%s", preset);
            event->note = "no portable event has this preset's meaning; "
                          "`tallyho list --all` shows the presets and native events that count";
            return 1;
        }
    }
    return 0;
}
