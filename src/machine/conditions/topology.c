#include "machine/conditions/topology.h"

#include "base/error.h"
#include "base/files.h"
#include "base/library.h"

#include <hwloc.h>
#include <pthread.h>

#define EACH(DO)                                                                                   \
    DO(hwloc_topology_init)                                                                        \
    DO(hwloc_topology_set_components)                                                              \
    DO(hwloc_topology_load)                                                                        \
    DO(hwloc_topology_destroy)                                                                     \
    DO(hwloc_get_type_depth)                                                                       \
    DO(hwloc_get_obj_by_depth)                                                                     \
    DO(hwloc_obj_type_is_dcache)

static struct { EACH(LIBRARY_MEMBER) } hwloc;

static int load_hwloc(void) {
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static int status = -1;
    pthread_mutex_lock(&lock);
    if (status < 0)
        status = th_library_load("libhwloc.so.15", "libhwloc15", EACH(LIBRARY_NAME), &hwloc);
    int result = status;
    pthread_mutex_unlock(&lock);
    return result;
}

static int load(hwloc_topology_t *topology) {
    int status = load_hwloc();
    if (status < 0)
        return status;
    if (hwloc.hwloc_topology_init(topology) != 0)
        return FAIL_MEMORY();
    /* That component runs on each CPU in turn, to learn what we do not need. */
    hwloc.hwloc_topology_set_components(*topology, HWLOC_TOPOLOGY_COMPONENTS_FLAG_BLACKLIST, "x86");
    if (hwloc.hwloc_topology_load(*topology) == 0)
        return 0;
    status = th_fail_errno("hwloc cannot read this machine's topology");
    hwloc.hwloc_topology_destroy(*topology);
    return status;
}

static bool is_listed(const char *file, int cpu) {
    char list[4096];
    struct th_cpus cpus;
    return th_read_text(list, sizeof list, "/sys/devices/system/cpu/%s", file) &&
           th_cpus_parse(list, &cpus) == 0 && th_cpus_have(&cpus, cpu);
}

static int refuse(int cpu, const struct th_cpus *usable) {
    const char *cause = is_listed("online", cpu)    ? "is outside this process's cpuset"
                        : is_listed("present", cpu) ? "is offline"
                                                    : "does not exist";
    return FAIL(EINVAL, "CPU %d %s; choose from %s", cpu, cause, th_cpus_text(usable).text);
}

/* hwloc lists CPUs so that those with a part in common are together. So a part is new if it is not
 * that of the CPU before. */
struct parts {
    hwloc_obj_t core, outer;
};

static void add_to_tour(hwloc_obj_t cpu, struct parts *before, struct th_cache_tour *tour) {
    struct parts parts = {.core = cpu};
    size_t private_bytes = 0;
    for (hwloc_obj_t part = cpu; part; part = part->parent) {
        if (part->type == HWLOC_OBJ_CORE)
            parts.core = part;
        if (hwloc.hwloc_obj_type_is_dcache(part->type)) {
            private_bytes += parts.outer ? parts.outer->attr->cache.size : 0;
            parts.outer = part;
        }
    }
    if (parts.core != before->core) {
        th_cpus_add(&tour->cores, (int)cpu->os_index);
        /* Where the sizes are not known, each core counts as having an outer cache of its own. */
        bool is_first = parts.outer != before->outer || private_bytes == 0;
        th_cpus_add(is_first ? &tour->outers : &tour->inners, (int)cpu->os_index);
    }
    tour->private_bytes = MAX(tour->private_bytes, private_bytes);
    *before = parts;
}

int th_topology_survey(const struct th_cpus *cpus, struct th_cache_tour *tour) {
    hwloc_topology_t topology;
    int status = load(&topology);
    if (status < 0)
        return status;
    *tour = (struct th_cache_tour){0};
    struct th_cpus usable = {0};
    struct parts before = {0};
    int depth = hwloc.hwloc_get_type_depth(topology, HWLOC_OBJ_PU);
    for (hwloc_obj_t cpu = hwloc.hwloc_get_obj_by_depth(topology, depth, 0); cpu;
         cpu = cpu->next_cousin) {
        th_cpus_add(&usable, (int)cpu->os_index);
        if (th_cpus_have(cpus, (int)cpu->os_index))
            add_to_tour(cpu, &before, tour);
    }
    hwloc.hwloc_topology_destroy(topology);
    FOR_EACH_CPU (cpu, cpus)
        if (!th_cpus_have(&usable, cpu))
            return refuse(cpu, &usable);
    return 0;
}
