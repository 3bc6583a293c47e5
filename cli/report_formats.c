#include "report_formats.h"

#include "base/error.h"
#include "base/output.h"
#include "base/text.h"
#include "diff/diff.h"
#include "page/page.h"
#include "results/profile/export.h"
#include "results/timeline/trace.h"
#include "results/write.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static const char profile_remedy[] = "`tallyho profile -o FILE` saves one";

void report_warn(const json_t *warnings) {
    for (size_t i = 0; i < json_array_size(warnings); i++)
        th_complain("warning: %s", json_string_value(json_array_get(warnings, i)));
}

static int save_results(const struct report *report) {
    return th_results_save(report->results, report->output, (tallyho_format)report->format->variant,
                           &report->view);
}

/* These formats have no place for a warning, such as that ranks are missing. */
static int save_profile(const struct report *report) {
    json_t *result = json_array_get(report->results, 0);
    report_warn(json_object_get(result, "warnings"));
    return th_export_save(result, report->output, (enum th_export)report->format->variant);
}

/* Two results are an old one and a new one. */
static int save_page(const struct report *report) {
    json_t *old = json_array_get(report->results, 0), *new = json_array_get(report->results, 1);
    json_auto_t *diff = NULL;
    int status = new ? th_diff_make(old, report->names[0], new, report->names[1], &diff) : 0;
    return status ?: page_save(old, new, report->names, diff, report->output);
}

static int save_trace(const struct report *report) {
    json_auto_t *warnings = json_array();
    int status = th_trace_save(report->results, report->names, report->output, warnings);
    if (status == 0)
        report_warn(warnings);
    return status;
}

#define PROFILE_ONLY                                                                               \
    .most_results = 1, .needs = "profile", .remedy = profile_remedy, .save = save_profile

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
};

int report_format_choose(struct report *report, const char *name) {
    const char *names[LENGTH(formats) + 1] = {NULL};
    for (size_t i = 0; i < LENGTH(formats); i++)
        names[i] = formats[i].name;
    int chosen = th_choose("--format", name, names);
    if (chosen < 0)
        return chosen;
    report->format = &formats[chosen];
    return 0;
}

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

int report_check(const struct report *report, int count) {
    const struct report_format *format = report->format;
    if (format->most_results && count > format->most_results)
        return FAIL(EINVAL, "the %s format can hold %s, and %d were given", format->name,
                    format->most_results == 1 ? "one result" : "one result or two", count);
    if (report->view.annotate && format->view != VIEW_ANNOTATION)
        return FAIL(EINVAL, "--annotate needs the table or markdown format");
    if (report->has_view && format->view == VIEW_NONE)
        return FAIL(EINVAL, "the %s format holds the whole profile, so leave out --by and --top",
                    format->name);
    if (format->is_binary && is_terminal(report->output))
        return FAIL(EINVAL, "%s is a binary format, which a terminal cannot show; give -o FILE",
                    format->name);
    return th_output_check(report->output);
}

static int need(const json_t *result, const char *name, const char *section, const char *remedy) {
    if (json_object_get(result, section))
        return 0;
    if (json_object_get(result, "ranks")) /* the merge may have left it out */
        report_warn(json_object_get(result, "warnings"));
    return FAIL(ENODATA, "\"%.200s\" has no %s; %s", name, section, remedy);
}

int report_check_result(const struct report *report, const json_t *result, const char *name) {
    if (report->has_view)
        return need(result, name, "profile", profile_remedy);
    const struct report_format *format = report->format;
    return format->needs ? need(result, name, format->needs, format->remedy) : 0;
}
