#include "profile_options.h"

#include "base/error.h"
#include "cli.h"
#include "run/command.h"
#include "sampling/perf_event.h"
#include "sources/meter.h"
#include "view_options.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

// clang-format off
static const char help[] =
    "Usage: tallyho profile [OPTIONS] [--] COMMAND...\n"
    "       tallyho profile [OPTIONS] -p PID [[--] COMMAND...]\n\n"
    "Samples an event in all threads and children of a command, and prints on stderr where it\n"
    "happened. Exits with the command's status.\n\n"
    "  -e, --event EVENT     one event of `tallyho list`; cycles with a PMU, else cpu-time\n"
    "      --period N        events between samples, or for cpu-time a time such as 250us\n"
    "  -g, --stacks          also record call stacks, which needs no frame pointers\n"
    "  -p, --pid PID         sample a running process, for as long as it or else COMMAND runs\n"
    OUTPUT_HELP
    VIEW_HELP
    "      --attribution HOW best (the most precise that the hardware has; the default), plain,\n"
    "                        or both side by side\n"
    "      --translate WHEN  sample by translating the program, which slows it: auto (where no\n"
    "                        hardware counts the event; the default), always or never\n"
    CACHE_MODEL_HELP
    ASLR_HELP
    "  -h, --help            show this help\n\n"
    "Examples:\n"
    "  tallyho profile -- gzip -k big.txt\n"
    "  tallyho profile -e l1d-misses --by line -- ./solver\n"
    "  tallyho profile -e page-faults --by data -- ./solver\n"
    "  tallyho profile -g -o run.json -p 4242 -- sleep 10\n";
// clang-format on

struct parser {
    struct profile_options *options;
    bool period_is_time;
};

/* In ns, or 0 if it is no unit of time. */
static double unit_of_time(const char *name) {
    static const struct {
        const char *name;
        double ns;
    } units[] = {{"ns", 1},        {"us", 1e3}, {"\u00b5s", 1e3},
                 {"\u03bcs", 1e3}, {"ms", 1e6}, {"s", 1e9}};
    for (size_t i = 0; i < LENGTH(units); i++)
        if (th_same_name(name, units[i].name))
            return units[i].ns;
    return 0;
}

static int parse_period(struct parser *parser, char *text) {
    uint64_t *period = &parser->options->request.period;
    char *unit;
    long double amount = strtold(text, &unit); /* holds any 64-bit number exactly */
    unit += strspn(unit, " \t");
    double unit_ns = unit_of_time(unit);
    parser->period_is_time = unit_ns != 0;
    if (parser->period_is_time)
        amount = roundl(amount * unit_ns);
    if (unit == text || (*unit && !parser->period_is_time) || amount != floorl(amount))
        return FAIL(EINVAL,
                    "the period \"%.64s\" is not a whole number such as 100000, or a time "
                    "such as 250us",
                    text);
    if (amount < 1)
        return FAIL(ERANGE,
                    "the period must be at least 1%s, not %.64s; leave it out for the "
                    "event's default",
                    parser->period_is_time ? " ns" : "", text);
    if (amount > INT64_MAX)
        return FAIL(ERANGE, "the period %.64s is beyond the kernel's limit of 2^63 - 1", text);
    *period = (uint64_t)amount;
    return 0;
}

static int parse_event(const char *name, struct th_event *event) {
    struct th_events events = {0};
    if (event->name[0])
        return FAIL(EINVAL, "a profile is of one event, so -e may be given only once");
    int status = th_events_add(&events, name, false);
    if (status == 0 && events.count > 1)
        status = FAIL(EINVAL,
                      "a profile is of one event, and \"%.64s\" has %zu; choose one, such "
                      "as %s",
                      name, events.count, events.each[events.count - 1].name);
    if (status == 0)
        *event = events.each[0];
    th_events_free(&events);
    return status;
}

static int parse_attribution(const char *word, struct th_sampling_request *request) {
    int choice =
        th_choose("--attribution", word, (const char *const[]){"best", "plain", "both", NULL});
    request->wants_plain = choice == 1;
    request->wants_both = choice == 2;
    return MIN(choice, 0);
}

static int take_option(void *context, int option) {
    struct parser *parser = context;
    struct profile_options *options = parser->options;
    switch (option) {
    case 'e':
        return parse_event(optarg, &options->request.event);
    case 'P':
        return parse_period(parser, th_trim(optarg));
    case 'g':
        options->request.wants_stacks = true;
        return 0;
    case 'R':
        return parse_attribution(optarg, &options->request);
    default:
        return is_view_option(option) ? view_option_take(&options->view, option, optarg)
                                      : subject_option_take(&options->subject, option, optarg);
    }
}

static int complete(const struct parser *parser) {
    struct profile_options *options = parser->options;
    struct th_sampling_request *request = &options->request;
    if (!options->subject.command && !options->subject.process)
        return FAIL(EINVAL,
                    "profile needs a command or -p PID, as in `tallyho profile -- ./solver`");
    request->translate = options->subject.translate;
    request->cache_model = subject_cache_model(&options->subject);
    request->wants_stacks |= options->view.by == BY_STACK;
    int status = th_translate_settle(&request->translate);
    if (status == 0 && !request->event.name[0])
        status =
            parse_event(!parser->period_is_time && th_pmu_samples_cycles() ? "cycles" : "cpu-time",
                        &request->event);
    if (status == 0 && parser->period_is_time && request->event.unit != UNIT_NS)
        return FAIL(EINVAL,
                    "the period of %s is a number of events, not a time; give one such as "
                    "100000, or sample cpu-time",
                    request->event.name);
    return status;
}

int profile_options_parse(struct profile_options *options, int argc, char **argv) {
    static const struct option known[] = {{"event", required_argument, NULL, 'e'},
                                          {"period", required_argument, NULL, 'P'},
                                          {"stacks", no_argument, NULL, 'g'},
                                          {"attribution", required_argument, NULL, 'R'},
                                          SUBJECT_OPTIONS,
                                          {"help", no_argument, NULL, 'h'},
                                          VIEW_OPTIONS,
                                          {0}};
    *options = (struct profile_options){0};
    struct parser parser = {.options = options};
    int status =
        take_options(&(struct syntax){help, "+:e:gp:o:h", known, take_option}, argc, argv, &parser);
    if (status != CARRY_ON)
        return status;
    options->subject.command = optind < argc ? argv + optind : NULL;
    return complete(&parser) < 0 ? complain(STATUS_OWN_FAILURE) : CARRY_ON;
}
