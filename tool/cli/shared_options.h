/* The options that several subcommands have. A table takes one as {.like = &OPTION, .to = &FIELD},
 * where the field has the type that is named here. */
#pragma once

#include "machine/caches.h"
#include "options.h"
#include "report/options.h"

#include <sys/types.h>
#include <tallyho.h>

enum aslr { ASLR_DEFAULT, ASLR_ON, ASLR_OFF };

/* What to measure, and where to save it. Start it at zero. */
struct subject_options {
    char **command;     /* or NULL */
    pid_t process;      /* or 0 */
    const char *output; /* or NULL */
    tallyho_translate translate;
    struct th_geometry_text cache_model; /* or "" */
    enum aslr aslr;
};

/* Each for its field of a struct subject_options. The output has its placeholders filled in. */
extern const struct cli_option pid_option, output_option, profile_output_option, translate_option,
    cache_model_option, core_option, aslr_option;

/* The format that a file's extension stands for, by its name in `report --format`; or NULL. */
const char *format_of_file(const char *path);

/* For the file of output_option. It is JSON unless its extension stands for another format. */
int save_result(struct th_result *result, const char *path, const struct th_report_options *view);

/* A const char *, for a subcommand that prints on standard output. */
extern const struct cli_option destination_option;

/* perf's -F and --call-graph: a uint64_t and a bool. */
extern const struct cli_option frequency_option, call_graph_option;

/* Sets the period that gives so many samples a second. 0 changes nothing. */
struct th_sampling_request;
int frequency_apply(uint64_t hz, struct th_sampling_request *request);

/* Start it at zero. */
struct view_options {
    struct th_report_options chosen;
    bool is_given;
};

/* A bool, such as is_verbose of a struct th_report_options. */
extern const struct cli_option verbose_option;

/* Each for the whole of a struct view_options. */
extern const struct cli_option by_option, sort_option, annotate_option, top_option;

/* The geometry, or NULL if none was given. */
static inline const char *subject_cache_model(const struct subject_options *options) {
    return *options->cache_model.text ? options->cache_model.text : NULL;
}

/* Reads a number of runs. `flag` names the option in the error. */
int parse_runs(const char *flag, char *text, uint64_t least, uint64_t *number);
