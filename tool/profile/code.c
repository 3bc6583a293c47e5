#include "profile/code.h"

#include "base/common.h"
#include "base/error.h"
#include "base/shortage.h"
#include "base/text.h"
#include "profile/annotation.h"
#include "profile/listing.h"
#include "profile/names.h"

#include <assert.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

/* ---- Source files ----
 * Reading the source files that debug information names. They may be anything, or not be there. */

struct th_source_file {
    const char *obstacle; /* why it has no lines, or NULL */
    time_t changed;
    char *bytes;
    uint32_t *starts; /* of each line */
    uint32_t line_count;
};

enum { LIMIT_BYTES = 32 << 20, WIDEST_LINE = 200, TAB_WIDTH = 8 };

/* Opening a device can have effects, and reading a pipe can wait for ever. So this looks first, and
 * reads no more than the size that it saw, which is 0 for the files of /proc. */
static const char *load(struct th_source_file *file, const char *path) {
    struct stat status;
    if (stat(path, &status) != 0)
        return th_error_words(errno);
    if (!S_ISREG(status.st_mode))
        return "it is not a regular file";
    if (status.st_size > LIMIT_BYTES)
        return "it is larger than the limit of 32 MiB";
    size_t size = (size_t)status.st_size;
    file->changed = status.st_mtime;
    file->bytes = th_needed(calloc(size + 1, 1));
    int descriptor = file->bytes ? open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC) : -1;
    if (descriptor < 0)
        return th_error_words(errno);
    ssize_t got = read(descriptor, file->bytes, size);
    const char *obstacle = got < 0 ? th_error_words(errno) : NULL;
    close(descriptor);
    return obstacle ?: strlen(file->bytes) < (size_t)got ? "it is not text" : NULL;
}

/* As for a compiler, a line ends with LF, CRLF or CR. */
static const char *next_line(const char *text) {
    text += strcspn(text, "\r\n");
    return text + (text[0] == '\r' && text[1] == '\n' ? 2 : text[0] != '\0');
}

static const char *find_lines(struct th_source_file *file) {
    const char *text = file->bytes + (th_starts_with(file->bytes, "\xef\xbb\xbf") ? 3 : 0);
    size_t count = 0;
    for (const char *at = text; *at; at = next_line(at))
        count++;
    if (!(file->starts = th_needed(calloc(count + 1, sizeof *file->starts))))
        return th_error_words(ENOMEM);
    for (; *text; text = next_line(text))
        file->starts[file->line_count++] = (uint32_t)(text - file->bytes);
    return NULL;
}

static void source_file_open(struct th_source_file *file, const char *path) {
    *file = (struct th_source_file){0};
    file->obstacle = load(file, path);
    if (!file->obstacle && file->bytes)
        file->obstacle = find_lines(file);
}

static void source_file_close(struct th_source_file *file) {
    free(file->bytes);
    free(file->starts);
}

/* A line, counted from 1, as UTF-8 with spaces for tabs. A very long one is cut. */
static const char *source_file_line(struct th_arena *arena, const struct th_source_file *file,
                                    uint32_t line) {
    char text[4 * WIDEST_LINE + TAB_WIDTH + sizeof "..."], *end = text;
    const char *at = file->bytes + file->starts[line - 1];
    for (size_t column = 0; !strchr("\r\n", *at) && column < WIDEST_LINE;) {
        size_t length = th_utf8_length(at), width = 1;
        if (*at == '\t') {
            width = TAB_WIDTH - column % TAB_WIDTH;
            end = (char *)memset(end, ' ', width) + width;
        } else if (length > 0) {
            end = mempcpy(end, at, length);
        } else { /* what is not UTF-8 is taken for Latin-1 */
            *end++ = (char)(0xc0 | (unsigned char)*at >> 6);
            *end++ = (char)(0x80 | (*at & 0x3f));
        }
        at += length ?: 1;
        column += width;
    }
    stpcpy(end, strchr("\r\n", *at) ? "" : "...");
    return th_text(arena, text);
}

/* ---- Copying ---- */

enum {
    LINES_AROUND = 4,
    WIDEST_GAP = 16,        /* excerpts no further apart than this are joined */
    ROW_BYTES = 8,          /* what a line or instruction costs besides its text */
    LONGEST_CODE = 1 << 20, /* of a function with more bytes, only sampled instructions are kept */
};

struct copier {
    struct th_arena *arena;
    struct th_profile *profile;
    struct th_tally *tally;
    struct th_profile_data data;
    uint32_t *order;      /* the tally's row for each function of the profile */
    struct th_rows files; /* those opened so far */
    size_t used_bytes;
    bool has_failed; /* for want of memory */
};

struct opened_file {
    struct th_key key;
    struct th_source_file file;
};

/* The tally's functions have all the samples, so each row is one of the profile's own. */
static struct th_profile_function *record_of(const struct copier *copier,
                                             const struct th_function_row *function) {
    assert(function - copier->data.functions < copier->profile->functions.count);
    return &copier->profile->functions.at[function - copier->data.functions];
}

PRINTF(3)
static void add_note(struct copier *copier, const struct th_function_row *function,
                     const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    const char *note = th_vformat(copier->arena, format, arguments);
    va_end(arguments);
    TH_APPEND(copier->arena, record_of(copier, function)->notes, note);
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
    struct opened_file *opened = th_row_enter(&copier->files, (struct th_key){file, 0});
    copier->has_failed |= !opened;
    if (opened && copier->files.count > known)
        source_file_open(&opened->file, copier->profile->files.at[file]);
    return opened ? &opened->file : NULL;
}

static void add_excerpt(struct copier *copier, const struct th_function_row *function,
                        const struct th_source_file *file, struct th_key first, uint64_t last) {
    struct th_excerpt excerpt = {first.high, .line = first.low - MIN(first.low - 1, LINES_AROUND)};
    for (uint64_t i = excerpt.line; i <= MIN(last + LINES_AROUND, file->line_count); i++) {
        const char *text = source_file_line(copier->arena, file, (uint32_t)i);
        copier->used_bytes += strlen(text) + ROW_BYTES;
        TH_APPEND(copier->arena, excerpt.text, text);
    }
    TH_APPEND(copier->arena, record_of(copier, function)->source, excerpt);
}

/* `lines` are of one file, in order. */
static void add_file(struct copier *copier, const struct th_function_row *function,
                     const struct th_key *lines, size_t count) {
    const char *path = copier->profile->files.at[lines->high];
    const struct th_source_file *file = open_file(copier, (uint32_t)lines->high);
    struct stat module;
    if (!file)
        return;
    if (file->obstacle) {
        add_note(copier, function, "cannot read \"%.800s\": %s", path, file->obstacle);
        return;
    }
    if (stat(copier->data.modules[function->module].path, &module) == 0 &&
        file->changed > module.st_mtime)
        add_note(copier, function, "\"%.600s\" is newer than %.255s, so its lines may not match",
                 path, function->module_name);
    else if (lines[count - 1].low > file->line_count)
        add_note(copier, function, "\"%.600s\" is too short to be what %.255s was built from", path,
                 function->module_name);
    for (size_t first = 0, last = 0; first < count && lines[first].low <= file->line_count;
         first = ++last) {
        while (last + 1 < count &&
               lines[last + 1].low - lines[last].low <= 2 * LINES_AROUND + WIDEST_GAP)
            last++;
        add_excerpt(copier, function, file, lines[first], lines[last].low);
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
    if (keys.count == 0 && strcmp(function->module_name, "[python]") != 0)
        add_note(copier, function,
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
static size_t add_instruction(struct copier *copier, struct th_profile_function *record,
                              const struct th_image *code, uint64_t start, uint64_t offset) {
    char text[256];
    size_t length = th_disassemble(code, start + offset, text, sizeof text);
    if (length == 0)
        return 0;
    TH_APPEND(copier->arena, record->assembly, {offset, .text = th_text(copier->arena, text)});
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
    struct th_modules *modules = copier->tally->recording->modules;
    for (uint32_t i = function->first_address; i != NO_ROW; i = data->addresses[i].next)
        if (data->addresses[i].is_known && th_tracks_any(data->addresses[i].samples))
            add_key(copier, &keys, 0, data->addresses[i].address - function->address);
    const struct th_key *sampled = sort_keys(&keys);
    struct th_profile_function *record = record_of(copier, function);
    const struct th_image *code = th_module_code(modules, sums->start.module);
    copier->has_failed |= !TH_RESERVE(copier->arena, record->assembly, 0);
    for (uint64_t offset = 0, next = 0; offset != UINT64_MAX;) {
        bool is_sampled = next < keys.count && sampled[next].low == offset;
        size_t length = is_sampled || offset < bytes
                            ? add_instruction(copier, record, code, sums->start.address, offset)
                            : 0;
        next += is_sampled;
        uint64_t certain = next < keys.count ? sampled[next].low : UINT64_MAX;
        offset = length > 0 ? MIN(offset + length, certain) : certain;
    }
    if (record->assembly.count == 0 && !th_module_is_script(modules, sums->start.module))
        add_note(copier, function, "the code in %.255s could not be disassembled",
                 function->module_name);
    th_rows_free(&keys);
}

static uint64_t bytes_of(const struct copier *copier, uint32_t index) {
    const struct th_function_sums *sums = th_row(&copier->tally->functions, copier->order[index]);
    return sums->symbol.bytes;
}

static bool lacks_code(const struct th_function_row *function) {
    return th_tracks_any(function->samples) && !function->record->assembly.at;
}

static void add_function(struct copier *copier, uint32_t index) {
    if (!lacks_code(&copier->data.functions[index]))
        return;
    uint64_t bytes = bytes_of(copier, index);
    add_source(copier, &copier->data.functions[index]);
    add_assembly(copier, index, bytes <= LONGEST_CODE ? bytes : 0);
    if (bytes > LONGEST_CODE)
        add_note(copier, &copier->data.functions[index],
                 "the function is larger than 1 MiB, so only its sampled instructions were kept");
}

static void add_listed(const struct th_listed *row, void *context) {
    struct copier *copier = context;
    if (row->address && lacks_code(row->function))
        add_assembly(copier, (uint32_t)(row->function - copier->data.functions), 0);
}

static void add_functions(struct copier *copier, const struct th_report_options *options,
                          bool is_saved) {
    const struct th_profile_data *data = &copier->data;
    for (uint32_t i = 0; is_saved && i < data->profile->functions.count; i++) {
        const struct th_function_sums *sums = th_row(&copier->tally->functions, copier->order[i]);
        if (sums->wants_lines && copier->used_bytes < (size_t)CODE_BUDGET_MIB << 20)
            add_function(copier, i);
    }
    uint32_t chosen;
    if (options->annotate && th_choose_function(data, options->annotate, &chosen) == 0)
        add_function(copier, chosen);
    struct th_columns columns;
    if (!is_saved && options->by == BY_ADDRESS &&
        th_columns_open(&columns, data, (struct th_figures){0}, options) == 0)
        copier->has_failed |= th_profile_list(&columns, options, NO_ROW, add_listed, copier) < 0;
}

int th_code_add(struct th_arena *arena, struct th_profile *profile, struct th_tally *tally,
                const struct th_report_options *options, bool is_saved) {
    struct copier copier = {.arena = arena,
                            .profile = profile,
                            .tally = tally,
                            .order = th_tally_rank(tally, &tally->functions),
                            .files = ROWS_OF(struct opened_file)};
    int status = copier.order ? th_profile_data_open(&copier.data, profile) : FAIL_MEMORY();
    if (status == 0)
        add_functions(&copier, options, is_saved);
    for (uint32_t i = 0; i < copier.files.count; i++)
        source_file_close(&((struct opened_file *)th_row(&copier.files, i))->file);
    th_rows_free(&copier.files);
    th_profile_data_free(&copier.data);
    free(copier.order);
    return copier.has_failed ? FAIL_MEMORY() : status;
}
