/* What the engine has in place of a C library: memory, growing arrays, and /proc's maps.
 *
 * The engine cannot call the program's C library, so it takes its memory straight from the kernel.
 * In a command it maps that in a range of its own, and always leaves the program's stack room to
 * grow. */
#include "core/support.h"

#include "core/overhead.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/mman.h>
#include <unistd.h>

#ifndef NDEBUG
/* With every signal blocked, the trap reaches no handler, ours or the program's. */
void assertion_fail(const char *message) {
    KERNEL(rt_sigprocmask, SIG_BLOCK, &(uint64_t){UINT64_MAX}, NULL, sizeof(uint64_t));
    KERNEL(write, STDERR_FILENO, message, strlen(message));
    __builtin_trap();
}
#endif

/* --- Memory ----------------------------------------------------------------------------------- */

#define GIB (UINT64_C(1) << 30)
_Static_assert(OWN_RANGE_START == TR_IMAGE_ADDRESS, "the range starts with the image");

#define HUGE_BYTES ((size_t)2 << 20)

size_t headroom_bytes;
bool future_is_locked;

/* Among the program's mappings ours would move them, and its misses with them, by amounts that
 * depend on what is counted. So they go round a span of their own, beyond the control segment.
 * A large one ends where a huge page would. */
static uint64_t next_own_place(size_t bytes) {
    static uint64_t used;
    const uint64_t start = OWN_RANGE_START + 4 * GIB;
    size_t length = roundup(bytes, PAGE_BYTES), slack = length >= HUGE_BYTES ? HUGE_BYTES : 0;
    uint64_t offset = __atomic_fetch_add(&used, length + slack, __ATOMIC_RELAXED);
    uint64_t place = start + offset % (OWN_RANGE_END - GIB - start);
    return place + (slack ? -(place + length) % HUGE_BYTES : 0);
}

/* A mapping that is unlocked stays so as it grows. It is not at `hint` if that is taken. */
static void *map_unlocked(uint64_t hint, size_t bytes, int protection, int flags) {
    long start = KERNEL(mmap, hint, future_is_locked ? PAGE_BYTES : bytes, protection,
                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | flags, -1, 0);
    if (tr_is_error(start) || !future_is_locked)
        return tr_is_error(start) ? NULL : (void *)start;
    long grown = KERNEL(munlock, start, PAGE_BYTES)
                     ?: KERNEL(mremap, start, PAGE_BYTES, bytes, MREMAP_MAYMOVE);
    if (!tr_is_error(grown))
        return (void *)grown;
    if (!(flags & MAP_FIXED))
        unmap_pages((void *)start, PAGE_BYTES);
    return NULL;
}

bool has_headroom(void) {
    size_t bytes = headroom_bytes;
    void *trial = bytes ? map_unlocked(OWN_RANGE_START + 2 * GIB, bytes, PROT_NONE, 0) : NULL;
    if (trial)
        KERNEL(munmap, trial, bytes);
    return trial || !bytes;
}

void *map_pages(uint64_t address, size_t bytes, int protection) {
    void *start = map_unlocked(address ?: next_own_place(bytes), bytes, protection, 0);
    if (start && (!address || (uint64_t)start == address) && has_headroom()) {
        KERNEL(madvise, start, bytes, MADV_NOHUGEPAGE); /* so that each page is one fault */
        return start;
    }
    unmap_pages(start, bytes);
    return NULL;
}

void unmap_pages(void *start, size_t bytes) {
    if (!start)
        return;
    footprint_note_unmapping(start, bytes);
    KERNEL(munmap, start, bytes);
}

bool make_page_private(void *page) {
    return map_unlocked((uint64_t)page, PAGE_BYTES, PROT_READ | PROT_WRITE, MAP_FIXED);
}

/* A huge page costs a third of what its small ones do, and saves the processor's walks of the page
 * tables, which take long in a virtual machine. No other way makes one, so that core/overhead.c
 * knows of each. The kernel may give small pages all the same. */
static void populate_huge(char *start) {
    long before = footprint_count_faults();
    bool is_asked = before >= 0 && KERNEL(madvise, start, HUGE_BYTES, MADV_HUGEPAGE) == 0;
    KERNEL(madvise, start, HUGE_BYTES, MADV_POPULATE_WRITE);
    if (!is_asked)
        return;
    KERNEL(madvise, start, HUGE_BYTES, MADV_NOHUGEPAGE);
    if (footprint_count_faults() == before + 1)
        footprint_note_huge(HUGE_BYTES / PAGE_BYTES);
}

/* Taking pages many at a time costs much less than a fault for each. */
void prefault_up_to(void *start, size_t end, size_t room, size_t *ready) {
    end = MIN(roundup(end, PAGE_BYTES), room);
    while (*ready < end) {
        char *from = (char *)start + *ready;
        size_t bytes = HUGE_BYTES - (uint64_t)from % HUGE_BYTES;
        if (bytes == HUGE_BYTES && end > SMALL_PAGES_BYTES && *ready + bytes <= room &&
            !is_in_library()) {
            populate_huge(from);
        } else {
            bytes = MIN(bytes, end - *ready);
            KERNEL(madvise, from, bytes, MADV_POPULATE_WRITE);
        }
        *ready += bytes;
    }
}

bool buffer_grow(struct buffer *buffer, size_t more_bytes) {
    size_t room =
        roundup(2 * (buffer->used + more_bytes + PREFAULT_BYTES), (size_t)64 * PAGE_BYTES);
    if (room > SMALL_PAGES_BYTES && !headroom_bytes)
        room = SMALL_PAGES_BYTES + roundup(room, HUGE_BYTES);
    char *start = map_pages(0, room, PROT_READ | PROT_WRITE);
    if (!start)
        return false;
    if (buffer->start && tr_is_error(KERNEL(mremap, buffer->start, buffer->room, room,
                                            MREMAP_MAYMOVE | MREMAP_FIXED, start))) {
        unmap_pages(start, room);
        return false;
    }
    buffer->start = start;
    buffer->room = room;
    return true;
}

bool buffer_prepare(struct buffer *buffer, size_t more_bytes) {
    if (!buffer_reserve(buffer, more_bytes))
        return false;
    prefault_up_to(buffer->start, buffer->used + more_bytes, buffer->room, &buffer->ready);
    return true;
}

void buffer_free(struct buffer *buffer) {
    unmap_pages(buffer->start, buffer->room);
    *buffer = (struct buffer){0};
}

void *keep(size_t bytes) {
    enum { CHUNK_BYTES = 1 << 20 };
    static char *chunk;
    static size_t used, ready;
    ASSERT(engine_is_locked() && bytes <= CHUNK_BYTES);
    if (!chunk || used + bytes > CHUNK_BYTES) {
        used = ready = 0;
        if (!(chunk = map_pages(0, CHUNK_BYTES + PREFAULT_BYTES, PROT_READ | PROT_WRITE)))
            return NULL;
    }
    prefault(chunk, used, CHUNK_BYTES, &ready);
    char *start = chunk + used;
    used += roundup(bytes, sizeof(uint64_t));
    return start;
}

static struct table_slot *slot_for(const struct table *table, uint64_t key) {
    size_t index = hash_add(0, key) & (table->room - 1);
    while (table->slots[index].key && table->slots[index].key != key)
        index = (index + 1) & (table->room - 1);
    return &table->slots[index];
}

uint64_t table_find(const struct table *table, uint64_t key) {
    return table->room ? slot_for(table, key)->value : 0;
}

static bool table_grow(struct table *table) {
    size_t room = MAX(2 * table->room, PAGE_BYTES / sizeof *table->slots);
    size_t bytes = room * sizeof *table->slots;
    struct table larger = {map_pages(0, bytes, PROT_READ | PROT_WRITE), table->count, room};
    if (!larger.slots)
        return false;
    prefault_all(larger.slots, bytes);
    for (size_t i = 0; i < table->room; i++)
        if (table->slots[i].key)
            *slot_for(&larger, table->slots[i].key) = table->slots[i];
    table_free(table);
    *table = larger;
    return true;
}

uint64_t *table_enter(struct table *table, uint64_t key) {
    ASSERT(key);
    if (3 * table->count >= 2 * table->room && !table_grow(table))
        return NULL;
    struct table_slot *slot = slot_for(table, key);
    table->count += !slot->key;
    slot->key = key;
    return &slot->value;
}

void table_free(struct table *table) {
    unmap_pages(table->slots, table->room * sizeof *table->slots);
    *table = (struct table){0};
}

/* --- Reading /proc ---------------------------------------------------------------------------- */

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
    if (*text >= 'A' && *text <= 'Z')
        return line;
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
    ASSERT(engine_is_locked());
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

bool maps_read_details(bool (*visit)(const struct maps_line *line, void *user_data),
                       void *user_data) {
    return read_lines("/proc/thread-self/smaps", visit, user_data);
}

bool maps_read_of(int32_t process, int32_t id,
                  bool (*visit)(const struct maps_line *line, void *user_data), void *user_data) {
    char path[PROC_PATH_BYTES];
    proc_path(path, "/proc/#/task/#/maps", (const int32_t[]){process, id});
    return read_lines(path, visit, user_data);
}
