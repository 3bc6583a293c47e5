/* What `tallyho bench` and `tallyho java` show and save. */
#include "bench.h"

#include "base/output.h"
#include "base/shortage.h"
#include "cli.h"
#include "machine/clock.h"
#include "report/report.h"

#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

/* ---- The progress bar */

#define ERASE_LINE "\r\033[K"

enum { BAR_WIDTH = 24 };

static uint64_t drawn_ns; /* or 0 */

/* Only between runs, and seldom, since drawing is work for the terminal too. */
static void draw_progress(struct th_progress progress) {
    uint64_t now_ns = th_system_ns(CLOCK_MONOTONIC);
    if (drawn_ns && now_ns - drawn_ns < 100 * NS_PER_MS)
        return;
    drawn_ns = now_ns;
    char bar[BAR_WIDTH + 1] = "", line[128];
    memset(bar, '#', (size_t)(progress.share * BAR_WIDTH));
    const char *stage = progress.is_translating  ? "translated run"
                        : progress.is_warming_up ? "warm-up"
                                                 : "round";
    size_t length = (size_t)snprintf(line, sizeof line, ERASE_LINE "[%-*s] %3d%%  %s %d", BAR_WIDTH,
                                     bar, (int)(100 * progress.share), stage, (int)progress.round);
    struct winsize window; /* a line that wraps could not be erased */
    if (ioctl(STDERR_FILENO, TIOCGWINSZ, &window) == 0 && window.ws_col > 0)
        length = MIN(length, strlen(ERASE_LINE) + window.ws_col - 1);
    th_output_send(stderr, line, length);
}

void bench_offer_progress(struct th_runner *runner) {
    pid_t in_front = tcgetpgrp(STDERR_FILENO);
    if (isatty(STDERR_FILENO) && strcmp(getenv("TERM") ?: "", "dumb") != 0 &&
        (in_front < 0 || in_front == getpgrp()))
        runner->show_progress = draw_progress;
}

static void clear_progress(void) {
    if (drawn_ns)
        th_output_send(stderr, ERASE_LINE, strlen(ERASE_LINE));
    drawn_ns = 0;
}

/* ---- The end */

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

/* One file that cannot be written does not cost the others. */
static bool save_all(const struct th_commands *commands, const struct bench_options *options) {
    int status = 0;
    if (options->output &&
        save_result(commands->runner.result, options->output, &options->report) < 0)
        status = complain(STATUS_OWN_FAILURE);
    for (enum th_hyperfine_format format = 0; format < HYPERFINE_FORMATS; format++)
        if (options->exports[format] &&
            th_hyperfine_save(commands, format, options->time_unit, options->exports[format]) < 0)
            status = complain(STATUS_OWN_FAILURE);
    return status == 0;
}

/* The table comes first, so that the figures are seen even if the file cannot be written. A file
 * is never replaced by one without runs. */
int bench_conclude(const struct th_commands *commands, const struct th_children *last,
                   const struct bench_options *options, int status) {
    const struct th_runner *runner = &commands->runner;
    clear_progress();
    int exit_status = status < 0 ? explain(commands, last, status) : 0;
    if (runner->runs_kept == 0)
        return exit_status;
    if (status == 0 || status == -EINTR || commands->has_failed_hook) {
        th_output_send(stderr, "\n", 1);
        if (th_result_show(runner->result, stderr, &options->report) < 0 && !options->output)
            exit_status = complain(STATUS_OWN_FAILURE);
    }
    return save_all(commands, options) ? exit_status : STATUS_OWN_FAILURE;
}
