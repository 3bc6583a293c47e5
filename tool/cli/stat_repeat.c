#include "stat_repeat.h"

#include "base/error.h"
#include "base/output.h"
#include "bench/repeats.h"
#include "cli.h"
#include "report/report.h"

static struct th_repeat_request request_of(const struct stat_options *options) {
    const struct subject_options *subject = &options->subject;
    return (struct th_repeat_request){
        .words = subject->command,
        .runs = options->runs,
        .events = &options->events,
        .region_event_count = options->events_are_named ? options->asked_count : 0,
        .translate = subject->translate,
        .cache_model = subject_cache_model(subject),
        .call_limit = options->has_call_limit ? options->call_limit : PROGRAMS_OWN_LIMIT,
        .fixes_native_addresses = subject->aslr == ASLR_OFF,
        .fixes_translated_addresses = subject->aslr != ASLR_ON};
}

/* Returns the exit status for runs that failed with `status`. With a result, its table has the
 * cause. */
static int explain(const struct th_commands *commands, const char *program, int status) {
    bool has_result = commands->runner.runs_kept > 0;
    if (status == -EINTR && !has_result)
        th_complain("interrupted before the end of the first run");
    if (status == -EINTR)
        return STATUS_SIGNAL_BASE + commands->children.interruption;
    if (has_result)
        return commands->failure_status ?: STATUS_OWN_FAILURE;
    return commands->failure_status ? complain_of_exec(program, commands->children.outcome.error)
                                    : complain(STATUS_OWN_FAILURE);
}

/* The table comes first, so that the figures are seen even if the file cannot be written. */
static int run(struct th_repeats *repeats, const struct stat_options *options) {
    const struct th_runner *runner = &repeats->commands.runner;
    struct th_repeat_request request = request_of(options);
    int status = th_repeats_run(repeats, &request);
    int exit_status = status < 0 ? explain(&repeats->commands, request.words[0], status)
                                 : th_repeats_exit_status(repeats);
    if (runner->runs_kept == 0)
        return exit_status;
    th_output_send(stderr, "\n", 1);
    status = th_result_show(runner->result, stderr, &options->report);
    if (options->subject.output)
        status = th_result_save(runner->result, options->subject.output, TALLYHO_FORMAT_JSON);
    return status < 0 ? complain(STATUS_OWN_FAILURE) : exit_status;
}

int stat_repeat(const struct stat_options *options) {
    struct th_repeats repeats = {0};
    int status = th_children_open(&repeats.commands.children) < 0 ? complain(STATUS_OWN_FAILURE)
                                                                  : run(&repeats, options);
    th_repeats_close(&repeats);
    return status;
}
