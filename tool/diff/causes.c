#include "diff/causes.h"

#include "base/text.h"
#include "profile/names.h"
#include "why/causes.h"

#include <string.h>

enum { BRIEF_FUNCTIONS = 5, MOST_FUNCTIONS = 50 };

/* The rows of one part. Any may be NULL. */
struct change {
    const struct th_diff_row *of[CAUSES], *modelled, *measured;
};
struct changes LIST_OF(struct change);

static double difference_of(const struct th_diff_row *row) {
    return row ? th_real_of(row->difference) : 0;
}

/* Takes the rows of the part that starts at *next, and moves that past them. */
static struct change take_change(const struct th_diff_subject *subject, uint32_t *next) {
    struct change change = {0};
    uint32_t part = subject->rows.at[*next].part;
    for (; *next < subject->rows.count && subject->rows.at[*next].part == part; ++*next) {
        const struct th_diff_row *row = &subject->rows.at[*next];
        if (!row->event || row->obstacle || !th_is_known(row->difference))
            continue;
        change.modelled = strcmp(row->event, "cycles-modelled") == 0 ? row : change.modelled;
        change.measured = strcmp(row->event, "cycles") == 0 ? row : change.measured;
        for (enum th_cause cause = 0; cause < CAUSES; cause++)
            change.of[cause] =
                strcmp(row->event, th_cause_event(cause)) == 0 ? row : change.of[cause];
    }
    return change;
}

/* Its `modelled` is NULL unless both sides have every cause. */
static struct change total_change(const struct th_diff_subject *subject) {
    uint32_t next = 0;
    if (subject->rows.count == 0 || subject->rows.at->kind != PART_TOTAL)
        return (struct change){0};
    struct change change = take_change(subject, &next);
    for (enum th_cause cause = 0; cause < CAUSES; cause++)
        if (!change.of[cause] || !change.of[cause]->old || !change.of[cause]->new)
            return (struct change){0};
    return change;
}

bool th_is_told_with_causes(const struct th_diff_subject *subject, const struct th_diff_row *row) {
    return row->kind == PART_TOTAL && subject->exact_events.at && row->new &&
           row->new->figure->source == ORIGIN_MODELLED &&total_change(subject).modelled;
}

static void order_causes(const struct change *change, enum th_cause order[CAUSES]) {
    struct th_split sizes = {0};
    for (enum th_cause cause = 0; cause < CAUSES; cause++)
        sizes.of[cause] = fabs(difference_of(change->of[cause]));
    th_split_order(&sizes, order);
}

/* A change of under 1% of the cycles is no more than moved addresses can make. */
static bool is_large(const struct th_diff_row *row, const struct change *total) {
    return fabs(difference_of(row)) >
           0.01 * (double)MAX(th_value_of(total->modelled->old), th_value_of(total->modelled->new));
}

void th_diff_find_cause(struct th_diff_subject *subject) {
    struct change total = total_change(subject);
    enum th_cause order[CAUSES];
    order_causes(&total, order);
    if (total.modelled && is_large(total.of[order[0]], &total))
        subject->cause = th_cause_name(order[0]);
}

void th_diff_note_fit(struct th_diff *diff, const struct th_result *result, const char *side) {
    struct th_split whole = th_split_of(result->counts);
    if (result->why && result->why->no_model)
        th_diff_note(diff, "the %s result has no causes, since %s", side, result->why->no_model);
    else if (result->why && th_fit_is_far(th_split_fit(&whole, result->why)))
        th_diff_note(
            diff,
            "the model has %.2g times the %s result's measured cycles, so its causes are in doubt",
            whole.modelled / MAX(whole.measured, 1), side);
}

/* ---- The view ---- */

static struct th_cell cycles_cell(const struct th_diff_figure *side) {
    return side ? th_with_note(th_figure_cell(side->figure), NULL) : (struct th_cell){0};
}

static struct th_cell signed_cell(struct th_view *view, const struct th_diff_row *row) {
    struct th_cell cell = th_difference_cell(&view->arena, row);
    double difference = difference_of(row);
    cell.text = th_format(&view->arena, "%s%s",
                          difference > 0   ? "+"
                          : difference < 0 ? "-"
                                           : "",
                          th_rounded(&view->arena, fabs(difference), NULL));
    return cell;
}

static void put_cause(struct th_table *table, const char *name, enum th_row_kind kind,
                      const struct th_diff_row *row) {
    th_table_row(table, ROW(FOR_PEOPLE, .kind = kind));
    th_put(table, COLUMN("cycles", FOR_PEOPLE, .is_name = true), th_text_cell(name));
    th_put(table, COLUMN("old", FOR_PEOPLE, .is_compact = true), cycles_cell(row->old));
    th_put(table, COLUMN("new", FOR_PEOPLE, .is_compact = true), cycles_cell(row->new));
    th_put(table, COLUMN("difference", FOR_PEOPLE, .is_key = true), signed_cell(table->view, row));
    th_put(table, COLUMN("change", FOR_PEOPLE, .is_key = true),
           th_change_cell(&table->view->arena, row, NULL));
}

static void add_causes(struct th_view *view, const struct change *total) {
    struct th_table *table = th_view_table(view, FOR_PEOPLE, "Causes");
    enum th_cause order[CAUSES];
    order_causes(total, order);
    for (size_t i = 0; table && i < CAUSES; i++)
        if (view->medium != IN_BRIEF || is_large(total->of[order[i]], total))
            put_cause(table, th_cause_name(order[i]), ROW_PLAIN, total->of[order[i]]);
    if (table)
        put_cause(table, "all causes", ROW_TOTAL, total->modelled);
    if (table && total->measured && total->measured->old && total->measured->new)
        put_cause(table, "measured", ROW_TOTAL, total->measured);
}

static double size_of(const struct change *change) {
    double size = 0;
    for (enum th_cause cause = 0; cause < CAUSES; cause++)
        size += fabs(difference_of(change->of[cause]));
    return size;
}

static int by_falling_size(const void *first, const void *second) {
    const struct change *a = first, *b = second;
    return (size_of(a) < size_of(b)) - (size_of(a) > size_of(b))
               ?: th_compare(a->modelled->part, b->modelled->part);
}

static void put_function(struct th_table *table, const struct change *change) {
    struct th_view *view = table->view;
    const struct th_diff_row *row = change->modelled;
    enum th_cause order[CAUSES];
    order_causes(change, order);
    th_table_row(table, ROW(FOR_PEOPLE));
    th_put(table, COLUMN("function", FOR_PEOPLE, .is_name = true, .has_symbols = true),
           th_text_cell(th_format(&view->arena, "%s",
                                  view->medium == IN_BRIEF ? th_name_within(row->name, 48).text
                                                           : row->name)));
    th_put(table, COLUMN("cycles-modelled", FOR_PEOPLE, .is_key = true), signed_cell(view, row));
    th_put(table, COLUMN("change", FOR_PEOPLE),
           th_change_cell(&view->arena, row, row->unmatched ? row->new ? "new" : "removed" : NULL));
    th_put(table, COLUMN("largest change", FOR_PEOPLE, .is_key = true),
           th_text_cell(th_format(&view->arena, "%s %s", th_cause_name(order[0]),
                                  signed_cell(view, change->of[order[0]]).text)));
}

static void add_functions(struct th_view *view, const struct th_diff_subject *subject,
                          const struct change *total) {
    struct changes changes = {0};
    for (uint32_t next = 0; next < subject->rows.count;) {
        struct change change = take_change(subject, &next);
        enum th_cause order[CAUSES];
        order_causes(&change, order);
        if (change.modelled && change.modelled->kind == PART_FUNCTION &&
            is_large(change.of[order[0]], total))
            TH_APPEND(&view->arena, changes, change);
    }
    TH_SORT(changes, by_falling_size);
    struct th_table *table = th_view_table(view, FOR_PEOPLE, "Causes by function");
    size_t most = view->medium == IN_BRIEF ? BRIEF_FUNCTIONS : MOST_FUNCTIONS;
    for (size_t i = 0; table && changes.at && i < MIN(changes.count, most); i++)
        put_function(table, &changes.at[i]);
}

static void tell_cause(struct th_view *view, const struct th_diff_subject *subject,
                       const struct change *total) {
    enum th_cause order[CAUSES];
    order_causes(total, order);
    double difference = difference_of(total->of[order[0]]);
    if (subject->cause)
        th_view_note(view, FOR_PEOPLE, NULL,
                     "The cause that changed most is %s, with %s %s cycles.", subject->cause,
                     th_rounded(&view->arena, fabs(difference), NULL),
                     difference > 0 ? "more" : "fewer");
    else
        th_view_note(view, FOR_PEOPLE, NULL, "No cause changed by 1%% of the modelled cycles.");
}

bool th_view_changed_causes(struct th_view *view, const struct th_diff *diff) {
    struct change total =
        diff->subjects.count == 1 ? total_change(diff->subjects.at) : (struct change){0};
    if (!total.modelled)
        return false;
    th_view_mark(view, IN_PAGE, BLOCK_SECTION, "Causes");
    tell_cause(view, diff->subjects.at, &total);
    add_causes(view, &total);
    add_functions(view, diff->subjects.at, &total);
    return true;
}
