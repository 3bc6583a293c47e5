/* tallyho diff */
#include "diff/diff.h"
#include "base/error.h"
#include "base/output.h"
#include "base/shortage.h"
#include "cli.h"
#include "diff/gates.h"
#include "diff/view.h"
#include "merge/merge.h"
#include "page/page.h"
#include "report/report.h"
#include "result/json_write.h"
#include "result/result.h"
#include "shared_options.h"

#include <string.h>
#include <unistd.h>

enum { BY_EXTENSION = -1, TABLE, MARKDOWN, JSON, HTML };
static const char *const formats[] = {"table", "markdown", "json", "html", NULL};

struct request {
    const char *output;
    int format;
    int by; /* an index of its choices, or -1 */
    struct th_report_options options;
    struct th_gates gates;
};

static bool is_standard(const char *path) {
    return strcmp(path, "-") == 0;
}

static int check(const struct request *request, char **paths, int count) {
    if (count != 2)
        return FAIL(EINVAL,
                    "diff needs two result files, the old and then the new, and was given "
                    "%d; `tallyho stat -o FILE` saves one",
                    count);
    if (is_standard(paths[0]) && is_standard(paths[1]))
        return FAIL(EINVAL, "only one of the results can come from standard input");
    for (int i = 0; i < count; i++)
        if (th_output_is_file(request->output, is_standard(paths[i]) ? "/dev/stdin" : paths[i]))
            return FAIL(EINVAL, "writing \"%s\" would destroy a result that it comes from",
                        request->output);
    return th_output_check(request->output);
}

static int save_tables(const struct request *request, const struct th_diff *diff) {
    struct th_view view = {.medium = th_text_medium(&request->options)};
    bool is_markdown = request->format == MARKDOWN;
    struct th_diff_style style = {(enum th_diff_by)(DIFF_BY_FUNCTION + request->by),
                                  .ends_with_findings = !is_markdown};
    int status = th_view_diff(&view, diff, style);
    status = status
                 ?: th_views_write(&view, 1,
                                   is_markdown ? TALLYHO_FORMAT_MARKDOWN : TALLYHO_FORMAT_TABLE,
                                   request->output, NULL);
    th_view_close(&view);
    return status;
}

static int save(const struct request *request, const struct th_result *results, char **paths,
                const struct th_diff *diff) {
    if (request->format == HTML)
        return page_save(&results[0], &results[1], (const char *const *)paths, diff,
                         request->output);
    return request->format == JSON ? th_json_write(&th_diff_shape, diff, request->output, NULL)
                                   : save_tables(request, diff);
}

static int check_profiles(const struct request *request, char **paths,
                          const struct th_result *results) {
    bool needs_exact = DIFF_BY_FUNCTION + request->by == DIFF_BY_LINE;
    for (int i = 0; request->by >= 0 && i < 2; i++)
        if (!results[i].profile || (needs_exact && results[i].profile->events.count == 0))
            return FAIL(ENODATA,
                        "\"%.200s\" has no %sprofile, which --by needs; `tallyho profile --exact "
                        "-o FILE` saves one",
                        paths[i], needs_exact ? "exact " : "");
    return 0;
}

/* The caller closes both results and the diff. */
static int compare(const struct request *request, char **paths, struct th_result *results,
                   struct th_diff *diff) {
    struct th_reading reading = {request->output,
                                 .wants = request->format == HTML ? NULL : th_diff_needs};
    if (th_result_read_merged(&reading, paths[0], &results[0]) < 0 ||
        th_result_read_merged(&reading, paths[1], &results[1]) < 0 ||
        check_profiles(request, paths, results) < 0 ||
        th_diff_make(&results[0], paths[0], &results[1], paths[1], diff) < 0)
        return complain(STATUS_ERROR);
    enum th_outcome outcome = th_gates_apply(diff, &request->gates);
    int status = th_shortage_check() ?: save(request, results, paths, diff);
    if (status < 0)
        return complain_of_report(status);
    /* A job's log should say why it failed, wherever the table went. */
    bool was_seen =
        request->format == TABLE && is_standard(request->output) && isatty(STDOUT_FILENO);
    if (!was_seen)
        th_findings_complain(diff);
    return (int)outcome;
}

static struct request given = {.output = "-", .format = BY_EXTENSION, .by = -1};

static int take_gates(const struct cli_option *option, char *gates) {
    return th_gates_add(option->to, "--fail-over", gates);
}

static const struct cli_option option_table[] = {
    {"fail-over", 0, "GATES", VALUE_GATES, .take = take_gates, .to = &given.gates,
     .help = "fail if an event rose by more than a limit; may be repeated\n"
             "  EVENT=N% in the total of the command, or of each benchmark\n"
             "  EVENT@NAME=N% in a region, function, series or benchmark\n"
             "  EVENT@region:*=N% in each region\n"
             "  EVENT@inclusive:NAME=N% in a function and all that it calls\n"
             "  'EVENT=N% floor M' only if it also rose by over M",
     .details = "A gate on figures that are missing, or are from different sources or cache "
                "models, is refused. So is one on a figure that was measured under translation, or "
                "that has too few samples for the limit."},
    {"by", 0, "WHAT", .choices = CHOICES("function", "line"), .take = take_choice, .to = &given.by,
     .help = "of two exact profiles, list what changed only by function, or only by line"},
    {"format", 'f', "FORMAT", .choices = formats, .take = take_choice, .to = &given.format,
     .help = "what to write: table (the default), markdown, json or html"},
    {.like = &destination_option, .to = &given.output},
    {.like = &verbose_option, .to = &given.options.is_verbose},
    {0},
};

static int diff_main(int argc, char **argv) {
    int status = options_parse(&diff_subcommand, argc, argv);
    struct th_result results[2] = {0};
    struct th_diff diff = {0};
    if (status == CARRY_ON && given.format == BY_EXTENSION)
        given.format =
            th_choose("the format of -o", format_of_file(given.output) ?: "table", formats);
    if (status == CARRY_ON)
        status = given.format < 0 || check(&given, argv + optind, argc - optind) < 0
                     ? complain(STATUS_ERROR)
                     : compare(&given, argv + optind, results, &diff);
    th_diff_close(&diff);
    th_result_close(&results[0]);
    th_result_close(&results[1]);
    th_gates_free(&given.gates);
    return status;
}

const struct subcommand diff_subcommand = {
    .name = "diff",
    .summary = "compare two saved results, and fail if an event rose too far",
    .usage = "[OPTIONS] OLD NEW",
    .about = "Compares two saved results by total, region and function, and two exact profiles "
             "also by line.\n"
             "- is standard input, and a folder stands for the merged ranks of an MPI job.\n",
    .epilogue =
        "The exit status is 0 within the limits, 1 over a limit, and 2 for an error or for "
        "figures\n"
        "that cannot be compared, such as those from different sources.\n"
        "\n"
        "Examples:\n"
        "  tallyho diff old.json new.json\n"
        "  tallyho diff --fail-over instructions=1% --format markdown old.json new.json\n"
        "  tallyho diff --fail-over 'instructions@solve=0.5%, max-rss=10%' old.json new.json\n",
    .options = option_table,
    .operands = VALUE_FILE,
    .run = diff_main,
};
