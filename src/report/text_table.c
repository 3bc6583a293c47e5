/* A table is drawn in parts, each of some of its columns: one part for each group, and more if that
 * is too wide. A brief table first tries to fit in one. A cell's text is made anew whenever it is
 * measured or drawn, so that a large table takes no memory. */
#include "report/drawing.h"

#include "base/text.h"
#include "report/cell_text.h"

#include <assert.h>
#include <string.h>

enum {
    WIDEST_COLUMN = 60,  /* a longer cell pushes the rest of its own row aside */
    NARROW_TEXT = 24,    /* to fit a brief table, longer texts lose their middle */
    NARROWEST_NAME = 16, /* and the rows' names lose more, if that saves splitting it */
    NARROWEST_COURSE = 16,
    DEEPEST_INDENT = 12
};

/* ---- The text of a cell ---- */

/* How one column is drawn. */
struct lane {
    const struct th_column *column;
    const struct th_cell *common;
    const char *subheading;
    size_t width, unit_width;
    size_t limit; /* on the width of a text or a course */
    bool is_right, is_compact, has_text, has_course;
};

/* Only the text in the middle may be of any length. */
struct phrase {
    size_t indent;
    char before[64];
    const char *text;
    struct th_label own; /* in place of `text` */
    char after[32];
};

static const char *middle_of(const struct phrase *phrase) {
    return phrase->text ?: phrase->own.text;
}

static size_t width_of(const struct phrase *phrase) {
    return phrase->indent + strlen(phrase->before) + th_text_width(middle_of(phrase)) +
           strlen(phrase->after);
}

void th_append_footnote(struct th_drawing *drawing, const char *note, const char *before,
                        const char *after, char *text) {
    if (note)
        sprintf(text + strlen(text), "%s[%u]%s", before,
                th_text_index_enter(&drawing->footnotes, note) + 1, after);
}

/* No character takes more columns than bytes. */
static void shorten(struct phrase *phrase, const struct lane *lane) {
    const char *text = phrase->text;
    size_t width = width_of(phrase), own = th_text_width(text);
    size_t room = MIN(MAX(lane->limit + own, width + 12) - width, sizeof phrase->own.text - 1);
    if (own <= room)
        return;
    char copy[4096];
    if (lane->column->abridge && strlen(text) < sizeof copy) {
        lane->column->abridge(memcpy(copy, text, strlen(text) + 1), room);
        text = copy;
    }
    phrase->text = NULL;
    phrase->own = th_shortened(text, room);
}

/* A figure says what sets it apart from its column. That goes first, so that digits line up. */
static void qualify(struct th_drawing *drawing, const struct lane *lane, const struct th_cell *cell,
                    char *text) {
    const struct th_cell *common = lane->common;
    bool is_labelled = common->kind != CELL_EMPTY && cell->source != ORIGIN_NONE;
    bool differs =
        cell->source != common->source || cell->under_translation != common->under_translation;
    if (is_labelled && th_is_known(cell->value) && (differs || cell->is_scaled)) {
        char *end = stpcpy(stpcpy(text, "("), differs ? th_source_text(cell).text : "");
        if (cell->is_scaled)
            end += sprintf(end, "%sfrom %d%%", differs ? ", " : "", th_coverage_percent(cell));
        stpcpy(end, ") ");
    }
    th_append_footnote(drawing, cell->note == common->note ? NULL : cell->note, "", " ", text);
}

static struct th_amount amount_in(const struct lane *lane, const struct th_cell *cell) {
    if (cell->kind == CELL_AMOUNT)
        return th_amount_of(cell->value, cell->unit, lane->is_compact);
    return th_amount_of(th_is_known(cell->value) ? th_real(100 * th_real_of(cell->value))
                                                 : cell->value,
                        "%", false);
}

static bool is_joined(const struct lane *lane, const struct th_amount *amount) {
    return !lane->column->aligns_units && strcmp(amount->unit, "%") == 0;
}

static void put_amount(const struct lane *lane, const struct th_cell *cell, struct phrase *phrase) {
    struct th_amount amount = amount_in(lane, cell);
    bool is_percent = is_joined(lane, &amount);
    size_t taken = is_percent ? 0 : th_text_width(amount.unit);
    size_t padding = MAX(lane->unit_width, taken) - taken + (lane->unit_width && !taken);
    char *end =
        stpcpy(stpcpy(stpcpy(phrase->own.text, amount.digits), taken ? " " : ""), amount.unit);
    assert(end + padding < phrase->own.text + sizeof phrase->own.text);
    *((char *)memset(end, ' ', padding) + padding) = '\0';
}

static void put_source(struct th_drawing *drawing, const struct th_cell *cell, bool with_coverage,
                       struct phrase *phrase) {
    phrase->own = th_source_text(cell);
    if (with_coverage && cell->is_scaled)
        sprintf(phrase->own.text + strlen(phrase->own.text), ", scaled from %d%%",
                th_coverage_percent(cell));
    th_append_footnote(drawing, cell->note, " ", "", phrase->after);
}

static struct phrase phrase_of(struct th_drawing *drawing, const struct lane *lane,
                               const struct th_cell *cell, size_t depth) {
    struct phrase phrase = {.indent = 2 * MIN(depth, DEEPEST_INDENT)};
    if (!cell)
        return (struct phrase){0};
    drawing->has_mark |= cell->under_translation && !drawing->view->omits_footnotes;
    if (cell->kind == CELL_TEXT) {
        phrase.text = cell->text ?: "";
        th_append_footnote(drawing, cell->note, " ", "", phrase.after);
        if (lane->limit)
            shorten(&phrase, lane);
    } else if (cell->kind == CELL_SOURCE) {
        put_source(drawing, cell, true, &phrase);
    } else if (cell->kind == CELL_AMOUNT || cell->kind == CELL_SHARE) {
        qualify(drawing, lane, cell, phrase.before);
        put_amount(lane, cell, &phrase);
    } else {
        phrase.own = th_plot_text(cell, lane->limit ?: MAX_HISTOGRAM_BINS,
                                  drawing->style.has_blocks || drawing->style.is_markdown);
    }
    return phrase;
}

static struct phrase subheading_of(struct th_drawing *drawing, const struct lane *lane) {
    struct phrase phrase = {.text = lane->subheading};
    if (phrase.text)
        th_append_footnote(drawing, lane->common->note, " ", "", phrase.after);
    else if (lane->common->kind != CELL_EMPTY)
        put_source(drawing, lane->common, false, &phrase);
    return phrase;
}

/* ---- Laying a table out ---- */

/* Some of a table's columns, to be drawn side by side. */
struct part {
    const struct th_table *table;
    struct lane *lanes;
    size_t count;
    const struct th_cell **cells; /* of the row in hand, by id */
    size_t name_lane;             /* the one that is indented */
    bool is_measured;             /* the lanes' widths are up to date */
};

static struct phrase phrase_at(struct th_drawing *drawing, const struct part *part, size_t row,
                               size_t lane) {
    return phrase_of(drawing, &part->lanes[lane], part->cells[part->lanes[lane].column->id],
                     lane == part->name_lane ? part->table->rows.at[row].depth : 0);
}

/* Takes the row in hand. One that has only its name here, and more elsewhere, is left out. */
static bool take_row(const struct part *part, size_t row) {
    th_table_cells(part->table, row, part->cells);
    for (size_t i = 1; i < part->count; i++)
        if (part->cells[part->lanes[i].column->id])
            return true;
    return part->count == part->table->columns.count || part->table->rows.at[row].kind == ROW_TITLE;
}

static void measure_units(const struct part *part) {
    for (size_t row = 0; row < part->table->rows.count; row++) {
        th_table_cells(part->table, row, part->cells);
        for (struct lane *lane = part->lanes; lane < part->lanes + part->count; lane++) {
            const struct th_cell *cell = part->cells[lane->column->id];
            if (!cell || cell->kind != CELL_AMOUNT || !(cell->unit || lane->is_compact))
                continue;
            struct th_amount amount = amount_in(lane, cell);
            if (!is_joined(lane, &amount))
                lane->unit_width = MAX(lane->unit_width, th_text_width(amount.unit));
        }
    }
}

static size_t total_width(const struct part *part) {
    size_t total = 0;
    for (size_t i = 0; i < part->count; i++)
        total += GAP + part->lanes[i].width;
    return total;
}

/* The headings go first, so that their footnotes are numbered first. */
static void measure(struct th_drawing *drawing, const struct part *part) {
    measure_units(part);
    for (struct lane *lane = part->lanes; lane < part->lanes + part->count; lane++) {
        struct phrase subheading = subheading_of(drawing, lane);
        lane->width = MAX(th_text_width(lane->column->heading ?: ""), width_of(&subheading));
    }
    for (size_t row = 0; row < part->table->rows.count; row++) {
        if (!take_row(part, row) || part->table->rows.at[row].kind == ROW_TITLE)
            continue;
        for (size_t i = 0; i < part->count; i++) {
            struct phrase phrase = phrase_at(drawing, part, row, i);
            size_t width = width_of(&phrase);
            part->lanes[i].width =
                MAX(part->lanes[i].width, part->lanes[i].limit ? width : MIN(width, WIDEST_COLUMN));
        }
    }
}

/* A trial, which numbers no footnote, since some columns may be left out. */
static bool fits(const struct th_drawing *drawing, struct part *part) {
    if (part->is_measured)
        return total_width(part) <= LINE_WIDTH;
    part->is_measured = true;
    struct th_drawing trial = {drawing->view, drawing->style, .stream = NULL};
    for (uint32_t i = 0; i < drawing->footnotes.count; i++)
        th_text_index_enter(&trial.footnotes, drawing->footnotes.at[i]);
    measure(&trial, part);
    th_text_index_free(&trial.footnotes);
    return total_width(part) <= LINE_WIDTH;
}

/* Drops lanes in their turn, up to `last`, until it fits. */
static void drop_lanes(struct part *part, enum th_drop last) {
    for (enum th_drop turn = DROP_FIRST; turn <= last; turn++) {
        for (size_t i = part->count; i-- > 1 && total_width(part) > LINE_WIDTH;) {
            if (part->lanes[i].column->drop != turn)
                continue;
            memmove(&part->lanes[i], &part->lanes[i + 1],
                    (--part->count - i) * sizeof *part->lanes);
            part->name_lane -= i < part->name_lane;
            part->is_measured = false;
        }
    }
}

enum narrowing { OF_TEXTS, OF_NAMES, OF_COURSES };

static bool can_narrow(const struct part *part, const struct lane *lane, enum narrowing what) {
    if (what == OF_COURSES)
        return lane->has_course && lane->width > NARROWEST_COURSE;
    bool is_name = what == OF_NAMES && lane == &part->lanes[part->name_lane];
    return lane->has_text && lane->width > (is_name ? NARROWEST_NAME : NARROW_TEXT);
}

/* Takes what is over from the widest lanes. Gives whether it took any. */
static bool narrow(struct part *part, enum narrowing what) {
    size_t before = total_width(part);
    for (size_t total = before; total > LINE_WIDTH; total--) {
        struct lane *widest = NULL;
        for (struct lane *lane = part->lanes; lane < part->lanes + part->count; lane++)
            if (can_narrow(part, lane, what) && (!widest || lane->width > widest->width))
                widest = lane;
        if (!widest)
            break;
        widest->limit = --widest->width;
        part->is_measured = false;
    }
    return total_width(part) < before;
}

/* Gives up what matters least first: optional columns, then digits, then the optional columns that
 * are worth more, and then the middle of names. If it must be split all the same, there is room for
 * the digits and for those columns. */
static void squeeze(const struct th_drawing *drawing, struct part *part, struct lane *spare) {
    FOR_EACH (column, part->table->columns)
        if (column->is_whole)
            return;
    for (size_t i = 0; i < part->count; i++)
        if (part->lanes[i].has_text && (i + 1 < part->count || part->name_lane > 0))
            part->lanes[i].limit = i + 1 < part->count ? WIDEST_COLUMN : LINE_WIDTH;
    if (fits(drawing, part))
        return;
    drop_lanes(part, DROP_SECOND);
    if (fits(drawing, part))
        return;
    struct part before = *part;
    before.lanes = memcpy(spare, part->lanes, part->count * sizeof *spare);
    for (size_t i = 0; i < part->count; i++)
        part->lanes[i].is_compact |=
            !part->lanes[i].column->aligns_units && !part->table->keeps_digits;
    part->is_measured = false;
    if (fits(drawing, part))
        return;
    drop_lanes(part, DROP_LAST);
    if (fits(drawing, part) || (narrow(part, OF_TEXTS) && fits(drawing, part)) ||
        (narrow(part, OF_NAMES) && fits(drawing, part)))
        return;
    *part = before;
    narrow(part, OF_TEXTS);
}

/* ---- Drawing a table ---- */

/* Padding is owed until there is text to follow it, so that no line ends in spaces. */
static void put_aligned(const struct th_drawing *drawing, const struct lane *lane,
                        const struct phrase *phrase, size_t *owed) {
    size_t padding = lane->width - MIN(lane->width, width_of(phrase));
    const char *middle = middle_of(phrase);
    size_t length = strlen(middle), shown = length;
    while (!*phrase->after && shown > 0 && middle[shown - 1] == ' ')
        shown--;
    *owed += GAP + phrase->indent + (lane->is_right ? padding : 0);
    if (*phrase->before || shown > 0 || *phrase->after) {
        fprintf(drawing->stream, "%*s%s%.*s%s", (int)*owed, "", phrase->before, (int)shown, middle,
                phrase->after);
        *owed = 0;
    }
    *owed += length - shown + (lane->is_right ? 0 : padding);
}

static void put_marked_down(const struct phrase *phrase, FILE *stream) {
    for (size_t i = 0; i < phrase->indent; i++)
        fputs("&nbsp;", stream);
    th_put_markdown(phrase->before, stream);
    th_put_markdown(middle_of(phrase), stream);
    fputs(*phrase->after ? " " : "", stream);
    th_put_markdown(phrase->after + (*phrase->after == ' '), stream);
}

static void draw_row(struct th_drawing *drawing, const struct part *part, size_t row) {
    static const char *const tones[] = {[TONE_BETTER] = "\033[32m", [TONE_WORSE] = "\033[31m"};
    bool is_squeezed = drawing->view->medium == IN_BRIEF && !drawing->style.is_markdown;
    size_t owed = 0;
    for (size_t i = 0; i < part->count; i++) {
        struct lane lane = part->lanes[i];
        const struct th_cell *cell = part->cells[lane.column->id];
        if (part->table->rows.at[row].kind == ROW_TITLE)
            lane.limit = is_squeezed ? LINE_WIDTH - GAP : 0;
        lane.unit_width = drawing->style.is_markdown ? 0 : lane.unit_width;
        struct phrase phrase = phrase_of(
            drawing, &lane, cell, i == part->name_lane ? part->table->rows.at[row].depth : 0);
        if (drawing->style.is_markdown) {
            fputs("| ", drawing->stream);
            put_marked_down(&phrase, drawing->stream);
            fputs(i + 1 < part->count ? " " : " |", drawing->stream);
            continue;
        }
        th_set_style(drawing, cell && cell->tone ? tones[cell->tone] : "");
        put_aligned(drawing, &lane, &phrase, &owed);
        th_set_style(drawing, cell && cell->tone ? PLAIN : "");
    }
    fputc('\n', drawing->stream);
}

static void draw_rule(const struct th_drawing *drawing, const struct part *part) {
    th_set_style(drawing, FAINT);
    for (size_t i = 0, total = total_width(part); i < total; i++)
        fputc(i < GAP ? ' ' : '-', drawing->stream);
    th_set_style(drawing, PLAIN);
    fputc('\n', drawing->stream);
}

static void draw_headings(struct th_drawing *drawing, const struct part *part, bool are_lower) {
    size_t owed = 0, taken = 0;
    for (size_t i = 0; are_lower && i < part->count; i++) {
        struct phrase phrase = subheading_of(drawing, &part->lanes[i]);
        taken += width_of(&phrase);
    }
    if (are_lower && taken == 0)
        return;
    th_set_style(drawing, are_lower ? FAINT : BOLD);
    for (const struct lane *lane = part->lanes; lane < part->lanes + part->count; lane++) {
        struct phrase phrase = are_lower ? subheading_of(drawing, lane)
                                         : (struct phrase){.text = lane->column->heading};
        if (lane->column->aligns_units && lane->unit_width > 0 && width_of(&phrase) > 0 &&
            width_of(&phrase) + lane->unit_width < lane->width) {
            struct lane over_digits = *lane;
            over_digits.width -= lane->unit_width + 1;
            put_aligned(drawing, &over_digits, &phrase, &owed);
            owed += lane->unit_width + 1;
        } else {
            put_aligned(drawing, lane, &phrase, &owed);
        }
    }
    th_set_style(drawing, PLAIN);
    fputc('\n', drawing->stream);
}

static void draw_markdown_headings(struct th_drawing *drawing, const struct part *part) {
    FILE *stream = drawing->stream;
    for (const struct lane *lane = part->lanes; lane < part->lanes + part->count; lane++) {
        struct phrase lower = subheading_of(drawing, lane);
        fputs("| ", stream);
        th_put_markdown(lane->column->heading ?: "", stream);
        fputs(width_of(&lower) ? " (" : "", stream);
        put_marked_down(&lower, stream);
        fputs(width_of(&lower) ? ") " : " ", stream);
    }
    fputs("|\n", stream);
    for (size_t i = 0; i < part->count; i++)
        fputs(part->lanes[i].is_right ? "| ---: " : "| :--- ", stream);
    fputs("|\n", stream);
}

static void draw_part(struct th_drawing *drawing, const struct part *part) {
    if (drawing->style.is_markdown) {
        draw_markdown_headings(drawing, part);
    } else {
        if (!part->is_measured)
            measure(drawing, part);
        draw_headings(drawing, part, false);
        draw_headings(drawing, part, true);
        draw_rule(drawing, part);
    }
    bool follows_total = false;
    for (size_t row = 0; row < part->table->rows.count; row++) {
        if (!take_row(part, row))
            continue;
        bool is_total = part->table->rows.at[row].kind == ROW_TOTAL;
        if (is_total && !follows_total && !drawing->style.is_markdown)
            draw_rule(drawing, part);
        follows_total = is_total;
        draw_row(drawing, part, row);
    }
    fputc('\n', drawing->stream);
}

/* A last column of text may, unless it has been narrowed for a brief table. */
static bool may_run_over(const struct th_drawing *drawing, const struct lane *last) {
    return !last->is_right && (drawing->view->medium != IN_BRIEF || last->width > NARROW_TEXT);
}

/* In as many parts as it takes. Each starts with the first column, if that has the rows' names. */
static void draw_split(struct th_drawing *drawing, struct part whole) {
    if (drawing->style.is_markdown || whole.name_lane > 0 || fits(drawing, &whole) ||
        (narrow(&whole, OF_COURSES) && fits(drawing, &whole))) {
        draw_part(drawing, &whole);
        return;
    }
    for (size_t next = 1; next < whole.count || next == 1;) {
        struct part part = whole;
        part.is_measured = false;
        part.lanes = &whole.lanes[next - 1];
        part.lanes[0] = whole.lanes[0];
        for (part.count = MIN(2, whole.count); next + part.count - 1 < whole.count; part.count++)
            if (total_width(&part) + GAP + part.lanes[part.count].width > LINE_WIDTH &&
                (next + part.count < whole.count ||
                 !may_run_over(drawing, &part.lanes[part.count])))
                break;
        draw_part(drawing, &part);
        next += MAX(part.count - 1, 1);
    }
}

/* Lanes for the first column and those of the group; or for all, if `is_whole`. */
static void choose_lanes(struct part *part, const struct lane *by_id, const char *group,
                         bool is_whole) {
    part->count = 0;
    FOR_EACH (column, part->table->columns)
        if (is_whole || part->count == 0 || column->group == group)
            part->lanes[part->count++] = by_id[column->id];
    part->lanes[0].subheading = group ?: part->lanes[0].subheading;
    part->name_lane = 0;
    for (size_t i = 0; part->lanes[0].is_right && i < part->count; i++)
        if (part->lanes[i].column->is_name)
            part->name_lane = i;
}

static bool starts_group(const struct th_table *table, const struct th_column *column) {
    for (const struct th_column *earlier = table->columns.at + 1; earlier < column; earlier++)
        if (earlier->group == column->group)
            return false;
    return column > table->columns.at || table->columns.count == 1;
}

static void describe_lanes(const struct th_table *table, const struct th_cell *common,
                           struct lane *by_id) {
    FOR_EACH (column, table->columns)
        by_id[column->id] = (struct lane){column, &common[column->id], column->subheading,
                                          .is_compact = column->is_compact};
    FOR_EACH (cell, table->cells) {
        struct lane *lane = &by_id[cell->column];
        lane->is_right |= cell->kind != CELL_SOURCE && th_is_present(cell->value);
        lane->has_text |= cell->kind == CELL_TEXT && !th_is_present(cell->value);
        lane->has_course |= cell->kind == CELL_COURSE;
    }
}

static void draw_groups(struct th_drawing *drawing, struct part part, const struct lane *by_id) {
    if (drawing->view->medium == IN_BRIEF) {
        choose_lanes(&part, by_id, NULL, true);
        if (!drawing->style.is_markdown)
            squeeze(drawing, &part, part.lanes + part.count);
        draw_split(drawing, part);
        return;
    }
    FOR_EACH (column, part.table->columns) {
        if (starts_group(part.table, column)) {
            choose_lanes(&part, by_id, column->group, false);
            draw_split(drawing, part);
        }
    }
}

void th_draw_table(struct th_drawing *drawing, const struct th_table *table) {
    size_t count = table->columns.count;
    struct th_arena scratch = {0};
    struct th_cell *common = th_arena_take(&scratch, count * sizeof *common);
    struct lane *lanes = th_arena_take(&scratch, 3 * count * sizeof *lanes);
    const struct th_cell **cells = th_arena_take(&scratch, count * sizeof(void *));
    if (count > 0 && common && lanes && cells) {
        th_table_sources(table, common);
        describe_lanes(table, common, lanes);
        draw_groups(drawing, (struct part){table, lanes + count, .cells = cells}, lanes);
    }
    th_arena_free(&scratch);
}
