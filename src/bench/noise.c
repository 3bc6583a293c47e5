#include "bench/noise.h"

#include "base/error.h"
#include "base/files.h"
#include "base/rows.h"
#include "machine/clock.h"
#include "machine/conditions/cpus.h"
#include "machine/processes.h"
#include "result/result.h"

#include <inttypes.h>
#include <limits.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

/* ---- Load ----
 * How the CPUs' time has been spent, and by whom. */

/* From /proc/stat, and so only as fine as 10 ms. */
struct th_cpu_time {
    uint64_t busy_ns, stolen_ns, all_ns;
    unsigned cpus;
};

enum th_cpu_group { ALL_CPUS, RUN_CPUS, SIBLING_CPUS, CPU_GROUPS };

struct th_load {
    struct th_cpu_time of[CPU_GROUPS];
    uint64_t own_ns; /* of this process and the children that it has reaped */
};

/* The columns of /proc/stat. Those after these are already part of USER and NICE. */
enum { USER, NICE, SYSTEM, IDLE, IOWAIT, IRQ, SOFTIRQ, STEAL, COLUMNS };

/* `root` goes in front of /proc and /sys. The siblings share a core with one of `cpus`. */
static void load_find_siblings(const char *root, const struct th_cpus *cpus,
                               struct th_cpus *siblings) {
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
    return th_timeval_ns(usage.ru_utime) + th_timeval_ns(usage.ru_stime);
}

static struct th_load load_read(const char *root, const struct th_cpus *cpus,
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

static struct th_load load_since(struct th_load now, const struct th_load *then) {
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
    struct process_time *row = th_row_enter(rows, (struct th_key){.low = (uint64_t)pid});
    if (!row)
        return 0;
    uint64_t before = row->ns;
    row->ns = process->user_ns + process->system_ns - process->children_cpu_ns;
    return row->ns - MIN(row->ns, before);
}

/* Finds the process, other than this one, that has used the most since, and returns how much. */
static uint64_t load_find_busiest(struct th_rows *then, struct th_process *busiest) {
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

/* Notes the CPU time of each process, in rows for the caller to free. */
static struct th_rows load_by_process(void) {
    struct th_rows rows = ROWS_OF(struct process_time);
    load_find_busiest(&rows, &(struct th_process){0});
    return rows;
}

/* ---- The watch ---- */

#define CPU_FOLDER "%s/sys/devices/system/cpu/"

/* When to warn. /proc/stat counts in ticks, so less than a few of those shows nothing. */
#define LEAST_NS (80 * NS_PER_MS)
#define OTHER_CPUS 0.25                  /* other load, in CPUs, */
#define OTHER_SHARE 0.05                 /* and as a share of the machine */
#define CROWDED_SHARE 0.1                /* of the pinned CPUs, or of their siblings */
#define STOLEN_SHARE 0.02                /* of the time that the CPUs wanted */
#define DISTURBED_SHARE 0.25             /* of the runs */
#define PREEMPTION_NS (50 * NS_PER_MS)   /* a run may be preempted this often */
#define UNTHROTTLED_NS (950 * NS_PER_MS) /* of each second, for real-time threads */
enum { START_UP_ALLOWANCE = 2 }; /* the scheduler places a command at its fork and at its exec */

/* Preemptions, migrations or lengths, over the runs that know theirs. */
struct disturbances {
    uint64_t total, runs, disturbed_runs;
};

struct th_noise_watch {
    const tallyho_conditions *conditions;
    const char *root;
    bool can_pause;
    struct th_cpus siblings;
    struct th_load start;
    uint64_t unreaped_cpu_ns;
    struct th_rows processes;
    struct disturbances preemptions, migrations, lengths;
};

static struct th_load read_load(const struct th_noise_watch *noise) {
    struct th_load load =
        load_read(noise->root, th_conditions_cpus(noise->conditions), &noise->siblings);
    load.own_ns += noise->unreaped_cpu_ns;
    return load;
}

int th_noise_open_at(struct th_noise_watch **noise, const tallyho_conditions *conditions,
                     const char *root) {
    *noise = malloc(sizeof **noise);
    if (!*noise)
        return FAIL_MEMORY();
    **noise = (struct th_noise_watch){
        .conditions = conditions, .root = root, .processes = load_by_process()};
    load_find_siblings(root, th_conditions_cpus(conditions), &(*noise)->siblings);
    (*noise)->start = read_load(*noise);
    return 0;
}

int th_noise_open(struct th_noise_watch **noise, const tallyho_conditions *conditions) {
    return th_noise_open_at(noise, conditions, "");
}

void th_noise_close(struct th_noise_watch *noise) {
    if (noise)
        th_rows_free(&noise->processes);
    free(noise);
}

static void add_disturbance(struct disturbances *sums, uint64_t count, uint64_t allowed) {
    if (count == TALLYHO_UNAVAILABLE)
        return;
    sums->total += count;
    sums->runs++;
    sums->disturbed_runs += count > allowed;
}

void th_noise_add_run(struct th_noise_watch *noise, struct th_run_noise run) {
    uint64_t allowed = th_conditions_are_for_children(noise->conditions) ? START_UP_ALLOWANCE : 0;
    add_disturbance(&noise->lengths, run.wall_ns, UNTHROTTLED_NS);
    add_disturbance(&noise->migrations, run.migrations, allowed);
    if (run.wall_ns != TALLYHO_UNAVAILABLE)
        add_disturbance(&noise->preemptions, run.preemptions,
                        allowed + (run.wall_ns + PREEMPTION_NS / 2) / PREEMPTION_NS);
}

void th_noise_add_unreaped(struct th_noise_watch *noise, uint64_t cpu_ns) {
    noise->unreaped_cpu_ns += cpu_ns;
}

uint64_t th_noise_migrations(pid_t thread) {
    char text[1024];
    th_read_text(text, sizeof text, "/proc/%d/sched", thread ? thread : gettid());
    const char *line = strstr(text, "\nse.nr_migrations"), *colon = line ? strchr(line, ':') : NULL;
    return colon ? strtoull(colon + 1, NULL, 10) : TALLYHO_UNAVAILABLE;
}

/* Sets the figure, to two decimals, unless there is no whole. Returns it unrounded, or else 0. */
static double record(struct th_number *figure, double part, double whole) {
    if (whole <= 0)
        return 0;
    *figure = th_real(round(100 * part / whole) / 100);
    return part / whole;
}

static uint64_t others_ns(const struct th_load *load, enum th_cpu_group group) {
    return load->of[group].busy_ns - MIN(load->of[group].busy_ns, load->own_ns);
}

static const char *or_realtime(const struct th_noise_watch *noise) {
    return th_conditions_are_realtime(noise->conditions) ? "" : ", or use --realtime";
}

static void warn_of_others(struct th_noise_watch *noise, double cpus, uint64_t used_ns,
                           struct th_result *result) {
    struct th_process busiest = {0};
    char above_all[64] = "";
    if (load_find_busiest(&noise->processes, &busiest) >= used_ns / 4)
        snprintf(above_all, sizeof above_all, ", above all %d (%s)", busiest.pid, busiest.name);
    th_result_warn(result, "other processes kept %.1f CPUs busy%s; stop them%s", cpus, above_all,
                   noise->can_pause ? ", or name them to --pause" : " for steadier times");
}

static void judge_others(struct th_noise_watch *noise, const struct th_load *load,
                         struct th_result *result) {
    const struct th_cpu_time *all = &load->of[ALL_CPUS], *ours = &load->of[RUN_CPUS];
    uint64_t anywhere = others_ns(load, ALL_CPUS), here = others_ns(load, RUN_CPUS);
    double cpus =
        record(&result->noise->other_cpus, (double)anywhere * all->cpus, (double)all->all_ns);
    if (anywhere >= LEAST_NS && cpus >= MAX(OTHER_CPUS, OTHER_SHARE * all->cpus))
        warn_of_others(noise, cpus, anywhere, result);
    if (th_conditions_are_pinned(noise->conditions) && here >= LEAST_NS &&
        (double)here >= CROWDED_SHARE * (double)ours->all_ns)
        th_result_warn(result,
                       "other processes took %.0f%% of the pinned CPUs' time; choose idle CPUs%s",
                       100 * (double)here / (double)ours->all_ns, or_realtime(noise));
}

static void judge_siblings(const struct th_noise_watch *noise, const struct th_cpu_time *time,
                           struct th_result *result) {
    double share =
        record(&result->noise->sibling_busy_share, (double)time->busy_ns, (double)time->all_ns);
    if (time->busy_ns >= LEAST_NS && share >= CROWDED_SHARE)
        th_result_warn(result,
                       "hyperthreads on the same cores (CPU %s) were busy %.0f%% of the time, "
                       "which slows a run; keep them idle, or choose other cores",
                       th_cpus_text(&noise->siblings).text, 100 * share);
}

static void judge_steal(const struct th_cpu_time *time, struct th_result *result) {
    double share = record(&result->noise->steal_share, (double)time->stolen_ns,
                          (double)(time->busy_ns + time->stolen_ns));
    if (time->stolen_ns >= LEAST_NS && share >= STOLEN_SHARE)
        th_result_warn(result,
                       "the hypervisor took %.0f%% of the CPU time for other guests (steal time); "
                       "use a dedicated machine, or compare instructions",
                       100 * share);
}

static bool are_frequent(const struct disturbances *sums, struct th_number *per_run) {
    record(per_run, (double)sums->total, (double)sums->runs);
    return (double)sums->disturbed_runs > DISTURBED_SHARE * (double)sums->runs;
}

static void judge_runs(const struct th_noise_watch *noise, struct th_result *result) {
    const struct disturbances *moves = &noise->migrations, *stops = &noise->preemptions;
    if (are_frequent(moves, &result->noise->migrations_per_run) &&
        th_cpus_count(th_conditions_cpus(noise->conditions)) > 1)
        th_result_warn(
            result,
            "%" PRIu64 " of %" PRIu64
            " runs migrated between CPUs, leaving their caches behind; pin them to one with --cpu",
            moves->disturbed_runs, moves->runs);
    if (are_frequent(stops, &result->noise->preemptions_per_run))
        th_result_warn(result,
                       "%" PRIu64 " of %" PRIu64 " runs were often preempted, by other processes "
                       "or by their own threads; give them idle CPUs%s",
                       stops->disturbed_runs, stops->runs, or_realtime(noise));
    if (th_conditions_are_realtime(noise->conditions) && noise->lengths.disturbed_runs > 0)
        th_result_warn(result,
                       "the kernel may hold a real-time run back for 50 ms of each second, which "
                       "adds to its wall time; use shorter runs, or compare cpu-time");
}

static void judge_governor(const struct th_noise_watch *noise, struct th_result *result) {
    FOR_EACH_CPU (cpu, th_conditions_cpus(noise->conditions)) {
        char name[32];
        if (!th_read_text(name, sizeof name, CPU_FOLDER "cpu%d/cpufreq/scaling_governor",
                          noise->root, cpu))
            continue;
        result->noise->governor = th_text(&result->arena, name);
        if (strcmp(name, "performance") != 0 && strcmp(name, "userspace") != 0) {
            th_result_warn(result,
                           "frequency scaling may change the clock rate: CPU %d has the %s "
                           "governor; run `cpupower frequency-set -g performance`",
                           cpu, name);
            return;
        }
    }
}

static void judge_turbo(const struct th_noise_watch *noise, struct th_result *result) {
    static const struct {
        const char *file, *off;
    } switches[] = {{"intel_pstate/no_turbo", "1"}, {"cpufreq/boost", "0"}};
    for (size_t i = 0; i < LENGTH(switches); i++) {
        char value[8];
        if (!th_read_text(value, sizeof value, CPU_FOLDER "%s", noise->root, switches[i].file))
            continue;
        result->noise->turbo = th_flag(strcmp(value, switches[i].off) != 0);
        if (result->noise->turbo.is_true)
            th_result_warn(
                result,
                "turbo is on, so the clock rate follows heat and load; write %s to " CPU_FOLDER
                "%s",
                switches[i].off, "", switches[i].file);
        return;
    }
}

static void set_conditions(struct th_arena *arena, struct th_conditions *conditions,
                           const struct th_conditions_report *report) {
    FOR_EACH_CPU (cpu, &report->pinned)
        TH_APPEND(arena, conditions->cpus, (uint64_t)cpu);
    conditions->cold = th_flag(report->is_cold);
    conditions->realtime = th_flag(report->is_realtime);
    conditions->pollute_bytes = report->pollute_bytes ? th_whole(report->pollute_bytes) : NO_NUMBER;
    FOR_EACH (process, report->paused) {
        TH_APPEND(arena, conditions->paused, (uint64_t)process->pid);
        TH_APPEND(arena, conditions->paused_names, th_text(arena, process->name));
        if (process->was_stopped)
            TH_APPEND(arena, conditions->already_stopped, (uint64_t)process->pid);
    }
}

void th_result_add_conditions(struct th_result *result, const tallyho_conditions *conditions) {
    struct th_conditions_report report = {0};
    th_conditions_describe(conditions, &report);
    FOR_EACH (warning, report.warnings)
        th_result_warn(result, "%s", *warning);
    if (TH_NEW(&result->arena, result->conditions))
        set_conditions(&result->arena, result->conditions, &report);
    th_arena_free(&report.arena);
}

void th_noise_report(struct th_noise_watch *noise, struct th_result *result) {
    struct th_load load = load_since(read_load(noise), &noise->start);
    noise->can_pause = true;
    th_result_add_conditions(result, noise->conditions);
    if (!TH_NEW(&result->arena, result->noise))
        return;
    judge_others(noise, &load, result);
    judge_siblings(noise, &load.of[SIBLING_CPUS], result);
    judge_steal(&load.of[RUN_CPUS], result);
    judge_runs(noise, result);
    judge_governor(noise, result);
    judge_turbo(noise, result);
}

void th_noise_report_load(struct th_noise_watch *noise, struct th_result *result) {
    struct th_load load = load_since(read_load(noise), &noise->start);
    if (!TH_NEW(&result->arena, result->noise))
        return;
    judge_others(noise, &load, result);
    judge_steal(&load.of[RUN_CPUS], result);
}
