#include "machine/conditions/conditions.h"

#include "base/sized.h"
#include "machine/conditions/pause.h"
#include "machine/conditions/placement.h"
#include "machine/conditions/realtime.h"
#include "result/document.h"

#include <stdlib.h>
#include <unistd.h>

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
    int status = th_placement_plan(placement, options);
    if (status == 0)
        status = th_placement_sweep(placement);
    if (status == 0 && options->realtime)
        status = th_realtime_open(&conditions->realtime, &placement->cpus);
    if (status == 0 && options->pause)
        status = th_pause_open(&conditions->pause, options->pause);
    if (status < 0 || conditions->is_for_children)
        return status;
    status = th_placement_pin_caller(placement);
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
    return status < 0 ? status : th_placement_sweep(&conditions->placement);
}

/* Priority goes first, since it may be keeping the helper of the paused from running. */
void tallyho_conditions_leave(tallyho_conditions *conditions) {
    if (!conditions)
        return;
    th_realtime_close(conditions->realtime);
    th_pause_close(conditions->pause);
    if (conditions->process == getpid())
        th_placement_unpin(&conditions->placement);
    th_placement_free(&conditions->placement);
    free(conditions);
}

int th_conditions_apply_to(const tallyho_conditions *conditions, pid_t child) {
    const struct th_placement *placement = &conditions->placement;
    if (placement->is_pinned && th_cpus_bind(child, &placement->cpus) < 0)
        return th_fail_errno("cannot pin the command to CPU %s",
                             th_cpus_text(&placement->cpus).text);
    return conditions->realtime ? th_realtime_promote_child(conditions->realtime, child) : 0;
}

json_t *th_conditions_json(const tallyho_conditions *conditions) {
    const struct th_placement *placement = &conditions->placement;
    json_t *object = json_object();
    if (placement->is_pinned) {
        FOR_EACH_CPU (cpu, &placement->cpus)
            th_json_append(object, "cpus", json_integer(cpu));
    }
    th_json_set(object, "cold", json_boolean(placement->is_cold));
    if (placement->pollute_bytes)
        th_json_set(object, "pollute_bytes", th_json_number(placement->pollute_bytes));
    th_json_set(object, "realtime", json_boolean(conditions->realtime));
    if (conditions->pause)
        th_pause_describe(conditions->pause, object);
    return object;
}

void th_conditions_warn(const tallyho_conditions *conditions, json_t *result) {
    if (conditions->realtime)
        th_realtime_warn(conditions->realtime, result);
    if (conditions->pause)
        th_pause_warn(conditions->pause, result);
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
