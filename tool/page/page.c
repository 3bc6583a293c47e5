/* The page is a fixed template around its data, which is the blocks of one view or of three. */
#include "page.h"

#include "base/error.h"
#include "base/output.h"
#include "base/shortage.h"
#include "base/text.h"
#include "charts.h"
#include "code.h"
#include "diff/view.h"
#include "report/cell_text.h"
#include "report/report.h"
#include "why/view.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

/* bundle.cmake makes this file from assets/. */
__asm__(".pushsection .rodata\n"
        "page_template: .incbin \"" PAGE_TEMPLATE_FILE "\"\n"
        ".byte 0\n"
        ".popsection\n");
extern const char page_template[] __attribute__((visibility("hidden")));

/* ---- Tables ---- */

/* The arrays have an entry for each column. All but `order` are by id. */
struct layout {
    const struct th_table *table;
    const struct th_column **order; /* as shown, but that the one of names comes first */
    struct th_cell *common;
    bool *has_numbers;
    const struct th_cell **cells; /* of the row in hand */
};

static void lay_out(const struct layout *layout) {
    const struct th_table *table = layout->table;
    const struct th_column *names = table->columns.at;
    FOR_EACH (column, table->columns)
        names = column->is_name && !names->is_name ? column : names;
    size_t count = 0;
    layout->order[count++] = names;
    FOR_EACH (column, table->columns)
        if (column != names)
            layout->order[count++] = column;
    th_table_sources(table, layout->common);
    FOR_EACH (cell, table->cells)
        layout->has_numbers[cell->column] |=
            cell->kind != CELL_SOURCE && th_is_present(cell->value);
}

static void put_column(struct script *script, const struct layout *layout,
                       const struct th_column *column) {
    const struct th_cell *common = &layout->common[column->id];
    script_open(script, NULL, '{');
    script_text(script, "heading", column->heading ?: "");
    script_text(script, "subheading", column->subheading);
    script_text(script, "source", common->kind == CELL_EMPTY ? NULL : th_source_text(common).text);
    script_text(script, "group", column->group);
    script_footnote(script, "footnote", common->note);
    script_flag(script, "isText", !layout->has_numbers[column->id]);
    script_flag(script, "isCode", column->is_code);
    script_flag(script, "hasBars", column->has_bars);
    script_flag(script, "isKey", column->is_key);
    script_flag(script, "isOrder", column->is_order);
    script_flag(script, "extendsName", column->extends_name);
    script_close(script, '}');
}

static void put_cell(struct script *script, const struct layout *layout,
                     const struct th_column *column) {
    const struct th_cell *cell = layout->cells[column->id];
    if (cell && cell->kind == CELL_TEXT && cell->text &&
        (column->has_symbols || (column->abridge && !column->is_code)))
        script_symbol_cell(script, cell);
    else
        script_cell(script, NULL, cell, &layout->common[column->id]);
}

static void put_row(struct script *script, const struct layout *layout, size_t index) {
    static const char *const kinds[] = {
        [ROW_TOTAL] = "total", [ROW_TITLE] = "title", [ROW_PART] = "part"};
    const struct th_row *row = &layout->table->rows.at[index];
    size_t count = layout->table->columns.count;
    th_table_cells(layout->table, index, layout->cells);
    while (count > 0 && !layout->cells[layout->order[count - 1]->id])
        count--;
    script_open(script, NULL, '{');
    script_open(script, "cells", '[');
    for (const struct th_column **column = layout->order; column < layout->order + count; column++)
        put_cell(script, layout, *column);
    script_close(script, ']');
    script_number(script, "depth", row->depth ? th_whole(row->depth) : NO_NUMBER);
    script_text(script, "kind", kinds[row->kind]);
    script_flag(script, "isOpen", row->is_open);
    script_flag(script, "isPinned", row->is_pinned);
    script_text(script, "remark", row->remark);
    if (row->chart.kind)
        chart_put(script, "opens", row->chart);
    script_close(script, '}');
}

static void put_laid_out(struct script *script, const struct layout *layout) {
    static const char *const kinds[] = {
        [FORM_TABLE] = "table", [FORM_TILES] = "tiles", [FORM_FACTS] = "facts"};
    const struct th_table *table = layout->table;
    script_open(script, NULL, '{');
    script_text(script, "kind", kinds[table->form]);
    script_text(script, "name", table->name ?: "");
    script_open(script, "columns", '[');
    for (size_t i = 0; i < table->columns.count; i++)
        put_column(script, layout, layout->order[i]);
    script_close(script, ']');
    script_open(script, "rows", '[');
    for (size_t i = 0; i < table->rows.count; i++)
        put_row(script, layout, i);
    script_close(script, ']');
    script_close(script, '}');
}

static void put_table(struct script *script, const struct th_table *table) {
    size_t count = table->columns.count;
    if (table->cells.count == 0)
        return;
    struct th_arena scratch = {0};
    struct layout layout = {table, th_arena_take(&scratch, count * sizeof(void *)),
                            th_arena_take(&scratch, count * sizeof *layout.common),
                            th_arena_take(&scratch, count * sizeof *layout.has_numbers),
                            th_arena_take(&scratch, count * sizeof(void *))};
    if (layout.order && layout.common && layout.has_numbers && layout.cells) {
        lay_out(&layout);
        put_laid_out(script, &layout);
    }
    th_arena_free(&scratch);
}

/* ---- Views ---- */

static void put_paragraph(struct script *script, const char *kind, const char *label,
                          const char *text) {
    script_open(script, NULL, '{');
    script_text(script, "kind", kind);
    script_text(script, "label", label);
    script_text(script, "text", text);
    script_close(script, '}');
}

/* These labels of notes are kinds of paragraph. */
static bool is_banner(const char *label) {
    return th_same_text(label, "warning") || th_same_text(label, "passed") ||
           th_same_text(label, "failed");
}

static void put_block(struct script *script, const struct th_block *block) {
    if (block->kind == BLOCK_HEADING)
        put_paragraph(script, "heading", NULL, block->text);
    else if (block->kind == BLOCK_NOTE && is_banner(block->label))
        put_paragraph(script, block->label, NULL, block->text);
    else if (block->kind == BLOCK_NOTE)
        put_paragraph(script, "remark", block->label, block->text);
    else if (block->kind == BLOCK_TABLE)
        put_table(script, block->table);
    else if (block->kind == BLOCK_CHART)
        chart_put(script, NULL, block->chart);
}

/* What a view's title says after the tool's name, or else `otherwise`. */
static const char *title_of(const struct th_view *view, const char *otherwise) {
    FOR_EACH (block, view->blocks) {
        const char *colon = block->kind == BLOCK_TITLE ? strchr(block->text, ':') : NULL;
        if (colon && colon[1])
            return colon + 1 + strspn(colon + 1, " ");
    }
    return otherwise;
}

static void start_section(struct script *script, const char *title) {
    script_open(script, NULL, '{');
    script_text(script, "title", title);
    script_open(script, "blocks", '[');
}

static void end_section(struct script *script, const char *mark_meaning) {
    script_close(script, ']');
    script_end_section(script, mark_meaning);
    script_close(script, '}');
}

/* `profile` is the one that its charts are of, or NULL. */
static int put_view(struct script *script, struct th_view *view, const char *label,
                    const char *title, const struct th_profile *profile) {
    const char *mark = th_format(&view->arena, "%s%s%s", view->mark_meaning ?: PLAIN_MARK_MEANING,
                                 view->mark_remedy ? "; " : "", view->mark_remedy ?: "");
    script_open(script, NULL, '{');
    script_text(script, "label", label);
    script_text(script, "title", title);
    script->profile = profile;
    int status = profile ? code_put(script, "code", profile) : 0;
    script_open(script, "sections", '[');
    start_section(script, "");
    FOR_EACH (block, view->blocks) {
        if (block->kind == BLOCK_SECTION) {
            end_section(script, mark);
            start_section(script, block->text);
        }
        put_block(script, block);
    }
    end_section(script, mark);
    script_close(script, ']');
    script_close(script, '}');
    return status;
}

/* ---- The whole ---- */

/* A page is read away from the terminal that it was made in, so it says where it is from. */
static void view_origin(struct th_view *view, const struct th_result *result, const char *name) {
    const struct th_machine *machine = result->machine ?: &(struct th_machine){0};
    struct th_table *table = th_with_form(th_view_table(view, IN_PAGE, "Origin"), FORM_FACTS);
    th_table_row(table, ROW(IN_PAGE));
    th_put(table, COLUMN("result", IN_PAGE), th_text_cell(name));
    th_put(table, COLUMN("host", IN_PAGE), th_text_cell(machine->host));
    th_put(table, COLUMN("cpu", IN_PAGE), th_text_cell(machine->cpu));
    th_put(table, COLUMN("cpus", IN_PAGE), th_amount_cell(machine->cpus, NULL));
    th_put(table, COLUMN("kernel", IN_PAGE), th_text_cell(machine->kernel));
    th_put(table, COLUMN("architecture", IN_PAGE), th_text_cell(machine->architecture));
    th_put(table, COLUMN("cache model", IN_PAGE),
           th_text_cell(result->cache_model ? result->cache_model->geometry : NULL));
    th_put(table, COLUMN("tallyho", IN_PAGE), th_text_cell(result->version));
    if (result->signal)
        th_view_note(view, IN_PAGE, "warning", "The command failed: killed by %s", result->signal);
    else if (th_whole_of(result->exit_status) != 0)
        th_view_note(view, IN_PAGE, "warning", "The command failed: exit status %" PRIu64,
                     th_whole_of(result->exit_status));
    if (result->interrupted)
        th_view_note(view, IN_PAGE, "warning", "The runs were interrupted.");
}

static int put_result(struct script *script, const char *label, const struct th_result *result,
                      const char *name) {
    struct th_view view = {.medium = IN_PAGE};
    view_origin(&view, result, name);
    struct th_report_options options = {.view_profile = th_view_why};
    int status = th_view_result(&view, result, &options)
                     ?: put_view(script, &view, label, title_of(&view, name), result->profile);
    th_view_close(&view);
    return status;
}

static int put_diff(struct script *script, const struct th_diff *diff) {
    struct th_view view = {.medium = IN_PAGE};
    int status = th_view_diff(&view, diff, (struct th_diff_style){0})
                     ?: put_view(script, &view, "Differences", NULL, NULL);
    th_view_close(&view);
    return status;
}

int page_save(const struct th_result *result, const struct th_result *new, const char *const *names,
              const struct th_diff *diff, const char *path) {
    static const char contents_mark[] = "{{contents}}";
    const char *mark = strstr(page_template, contents_mark);
    char *bytes;
    size_t length;
    struct script script = {.stream = th_memory_stream(&bytes, &length)};
    if (!script.stream)
        return FAIL_MEMORY();
    fwrite(page_template, 1, (size_t)(mark - page_template), script.stream);
    script_open(&script, NULL, '{');
    script_open(&script, "names", '[');
    for (size_t i = 0; i < (new ? 2 : 1); i++)
        script_text(&script, NULL, names[i]);
    script_close(&script, ']');
    script_open(&script, "views", '[');
    int status = new ? put_diff(&script, diff) : 0;
    status = status ?: put_result(&script, new ? "Old" : "Result", result, names[0]);
    if (new)
        status = status ?: put_result(&script, "New", new, names[1]);
    script_close(&script, ']');
    script_close(&script, '}');
    fputs(mark + strlen(contents_mark), script.stream);
    fclose(script.stream);
    status = status ?: th_shortage_check();
    /* A browser holds the contents as one string, and V8's longest is just under 512 MiB. */
    if (status == 0 && length > (size_t)500 << 20)
        status = FAIL(EFBIG, "the page would be over 500 MiB, which a browser cannot open; "
                             "measure with a larger `--period` or interval");
    status = status ?: th_output_save(path, bytes, length);
    free(bytes);
    return status;
}
