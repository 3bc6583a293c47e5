#include "regions/host.h"

#include "base/error.h"
#include "base/shortage.h"
#include "count/sources/definitions.h"
#include "machine/clock.h"
#include "regions/sizes.h"
#include "result/document.h"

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

static void warn_of_refusals(const struct th_host *host, json_t *result) {
    uint32_t reasons = LOAD(host->header->refusals);
    if (reasons & REFUSED_VERSION)
        th_document_warn(
            result,
            "a program's regions are left out, since its libtallyho has another version "
            "of the region store; link it with the library of tallyho %s",
            tallyho_version());
    if (reasons & REFUSED_CLOCK)
        th_document_warn(result, "a program's regions are left out, since it uses another clock "
                                 "than tallyho; give both the same TALLYHO_CLOCK");
}

static int by_process(const void *a, const void *b) {
    const struct chunk *x = a, *y = b;
    if (x->first_offset != y->first_offset)
        return x->first_offset < y->first_offset ? -1 : 1;
    return (x->offset > y->offset) - (x->offset < y->offset);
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
                      struct th_snapshot *snapshot, json_t *result) {
    struct chunk *chunks = calloc(used / CHUNK_UNIT, sizeof *chunks);
    struct th_mapping *mappings = calloc(used / CHUNK_UNIT, sizeof *mappings);
    int status = chunks && mappings ? 0 : FAIL_MEMORY();
    if (status == 0) {
        reading->chunks = chunks;
        reading->chunk_count = find_chunks(file, shared, used, chunks, &snapshot->is_incomplete);
        copy_processes(reading, mappings, snapshot);
        snapshot->has_stores = reading->chunk_count > 0;
        if (has_two_libraries(reading))
            th_document_warn(result,
                             "the program has two copies of libtallyho, whose regions do not "
                             "nest, so the total may count time twice; link it with the "
                             "shared library");
    }
    free(chunks);
    free(mappings);
    return status;
}

int th_host_copy(const struct th_host *host, struct th_snapshot *snapshot, json_t *result,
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

int th_host_read(const struct th_host *host, json_t *result, pid_t command, uint64_t end_ticks) {
    struct th_snapshot snapshot = {0};
    int status = th_host_copy(host, &snapshot, result, command, end_ticks);
    if (snapshot.has_stores || snapshot.is_incomplete)
        th_sizes_add_to(result, &snapshot);
    th_snapshot_free(&snapshot);
    return status;
}

int th_host_finish(struct th_host *host, json_t *result, pid_t command, uint64_t end_ticks) {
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
    for (size_t i = 0; i < timed->count; last = timed->parts[i++].thread) {
        const struct th_thread_copy *thread = timed->parts[i].thread;
        for (size_t j = 0; thread != last && thread->layout && j < thread->layout->event_count; j++)
            if (lacks_translation(&thread->layout->formulas[j]))
                return true;
    }
    return false;
}

static int by_name(const void *a, const void *b) {
    return strcmp(((const struct th_part *)a)->name, ((const struct th_part *)b)->name);
}

static void sort_by_name(struct th_snapshot *snapshot) {
    if (snapshot->count > 0)
        qsort(snapshot->parts, snapshot->count, sizeof *snapshot->parts, by_name);
}

/* Moves *next past the parts of that name in a sorted list, and gives their calls. */
static uint64_t take_calls(const struct th_part *parts, size_t count, size_t *next,
                           const char *name) {
    uint64_t calls = 0;
    for (; *next < count && strcmp(parts[*next].name, name) == 0; ++*next)
        calls += parts[*next].finished + parts[*next].open;
    return calls;
}

static bool are_unlike(uint64_t calls, uint64_t other_calls) {
    return (double)(MAX(calls, other_calls) - MIN(calls, other_calls)) >
           CALLS_TOLERANCE * (double)calls;
}

uint64_t th_counted_run_unlike_ticks(struct th_snapshot *timed, struct th_snapshot *counted) {
    uint64_t ticks = 0;
    sort_by_name(timed);
    sort_by_name(counted);
    for (size_t own = 0, other = 0; own < timed->count && counted->count > 0;) {
        const struct th_part *region = &timed->parts[own];
        while (other < counted->count && by_name(&counted->parts[other], region) < 0)
            other++;
        if (are_unlike(take_calls(timed->parts, timed->count, &own, region->name),
                       take_calls(counted->parts, counted->count, &other, region->name)))
            for (; region < timed->parts + own; region++)
                ticks += region->inclusive.ticks;
    }
    return ticks;
}

/* There is room for it. */
static void add_part(struct th_snapshot *timed, const struct th_part *named,
                     const struct th_thread_copy *thread, const uint64_t *inclusive,
                     const uint64_t *exclusive) {
    timed->parts[timed->count] = (struct th_part){.name = named->name,
                                                  .parent = named->parent,
                                                  .thread = thread,
                                                  .order = timed->count,
                                                  .inclusive.words = inclusive,
                                                  .exclusive.words = exclusive,
                                                  .latest_bucket = NO_BUCKET};
    timed->count++;
}

/* Adds a part that has the events of `like`, each of them unavailable. */
static void add_mismatch(struct th_snapshot *timed, const struct th_part *region,
                         const struct th_part *like, uint64_t timed_calls, uint64_t counted_calls) {
    struct th_thread_copy *thread = th_snapshot_allocate(timed, sizeof *thread);
    if (!thread)
        return;
    *thread = *like->thread;
    snprintf(thread->failure, sizeof thread->failure,
             "a region had %" PRIu64 " calls in the timed run and %" PRIu64
             " in the translated one; make each run do the same work",
             timed_calls, counted_calls);
    add_part(timed, region, thread, like->inclusive.words, like->exclusive.words);
}

static void join_sorted(struct th_snapshot *timed, const struct th_snapshot *counted) {
    const struct th_part *others = counted->parts;
    for (size_t own = 0, own_count = timed->count, other = 0; own < own_count;) {
        const struct th_part *region = &timed->parts[own];
        while (other < counted->count && by_name(&others[other], region) < 0)
            other++;
        size_t first = other;
        uint64_t calls = take_calls(timed->parts, own_count, &own, region->name);
        uint64_t other_calls = take_calls(others, counted->count, &other, region->name);
        if (are_unlike(calls, other_calls))
            add_mismatch(timed, region, first < other ? &others[first] : others, calls,
                         other_calls);
        else
            for (const struct th_part *part = others + first; part < others + other; part++)
                add_part(timed, region, part->thread, part->inclusive.words, part->exclusive.words);
    }
}

void th_counted_run_join(struct th_snapshot *timed, struct th_snapshot *counted) {
    timed->is_incomplete |= counted->is_incomplete;
    if (timed->count == 0 || counted->count == 0)
        return;
    size_t room = 2 * timed->count + counted->count;
    struct th_part *parts = th_needed(reallocarray(timed->parts, room, sizeof *parts));
    if (!parts)
        return;
    timed->parts = parts;
    timed->room = room;
    for (size_t i = 0; i < counted->count; i++)
        ((struct th_thread_copy *)(uintptr_t)counted->parts[i].thread)->gives_only_counts = true;
    sort_by_name(timed);
    sort_by_name(counted);
    join_sorted(timed, counted);
}
