#include "count/sources/perf/attach.h"

#include <stdlib.h>
#include <unistd.h>

static int list_threads(pid_t root, struct th_ids *threads) {
    struct th_ids tree = {0}, self = {(pid_t[]){getpid()}, 1};
    int status = th_process_tree(root, &self, &tree);
    for (size_t i = 0; i < tree.count; i++)
        th_process_threads(tree.ids[i], threads);
    free(tree.ids);
    return status;
}

static bool has_newcomer(const struct th_ids *before, const struct th_ids *after) {
    for (size_t i = 0; i < after->count; i++)
        if (!th_ids_contain(before, after->ids[i]))
            return true;
    return false;
}

/* A thread born while we attach may or may not have inherited the events, so then we start over. */
static int attach_to_tree(pid_t root, th_task_opener *open, void *context) {
    int status = 1;
    for (int tries = 0; tries < 8 && status == 1; tries++) {
        struct th_ids before = {0}, after = {0};
        status = list_threads(root, &before)
                     ?: open(context, &before)
                     ?: list_threads(root, &after)
                     ?: has_newcomer(&before, &after);
        free(before.ids);
        free(after.ids);
    }
    return status;
}

int th_attach(const struct th_target *target, th_task_opener *open, void *context) {
    if (target->kind == TARGET_PROCESS)
        return attach_to_tree(target->pid, open, context);
    pid_t task = target->kind == TARGET_THREAD ? 0 : target->pid;
    return open(context, &(struct th_ids){&task, 1});
}
