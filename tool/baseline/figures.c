#include "baseline/figures.h"

#include "base/text.h"

#include <ctype.h>
#include <inttypes.h>
#include <string.h>

enum { ROW_WIDTH = 100 };

/* ---- Writing ---- */

/* As %20, what an editor might change, or what would end the text. A row's last text may have
 * spaces within it. */
static int put_text(const char *text, bool is_last, FILE *stream) {
    int width = fprintf(stream, " ");
    for (const char *at = text; *at;) {
        size_t length = th_utf8_length(at);
        bool is_inner = is_last && at > text && at[1];
        if (length == 0 || *at == '%' || iscntrl((unsigned char)*at) || (*at == ' ' && !is_inner))
            width += fprintf(stream, "%%%02x", (unsigned char)*at);
        else
            width += fprintf(stream, "%.*s", (int)length, at);
        at += length ?: 1;
    }
    return width;
}

static void put_row(const char *key, const char *text, FILE *stream) {
    fprintf(stream, "\n%s", key);
    put_text(text, true, stream);
}

static void put_values(const struct th_summary *summary, const char *key, const uint64_t *values,
                       FILE *stream) {
    fprintf(stream, "\n%s", key);
    for (uint32_t i = 0; i < summary->events.count; i++)
        fprintf(stream, " %" PRIu64, values[i]);
}

static void put_setup(const struct th_result *setup, FILE *stream) {
    const struct th_repeatable *machine = setup->repeatable;
    fprintf(stream, "\nmachine %s %" PRIu64 " %s", machine->cpu, th_whole_of(machine->version),
            machine->date ?: "-");
    FOR_EACH (part, machine->fixed)
        put_text(*part, false, stream);
    if (setup->cache_model)
        put_row("model", setup->cache_model->geometry, stream);
    FOR_EACH (setting, setup->settings) {
        put_row("setting", setting->name, stream);
        fputs(" =", stream);
        if (*setting->value)
            put_text(setting->value, true, stream);
    }
    FOR_EACH (module, setup->modules) {
        fprintf(stream, "\nlibrary %s", module->build_id ?: "-");
        put_text(module->path, true, stream);
    }
}

static void put_lines(const struct th_summary *summary, struct th_summary_lines lines,
                      FILE *stream) {
    int width = 0;
    FOR_EACH (line, lines) {
        bool is_first = line == lines.at || line[-1].inlined != line->inlined;
        if (is_first && line->inlined)
            put_row("    inlined", line->inlined, stream);
        if (is_first || line[-1].file != line->file || width > ROW_WIDTH - 20) {
            width = fprintf(stream, "\n    %slines", line->inlined ? "  " : "");
            width += put_text(line->file, false, stream);
        }
        width += fprintf(stream, " %" PRIu32, line->number);
        for (uint32_t i = 0; i < summary->events.count; i++)
            width += fprintf(stream, "%c%" PRIu64, i == 0 ? '=' : ',', line->values[i]);
        if (line->checksum)
            width += fprintf(stream, "~%04" PRIx32, line->checksum);
    }
}

void th_figures_put(const struct th_summary *summary, FILE *stream) {
    fputs("run", stream);
    put_text(summary->run, true, stream);
    fputs("\nevents", stream);
    FOR_EACH (event, summary->events)
        put_text(*event, false, stream);
    put_values(summary, "total", summary->totals, stream);
    put_values(summary, "unlisted", summary->unlisted, stream);
    FOR_EACH (place, summary->places)
        put_row("gated", *place, stream);
    put_setup(&summary->setup, stream);
    FOR_EACH (function, summary->functions) {
        if (function == summary->functions.at || function[-1].module != function->module)
            put_row("module", function->module, stream);
        put_values(summary, "  function", function->values, stream);
        fprintf(stream, " %" PRIu64 "x", function->calls);
        put_text(function->name, true, stream);
        put_lines(summary, function->lines, stream);
    }
    fputc('\n', stream);
}

/* ---- Reading ---- */

/* "" at the end of the row. */
static char *next_word(char **row) {
    char *word = *row, *end = word + strcspn(word, " \t");
    *row = end + strspn(end, " \t");
    *end = '\0';
    return word;
}

static const char *text_of(const struct th_figures_reader *reader, char *text) {
    char *to = text;
    for (const char *at = text; *at; at++) {
        bool is_escape =
            *at == '%' && isxdigit((unsigned char)at[1]) && isxdigit((unsigned char)at[2]);
        *to++ = (char)(is_escape ? strtol((char[]){at[1], at[2], '\0'}, NULL, 16) : *at);
        at += is_escape ? 2 : 0;
    }
    *to = '\0';
    return th_text(reader->arena, text);
}

/* A word that is "-" if there is none. */
static const char *optional_word(const struct th_figures_reader *reader, char **row) {
    char *word = next_word(row);
    return strcmp(word, "-") == 0 ? NULL : text_of(reader, word);
}

static bool read_number(char **text, uint64_t *number) {
    if (!isdigit((unsigned char)**text))
        return false;
    *number = strtoull(*text, text, 10);
    return *number < INT64_MAX;
}

/* NULL unless there is one for each event. */
static uint64_t *read_values(const struct th_figures_reader *reader, char **text) {
    uint32_t count = reader->summary->events.count;
    uint64_t *values = count > 0 ? th_arena_take(reader->arena, count * sizeof *values) : NULL;
    for (uint32_t i = 0; values && i < count; i++) {
        if (!read_number(text, &values[i]))
            return NULL;
        *text += strspn(*text, ", \t");
    }
    return values;
}

static bool read_machine(const struct th_figures_reader *reader, char *row) {
    struct th_repeatable *machine = TH_NEW(reader->arena, reader->summary->setup.repeatable);
    uint64_t version = 0;
    machine->cpu = text_of(reader, next_word(&row));
    bool has_version = th_parse_number(next_word(&row), &version);
    machine->version = th_whole(version);
    machine->date = optional_word(reader, &row);
    while (*row)
        TH_APPEND(reader->arena, machine->fixed, text_of(reader, next_word(&row)));
    return has_version;
}

static bool read_setting(const struct th_figures_reader *reader, char *row) {
    char *value = strchr(row, '=');
    if (!value)
        return false;
    *value++ = '\0';
    TH_APPEND(reader->arena, reader->summary->setup.settings,
              {text_of(reader, th_trim(row)), .value = text_of(reader, th_trim(value))});
    return true;
}

static bool read_library(const struct th_figures_reader *reader, char *row) {
    const char *build_id = optional_word(reader, &row);
    TH_APPEND(reader->arena, reader->summary->setup.modules,
              {text_of(reader, row), .build_id = build_id});
    return *row;
}

/* They are in order, and so none is there twice. */
static bool read_function(struct th_figures_reader *reader, char *row) {
    struct th_summary_functions *all = &reader->summary->functions;
    struct th_summary_function function = {.module = reader->module,
                                           .values = read_values(reader, &row)};
    if (!function.module || !function.values || !read_number(&row, &function.calls) ||
        strcmp(next_word(&row), "x") != 0 || !*row)
        return false;
    function.name = text_of(reader, row);
    const struct th_summary_function *last = all->count > 0 ? &all->at[all->count - 1] : NULL;
    if (last && (strcmp(last->module, function.module) ?: strcmp(last->name, function.name)) >= 0)
        return false;
    TH_APPEND(reader->arena, *all, function);
    reader->inlined = NULL;
    return true;
}

static bool read_lines(const struct th_figures_reader *reader, char *row) {
    struct th_summary_functions all = reader->summary->functions;
    const char *file = text_of(reader, next_word(&row));
    while (*row && all.count > 0) {
        struct th_summary_line line = {reader->inlined, .file = file};
        char *word = next_word(&row);
        uint64_t number;
        if (!read_number(&word, &number) || *word++ != '=' ||
            !(line.values = read_values(reader, &word)))
            return false;
        line.number = (uint32_t)number;
        line.checksum = *word == '~' ? (uint32_t)strtoul(word + 1, &word, 16) : 0;
        if (*word)
            return false;
        TH_APPEND(reader->arena, all.at[all.count - 1].lines, line);
    }
    return all.count > 0;
}

static bool read_events(const struct th_figures_reader *reader, char *row) {
    struct th_texts *events = &reader->summary->events;
    bool is_first = events->count == 0;
    while (is_first && *row && events->count < MAX_EVENTS)
        TH_APPEND(reader->arena, *events, text_of(reader, next_word(&row)));
    return is_first && !*row;
}

bool th_figures_read_row(struct th_figures_reader *reader, char *row) {
    struct th_summary *summary = reader->summary;
    const char *key = next_word(&row);
    if (strcmp(key, "lines") == 0)
        return read_lines(reader, row);
    if (strcmp(key, "function") == 0)
        return read_function(reader, row);
    if (strcmp(key, "events") == 0)
        return read_events(reader, row);
    if (strcmp(key, "machine") == 0)
        return read_machine(reader, row);
    if (strcmp(key, "setting") == 0)
        return read_setting(reader, row);
    if (strcmp(key, "library") == 0)
        return read_library(reader, row);
    if (strcmp(key, "total") == 0)
        return !summary->totals && (summary->totals = read_values(reader, &row)) && !*row;
    if (strcmp(key, "unlisted") == 0)
        return (summary->unlisted = read_values(reader, &row)) && !*row;
    const char *text = text_of(reader, row);
    if (strcmp(key, "inlined") == 0)
        reader->inlined = text;
    else if (strcmp(key, "module") == 0)
        reader->module = text;
    else if (strcmp(key, "run") == 0)
        summary->run = text;
    else if (strcmp(key, "gated") == 0)
        TH_APPEND(reader->arena, summary->places, text);
    else if (strcmp(key, "model") == 0)
        TH_NEW(reader->arena, summary->setup.cache_model)->geometry = text;
    else
        return false;
    return *text;
}

bool th_figures_are_whole(const struct th_summary *summary) {
    return summary->run && summary->totals && summary->unlisted && summary->setup.repeatable &&
           summary->functions.count > 0;
}
