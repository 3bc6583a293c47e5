#include "report/report.h"

#include "base/error.h"
#include "base/output.h"
#include "base/shortage.h"
#include "base/text.h"
#include "report/benchmarks.h"
#include "report/counts.h"
#include "report/draw.h"
#include "report/ranks.h"
#include "report/regions.h"
#include "report/series.h"
#include "report/trace.h"
#include "result/json_write.h"
#include "result/result.h"

#include <assert.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

/* ---- The view ---- */

static void put_job(const struct th_result *result, FILE *stream) {
    const struct th_job *job = result->job ?: &(struct th_job){0};
    uint64_t size = th_whole_of(job->size), count = result->ranks ? result->ranks->count : 0;
    if (result->ranks && count < size)
        fprintf(stream, "  (%" PRIu64 " of %" PRIu64 " ranks)", count, size);
    else if (result->ranks)
        fprintf(stream, "  (%" PRIu64 " rank%s)", count, count > 1 ? "s" : "");
    else if (th_is_known(job->rank) && size > 0)
        fprintf(stream, "  (rank %" PRIu64 " of %" PRIu64 ")", th_whole_of(job->rank), size);
    else if (th_is_known(job->rank))
        fprintf(stream, "  (rank %" PRIu64 ")", th_whole_of(job->rank));
}

static void put_title(const void *subject, FILE *stream) {
    const struct th_result *result = subject;
    unsigned benchmarks = result->benchmarks.count, runs = result->runs.count;
    fputs(result->command.count > 0 ? "tallyho: " : "tallyho:", stream);
    th_put_words(result->command, stream);
    if (!result->command.at && benchmarks > 0)
        fprintf(stream, " %u benchmark%s", benchmarks, benchmarks == 1 ? "" : "s");
    if (runs > 0)
        fprintf(stream, runs == 1 ? "  (%u native run)" : "  (median of %u native runs)", runs);
    if (result->interrupted)
        fputs("  (interrupted)", stream);
    if (result->repeatable)
        fprintf(stream, "  (repeatable, %s)", result->repeatable->cpu);
    put_job(result, stream);
    if (th_is_known(result->pid))
        fprintf(stream, "  (process %" PRIu64 ")", th_whole_of(result->pid));
    if (result->signal)
        fprintf(stream, "  (killed by %s)", result->signal);
    else if (th_whole_of(result->exit_status) != 0)
        fprintf(stream, "  (exit status %" PRIu64 ")", th_whole_of(result->exit_status));
}

/* A program's own series withholds nothing, and `stat -r` does not collect it. */
static void explain_mark(struct th_view *view, const struct th_result *result) {
#define MARK "under translation, which slows the program. Cycles and rates leave that out"
    bool is_own_series = result->series.at && !result->counts.at;
    view->mark_meaning = is_own_series ? MARK " by an estimate, which may be far off"
                                       : MARK ", and are withheld if they may still be 15% off";
    view->mark_remedy =
        is_own_series ? "TALLYHO_TRANSLATE=never gives native figures" : NATIVE_REMEDY;
}

static void view_warnings(struct th_view *view, const struct th_result *result,
                          enum th_media shown) {
    FOR_EACH (warning, result->warnings)
        th_view_note(view, shown, "warning", "%s", *warning);
}

static void view_threads(struct th_view *view, const struct th_result *result) {
    static const char *const remedies[][2] = {
        {"/libjvm.so", "; `java -Xbatch -XX:+UseSerialGC` helps"},
        {"omp.so", "; --env OMP_WAIT_POLICY=passive helps"},
        {"/node", "; for Node.js, `--single-threaded` and no workers help"}};
    const char *remedy = "; fewer threads, or ones that do not spin, help";
    if (!result->repeatable || !result->repeatable->threads.is_true)
        return;
    FOR_EACH (module, result->modules)
        for (size_t i = 0; i < LENGTH(remedies); i++)
            remedy = strstr(module->path, remedies[i][0]) ? remedies[i][1] : remedy;
    th_view_note(view, FOR_PEOPLE, "note",
                 "the command ran threads, whose timing may still move its counts%s", remedy);
}

int th_view_result(struct th_view *view, const struct th_result *result,
                   const struct th_report_options *options) {
    options = options ?: &(struct th_report_options){0};
    explain_mark(view, result);
    th_view_mark(view, FOR_PEOPLE, BLOCK_TITLE, th_printed(&view->arena, put_title, result));
    view_warnings(view, result, IN_PAGE); /* which is read from the top */
    /* In brief, the table of regions has the command's counts too, and a profile has only its list.
     */
    bool has_other_answer = result->regions.count > 0 || result->profile;
    if (!result->why)
        th_view_counts(view, result, has_other_answer ? IN_DETAIL | IN_CSV : EVERYWHERE);
    th_view_ranks(view, result);
    th_view_regions(view, result);
    th_view_all_series(view, result);
    th_view_timeline(view, result->timeline);
    th_view_benchmarks(view, result);
    assert(!(result->profile || result->why) || options->view_profile);
    int status = result->profile || result->why ? options->view_profile(view, result, options) : 0;
    if (result->why) /* its findings come first */
        th_view_counts(view, result, IN_DETAIL | IN_CSV);
    th_view_rank_findings(view, result);
    th_view_mark(view, IN_TEXT, BLOCK_FOOTNOTES, NULL);
    view_threads(view, result);
    view_warnings(view, result, IN_TEXT | IN_CSV);
    th_view_fastest(view, result);
    return th_view_check(view) ?: status;
}

enum th_media th_text_medium(const struct th_report_options *options) {
    const char *setting = th_setting("TALLYHO_VERBOSE");
    bool is_verbose = (options && options->is_verbose) || (setting && strcmp(setting, "0") != 0);
    return is_verbose ? IN_VERBOSE : IN_BRIEF;
}

/* ---- Writing ---- */

static void print_csv(const void *view, FILE *stream) {
    th_draw_csv(view, stream);
}

int th_views_write(const struct th_view *views, size_t count, tallyho_format format,
                   const char *path, FILE *stream) {
    if (format == TALLYHO_FORMAT_CSV)
        return th_output_print(path, stream, print_csv, views);
    FILE *shown_on = stream ?: strcmp(path, "-") == 0 ? stdout : NULL;
    struct th_text_style style = {.is_markdown = format == TALLYHO_FORMAT_MARKDOWN};
    if (shown_on && !style.is_markdown)
        style = th_terminal_style(shown_on);
    char *text;
    size_t length;
    FILE *memory = th_memory_stream(&text, &length);
    if (!memory)
        return th_shortage_check();
    locale_t before = th_c_locale_enter();
    for (size_t i = 0; i < count; i++) {
        fputs(i > 0 ? "\n" : "", memory);
        th_draw_text(&views[i], style, memory);
    }
    th_c_locale_leave(before);
    fclose(memory);
    int status = th_memory_check()
                     ?: stream ? th_output_send(stream, text, length)
                               : th_output_save(path, text, length);
    free(text);
    return status;
}

static int write_results(struct th_result *results, size_t count, tallyho_format format,
                         const struct th_report_options *options, const char *path, FILE *stream) {
    if (format > TALLYHO_FORMAT_MARKDOWN)
        return FAIL(EINVAL, "%u is not a format", (unsigned)format);
    if (th_shortage() == ENOMEM)
        return th_shortage_check();
    if (format == TALLYHO_FORMAT_JSON)
        return th_json_write(&th_result_shape, results, path, stream);
    struct th_view *views = th_needed(calloc(count, sizeof *views));
    if (!views)
        return th_shortage_check();
    int status = 0;
    locale_t before = th_c_locale_enter();
    for (size_t i = 0; status == 0 && i < count; i++) {
        views[i].medium = format == TALLYHO_FORMAT_CSV ? IN_CSV : th_text_medium(options);
        status = th_view_result(&views[i], &results[i], options);
    }
    th_c_locale_leave(before);
    status = status ?: th_views_write(views, count, format, path, stream);
    for (size_t i = 0; i < count; i++)
        th_view_close(&views[i]);
    free(views);
    return status;
}

/* Too few descriptors cost a result only names and facts about the machine, so it is still worth
 * showing, with a warning. */
static int send_result(struct th_result *result, FILE *stream, tallyho_format format,
                       const struct th_report_options *options) {
    if (!stream)
        return FAIL(EINVAL, "the stream to write to is NULL");
    if (th_shortage_check() < 0)
        th_result_warn(result, "%s", tallyho_error());
    return write_results(result, 1, format, options, NULL, stream);
}

int th_result_write(struct th_result *result, FILE *stream, tallyho_format format) {
    return send_result(result, stream, format, NULL);
}

int th_result_show(struct th_result *result, FILE *stream,
                   const struct th_report_options *options) {
    int status = send_result(result, stream, TALLYHO_FORMAT_TABLE, options);
    if (status != -ENOENT || !options || !options->annotate)
        return status ?: th_shortage_check();
    struct th_report_options rest = *options;
    rest.annotate = NULL;
    return send_result(result, stream, TALLYHO_FORMAT_TABLE, &rest) ?: th_shortage_check() ?: status;
}

int th_results_save(struct th_result *results, size_t count, const char *path,
                    tallyho_format format, const struct th_report_options *options) {
    if (!path)
        return FAIL(EINVAL, "the path to write to is NULL");
    int status = th_shortage_check();
    if (status == 0 && format == TALLYHO_FORMAT_JSON)
        status = th_json_fit(results, (size_t)RESULT_LIMIT_MIB << 20);
    return status ?: write_results(results, count, format, options, path, NULL);
}

int th_result_save(struct th_result *result, const char *path, tallyho_format format) {
    return th_results_save(result, 1, path, format, NULL);
}
