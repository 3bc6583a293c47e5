/* A view is what to show of a result: headings, notes, and tables of typed cells. It is built once,
 * for one medium, and the terminal, Markdown, CSV and the page only draw it.
 *
 * A table is filled row by row, and each cell names its column. A column comes into being with its
 * first cell, so one line of a builder is the whole of a column:
 *
 *     th_put(table, COLUMN("calls", EVERYWHERE), th_amount_cell(region->calls, NULL));
 *
 * Whatever is not for the view's medium is dropped as it is put. All text is copied, with whatever
 * would steer a terminal spelled out. Every call accepts a NULL table, which is what a table that
 * is not shown, or that had no memory, is. */
#pragma once

#include "result/types.h"

/* A view's medium, and as a set, the media that something is shown in. */
enum th_media {
    IN_BRIEF = 1,   /* the terminal and Markdown by default: the answer, in 100 columns */
    IN_VERBOSE = 2, /* the same with -v */
    IN_PAGE = 4,
    IN_CSV = 8,
    IN_TEXT = IN_BRIEF | IN_VERBOSE,
    IN_DETAIL = IN_VERBOSE | IN_PAGE,
    FOR_PEOPLE = IN_TEXT | IN_PAGE,
    EVERYWHERE = FOR_PEOPLE | IN_CSV
};

/* ---- Cells ---- */

enum th_cell_kind {
    CELL_EMPTY,
    CELL_TEXT,
    CELL_AMOUNT,    /* rescaled to suit its unit; "-" if it is null */
    CELL_SHARE,     /* from 0 to 1, and shown as a percentage */
    CELL_SOURCE,    /* where the row's figures came from */
    CELL_HISTOGRAM, /* a bar for each bin */
    CELL_COURSE     /* bars for values over time */
};

enum th_tone { TONE_PLAIN, TONE_BETTER, TONE_WORSE };

struct th_cell {
    struct th_number value;
    uint8_t kind, tone;
    uint8_t source; /* an enum th_origin */
    bool under_translation : 1, is_scaled : 1;
    uint16_t column; /* its id */
    double coverage; /* if it is scaled */
    union {
        const char *text, *unit;
        const struct th_wholes *bins;    /* borrowed */
        const struct th_numbers *course; /* borrowed */
    };
    const char *note; /* a footnote, or in CSV the note */
};

/* Each is empty if what it is given is NULL or absent. */
struct th_cell th_text_cell(const char *text);
struct th_cell th_amount_cell(struct th_number amount, const char *unit);
struct th_cell th_share_cell(struct th_number share);
struct th_cell th_histogram_cell(const struct th_wholes *bins);
struct th_cell th_course_cell(const struct th_numbers *values);

/* A text that is aligned and sorted as `value`. */
struct th_cell th_numeric_text_cell(const char *text, struct th_number value);

/* Its value, unit, source, marks, and its reason or note. */
struct th_cell th_figure_cell(const struct th_figure *figure);
struct th_cell th_source_cell(const struct th_figure *figure);

/* Another amount of the figure's unit and source, such as its minimum. `figure` may be NULL. */
struct th_cell th_cell_like(const struct th_figure *figure, struct th_number amount);

/* The cell with this note, which may be NULL, in place of its own. */
struct th_cell th_with_note(struct th_cell cell, const char *note);

/* ---- Charts ---- */

/* Only the page draws these. Beside each is the type of its subject. */
enum th_chart_kind {
    CHART_NONE,
    CHART_ROOFLINE,        /* th_result */
    CHART_SERIES,          /* th_series */
    CHART_RUNS,            /* th_benchmarks */
    CHART_RANKS,           /* th_job_ranks */
    CHART_CAUSES,          /* th_result */
    CHART_FLAME,           /* th_profile */
    CHART_FUNCTION_SOURCE, /* th_profile_function */
    CHART_LINE_SOURCE      /* th_profile_line */
};

struct th_chart {
    enum th_chart_kind kind;
    const void *subject; /* borrowed */
};

/* ---- Tables ---- */

/* Whether a column is left out of a brief table that would not fit. Of equals, the rightmost goes
 * first. Large counts are rounded before one that is DROP_LAST goes. */
enum th_drop { DROP_NEVER, DROP_FIRST, DROP_SECOND, DROP_LAST };

/* Two are the same column if all their texts are the same. The source of a column's figures is
 * shown under its heading, unless the table has a column of sources. */
struct th_column {
    const char *heading;
    enum th_media shown;
    const char *subheading;
    /* With -v each group is a table of its own, and on the page a tab. The first column, which
     * names the rows, is in all of them, and has the group's name under its heading. */
    const char *group;
    const char *csv_event;  /* if the row has none; by default the heading */
    const char *csv_suffix; /* for the row's section, as in "-min" */
    bool is_name;           /* it names the rows, though numbers come before it */

    /* For text. */
    enum th_drop drop;
    bool is_compact;   /* a large count is rounded, as in "1.235 G" */
    bool aligns_units; /* for rows of different units: the digits line up, and then the units */
    bool is_whole;     /* its texts are never shortened, so a brief table with it may be wide */
    /* Cuts a text down in place, towards `bytes`. Any that is still too long loses its middle. A
     * column that has this holds symbols, unless it is code. */
    void (*abridge)(char *text, size_t bytes);

    /* For the page. */
    bool is_code;      /* it is set in a font of one width */
    bool has_bars;     /* its texts are percentages, and each value gets a bar */
    bool has_symbols;  /* its texts are functions' names, and long ones are shortened */
    bool is_key;       /* it is in the first tab, and follows the names in a narrow window */
    bool extends_name; /* in a narrow window its texts go under the names */
    bool is_order;     /* the rows start flat, and sorted by it from the greatest down */

    uint16_t id; /* th_put() sets it */
};

#define COLUMN(heading_, ...) (&(struct th_column){.heading = (heading_), .shown = __VA_ARGS__})

enum th_row_kind {
    ROW_PLAIN,
    ROW_TOTAL,
    ROW_TITLE, /* its first cell names the rows below it, and runs across the columns */
    ROW_PART   /* a part of the row above it, such as a thread. The page starts with it folded. */
};

/* In CSV each cell is a line. The row says what the line's figure is of. */
struct th_row {
    enum th_media shown;
    enum th_row_kind kind;
    uint32_t depth; /* in a tree, where a row belongs to the last one before it that is less deep */
    uint32_t first_cell;
    const char *csv_section, *csv_name, *csv_event;
    struct th_number csv_thread, csv_sample;
    bool is_open;          /* its chart shows from the start */
    bool is_pinned;        /* the page shows it without being asked for more rows */
    const char *remark;    /* th_table_remark() sets it */
    struct th_chart chart; /* what its name opens on the page */
};

#define ROW(...) (&(struct th_row){.shown = __VA_ARGS__})

enum th_form {
    FORM_TABLE,
    FORM_TILES, /* on the page: a tile for each row, with its second cell large */
    FORM_FACTS, /* on the page: each cell behind its column's heading, side by side */
    FORM_WORDS  /* in text: a paragraph of its name, and each amount with its column's heading */
};

enum { MAX_TABLE_COLUMNS = 4096 };

struct th_table {
    struct th_view *view;
    const char *name;
    struct LIST_OF(struct th_column) columns; /* in the order shown */
    struct LIST_OF(struct th_row) rows;
    struct LIST_OF(struct th_cell) cells;
    size_t next_column; /* where the next cell's column is looked for first, and a new one goes */
    bool is_row_shown;
    bool keeps_digits; /* to fit a brief table, texts are shortened, but no count is rounded */
    enum th_form form;
};

/* Starts a row, and gives whether it is shown. If it is not, its cells are dropped. */
bool th_table_row(struct th_table *table, const struct th_row *row);

/* A sentence for the page to put under the latest row. It may be NULL. */
void th_table_remark(struct th_table *table, const char *text);

/* Adds a cell to the latest row. A new column goes after that of the cell before. */
void th_put(struct th_table *table, const struct th_column *column, struct th_cell cell);

/* Sets `by_id`, which has room for all the columns, to the row's cells. The others are NULL. */
void th_table_cells(const struct th_table *table, size_t row, const struct th_cell **by_id);

/* ---- Views ---- */

enum th_block_kind {
    BLOCK_TITLE,   /* of the whole view */
    BLOCK_SECTION, /* starts a section of the page, and is not drawn elsewhere */
    BLOCK_HEADING,
    BLOCK_NOTE,
    BLOCK_BREAK,     /* between two runs of notes */
    BLOCK_FOOTNOTES, /* those of the tables so far; any others are drawn at the end */
    BLOCK_TABLE,
    BLOCK_CHART
};

struct th_block {
    enum th_block_kind kind;
    const char *label, *text;
    struct th_table *table;
    struct th_chart chart;
};

/* What the mark means in a view that does not say. */
#define PLAIN_MARK_MEANING "under translation, which slows the program"

/* Start it at zero, but for its medium. */
struct th_view {
    enum th_media medium;
    struct th_arena arena;
    struct LIST_OF(struct th_block) blocks;
    /* What the mark of a figure that was taken under translation means, and how to get a native
     * figure, which is left out if a footnote says so already. */
    const char *mark_meaning, *mark_remedy;
    bool omits_footnotes; /* and the mark's meaning, since the view that follows it has them */
    int status;           /* negative once a limit has been passed */
};

/* Fails, with the cause, if it is not whole. */
int th_view_check(const struct th_view *view);
void th_view_close(struct th_view *view);

static inline bool th_view_shows(const struct th_view *view, enum th_media shown) {
    return view->medium & shown;
}

/* Any block but a note or a table. `text` may be NULL. */
void th_view_mark(struct th_view *view, enum th_media shown, enum th_block_kind kind,
                  const char *text);

/* A paragraph, behind a label such as "warning", or NULL. In CSV the label is the section. */
PRINTF(4)
void th_view_note(struct th_view *view, enum th_media shown, const char *label, const char *format,
                  ...);

/* The name is for the page. A table that gets no cell is not drawn. */
struct th_table *th_view_table(struct th_view *view, enum th_media shown, const char *name);

/* Gives the table. */
struct th_table *th_with_form(struct th_table *table, enum th_form form);

void th_view_chart(struct th_view *view, enum th_chart_kind kind, const void *subject);
