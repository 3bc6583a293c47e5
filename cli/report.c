/* tallyho report */
#include "base/error.h"
#include "base/output.h"
#include "cli.h"
#include "results/read.h"
#include "results/write.h"

#include <string.h>

static const char help[] =
    "Usage: tallyho report [OPTIONS] RESULT...\n\n"
    "Shows results that were saved by -o, TALLYHO_OUTPUT or the library. - is standard input.\n\n"
    "  -f, --format FORMAT  table (the default), json, csv or markdown\n"
    "  -o, --output FILE    write to FILE, and not to standard output\n"
    "  -h, --help           show this help\n\n"
    "Examples:\n"
    "  tallyho report run.json\n"
    "  tallyho report --format csv -o run.csv run.json\n";

static int report(char **paths, int count, const char *output, tallyho_format format) {
    if (count == 0)
        return FAIL(EINVAL, "report needs a result file, such as `tallyho stat -o FILE` saves");
    if (count > 1 && (format == TALLYHO_FORMAT_JSON || format == TALLYHO_FORMAT_CSV))
        return FAIL(EINVAL, "JSON and CSV hold one result, and %d were given", count);
    json_auto_t *results = json_array();
    int status = th_output_check(output);
    for (int i = 0; i < count && status == 0; i++) {
        json_t *result;
        const char *source = strcmp(paths[i], "-") == 0 ? "/dev/stdin" : paths[i];
        if (format != TALLYHO_FORMAT_JSON && th_output_is_file(output, source))
            return FAIL(EINVAL, "writing \"%s\" would destroy the result that it comes from",
                        output);
        status = th_result_read(paths[i], &result);
        if (status == 0 && json_array_append_new(results, result) != 0)
            status = FAIL_MEMORY();
    }
    return status ?: th_results_save(results, output, format, &(struct th_profile_view){0});
}

int report_main(int argc, char **argv) {
    static const struct option options[] = {{"format", required_argument, NULL, 'f'},
                                            {"output", required_argument, NULL, 'o'},
                                            {"help", no_argument, NULL, 'h'},
                                            {0}};
    static const char *const formats[] = {[TALLYHO_FORMAT_TABLE] = "table",
                                          [TALLYHO_FORMAT_JSON] = "json",
                                          [TALLYHO_FORMAT_CSV] = "csv",
                                          [TALLYHO_FORMAT_MARKDOWN] = "markdown",
                                          NULL};
    const char *output = "-";
    int format = TALLYHO_FORMAT_TABLE;
    for (int option; (option = next_option(argc, argv, ":f:o:h", options)) != -1;) {
        if (option == 'f' && (format = th_choose("--format", optarg, formats)) < 0)
            return complain(STATUS_ERROR);
        if (option == 'o')
            output = optarg;
        if (option == 'h')
            return finish_output(fputs(help, stdout) < 0);
        if (option == '?')
            return STATUS_ERROR;
    }
    int status = report(argv + optind, argc - optind, output, (tallyho_format)format);
    return status == 0 ? 0 : status == -EPIPE ? STATUS_ERROR : complain(STATUS_ERROR);
}
