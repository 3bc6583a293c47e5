#include "regions/host.h"

#include "base/error.h"
#include "base/shortage.h"
#include "count/sources/definitions.h"
#include "machine/clock.h"
#include "regions/figures.h"
#include "result/result.h"

#include <assert.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

/* ---- Reading the shared store ---- */

/* Only the pages that are written take memory. */
#define SHARED_STORE_BYTES ((rlim_t)1 << 40)

struct chunk {
    uint64_t first_offset, offset;
    struct th_mapping mapping;
};

/* With `ulimit -f` too low for a shared store, the programs print their own tables. */
int th_host_open(struct th_host *host, const char *events,
                 const tallyho_counters_options *options) {
    *host = (struct th_host){.file = -1};
    struct rlimit limit;
    rlim_t size =
        getrlimit(RLIMIT_FSIZE, &limit) == 0 ? MIN(limit.rlim_cur, SHARED_STORE_BYTES) : 0;
    if (size < (rlim_t)2 * CHUNK_UNIT)
        return 0;
    host->file = th_host_file_create(SHARED_STORE_NAME);
    void *header = MAP_FAILED;
    if (host->file >= 0 && ftruncate(host->file, (off_t)size) == 0 &&
        fcntl(host->file, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_SEAL) == 0)
        header =
            mmap(NULL, sizeof *host->header, PROT_READ | PROT_WRITE, MAP_SHARED, host->file, 0);
    if (header == MAP_FAILED)
        return th_fail_errno("cannot make shared memory for the program's regions");
    host->header = header;
    host->header->store_version = STORE_VERSION;
    host->header->has_system_clock = th_clock_unfit_reason() != NULL;
    host->header->translate = options->translate;
    snprintf(host->header->cache_model, sizeof host->header->cache_model, "%s",
             options->cache_model ?: "");
    host->header->used_bytes = CHUNK_UNIT;
    snprintf(host->header->events, sizeof host->header->events, "%s", events);
    return 0;
}

void th_host_set_call_limit(struct th_host *host, uint32_t limit) {
    if (host->header)
        host->header->call_limit = limit;
}

void th_host_close(struct th_host *host) {
    if (host->header)
        munmap(host->header, sizeof *host->header);
    if (host->file >= 0)
        close(host->file);
}

static bool has_chunks(const struct th_host *host) {
    return LOAD(host->header->used_bytes) != CHUNK_UNIT;
}

bool th_host_is_used(const struct th_host *host) {
    return host->header && (has_chunks(host) || LOAD(host->header->refusals));
}

static void warn_of_refusals(const struct th_host *host, struct th_result *result) {
    uint32_t reasons = LOAD(host->header->refusals);
    if (reasons & REFUSED_VERSION)
        th_result_warn(result,
                       "a program's regions are left out, since its libtallyho has another version "
                       "of the region store; link it with the library that came with this tallyho");
    if (reasons & REFUSED_CLOCK)
        th_result_warn(result, "a program's regions are left out, since it uses another clock "
                               "than tallyho; give both the same TALLYHO_CLOCK");
}

static int by_process(const void *a, const void *b) {
    const struct chunk *x = a, *y = b;
    return th_compare(x->first_offset, y->first_offset) ?: th_compare(x->offset, y->offset);
}

/* Looking at a page that was never written would make the kernel allocate it. */
static uint64_t skip_blanks(int file, uint64_t offset) {
    off_t written = lseek(file, (off_t)offset, SEEK_DATA);
    if (written < 0)
        return errno == ENXIO ? UINT64_MAX : offset;
    return roundup((uint64_t)written, CHUNK_UNIT);
}

/* A process that died just after taking a chunk leaves it blank. */
static size_t find_chunks(int file, const char *shared, size_t used, struct chunk *chunks,
                          bool *is_damaged) {
    size_t count = 0;
    for (uint64_t offset = CHUNK_UNIT; (offset = skip_blanks(file, offset)) < used;) {
        const struct th_chunk_header *header = (const void *)(shared + offset);
        uint64_t bytes = ACQUIRE(header->bytes);
        bool is_sound = bytes > 0 && bytes % CHUNK_UNIT == 0 && bytes <= used - offset;
        *is_damaged |= bytes > 0 && !is_sound;
        if (is_sound)
            chunks[count++] = (struct chunk){
                header->first_offset, offset, {header->address, bytes, shared + offset}};
        offset += is_sound ? bytes : CHUNK_UNIT;
    }
    qsort(chunks, count, sizeof *chunks, by_process);
    return count;
}

static const struct th_process_log *log_in(const struct chunk *first) {
    return (const void *)(first->mapping.here + sizeof(struct th_chunk_header));
}

struct reading {
    const struct chunk *chunks;
    size_t chunk_count;
    pid_t command;
    uint64_t end_ticks, most_cost_ns;
};

/* After exec the same process starts another store. NULL if it has not. */
static const struct th_process_log *successor(const struct reading *reading, size_t first) {
    for (size_t i = first + 1; i < reading->chunk_count; i++)
        if (reading->chunks[i].offset == reading->chunks[i].first_offset &&
            log_in(&reading->chunks[i])->pid == log_in(&reading->chunks[first])->pid)
            return log_in(&reading->chunks[i]);
    return NULL;
}

/* A store that lasted until the exit was not followed by an exec. So the command has two copies of
 * the library, as when it is linked with the static one and runs under `tallyho blas`. */
static bool has_two_libraries(const struct reading *reading) {
    for (size_t i = 0; i < reading->chunk_count; i++) {
        const struct chunk *chunk = &reading->chunks[i];
        if (chunk->offset == chunk->first_offset && (pid_t)log_in(chunk)->pid == reading->command &&
            LOAD(log_in(chunk)->ended_at) && successor(reading, i))
            return true;
    }
    return false;
}

/* We know when the command ended, but not when a process below it was killed. */
static uint64_t open_until(const struct reading *reading, size_t first) {
    const struct th_process_log *log = log_in(&reading->chunks[first]);
    uint64_t ended_at = LOAD(log->ended_at);
    if (ended_at)
        return ended_at;
    if ((pid_t)log->pid == reading->command && !successor(reading, first))
        return reading->end_ticks;
    return UNTIL_LAST_PROBE;
}

static void copy_processes(const struct reading *reading, struct th_mapping *mappings,
                           struct th_snapshot *snapshot) {
    const struct chunk *chunks = reading->chunks;
    for (size_t first = 0, end = 0; first < reading->chunk_count; first = end) {
        for (; end < reading->chunk_count && chunks[end].first_offset == chunks[first].first_offset;
             end++)
            mappings[end - first] = chunks[end].mapping;
        if (chunks[first].offset != chunks[first].first_offset) {
            snapshot->is_incomplete = true;
            continue;
        }
        th_snapshot_add(snapshot,
                        &(struct th_store_view){log_in(&chunks[first]), mappings, end - first,
                                                open_until(reading, first), reading->most_cost_ns});
    }
}

static int read_store(int file, const char *shared, size_t used, struct reading *reading,
                      struct th_snapshot *snapshot, struct th_result *result) {
    struct chunk *chunks = calloc(used / CHUNK_UNIT, sizeof *chunks);
    struct th_mapping *mappings = calloc(used / CHUNK_UNIT, sizeof *mappings);
    int status = chunks && mappings ? 0 : FAIL_MEMORY();
    if (status == 0) {
        reading->chunks = chunks;
        reading->chunk_count = find_chunks(file, shared, used, chunks, &snapshot->is_incomplete);
        copy_processes(reading, mappings, snapshot);
        snapshot->has_stores = reading->chunk_count > 0;
        if (has_two_libraries(reading))
            th_result_warn(result, "the program has two copies of libtallyho, whose regions do not "
                                   "nest, so the total may count time twice; link it with the "
                                   "shared library");
    }
    free(chunks);
    free(mappings);
    return status;
}

int th_host_copy(const struct th_host *host, struct th_snapshot *snapshot, struct th_result *result,
                 pid_t command, uint64_t end_ticks) {
    struct stat status;
    if (!host->header || fstat(host->file, &status) != 0)
        return 0;
    warn_of_refusals(host, result);
    size_t used = MIN(LOAD(host->header->used_bytes), (uint64_t)status.st_size);
    used -= used % CHUNK_UNIT;
    if (used <= CHUNK_UNIT)
        return 0;
    char *shared = mmap(NULL, used, PROT_READ, MAP_SHARED, host->file, 0);
    if (shared == MAP_FAILED) {
        th_shortage_note(errno);
        return th_fail_errno("cannot read the program's regions");
    }
    int outcome = read_store(host->file, shared, used,
                             &(struct reading){NULL, 0, command, end_ticks, host->most_cost_ns},
                             snapshot, result);
    munmap(shared, used);
    return outcome;
}

int th_host_read(const struct th_host *host, struct th_result *result, pid_t command,
                 uint64_t end_ticks) {
    struct th_snapshot snapshot = {.asks_for_ticks = host->asks_for_ticks};
    int status = th_host_copy(host, &snapshot, result, command, end_ticks);
    if (snapshot.has_stores || snapshot.is_incomplete)
        th_regions_add_to(result, &snapshot);
    th_snapshot_free(&snapshot);
    return status;
}

int th_host_finish(struct th_host *host, struct th_result *result, pid_t command,
                   uint64_t end_ticks) {
    if (host->header)
        STORE(host->header->is_closed, true);
    return th_host_read(host, result, command, end_ticks);
}

/* ---- Joining two runs ---- */

#define CALLS_TOLERANCE 0.05

static bool lacks_translation(const struct th_formula *formula) {
    struct th_events events = {0};
    bool is_lacking = formula->origin == ORIGIN_UNAVAILABLE &&
                      th_events_add(&events, formula->name, false) == 0 && events.count > 0 &&
                      th_definition_of(events.each);
    th_events_free(&events);
    return is_lacking;
}

bool th_counted_run_is_wanted(const struct th_snapshot *timed) {
    const struct th_thread_copy *last = NULL;
    FOR_EACH (part, timed->parts) {
        const struct th_layout *layout = part->thread != last ? part->thread->layout : NULL;
        for (size_t i = 0; layout && i < layout->event_count; i++)
            if (lacks_translation(&layout->formulas[i]))
                return true;
        last = part->thread;
    }
    return false;
}

/* One region in both runs. */
struct pair {
    struct th_parts timed, counted;
    uint64_t timed_calls, counted_calls;
};

static uint64_t calls_of(struct th_parts parts) {
    uint64_t calls = 0;
    FOR_EACH (part, parts)
        calls += part->finished + part->open;
    return calls;
}

/* Takes the first region off `timed`, and all up to it off `counted`. Both are sorted by name. */
static struct pair take_pair(struct th_parts *timed, struct th_parts *counted) {
    struct pair pair = {.timed = th_parts_take(timed, th_parts_share_name)};
    while (counted->count > 0 && strcmp(counted->at->name, pair.timed.at->name) < 0)
        th_parts_take(counted, th_parts_share_name);
    if (counted->count > 0 && th_parts_share_name(counted->at, pair.timed.at))
        pair.counted = th_parts_take(counted, th_parts_share_name);
    pair.timed_calls = calls_of(pair.timed);
    pair.counted_calls = calls_of(pair.counted);
    return pair;
}

static bool is_unlike(const struct pair *pair) {
    return fabs((double)pair->timed_calls - (double)pair->counted_calls) >
           CALLS_TOLERANCE * (double)pair->timed_calls;
}

uint64_t th_counted_run_unlike_ticks(struct th_snapshot *timed, struct th_snapshot *counted) {
    struct th_parts own = timed->parts, others = counted->parts;
    uint64_t ticks = 0;
    th_parts_sort(own, th_parts_by_name);
    th_parts_sort(others, th_parts_by_name);
    while (own.count > 0 && counted->parts.count > 0) {
        struct pair pair = take_pair(&own, &others);
        ticks += is_unlike(&pair) ? th_parts_ticks(pair.timed, true) : 0;
    }
    return ticks;
}

/* Adds a part of `region` that has only the counts of `source`, as those of `thread`. */
static void add_part(struct th_snapshot *timed, const struct th_part *region,
                     const struct th_part *source, const struct th_thread_copy *thread) {
    assert(timed->parts.count < timed->parts.room); /* so `region` does not move */
    assert(thread->gives_only_counts);
    TH_APPEND(&timed->arena, timed->parts,
              (struct th_part){.name = region->name,
                               .parent = region->parent,
                               .thread = thread,
                               .order = timed->parts.count,
                               .inclusive.words = source->inclusive.words,
                               .exclusive.words = source->exclusive.words});
}

/* Adds a part that has the events of `like`, each of them unavailable. */
static void add_mismatch(struct th_snapshot *timed, const struct pair *pair,
                         const struct th_part *like) {
    struct th_thread_copy *thread = th_arena_take(&timed->arena, sizeof *thread);
    if (!thread)
        return;
    *thread = *like->thread;
    snprintf(thread->failure, sizeof thread->failure,
             "a region had %" PRIu64 " calls in the timed run and %" PRIu64
             " in the translated one; make each run do the same work",
             pair->timed_calls, pair->counted_calls);
    add_part(timed, pair->timed.at, like, thread);
}

void th_counted_run_join(struct th_snapshot *timed, struct th_snapshot *counted) {
    timed->is_incomplete |= counted->is_incomplete;
    size_t room = 2 * (size_t)timed->parts.count + counted->parts.count;
    if (counted->parts.count == 0 || !TH_RESERVE(&timed->arena, timed->parts, room))
        return;
    struct th_parts own = timed->parts, others = counted->parts;
    FOR_EACH (part, others)
        ((struct th_thread_copy *)(uintptr_t)part->thread)->gives_only_counts = true;
    th_parts_sort(own, th_parts_by_name);
    th_parts_sort(others, th_parts_by_name);
    while (own.count > 0) {
        struct pair pair = take_pair(&own, &others);
        if (is_unlike(&pair))
            add_mismatch(timed, &pair, pair.counted.at ?: counted->parts.at);
        else
            FOR_EACH (part, pair.counted)
                add_part(timed, pair.timed.at, part, part->thread);
    }
}
