#include "maps.h"

#include <fcntl.h>

/* Moves past the number, and the character after it. */
static uint64_t take_hex(const char **text) {
    uint64_t number = 0;
    for (char digit; (digit = *(*text)++) != '-' && digit != ' ' && digit != ':' && digit != '\n';)
        number = number << 4 | (uint64_t)(digit <= '9' ? digit - '0' : digit - 'a' + 10);
    return number;
}

/* It is "START-END rwxp OFFSET MAJOR:MINOR INODE PATH". */
static struct maps_line parse(const char *text, size_t length) {
    struct maps_line line = {.text = text, .length = length};
    line.range.start = take_hex(&text);
    line.range.end = take_hex(&text);
    line.is_readable = text[0] == 'r';
    line.is_writable = text[1] == 'w';
    line.is_executable = text[2] == 'x';
    line.is_shared = text[3] == 's';
    text += sizeof "rwxp";
    line.offset = take_hex(&text);
    for (int field = 0; field < 3; field++)
        line.inode = take_hex(&text);
    line.has_file = line.inode != 0;
    return line;
}

bool maps_read(bool (*visit)(const struct maps_line *line, void *context), void *context) {
    long file = KERNEL(open, "/proc/thread-self/maps", O_RDONLY | O_CLOEXEC);
    if (file < 0)
        return false;
    static char text[MAPS_LINE_BYTES];
    char chunk[1024] = {0};
    size_t length = 0;
    bool goes_on = true;
    for (long got; goes_on && (got = KERNEL(read, file, chunk, sizeof chunk)) > 0;) {
        for (const char *at = chunk; goes_on && at < chunk + got; at++) {
            if (*at == '\n' || length + 1 < sizeof text)
                text[length++] = *at;
            if (*at == '\n') {
                struct maps_line line = parse(text, length);
                goes_on = visit(&line, context);
                length = 0;
            }
        }
    }
    KERNEL(close, file);
    return true;
}
