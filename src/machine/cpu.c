#include "machine/cpu.h"

#include "base/files.h"
#include "base/text.h"

#include <linux/perf_event.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* ---- The design ---- */

#ifdef __x86_64__
#include <cpuid.h>

void th_cpu_identify(int cpu, struct th_cpu_id *id) {
    (void)cpu; /* all cores of an x86 processor give the same family and model */
    unsigned a, b, c, d;
    __cpuid(0, a, b, c, d);
    *id = (struct th_cpu_id){.vendor = VENDOR_OTHER};
    if (b == signature_INTEL_ebx)
        id->vendor = VENDOR_INTEL;
    if (b == signature_AMD_ebx)
        id->vendor = VENDOR_AMD;
    __cpuid(1, a, b, c, d);
    uint32_t family = a >> 8 & 0xf;
    id->family = family + (family == 0xf ? a >> 20 & 0xff : 0);
    id->model = (a >> 4 & 0xf) | (family >= 6 ? a >> 12 & 0xf0 : 0);
}

void th_cpu_name(char *name, size_t size) {
    unsigned brand[13] = {0};
    for (unsigned i = 0; i < 3; i++) {
        unsigned *part = &brand[4 * (size_t)i];
        __get_cpuid(0x80000002 + i, &part[0], &part[1], &part[2], &part[3]);
    }
    snprintf(name, size, "%s", th_trim((char *)brand));
}

/* Asked only once, since each cpuid leaves the virtual machine for many microseconds. */
bool th_cpu_is_virtual(void) {
    static unsigned features;
    unsigned a, b, c = LOAD(features), d;
    if (!c)
        __cpuid(1, a, b, c, d);
    STORE(features, c);
    return c >> 31;
}
#else
void th_cpu_identify(int cpu, struct th_cpu_id *id) {
    char text[32];
    th_read_text(text, sizeof text, "/sys/devices/system/cpu/cpu%d/regs/identification/midr_el1",
                 cpu);
    uint64_t midr = strtoull(text, NULL, 16);
    *id = (struct th_cpu_id){
        .vendor = VENDOR_ARM64, .family = midr >> 24 & 0xff, .model = midr >> 4 & 0xfff};
}

void th_cpu_name(char *name, size_t size) {
    struct th_cpu_id id;
    th_cpu_identify(0, &id);
    th_cpu_id_words(&id, name, size);
}

bool th_cpu_is_virtual(void) {
    return false;
}
#endif

void th_cpu_id_words(const struct th_cpu_id *id, char *words, size_t size) {
    static const char *const vendors[] = {
        [VENDOR_OTHER] = "x86", [VENDOR_INTEL] = "Intel", [VENDOR_AMD] = "AMD"};
    if (id->vendor == VENDOR_ARM64)
        snprintf(words, size, "Arm implementer %#x part %#x", id->family, id->model);
    else
        snprintf(words, size, "%s family %#x model %#x", vendors[id->vendor], id->family,
                 id->model);
}

/* ---- The core PMUs, from sysfs ---- */

static struct th_pmus found;

/* Reads a list such as "0-3,8". Returns its first CPU. */
static int parse_cpus(char *list, cpu_set_t *cpus) {
    int first = (int)strtol(list, NULL, 10);
    CPU_ZERO(cpus);
    for (char *range; (range = strsep(&list, ","));) {
        unsigned long low = strtoul(range, &range, 10);
        unsigned long high = *range == '-' ? strtoul(range + 1, NULL, 10) : low;
        for (unsigned long cpu = low; cpu <= high && cpu < CPU_SETSIZE; cpu++)
            CPU_SET(cpu, cpus);
    }
    return first;
}

static void add_pmu(const char *name, uint32_t type, char *cpus) {
    struct th_pmu *pmu = &found.each[found.count++];
    pmu->type = type;
    th_cpu_identify(parse_cpus(cpus, &pmu->cpus), &pmu->id);
    snprintf(pmu->id.pmu, sizeof pmu->id.pmu, "%s", name);
}

/* A core PMU is named "cpu", or lists the CPUs of its kind. Others have "cpumask" or neither. */
static bool visit_pmu(const char *name, void *unused) {
    (void)unused;
    char cpus[1024] = "0-1023", type[16];
    if (strcmp(name, "cpu") != 0)
        th_read_text(cpus, sizeof cpus, PMU_FOLDER "/%s/cpus", name);
    if (*cpus && th_read_text(type, sizeof type, PMU_FOLDER "/%s/type", name))
        add_pmu(name, (uint32_t)strtoul(type, NULL, 10), cpus);
    return found.count < MAX_PMUS;
}

static void find_pmus(void) {
    /* A sandbox may hide sysfs and still let us count: a trial will tell. */
    if (!th_each_entry(PMU_FOLDER, visit_pmu, NULL))
        add_pmu("cpu", PERF_TYPE_RAW, (char[]){"0-1023"});
}

const struct th_pmus *th_pmus(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, find_pmus);
    return &found;
}
