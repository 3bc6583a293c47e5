#include "machine/conditions/load.h"

#include "base/files.h"
#include "machine/conditions/tasks.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

/* The columns of /proc/stat. Those after these are already part of USER and NICE. */
enum { USER, NICE, SYSTEM, IDLE, IOWAIT, IRQ, SOFTIRQ, STEAL, COLUMNS };

void th_load_find_siblings(const char *root, const struct th_cpus *cpus, struct th_cpus *siblings) {
    *siblings = (struct th_cpus){0};
    FOR_EACH_CPU (cpu, cpus) {
        char list[128];
        struct th_cpus core;
        if (!th_read_text(list, sizeof list,
                          "%s/sys/devices/system/cpu/cpu%d/topology/thread_siblings_list", root,
                          cpu) ||
            th_cpus_parse(list, &core) < 0)
            continue;
        FOR_EACH_CPU (sibling, &core)
            if (!th_cpus_have(cpus, sibling))
                th_cpus_add(siblings, sibling);
    }
}

static void add_line(struct th_cpu_time *time, char *numbers) {
    uint64_t tick_ns = NS_PER_SECOND / (uint64_t)sysconf(_SC_CLK_TCK);
    for (int column = 0; column < COLUMNS; column++) {
        uint64_t ns = strtoull(numbers, &numbers, 10) * tick_ns;
        time->all_ns += ns;
        if (column == STEAL)
            time->stolen_ns += ns;
        else if (column != IDLE && column != IOWAIT)
            time->busy_ns += ns;
    }
    time->cpus++;
}

static uint64_t used_ns(int who) {
    struct rusage usage;
    getrusage(who, &usage);
    return (uint64_t)(usage.ru_utime.tv_sec + usage.ru_stime.tv_sec) * NS_PER_SECOND +
           (uint64_t)(usage.ru_utime.tv_usec + usage.ru_stime.tv_usec) * NS_PER_US;
}

struct th_load th_load_read(const char *root, const struct th_cpus *cpus,
                            const struct th_cpus *siblings) {
    struct th_load load = {.own_ns = used_ns(RUSAGE_SELF) + used_ns(RUSAGE_CHILDREN)};
    char path[PATH_MAX], line[512];
    snprintf(path, sizeof path, "%s/proc/stat", root);
    FILE *file = fopen(path, "re");
    if (!file)
        return load;
    while (fgets(line, sizeof line, file) && strncmp(line, "cpu", 3) == 0) {
        if (line[3] == ' ') /* the sum */
            continue;
        char *numbers;
        int cpu = (int)strtol(line + 3, &numbers, 10);
        add_line(&load.of[ALL_CPUS], numbers);
        if (th_cpus_have(cpus, cpu))
            add_line(&load.of[RUN_CPUS], numbers);
        if (th_cpus_have(siblings, cpu))
            add_line(&load.of[SIBLING_CPUS], numbers);
    }
    fclose(file);
    return load;
}

/* Totals fall when a CPU goes offline. */
static void subtract(uint64_t *now, uint64_t then) {
    *now -= MIN(*now, then);
}

struct th_load th_load_since(struct th_load now, const struct th_load *then) {
    subtract(&now.own_ns, then->own_ns);
    for (int group = 0; group < CPU_GROUPS; group++) {
        struct th_cpu_time *time = &now.of[group];
        subtract(&time->busy_ns, then->of[group].busy_ns);
        subtract(&time->stolen_ns, then->of[group].stolen_ns);
        subtract(&time->all_ns, then->of[group].all_ns);
        if (time->cpus != then->of[group].cpus)
            *time = (struct th_cpu_time){0};
    }
    return now;
}

struct process_time {
    struct th_key key;
    uint64_t ns;
};

/* Updates the process's row, and returns by how much its own time has grown. */
static uint64_t note_process(struct th_rows *rows, pid_t pid, struct th_process *process) {
    if (pid == getpid() || !th_process_read(pid, process))
        return 0;
    uint32_t index = th_rows_enter(rows, (struct th_key){.low = (uint64_t)pid});
    if (index == NO_ROW)
        return 0;
    struct process_time *row = th_row(rows, index);
    uint64_t before = row->ns;
    row->ns = process->user_ns + process->system_ns - process->children_cpu_ns;
    return row->ns - MIN(row->ns, before);
}

uint64_t th_load_find_busiest(struct th_rows *then, struct th_process *busiest) {
    uint64_t most = 0;
    struct th_listing all;
    th_listing_open(&all, "/proc");
    for (pid_t pid; th_listing_next(&all, &pid);) {
        struct th_process process;
        uint64_t ns = note_process(then, pid, &process);
        if (ns > most) {
            most = ns;
            *busiest = process;
        }
    }
    return most;
}

struct th_rows th_load_by_process(void) {
    struct th_rows rows = ROWS_OF(struct process_time);
    th_load_find_busiest(&rows, &(struct th_process){0});
    return rows;
}
