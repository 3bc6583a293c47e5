/* tallyho report */
#include "base/error.h"
#include "cli.h"
#include "merge/merge.h"
#include "report_formats.h"
#include "view_options.h"

#include <stdlib.h>
#include <string.h>

static const char help[] =
    "Usage: tallyho report [OPTIONS] RESULT...\n\n"
    "Shows results that were saved by -o, TALLYHO_OUTPUT or the library.\n"
    "A RESULT is a file, a folder of them, or - for standard input. The ranks of an MPI job are\n"
    "merged into one result.\n\n" REPORT_FORMAT_HELP
    "  -o, --output FILE     write to FILE, and not to standard output\n" VIEW_HELP
    "      --no-merge        show each rank by itself\n"
    "  -h, --help            show this help\n\n"
    "Examples:\n"
    "  tallyho report run.json\n"
    "  tallyho report --format csv -o run.csv run.json\n"
    "  tallyho report --format json -o job.json run.*.json\n"
    "  tallyho report --annotate solve profile.json\n"
    "  tallyho report --format pprof -o profile.pb.gz profile.json\n";

static int save(struct report *report, const json_t *names) {
    size_t count = json_array_size(names);
    char **list = calloc(count + 1, sizeof *list);
    int status = list ? report_check(report, (int)count) : FAIL_MEMORY();
    for (size_t i = 0; status == 0 && i < count; i++) {
        list[i] = strdup(json_string_value(json_array_get(names, i)));
        status = list[i] ? report_check_result(report, json_array_get(report->results, i), list[i])
                         : FAIL_MEMORY();
    }
    report->names = list;
    status = status ?: report->format->save(report);
    for (size_t i = 0; list && i < count; i++)
        free(list[i]);
    free(list);
    return status;
}

/* How many results there are is known only after merging, but the options are checked before. */
static int write_report(struct report *report, bool keeps_ranks_apart, char **paths, int count) {
    if (count == 0)
        return FAIL(EINVAL, "report needs a result file, such as `tallyho stat -o FILE` saves");
    json_auto_t *results = json_array(), *names = json_array(), *warnings = json_array();
    keeps_ranks_apart |= report->format->keeps_ranks_apart;
    struct th_reading reading = {
        report->output, report->format->is_lossless, keeps_ranks_apart, results, names, warnings};
    report->results = results;
    int status = report_check(report, 1) ?: th_results_read(&reading, paths, (size_t)count);
    report_warn(warnings);
    return status ?: save(report, names);
}

int report_main(int argc, char **argv) {
    static const struct option options[] = {
        {"format", required_argument, NULL, 'f'}, {"output", required_argument, NULL, 'o'},
        {"no-merge", no_argument, NULL, 'M'},     VIEW_OPTIONS,
        {"help", no_argument, NULL, 'h'},         {0}};
    struct report report = {.output = "-"};
    bool keeps_ranks_apart = false;
    report_format_choose(&report, "table");
    for (int option; (option = next_option(argc, argv, ":f:o:h", options)) != -1;) {
        if (option == 'f' && report_format_choose(&report, optarg) < 0)
            return complain(STATUS_ERROR);
        if (is_view_option(option) && view_option_take(&report.view, option, optarg) < 0)
            return complain(STATUS_ERROR);
        report.has_view |= is_view_option(option);
        keeps_ranks_apart |= option == 'M';
        if (option == 'o')
            report.output = optarg;
        if (option == 'h')
            return finish_output(fputs(help, stdout) < 0);
        if (option == '?')
            return STATUS_ERROR;
    }
    int status = write_report(&report, keeps_ranks_apart, argv + optind, argc - optind);
    return status == 0 ? 0 : status == -EPIPE ? STATUS_ERROR : complain(STATUS_ERROR);
}
