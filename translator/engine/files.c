#include "files.h"

#include "cache.h"
#include "maps.h"

#include <linux/magic.h>
#include <signal.h>
#include <sys/statfs.h>

/* Those that this process has had code from. */
struct file {
    uint64_t inode;
    bool is_steady;
};
static struct buffer known;
static uint32_t openings_seen;

static struct file *end_of_known(void) {
    return (struct file *)known.start + known.used / sizeof(struct file);
}

static struct file *known_as(uint64_t inode) {
    for (struct file *at = (struct file *)known.start; at < end_of_known(); at++)
        if (at->inode == inode)
            return at;
    return NULL;
}

static uint64_t hash_of(uint64_t inode) {
    return inode * UINT64_C(0x9e3779b97f4a7c15);
}

static struct tr_file_marks *marks_for(uint64_t inode) {
    return &engine.control->files.marks[(hash_of(inode) >> 48) % TR_FILE_MARKS];
}

static uint64_t bits_for(uint64_t inode) {
    uint64_t bits = 0;
    for (int shift = 30; shift < 48; shift += 6)
        bits |= UINT64_C(1) << (hash_of(inode) >> shift & 63);
    return bits;
}

static bool has_mark(const uint64_t *word, uint64_t inode) {
    return (__atomic_load_n(word, __ATOMIC_SEQ_CST) & bits_for(inode)) == bits_for(inode);
}

/* A writer and a mapper each set their own mark and then look for the other's, so one finds it. */
bool files_note_writer(uint64_t inode) {
    struct tr_files *files = &engine.control->files;
    __atomic_or_fetch(&marks_for(inode)->written, bits_for(inode), __ATOMIC_SEQ_CST);
    if (!has_mark(&marks_for(inode)->mapped, inode))
        return false;
    uint32_t number = __atomic_fetch_add(&files->opening_count, 1, __ATOMIC_SEQ_CST);
    __atomic_store_n(&files->openings[number % TR_FILE_OPENINGS],
                     (uint64_t)(number + 1) << 32 | (uint32_t)inode, __ATOMIC_SEQ_CST);
    return true;
}

static bool was_written(uint64_t inode) {
    __atomic_or_fetch(&marks_for(inode)->mapped, bits_for(inode), __ATOMIC_SEQ_CST);
    return has_mark(&marks_for(inode)->written, inode);
}

/* An entry that is not there, yet or any more, could be for any file that has been written. */
static bool was_opened(uint64_t inode, uint32_t from, uint32_t to) {
    for (uint32_t number = from; number != to; number++) {
        uint64_t entry = __atomic_load_n(&engine.control->files.openings[number % TR_FILE_OPENINGS],
                                         __ATOMIC_SEQ_CST);
        if (entry >> 32 != number + 1)
            return was_written(inode);
        if ((uint32_t)entry == (uint32_t)inode)
            return true;
    }
    return false;
}

bool files_catch_up(void) {
    uint32_t count = __atomic_load_n(&engine.control->files.opening_count, __ATOMIC_SEQ_CST);
    bool has_lost_one = false;
    for (struct file *at = (struct file *)known.start;
         count != openings_seen && at < end_of_known(); at++) {
        if (at->is_steady && was_opened(at->inode, openings_seen, count)) {
            at->is_steady = false;
            has_lost_one = true;
        }
    }
    openings_seen = count;
    if (has_lost_one)
        cache_flush();
    return has_lost_one;
}

void files_forget(void) {
    known.used = 0;
}

bool is_open_for_writing(int descriptor) {
    long flags = KERNEL(fcntl, descriptor, F_GETFL);
    return flags > 0 && (flags & O_ACCMODE) != O_RDONLY;
}

bool is_on_file_system(int descriptor, long magic) {
    struct statfs system = {0};
    return KERNEL(fstatfs, descriptor, &system) == 0 && system.f_type == magic;
}

/* The kernel grants a read lease only if no process has the file open for writing. One that opens
 * it in this instant has us sent a signal, which by default is ignored. Another descriptor would
 * not do, since closing that would release the program's locks. */
static bool can_lease(int descriptor) {
    if (KERNEL(fcntl, descriptor, F_GETLEASE) != F_UNLCK ||
        KERNEL(fcntl, descriptor, F_GETSIG) != 0 || KERNEL(fcntl, descriptor, F_GETOWN) != 0 ||
        KERNEL(fcntl, descriptor, F_SETSIG, SIGURG) != 0)
        return false;
    bool is_granted = KERNEL(fcntl, descriptor, F_SETLEASE, F_RDLCK) == 0;
    if (is_granted)
        KERNEL(fcntl, descriptor, F_SETLEASE, F_UNLCK);
    KERNEL(fcntl, descriptor, F_SETSIG, 0);
    return is_granted;
}

struct search {
    uint64_t inode;
    bool is_found;
};

static bool look_for_sharing(const struct maps_line *line, void *user_data) {
    struct search *search = user_data;
    search->is_found |= line->is_shared && line->inode == search->inode;
    return !search->is_found;
}

/* Among the command's processes, as far as we may see into them. */
static bool is_mapped_shared(uint64_t inode) {
    struct search search = {.inode = inode};
    int32_t last = 0;
    maps_read(look_for_sharing, &search);
    for (size_t i = 0, count = is_in_library() ? 0 : contexts_in_reach(); i < count; i++) {
        int32_t owner = engine.control->contexts[i].owner;
        if (owner > 0 && owner != last)
            maps_read_of(last = owner, owner, look_for_sharing, &search);
    }
    return search.is_found;
}

/* The kernel does not count the maker of a memory file among its writers. Nor, on overlayfs, does
 * it count a shared mapping whose descriptor has been closed. */
static bool has_no_writer(int descriptor, const struct stat *status) {
    if (status->st_nlink == 0) {
        long seals = KERNEL(fcntl, descriptor, F_GET_SEALS);
        return seals > 0 && seals & F_SEAL_WRITE && seals & F_SEAL_SHRINK;
    }
    return can_lease(descriptor) && !(is_on_file_system(descriptor, OVERLAYFS_SUPER_MAGIC) &&
                                      is_mapped_shared(status->st_ino));
}

/* The kernel does not run a file that has a writer. */
static bool is_own_program(uint64_t inode) {
    struct stat status = {0};
    return KERNEL(newfstatat, AT_FDCWD, "/proc/self/exe", &status, 0) == 0 &&
           status.st_ino == inode && status.st_nlink > 0;
}

static bool remember(uint64_t inode, bool is_steady) {
    struct file *file = known_as(inode);
    if (!file && !buffer_reserve(&known, sizeof *file))
        return false;
    if (file && file->is_steady != is_steady)
        cache_flush();
    file = file ?: buffer_take(&known, sizeof *file);
    *file = (struct file){inode, is_steady};
    return is_steady;
}

uint64_t files_note_mapping(int descriptor) {
    struct stat status = {0};
    if (!stat_descriptor(descriptor, &status))
        return 0;
    bool may_have_writer = was_written(status.st_ino) || is_open_for_writing(descriptor);
    remember(status.st_ino, !may_have_writer || has_no_writer(descriptor, &status));
    return status.st_ino;
}

bool files_is_steady(uint64_t inode) {
    const struct file *file = known_as(inode);
    return file ? file->is_steady : remember(inode, !was_written(inode) || is_own_program(inode));
}
