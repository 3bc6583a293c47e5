/* Translations that are kept between runs.
 *
 * A module, which here is one mapping of a file's code, has a file in the user's cache. It is
 * loaded in parts, each when the program first gets there, so we fault in hardly a page that the
 * program would not. The file starts with an index, which leads to each part's newest record. A
 * record holds what one process added to the part, as a batch (x86/batches.h), and leads to the
 * record before.
 *
 * A file's name is only a good guess. What makes a record safe to run is its checksum, which also
 * covers tallyho's build, the CPU and the settings, and the program's own bytes in its batch. A
 * file that fails either test is removed. Writers only append records and then write the index, so
 * one that is killed leaves some waste and no harm, and readers need no lock.
 *
 * So whatever else changes the code that is emitted must be in key_of(), or turn the cache off in
 * is_wanted(), or call draft_refuse() where it matters. A flush alone will not do, since the same
 * code is loaded again.
 *
 * The engine does this itself, with the rights of its process, so a sandbox can add nothing to the
 * cache that it could not have written there anyway. The host makes the folder, and trims it. */
#include "core/kept.h"

#include "core/cache.h"
#include "core/overhead.h"
#include "core/requests.h"
#include "core/sandbox.h"
#include "models/heap.h"
#include "x86/batches.h"

#include <sys/file.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/statfs.h>
#include <unistd.h>

/* --- Modules ---------------------------------------------------------------------------------- */

enum {
    PART_BYTES = 64 << 10, /* as many as the kernel maps for one fault */
    MOST_RECORDS = 64,     /* of a part */
};

/* Of a record in its file. The offset is 0 for none. */
struct place {
    uint32_t offset, bytes;
};

struct part {
    struct place newest; /* as far as this process knows */
    struct drafts drafts;
    uint8_t record_count;
    bool is_reached;
    bool is_closed; /* the process lacks some of its records, and so must add none */
};

struct module {
    struct tr_range range;
    uint64_t key;
    uint64_t origin; /* where its first part starts, at a multiple of PART_BYTES in the file */
    size_t first_part, part_count;  /* none if it is not kept */
    size_t loaded_count, new_count; /* of fragments */
};

static struct buffer modules, parts, scratch;

static struct module *end_of_modules(void) {
    return (struct module *)modules.start + modules.used / sizeof(struct module);
}

static struct module *module_at(uint64_t pc) {
    static size_t last;
    struct module *first = (struct module *)modules.start;
    if (first + last < end_of_modules() && is_within(first[last].range, pc))
        return &first[last];
    for (last = 0; first + last < end_of_modules(); last++)
        if (is_within(first[last].range, pc))
            return &first[last];
    return NULL;
}

static struct part *part_of(const struct module *module, size_t number) {
    return (struct part *)parts.start + module->first_part + number;
}

static size_t part_number(const struct module *module, uint64_t pc) {
    return (pc - module->origin) / PART_BYTES;
}

static struct tr_range part_range(const struct module *module, size_t number) {
    uint64_t start = module->origin + number * PART_BYTES;
    return (struct tr_range){start, start + PART_BYTES};
}

/* Only code that just counts is kept. Any change to that flushes. Under a tight limit on memory,
 * the program needs what drafts and unused fragments would take, and a small code cache could be
 * filled by one part. */
static bool is_wanted(struct tr_range range) {
    const uint64_t ample_bytes = UINT64_C(1) << 30;
    const struct tr_control *control = engine.control;
    return !engine.mode.flags && !heap_mode && engine.uses_classes && !engine.skips_classes &&
           !control->tree_nodes && !control->valgrind.is_emulated &&
           range.end - range.start < INT32_MAX && control->cache_bytes >= ample_bytes / 32 &&
           limit_of(RLIMIT_AS) >= ample_bytes && limit_of(RLIMIT_DATA) >= ample_bytes;
}

/* Each program has its own file for a large library, or it would load what all the others use. */
static uint64_t user_of(const struct code_range *range) {
    enum { LARGE_BYTES = 4 * PART_BYTES };
    uint64_t path[32] = {0}, hash = 0;
    if (range->end - range->start > LARGE_BYTES)
        KERNEL(readlink, "/proc/thread-self/exe", path, sizeof path);
    for (size_t i = 0; i < LENGTH(path); i++)
        hash = hash_add(hash, path[i]);
    return hash;
}

/* Code for a low address has that in shorter forms, which are not relocated. */
static uint64_t key_of(const struct code_range *range) {
    const uint64_t words[] = {engine.control->kept.build,
                              engine.wanted,
                              engine.counts_overhead,
                              engine.pmu != NULL,
                              engine.control->machine.level,
                              engine.control->machine.leaf_count,
                              engine.control->machine.xcr0,
                              (uint64_t)cache_table,
                              range->start >> 33 ? 0 : range->start,
                              range->end - range->start,
                              range->inode,
                              range->file_offset,
                              user_of(range)};
    uint64_t key = 0;
    for (size_t i = 0; i < LENGTH(words); i++)
        key = hash_add(key, words[i]);
    return key;
}

/* --- Files ------------------------------------------------------------------------------------ */

/* One is open only while the lock is held, and so never across a fork. */
struct file {
    long folder, descriptor;
    char name[TR_KEPT_NAME_BYTES];
    uint64_t bytes;
    long switches; /* of the thread, before */
};

/* Another thread may put a file of its own at a low descriptor that it knows to be free, and we
 * would then close that. */
static long open_aside(long folder, const char *path, int flags) {
    enum { UNUSUAL = 47 }; /* and yet within the kernel's first table */
    long low = KERNEL(openat, folder, path, flags | O_CLOEXEC, 0600);
    long high = low < 0 ? low : KERNEL(fcntl, low, F_DUPFD_CLOEXEC, UNUSUAL);
    if (high < 0)
        return low;
    KERNEL(close, low);
    return high;
}

/* After a chroot, or in another namespace, the path may lead anywhere. */
static long open_folder(void) {
    const struct tr_kept *kept = &engine.control->kept;
    struct stat status = {0};
    if (KERNEL(geteuid, 0) != kept->owner)
        return -1;
    long folder = open_aside(AT_FDCWD, kept->folder, O_PATH | O_DIRECTORY);
    if (folder < 0 || (stat_descriptor((int)folder, &status) && tr_is_kept_folder(kept, &status)))
        return folder;
    KERNEL(close, folder);
    return -1;
}

static long count_switches(void) {
    struct rusage usage = {0};
    KERNEL(getrusage, RUSAGE_THREAD, &usage);
    return usage.ru_nvcsw;
}

static void file_remove(const struct file *file) {
    KERNEL(unlinkat, file->folder, file->name, 0);
}

/* Call file_close() even if it fails. Anything else that has the file's name is removed. */
static bool file_open(struct file *file, const struct module *module, int flags) {
    struct stat status = {0};
    *file = (struct file){.switches = count_switches(), .descriptor = -1};
    for (size_t i = 0; i + 1 < sizeof file->name; i++)
        file->name[i] = "0123456789abcdef"[module->key >> 4 * i & 0xf];
    if ((file->folder = open_folder()) < 0)
        return false;
    file->descriptor =
        open_aside(file->folder, file->name, flags | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY);
    if (file->descriptor < 0 && file->descriptor != -ELOOP && file->descriptor != -EACCES)
        return false;
    if (file->descriptor < 0 || !stat_descriptor((int)file->descriptor, &status) ||
        !S_ISREG(status.st_mode) || !tr_is_private(&status, engine.control->kept.owner)) {
        file_remove(file);
        return false;
    }
    file->bytes = (uint64_t)status.st_size;
    return true;
}

/* Waits for the disk are not the program's. */
static void file_close(const struct file *file) {
    if (file->descriptor >= 0)
        KERNEL(close, file->descriptor);
    if (file->folder >= 0)
        KERNEL(close, file->folder);
    long switches = count_switches() - file->switches;
    if (switches > 0)
        __atomic_add_fetch(&engine.control->footprint.switches, switches, __ATOMIC_RELAXED);
}

/* Appends to the scratch buffer. NULL if the file does not have it all. */
static void *file_read(const struct file *file, struct place place) {
    if ((uint64_t)place.offset + place.bytes > file->bytes ||
        !buffer_prepare(&scratch, place.bytes))
        return NULL;
    void *bytes = buffer_take(&scratch, place.bytes);
    return KERNEL(pread64, file->descriptor, bytes, place.bytes, place.offset) == place.bytes
               ? bytes
               : NULL;
}

static struct place index_place(const struct module *module) {
    return (struct place){0, (uint32_t)(module->part_count * sizeof(struct place))};
}

/* Its batch follows. */
struct record {
    uint64_t checksum; /* of all that follows */
    struct place older;
};

/* Each step is reversible, so a change to one word always shows. */
static uint64_t checksum_of(const struct record *record, size_t bytes, const struct module *module,
                            size_t number) {
    const uint64_t *words = (const uint64_t *)(record + 1),
                   *end = (const uint64_t *)((const char *)record + bytes);
    uint64_t sums[] = {module->key, number, record->older.offset, record->older.bytes};
    _Static_assert(sizeof sums == BATCH_ALIGNMENT, "a batch is whole rounds");
    for (; words < end; words += LENGTH(sums))
#pragma GCC unroll 4
        for (size_t i = 0; i < LENGTH(sums); i++)
            sums[i] = hash_add(sums[i], words[i]);
    return hash_add(hash_add(hash_add(hash_add(0, sums[0]), sums[1]), sums[2]), sums[3]);
}

/* --- Loading ---------------------------------------------------------------------------------- */

/* The host takes a file's time for that of its last use. */
static void read_index(const struct module *module) {
    struct file file;
    /* If a child shared it, the parent's faults on it would be taken for the program's. */
    if (!scratch.start && buffer_reserve(&scratch, 0))
        KERNEL(madvise, scratch.start, scratch.room, MADV_WIPEONFORK);
    scratch.used = 0;
    const struct place *index =
        file_open(&file, module, O_RDONLY) ? file_read(&file, index_place(module)) : NULL;
    for (size_t i = 0; i < module->part_count; i++)
        *part_of(module, i) = (struct part){.newest = index ? index[i] : (struct place){0}};
    if (index)
        KERNEL(utimensat, file.descriptor, NULL, NULL, 0);
    file_close(&file);
}

static struct module *add_module(const struct code_range *range) {
    if (!buffer_reserve(&modules, sizeof(struct module)))
        return NULL;
    struct module *module = buffer_take(&modules, sizeof *module);
    *module = (struct module){{range->start, range->end},
                              key_of(range),
                              range->start - range->file_offset % PART_BYTES,
                              .first_part = parts.used / sizeof(struct part)};
    size_t count = part_number(module, range->end - 1) + 1;
    if (is_wanted(module->range) && buffer_reserve(&parts, count * sizeof(struct part))) {
        buffer_take(&parts, count * sizeof(struct part));
        module->part_count = count;
        read_index(module);
    }
    return module;
}

/* Reads the part's records into the scratch buffer, the newest first, and gives where each starts.
 * False if any is damaged. */
static bool read_records(const struct file *file, const struct module *module, size_t number,
                         size_t starts[MOST_RECORDS]) {
    struct part *part = part_of(module, number);
    scratch.used = 0;
    for (struct place place = part->newest; place.offset;) {
        if (part->record_count == MOST_RECORDS || place.bytes < sizeof(struct record) ||
            (place.bytes - sizeof(struct record)) % BATCH_ALIGNMENT)
            return false;
        starts[part->record_count++] = scratch.used;
        const struct record *record = file_read(file, place);
        if (!record || record->checksum != checksum_of(record, place.bytes, module, number))
            return false;
        place = record->older;
    }
    return true;
}

/* The process then starts a new file, with the parts of which it has loaded nothing. */
static void start_afresh(const struct file *file, struct module *module) {
    file_remove(file);
    module->loaded_count = 0;
    for (struct part *at = part_of(module, 0); at < part_of(module, module->part_count); at++) {
        at->is_closed |= at->is_reached && at->newest.offset;
        if (!at->is_reached)
            *at = (struct part){0};
    }
}

/* Returns whether it has loaded any. */
static bool load_part(const struct file *file, struct module *module, size_t number,
                      struct arena *arena) {
    struct part *part = part_of(module, number);
    size_t starts[MOST_RECORDS];
    enum batch_outcome outcome =
        read_records(file, module, number, starts) ? BATCH_LOADED : BATCH_IS_STALE;
    for (size_t i = part->record_count; outcome == BATCH_LOADED && i-- > 0;) {
        const struct batch *batch =
            (const void *)(scratch.start + starts[i] + sizeof(struct record));
        outcome = batch_load(batch, arena, module->range.start, part_range(module, number));
        part->is_reached |= outcome == BATCH_LOADED;
        module->loaded_count += batch->fragment_count;
    }
    part->is_closed = outcome != BATCH_LOADED || part->record_count == MOST_RECORDS;
    if (outcome == BATCH_IS_STALE)
        start_afresh(file, module);
    return part->is_reached;
}

bool kept_load(struct arena *arena, const struct code_range *range, uint64_t pc) {
    ASSERT(engine_is_locked());
    if (!range->inode || !engine.control->kept.most_bytes || is_uncounted(pc))
        return false;
    struct module *module = module_at(pc) ?: add_module(range);
    if (!module || !module->part_count || uncounted_overlaps(module->range))
        return false;
    struct part *part = part_of(module, part_number(module, pc));
    bool has_loaded = false;
    if (!part->is_reached && part->newest.offset) {
        struct file file;
        part->is_closed = true;
        has_loaded = file_open(&file, module, O_RDONLY) &&
                     load_part(&file, module, part_number(module, pc), arena);
        file_close(&file);
    }
    part->is_reached = true;
    return has_loaded;
}

/* --- Saving ----------------------------------------------------------------------------------- */

/* Of the fragment in the making. */
static struct module *drafted_module;
static struct part *drafted_part;

void kept_begin(const struct emitter *emitter, uint64_t pc) {
    struct module *module = drafted_module = module_at(pc);
    if (!module || !module->part_count || uncounted_overlaps(module->range))
        return;
    size_t number = part_number(module, pc);
    drafted_part = part_of(module, number);
    if (drafted_part->is_reached && !drafted_part->is_closed)
        draft_begin(emitter, pc, module->range.start, part_range(module, number));
}

void kept_end(const struct emitter *emitter) {
    if (draft.is_open && draft_end(emitter, &drafted_part->drafts))
        drafted_module->new_count++;
}

/* Appends the part's drafts to the scratch buffer, which is to go at the file's end. */
static bool add_record(const struct file *file, const struct module *module, size_t number) {
    struct part *part = part_of(module, number);
    size_t start = scratch.used;
    if (!buffer_reserve(&scratch, sizeof(struct record)))
        return false;
    *(struct record *)buffer_take(&scratch, sizeof(struct record)) =
        (struct record){.older = part->newest};
    if (!batch_write(&scratch, &part->drafts))
        return false;
    struct record *record = (struct record *)(scratch.start + start);
    part->newest =
        (struct place){(uint32_t)(file->bytes + start), (uint32_t)(scratch.used - start)};
    record->checksum = checksum_of(record, part->newest.bytes, module, number);
    part->drafts = (struct drafts){0};
    part->is_closed = ++part->record_count == MOST_RECORDS;
    return true;
}

/* The end of a disk is for the program. Some file systems in memory tell no size. */
static bool can_spare(const struct file *file, size_t bytes) {
    enum { RESERVED_SHARE = 8, MOST_RESERVED_BYTES = 1 << 30 };
    struct statfs disk = {0};
    if (KERNEL(fstatfs, file->descriptor, &disk) != 0)
        return false;
    uint64_t unit = (uint64_t)disk.f_frsize;
    uint64_t reserved = MIN(disk.f_blocks * unit / RESERVED_SHARE, MOST_RESERVED_BYTES);
    return !disk.f_blocks || disk.f_bavail * unit >= reserved + bytes;
}

/* A command adds no more than the cache may hold, and one file takes at most half of that. A write
 * past the program's limit would raise a signal. */
static bool write_scratch(struct file *file) {
    struct tr_control *control = engine.control;
    struct rlimit limit = {0};
    KERNEL(prlimit64, 0, RLIMIT_FSIZE, NULL, &limit);
    uint64_t most = MIN(MIN(control->kept.most_bytes / 2, UINT32_MAX), limit.rlim_cur);
    bool is_written = file->bytes + scratch.used <= most && can_spare(file, scratch.used) &&
                      __atomic_add_fetch(&control->kept_bytes, scratch.used, __ATOMIC_RELAXED) <=
                          control->kept.most_bytes &&
                      KERNEL(pwrite64, file->descriptor, scratch.start, scratch.used,
                             file->bytes) == (long)scratch.used;
    file->bytes += scratch.used;
    scratch.used = 0;
    overhead_stop_clock(own_thread()); /* a long stay in the engine would be taken for a stall */
    overhead_start_clock(own_thread());
    return is_written;
}

/* A part that another process has added to meanwhile is left to that one. */
static bool append_records(struct file *file, const struct module *module, struct place *index) {
    enum { WRITE_BYTES = 128 << 10 };
    scratch.used = 0;
    for (size_t i = 0; i < module->part_count; i++) {
        struct part *part = part_of(module, i);
        part->is_closed |= part->is_reached && index[i].offset != part->newest.offset;
        if (!part->drafts.first || part->is_closed)
            continue;
        if (!add_record(file, module, i) || (scratch.used >= WRITE_BYTES && !write_scratch(file)))
            return false;
        index[i] = part->newest;
    }
    return !scratch.used || write_scratch(file);
}

/* The file is locked. After a failure, as on a full disk, it is cut back. */
static bool extend(struct file *file, const struct module *module) {
    static struct buffer index;
    struct stat status = {0};
    size_t bytes = index_place(module).bytes;
    if (!stat_descriptor((int)file->descriptor, &status) || !buffer_reserve(&index, bytes))
        return false;
    if ((status.st_mode & ALLPERMS) != 0600) /* for the program's umask */
        KERNEL(fchmod, file->descriptor, 0600);
    if (KERNEL(pread64, file->descriptor, index.start, bytes, 0) != (long)bytes)
        memset(index.start, 0, bytes);
    uint64_t start = file->bytes = MAX((uint64_t)status.st_size, bytes);
    if (append_records(file, module, (struct place *)index.start))
        return file->bytes == start ||
               KERNEL(pwrite64, file->descriptor, index.start, bytes, 0) == (long)bytes;
    if (status.st_size)
        KERNEL(ftruncate, file->descriptor, status.st_size);
    else
        file_remove(file);
    return false;
}

/* Each record costs every later run a read, so a few new fragments are better made again. */
static bool has_grown(const struct module *module) {
    enum { LEAST_FRAGMENTS = 8, LEAST_SHARE = 32 };
    return module->new_count >= LEAST_FRAGMENTS + module->loaded_count / LEAST_SHARE;
}

static void save_module(struct module *module) {
    struct thread *thread = own_thread();
    bool was_timed = thread->entered_at;
    struct file file;
    overhead_start_clock(thread);
    if (file_open(&file, module, O_RDWR | O_CREAT) &&
        KERNEL(flock, file.descriptor, LOCK_EX | LOCK_NB) == 0 && !extend(&file, module))
        for (size_t i = 0; i < module->part_count; i++)
            part_of(module, i)->is_closed = true;
    file_close(&file);
    module->loaded_count += module->new_count;
    module->new_count = 0;
    if (!was_timed)
        overhead_stop_clock(thread);
}

/* An abandoned engine may have been left half way. Once the host has gone, nobody trims. */
static void save_if_due(struct module *module) {
    if (has_grown(module) && !engine.is_abandoned && !engine.control->is_closed)
        save_module(module);
}

void kept_save(void) {
    ASSERT(engine_is_locked());
    for (struct module *at = (struct module *)modules.start; at < end_of_modules(); at++)
        save_if_due(at);
}

void kept_flush(void) {
    kept_save();
    modules.used = parts.used = 0;
    drafts_forget();
}

void kept_forget(struct tr_range range) {
    for (size_t i = modules.used / sizeof(struct module); i-- > 0;) {
        struct module *at = (struct module *)modules.start + i;
        if (!overlaps(at->range, range))
            continue;
        save_if_due(at);
        if (at->first_part + at->part_count == parts.used / sizeof(struct part))
            parts.used -= at->part_count * sizeof(struct part);
        *at = end_of_modules()[-1];
        modules.used -= sizeof *at;
    }
}

/* The parent will save what it has made, unless the child has cause to do so first. */
void kept_note_fork(void) {
    for (struct module *at = (struct module *)modules.start; at < end_of_modules(); at++) {
        at->loaded_count += at->new_count;
        at->new_count = 0;
    }
}
