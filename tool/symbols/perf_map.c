/* Each line is START SIZE NAME, with both numbers in hexadecimal. */
#include "symbols/perf_map.h"

#include "base/files.h"
#include "base/rows.h"
#include "base/shortage.h"
#include "base/text.h"
#include "machine/clock.h"
#include "symbols/file.h"

#include <ctype.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { LARGEST_FILE_BYTES = 1 << 30, LONGEST_NAME = 4096, SMALLEST_BUFFER_BYTES = 1024 };

/* A line, for a stretch of addresses that all have the same earlier lines. */
struct th_map_entry {
    struct th_map_entry *next; /* of all */
    const struct th_map_entry *earlier;
    const char *name;
    uint64_t start, end; /* of the whole line */
    struct th_period written;
};

static bool parse_field(char **text, uint64_t *number) {
    *text += strspn(*text, " \t");
    if (!isxdigit((unsigned char)**text))
        return false;
    errno = 0;
    *number = strtoull(*text, text, 16);
    return errno == 0 && (**text == ' ' || **text == '\t');
}

static bool parse_line(struct th_map_entry *entry, struct th_arena *names, char *line) {
    static const char byte_order_mark[] = "\xef\xbb\xbf";
    if (strncmp(line, byte_order_mark, strlen(byte_order_mark)) == 0)
        line += strlen(byte_order_mark);
    uint64_t bytes;
    if (!parse_field(&line, &entry->start) || !parse_field(&line, &bytes) ||
        !*(line = th_trim(line)))
        return false;
    entry->end = entry->start + bytes;
    entry->name = th_format(names, "%.*s", LONGEST_NAME, line);
    return entry->start < entry->end;
}

static struct th_map_entry *keep(struct th_perf_map *map, const struct th_map_entry *line,
                                 const struct th_map_entry *earlier) {
    struct th_map_entry *entry = th_needed(malloc(sizeof *entry));
    if (entry) {
        *entry = *line;
        entry->next = map->entries;
        entry->earlier = earlier;
        map->entries = entry;
    }
    return entry;
}

static bool has_names_in(const struct th_perf_map *map, const struct th_map_entry *line) {
    const struct th_range *last = th_ranges_floor(&map->code, line->end - 1);
    return last && last->end > line->start;
}

static void note_change(struct th_perf_map *map, struct th_period period) {
    if (map->change_count && map->changes[map->change_count - 1].to_ns == period.to_ns)
        return;
    if (!TH_PUSH(map->changes, map->change_count, period))
        th_shortage_note(ENOMEM);
}

/* Goes down the line's addresses, by the stretches that earlier lines have made. */
static void add_line(struct th_perf_map *map, const struct th_map_entry *line) {
    if (!map->code.root)
        map->first_line = line->written;
    for (const struct th_perf_map *older = map->parent; older; older = older->parent)
        if (has_names_in(older, line))
            note_change(map, line->written);
    for (uint64_t end = line->end, start; end > line->start; end = start) {
        const struct th_range *last = th_ranges_floor(&map->code, end - 1);
        const struct th_map_entry *earlier = last && last->end >= end ? last->value : NULL;
        start = MAX(line->start, !last ? 0 : earlier ? last->start : last->end);
        if (earlier && earlier->name == line->name && earlier->start == line->start)
            continue;
        if (earlier && earlier->name != line->name)
            note_change(map, line->written);
        struct th_map_entry *entry = keep(map, line, earlier);
        if (entry)
            th_ranges_put(&map->code, (struct th_range){start, end, 0, entry});
    }
}

static size_t read_last_bytes(const struct th_perf_map *map, char bytes[sizeof map->last_bytes]) {
    size_t count = MIN((size_t)map->next_line, sizeof map->last_bytes);
    ssize_t length = pread(fileno(map->stream), bytes, count, map->next_line - (off_t)count);
    return length == (ssize_t)count ? count : SIZE_MAX;
}

static bool was_started_afresh(const struct th_perf_map *map, const struct stat *status) {
    char bytes[sizeof map->last_bytes];
    size_t count = read_last_bytes(map, bytes);
    return status->st_ino != map->status.st_ino || count == SIZE_MAX ||
           memcmp(bytes, map->last_bytes, count) != 0;
}

/* A last line without its newline counts, but is read again in case there is more to come. */
static void read_lines(struct th_perf_map *map, struct th_arena *names, struct th_period written) {
    char *text = NULL;
    size_t room = 0;
    map->tail = NULL;
    fflush(map->stream); /* which drops what was read ahead */
    if (fseeko(map->stream, map->next_line, SEEK_SET))
        return;
    for (ssize_t length; map->next_line < map->status.st_size &&
                         (length = getline(&text, &room, map->stream)) > 0;) {
        struct th_map_entry line = {.written = written};
        bool is_whole = text[length - 1] == '\n', is_valid = parse_line(&line, names, text);
        if (!is_whole) {
            map->tail = is_valid ? keep(map, &line, NULL) : NULL;
            break;
        }
        map->next_line += length;
        if (is_valid)
            add_line(map, &line);
    }
    free(text);
    read_last_bytes(map, map->last_bytes);
}

/* Anyone can write to /tmp. */
static const char *refusal(const struct stat *status) {
    if (geteuid() != 0 && status->st_uid != geteuid())
        return "belongs to another user, and was ignored; remove it, or profile as that user";
    if (status->st_size > LARGEST_FILE_BYTES)
        return "is over 1 GiB, and was ignored; have the compiler list less";
    return NULL;
}

/* The last number on the NSpid line, or 0 if the process has gone. */
static pid_t find_own_pid(pid_t pid) {
    char status[4096];
    th_read_text(status, sizeof status, "/proc/%d/status", pid);
    char *line = strstr(status, "\nNSpid:");
    if (!line)
        return 0;
    *strchrnul(line + 1, '\n') = '\0';
    return (pid_t)strtol(strrchr(line, '\t') ?: "", NULL, 10);
}

/* Files are dated by the timer's last tick. */
static bool is_left_over(const struct th_perf_map *map, const struct stat *status) {
    uint64_t age_ns = th_system_ns(CLOCK_MONOTONIC) - map->born_ns + 20 * NS_PER_MS;
    return map->born_ns && th_timespec_ns(status->st_ctim) + age_ns < th_system_ns(CLOCK_REALTIME);
}

/* A process in a container or a chroot has a /tmp of its own, and perhaps another id. */
static bool find_file(struct th_perf_map *map, char path[64], struct stat *status) {
    map->own_pid = map->own_pid ?: find_own_pid(map->pid) ?: map->pid;
    snprintf(path, 64, "/proc/%d/root/tmp/perf-%d.map", map->pid, map->own_pid);
    if (stat(path, status) != 0) {
        snprintf(path, 64, "/tmp/perf-%d.map", map->pid);
        if (map->own_pid != map->pid || stat(path, status) != 0)
            return false;
    }
    return !is_left_over(map, status);
}

static void close_file(struct th_perf_map *map) {
    if (map->stream)
        fclose(map->stream);
    map->stream = NULL;
}

/* A file that is open is kept, even if it is deleted, until another takes its place. */
static bool open_file(struct th_perf_map *map, struct th_arena *names, struct stat *status) {
    char path[64];
    if (map->stream && fstat(fileno(map->stream), status) == 0 && status->st_nlink > 0)
        return true;
    if (!find_file(map, path, status))
        return map->stream && fstat(fileno(map->stream), status) == 0;
    close_file(map);
    int descriptor = th_open_regular(path, status);
    const char *reason = refusal(status);
    if (!reason && (descriptor < 0 || !(map->stream = fdopen(descriptor, "r"))))
        reason = "is not a file that can be read; remove it, and run again";
    if (reason && descriptor >= 0)
        close(descriptor);
    map->warning = reason ? th_format(names, "/tmp/perf-%d.map %s", map->own_pid, reason) : NULL;
    return !reason;
}

bool th_perf_map_update(struct th_perf_map *map, struct th_arena *names) {
    struct th_period written = {.from_ns = map->looked_ns};
    struct stat status;
    bool is_open = open_file(map, names, &status);
    written.to_ns = map->looked_ns = th_system_ns(CLOCK_MONOTONIC);
    if (!is_open)
        return false;
    if (status.st_ino == map->status.st_ino && th_same_contents(&status, &map->status)) {
        /* It has stopped in the middle of a line. */
        map->is_buffered |=
            map->next_line < status.st_size && status.st_size % SMALLEST_BUFFER_BYTES == 0;
    } else if (!refusal(&status)) {
        if (was_started_afresh(map, &status))
            map->next_line = 0;
        map->status = status;
        read_lines(map, names, written);
    }
    if (refusal(&status) || !th_can_spare(fileno(map->stream)))
        close_file(map);
    return true;
}

uint64_t th_perf_map_moment(struct th_perf_map *map, struct th_arena *names, uint64_t time_ns) {
    if (time_ns > map->looked_ns)
        th_perf_map_update(map, names);
    size_t count = map->change_count;
    while (count > 0 && map->changes[count - 1].from_ns >= time_ns)
        count--;
    if (count == 0)
        return 0;
    uint64_t end_ns = map->changes[count - 1].to_ns;
    return time_ns < end_ns ? end_ns - 1 : end_ns;
}

/* What the lines for an address say of it at some moment. */
struct finding {
    const struct th_perf_map *map;
    const struct th_map_entry *entry;
    bool is_in_doubt;
};

static void consider(struct finding *finding, const struct th_map_entry *entry) {
    finding->is_in_doubt |= finding->entry && finding->entry->name != entry->name;
    finding->entry = finding->entry ?: entry;
}

static const struct th_map_entry *latest_at(struct th_perf_map *map, uint64_t address) {
    const struct th_range *code = th_ranges_find(&map->code, address);
    const struct th_map_entry *whole = code ? code->value : NULL;
    if (!map->tail || address < map->tail->start || address >= map->tail->end)
        return whole;
    map->tail->earlier = whole;
    return map->tail;
}

/* The last line that was there by then, and any that may have been. */
static struct finding find_by(struct th_perf_map *map, uint64_t moment_ns, uint64_t address) {
    struct finding finding = {.map = map};
    for (const struct th_map_entry *at = latest_at(map, address); at; at = at->earlier) {
        if (map->is_buffered || at->written.from_ns < moment_ns)
            consider(&finding, at);
        if (at->written.to_ns <= moment_ns)
            break;
    }
    return finding;
}

/* A compiler may name code after it has run. The first lines that were seen for it count. */
static struct finding find_later(struct th_perf_map *map, uint64_t address) {
    struct finding finding = {.map = map};
    for (const struct th_map_entry *at = latest_at(map, address); at; at = at->earlier) {
        if (finding.entry && finding.entry->written.to_ns != at->written.to_ns)
            finding = (struct finding){.map = map};
        consider(&finding, at);
    }
    return finding;
}

/* What a parent names after the fork is its own code, unless it had named none before. */
static struct finding find_inherited(struct th_perf_map *map, struct th_arena *names,
                                     uint64_t address, bool takes_later) {
    struct finding finding = {0};
    for (; map->parent && !finding.entry; map = map->parent) {
        th_perf_map_update(map->parent, names);
        finding = find_by(map->parent, map->forked_ns, address);
        if (!finding.entry && takes_later && map->parent->first_line.from_ns >= map->forked_ns)
            finding = find_later(map->parent, address);
    }
    return finding;
}

void th_perf_map_symbol(struct th_perf_map *map, struct th_arena *names, uint64_t moment_ns,
                        uint64_t address, struct th_symbol *symbol) {
    th_perf_map_update(map, names);
    struct finding finding = find_by(map, moment_ns, address);
    if (!finding.entry)
        finding = find_inherited(map, names, address, !latest_at(map, address));
    if (!finding.entry)
        finding = find_later(map, address);
    const struct th_map_entry *entry = finding.entry;
    symbol->is_in_doubt = finding.is_in_doubt;
    if (entry && !finding.is_in_doubt)
        *symbol = (struct th_symbol){.name = entry->name,
                                     .start = entry->start,
                                     .bytes = entry->end - entry->start,
                                     .module = finding.map->module,
                                     .is_generated = true};
}

void th_perf_map_clear(struct th_perf_map *map) {
    close_file(map);
    th_ranges_clear(&map->code);
    for (struct th_map_entry *entry; (entry = map->entries); free(entry))
        map->entries = entry->next;
    free(map->changes);
}
