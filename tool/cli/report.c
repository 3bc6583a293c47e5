/* tallyho report */
#include "report/report.h"
#include "base/error.h"
#include "base/output.h"
#include "base/text.h"
#include "cli.h"
#include "diff/diff.h"
#include "merge/merge.h"
#include "page/page.h"
#include "profile/export.h"
#include "report/trace.h"
#include "shared_options.h"
#include "why/view.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

struct report {
    const struct report_format *format;
    const char *output;
    struct view_options view;
    bool keeps_ranks_apart;
    struct th_results results;
};

/* How much of a view of a profile a format follows. */
enum format_view { VIEW_NONE, VIEW_LISTS, VIEW_ANNOTATION };

struct report_format {
    const char *name;
    size_t most_results; /* 0 for any number */
    bool needs_profile;
    enum format_view view;
    bool is_binary;
    bool keeps_ranks_apart;
    bool is_lossless; /* so it may replace the file that it was read from */
    int (*save)(const struct report *report);
    int variant; /* for a save function that writes several formats */
};

static void report_warn(struct th_texts warnings) {
    FOR_EACH (warning, warnings)
        th_complain("warning: %s", *warning);
}

static int save_results(const struct report *report) {
    return th_results_save(report->results.each.at, report->results.each.count, report->output,
                           (tallyho_format)report->format->variant, &report->view.chosen);
}

/* These formats have no place for a warning, such as that ranks are missing. */
static int save_profile(const struct report *report) {
    const struct th_result *result = report->results.each.at;
    report_warn(result->warnings);
    return th_export_save(result, report->output, (enum th_export)report->format->variant);
}

/* Two results are an old one and a new one. */
static int save_page(const struct report *report) {
    const struct th_results *results = &report->results;
    const struct th_result *second = results->each.count > 1 ? &results->each.at[1] : NULL;
    const char *const *names = results->names.at;
    struct th_diff diff = {0};
    int status = second ? th_diff_make(results->each.at, names[0], second, names[1], &diff) : 0;
    status =
        status ?: page_save(results->each.at, second, names, second ? &diff : NULL, report->output);
    th_diff_close(&diff);
    return status;
}

static int save_trace(const struct report *report) {
    const struct th_results *results = &report->results;
    struct th_arena arena = {0};
    struct th_texts warnings = {0};
    int status = th_trace_save(results->each.at, results->each.count, results->names.at,
                               report->output, &arena, &warnings);
    if (status == 0)
        report_warn(warnings);
    th_arena_free(&arena);
    return status;
}

#define PROFILE_ONLY .most_results = 1, .needs_profile = true, .save = save_profile

static const struct report_format formats[] = {
    {"table", .view = VIEW_ANNOTATION, .save = save_results, .variant = TALLYHO_FORMAT_TABLE},
    {"json", .most_results = 1, .is_lossless = true, .save = save_results,
     .variant = TALLYHO_FORMAT_JSON},
    {"csv", .most_results = 1, .view = VIEW_LISTS, .save = save_results,
     .variant = TALLYHO_FORMAT_CSV},
    {"markdown", .view = VIEW_ANNOTATION, .save = save_results, .variant = TALLYHO_FORMAT_MARKDOWN},
    {"html", .most_results = 2, .save = save_page},
    {"trace", .keeps_ranks_apart = true, .save = save_trace},
    {"folded", PROFILE_ONLY, .variant = EXPORT_FOLDED},
    {"pprof", PROFILE_ONLY, .is_binary = true, .variant = EXPORT_PPROF},
    {"callgrind", PROFILE_ONLY, .variant = EXPORT_CALLGRIND},
    {0},
};

static bool is_terminal(const char *path) {
    if (strcmp(path, "-") == 0)
        return isatty(STDOUT_FILENO);
    struct stat status;
    if (stat(path, &status) != 0 || !S_ISCHR(status.st_mode))
        return false;
    int device = open(path, O_WRONLY | O_NOCTTY | O_NONBLOCK | O_CLOEXEC);
    if (device < 0)
        return false;
    bool is_one = isatty(device);
    close(device);
    return is_one;
}

/* Whether the format, the options and the output suit `count` results, before any is read. */
static int report_check(const struct report *report, size_t count) {
    const struct report_format *format = report->format;
    if (format->most_results && count > format->most_results)
        return FAIL(EINVAL, "the %s format can hold %s, and %zu were given", format->name,
                    format->most_results == 1 ? "one result" : "one result or two", count);
    if (report->view.chosen.annotate && format->view != VIEW_ANNOTATION)
        return FAIL(EINVAL, "--annotate needs the table or markdown format");
    if (report->view.is_given && format->view == VIEW_NONE)
        return FAIL(EINVAL,
                    "the %s format holds the whole profile, so leave out --by, --sort and --top",
                    format->name);
    if (format->is_binary && is_terminal(report->output))
        return FAIL(EINVAL, "%s is a binary format, which a terminal cannot show; give -o FILE",
                    format->name);
    return th_output_check(report->output);
}

static int check_profiles(const struct th_results *results) {
    for (size_t i = 0; i < results->each.count; i++) {
        const struct th_result *result = &results->each.at[i];
        if (result->profile)
            continue;
        if (result->ranks) /* the merge may have left it out */
            report_warn(result->warnings);
        return FAIL(ENODATA, "\"%.200s\" has no profile; `tallyho profile -o FILE` saves one",
                    results->names.at[i]);
    }
    return 0;
}

/* How many results there are is known only after merging, but the options are checked before. */
static int write_report(struct report *report, char **paths, size_t count) {
    if (count == 0)
        return FAIL(EINVAL, "report needs a result file, such as `tallyho stat -o FILE` saves");
    const struct report_format *format = report->format;
    struct th_reading reading = {report->output, format->is_lossless,
                                 .keeps_ranks_apart =
                                     report->keeps_ranks_apart || format->keeps_ranks_apart};
    int status =
        report_check(report, 1) ?: th_results_read(&reading, paths, count, &report->results);
    report_warn(report->results.warnings);
    status = status ?: report_check(report, report->results.each.count);
    if (status == 0 && (format->needs_profile || report->view.is_given))
        status = check_profiles(&report->results);
    status = status ?: format->save(report);
    th_results_close(&report->results);
    return status;
}

/* ---- Options */

static struct report given = {.output = "-", .view.chosen.view_profile = th_view_why};

static int take_format(const struct cli_option *option, char *name) {
    int choice = option_choose(option, name);
    *(const struct report_format **)option->to = &formats[MAX(choice, 0)];
    return MIN(choice, 0);
}

static const struct cli_option option_table[] = {
    {"format", 'f', "FORMAT", .choices = &formats[0].name, .choice_stride = sizeof *formats,
     .take = take_format, .to = &given.format,
     .help = "what to write: table (the default), json, csv, markdown or html; for a profile, also "
             "folded, pprof "
             "or callgrind; for a timeline or a series, trace",
     .details = "`html` is one page that needs no network. `trace` is the Trace Event Format, for "
                "Perfetto, and `folded` stacks are for flame graphs. `table`, `markdown` and "
                "`trace` take any number of results, `html` one, or an old and a new one to "
                "compare, and the others one. pprof is not written to a terminal."},
    {.like = &destination_option, .to = &given.output},
    {.like = &by_option, .to = &given.view},
    {.like = &sort_option, .to = &given.view},
    {.like = &annotate_option, .to = &given.view},
    {.like = &top_option, .to = &given.view},
    {.like = &verbose_option, .to = &given.view.chosen.is_verbose},
    {"no-merge", .take = take_flag, .to = &given.keeps_ranks_apart,
     .help = "show each rank by itself", .details = "The `trace` format always does."},
    {0},
};

/* Only here, since a command that measures must keep its result under such a name. */
static const char *format_of_output(const char *path) {
    static const char *const traces[] = {"*.trace.json", "*.trace"};
    for (size_t i = 0; i < LENGTH(traces); i++)
        if (fnmatch(traces[i], path, FNM_CASEFOLD) == 0)
            return "trace";
    if (!format_of_file(path) && th_starts_with(basename(path), "callgrind.out"))
        return "callgrind";
    return format_of_file(path) ?: "table";
}

static int report_main(int argc, char **argv) {
    int status = options_parse(&report_subcommand, argc, argv);
    if (status != CARRY_ON)
        return status;
    if (!given.format)
        given.format = &formats[option_choose(&option_table[0], format_of_output(given.output))];
    status = write_report(&given, argv + optind, (size_t)(argc - optind));
    return status == 0 ? 0 : complain_of_report(status);
}

const struct subcommand report_subcommand = {
    .name = "report",
    .summary = "show a saved result as a table or an HTML page, or export it",
    .usage = "[OPTIONS] RESULT...",
    .about = "Shows results that were saved by -o, TALLYHO_OUTPUT or the library.\n"
             "A RESULT is a file, a folder of them, or - for standard input. The ranks of an MPI "
             "job are\n"
             "merged into one result.\n",
    .epilogue = "Examples:\n"
                "  tallyho report run.json\n"
                "  tallyho report --format csv -o run.csv run.json\n"
                "  tallyho report --format json -o job.json run.*.json\n"
                "  tallyho report --annotate solve profile.json\n"
                "  tallyho report --format pprof -o profile.pb.gz profile.json\n",
    .options = option_table,
    .operands = VALUE_FILE,
    .run = report_main,
};
