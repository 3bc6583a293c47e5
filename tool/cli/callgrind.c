/* tallyho callgrind, and tallyho-valgrind: an exact profile, in Callgrind's files.
 *
 * Each process has a file and a log. A dump ends a part of its profile, which gets a file of its
 * own unless dumps are combined, and so may each thread. All are written at the command's end. */
#include "callgrind.h"

#include "base/error.h"
#include "base/output.h"
#include "base/process.h"
#include "base/shortage.h"
#include "machine/caches.h"
#include "profile/callgrind_format.h"
#include "profile/section.h"
#include "profiling.h"
#include "setup/setup.h"

#include <fnmatch.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <tallyho.h>
#include <unistd.h>

#define OUT_OPTION "--callgrind-out-file"
#define LOG_OPTION "--log-file"

struct run {
    const struct callgrind_options *options;
    struct th_arena arena;
    struct th_event each_event[CALLGRIND_EVENTS];
    struct th_events events;
    enum callgrind_event columns[CALLGRIND_EVENTS]; /* which each of those is */
    struct th_callgrind_style style;                /* without a header */
    struct th_exact_request request;
    struct profiling profiling;
};

/* ---- The request */

static void choose_events(struct run *run) {
    /* The model's level 2 is the last for Callgrind. */
    static const char *const ours[CALLGRIND_EVENTS] = {[IR] = "instructions",
                                                       [DR] = "loads",
                                                       [DW] = "stores",
                                                       [I1MR] = "l1i-misses",
                                                       [D1MR] = "l1d-read-misses",
                                                       [D1MW] = "l1d-write-misses",
                                                       [ILMR] = "l2-fetch-misses",
                                                       [DLMR] = "l2-load-misses",
                                                       [DLMW] = "l2-write-misses",
                                                       [BC] = "branches-conditional",
                                                       [BCM] = "branch-conditional-misses",
                                                       [BI] = "branches-indirect",
                                                       [BIM] = "branch-indirect-misses",
                                                       [SYS_COUNT] = "syscalls",
                                                       [SYS_TIME] = "syscall-time",
                                                       [SYS_CPU_TIME] = "syscall-cpu-time"};
    static const char *const times[] = {[SYSTIME_YES] = "sysTime (elapsed ms)",
                                        [SYSTIME_MSEC] = "sysTime (elapsed ms)",
                                        [SYSTIME_USEC] = "sysTime (elapsed us)",
                                        [SYSTIME_NSEC] = "sysTime (elapsed ns)"};
    run->events.each = run->each_event;
    for (enum callgrind_event event = 0; event < CALLGRIND_EVENTS; event++) {
        if (!callgrind_collects(run->options, event))
            continue;
        uint32_t index = (uint32_t)run->events.count++;
        run->columns[index] = event;
        run->each_event[index].portable = ours[event];
        snprintf(run->each_event[index].name, EVENT_NAME_SIZE, "%s", ours[event]);
        TH_APPEND(&run->arena, run->style.events,
                  {callgrind_event_names[event],
                   event == SYS_TIME       ? times[run->options->systime]
                   : event == SYS_CPU_TIME ? "sysCpuTime (system cpu ns)"
                                           : NULL,
                   index});
    }
}

/* Caches that were not given are this machine's, or else the fixed one's. */
static int choose_caches(struct run *run) {
    struct th_model_choice machine = {0};
    struct tr_geometry geometry = run->options->geometry;
    if (!run->options->simulates_caches)
        return 0;
    if (th_setup_is_repeatable())
        machine.geometry = th_cache_model_standard();
    else
        th_cache_model_complete(&machine);
    for (enum tr_level level = TR_L1D; level <= TR_L2; level++)
        if (!geometry.of[level].lines)
            geometry.of[level] = machine.geometry.of[level == TR_L2 ? TR_LLC : level];
    if (geometry.of[TR_L2].lines < MAX(geometry.of[TR_L1D].lines, geometry.of[TR_L1I].lines))
        return FAIL(EINVAL, "--LL must be at least as large as --I1 and --D1");
    run->request.cache_model = th_text(&run->arena, th_geometry_text(&geometry).text);
    return 0;
}

static int make_request(struct run *run) {
    const struct callgrind_options *options = run->options;
    run->style = (struct th_callgrind_style){.has_totals = true,
                                             .omits_instructions = !options->dumps_instructions,
                                             .omits_lines = !options->dumps_lines,
                                             .compresses_positions = options->compresses_positions,
                                             .repeats_names = !options->compresses_names,
                                             .merges_namesakes = true,
                                             .omits_root = true};
    choose_events(run);
    run->request =
        (struct th_exact_request){&run->events,
                                  .toggles = options->toggles,
                                  .toggles_flip = true,
                                  .starts_off = !options->collects_at_start,
                                  .starts_stopped = !options->instruments_at_start,
                                  .separates = true,
                                  .separates_threads = options->separates_threads,
                                  .triggers = {[TR_DUMP_BEFORE] = options->dumps_before,
                                               [TR_DUMP_AFTER] = options->dumps_after,
                                               [TR_ZERO_BEFORE] = options->zeroes_before},
                                  .valgrind = &options->valgrind};
    run->profiling = (struct profiling){.options = &options->subject, .counting = &run->request};
    return choose_caches(run);
}

static int check_file(const char *option, const char *pattern) {
    char path[PATH_MAX];
    return pattern ? callgrind_file_name(option, pattern, getpid(), path) ?: th_output_check(path)
                   : 0;
}

/* ---- The files of a process */

struct process {
    const struct th_exact_process *record;
    const char *command;
    const struct th_exact_part **parts; /* by dump, and then by thread */
    size_t part_count;
    struct LIST_OF(pid_t) threads; /* in the order of their starts */
    uint64_t totals[CALLGRIND_EVENTS];
    char path[PATH_MAX];
};

/* Ids are given out in turn, and may wrap round. */
static int by_start(pid_t a, pid_t b, pid_t first) {
    return th_compare((uint32_t)(a - first), (uint32_t)(b - first));
}

static size_t number_of_thread(const struct process *process, pid_t tid) {
    size_t number = 1;
    FOR_EACH (other, process->threads)
        number += by_start(*other, tid, process->record->pid) < 0;
    return number;
}

static void find_threads(struct run *run, struct process *process) {
    for (size_t i = 0; i < process->part_count; i++) {
        bool is_known = false;
        FOR_EACH (tid, process->threads)
            is_known |= *tid == process->parts[i]->tid;
        if (!is_known)
            TH_APPEND(&run->arena, process->threads, process->parts[i]->tid);
    }
}

static void add_caches(struct th_arena *arena, struct th_texts *header,
                       const struct tr_geometry *geometry) {
    static const struct {
        const char *name;
        enum tr_level level;
    } caches[] = {{"I1", TR_L1I}, {"D1", TR_L1D}, {"LL", TR_L2}};
    for (size_t i = 0; i < LENGTH(caches); i++) {
        struct tr_shape shape = geometry->of[caches[i].level];
        if (shape.lines)
            TH_APPEND(arena, *header,
                      th_format(arena, "desc: %s cache: %ju B, %d B, %s", caches[i].name,
                                (uintmax_t)shape.lines * TR_LINE_BYTES, TR_LINE_BYTES,
                                shape.ways == 1
                                    ? "direct-mapped"
                                    : th_format(arena, "%u-way associative", shape.ways)));
    }
}

/* A part, with its place among the others of its process. */
struct numbered_part {
    const struct th_exact_part *part;
    size_t number;
    bool continues_file;
};

static struct th_texts header_of(const struct run *run, const struct process *process,
                                 struct numbered_part at, struct th_arena *arena) {
    const struct th_count *first = run->profiling.exact->counts;
    struct th_texts header = {0};
    if (!at.continues_file)
        TH_APPEND(arena, header, th_format(arena, "pid: %d", process->record->pid));
    TH_APPEND(arena, header,
              at.continues_file ? "" : th_format(arena, "cmd:  %s", process->command));
    TH_APPEND(arena, header, th_format(arena, "part: %zu", at.number));
    if (run->options->separates_threads)
        TH_APPEND(arena, header,
                  th_format(arena, "thread: %zu", number_of_thread(process, at.part->tid)));
    TH_APPEND(arena, header, "");
    if (!at.continues_file)
        add_caches(arena, &header, &run->profiling.recording.facts.geometry);
    if (first->origin == ORIGIN_UNAVAILABLE)
        TH_APPEND(arena, header, th_format(arena, "desc: Incomplete: %s", first->note));
    TH_APPEND(arena, header,
              th_format(arena, "desc: Trigger: %s", at.part->label ?: "Program termination"));
    TH_APPEND(arena, header, "");
    return header;
}

static void add_totals(const struct run *run, struct process *process,
                       const struct th_exact_part *part) {
    for (uint32_t i = 0; i < part->addresses.count; i++) {
        const struct th_exact_address *address = th_row(&part->addresses, i);
        for (size_t j = 0; j < run->events.count; j++)
            process->totals[run->columns[j]] += address->values[j];
    }
}

static int print_part(struct run *run, struct process *process, struct numbered_part at,
                      FILE *stream) {
    struct th_result result = {0};
    struct th_profile_data data = {0};
    struct th_callgrind_style style = run->style;
    style.header = header_of(run, process, at, &result.arena);
    style.continues_file = at.continues_file;
    add_totals(run, process, at.part);
    int status = th_profile_add_bare(&result, &run->profiling.recording, run->profiling.exact, at.part)
                     ?: th_profile_data_open(&data, result.profile)
                     ?: th_callgrind_print(&data, &style, stream);
    th_profile_data_free(&data);
    th_result_close(&result);
    return status;
}

/* The text of a file, which appears whole or not at all. */
struct draft {
    char *text;
    size_t length;
    FILE *stream;
};

static int draft_open(struct draft *draft) {
    *draft = (struct draft){0};
    return (draft->stream = th_memory_stream(&draft->text, &draft->length)) ? 0 : FAIL_MEMORY();
}

/* It closes the draft, whatever the status so far. Without a path, it goes to the descriptor. */
static int draft_save(struct draft *draft, int status, const char *path, int descriptor) {
    if (fclose(draft->stream) != 0)
        status = FAIL_MEMORY();
    status = status ?: th_shortage_check();
    if (status == 0 && path)
        status = th_output_save(path, draft->text, draft->length);
    else if (status == 0)
        th_output_write(descriptor, draft->text, draft->length); /* the profile matters more */
    free(draft->text);
    return status;
}

static const char *path_of(struct run *run, const struct process *process,
                           struct numbered_part at) {
    const char *path = process->path;
    if (run->options->combines_dumps || !th_output_is_replaced(path))
        return path;
    if (at.part->label)
        path = th_format(&run->arena, "%s.%zu", path, at.number);
    return run->options->separates_threads
               ? th_format(&run->arena, "%s-%02zu", path, number_of_thread(process, at.part->tid))
               : path;
}

/* The counts that a program has zeroed leave no gap in the numbers. */
static int save_parts(struct run *run, struct process *process) {
    bool combines = run->options->combines_dumps;
    struct numbered_part at = {0};
    struct draft draft;
    int status = 0;
    for (size_t i = 0; status == 0 && i < process->part_count; i++) {
        at.number += !at.part || at.part->number != process->parts[i]->number;
        at.part = process->parts[i];
        at.continues_file = combines && i > 0;
        if (!at.continues_file && (status = draft_open(&draft)) < 0)
            break;
        status = print_part(run, process, at, draft.stream);
        if (!combines || status < 0 || i + 1 == process->part_count)
            status = draft_save(&draft, status, path_of(run, process, at), -1);
    }
    return status;
}

static int save_log(const struct run *run, const struct process *process) {
    const struct callgrind_options *options = run->options;
    const struct callgrind_log log = {options, process->record->pid, process->record->parent,
                                      process->command, process->totals};
    char path[PATH_MAX];
    struct draft draft;
    int status =
        options->log_file ? callgrind_file_name(LOG_OPTION, options->log_file, log.pid, path) : 0;
    if (status < 0 || (status = draft_open(&draft)) < 0)
        return status;
    if (!options->is_quiet)
        callgrind_log_print(&log, draft.stream);
    return draft_save(&draft, 0, options->log_file ? path : NULL, options->log_descriptor);
}

/* ---- The processes */

static pid_t command_pid(const struct run *run) {
    return run->profiling.subject.command.pid;
}

/* A later file takes the place of one with the same name. So the command comes last, and after exec
 * the new program does. */
static int by_turn(const void *first, const void *second, void *run) {
    const struct th_exact_process *a = first, *b = second;
    return th_compare(a->pid == command_pid(run), b->pid == command_pid(run))
               ?: by_start(a->pid, b->pid, command_pid(run))
               ?: th_compare(b->has_called_exec, a->has_called_exec)
               ?: th_compare(a->process, b->process);
}

static int by_process(const void *first, const void *second) {
    const struct th_exact_part *a = *(const struct th_exact_part *const *)first;
    const struct th_exact_part *b = *(const struct th_exact_part *const *)second;
    return th_compare(a->process, b->process)
               ?: th_compare(a->number, b->number) ?: by_start(a->tid, b->tid, a->pid);
}

/* `sorted` has all the profile's parts. The child of a vfork is no thread of the process. */
static void find_parts(const struct run *run, const struct th_exact_part **sorted,
                       struct process *process) {
    size_t low = 0, count = run->profiling.exact->part_count;
    for (size_t high = count; low < high;) {
        size_t middle = (low + high) / 2;
        if (sorted[middle]->process < process->record->process)
            low = middle + 1;
        else
            high = middle;
    }
    process->parts = sorted + low;
    for (; low < count && sorted[low]->process == process->record->process; low++)
        if (sorted[low]->pid == process->record->pid || !run->options->separates_threads)
            process->parts[process->part_count++] = sorted[low];
}

static void put_words(const void *command, FILE *stream) {
    for (char *const *word = command; *word; word++)
        fprintf(stream, "%s%s", word == command ? "" : " ", *word);
}

static bool tells_processes_apart(const char *pattern) {
    char one[PATH_MAX], other[PATH_MAX];
    return callgrind_file_name("", pattern, 1, one) == 0 &&
           callgrind_file_name("", pattern, 2, other) == 0 && strcmp(one, other) != 0;
}

/* As in Callgrind, what a process has counted but not dumped goes when it calls exec. But a command
 * that then runs natively would have nothing. */
static bool is_kept(const struct process *process, bool is_last) {
    return process->part_count > 0 &&
           (!process->record->has_called_exec || process->parts[0]->label || is_last);
}

static int save_process(struct run *run, struct process *process, bool has_profile) {
    const struct callgrind_options *options = run->options;
    int status =
        callgrind_file_name(OUT_OPTION, options->out_file, process->record->pid, process->path);
    if (options->separates_threads)
        find_threads(run, process);
    for (size_t i = 0; !has_profile && i < process->part_count; i++)
        add_totals(run, process, process->parts[i]);
    return status ?: (has_profile ? save_parts(run, process) : 0) ?: save_log(run, process);
}

static const struct th_exact_part **sort_parts(struct run *run) {
    const struct th_exact_profile *exact = run->profiling.exact;
    const struct th_exact_part **sorted =
        th_arena_take(&run->arena, (exact->part_count + 1) * sizeof(void *));
    if (!sorted)
        return NULL;
    for (size_t i = 0; i < exact->part_count; i++)
        sorted[i] = &exact->parts[i];
    qsort(sorted, exact->part_count, sizeof(void *), by_process);
    return sorted;
}

/* The first program of the command has its words as they were typed. */
static const char *command_of(struct run *run, const struct th_exact_process *record) {
    bool is_first = record->pid == command_pid(run) &&
                    (record == run->profiling.exact->processes.at || record[-1].pid != record->pid);
    return is_first ? th_printed(&run->arena, put_words, run->options->subject.command)
                    : record->command;
}

static void warn_of_missing(const struct run *run, const struct th_exact_process *last,
                            size_t left_out) {
    if (last->has_called_exec && !run->options->traces_children)
        th_complain("the command called exec, and the profile ends there; add "
                    "--trace-children=yes for the program that it ran");
    if (left_out && th_output_is_replaced(run->options->out_file))
        th_complain("the profile leaves out %zu other process%s; put %%p in " OUT_OPTION
                    " to give each a file",
                    left_out, left_out == 1 ? "" : "es");
}

static int save_all(struct run *run) {
    struct th_exact_process *records = run->profiling.exact->processes.at;
    size_t count = run->profiling.exact->processes.count, left_out = 0;
    const struct th_exact_part **sorted = sort_parts(run);
    if (!sorted || count == 0)
        return sorted ? 0 : FAIL_MEMORY();
    qsort_r(records, count, sizeof *records, by_turn, run);
    bool are_apart = tells_processes_apart(run->options->out_file);
    for (const struct th_exact_process *at = records; at < records + count; at++) {
        struct process process = {at, .command = command_of(run, at)};
        find_parts(run, sorted, &process);
        if (!is_kept(&process, at + 1 == records + count))
            continue;
        bool has_profile = are_apart || at->pid == command_pid(run);
        left_out += !has_profile;
        int status = save_process(run, &process, has_profile);
        if (status < 0)
            return status;
    }
    warn_of_missing(run, &records[count - 1], left_out);
    return 0;
}

/* ---- Running */

/* A harness would take counts that are not whole for an improvement, so they are a failure. */
static int report(struct run *run) {
    const struct th_count *first = run->profiling.exact->counts;
    const char *note = run->profiling.recording.facts.note;
    if (save_all(run) < 0)
        return complain(STATUS_OWN_FAILURE);
    if (first->origin == ORIGIN_UNAVAILABLE) {
        th_complain("the profile is incomplete: %s", first->note);
        return STATUS_OWN_FAILURE;
    }
    if (*note && !run->options->is_quiet)
        th_complain("%s", note);
    return subject_exit_status(&run->profiling.subject);
}

/* Valgrind is the program's own process, so its caller sees the signal. */
static void die_of(int signal_number) {
    sigset_t only;
    sigemptyset(&only);
    sigaddset(&only, signal_number);
    prctl(PR_SET_DUMPABLE, 0);
    signal(signal_number, SIG_DFL);
    sigprocmask(SIG_UNBLOCK, &only, NULL);
    raise(signal_number);
}

bool callgrind_is_run_as_valgrind(void) {
    return fnmatch("*valgrind", program_invocation_short_name, 0) == 0;
}

static int check(const struct callgrind_options *options) {
    if (callgrind_is_run_as_valgrind() && !options->tool)
        return FAIL(EINVAL, "Valgrind's default tool, Memcheck, is not supported; give "
                            "--tool=callgrind");
    if (!*options->subject.command)
        return FAIL(EINVAL, "callgrind needs a command, as in `tallyho callgrind ./solver`");
    return check_file(OUT_OPTION, options->out_file) ?: check_file(LOG_OPTION, options->log_file);
}

static int callgrind_main(int argc, char **argv) {
    struct run run = {0};
    (void)argc;
    int status = callgrind_options_parse(argv, &run.options);
    if (status != CARRY_ON)
        return status;
    if (run.options->shows_version) { /* the release whose files and requests these are */
        printf("valgrind-3.22.0.tallyho-%s\n", tallyho_version());
        return finish_output(0);
    }
    if (check(run.options) < 0 || make_request(&run) < 0) {
        th_arena_free(&run.arena);
        return complain(STATUS_OWN_FAILURE);
    }
    status = profiling_run(&run.profiling) ?: report(&run);
    int signal_number = run.profiling.subject.command.ending.signal_number;
    profiling_close(&run.profiling);
    th_arena_free(&run.arena);
    if (signal_number && status == STATUS_SIGNAL_BASE + signal_number)
        die_of(signal_number);
    return status;
}

const struct subcommand callgrind_subcommand = {
    .name = "callgrind",
    .summary = "stand in for Valgrind's Callgrind, with its options and files",
    .usage = "[OPTIONS] [--] COMMAND...",
    .about =
        "Counts every instruction and call of a command, and writes Callgrind's files. Ends as "
        "the\n"
        "command did. Options also come from ~/.valgrindrc, VALGRIND_OPTS and ./.valgrindrc.\n"
        "`tallyho-valgrind --tool=callgrind` is the same, for what takes a path to Valgrind.\n",
    .epilogue = "Examples:\n"
                "  tallyho callgrind ./solver\n"
                "  tallyho callgrind --cache-sim=yes --toggle-collect=solve ./solver\n",
    .options = callgrind_option_table,
    .operands = VALUE_COMMAND,
    .ends_at_operand = true,
    .runs_a_program = true,
    .run = callgrind_main,
};
