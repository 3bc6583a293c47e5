/* tallyho list */
#include "cli.h"
#include "count/events/catalog.h"
#include "count/events/count.h"
#include "count/events/event.h"
#include "report/sheet.h"

#include <string.h>
#include <tallyho.h>

struct listing {
    struct th_sheet sheet;
    struct th_sheet_table table;
    const char *word;
    size_t shown;
};

static bool has_word(const char *text, const char *word) {
    for (; *text; text++)
        if (th_starts_with(text, word))
            return true;
    return !*word;
}

static bool add_name(struct listing *listing, const char *name, const char *description) {
    if (!has_word(name, listing->word) && !has_word(description, listing->word))
        return false;
    th_table_cell(&listing->table, "%s", name);
    listing->shown++;
    return true;
}

static void add_source(struct listing *listing, const char *name) {
    tallyho_counters *counters;
    tallyho_counters_options options = {.size = sizeof options, .allow_unavailable = 1};
    tallyho_event_info info = {.size = sizeof info};
    if (tallyho_counters_open(&counters, name, &options) < 0 ||
        tallyho_counters_describe(counters, 0, &info) < 0)
        info = (tallyho_event_info){.source = "unavailable", .note = tallyho_error()};
    if (*info.note)
        th_table_cell(&listing->table, "%s [%zu]", info.source,
                      th_sheet_footnote(&listing->sheet, info.note));
    else
        th_table_cell(&listing->table, "%s", info.source);
    tallyho_counters_close(counters);
}

static void add_event(const char *name, const char *meaning, void *context) {
    struct listing *listing = context;
    if (!add_name(listing, name, meaning))
        return;
    add_source(listing, name);
    th_table_cell(&listing->table, "%s", meaning);
}

static void add_untried(const char *name, const char *meaning, void *context) {
    struct listing *listing = context;
    if (add_name(listing, name, meaning))
        th_table_cell(&listing->table, "%s", meaning);
}

/* `headings` end with NULL. */
static void next_table(struct listing *listing, const char *const *headings) {
    th_table_print(&listing->table, &listing->sheet);
    for (; *headings; headings++)
        th_table_column(&listing->table, ALIGN_LEFT, *headings, "");
}

static void list_portable(struct listing *listing) {
    next_table(listing, (const char *const[]){"event", "source here", "meaning", NULL});
    for (const struct th_portable *event = th_portables; event->name; event++)
        add_event(event->name, event->meaning, listing);

    next_table(listing, (const char *const[]){"group", "question", "events", NULL});
    for (const struct th_group *group = th_groups; group->name; group++) {
        if (!add_name(listing, group->name, group->events))
            continue;
        th_table_cell(&listing->table, "%s", group->question);
        th_table_cell(&listing->table, "%s", group->events);
    }

    next_table(listing, (const char *const[]){"metric", "meaning", "formula", NULL});
    for (const struct th_metric *metric = th_metrics; metric->name; metric++) {
        if (!add_name(listing, metric->name, metric->meaning))
            continue;
        const char *second = metric->numerator[1];
        th_table_cell(&listing->table, "%s%s", *metric->unit == '%' ? "% " : "", metric->meaning);
        th_table_cell(&listing->table, second ? "(%s + %s) / %s" : "%s%s / %s",
                      metric->numerator[0], second ?: "", metric->denominator);
    }
}

static void list_others(struct listing *listing) {
    next_table(listing, (const char *const[]){"other name", "stands for", NULL});
    for (const struct th_alias *alias = th_aliases; alias->name; alias++)
        add_untried(alias->name, alias->portable, listing);

    next_table(listing, (const char *const[]){"perf event", "source here", "meaning", NULL});
    th_perf_names_each(add_event, listing);

    next_table(listing, (const char *const[]){"native event", "libpfm4's description", NULL});
    if (th_libpfm_each(add_untried, listing) < 0)
        th_complain("%s", tallyho_error());
}

static bool wants_all;

static const struct cli_option option_table[] = {
    {"all", 'a', .take = take_flag, .to = &wants_all,
     .help = "also show perf's names, PAPI's presets and this CPU's native events"},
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
    struct listing listing = {.sheet = {.stream = stdout, .has_colour = th_wants_colour(stdout)},
                              .word = optind < argc ? argv[optind] : ""};
    list_portable(&listing);
    if (wants_all || *listing.word)
        list_others(&listing);
    th_table_print(&listing.table, &listing.sheet);
    th_sheet_print_footnotes(&listing.sheet);
    if (listing.shown == 0)
        th_complain("no event, group or metric has \"%s\" in it", listing.word);
    return finish_output(listing.shown == 0);
}

const struct subcommand list_subcommand = {
    .name = "list",
    .summary = "show the events, groups and metrics, and which count here",
    .usage = "[--all] [WORD]",
    .about = "Shows the portable events, with where each would come from on this machine, and the "
             "groups\n"
             "and metrics. With WORD, shows every entry that has it, from all the lists.\n",
    .epilogue = "Examples:\n"
                "  tallyho list\n"
                "  tallyho list l2\n",
    .options = option_table,
    .operands = VALUE_EVENT_OR_GROUP,
    .run = list_main,
};
