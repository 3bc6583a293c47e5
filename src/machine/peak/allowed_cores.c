#include "machine/peak/allowed_cores.h"

#include "base/files.h"
#include "machine/processes.h"

#include <stdlib.h>
#include <unistd.h>

#define CPU_FILE "%s/sys/devices/system/cpu/cpu%d/%s"

static uint64_t number_of(const char *root, int cpu, const char *file) {
    char text[32];
    th_read_text(text, sizeof text, CPU_FILE, root, cpu, file);
    return strtoull(text, NULL, 10);
}

static void add_all(struct th_cpus *to, const struct th_cpus *more) {
    CPU_OR_S(sizeof *to, to->sets, to->sets, more->sets);
}

/* Arm kernels rank cores by capacity. On x86-64 the faster kind has the higher clock rate. */
static void rank(const char *root, int cpu, uint64_t *top_capacity,
                 struct th_allowed_cores *allowed) {
    uint64_t capacity = number_of(root, cpu, "cpu_capacity");
    uint64_t khz = number_of(root, cpu, "cpufreq/cpuinfo_max_freq");
    if (capacity > *top_capacity || (capacity == *top_capacity && khz > allowed->top_khz)) {
        *top_capacity = capacity;
        allowed->top_khz = khz;
        allowed->fastest = (struct th_cpus){0};
    }
    if (capacity == *top_capacity && khz == allowed->top_khz)
        th_cpus_add(&allowed->fastest, cpu);
}

void th_allowed_cores_of(const char *root, const struct th_cpus *cpus,
                         struct th_allowed_cores *allowed) {
    *allowed = (struct th_allowed_cores){0};
    struct th_cpus seen = {0}, siblings;
    uint64_t top_capacity = 0;
    FOR_EACH_CPU (cpu, cpus) {
        rank(root, cpu, &top_capacity, allowed);
        if (th_cpus_have(&seen, cpu))
            continue;
        th_cpus_add(&allowed->cores, cpu);
        char list[128];
        if (th_read_text(list, sizeof list, CPU_FILE, root, cpu, "topology/thread_siblings_list") &&
            th_cpus_parse(list, &siblings) == 0)
            add_all(&seen, &siblings);
    }
}

void th_allowed_cores_find(struct th_allowed_cores *allowed) {
    struct th_cpus cpus = {0}, more;
    if (th_cpus_of_thread(0, &cpus) < 0)
        th_cpus_add(&cpus, 0);
    struct th_ids threads = {0};
    th_process_threads(getpid(), &threads);
    for (size_t i = 0; i < threads.count; i++)
        if (th_cpus_of_thread(threads.ids[i], &more) == 0)
            add_all(&cpus, &more);
    free(threads.ids);
    th_allowed_cores_of("", &cpus, allowed);
}
