/* What the engine has in place of a C library: memory, growing arrays, and /proc's maps. */
#pragma once

#include "control.h"
#include "x86/machine.h"

#include <fcntl.h>
#include <string.h>
#include <sys/param.h>

/* --- Memory ----------------------------------------------------------------------------------- */

/* The little that the engine needs of a C library. It cannot use the program's. */

#define LENGTH(array) (sizeof(array) / sizeof((array)[0]))
#define INLINE static inline __attribute__((always_inline))

typedef uint64_t word_pair __attribute__((vector_size(16), aligned(8), may_alias));

enum { PAGE_BYTES = 4096 };

/* States an invariant of the engine. Without NDEBUG, one that is broken is named on standard error,
 * and kills the process. Never assert what the program, or the shared memory, could make false. */
#ifdef NDEBUG
#define ASSERT(condition) ((void)sizeof(!(condition)))
#else
#define ASSERT(condition)                                                                          \
    ((condition)                                                                                   \
         ? (void)0                                                                                 \
         : assertion_fail(__FILE__ ":" SPELLED(__LINE__) ": assertion failed: " #condition "\n"))
#define SPELLED(number) SPELLED_(number)
#define SPELLED_(number) #number
_Noreturn void assertion_fail(const char *message);
#endif

/* The address space to leave free under `ulimit -v`, and whether there is that much. */
extern size_t headroom_bytes;
bool has_headroom(void);

/* The program has asked mlockall() to lock new mappings, which must not go for ours. */
extern bool future_is_locked;

/* Zeroed. `address` is 0 for anywhere. NULL if there is no memory, or the address is taken. */
void *map_pages(uint64_t address, size_t bytes, int protection);
void unmap_pages(void *start, size_t bytes);

/* Puts a zeroed page in place of a shared one. */
bool make_page_private(void *page);

/* Memory that is filled from its start goes on in huge pages after this much, if one can start
 * there. */
enum { SMALL_PAGES_BYTES = 512 << 10, PREFAULT_BYTES = 8 * PAGE_BYTES };

/* Faults in such memory, of `room` bytes in all. `ready` says how far that has got. */
void prefault_up_to(void *start, size_t end, size_t room, size_t *ready);

static inline void prefault_all(void *start, size_t bytes) {
    prefault_up_to(start, bytes, bytes, &(size_t){0});
}

/* The same for the next PREFAULT_BYTES, when they are due. */
static inline void prefault(void *start, size_t used, size_t room, size_t *ready) {
    if (used >= PAGE_BYTES && used + PAGE_BYTES / 2 >= *ready)
        prefault_up_to(start, used + PREFAULT_BYTES, room, ready);
}

/* For a table that is read before it is written, which would take two faults for each page:
 * core/overhead.c takes only one out of the program's. `start` must be aligned to a word. */
static inline void touch_pages(void *start, size_t bytes) {
    for (char *at = start; at < (char *)start + bytes; at += PAGE_BYTES - (uint64_t)at % PAGE_BYTES)
        touch_for_writing((uint64_t *)at);
}

/* An array that can grow, and may move when it does. Start it at zero. */
struct buffer {
    char *start;
    size_t used, room;
    size_t ready; /* how far its pages have been faulted in */
};

bool buffer_grow(struct buffer *buffer, size_t more_bytes);

static inline bool buffer_reserve(struct buffer *buffer, size_t more_bytes) {
    if (buffer->used + more_bytes >= buffer->room)
        return buffer_grow(buffer, more_bytes);
    prefault(buffer->start, buffer->used, buffer->room, &buffer->ready);
    return true;
}

/* The same for bytes that will all be written soon, so that their pages are faulted in at once. */
bool buffer_prepare(struct buffer *buffer, size_t more_bytes);

void buffer_free(struct buffer *buffer);

/* There must be room. */
static inline void *buffer_take(struct buffer *buffer, size_t bytes) {
    ASSERT(buffer->used + bytes <= buffer->room);
    buffer->used += bytes;
    return buffer->start + buffer->used - bytes;
}

/* Zeroed memory that is never freed, and never moves. Call it under the lock. NULL without any. */
void *keep(size_t bytes);

/* A hash table from keys, which are not 0, to words. Start it at zero. */
struct table {
    struct table_slot {
        uint64_t key, value;
    } * slots;
    size_t count, room;
};

/* 0 for a key that has not been entered. */
uint64_t table_find(const struct table *table, uint64_t key);

/* The key's value, which is 0 if it is new, until the next is entered. NULL without memory. */
uint64_t *table_enter(struct table *table, uint64_t key);
void table_free(struct table *table);

static inline uint64_t hash_add(uint64_t hash, uint64_t word) {
    hash = (hash ^ word) * UINT64_C(0x9e3779b97f4a7c15);
    return hash ^ hash >> 32;
}

/* This processor may have no popcnt. */
static inline unsigned count_bits(uint64_t bits) {
    unsigned count = 0;
    for (; bits; bits &= bits - 1)
        count++;
    return count;
}

static inline bool stat_descriptor(int descriptor, struct stat *status) {
    return KERNEL(newfstatat, descriptor, "", status, AT_EMPTY_PATH) == 0;
}

static inline bool has_start(const char *text, const char *start) {
    while (*start && *start == *text)
        start++, text++;
    return !*start;
}

static inline bool is_same_text(const char *one, const char *other) {
    return has_start(one, other) && !one[strlen(other)];
}

static inline bool fits_32_bits(int64_t value) {
    return value == (int32_t)value;
}

static inline bool is_within(struct tr_range range, uint64_t address) {
    return address >= range.start && address < range.end;
}

/* An empty range overlaps nothing. */
static inline bool overlaps(struct tr_range a, struct tr_range b) {
    return MAX(a.start, b.start) < MIN(a.end, b.end);
}

/* --- Reading /proc ---------------------------------------------------------------------------- */

/* The lines of /proc/PID/maps. Call these under the lock. */

struct maps_line {
    struct tr_range range;
    uint64_t offset, inode;
    bool is_readable, is_writable, is_executable, is_shared, has_file;
    const char *text; /* all of it, with its newline */
    size_t length;
};

enum { MAPS_LINE_BYTES = PAGE_BYTES + 128 };

/* Calls `visit` with each line until it returns false. Returns false if the file cannot be opened,
 * as in a chroot or with no descriptor free. */
bool maps_read(bool (*visit)(const struct maps_line *line, void *user_data), void *user_data);

/* The same for smaps, where each mapping's line is followed by some with an empty range. */
bool maps_read_details(bool (*visit)(const struct maps_line *line, void *user_data),
                       void *user_data);

/* The same for a thread of another process, which we may not be allowed to see into. */
bool maps_read_of(int32_t process, int32_t id,
                  bool (*visit)(const struct maps_line *line, void *user_data), void *user_data);

/* Writes the pattern with the next of the numbers, which are not negative, for each '#'. */
enum { PROC_PATH_BYTES = 64 };
void proc_path(char path[PROC_PATH_BYTES], const char *pattern, const int32_t *numbers);

uint64_t decimal_at(const char *text);

/* Moves past the number, and the character after it. */
uint64_t take_hex(const char **text);
