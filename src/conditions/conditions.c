#include "conditions/conditions.h"

#include "base/sized.h"
#include "conditions/topology.h"
#include "results/document.h"

#include <stdlib.h>

struct tallyho_conditions {
    bool is_for_children, is_pinned, is_cold;
    size_t pollute_bytes;
    struct th_cpus cpus, cpus_before;
    struct th_cache_tour tour;
};

static int enter(tallyho_conditions **result, const tallyho_conditions_options *given,
                 bool is_for_children) {
    tallyho_conditions_options options;
    *result = NULL;
    int status = th_sized_import(&options, sizeof options, given);
    if (status < 0)
        return status;
    if (options.pause || options.realtime)
        return FAIL(ENOSYS, "pausing and real-time priority are not implemented");
    tallyho_conditions *conditions = malloc(sizeof *conditions);
    if (!conditions)
        return FAIL_MEMORY();
    *conditions = (tallyho_conditions){.is_for_children = is_for_children,
                                       .is_pinned = options.cpus,
                                       .is_cold = options.cold,
                                       .pollute_bytes = options.pollute_bytes};
    th_cpus_of_thread(0, &conditions->cpus_before);
    conditions->cpus = conditions->cpus_before;
    if (options.cpus)
        status = th_cpus_parse(options.cpus, &conditions->cpus);
    if (status == 0 && (options.cpus || options.cold || options.pollute_bytes))
        status = th_topology_survey(&conditions->cpus, &conditions->tour);
    if (status == 0 && !is_for_children)
        status = th_conditions_apply(conditions);
    if (status < 0)
        free(conditions);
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

int th_conditions_apply(const tallyho_conditions *conditions) {
    return conditions->is_pinned ? th_cpus_bind(0, &conditions->cpus) : 0;
}

bool th_conditions_change_children(const tallyho_conditions *conditions) {
    return conditions->is_pinned;
}

int tallyho_conditions_prepare(tallyho_conditions *conditions) {
    if (!conditions->is_cold && !conditions->pollute_bytes)
        return 0;
    int status = 0;
    FOR_EACH_CPU(cpu, &conditions->tour.cores) {
        th_cpus_move_to(cpu);
        if (status == 0)
            status = conditions->is_cold ? tallyho_caches_flush()
                                         : tallyho_caches_pollute(conditions->pollute_bytes);
    }
    th_cpus_bind(0, conditions->is_for_children ? &conditions->cpus_before : &conditions->cpus);
    return status;
}

void tallyho_conditions_leave(tallyho_conditions *conditions) {
    if (conditions)
        th_cpus_bind(0, &conditions->cpus_before);
    free(conditions);
}

json_t *th_conditions_json(const tallyho_conditions *conditions) {
    json_t *object = json_object();
    if (conditions->is_pinned)
        FOR_EACH_CPU(cpu, &conditions->cpus)
    th_json_append(object, "cpus", json_integer(cpu));
    th_json_set(object, "cold", json_boolean(conditions->is_cold));
    th_json_set(object, "pollute_bytes", th_json_number(conditions->pollute_bytes));
    return object;
}

void th_conditions_warn(const tallyho_conditions *conditions, json_t *result) {
    (void)conditions, (void)result;
}

const struct th_cpus *th_conditions_cpus(const tallyho_conditions *conditions) {
    return &conditions->cpus;
}

bool th_conditions_are_pinned(const tallyho_conditions *conditions) {
    return conditions->is_pinned;
}
