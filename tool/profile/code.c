#include "profile/code.h"

#include "base/error.h"
#include "profile/source_file.h"
#include "report/profile/annotation.h"
#include "report/profile/choose_function.h"
#include "result/document.h"

#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

enum {
    LINES_AROUND = 4,
    WIDEST_GAP = 16,        /* excerpts no further apart than this are joined */
    ROW_BYTES = 8,          /* what a line or instruction costs besides its text */
    LONGEST_CODE = 1 << 20, /* of a function with more bytes, only sampled instructions are kept */
};

struct copier {
    struct th_tally *tally;
    struct th_profile_data data;
    uint32_t *order;      /* the tally's row for each function of the section */
    struct th_rows files; /* those opened so far */
    size_t used_bytes;
    bool has_failed; /* for want of memory */
};

struct opened_file {
    struct th_key key;
    struct th_source_file file;
};

PRINTF(2) static void add_note(json_t *function, const char *format, ...) {
    char text[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    th_json_append(function, "notes", th_json_text(text));
}

static void add_key(struct copier *copier, struct th_rows *keys, uint64_t high, uint64_t low) {
    copier->has_failed |= th_rows_enter(keys, (struct th_key){high, low}) == NO_ROW;
}

/* After this they are only an array. */
static const struct th_key *sort_keys(struct th_rows *keys) {
    if (keys->count > 0)
        qsort(keys->bytes, keys->count, sizeof(struct th_key), th_compare_keys);
    return (const void *)keys->bytes;
}

static const struct th_source_file *open_file(struct copier *copier, uint32_t file) {
    uint32_t known = copier->files.count;
    uint32_t index = th_rows_enter(&copier->files, (struct th_key){file, 0});
    copier->has_failed |= index == NO_ROW;
    struct opened_file *opened = index == NO_ROW ? NULL : th_row(&copier->files, index);
    if (opened && index == known)
        th_source_file_open(&opened->file, th_string_at(&copier->tally->files, file));
    return opened ? &opened->file : NULL;
}

static void add_excerpt(struct copier *copier, json_t *function, const struct th_source_file *file,
                        struct th_key first, uint64_t last) {
    uint32_t line = (uint32_t)(first.low - MIN(first.low - 1, LINES_AROUND));
    json_t *text = json_array();
    for (uint32_t i = line; i <= MIN(last + LINES_AROUND, file->line_count); i++) {
        json_t *copy = th_source_file_line(file, i);
        copier->used_bytes += json_string_length(copy) + ROW_BYTES;
        copier->has_failed |= json_array_append_new(text, copy) != 0;
    }
    json_t *excerpt = json_pack("{s:I, s:I, s:o}", "file_index", (json_int_t)first.high, "line",
                                (json_int_t)line, "text", text);
    copier->has_failed |= !th_json_append(function, "source", excerpt);
}

/* `lines` are of one file, in order. */
static void add_file(struct copier *copier, const struct th_function_row *function,
                     const struct th_key *lines, size_t count) {
    const char *path = th_string_at(&copier->tally->files, (uint32_t)lines->high);
    const struct th_source_file *file = open_file(copier, (uint32_t)lines->high);
    struct stat module;
    if (!file)
        return;
    if (file->obstacle) {
        add_note(function->json, "cannot read \"%.800s\": %s", path, file->obstacle);
        return;
    }
    if (stat(copier->data.modules[function->module].path, &module) == 0 &&
        file->changed > module.st_mtime)
        add_note(function->json, "\"%.600s\" is newer than %.255s, so its lines may not match",
                 path, function->module_name);
    else if (lines[count - 1].low > file->line_count)
        add_note(function->json, "\"%.600s\" is too short to be what %.255s was built from", path,
                 function->module_name);
    for (size_t first = 0, last = 0; first < count && lines[first].low <= file->line_count;
         first = ++last) {
        while (last + 1 < count &&
               lines[last + 1].low - lines[last].low <= 2 * LINES_AROUND + WIDEST_GAP)
            last++;
        add_excerpt(copier, function->json, file, lines[first], lines[last].low);
    }
}

static void add_source(struct copier *copier, const struct th_function_row *function) {
    const struct th_line_row *lines = copier->data.lines;
    struct th_rows keys = ROWS_OF(struct th_key);
    if (function->file != NO_ROW && function->line > 0)
        add_key(copier, &keys, function->file, function->line);
    for (uint32_t i = function->first_line; i != NO_ROW; i = lines[i].next)
        for (uint32_t at = i; at != NO_ROW && th_tracks_any(lines[i].samples);
             at = lines[at].caller)
            if (lines[at].file != NO_ROW && lines[at].line > 0)
                add_key(copier, &keys, lines[at].file, lines[at].line);
    if (keys.count == 0)
        add_note(function->json,
                 "%.255s has no line information for this function; build it with -g, or install "
                 "its debug symbols",
                 function->module_name);
    const struct th_key *wanted = sort_keys(&keys);
    for (size_t first = 0, end = 0; first < keys.count; first = end) {
        while (end < keys.count && wanted[end].high == wanted[first].high)
            end++;
        add_file(copier, function, wanted + first, end - first);
    }
    th_rows_free(&keys);
}

/* Returns the instruction's length, or 0. */
static size_t add_instruction(struct copier *copier, json_t *assembly, struct th_place start,
                              uint64_t offset) {
    char text[256];
    struct th_place place = {start.module, start.address + offset};
    size_t length = th_disassemble(copier->tally->profile->modules, place, text, sizeof text);
    if (length == 0)
        return 0;
    json_t *row =
        json_pack("{s:o, s:o}", "offset", th_json_number(offset), "text", th_json_text(text));
    copier->has_failed |= json_array_append_new(assembly, row) != 0;
    copier->used_bytes += strlen(text) + ROW_BYTES;
    return length;
}

/* Decodes the first `bytes` of the function, and any sampled instruction beyond them. A sample is
 * certain to be at the start of an instruction, so data in the code cannot put it out of step. */
static void add_assembly(struct copier *copier, uint32_t index, uint64_t bytes) {
    const struct th_profile_data *data = &copier->data;
    const struct th_function_row *function = &data->functions[index];
    const struct th_function_sums *sums = th_row(&copier->tally->functions, copier->order[index]);
    struct th_rows keys = ROWS_OF(struct th_key);
    for (uint32_t i = function->first_address; i != NO_ROW; i = data->addresses[i].next)
        if (data->addresses[i].is_known && th_tracks_any(data->addresses[i].samples))
            add_key(copier, &keys, 0, data->addresses[i].address - function->address);
    const struct th_key *sampled = sort_keys(&keys);
    json_t *assembly = json_array();
    for (uint64_t offset = 0, next = 0; offset != UINT64_MAX;) {
        bool is_sampled = next < keys.count && sampled[next].low == offset;
        size_t length = is_sampled || offset < bytes
                            ? add_instruction(copier, assembly, sums->start, offset)
                            : 0;
        next += is_sampled;
        uint64_t certain = next < keys.count ? sampled[next].low : UINT64_MAX;
        offset = length > 0 ? MIN(offset + length, certain) : certain;
    }
    if (json_array_size(assembly) == 0)
        add_note(function->json, "the code in %.255s could not be disassembled",
                 function->module_name);
    copier->has_failed |= json_object_set_new(function->json, "assembly", assembly) != 0;
    th_rows_free(&keys);
}

static uint64_t bytes_of(const struct copier *copier, uint32_t index) {
    const struct th_function_sums *sums = th_row(&copier->tally->functions, copier->order[index]);
    return sums->symbol.bytes;
}

static bool lacks_code(const struct th_function_row *function) {
    return th_tracks_any(function->samples) && !json_object_get(function->json, "assembly");
}

static void add_function(struct copier *copier, uint32_t index) {
    if (!lacks_code(&copier->data.functions[index]))
        return;
    uint64_t bytes = bytes_of(copier, index);
    add_source(copier, &copier->data.functions[index]);
    add_assembly(copier, index, bytes <= LONGEST_CODE ? bytes : 0);
    if (bytes > LONGEST_CODE)
        add_note(copier->data.functions[index].json,
                 "the function is larger than 1 MiB, so only its sampled instructions were kept");
}

static void add_functions(struct copier *copier, const struct th_profile_view *view,
                          bool is_saved) {
    const struct th_profile_data *data = &copier->data;
    for (uint32_t i = 0; is_saved && i < data->function_count; i++)
        if (copier->used_bytes < (size_t)CODE_BUDGET_MIB << 20)
            add_function(copier, i);
    uint32_t chosen;
    if (view->annotate && th_choose_function(data, view->annotate, &chosen) == 0)
        add_function(copier, chosen);
    if (is_saved || view->by != BY_ADDRESS)
        return;
    for (uint32_t i = 0; i < MIN(data->address_count, th_view_rows(view)); i++)
        if (lacks_code(&data->functions[th_function_of(data, i)]))
            add_assembly(copier, th_function_of(data, i), 0);
}

int th_code_add(json_t *section, struct th_tally *tally, const struct th_profile_view *view,
                bool is_saved) {
    struct copier copier = {.tally = tally,
                            .order = th_tally_rank(tally, &tally->functions),
                            .files = ROWS_OF(struct opened_file)};
    int status = copier.order ? th_profile_data_open(&copier.data, section) : FAIL_MEMORY();
    if (status == 0)
        add_functions(&copier, view, is_saved);
    for (uint32_t i = 0; i < copier.files.count; i++)
        th_source_file_close(&((struct opened_file *)th_row(&copier.files, i))->file);
    th_rows_free(&copier.files);
    th_profile_data_free(&copier.data);
    free(copier.order);
    return copier.has_failed ? FAIL_MEMORY() : status;
}
