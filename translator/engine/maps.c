#include "maps.h"

#include <fcntl.h>

void proc_path(char path[PROC_PATH_BYTES], const char *pattern, const int32_t *numbers) {
    for (; *pattern; pattern++) {
        if (*pattern != '#') {
            *path++ = *pattern;
            continue;
        }
        for (int32_t power = 1000000000; power > 0; power /= 10)
            if (*numbers >= power || power == 1)
                *path++ = (char)('0' + *numbers / power % 10);
        numbers++;
    }
    *path = '\0';
}

uint64_t decimal_at(const char *text) {
    uint64_t number = 0;
    for (; *text >= '0' && *text <= '9'; text++)
        number = 10 * number + (uint64_t)(*text - '0');
    return number;
}

uint64_t take_hex(const char **text) {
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
    take_hex(&text); /* the device's two numbers */
    take_hex(&text);
    line.inode = decimal_at(text);
    line.has_file = line.inode != 0;
    return line;
}

static bool read_lines(const char *path,
                       bool (*visit)(const struct maps_line *line, void *user_data),
                       void *user_data) {
    long file = KERNEL(open, path, O_RDONLY | O_CLOEXEC);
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
                goes_on = visit(&line, user_data);
                length = 0;
            }
        }
    }
    KERNEL(close, file);
    return true;
}

bool maps_read(bool (*visit)(const struct maps_line *line, void *user_data), void *user_data) {
    return read_lines("/proc/thread-self/maps", visit, user_data);
}

bool maps_read_of(int32_t process, int32_t id,
                  bool (*visit)(const struct maps_line *line, void *user_data), void *user_data) {
    char path[PROC_PATH_BYTES];
    proc_path(path, "/proc/#/task/#/maps", (const int32_t[]){process, id});
    return read_lines(path, visit, user_data);
}
