#include "base/text.h"
#include "count/events/names.h"

#include <string.h>

/* Knowing these lets us say that they cannot be counted, and not that they were mistyped. */
static const char presets[] =
    " BRU_IDL BTAC_M CA_CLN CA_INV CA_ITV CA_SHR CA_SNP CSR_FAL CSR_SUC CSR_TOT FAD_INS FDV_INS"
    " FMA_INS FML_INS FNV_INS FPU_IDL FP_STAL FSQ_INS FUL_CCY FUL_ICY FXU_IDL HW_INT INT_INS"
    " L1_ICW L2_ICW L3_ICW LSU_IDL MEM_SCY MEM_WCY PRF_DM RES_STL STL_CCY SYC_INS TLB_IM TLB_SD"
    " TLB_TL TOT_IIS VEC_DP VEC_INS VEC_SP";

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
