/* The processor: which design it is, and its performance-monitoring units (PMUs). */
#pragma once

#include "base/common.h"

#include <sched.h>
#include <stdint.h>

/* ---- Designs ----
 * Which design a core is. */

enum th_vendor { VENDOR_OTHER, VENDOR_INTEL, VENDOR_AMD, VENDOR_ARM64 };

struct th_cpu_id {
    enum th_vendor vendor;
    uint32_t family; /* x86: the displayed family. arm64: MIDR_EL1's implementer */
    uint32_t model;  /* x86: the displayed model. arm64: MIDR_EL1's part number */
    /* On an Intel hybrid CPU, the kernel's name for this kind of core's PMU: "cpu_core",
     * "cpu_atom" or "cpu_lowpower". Elsewhere any other name, or "". */
    char pmu[32];
};

/* ---- This machine's ----
 * The processor and its performance-monitoring units (PMUs). */

#define PMU_FOLDER "/sys/bus/event_source/devices"

enum { MAX_PMUS = 4 };

/* The PMU of one kind of core. A hybrid CPU has several. */
struct th_pmu {
    uint32_t type; /* for perf_event_attr */
    cpu_set_t cpus;
    struct th_cpu_id id;
};

struct th_pmus {
    size_t count; /* 0 when the kernel has none */
    struct th_pmu each[MAX_PMUS];
};

FOR_PAPI const struct th_pmus *th_pmus(void);

FOR_PAPI void th_cpu_identify(int cpu, struct th_cpu_id *id);

/* The maker's name for the processor, or else its numbers. */
FOR_PAPI void th_cpu_name(char *name, size_t size);

/* The design's numbers, as in "AMD family 0x19 model 0x1". */
void th_cpu_id_words(const struct th_cpu_id *id, char *words, size_t size);

/* Whether the processor says that it runs under a hypervisor. Arm cores never do. */
FOR_PAPI bool th_cpu_is_virtual(void);
