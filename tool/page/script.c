#include "script.h"

#include "base/text.h"
#include "profile/names.h"
#include "result/json_write.h"

#include <assert.h>
#include <inttypes.h>
#include <string.h>

#define LARGEST_EXACT ((uint64_t)1 << 53)

/* ---- Values ---- */

static void start_value(struct script *script, const char *key) {
    if (script->needs_comma)
        putc_unlocked(',', script->stream);
    script->needs_comma = true;
    if (!key)
        return;
    th_json_put_text(key, script->stream);
    putc_unlocked(':', script->stream);
}

void script_open(struct script *script, const char *key, char bracket) {
    start_value(script, key);
    putc_unlocked(bracket, script->stream);
    script->needs_comma = false;
}

void script_close(struct script *script, char bracket) {
    putc_unlocked(bracket, script->stream);
    script->needs_comma = true;
}

void script_text(struct script *script, const char *key, const char *text) {
    if (key && !text)
        return;
    start_value(script, key);
    putc_unlocked('"', script->stream);
    for (char letter[LONGEST_SPELLING]; text && *text;) {
        const char *end = th_copy_visible(letter, &text);
        for (const char *at = letter; at < end; at++) {
            if (*at == '"' || *at == '\\')
                putc_unlocked('\\', script->stream);
            if (*at ==
                '<') /* only that can end the element, or open a comment that hides its end */
                fputs_unlocked("\\u003c", script->stream);
            else
                putc_unlocked(*at, script->stream);
        }
    }
    putc_unlocked('"', script->stream);
}

void script_texts(struct script *script, const char *key, struct th_texts texts) {
    script_open(script, key, '[');
    FOR_EACH (text, texts)
        script_text(script, NULL, *text);
    script_close(script, ']');
}

/* A small real is only sorted by, plotted, or shown to four digits. */
void script_number(struct script *script, const char *key, struct th_number number) {
    if (key && !th_is_present(number))
        return;
    start_value(script, key);
    if (number.kind == NUMBER_REAL)
        fprintf(script->stream, "%.*g", fabs(number.real) < 1e3 ? 7 : 17, number.real);
    else if (th_whole_of(number) > LARGEST_EXACT)
        fprintf(script->stream, "\"%" PRIu64 "\"", number.whole);
    else
        th_json_put_number(number, script->stream);
}

void script_numbers(struct script *script, const char *key, struct th_numbers numbers) {
    script_open(script, key, '[');
    FOR_EACH (number, numbers)
        script_number(script, NULL, *number);
    script_close(script, ']');
}

void script_whole(struct script *script, const char *key, uint64_t whole) {
    script_number(script, key, th_whole(whole));
}

void script_three(struct script *script, uint64_t first, uint64_t second, uint64_t third) {
    struct th_number three[] = {th_whole(first), th_whole(second), th_whole(third)};
    script_numbers(script, NULL, (struct th_numbers){three, .count = LENGTH(three)});
}

void script_flag(struct script *script, const char *key, bool is_set) {
    if (!is_set)
        return;
    start_value(script, key);
    fputs_unlocked("true", script->stream);
}

/* ---- Looks ---- */

/* All of a cell but its text and its value. Many cells have the same, so each is written once. */
union look {
    struct th_key key;
    struct {
        uint32_t footnote, unit; /* from 1, or 0 for none */
        uint8_t kind, tone;
        uint8_t source; /* ORIGIN_NONE if the cell need not say it */
        bool under_translation, is_scaled;
        uint8_t coverage_percent;
    };
};
static_assert(sizeof(union look) == sizeof(struct th_key), "a look is its own key");

static uint32_t number_of(struct th_text_index *index, const char *text) {
    return text ? th_text_index_enter(index, text) + 1 : 0;
}

void script_footnote(struct script *script, const char *key, const char *note) {
    if (note)
        script_whole(script, key, number_of(&script->footnotes, note));
}

static uint32_t look_of(struct script *script, const struct th_cell *cell,
                        const struct th_cell *common) {
    union look look = {.key = {0}};
    look.kind = cell->kind;
    look.tone = cell->tone;
    look.footnote = number_of(&script->footnotes, cell->note == common->note ? NULL : cell->note);
    look.unit = number_of(&script->units, cell->kind == CELL_AMOUNT ? cell->unit : NULL);
    bool is_labelled = common->kind != CELL_EMPTY && th_is_known(cell->value);
    if (is_labelled &&
        (cell->source != common->source || cell->under_translation != common->under_translation)) {
        look.source = cell->source;
        look.under_translation = cell->under_translation;
    }
    look.is_scaled = cell->is_scaled && (is_labelled || cell->kind == CELL_SOURCE);
    look.coverage_percent = look.is_scaled ? (uint8_t)th_coverage_percent(cell) : 0;
    script->looks.row_bytes = sizeof look;
    return th_rows_enter(&script->looks, look.key);
}

static void put_look(struct script *script, const union look *look) {
    static const char *const kinds[] = {
        [CELL_TEXT] = "text",     [CELL_AMOUNT] = "amount",  [CELL_SHARE] = "share",
        [CELL_SOURCE] = "source", [CELL_HISTOGRAM] = "bars", [CELL_COURSE] = "bars"};
    static const char *const tones[] = {[TONE_BETTER] = "better", [TONE_WORSE] = "worse"};
    struct th_cell origin = {.source = look->source, .under_translation = look->under_translation};
    char scaling[32];
    snprintf(scaling, sizeof scaling, "scaled from %d%%", look->coverage_percent);
    script_open(script, NULL, '{');
    script_text(script, "kind", kinds[look->kind]);
    script_text(script, "tone", tones[look->tone]);
    script_text(script, "unit", look->unit ? script->units.at[look->unit - 1] : NULL);
    script_text(script, "source", look->source ? th_source_text(&origin).text : NULL);
    script_text(script, "scaling", look->is_scaled ? scaling : NULL);
    script_number(script, "footnote", look->footnote ? th_whole(look->footnote) : NO_NUMBER);
    script_close(script, '}');
}

void script_end_section(struct script *script, const char *mark_meaning) {
    script_open(script, "looks", '[');
    for (uint32_t i = 0; i < script->looks.count; i++)
        put_look(script, th_row(&script->looks, i));
    script_close(script, ']');
    script_texts(script, "footnotes",
                 (struct th_texts){script->footnotes.at, .count = script->footnotes.count});
    script_text(script, "mark", script->has_mark ? mark_meaning : NULL);
    th_rows_free(&script->looks);
    th_text_index_free(&script->footnotes);
    th_text_index_free(&script->units);
    *script = (struct script){script->stream, script->profile, .needs_comma = script->needs_comma};
}

/* ---- Cells ---- */

/* As in the terminal, but that the page has room for every digit, and is not bound to ASCII. */
static struct th_label amount_label(const struct th_cell *cell) {
    bool is_share = cell->kind == CELL_SHARE;
    struct th_number value = is_share ? th_real(100 * th_real_of(cell->value)) : cell->value;
    struct th_amount amount = th_amount_of(value, is_share ? "%" : cell->unit, false);
    bool is_percent = strcmp(amount.unit, "%") == 0;
    if (!th_is_known(cell->value))
        return (struct th_label){"–"};
    if (is_percent && th_real_of(value) > 0 && strcmp(amount.digits, "0.0") == 0)
        return (struct th_label){"<0.1%"};
    struct th_label label;
    char *end = stpcpy(stpcpy(label.text, amount.digits), *amount.unit && !is_percent ? " " : "");
    stpcpy(end, strcmp(amount.unit, "us") == 0 ? "µs" : amount.unit);
    return label;
}

static struct th_label label_of(const struct th_cell *cell) {
    if (cell->kind == CELL_AMOUNT || cell->kind == CELL_SHARE)
        return amount_label(cell);
    return cell->kind == CELL_SOURCE ? th_source_text(cell)
                                     : th_plot_text(cell, MAX_HISTOGRAM_BINS, true);
}

void script_cell(struct script *script, const char *key, const struct th_cell *cell,
                 const struct th_cell *common) {
    if (!cell) {
        script_whole(script, key, 0);
        return;
    }
    script->has_mark |= cell->under_translation;
    bool is_text = cell->kind == CELL_TEXT;
    if (is_text && !th_is_present(cell->value) && !cell->note && !cell->tone) {
        script_text(script, key, cell->text ?: "");
        return;
    }
    script_open(script, key, '[');
    script_text(script, NULL, is_text ? cell->text : label_of(cell).text);
    script_number(script, NULL, cell->value);
    script_whole(script, NULL, look_of(script, cell, common));
    script_close(script, ']');
}

/* A mark would be taken for the name's arguments, so it is set aside. */
struct th_label script_short_symbol(const char *name) {
    enum { LONGEST_SYMBOL = 100 };
    size_t length = th_name_length(name);
    struct th_short_name brief;
    snprintf(brief.text, sizeof brief.text, "%.*s", (int)MIN(length, sizeof brief.text - 1), name);
    brief = th_name_within(th_short_name(brief.text).text, LONGEST_SYMBOL);
    struct th_label label = th_shortened(brief.text, LONGEST_SYMBOL);
    size_t used = strlen(label.text);
    snprintf(label.text + used, sizeof label.text - used, "%s", name + length);
    return label;
}

void script_symbol_cell(struct script *script, const struct th_cell *cell) {
    static const struct th_cell no_source;
    struct th_label brief = script_short_symbol(cell->text);
    if (strcmp(brief.text, cell->text) == 0) {
        script_cell(script, NULL, cell, &no_source);
        return;
    }
    script_open(script, NULL, '[');
    script_text(script, NULL, brief.text);
    script_number(script, NULL, NULL_NUMBER);
    script_whole(script, NULL, look_of(script, cell, &no_source));
    script_text(script, NULL, cell->text);
    script_close(script, ']');
}
