#include "json/feed.h"

#include "base/error.h"
#include "base/text.h"
#include "result/json_write.h"

#include <ctype.h>
#include <iconv.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#define LIMIT_BYTES ((size_t)RESULT_LIMIT_MIB << 20)

/* The part of the file that has been read but not parsed, and where that starts. */
struct source {
    FILE *stream;
    yajl_handle parser;
    const struct th_json_progress *progress;
    char *bytes;
    size_t length, room, total;
    iconv_t from_utf16; /* or NULL */
    char first;         /* that is not white space; or 0 */
    size_t line, column;
};

static int fail_too_large(void) {
    return FAIL(EFBIG, "it is larger than the limit of %d MiB", RESULT_LIMIT_MIB);
}

/* Reads until there are `room` bytes. Gives 1, or 0 at the end of the file. */
static int read_more(struct source *source, size_t room) {
    char *bytes = room > source->room ? realloc(source->bytes, room) : source->bytes;
    if (!bytes)
        return FAIL_MEMORY();
    source->bytes = bytes;
    source->room = MAX(room, source->room);
    size_t got = fread(bytes + source->length, 1, room - source->length, source->stream);
    source->length += got;
    if (ferror(source->stream))
        return FAIL(errno, "%s", th_error_words(errno));
    return (source->total += got) > LIMIT_BYTES ? fail_too_large() : got > 0;
}

static void pass_over(struct source *source, const char *text, size_t length) {
    for (size_t i = 0; !source->first && i < length; i++)
        source->first = isspace((unsigned char)text[i]) ? 0 : text[i] ?: '?';
    for (const char *end = text + length, *next; text < end; text = next + 1) {
        next = memchr(text, '\n', (size_t)(end - text));
        source->column = next ? 0 : source->column + (size_t)(end - text);
        if (!next)
            break;
        source->line++;
    }
}

static int fail_to_parse(const struct source *source, bool is_at_end) {
    if (!source->first)
        return FAIL(ENODATA, "it is empty");
    if (source->first != '{')
        return FAIL(EBADMSG, "it is not a tallyho result: those are JSON, as -o saves them");
    if (is_at_end)
        return FAIL(EBADMSG, "it is cut short at line %zu", source->line);
    unsigned char *words = yajl_get_error(source->parser, false, NULL, 0);
    th_error_set("it is damaged at line %zu, column %zu: %s", source->line, source->column,
                 th_trim((char *)words));
    yajl_free_error(source->parser, words);
    return -EBADMSG;
}

static int parse_text(struct source *source, const char *text, size_t length) {
    bool is_good =
        yajl_parse(source->parser, (const unsigned char *)text, length) == yajl_status_ok;
    pass_over(source, text,
              is_good ? length : MIN(yajl_get_bytes_consumed(source->parser) ?: 1, length));
    return is_good ? 0 : source->progress->status ?: fail_to_parse(source, false);
}

/* What does not convert stays unparsed, so that the file seems cut short there. */
static int parse_utf16(struct source *source) {
    size_t room = 2 * source->length;
    char *text = malloc(room), *in = source->bytes, *out = text;
    if (!text)
        return FAIL_MEMORY();
    iconv(source->from_utf16, &in, &source->length, &out, &room);
    memmove(source->bytes, in, source->length);
    int status = parse_text(source, text, (size_t)(out - text));
    free(text);
    return status;
}

static bool starts_with(const struct source *source, const char *mark) {
    return source->total == source->length && source->length >= strlen(mark) &&
           memcmp(source->bytes, mark, strlen(mark)) == 0;
}

/* Editors add a byte-order mark, and PowerShell saves text as UTF-16. */
static int parse_part(struct source *source) {
    if (!source->from_utf16 &&
        (starts_with(source, "\xff\xfe") || starts_with(source, "\xfe\xff"))) {
        iconv_t converter = iconv_open("UTF-8", "UTF-16");
        if ((intptr_t)converter == -1)
            return FAIL(EILSEQ, "it is UTF-16; save it as UTF-8");
        source->from_utf16 = converter;
    }
    if (source->from_utf16)
        return parse_utf16(source);
    size_t mark = starts_with(source, "\xef\xbb\xbf") ? 3 : 0, length = source->length;
    source->length = 0;
    return parse_text(source, source->bytes + mark, length - mark);
}

/* YAJL scans a token again with each part that it spans, so parts grow while none ends. */
static int parse_source(struct source *source) {
    int status;
    for (size_t room = 64 << 10; (status = read_more(source, room)) > 0;) {
        size_t before = source->progress->tokens;
        if ((status = parse_part(source)) < 0)
            return status;
        room *= source->progress->tokens == before ? 2 : 1;
    }
    if (status == 0 && yajl_complete_parse(source->parser) != yajl_status_ok)
        return fail_to_parse(source, true);
    return status;
}

int th_json_feed(FILE *stream, yajl_handle parser, const struct th_json_progress *progress) {
    struct stat file;
    if (fstat(fileno(stream), &file) == 0 && (size_t)file.st_size > LIMIT_BYTES)
        return fail_too_large();
    struct source source = {stream, parser, progress, .line = 1};
    int status = parse_source(&source);
    if (source.from_utf16)
        iconv_close(source.from_utf16);
    free(source.bytes);
    return status;
}
