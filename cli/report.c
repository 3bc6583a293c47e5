/* tallyho report */
#include "base/error.h"
#include "base/output.h"
#include "cli.h"
#include "results/profile/export.h"
#include "results/read.h"
#include "results/write.h"
#include "view_options.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static const char help[] =
    "Usage: tallyho report [OPTIONS] RESULT...\n\n"
    "Shows results that were saved by -o, TALLYHO_OUTPUT or the library. - is standard input.\n\n"
    "  -f, --format FORMAT   table (the default), json, csv or markdown; for a profile, also\n"
    "                        folded, pprof or callgrind\n"
    "  -o, --output FILE     write to FILE, and not to standard output\n" VIEW_HELP
    "  -h, --help            show this help\n\n"
    "Examples:\n"
    "  tallyho report run.json\n"
    "  tallyho report --format csv -o run.csv run.json\n"
    "  tallyho report --annotate solve profile.json\n"
    "  tallyho report --format pprof -o profile.pb.gz profile.json\n";

/* The library's formats, and then those that are only for profiles. */
enum { FIRST_EXPORT = TALLYHO_FORMAT_MARKDOWN + 1 };

static const char *const formats[] = {[TALLYHO_FORMAT_TABLE] = "table",
                                      [TALLYHO_FORMAT_JSON] = "json",
                                      [TALLYHO_FORMAT_CSV] = "csv",
                                      [TALLYHO_FORMAT_MARKDOWN] = "markdown",
                                      [FIRST_EXPORT + EXPORT_FOLDED] = "folded",
                                      [FIRST_EXPORT + EXPORT_PPROF] = "pprof",
                                      [FIRST_EXPORT + EXPORT_CALLGRIND] = "callgrind",
                                      NULL};

struct request {
    const char *output;
    int format;
    struct th_profile_view view;
    bool has_view;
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

static int check(const struct request *request, int count) {
    int format = request->format;
    bool is_for_people = format == TALLYHO_FORMAT_TABLE || format == TALLYHO_FORMAT_MARKDOWN;
    if (count == 0)
        return FAIL(EINVAL, "report needs a result file, such as `tallyho stat -o FILE` saves");
    if (count > 1 && !is_for_people)
        return FAIL(EINVAL, "the %s format can hold one result, and %d were given", formats[format],
                    count);
    if (request->view.annotate && !is_for_people)
        return FAIL(EINVAL, "--annotate needs the table or markdown format");
    if (request->has_view && !is_for_people && format != TALLYHO_FORMAT_CSV)
        return FAIL(EINVAL, "the %s format holds the whole profile, so leave out --by and --top",
                    formats[format]);
    if (format == FIRST_EXPORT + EXPORT_PPROF && is_terminal(request->output))
        return FAIL(EINVAL, "pprof is a binary format, which a terminal cannot show; give -o FILE");
    return th_output_check(request->output);
}

static int add_result(json_t *results, const char *path, const struct request *request) {
    if (request->format != TALLYHO_FORMAT_JSON &&
        th_output_is_file(request->output, strcmp(path, "-") == 0 ? "/dev/stdin" : path))
        return FAIL(EINVAL, "writing \"%s\" would destroy the result that it comes from",
                    request->output);
    json_auto_t *result = NULL;
    int status = th_result_read(path, &result);
    if (status < 0)
        return status;
    if ((request->has_view || request->format >= FIRST_EXPORT) &&
        !json_object_get(result, "profile"))
        return FAIL(ENODATA, "\"%.200s\" has no profile; `tallyho profile -o FILE` saves one",
                    path);
    return json_array_append(results, result) == 0 ? 0 : FAIL_MEMORY();
}

static int report(char **paths, int count, const struct request *request) {
    json_auto_t *results = json_array();
    int status = check(request, count);
    for (int i = 0; i < count && status == 0; i++)
        status = add_result(results, paths[i], request);
    if (status == 0 && request->format >= FIRST_EXPORT)
        return th_export_save(json_array_get(results, 0), request->output,
                              (enum th_export)(request->format - FIRST_EXPORT));
    return status
               ?: th_results_save(results, request->output, (tallyho_format)request->format,
                                  &request->view);
}

int report_main(int argc, char **argv) {
    static const struct option options[] = {{"format", required_argument, NULL, 'f'},
                                            {"output", required_argument, NULL, 'o'},
                                            VIEW_OPTIONS,
                                            {"help", no_argument, NULL, 'h'},
                                            {0}};
    struct request request = {.output = "-", .format = TALLYHO_FORMAT_TABLE};
    for (int option; (option = next_option(argc, argv, ":f:o:h", options)) != -1;) {
        if (option == 'f' && (request.format = th_choose("--format", optarg, formats)) < 0)
            return complain(STATUS_ERROR);
        if (is_view_option(option) && view_option_take(&request.view, option, optarg) < 0)
            return complain(STATUS_ERROR);
        request.has_view |= is_view_option(option);
        if (option == 'o')
            request.output = optarg;
        if (option == 'h')
            return finish_output(fputs(help, stdout) < 0);
        if (option == '?')
            return STATUS_ERROR;
    }
    int status = report(argv + optind, argc - optind, &request);
    return status == 0 ? 0 : status == -EPIPE ? STATUS_ERROR : complain(STATUS_ERROR);
}
