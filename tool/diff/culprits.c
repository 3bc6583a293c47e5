#include "diff/culprits.h"

#include "base/text.h"
#include "profile/names.h"

#include <inttypes.h>
#include <string.h>

/* In brief: of each of two tables, or of one. */
enum { FEW_ROWS = 10, MORE_ROWS = 25 };
enum { BRIEF_NAME = 36 }; /* in bytes; a longer one would crowd out figures */

/* The rows of one part, which are one for each event. */
struct change {
    const struct th_diff_row *rows, *end;
    const struct th_diff_row *lead; /* of the event that the table goes by, or NULL */
};
struct changes LIST_OF(struct change);

struct listing {
    struct th_view *view;
    const struct th_diff_subject *subject;
    const char *event;
};

/* ---- What changed ---- */

static bool has_changed(const struct th_diff_row *row) {
    return fabsl(th_exact_of(row->difference)) > 0;
}

static bool is_of_code(const struct th_diff_row *row) {
    return row->kind >= PART_FUNCTION;
}

static bool is_of_event(const struct th_diff_row *row, const char *event) {
    return th_same_text(row->event,
                        row->kind == PART_FUNCTION ? th_event_beside_calls(event) : event);
}

/* That of a failed gate, or else the first that changed. NULL if the profiles share none. */
static const char *leading_event(const struct th_diff_subject *subject) {
    const char *changed = NULL;
    FOR_EACH (event, subject->exact_events)
        FOR_EACH (row, subject->rows) {
            if (row->has_failed && is_of_event(row, *event))
                return *event;
            if (!changed && is_of_code(row) && has_changed(row) && is_of_event(row, *event))
                changed = *event;
        }
    return changed ?: subject->exact_events.count > 0 ? subject->exact_events.at[0] : NULL;
}

static long double size_of(const struct change *change) {
    return change->lead ? fabsl(th_exact_of(change->lead->difference)) : 0;
}

/* Inlined code comes before a function that changed by just as much, since it says more. */
static int by_size(const void *first, const void *second) {
    const struct change *a = first, *b = second;
    int order = (size_of(a) < size_of(b)) - (size_of(a) > size_of(b));
    if (order == 0 && size_of(a) > 0)
        order = th_compare(b->rows->kind, a->rows->kind);
    return order ?: (a->rows > b->rows) - (a->rows < b->rows);
}

static struct changes find_changes(const struct listing *listing, enum th_part_kind kind) {
    const struct th_diff_row *row = listing->subject->rows.at;
    struct changes changes = {0};
    for (const struct th_diff_row *end = row + listing->subject->rows.count; row < end;) {
        struct change change = {.rows = row};
        bool is_changed = false;
        for (; row < end && row->part == change.rows->part; row++) {
            is_changed |= has_changed(row);
            change.lead = is_of_event(row, listing->event) ? row : change.lead;
        }
        change.end = row;
        if (is_changed &&
            (change.rows->kind == PART_INLINED ? PART_FUNCTION : change.rows->kind) == kind)
            TH_APPEND(&listing->view->arena, changes, change);
    }
    TH_SORT(changes, by_size);
    return changes;
}

/* Code without lines would only repeat the table of functions. Gives the first that it drops. */
static const struct th_diff_row *drop_lineless(struct changes *changes) {
    const struct th_diff_row *first = NULL;
    uint32_t kept = 0;
    FOR_EACH (change, *changes) {
        if (change->rows->file)
            changes->at[kept++] = *change;
        else if (!first && kept < FEW_ROWS)
            first = change->rows;
    }
    changes->count = kept;
    return first;
}

/* ---- Rows ---- */

static void abridge(char *text, size_t bytes) {
    th_name_abridge(text, th_name_length(text), bytes);
}

/* A line of source says most at its start. */
static void cut_end(char *text, size_t bytes) {
    if (strlen(text) <= MAX(bytes, strlen("...")))
        return;
    size_t kept = bytes - MIN(bytes, strlen("..."));
    while (kept > 0 && th_utf8_length(text + kept) == 0)
        kept--;
    stpcpy(text + kept, "...");
}

/* The page shortens it, and keeps the whole. `name` may be NULL. */
static struct th_cell name_cell(struct th_view *view, const char *name, const char *mark) {
    if (!name)
        return th_text_cell(NULL);
    return th_text_cell(
        th_format(&view->arena, "%s%s",
                  view->medium == IN_BRIEF ? th_name_within(name, BRIEF_NAME).text : name, mark));
}

static void put_function(struct th_table *table, const struct th_diff_row *row) {
    struct th_view *view = table->view;
    bool is_inlined = row->kind == PART_INLINED;
    th_put(table, COLUMN("function", FOR_PEOPLE, .is_name = true, .abridge = abridge),
           name_cell(view, row->name, is_inlined ? INLINED_MARK : ""));
    th_put(table, COLUMN("in", FOR_PEOPLE, .drop = DROP_SECOND, .abridge = abridge),
           is_inlined ? name_cell(view, row->function ?: "several functions", "")
                      : th_text_cell(row->module));
}

static void put_line(struct th_table *table, const struct th_diff_row *row) {
    struct th_view *view = table->view;
    bool has_moved = th_is_known(row->old_line) && th_is_known(row->new_line) &&
                     th_whole_of(row->old_line) != th_whole_of(row->new_line);
    char before[24];
    snprintf(before, sizeof before, "%" PRIu64, th_whole_of(row->old_line));
    th_put(table, COLUMN("line", FOR_PEOPLE, .is_name = true), th_text_cell(row->name));
    th_put(table, COLUMN("was line", IN_DETAIL),
           th_numeric_text_cell(has_moved ? before : NULL, row->old_line));
    th_put(table, COLUMN("function", FOR_PEOPLE, .abridge = abridge),
           name_cell(view, row->function, ""));
    th_put(table, COLUMN("source", FOR_PEOPLE, .is_code = true, .abridge = cut_end),
           th_text_cell(row->text));
}

static struct th_cell side_cell(const struct th_diff_figure *side) {
    return side ? th_amount_cell(side->figure->value, side->figure->unit) : (struct th_cell){0};
}

static struct th_cell sourced_difference(struct th_view *view, const struct th_diff_row *row) {
    struct th_cell cell = th_difference_cell(&view->arena, row);
    cell.source = (uint8_t)(row->new ?: row->old)->figure->source;
    return cell;
}

static void put_other(struct th_table *table, const char *heading, enum th_drop drop,
                      const struct th_diff_row *row) {
    th_put(table, COLUMN(heading, FOR_PEOPLE, .drop = drop),
           has_changed(row) ? sourced_difference(table->view, row) : (struct th_cell){0});
}

static void put_figures(const struct listing *listing, struct th_table *table,
                        const struct change *change) {
    const struct th_diff_row *lead = change->lead;
    enum th_drop drop = change->rows->kind == PART_LINE ? DROP_FIRST : DROP_LAST;
    if (lead) {
        const char *words = lead->unmatched ? lead->new ? "new" : "removed" : NULL;
        th_put(table, COLUMN(listing->event, FOR_PEOPLE, .is_key = true),
               sourced_difference(table->view, lead));
        th_put(table, COLUMN("change", FOR_PEOPLE, .is_key = true),
               th_change_cell(&table->view->arena, lead, words));
        enum th_media sides = lead->kind == PART_LINE ? IN_DETAIL : FOR_PEOPLE;
        th_put(table, COLUMN("old", sides, .drop = DROP_FIRST), side_cell(lead->old));
        th_put(table, COLUMN("new", sides, .drop = DROP_FIRST), side_cell(lead->new));
    }
    /* How often a function was called is its last row, and says most. */
    const struct th_diff_row *called = change->rows->kind == PART_FUNCTION ? change->end - 1 : NULL;
    if (called)
        put_other(table, th_same_text(listing->event, "calls") ? "called" : "calls", drop, called);
    for (const struct th_diff_row *row = change->rows; row < change->end; row++)
        if (row != lead && row != called)
            put_other(table, th_event_beside_calls(row->event), drop, row);
}

/* ---- Tables ---- */

static void add_table(const struct listing *listing, enum th_part_kind kind, size_t most) {
    static const struct {
        const char *title, *one;
    } words[] = {[PART_FUNCTION] = {"Functions that changed", "function"},
                 [PART_INCLUSIVE] = {"Functions with all that they call", "function"},
                 [PART_LINE] = {"Lines that changed", "line"}};
    struct th_view *view = listing->view;
    struct changes changes = find_changes(listing, kind);
    const struct th_diff_row *lineless = kind == PART_LINE ? drop_lineless(&changes) : NULL;
    if (lineless)
        th_view_note(view, FOR_PEOPLE, "note",
                     "code that changed in %.255s has no line information; build it with -g, or "
                     "install its debug symbols",
                     lineless->module ?: "a module");
    if (changes.count == 0) {
        if (kind != PART_INCLUSIVE && !lineless)
            th_view_note(view, FOR_PEOPLE, NULL, "No %s changed.", words[kind].one);
        return;
    }
    th_view_mark(view, FOR_PEOPLE, BLOCK_HEADING, words[kind].title);
    struct th_table *table = th_view_table(view, FOR_PEOPLE, words[kind].title);
    size_t shown = view->medium == IN_BRIEF ? MIN(changes.count, most) : changes.count;
    for (size_t i = 0; table && i < shown; i++) {
        const struct change *change = &changes.at[i];
        bool has_failed = false;
        for (const struct th_diff_row *row = change->rows; row < change->end; row++)
            has_failed |= row->has_failed;
        th_table_row(table, ROW(FOR_PEOPLE, .is_pinned = has_failed));
        put_figures(listing, table, change);
        (kind == PART_LINE ? put_line : put_function)(table, change->rows);
    }
    if (shown < changes.count)
        th_view_note(view, IN_BRIEF, NULL, "%s more %s%s changed; -v shows them all.",
                     th_whole_text(changes.count - shown).text, words[kind].one,
                     changes.count - shown == 1 ? "" : "s");
}

static const char *obstacle_to(const struct listing *listing) {
    if (!listing->event)
        return "the profiles have no event in common; give both the same -e";
    FOR_EACH (row, listing->subject->rows)
        if (row->kind == PART_FUNCTION && is_of_event(row, listing->event))
            return row->obstacle;
    return NULL;
}

void th_view_culprits(struct th_view *view, const struct th_diff *diff, enum th_diff_by by) {
    FOR_EACH (subject, diff->subjects) {
        if (!subject->exact_events.at)
            continue;
        struct listing listing = {view, subject, leading_event(subject)};
        size_t most = by == DIFF_BY_BOTH ? FEW_ROWS : MORE_ROWS;
        if (obstacle_to(&listing)) {
            th_view_note(view, FOR_PEOPLE, "warning", "functions and lines cannot be compared: %s",
                         obstacle_to(&listing));
            continue;
        }
        if (by != DIFF_BY_LINE)
            add_table(&listing, PART_FUNCTION, most);
        if (by != DIFF_BY_FUNCTION)
            add_table(&listing, PART_LINE, most);
        if (by != DIFF_BY_LINE && view->medium != IN_BRIEF)
            add_table(&listing, PART_INCLUSIVE, most);
    }
}
