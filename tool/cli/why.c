/* tallyho why */
#include "base/error.h"
#include "bench/input.h"
#include "bench/noise.h"
#include "cli.h"
#include "java.h"
#include "profiling.h"
#include "repeatable.h"
#include "sample/perf_event.h"
#include "why/findings.h"
#include "why/join.h"
#include "why/verdicts.h"
#include "why/view.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static struct {
    struct subject_options subject;
    struct view_options view;
} given = {.view.chosen.view_profile = th_view_why};

struct why {
    struct profiling native, modelled; /* the recording passes from one to the other */
    struct th_sampling_request sampling;
    struct th_exact_request counting;
    struct th_events cycles, counted;
    struct th_why_runs runs;
    struct th_input input;
    tallyho_conditions *conditions;
    struct th_noise_watch *noise;
    struct th_arena arena;
    /* As we were given them, since preparing a run changes them. */
    struct rlimit files;
    struct sigaction on_child;
};

static const char *kept_error(struct why *why) {
    return th_text(&why->arena, tallyho_error());
}

/* ---- The command's streams ---- */

/* Returns a copy of what was there, for put_back(); or -1 if nothing has changed. */
static int stand_in(int stream, int descriptor) {
    int copy = descriptor >= 0 ? fcntl(stream, F_DUPFD_CLOEXEC, STDERR_FILENO + 1) : -1;
    if (copy >= 0)
        dup2(descriptor, stream);
    return copy;
}

static void put_back(int stream, int copy) {
    if (copy < 0)
        return;
    dup2(copy, stream);
    close(copy);
}

static void *drain(void *descriptor) {
    static char bytes[1 << 16];
    while (read(*(const int *)descriptor, bytes, sizeof bytes) > 0)
        continue;
    return NULL;
}

/* The second run must not add to the first one's output in a file or a pipe. It gets a pipe that
 * is read to no end, since some programs skip their work for /dev/null. A terminal stays, since
 * programs buffer by it. Returns the pipe's writing end, or -1. */
static int open_sink(int *reading_end) {
    struct stat file;
    int ends[2];
    if (fstat(STDOUT_FILENO, &file) != 0 || S_ISCHR(file.st_mode) || S_ISDIR(file.st_mode) ||
        pipe2(ends, O_CLOEXEC) != 0)
        return -1;
    *reading_end = ends[0];
    return ends[1];
}

/* The command inherits its streams when it is forked, and is held until it is run. */
static int prepare(struct why *why, struct profiling *run, int output) {
    const char *path;
    int status = th_input_prepare(&why->input, &path);
    if (status < 0)
        return status;
    setrlimit(RLIMIT_NOFILE, &why->files);
    sigaction(SIGCHLD, &why->on_child, NULL);
    int own_input = stand_in(STDIN_FILENO, path ? why->input.stand_in : -1);
    int own_output = stand_in(STDOUT_FILENO, output);
    status = profiling_prepare(run);
    put_back(STDIN_FILENO, own_input);
    put_back(STDOUT_FILENO, own_output);
    return status;
}

/* Returns 0, or else the exit status, having said why. */
static int execute(struct why *why, struct profiling *run) {
    int status =
        th_input_start(&why->input) < 0 ? complain(STATUS_OWN_FAILURE) : profiling_execute(run);
    th_input_stop(&why->input);
    return status;
}

/* ---- The two runs ---- */

static int prepare_native(struct why *why) {
    const char *events = th_pmu_samples_cycles() ? SUBJECT_EVENTS ",user-time,instructions"
                                                 : SUBJECT_EVENTS ",user-time";
    why->sampling = (struct th_sampling_request){why->cycles.each[0], .shows_interpreter = true,
                                                 .translate = TALLYHO_TRANSLATE_NEVER};
    why->native = (struct profiling){&given.subject, &why->sampling, .free_events = events,
                                     .is_reference = true};
    if (prepare(why, &why->native, -1) == 0)
        return 0;
    why->runs.no_samples = kept_error(why);
    profiling_close(&why->native);
    why->native = (struct profiling){
        &given.subject, .free_events = SUBJECT_EVENTS ",user-time,cycles", .is_reference = true};
    return prepare(why, &why->native, -1);
}

static int run_natively(struct why *why) {
    struct subject *subject = &why->native.subject;
    if (prepare_native(why) < 0 || th_conditions_enter_for_children(&why->conditions, NULL) < 0 ||
        th_noise_open(&why->noise, why->conditions) < 0)
        return complain(STATUS_OWN_FAILURE);
    if (!why->runs.no_model)
        th_complain("running the command twice: natively, and then under a model of the core");
    int status = execute(why, &why->native);
    if (status != 0)
        return status;
    th_noise_add_unreaped(why->noise, subject->command.unreaped_cpu_ns);
    th_noise_report_load(why->noise, &subject->result);
    why->runs.recording = &why->native.recording;
    why->runs.sampled = why->native.recording.facts;
    why->runs.queued_ns = subject->watch.queued_ns;
    if (subject->watch.was_asked_to_stop)
        why->runs.no_model = why->runs.no_model ?: "the first run was interrupted";
    return 0;
}

static void take_modelled(struct why *why) {
    const struct th_count *first = why->modelled.exact->counts;
    if (why->modelled.subject.watch.was_asked_to_stop) {
        why->runs.no_model = "the second run was interrupted";
    } else if (first->origin == ORIGIN_UNAVAILABLE) {
        why->runs.no_model = first->note;
    } else {
        why->runs.exact = why->modelled.exact;
        why->runs.modelled = &why->modelled.subject.result;
        why->runs.counted = why->modelled.recording.facts;
    }
}

/* Whatever goes wrong here, the measured half is still worth having. */
static void run_under_model(struct why *why) {
    static int reading_end;
    pthread_t drainer;
    why->counting = (struct th_exact_request){&why->counted,
                                              .cache_model = subject_cache_model(&given.subject)};
    why->modelled = (struct profiling){&given.subject, .counting = &why->counting,
                                       .recording = why->native.recording};
    why->native.recording = (struct th_recording){0};
    why->runs.recording = &why->modelled.recording;
    /* A program with regions has printed their native times, and needs no translated ones. */
    setenv("TALLYHO_QUIET", "1", true);
    int sink = open_sink(&reading_end), status = prepare(why, &why->modelled, sink);
    if (sink >= 0)
        close(sink);
    if (status == 0 && sink >= 0 && (errno = pthread_create(&drainer, NULL, drain, &reading_end)))
        status = th_fail_errno("cannot take the command's output");
    else if (status == 0 && sink >= 0)
        pthread_detach(drainer);
    if (status < 0)
        why->runs.no_model = kept_error(why);
    else if (execute(why, &why->modelled) != 0)
        why->runs.no_model = "the second run failed";
    else
        take_modelled(why);
}

/* ---- The result ---- */

static int explain(struct why *why) {
    struct th_result *result = &why->native.subject.result;
    locale_t before = th_c_locale_enter();
    int status = th_why_join(result, &why->runs);
    if (status == 0) {
        th_why_add_verdicts(result);
        status = th_why_add_findings(result);
    }
    th_c_locale_leave(before);
    if (th_input_missed_terminal(&why->input))
        th_result_warn(result, "the command read its standard input, and found it empty in both "
                               "runs, since a terminal's input cannot be repeated; redirect it "
                               "from a file, a pipe or /dev/null");
    if (status == 0 && result->profile && !why->native.java_words)
        java_names_advise(result);
    return status;
}

static int settle(struct why *why, char **operands) {
    tallyho_translate translate = given.subject.translate;
    if (!*operands)
        return FAIL(EINVAL, "why needs a command, as in `tallyho why -- ./solver`");
    given.subject.command = operands;
    int status = th_translate_settle(&translate)
                     ?: th_events_add(&why->cycles, "cycles", false)
                     ?: th_events_add(&why->counted, WHY_EVENTS, false);
    why->runs.no_model = translate == TALLYHO_TRANSLATE_NEVER
                             ? "TALLYHO_TRANSLATE has turned translation off"
                             : NULL;
    getrlimit(RLIMIT_NOFILE, &why->files);
    sigaction(SIGCHLD, NULL, &why->on_child);
    th_input_open(&why->input);
    return status;
}

static void close_why(struct why *why) {
    th_noise_close(why->noise);
    tallyho_conditions_leave(why->conditions);
    profiling_close(&why->native);
    profiling_close(&why->modelled);
    th_input_close(&why->input);
    th_events_free(&why->cycles);
    th_events_free(&why->counted);
    th_arena_free(&why->arena);
}

static int why_main(int argc, char **argv) {
    static struct why why;
    int status = options_parse(&why_subcommand, argc, argv);
    if (status != CARRY_ON)
        return status;
    if (settle(&why, argv + optind) < 0)
        return complain(STATUS_OWN_FAILURE);
    status = run_natively(&why);
    if (status == 0 && !why.runs.no_model)
        run_under_model(&why);
    if (status == 0)
        status = explain(&why) < 0 ? complain(STATUS_OWN_FAILURE)
                                   : profiling_report(&why.native, &given.view.chosen);
    close_why(&why);
    return status;
}

static const struct cli_option option_table[] = {
    {.like = &core_option, .to = &given.subject.cache_model},
    {.like = &profile_output_option, .to = &given.subject.output},
    {.like = &top_option,
     .to = &given.view,
     .help = "list at most N functions, or all; the default is 5, and 25 with -v"},
    {.like = &verbose_option,
     .to = &given.view.chosen.is_verbose,
     .help = "show every finding, and every cause of each function"},
    {.like = &cache_model_option, .to = &given.subject.cache_model},
    REPEATABLE_OPTIONS(&given.subject),
    {0},
};

const struct subcommand why_subcommand = {
    .name = "why",
    .summary = "say why a command is slow, at which lines, and what usually helps",
    .usage = "[OPTIONS] [--] COMMAND...",
    .about =
        "Runs a command twice: natively, to measure each function's cycles, and under a model of\n"
        "the core, to split them by cause. Prints the findings on stderr. Both runs get the same\n"
        "input, and a file or a pipe gets the output of the first. Exits with that run's status.\n",
    .epilogue = "Examples:\n"
                "  tallyho why -- gzip -kf big.txt\n"
                "  tallyho why --core zen4 -o run.json -- ./solver\n"
                "  tallyho report --annotate solve run.json\n",
    .options = option_table,
    .operands = VALUE_COMMAND,
    .ends_at_operand = true,
    .runs_a_program = true,
    .run = why_main,
};
