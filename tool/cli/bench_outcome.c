#include "bench_outcome.h"

#include "base/error.h"
#include "base/output.h"
#include "base/shortage.h"
#include "bench_progress.h"
#include "cli.h"
#include "report/legacy_tables.h"

#include <stdlib.h>

/* They are passed on as they are, just as if the command had had our stderr. */
static void show_errors(const struct th_children *children) {
    size_t length;
    bool is_cut;
    char *text = th_children_errors(children, &length, &is_cut);
    if (is_cut)
        th_complain("the command's error output ends as follows");
    if (length > 0 && th_output_send(stderr, text, length) == 0 && text[length - 1] != '\n')
        th_output_send(stderr, "\n", 1);
    free(text);
}

static int explain(const struct th_commands *commands, const struct th_children *last, int status) {
    if (status == -EINTR) {
        if (commands->runner.runs_kept == 0)
            th_complain("interrupted before the end of the first run");
        return STATUS_SIGNAL_BASE + last->interruption;
    }
    if (commands->failure_status)
        show_errors(last);
    else
        th_shortage_note(-status);
    return complain(commands->failure_status ?: STATUS_OWN_FAILURE);
}

/* The table comes first, so that the figures are seen even if the file cannot be written. A file
 * is never replaced by one without runs. */
int bench_conclude(const struct th_commands *commands, const struct th_children *last,
                   const struct bench_options *options, int status) {
    const struct th_runner *runner = &commands->runner;
    progress_clear();
    int exit_status = status < 0 ? explain(commands, last, status) : 0;
    if (runner->runs_kept == 0)
        return exit_status;
    if (status == 0 || status == -EINTR) {
        th_output_send(stderr, "\n", 1);
        if (th_document_show(runner->result, stderr, NULL) < 0 && !options->output)
            return complain(STATUS_OWN_FAILURE);
    }
    if (options->output &&
        th_document_save(runner->result, options->output, TALLYHO_FORMAT_JSON) < 0)
        return complain(STATUS_OWN_FAILURE);
    return exit_status;
}
