#include "shared_options.h"

#include "base/error.h"
#include "base/output.h"
#include "base/text.h"
#include "bench/commands.h"
#include "count/sources/meter.h"
#include "designs.h"
#include "machine/clock.h"
#include "page/page.h"
#include "profile/export.h"
#include "report/report.h"
#include "sample/perf_event.h"

#include <fnmatch.h>
#include <inttypes.h>
#include <limits.h>
#include <string.h>

int parse_runs(const char *flag, char *text, uint64_t least, uint64_t *number) {
    if (!th_parse_number(th_trim(text), number) || *number < least || *number > MAX_RUNS)
        return FAIL(EINVAL, "%s needs a whole number from %d to %d, not \"%s\"", flag, (int)least,
                    MAX_RUNS, text);
    return 0;
}

/* ---- What to measure, and where to save it */

static int take_pid(const struct cli_option *option, char *text) {
    pid_t *pid = option->to;
    uint64_t number;
    if (*pid)
        return FAIL(EINVAL, "-p may be given only once");
    if (!th_parse_number(th_trim(text), &number) || number == 0 || number > INT_MAX)
        return FAIL(EINVAL, "-p needs one process id, not \"%s\"", text);
    *pid = (pid_t)number;
    return 0;
}

const struct cli_option pid_option = {
    "pid",
    'p',
    "PID",
    VALUE_PROCESS,
    .take = take_pid,
    .help = "measure a running process, for as long as it or else COMMAND runs",
    .details = "Its threads and descendants count too, and COMMAND does not. Without a command, a "
               "signal also ends the measurement. The process is not translated, and its regions "
               "are not collected."};

/* The export that a file's name asks for, or a negative number. */
static int export_of_file(const char *path) {
    static const char *const exports[] = {
        [EXPORT_FOLDED] = "folded", [EXPORT_PPROF] = "pprof", [EXPORT_CALLGRIND] = "callgrind"};
    for (size_t i = 0; i < LENGTH(exports); i++)
        if (th_same_text(format_of_file(path), exports[i]))
            return (int)i;
    return -1;
}

static int take_profile_output(const struct cli_option *option, char *pattern) {
    static char path[PATH_MAX];
    *(const char **)option->to = path;
    return th_output_name(pattern, "", path) ?: th_output_check(path);
}

static int take_output(const struct cli_option *option, char *pattern) {
    if (export_of_file(pattern) >= 0)
        return FAIL(
            EINVAL,
            "\"%.200s\" names the %s format, which needs `tallyho profile`; end it in .json",
            pattern, format_of_file(pattern));
    return take_profile_output(option, pattern);
}

const struct cli_option output_option = {
    "output",
    'o',
    "FILE",
    VALUE_FILE,
    .take = take_output,
    .help = "save the result as JSON, for `tallyho report` and `tallyho diff`; .md, .csv, .html or "
            ".txt gets that report instead. %r is the MPI rank, "
            "%h the host and %p the process id",
    .details = "`-` is standard output. The path is checked before the command starts, and the "
               "file appears whole or not at all. See MPI JOBS."};

const struct cli_option profile_output_option = {
    "output",
    'o',
    "FILE",
    VALUE_FILE,
    .take = take_profile_output,
    .help = "save the result as JSON, for `tallyho report` and `tallyho diff`; .md, .csv, .html, "
            ".txt, .folded, .pb.gz or .callgrind gets that format instead",
    .details = "Otherwise as for `stat`."};

/* A rank goes before the last extension. */
const char *format_of_file(const char *path) {
    static const char *const formats[][2] = {
        {"*.json", "json"},         {"*.md", "markdown"},
        {"*.markdown", "markdown"}, {"*.csv", "csv"},
        {"*.html", "html"},         {"*.htm", "html"},
        {"*.txt", "table"},         {"*.folded", "folded"},
        {"*.pb.gz", "pprof"},       {"*.pb.[0-9]*.gz", "pprof"},
        {"*.pprof", "pprof"},       {"*.callgrind", "callgrind"}};
    for (size_t i = 0; i < LENGTH(formats); i++)
        if (fnmatch(formats[i][0], path, FNM_CASEFOLD) == 0)
            return formats[i][1];
    return NULL;
}

int save_result(struct th_result *result, const char *path, const struct th_report_options *view) {
    const char *name = format_of_file(path) ?: "json";
    int export = export_of_file(path);
    if (export >= 0)
        return result->profile ? th_export_save(result, path, (enum th_export) export)
                               : FAIL(ENODATA, "there is no profile to save as %s", name);
    if (strcmp(name, "html") == 0)
        return page_save(result, NULL, (const char *const[]){basename(path)}, NULL, path);
    tallyho_format format = strcmp(name, "markdown") == 0 ? TALLYHO_FORMAT_MARKDOWN
                            : strcmp(name, "csv") == 0    ? TALLYHO_FORMAT_CSV
                            : strcmp(name, "table") == 0  ? TALLYHO_FORMAT_TABLE
                                                          : TALLYHO_FORMAT_JSON;
    return th_results_save(result, 1, path, format, view);
}

const struct cli_option destination_option = {
    "output",
    'o',
    "FILE",
    VALUE_FILE,
    .take = take_text,
    .help = "write to FILE, and not to standard output; its extension sets the default format"};

static int take_translate(const struct cli_option *option, char *word) {
    return th_translate_parse("--translate", word, option->to);
}

const struct cli_option translate_option = {
    "translate",
    0,
    "WHEN",
    .choices = th_translate_names,
    .take = take_translate,
    .help = "measure by translating the program, which slows it: auto (where no hardware counts an "
            "event; the default), always or never",
    .details = "`always` uses it in place of the hardware. `never` holds for the command's regions "
               "too. See TRANSLATION."};

static int take_cache_model(const struct cli_option *option, char *geometry) {
    return th_cache_model_option(geometry, option->to);
}

const struct cli_option cache_model_option = {
    "cache-model",
    0,
    "GEOMETRY",
    .take = take_cache_model,
    .help = "model the caches with these sizes and ways, whatever the machine has, as in "
            "l1d=32K/8,l2=512K/8,llc=8M/16",
    .details = "Cache events are then modelled even where hardware could count them. The levels "
               "are `l1d`, `l1i`, `l2`, `llc` and `dtlb`, whose size is in entries. One that is "
               "left out has the same size on every machine."};

static int take_core(const struct cli_option *option, char *name) {
    return th_core_option(name, option->to);
}

const struct cli_option core_option = {
    "core",
    0,
    "NAME",
    .choices = &tr_designs[0].name,
    .choice_stride = sizeof tr_designs[0],
    .take = take_core,
    .help = "model this core, with its usual caches and memory, whatever the machine has",
    .details = "The cores are `generic`, `skylake`, `ice-lake`, `golden-cove`, `redwood-cove`, "
               "`lion-cove`, and `zen2` to `zen5`. Without this or `--cache-model`, the model is "
               "of this machine, whose memory is measured."};

static int take_aslr(const struct cli_option *option, char *word) {
    int choice = option_choose(option, word);
    *(enum aslr *)option->to = choice == 0 ? ASLR_ON : ASLR_OFF;
    return MIN(choice, 0);
}

const struct cli_option aslr_option = {
    "aslr",
    0,
    "on|off",
    .choices = CHOICES("on", "off"),
    .take = take_aslr,
    .help = "address randomisation; by default off under translation, so that counts repeat"};

/* ---- perf's words for sampling */

/* As in perf, too high a rate is lowered. */
static int take_frequency(const struct cli_option *option, char *text) {
    uint64_t *hz = option->to, most = th_most_timer_hz();
    *hz = most;
    if (!th_same_name(th_trim(text), "max") && (!th_parse_number(th_trim(text), hz) || *hz == 0))
        return FAIL(EINVAL, "-F needs a number of samples a second, or max, not \"%.64s\"", text);
    if (*hz > most)
        th_complain("the kernel allows %" PRIu64 " samples a second, so -F is lowered to that",
                    most);
    *hz = MIN(*hz, most);
    return 0;
}

const struct cli_option frequency_option = {
    "freq",
    'F',
    "HZ|max",
    .choices = CHOICES("max"),
    .take = take_frequency,
    .help = "samples a second of a time or of cycles, in place of --period",
    .details = "The default event is then `cpu-time`. The period is fixed, so that samples add up "
               "to the count."};

int frequency_apply(uint64_t hz, struct th_sampling_request *request) {
    bool is_cycles = th_same_text(request->event.portable, "cycles");
    if (hz == 0)
        return 0;
    if (request->period)
        return FAIL(EINVAL, "-F and --period both set the rate of samples; give one");
    if (!is_cycles && request->event.unit != UNIT_NS)
        return FAIL(EINVAL,
                    "%s has no steady rate, so -F cannot be kept; give --period N for a sample "
                    "at every Nth",
                    request->event.name);
    request->period = (uint64_t)ceil((is_cycles ? th_clock_core_ghz() : 1) * 1e9 / (double)hz);
    return 0;
}

static int take_call_graph(const struct cli_option *option, char *text) {
    text[strcspn(text, ",")] = '\0';
    int choice = option_choose(option, text);
    *(bool *)option->to = choice != 3;
    return MIN(choice, 0);
}

const struct cli_option call_graph_option = {
    "call-graph",
    0,
    "HOW",
    .choices = CHOICES("fp", "dwarf", "lbr", "no"),
    .take = take_call_graph,
    .help = "the same as -g, for any of perf's fp, dwarf and lbr",
    .details = "Stacks are always unwound in tallyho's own way, so a size after a comma is "
               "ignored. `no` records none."};

/* ---- What to show */

const struct cli_option verbose_option = {"verbose", 'v', .take = take_flag,
                                          .help = "show every table and note, not only the answer"};

static struct th_report_options *view_of(const struct cli_option *option) {
    struct view_options *options = option->to;
    options->is_given = true;
    return &options->chosen;
}

static int take_by(const struct cli_option *option, char *word) {
    struct th_report_options *view = view_of(option);
    int choice = option_choose(option, th_trim(word));
    view->by = (enum th_by)MAX(choice, 0);
    return MIN(choice, 0);
}

const struct cli_option by_option = {
    "by",
    0,
    "WHAT",
    .take = take_by,
    .choices = CHOICES([BY_FUNCTION] = "function", [BY_LINE] = "line", [BY_ADDRESS] = "address",
                       [BY_DATA] = "data", [BY_STACK] = "stack", [BY_INLINED] = "inlined",
                       [BY_CALLER] = "caller", [BY_MODULE] = "module", [BY_THREAD] = "thread",
                       [BY_PROCESS] = "process", [BY_OPERATION] = "operation"),
    .help = "list a profile by function (the default), inlined, line, address, caller, module, "
            "thread, process, data, stack or operation",
    .details = "`inlined` gives each function of the source one row, wherever it was inlined. "
               "`caller` shows each function with its callers and callees. `operation` is the "
               "instruction mix of an exact profile."};

static int take_sort(const struct cli_option *option, char *column) {
    struct th_report_options *view = view_of(option);
    view->sort = th_trim(column);
    return *view->sort ? 0 : FAIL(EINVAL, "--sort needs the name of a column");
}

const struct cli_option sort_option = {
    "sort",
    0,
    "COLUMN",
    VALUE_COLUMN,
    .choices = CHOICES("inclusive", "called", "module", "name"),
    .take = take_sort,
    .help =
        "order the rows by an event, a metric, inclusive, inclusive:EVENT, called, module or name",
    .details = "The default is samples, or an exact profile's first event. Shares are of the event "
               "that sorts."};

static int take_annotate(const struct cli_option *option, char *name) {
    struct th_report_options *view = view_of(option);
    if (view->annotate)
        return FAIL(EINVAL, "--annotate may be given only once");
    view->annotate = th_trim(name);
    return *view->annotate ? 0 : FAIL(EINVAL, "--annotate needs the name of a function");
}

const struct cli_option annotate_option = {
    "annotate",
    0,
    "NAME",
    .take = take_annotate,
    .help = "show a function's source and assembly, with their samples or counts",
    .details = "A saved result has all that this needs. With `--by line` it shows only the source, "
               "with `--by address` only the assembly, with `--by caller` all its callers and "
               "callees, and with `--by operation` its instruction mix. The name may lack its "
               "arguments and "
               "namespaces, or be MODULE+0xADDRESS."};

static int take_top(const struct cli_option *option, char *text) {
    struct th_report_options *view = view_of(option);
    uint64_t number = ALL_ROWS;
    text = th_trim(text);
    if (!th_same_name(text, "all") && (!th_parse_number(text, &number) || number == 0))
        return FAIL(EINVAL, "--top must be a whole number from 1 up, or all, not \"%.64s\"", text);
    view->top = number;
    return 0;
}

const struct cli_option top_option = {
    "top",
    0,
    "N|all",
    .choices = CHOICES("all"),
    .take = take_top,
    .help = "how many rows to list; 25 by default, or 10 by stack or caller",
    .details = "CSV has all of them by default. `all` also shows whole "
               "names, all inlined code and every instruction."};
