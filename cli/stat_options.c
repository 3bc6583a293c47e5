#include "stat_options.h"

#include "base/error.h"
#include "bench_options.h"
#include "cli.h"
#include "intervals.h"
#include "regions/call_limit.h"
#include "run/command.h"
#include "sources/meter.h"

#define DEFAULT_EVENTS "instructions,cycles,branches,branch-misses,cpu-time,page-faults"

// clang-format off
static const char help[] =
    "Usage: tallyho stat [OPTIONS] [--] COMMAND...\n"
    "       tallyho stat [OPTIONS] -p PID [[--] COMMAND...]\n\n"
    "Counts events in all threads and children of a command, and prints a table on stderr, with\n"
    "the program's regions if it has any. Exits with the command's status.\n\n"
    "  -e, --events LIST     events and @groups, as `tallyho list` shows them; may be repeated.\n"
    "                        Regions count them too. The default is @ipc,@branch for the command\n"
    "  -r, --repeat N        run it N times natively, for median times and their spread, and once\n"
    "                        more for any translated counts; IPC and rates are then true\n"
    "  -I, --interval TIME   also print the counts every TIME, such as 100ms or 2s\n"
    "  -p, --pid PID         measure a running process, for as long as it or else COMMAND runs\n"
    OUTPUT_HELP
    TRACE_HELP
    "      --translate WHEN  count by translating the program, which slows it: auto (where no\n"
    "                        hardware counts an event; the default), always or never\n"
    CACHE_MODEL_HELP
    ASLR_HELP
    "  -h, --help            show this help\n\n"
    "Examples:\n"
    "  tallyho stat -- gzip -k big.txt\n"
    "  tallyho stat -r 5 -e @ipc,flops -- ./solver\n"
    "  tallyho stat -e @dcache,flops -o run.json -- ./solver\n"
    "  tallyho stat -I 500ms -p 4242 -- sleep 10\n";
// clang-format on

int stat_options_check_trace(const struct stat_options *options) {
    if (options->call_limit && options->subject.process)
        return FAIL(EINVAL, "--trace cannot reach the regions of a running process; start it with "
                            "TALLYHO_TRACE=on and TALLYHO_OUTPUT=FILE");
    if (options->call_limit && !options->subject.output)
        return FAIL(EINVAL, "--trace needs -o FILE, since the timeline is kept in the result");
    return 0;
}

int stat_option_take(void *context, int option) {
    struct stat_options *options = context;
    switch (option) {
    case 'e':
        options->events_are_named = true;
        return th_events_add(&options->events, optarg, false);
    case 'I':
        return interval_parse(optarg, &options->interval_ns);
    case 'r':
        return bench_parse_runs("-r", optarg, 1, &options->runs);
    case 'R':
        options->has_call_limit = true;
        return th_call_limit_parse("--trace", optarg, &options->call_limit);
    default:
        return subject_option_take(&options->subject, option, optarg);
    }
}

static int check_repeat(const struct stat_options *options) {
    if (options->runs && options->subject.process)
        return FAIL(EINVAL, "-r cannot repeat a process that is already running; leave out -p");
    if (options->runs && options->interval_ns)
        return FAIL(EINVAL, "-r and -I do not go together, since intervals are those of one run");
    return 0;
}

static int complete(struct stat_options *options) {
    if (!options->subject.command && !options->subject.process)
        return FAIL(EINVAL, "stat needs a command or -p PID, as in `tallyho stat -- ls`");
    if (check_repeat(options) < 0 || stat_options_check_trace(options) < 0)
        return -EINVAL;
    int status =
        options->events_are_named ? 0 : th_events_add(&options->events, DEFAULT_EVENTS, false);
    options->asked_count = options->events.count;
    for (size_t i = 0; i < options->asked_count; i++)
        options->events.each[i].is_never_modelled = !options->events_are_named;
    status = status ?: th_translate_settle(&options->subject.translate);
    return status ?: th_events_add(&options->events, SUBJECT_EVENTS, false);
}

int stat_options_parse(struct stat_options *options, int argc, char **argv) {
    static const struct option known[] = {{"events", required_argument, NULL, 'e'},
                                          {"interval", required_argument, NULL, 'I'},
                                          {"trace", required_argument, NULL, 'R'},
                                          {"repeat", required_argument, NULL, 'r'},
                                          SUBJECT_OPTIONS,
                                          {"help", no_argument, NULL, 'h'},
                                          {0}};
    *options = (struct stat_options){0};
    int status = take_options(&(struct syntax){help, "+:e:r:I:p:o:h", known, stat_option_take},
                              argc, argv, options);
    if (status != CARRY_ON)
        return status;
    options->subject.command = optind < argc ? argv + optind : NULL;
    return complete(options) < 0 ? complain(STATUS_OWN_FAILURE) : CARRY_ON;
}
