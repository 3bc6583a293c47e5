#include "results/benchmarks/cells.h"

#include "results/document.h"

#include <math.h>
#include <string.h>

void th_comparison_columns(struct th_table *table) {
    th_table_column(table, ALIGN_RIGHT, "ratio", "");
    th_table_column(table, ALIGN_RIGHT, "interval", "");
    th_table_column(table, ALIGN_RIGHT, "confidence", "");
    th_table_column(table, ALIGN_LEFT, "verdict", "");
}

struct th_number_text th_ratio_text(const json_t *ratio) {
    if (!json_is_number(ratio))
        return (struct th_number_text){"inf"};
    json_auto_t *real = json_real(json_number_value(ratio));
    return th_number_text(real, "");
}

void th_comparison_cells(struct th_table *table, const json_t *comparison) {
    const json_t *low = json_object_get(comparison, "low");
    const json_t *high = json_object_get(comparison, "high");
    const json_t *confidence = json_object_get(comparison, "confidence");
    th_table_cell(table, "%s", th_ratio_text(json_object_get(comparison, "ratio")).text);
    if (low && high && !json_equal(low, high))
        th_table_cell(table, "%s to %s", th_ratio_text(low).text, th_ratio_text(high).text);
    else
        th_table_cell(table, "%s", "");
    if (confidence) /* rounded down, so that it never claims 100% */
        th_table_cell(table, "%.1f%%",
                      floor(1000 * MIN(json_number_value(confidence), 0.9999)) / 10);
    else
        th_table_cell(table, "%s", th_json_get_text(comparison, "method"));
    th_table_cell(table, "%s", th_json_get_text(comparison, "verdict"));
}

static bool continues_character(char byte) {
    return (byte & 0xc0) == 0x80;
}

struct th_number_text th_brief_name(const char *name) {
    enum { HEAD = 17, TAIL = 24, WHOLE = HEAD + 3 + TAIL };
    struct th_number_text brief;
    size_t length = strlen(name), head = HEAD, tail = length - TAIL;
    if (length <= WHOLE) {
        memcpy(brief.text, name, length + 1);
        return brief;
    }
    while (head > 0 && continues_character(name[head]))
        head--;
    while (continues_character(name[tail]))
        tail++;
    snprintf(brief.text, sizeof brief.text, "%.*s...%s", (int)head, name, name + tail);
    return brief;
}
