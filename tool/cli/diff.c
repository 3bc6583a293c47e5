/* tallyho diff */
#include "diff/diff.h"
#include "base/error.h"
#include "base/output.h"
#include "base/shortage.h"
#include "cli.h"
#include "diff/document.h"
#include "diff/gates.h"
#include "diff/tables.h"
#include "merge/merge.h"
#include "page/page.h"
#include "result/document.h"
#include "result/json_write.h"
#include "shared_options.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { TABLE, MARKDOWN, JSON, HTML };
static const char *const formats[] = {"table", "markdown", "json", "html", NULL};

struct request {
    const char *output;
    int format;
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

static int save(json_t *diff, const struct request *request) {
    char *bytes = NULL;
    size_t length = 0;
    FILE *stream = th_memory_stream(&bytes, &length);
    if (!stream)
        return FAIL_MEMORY();
    struct th_sheet sheet = {.stream = stream,
                             .is_markdown = request->format == MARKDOWN,
                             .has_colour = request->format == TABLE &&
                                           is_standard(request->output) && th_wants_colour(stdout)};
    if (request->format == JSON) {
        struct th_diff typed = {0};
        th_record_from_json(&typed.arena, &th_diff_shape, diff, &typed);
        th_json_put_record(&th_diff_shape, &typed, stream);
        fputc('\n', stream);
        th_arena_free(&typed.arena);
    } else
        th_diff_print(diff, &sheet);
    int status =
        fclose(stream) != 0 ? FAIL_MEMORY() : th_output_save(request->output, bytes, length);
    free(bytes);
    return status;
}

static int read_tree(char *path, const char *output, json_t **json) {
    struct th_result result;
    int status = th_result_read_merged(path, output, &result);
    *json = status == 0 ? th_record_to_json(&th_result_shape, &result) : NULL;
    th_result_close(&result);
    return status;
}

static int compare(const struct request *request, char **paths, int count) {
    json_auto_t *old = NULL, *new = NULL, *diff = NULL;
    if (check(request, paths, count) < 0 || read_tree(paths[0], request->output, &old) < 0 ||
        read_tree(paths[1], request->output, &new) < 0 ||
        th_diff_make(old, paths[0], new, paths[1], &diff) < 0)
        return complain(STATUS_ERROR);
    enum th_outcome outcome = th_gates_apply(diff, &request->gates);
    int status = request->format == HTML ? page_save(old, new, paths, diff, request->output)
                                         : save(diff, request);
    if (status < 0)
        return status == -EPIPE ? STATUS_ERROR : complain(STATUS_ERROR);
    /* A job's log should say why it failed, wherever the table went. */
    bool was_seen =
        request->format == TABLE && is_standard(request->output) && isatty(STDOUT_FILENO);
    if (!was_seen)
        th_findings_complain(diff);
    return (int)outcome;
}

static struct request given = {.output = "-", .format = TABLE};

static int take_gates(const struct cli_option *option, char *gates) {
    return th_gates_add(option->to, gates);
}

static const struct cli_option option_table[] = {
    {"fail-over", 0, "GATES", VALUE_GATES, .take = take_gates, .to = &given.gates,
     .help = "fail if an event rose by more than a limit; may be repeated\n"
             "  EVENT=N% in the total of the command, or of each benchmark\n"
             "  EVENT@NAME=N% in a region, function, series or benchmark\n"
             "  EVENT@region:*=N% in each region",
     .details = "A gate on figures that are missing, or are from different sources or cache "
                "models, is refused. So is one on a figure that was measured under translation, or "
                "that has too few samples for the limit."},
    {"format", 'f', "FORMAT", .choices = formats, .take = take_choice, .to = &given.format,
     .help = "what to write: table (the default), markdown, json or html"},
    {.like = &destination_option, .to = &given.output},
    {0},
};

static int diff_main(int argc, char **argv) {
    int status = options_parse(&diff_subcommand, argc, argv);
    if (status == CARRY_ON)
        status = compare(&given, argv + optind, argc - optind);
    th_gates_free(&given.gates);
    return status;
}

const struct subcommand diff_subcommand = {
    .name = "diff",
    .summary = "compare two saved results, and fail if an event rose too far",
    .usage = "[OPTIONS] OLD NEW",
    .about = "Compares two saved results by total, region and function. - is standard input,\n"
             "and a folder stands for the merged ranks of an MPI job.\n",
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
