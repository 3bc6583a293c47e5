#include "profile/source_file.h"

#include "base/error.h"
#include "base/text.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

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
    file->bytes = calloc(size + 1, 1);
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
    if (!(file->starts = calloc(count + 1, sizeof *file->starts)))
        return th_error_words(ENOMEM);
    for (; *text; text = next_line(text))
        file->starts[file->line_count++] = (uint32_t)(text - file->bytes);
    return NULL;
}

void th_source_file_open(struct th_source_file *file, const char *path) {
    *file = (struct th_source_file){0};
    file->obstacle = load(file, path) ?: find_lines(file);
}

void th_source_file_close(struct th_source_file *file) {
    free(file->bytes);
    free(file->starts);
}

json_t *th_source_file_line(const struct th_source_file *file, uint32_t line) {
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
    if (!strchr("\r\n", *at))
        end = stpcpy(end, "...");
    return json_stringn(text, (size_t)(end - text));
}
