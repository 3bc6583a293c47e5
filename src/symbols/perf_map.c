/* Each line is START SIZE NAME, with both numbers in hexadecimal. */
#include "symbols/perf_map.h"

#include "base/text.h"
#include "symbols/file.h"

#include <ctype.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { LARGEST_FILE_BYTES = 1 << 30, LONGEST_NAME = 4096 };

static bool parse_field(char **text, uint64_t *number) {
    *text += strspn(*text, " \t");
    if (!isxdigit((unsigned char)**text))
        return false;
    errno = 0;
    *number = strtoull(*text, text, 16);
    return errno == 0 && (**text == ' ' || **text == '\t');
}

static void add_line(struct th_perf_map *map, struct th_names *names, char *line) {
    static const char byte_order_mark[] = "\xef\xbb\xbf";
    if (strncmp(line, byte_order_mark, strlen(byte_order_mark)) == 0)
        line += strlen(byte_order_mark);
    uint64_t start, bytes;
    if (!parse_field(&line, &start) || !parse_field(&line, &bytes) || !*(line = th_trim(line)))
        return;
    const char *name = th_names_format(names, "%.*s", LONGEST_NAME, line);
    if (name)
        th_ranges_put(&map->code, (struct th_range){start, start + bytes, 0, (char *)name});
}

/* A last line without its newline counts, but is read again in case there is more to come. */
static void read_lines(struct th_perf_map *map, struct th_names *names, FILE *stream) {
    char *line = NULL;
    size_t room = 0;
    if (fseeko(stream, map->next_line, SEEK_SET))
        return;
    for (ssize_t length;
         map->next_line < map->size_seen && (length = getline(&line, &room, stream)) > 0;) {
        if (line[length - 1] == '\n')
            map->next_line += length;
        add_line(map, names, line);
    }
    free(line);
}

/* Anyone can write to /tmp. */
static const char *refusal(const struct stat *status) {
    if (geteuid() != 0 && status->st_uid != geteuid())
        return "belongs to another user, and was ignored; remove it, or profile as that user";
    if (status->st_size > LARGEST_FILE_BYTES)
        return "is over 1 GiB, and was ignored; have the compiler list less";
    return NULL;
}

void th_perf_map_update(struct th_perf_map *map, struct th_names *names) {
    char path[32];
    snprintf(path, sizeof path, "/tmp/perf-%d.map", map->pid);
    struct stat status;
    if (stat(path, &status) || status.st_size == map->size_seen)
        return;
    if (status.st_size < map->size_seen) /* it was started afresh */
        map->next_line = 0;
    int descriptor = th_open_regular(path, &status);
    map->size_seen = status.st_size;
    const char *reason = refusal(&status);
    if (!reason && descriptor < 0)
        reason = "is not a file that can be read; remove it, and run again";
    map->warning = reason ? th_names_format(names, "%s %s", path, reason) : NULL;
    FILE *stream = reason ? NULL : fdopen(descriptor, "r");
    if (stream) {
        read_lines(map, names, stream);
        fclose(stream);
    } else if (descriptor >= 0) {
        close(descriptor);
    }
}

void th_perf_map_symbol(const struct th_perf_map *map, uint64_t address, struct th_symbol *symbol) {
    const struct th_range *code = th_ranges_find(&map->code, address);
    if (code)
        *symbol = (struct th_symbol){code->value, code->start, code->end - code->start, true};
}

void th_perf_map_clear(struct th_perf_map *map) {
    th_ranges_clear(&map->code);
}
