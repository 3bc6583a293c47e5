#include "machine/processes.h"

#include "base/error.h"
#include "base/files.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* Field numbers in /proc/PID/stat, from proc(5). */
enum { PPID = 4, MINFLT = 10, CMINFLT, MAJFLT, CMAJFLT, UTIME, STIME, CUTIME, CSTIME };
enum { SIGIGNORE = 33, EXIT_SIGNAL = 38 };

bool th_process_read(pid_t pid, struct th_process *process) {
    char text[1024];
    th_read_text(text, sizeof text, "/proc/%d/stat", pid);
    /* The name is in brackets, and may hold any character, brackets too. */
    char *name = strchr(text, '('), *rest = strrchr(text, ')');
    if (!name || !rest || strlen(rest) < 3)
        return false;
    *process = (struct th_process){.pid = pid, .state = rest[2]};
    snprintf(process->name, sizeof process->name, "%.*s", (int)(rest - name - 1), name + 1);

    uint64_t field[EXIT_SIGNAL + 1];
    rest += 3;
    for (int i = PPID; i <= EXIT_SIGNAL; i++)
        field[i] = strtoull(rest, &rest, 10);
    uint64_t tick_ns = NS_PER_SECOND / (uint64_t)sysconf(_SC_CLK_TCK);
    process->parent = (pid_t)field[PPID];
    process->minor_faults = field[MINFLT] + field[CMINFLT];
    process->major_faults = field[MAJFLT] + field[CMAJFLT];
    process->user_ns = (field[UTIME] + field[CUTIME]) * tick_ns;
    process->system_ns = (field[STIME] + field[CSTIME]) * tick_ns;
    process->children_cpu_ns = (field[CUTIME] + field[CSTIME]) * tick_ns;
    process->own.minor_faults = field[MINFLT];
    process->own.major_faults = field[MAJFLT];
    process->own.user_ns = field[UTIME] * tick_ns;
    process->own.system_ns = field[STIME] * tick_ns;
    process->exit_signal = (int)field[EXIT_SIGNAL];
    process->ignores_sigchld = field[SIGIGNORE] >> (SIGCHLD - 1) & 1;
    return true;
}

bool th_ids_add(struct th_ids *list, pid_t id) {
    pid_t *ids = reallocarray(list->ids, list->count + 1, sizeof *ids);
    if (!ids)
        return false;
    ids[list->count++] = id;
    list->ids = ids;
    return true;
}

bool th_ids_contain(const struct th_ids *list, pid_t id) {
    for (size_t i = 0; list && i < list->count; i++)
        if (list->ids[i] == id)
            return true;
    return false;
}

static bool add_numbered(const char *name, void *list) {
    pid_t id = (pid_t)strtol(name, NULL, 10);
    return id <= 0 || th_ids_add(list, id);
}

/* Not every kernel has the `children` file, so this asks every process for its parent. */
int th_process_tree(pid_t root, const struct th_ids *ignored, struct th_ids *tree) {
    struct th_ids all = {0};
    if (!th_each_entry("/proc", add_numbered, &all))
        return th_fail_errno("cannot list the processes in /proc");
    pid_t *parents = calloc(all.count + 1, sizeof *parents);
    size_t next = tree->count;
    bool enough_memory = parents && th_ids_add(tree, root);
    for (size_t i = 0; enough_memory && i < all.count; i++) {
        struct th_process process;
        if (all.ids[i] != root && !th_ids_contain(ignored, all.ids[i]) &&
            th_process_read(all.ids[i], &process))
            parents[i] = process.parent;
    }
    for (; enough_memory && next < tree->count; next++)
        for (size_t i = 0; enough_memory && i < all.count; i++)
            if (parents[i] == tree->ids[next])
                enough_memory = th_ids_add(tree, all.ids[i]);
    free(parents);
    free(all.ids);
    return enough_memory ? 0 : FAIL_MEMORY();
}

void th_process_threads(pid_t pid, struct th_ids *threads) {
    char folder[32];
    snprintf(folder, sizeof folder, "/proc/%d/task", pid);
    th_each_entry(folder, add_numbered, threads);
}

uint64_t th_status_field(const char *status, const char *key) {
    char label[48];
    int length = snprintf(label, sizeof label, "\n%s:", key);
    const char *line = strstr(status, label);
    return line ? strtoull(line + length, NULL, 10) : 0;
}
