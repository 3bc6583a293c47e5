/* tallyho list */
#include "cli.h"
#include "count/events/catalog.h"
#include "count/events/count.h"
#include "count/events/event.h"
#include "report/report.h"
#include "shared_options.h"

#include <string.h>
#include <tallyho.h>

struct listing {
    struct th_view view;
    struct th_table *table;
    const char *headings[3]; /* of the table's columns */
    const char *word;
    size_t shown;
};

static bool has_word(const char *text, const char *word) {
    for (; *text; text++)
        if (th_starts_with(text, word))
            return true;
    return !*word;
}

static void next_table(struct listing *listing, enum th_media shown, const char *first,
                       const char *second, const char *third) {
    listing->table = th_view_table(&listing->view, shown, NULL);
    memcpy(listing->headings, (const char *[]){first, second, third}, sizeof listing->headings);
}

static bool is_wanted(const struct listing *listing, const char *name, const char *description) {
    return listing->table &&
           (has_word(name, listing->word) || has_word(description, listing->word));
}

static void add_row(struct listing *listing, const char *name, struct th_cell second,
                    const char *third) {
    th_table_row(listing->table, ROW(IN_TEXT));
    th_put(listing->table, COLUMN(listing->headings[0], IN_TEXT), th_text_cell(name));
    th_put(listing->table, COLUMN(listing->headings[1], IN_TEXT), second);
    th_put(listing->table, COLUMN(listing->headings[2], IN_TEXT), th_text_cell(third));
    listing->shown++;
}

static void add_event(const char *name, const char *meaning, void *context) {
    if (!is_wanted(context, name, meaning))
        return;
    tallyho_counters *counters;
    tallyho_counters_options options = {.size = sizeof options, .allow_unavailable = 1};
    tallyho_event_info info = {.size = sizeof info};
    if (tallyho_counters_open(&counters, name, &options) < 0 ||
        tallyho_counters_describe(counters, 0, &info) < 0)
        info = (tallyho_event_info){.source = "unavailable", .note = tallyho_error()};
    add_row(context, name, th_with_note(th_text_cell(info.source), info.note), meaning);
    tallyho_counters_close(counters);
}

static void add_untried(const char *name, const char *meaning, void *context) {
    if (is_wanted(context, name, meaning))
        add_row(context, name, th_text_cell(meaning), NULL);
}

static void list_events(struct listing *listing) {
    next_table(listing, IN_TEXT, "event", "source here", "meaning");
    for (const struct th_portable *event = th_portables; event->name; event++)
        if (event->is_common)
            add_event(event->name, event->meaning, listing);

    next_table(listing, IN_TEXT, "group", "question", "events");
    for (const struct th_group *group = th_groups; group->name; group++)
        if (is_wanted(listing, group->name, group->events))
            add_row(listing, group->name, th_text_cell(group->question), group->events);

    next_table(listing, IN_VERBOSE, "further event", "source here", "meaning");
    for (const struct th_portable *event = th_portables; event->name; event++)
        if (!event->is_common)
            add_event(event->name, event->meaning, listing);
}

static void list_metrics(struct listing *listing) {
    struct th_arena *arena = &listing->view.arena;
    next_table(listing, IN_VERBOSE, "metric", "meaning", "formula");
    for (const struct th_metric *metric = th_metrics; metric->name; metric++) {
        const char *second = metric->numerator[1];
        if (is_wanted(listing, metric->name, metric->meaning))
            add_row(listing, metric->name,
                    th_text_cell(th_format(arena, "%s%s", *metric->unit == '%' ? "% " : "",
                                           metric->meaning)),
                    th_format(arena, second ? "(%s + %s) / %s" : "%s%s / %s", metric->numerator[0],
                              second ?: "", metric->denominator));
    }
}

static void list_other_names(struct listing *listing) {
    next_table(listing, IN_VERBOSE, "other name", "stands for", NULL);
    for (const struct th_alias *alias = th_aliases; alias->name; alias++)
        add_untried(alias->name, alias->portable, listing);

    next_table(listing, IN_VERBOSE, "perf event", "source here", "meaning");
    th_perf_names_each(add_event, listing);

    next_table(listing, IN_VERBOSE, "native event", "libpfm4's description", NULL);
    if (th_libpfm_each(add_untried, listing) < 0)
        th_complain("%s", tallyho_error());
}

static bool wants_all;
static struct th_report_options wanted;

static const struct cli_option option_table[] = {
    {.like = &verbose_option, .to = &wanted.is_verbose},
    {"all", 'a', .take = take_flag, .to = &wants_all,
     .help = "show all that, and perf's names, PAPI's presets and this CPU's native events"},
    {0},
};

static int list_main(int argc, char **argv) {
    int status = options_parse(&list_subcommand, argc, argv);
    if (status != CARRY_ON)
        return status;
    if (argc - optind > 1) {
        th_complain("list takes one word to look for, and %d were given", argc - optind);
        return STATUS_ERROR;
    }
    const char *word = optind < argc ? argv[optind] : "";
    wanted.is_verbose |= wants_all || *word;
    struct listing listing = {.view.medium = th_text_medium(&wanted), .word = word};
    list_events(&listing);
    list_metrics(&listing);
    if (wants_all || *word)
        list_other_names(&listing);
    th_view_mark(&listing.view, IN_TEXT, BLOCK_FOOTNOTES, NULL);
    th_view_note(&listing.view, IN_BRIEF, NULL,
                 "`tallyho list -v` adds finer events and the metrics; `tallyho list WORD` "
                 "searches them all.");
    if (listing.shown == 0)
        th_complain("no event, group or metric has \"%s\" in it", word);
    return finish_view(&listing.view, listing.shown == 0);
}

const struct subcommand list_subcommand = {
    .name = "list",
    .summary = "show the events, groups and metrics, and which count here",
    .usage = "[OPTIONS] [WORD]",
    .about = "Shows the common events, with where each would come from on this machine, and the "
             "groups.\n"
             "With WORD, shows every event, group and metric that has it.\n",
    .epilogue = "Examples:\n"
                "  tallyho list\n"
                "  tallyho list l2\n",
    .options = option_table,
    .operands = VALUE_EVENT_OR_GROUP,
    .run = list_main,
};
