/* Which design a core is. */
#pragma once

#include <stdint.h>

enum th_vendor { VENDOR_OTHER, VENDOR_INTEL, VENDOR_AMD, VENDOR_ARM64 };

struct th_cpu_id {
    enum th_vendor vendor;
    uint32_t family; /* x86: the displayed family. arm64: MIDR_EL1's implementer */
    uint32_t model;  /* x86: the displayed model. arm64: MIDR_EL1's part number */
    /* On an Intel hybrid CPU, the kernel's name for this kind of core's PMU: "cpu_core",
     * "cpu_atom" or "cpu_lowpower". Elsewhere any other name, or "". */
    char pmu[32];
};
