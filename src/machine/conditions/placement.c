#include "machine/conditions/placement.h"

#include "base/error.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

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
        status = th_topology_survey(&placement->cpus, &placement->tour);
    if (status == 0) {
        status = pin(&placement->cpus);
        th_cpus_bind(0, &placement->before.cpus);
    }
    return status < 0 ? FAIL(-status, "cannot pin to '%.60s': %s", list, tallyho_error()) : 0;
}

int th_placement_plan(struct th_placement *placement, const tallyho_conditions_options *options) {
    *placement = (struct th_placement){.is_pinned = options->cpus,
                                       .is_cold = options->cold,
                                       .pollute_bytes = options->pollute_bytes};
    if (th_cpus_of_thread(0, &placement->before.cpus) < 0)
        return th_fail_errno("cannot tell which CPUs this thread may use");
    placement->cpus = placement->before.cpus;
    if (options->cpus)
        return plan_pinning(placement, options->cpus);
    return options->cold || options->pollute_bytes
               ? th_topology_survey(&placement->cpus, &placement->tour)
               : 0;
}

int th_placement_pin_caller(struct th_placement *placement) {
    if (!placement->is_pinned)
        return 0;
    placement->before.thread = gettid();
    th_process_threads(getpid(), &placement->before.threads);
    return pin(&placement->cpus);
}

void th_placement_unpin(const struct th_placement *placement) {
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
    size_t bytes = 2 * MAX(placement->tour.private_bytes, 4096 * (size_t)4096);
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
static int make_tour(const struct th_placement *placement) {
    const struct th_cache_tour *tour = &placement->tour;
    int status = placement->is_cold ? on_each(&tour->inners, flush_private, placement) : 0;
    if (status == 0 && placement->is_cold)
        status = on_each(&tour->outers, flush_all, placement);
    if (status == 0 && placement->pollute_bytes)
        status = on_each(&tour->cores, pollute, placement);
    return status;
}

int th_placement_sweep(const struct th_placement *placement) {
    if (!placement->is_cold && !placement->pollute_bytes)
        return 0;
    struct th_cpus home = placement->before.cpus;
    th_cpus_of_thread(0, &home);
    int status = make_tour(placement);
    th_cpus_bind(0, &home);
    return status;
}

void th_placement_free(struct th_placement *placement) {
    free(placement->before.threads.ids);
}
