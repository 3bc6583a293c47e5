/* The reports that a process makes of its own regions: on request, on a signal and at exit. */
#include "report/report.h"
#include "base/error.h"
#include "base/output.h"
#include "base/shortage.h"
#include "base/text.h"
#include "base/uncounted.h"
#include "regions/process.h"
#include "regions/section.h"
#include "regions/signal_thread.h"
#include "result/result.h"

#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* Keeps a clearing from starting while a snapshot is being taken. */
static pthread_mutex_t snapshot_lock = PTHREAD_MUTEX_INITIALIZER;

static char start_folder[PATH_MAX], output_path[PATH_MAX]; /* or "" */

static bool is_quiet(void) {
    const char *setting = th_setting("TALLYHO_QUIET");
    return setting && strcmp(setting, "0") != 0;
}

static UNCOUNTED void unlock_in_child(void) {
    pthread_mutex_init(&snapshot_lock, NULL);
}

/* A path that cannot be written is reported now, while the user can still stop a long run. */
void th_report_prepare(void) {
    const char *pattern = th_setting("TALLYHO_OUTPUT");
    char path[PATH_MAX] = "";
    if (pattern && (th_output_name(pattern, start_folder, path) ?: th_output_check(path)) < 0)
        th_complain("TALLYHO_OUTPUT: %s", tallyho_error());
    pthread_mutex_lock(&snapshot_lock);
    memcpy(output_path, path, sizeof path);
    pthread_mutex_unlock(&snapshot_lock);
}

/* The calling thread can bring its own counts up to date. Others have them up to their last probe.
 */
static void refresh(struct th_thread *thread) {
    th_process_note_translation();
    if (th_thread_is_real(thread)) {
        tr_ask(TR_CHECK_HANDLERS, 0); /* see th_hold_context_to_read() */
        th_thread_catch_up(thread);
        th_thread_read_events(thread);
    }
}

static void make_result(struct th_result *result, struct th_thread *caller) {
    struct th_snapshot snapshot = {.asks_for_ticks = th_process_asks_for_ticks()};
    const struct th_process_log *log = th_process_log();
    pthread_mutex_lock(&snapshot_lock);
    refresh(caller);
    th_shortage_forget();
    if (log)
        th_snapshot_add(&snapshot, &(struct th_store_view){log, .open_until = LOAD(log->ended_at)
                                                                                  ?: UNTIL_NOW});
    pthread_mutex_unlock(&snapshot_lock);
    th_result_open_for(result, getpid());
    th_regions_add_to(result, &snapshot);
    th_snapshot_free(&snapshot);
}

/* To the stream if there is one, else to the path. */
static int deliver(FILE *stream, const char *path, tallyho_format format) {
    struct th_own_work work = th_own_work_begin();
    struct th_result result;
    make_result(&result, work.thread);
    int status =
        path ? th_result_save(&result, path, format) : th_result_write(&result, stream, format);
    th_result_close(&result);
    th_own_work_end(&work);
    return status;
}

UNCOUNTED int tallyho_regions_write(FILE *stream, tallyho_format format) {
    return deliver(stream, NULL, format);
}

UNCOUNTED int tallyho_regions_save(const char *path) {
    return path ? deliver(NULL, path, TALLYHO_FORMAT_JSON) : FAIL(EINVAL, "the path is NULL");
}

/* Not stderr itself, which the program may have locked or closed, unless descriptors have run out.
 */
static void print_table(struct th_result *result) {
    int file = fcntl(STDERR_FILENO, F_DUPFD_CLOEXEC, 0);
    if (file < 0 && errno == EBADF)
        return;
    FILE *stream = file >= 0 ? fdopen(file, "w") : NULL;
    if (th_result_write(result, stream ?: stderr, TALLYHO_FORMAT_TABLE) == -ENOMEM)
        th_complain("cannot report the regions: %s", tallyho_error());
    if (stream)
        fclose(stream);
    else if (file >= 0)
        close(file);
}

/* Figures that could not be saved are printed, so that they are not lost. */
static void report(struct th_thread *caller, bool wants_table) {
    char path[PATH_MAX];
    pthread_mutex_lock(&snapshot_lock);
    memcpy(path, output_path, sizeof path);
    pthread_mutex_unlock(&snapshot_lock);
    if (!th_process_log())
        *path = '\0';
    if (!wants_table && !*path)
        return;
    struct th_result result;
    make_result(&result, caller);
    bool is_whole = !th_shortage();
    if (*path && th_result_save(&result, path, TALLYHO_FORMAT_JSON) < 0) {
        if (is_whole) /* the table may fit in memory where the JSON text did not */
            th_shortage_forget();
        th_result_warn(&result, "TALLYHO_OUTPUT: %s", tallyho_error());
        wants_table = true;
    }
    if (wants_table)
        print_table(&result);
    th_result_close(&result);
}

static void report_for_signal(void) {
    struct th_own_work work = th_own_work_begin();
    report(work.thread, true);
    th_own_work_end(&work);
}

UNCOUNTED int tallyho_regions_print_on_signal(int signal_number) {
    struct th_own_work work = th_own_work_begin();
    int status = th_signal_thread_listen(signal_number, report_for_signal);
    th_own_work_end(&work);
    return status;
}

UNCOUNTED int tallyho_regions_add_events(const char *events) {
    struct th_own_work work = th_own_work_begin();
    int status =
        events ? th_process_add_events(events) : FAIL(EINVAL, "the list of events is NULL");
    th_own_work_end(&work);
    return status;
}

/* Each thread clears its own records at its next probe. Until then, readers take them as clear. */
UNCOUNTED int tallyho_regions_clear(void) {
    struct th_own_work work = th_own_work_begin();
    th_signal_thread_flush();
    struct th_process_log *log = th_process_log();
    if (log) {
        pthread_mutex_lock(&snapshot_lock);
        uint64_t now = tallyho_clock_ticks();
        now = MAX(now, log->cleared_at + 1); /* a slow counter may not have moved */
        STORE(log->cleared_at, now);
        STORE(th_cleared_at, now);
        refresh(work.thread);
        pthread_mutex_unlock(&snapshot_lock);
    }
    th_own_work_end(&work);
    return 0;
}

/* At load, so that the signal cannot come too early, and the program cannot have changed folder. */
__attribute__((constructor(101))) static void read_settings(void) {
    th_uncounted_announce(); /* its own constructor may come later */
    pthread_atfork(NULL, NULL, unlock_in_child);
    if (th_setting("TALLYHO_OUTPUT") && !getcwd(start_folder, sizeof start_folder))
        *start_folder = '\0';
    const char *signal_name = th_setting("TALLYHO_SIGNAL");
    int signal_number = signal_name ? th_signal_parse(signal_name) : 0;
    if (signal_name && (signal_number < 0 || tallyho_regions_print_on_signal(signal_number) < 0))
        th_complain("TALLYHO_SIGNAL is ignored: %s", tallyho_error());
}

/* After the program's own exit handlers and destructors, which may have regions too. */
__attribute__((destructor(101))) static UNCOUNTED void report_at_exit(void) {
    struct th_process_log *log = th_process_log();
    if (!log || (pid_t)log->pid != getpid())
        return;
    struct th_own_work work = th_own_work_begin();
    refresh(work.thread);
    STORE(log->ended_at, tallyho_clock_ticks());
    th_signal_thread_flush();
    report(&th_no_thread, !th_store_is_watched() && !is_quiet());
    th_own_work_end(&work);
}
