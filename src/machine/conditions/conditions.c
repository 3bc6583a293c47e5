#include "machine/conditions/conditions.h"

#include "base/error.h"
#include "base/files.h"
#include "base/library.h"
#include "base/sized.h"
#include "machine/conditions/pause.h"
#include "machine/conditions/realtime.h"
#include "machine/processes.h"

#include <hwloc.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* ---- Topology ---- */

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

static void add_to_sweep(hwloc_obj_t cpu, struct parts *before, struct th_sweep_cpus *sweep) {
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
        th_cpus_add(&sweep->cores, (int)cpu->os_index);
        /* Where the sizes are not known, each core counts as having an outer cache of its own. */
        bool is_first = parts.outer != before->outer || private_bytes == 0;
        th_cpus_add(is_first ? &sweep->outers : &sweep->inners, (int)cpu->os_index);
    }
    sweep->private_bytes = MAX(sweep->private_bytes, private_bytes);
    *before = parts;
}

int th_topology_survey(const struct th_cpus *cpus, struct th_sweep_cpus *sweep) {
    hwloc_topology_t topology;
    int status = load(&topology);
    if (status < 0)
        return status;
    *sweep = (struct th_sweep_cpus){0};
    struct th_cpus usable = {0};
    struct parts before = {0};
    int depth = hwloc.hwloc_get_type_depth(topology, HWLOC_OBJ_PU);
    for (hwloc_obj_t cpu = hwloc.hwloc_get_obj_by_depth(topology, depth, 0); cpu;
         cpu = cpu->next_cousin) {
        th_cpus_add(&usable, (int)cpu->os_index);
        if (th_cpus_have(cpus, (int)cpu->os_index))
            add_to_sweep(cpu, &before, sweep);
    }
    hwloc.hwloc_topology_destroy(topology);
    FOR_EACH_CPU (cpu, cpus)
        if (!th_cpus_have(&usable, cpu))
            return refuse(cpu, &usable);
    return 0;
}

/* ---- Placement ----
 * Where runs take place: their CPUs, and the state of those CPUs' caches. */

struct th_placement {
    struct th_cpus cpus; /* that a run may use */
    bool is_pinned, is_cold;
    size_t pollute_bytes;
    struct th_sweep_cpus sweep;
    struct {
        pid_t thread; /* 0 if the caller was not pinned */
        struct th_cpus cpus;
        struct th_ids threads; /* all that the process had */
    } before;
};

static bool is_bound_to(pid_t thread, const struct th_cpus *cpus) {
    struct th_cpus actual;
    return th_cpus_of_thread(thread, &actual) == 0 && memcmp(&actual, cpus, sizeof actual) == 0;
}

/* The kernel leaves out, in silence, CPUs that it does not allow. */
static int pin(const struct th_cpus *cpus) {
    int status = th_cpus_bind(0, cpus);
    if (status < 0 && status != -EINVAL)
        return FAIL(-status, "%s", th_error_words(-status));
    return is_bound_to(0, cpus)
               ? 0
               : FAIL(EINVAL, "some are offline, or outside this process's cpuset");
}

static int plan_pinning(struct th_placement *placement, const char *list) {
    int status = th_cpus_parse(list, &placement->cpus);
    if (status == 0)
        status = th_topology_survey(&placement->cpus, &placement->sweep);
    if (status == 0) {
        status = pin(&placement->cpus);
        th_cpus_bind(0, &placement->before.cpus);
    }
    return status < 0 ? FAIL(-status, "cannot pin to '%.60s': %s", list, tallyho_error()) : 0;
}

/* Finds out whether it can be had, and changes nothing. */
static int placement_plan(struct th_placement *placement,
                          const tallyho_conditions_options *options) {
    *placement = (struct th_placement){.is_pinned = options->cpus,
                                       .is_cold = options->cold,
                                       .pollute_bytes = options->pollute_bytes};
    if (th_cpus_of_thread(0, &placement->before.cpus) < 0)
        return th_fail_errno("cannot tell which CPUs this thread may use");
    placement->cpus = placement->before.cpus;
    if (options->cpus)
        return plan_pinning(placement, options->cpus);
    return options->cold || options->pollute_bytes
               ? th_topology_survey(&placement->cpus, &placement->sweep)
               : 0;
}

static int placement_pin_caller(struct th_placement *placement) {
    if (!placement->is_pinned)
        return 0;
    placement->before.thread = gettid();
    th_process_threads(getpid(), &placement->before.threads);
    return pin(&placement->cpus);
}

/* Also frees the threads that have inherited the pinning. */
static void placement_unpin(const struct th_placement *placement) {
    if (!placement->before.thread)
        return;
    if (placement->before.thread == gettid())
        th_cpus_bind(0, &placement->before.cpus);
    struct th_ids threads = {0};
    th_process_threads(getpid(), &threads);
    for (size_t i = 0; i < threads.count; i++) {
        pid_t thread = threads.ids[i];
        if (thread == placement->before.thread ||
            (!th_ids_contain(&placement->before.threads, thread) &&
             is_bound_to(thread, &placement->cpus)))
            th_cpus_bind(thread, &placement->before.cpus);
    }
    free(threads.ids);
}

/* Twice the size, read twice, as tallyho_caches_flush() does for all the levels. The TLB is a
 * core's own too, and the largest have 4,096 entries. */
static int flush_private(const struct th_placement *placement) {
    size_t bytes = 2 * MAX(placement->sweep.private_bytes, 4096 * (size_t)4096);
    int status = tallyho_caches_pollute(bytes);
    return status < 0 ? status : tallyho_caches_pollute(bytes);
}

static int flush_all(const struct th_placement *placement) {
    (void)placement;
    return tallyho_caches_flush();
}

static int pollute(const struct th_placement *placement) {
    return tallyho_caches_pollute(placement->pollute_bytes);
}

static int on_each(const struct th_cpus *cpus, int (*act)(const struct th_placement *),
                   const struct th_placement *placement) {
    FOR_EACH_CPU (cpu, cpus) {
        if (th_cpus_move_to(cpu) < 0)
            return th_fail_errno("cannot move to CPU %d to sweep its caches", cpu);
        int status = act(placement);
        if (status < 0)
            return status;
    }
    return 0;
}

/* What a core's own caches give up may land in the outer one, so that goes last. */
static int sweep_each_core(const struct th_placement *placement) {
    const struct th_sweep_cpus *sweep = &placement->sweep;
    int status = placement->is_cold ? on_each(&sweep->inners, flush_private, placement) : 0;
    if (status == 0 && placement->is_cold)
        status = on_each(&sweep->outers, flush_all, placement);
    if (status == 0 && placement->pollute_bytes)
        status = on_each(&sweep->cores, pollute, placement);
    return status;
}

/* Flushes, pollutes, both or neither. The calling thread visits each core to do so. */
static int placement_sweep(const struct th_placement *placement) {
    if (!placement->is_cold && !placement->pollute_bytes)
        return 0;
    struct th_cpus home = placement->before.cpus;
    th_cpus_of_thread(0, &home);
    int status = sweep_each_core(placement);
    th_cpus_bind(0, &home);
    return status;
}

static void placement_free(struct th_placement *placement) {
    free(placement->before.threads.ids);
}

/* ---- Entering and leaving ---- */

struct tallyho_conditions {
    pid_t process, thread; /* that entered */
    bool is_for_children;
    struct th_placement placement;
    struct th_realtime *realtime;
    struct th_pause *pause;
};

/* What others would notice comes after all that can be tried without them. Helpers are started
 * before the caller changes, so that they do not inherit the change. */
static int establish(tallyho_conditions *conditions, const tallyho_conditions_options *options) {
    struct th_placement *placement = &conditions->placement;
    int status = placement_plan(placement, options);
    if (status == 0)
        status = placement_sweep(placement);
    if (status == 0 && options->realtime)
        status = th_realtime_open(&conditions->realtime, &placement->cpus);
    if (status == 0 && options->pause)
        status = th_pause_open(&conditions->pause, options->pause);
    if (status < 0 || conditions->is_for_children)
        return status;
    status = placement_pin_caller(placement);
    return status == 0 && options->realtime ? th_realtime_promote_caller(conditions->realtime)
                                            : status;
}

static int enter(tallyho_conditions **result, const tallyho_conditions_options *given,
                 bool is_for_children) {
    if (!result)
        return FAIL(EINVAL, "the place for the conditions is NULL");
    *result = NULL;
    tallyho_conditions_options options;
    int status = th_sized_import(&options, sizeof options, given);
    if (status < 0)
        return status;
    tallyho_conditions *conditions = malloc(sizeof *conditions);
    if (!conditions)
        return FAIL_MEMORY();
    *conditions = (tallyho_conditions){
        .process = getpid(), .thread = gettid(), .is_for_children = is_for_children};
    status = establish(conditions, &options);
    if (status < 0)
        tallyho_conditions_leave(conditions);
    else
        *result = conditions;
    return status;
}

int tallyho_conditions_enter(tallyho_conditions **conditions,
                             const tallyho_conditions_options *options) {
    return enter(conditions, options, false);
}

int th_conditions_enter_for_children(tallyho_conditions **conditions,
                                     const tallyho_conditions_options *options) {
    return enter(conditions, options, true);
}

int tallyho_conditions_prepare(tallyho_conditions *conditions) {
    if (!conditions)
        return FAIL(EINVAL, "the conditions are NULL");
    if (conditions->thread != gettid())
        return FAIL(EPERM, "only the thread that entered the conditions may prepare a run");
    int status = conditions->realtime ? th_realtime_check(conditions->realtime) : 0;
    if (status == 0 && conditions->pause)
        status = th_pause_renew(conditions->pause);
    return status < 0 ? status : placement_sweep(&conditions->placement);
}

/* Priority goes first, since it may be keeping the helper of the paused from running. */
void tallyho_conditions_leave(tallyho_conditions *conditions) {
    if (!conditions)
        return;
    th_realtime_close(conditions->realtime);
    th_pause_close(conditions->pause);
    if (conditions->process == getpid())
        placement_unpin(&conditions->placement);
    placement_free(&conditions->placement);
    free(conditions);
}

int th_conditions_apply_to(const tallyho_conditions *conditions, pid_t child) {
    const struct th_placement *placement = &conditions->placement;
    if (placement->is_pinned && th_cpus_bind(child, &placement->cpus) < 0)
        return th_fail_errno("cannot pin the command to CPU %s",
                             th_cpus_text(&placement->cpus).text);
    return conditions->realtime ? th_realtime_promote_child(conditions->realtime, child) : 0;
}

void th_conditions_describe(const tallyho_conditions *conditions,
                            struct th_conditions_report *report) {
    const struct th_placement *placement = &conditions->placement;
    report->is_cold = placement->is_cold;
    report->is_realtime = conditions->realtime;
    report->pollute_bytes = placement->pollute_bytes;
    if (placement->is_pinned)
        report->pinned = placement->cpus;
    if (conditions->realtime)
        th_realtime_warn(conditions->realtime, report);
    if (conditions->pause)
        th_pause_describe(conditions->pause, report);
}

const struct th_cpus *th_conditions_cpus(const tallyho_conditions *conditions) {
    return &conditions->placement.cpus;
}

bool th_conditions_are_pinned(const tallyho_conditions *conditions) {
    return conditions->placement.is_pinned;
}

bool th_conditions_are_for_children(const tallyho_conditions *conditions) {
    return conditions->is_for_children;
}

bool th_conditions_are_realtime(const tallyho_conditions *conditions) {
    return conditions->realtime;
}
