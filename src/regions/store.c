#include "regions/store.h"

#include "base/error.h"
#include "base/text.h"
#include "machine/clock.h"

#include <assert.h>
#include <errno.h>
#include <fcntl.h>
#include <locale.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

/* ---- Memory ---- */

enum { SMALLEST = 4096, LARGEST_CHUNK = 64 * CHUNK_UNIT };

static void *map_private(size_t bytes) {
    void *start = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    return start == MAP_FAILED ? NULL : start;
}

/* Not mremap(), which sanitizers do not follow. */
bool th_pages_reserve(struct th_pages *pages, size_t bytes) {
    if (bytes <= pages->bytes)
        return true;
    struct th_pages larger = {.bytes = roundup(MAX(bytes, 2 * pages->bytes), SMALLEST)};
    larger.start = map_private(larger.bytes);
    if (!larger.start)
        return false;
    if (pages->start)
        memcpy(larger.start, pages->start, pages->bytes);
    th_pages_free(pages);
    *pages = larger;
    return true;
}

void th_pages_free(struct th_pages *pages) {
    if (pages->start)
        munmap(pages->start, pages->bytes);
    *pages = (struct th_pages){0};
}

void *th_region_arena_take(struct th_region_arena *arena, size_t bytes, size_t alignment) {
    assert(powerof2(alignment) && arena->next <= arena->end);
    size_t padding = -(uintptr_t)arena->next & (alignment - 1);
    if (!arena->next || padding + bytes > (size_t)(arena->end - arena->next))
        return NULL;
    char *piece = arena->next + padding;
    arena->next = piece + bytes;
    return piece;
}

/* How large the next chunk should be to hold `bytes`: a multiple of CHUNK_UNIT. */
static size_t arena_next_size(const struct th_region_arena *arena, size_t bytes) {
    size_t usual = MIN(4 * arena->chunk_bytes, (size_t)LARGEST_CHUNK);
    return roundup(MAX(usual, bytes + SMALLEST), (size_t)CHUNK_UNIT);
}

bool th_region_arena_grow(struct th_region_arena *arena, size_t bytes) {
    size_t size = arena_next_size(arena, bytes);
    char *chunk = map_private(size);
    if (chunk)
        *arena = (struct th_region_arena){chunk, chunk + size, size};
    return chunk;
}

/* ---- The limit on logged calls ---- */

static bool is_among(const char *word, const char *const *words) {
    while (*words && !th_same_name(word, *words))
        words++;
    return *words;
}

static bool is_digit(char letter) {
    return letter >= '0' && letter <= '9';
}

/* Only a mark before three digits groups them: 1,5M is not 15M. */
static void drop_group_marks(char *text) {
    char *kept = text;
    for (const char *at = text; *at; at++)
        if (!((*at == ',' || *at == '_') && at > text && strspn(at + 1, "0123456789") == 3))
            *kept++ = *at;
    *kept = '\0';
}

/* Negative if it is no number. */
static double amount_of(char *text) {
    drop_group_marks(text);
    locale_t plain = is_digit(*text) ? newlocale(LC_ALL_MASK, "C", (locale_t)0) : (locale_t)0;
    if (!plain)
        return -1;
    char *unit;
    double amount = strtod_l(text, &unit, plain);
    freelocale(plain);
    unit = th_trim(unit);
    if (th_same_name(unit, "k") || th_same_name(unit, "m"))
        return round(amount * (th_same_name(unit, "k") ? 1e3 : 1e6));
    return *unit || amount != floor(amount) ? -1 : amount;
}

/* A log of one call is of no use, and people write 1 to turn a thing on. */
int th_call_limit_parse(const char *what, const char *text, uint32_t *limit) {
    char copy[64];
    snprintf(copy, sizeof copy, "%s", strlen(text) < sizeof copy ? text : "");
    char *word = th_trim(copy);
    double amount =
        is_among(word, (const char *const[]){"1", "on", "yes", "true", NULL}) ? USUAL_CALL_LIMIT
        : is_among(word, (const char *const[]){"off", "no", "false", NULL})   ? 0
                                                                              : amount_of(word);
    if (amount < 0)
        return FAIL(EINVAL,
                    "%s needs the number of calls to log on each thread, such as 100k, or else on "
                    "or off, and not \"%.64s\"",
                    what, text);
    if (amount > MOST_LOGGED_CALLS)
        return FAIL(ERANGE, "%s can log at most %dM calls, and not \"%s\"", what,
                    MOST_LOGGED_CALLS / 1000000, text);
    *limit = (uint32_t)amount;
    return 0;
}

/* ---- The shared store ---- */

_Static_assert(sizeof(struct th_shared_header) <= CHUNK_UNIT, "chunks follow the header");

/* A program's side. */
struct th_shared_store {
    struct th_shared_header *header;
    char path[HOST_PATH_SIZE];
    ino_t inode;
    uint64_t first_offset;
};

/* The shared store will hold our pointers, so it must not be another user's. It is opened anew each
 * time, because the program may close any descriptor that we keep. */
static void *map_shared(struct th_shared_store *shared, uint64_t offset, size_t bytes) {
    int file = open(shared->path, O_RDWR | O_CLOEXEC | O_NOCTTY | O_NONBLOCK);
    if (file < 0)
        return NULL;
    struct stat status;
    void *start = MAP_FAILED;
    if (fstat(file, &status) == 0 && status.st_uid == geteuid() &&
        offset + bytes <= (uint64_t)status.st_size &&
        (!shared->inode || shared->inode == status.st_ino)) {
        shared->inode = status.st_ino;
        start = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, file, (off_t)offset);
    }
    close(file);
    if (start == MAP_FAILED)
        return NULL;
    madvise(start, bytes, MADV_DONTDUMP);
    return start;
}

static uint32_t reason_to_refuse(const struct th_shared_header *header) {
    if (header->store_version != STORE_VERSION)
        return REFUSED_VERSION;
    return header->has_system_clock != (th_clock_unfit_reason() != NULL) ? REFUSED_CLOCK : 0;
}

/* False when no `tallyho stat` that we can work with is above this process. */
static bool shared_store_join(struct th_shared_store *shared) {
    *shared = (struct th_shared_store){0};
    if (!th_host_file_find(SHARED_STORE_NAME, shared->path))
        return false;
    struct th_shared_header *header = map_shared(shared, 0, sizeof *header);
    if (!header)
        return false;
    uint32_t refusal = reason_to_refuse(header);
    if (refusal)
        __atomic_fetch_or(&header->refusals, refusal, __ATOMIC_RELAXED);
    if (refusal)
        munmap(header, sizeof *header);
    else
        shared->header = header;
    return shared->header;
}

/* Gives the arena a chunk of the shared store, with room for `bytes`. */
static bool shared_store_grow(struct th_shared_store *shared, struct th_region_arena *arena,
                              size_t bytes) {
    size_t size = arena_next_size(arena, bytes);
    assert(size % CHUNK_UNIT == 0 && size >= sizeof(struct th_chunk_header) + bytes);
    uint64_t offset = __atomic_fetch_add(&shared->header->used_bytes, size, __ATOMIC_RELAXED);
    struct th_chunk_header *chunk = map_shared(shared, offset, size);
    if (!chunk)
        return false;
    shared->first_offset = shared->first_offset ?: offset;
    chunk->address = (uintptr_t)chunk;
    chunk->first_offset = shared->first_offset;
    PUBLISH(chunk->bytes, size);
    *arena = (struct th_region_arena){(char *)(chunk + 1), (char *)chunk + size, size};
    return true;
}

/* ---- The store ---- */

static struct th_region_arena arena;
static struct th_shared_store shared;
static bool is_shared; /* all of it, so far */
static struct th_process_log *process_log;

void *th_store_allocate(size_t bytes) {
    void *piece = th_region_arena_take(&arena, bytes, CACHE_LINE);
    if (!piece) {
        STORE(is_shared, is_shared && shared_store_grow(&shared, &arena, bytes));
        if (is_shared || th_region_arena_grow(&arena, bytes))
            piece = th_region_arena_take(&arena, bytes, CACHE_LINE);
    }
    assert((uintptr_t)piece % CACHE_LINE == 0);
    /* It is zero already. This takes its page faults now, before the region starts. */
    return piece ? memset(piece, 0, bytes) : NULL;
}

/* What `tallyho stat` was asked for comes before the variable. */
static uint32_t call_limit(void) {
    uint32_t limit = shared.header ? shared.header->call_limit : PROGRAMS_OWN_LIMIT;
    if (limit != PROGRAMS_OWN_LIMIT)
        return MIN(limit, MOST_LOGGED_CALLS);
    const char *setting = th_setting("TALLYHO_TRACE");
    limit = 0;
    if (setting && th_call_limit_parse("TALLYHO_TRACE", setting, &limit) < 0)
        th_complain("no timeline is kept: %s", tallyho_error());
    return limit;
}

struct th_process_log *th_store_open(void) {
    arena = (struct th_region_arena){0};
    is_shared = shared_store_join(&shared);
    struct th_process_log *log = th_store_allocate(sizeof *log);
    if (!log)
        return NULL;
    /* The host looks for it just after the header of the first chunk. */
    assert(!is_shared ||
           (char *)log == arena.end - arena.chunk_bytes + sizeof(struct th_chunk_header));
    process_log = log;
    log->pid = (uint32_t)getpid();
    log->call_limit = call_limit();
    snprintf(log->program, sizeof log->program, "%s", program_invocation_short_name);
    return log;
}

void th_store_note_lost_call(void) {
    STORE(process_log->has_lost_calls, true);
}

bool th_store_is_watched(void) {
    return LOAD(is_shared) && !LOAD(shared.header->is_closed);
}

const char *th_store_wanted_events(void) {
    return shared.header ? shared.header->events : "";
}

tallyho_counters_options th_store_options(void) {
    const struct th_shared_header *header = shared.header;
    return (tallyho_counters_options){
        .translate = header ? (tallyho_translate)header->translate : TALLYHO_TRANSLATE_DEFAULT,
        .cache_model = header && *header->cache_model ? header->cache_model : NULL};
}
