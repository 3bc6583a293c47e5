/* tallyho report */
#include "base/error.h"
#include "base/output.h"
#include "cli.h"
#include "report_formats.h"
#include "results/read.h"
#include "view_options.h"

#include <string.h>

static const char help[] =
    "Usage: tallyho report [OPTIONS] RESULT...\n\n"
    "Shows results that were saved by -o, TALLYHO_OUTPUT or the library.\n"
    "- is standard input.\n\n" REPORT_FORMAT_HELP
    "  -o, --output FILE     write to FILE, and not to standard output\n" VIEW_HELP
    "  -h, --help            show this help\n\n"
    "Examples:\n"
    "  tallyho report run.json\n"
    "  tallyho report --format csv -o run.csv run.json\n"
    "  tallyho report --annotate solve profile.json\n"
    "  tallyho report --format pprof -o profile.pb.gz profile.json\n";

static int add_result(struct report *report, const char *path) {
    if (!report->format->is_lossless &&
        th_output_is_file(report->output, strcmp(path, "-") == 0 ? "/dev/stdin" : path))
        return FAIL(EINVAL, "writing \"%s\" would destroy the result that it comes from",
                    report->output);
    json_auto_t *result = NULL;
    int status = th_result_read(path, &result) ?: report_check_result(report, result, path);
    if (status < 0)
        return status;
    return json_array_append(report->results, result) == 0 ? 0 : FAIL_MEMORY();
}

static int write_report(struct report *report, char **paths, int count) {
    if (count == 0)
        return FAIL(EINVAL, "report needs a result file, such as `tallyho stat -o FILE` saves");
    json_auto_t *results = json_array();
    report->results = results;
    report->names = paths;
    int status = report_check(report, count);
    for (int i = 0; i < count && status == 0; i++)
        status = add_result(report, paths[i]);
    return status ?: report->format->save(report);
}

int report_main(int argc, char **argv) {
    static const struct option options[] = {{"format", required_argument, NULL, 'f'},
                                            {"output", required_argument, NULL, 'o'},
                                            VIEW_OPTIONS,
                                            {"help", no_argument, NULL, 'h'},
                                            {0}};
    struct report report = {.output = "-"};
    report_format_choose(&report, "table");
    for (int option; (option = next_option(argc, argv, ":f:o:h", options)) != -1;) {
        if (option == 'f' && report_format_choose(&report, optarg) < 0)
            return complain(STATUS_ERROR);
        if (is_view_option(option) && view_option_take(&report.view, option, optarg) < 0)
            return complain(STATUS_ERROR);
        report.has_view |= is_view_option(option);
        if (option == 'o')
            report.output = optarg;
        if (option == 'h')
            return finish_output(fputs(help, stdout) < 0);
        if (option == '?')
            return STATUS_ERROR;
    }
    int status = write_report(&report, argv + optind, argc - optind);
    return status == 0 ? 0 : status == -EPIPE ? STATUS_ERROR : complain(STATUS_ERROR);
}
