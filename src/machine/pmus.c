/* Finds the core PMUs in sysfs. */
#include "base/files.h"
#include "machine/cpu.h"

#include <linux/perf_event.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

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
