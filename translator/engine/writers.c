#include "writers.h"

#include "cache.h"
#include "dispatch.h"
#include "exec_request.h"
#include "files.h"
#include "maps.h"
#include "notices.h"
#include "runtime.h"
#include "tasks.h"

#include <dirent.h>
#include <linux/magic.h>
#include <linux/openat2.h>
#include <sys/ptrace.h>

/* Returns whether that is news. */
static bool check_own_code(void) {
    if (engine.checks_all_code)
        return false;
    cache_flush();
    return engine.checks_all_code = true;
}

bool writers_heed(struct thread *thread) {
    uint32_t notices = notices_take(thread);
    bool is_news = files_catch_up();
    if (notices & NOTICE_MEMORY)
        is_news |= check_own_code();
    return !is_news || !(notices & NOTICE_LATE);
}

/* `self` is NULL while no other process can have started. */
static void note_memory_writer(struct thread *self, int32_t id) {
    if (!tr_has_hosts_ids(engine.board))
        id = 0;
    if (!id || KERNEL(tgkill, KERNEL(getpid, 0), id, 0) != -ESRCH)
        check_own_code();
    if (self)
        notices_send_memory(self, id);
}

static void note_file_writer(struct thread *self, uint64_t inode) {
    if (!files_note_writer(inode))
        return;
    files_catch_up();
    if (self)
        notices_send_file(self, inode);
}

enum { NOT_MEMORY = -1 };

/* The id in ".../ID/mem", or 0 if the file's name cannot be had. */
static int32_t id_of_memory(int descriptor) {
    static const char ending[] = "/mem";
    char link[PROC_PATH_BYTES], name[256];
    proc_path(link, "/proc/thread-self/fd/#", (const int32_t[]){descriptor});
    long length = KERNEL(readlink, link, name, sizeof name) - (long)(sizeof ending - 1);
    if (length <= 0)
        return 0;
    if (memcmp(name + length, ending, sizeof ending - 1) != 0)
        return NOT_MEMORY;
    while (length > 0 && name[length - 1] != '/')
        length--;
    return (int32_t)decimal_at(name + length);
}

static void note_writer(struct thread *self, int descriptor) {
    struct stat status = {0};
    if (!stat_descriptor(descriptor, &status)) {
        check_own_code();
    } else if (status.st_mode == (S_IFREG | S_IRUSR | S_IWUSR) &&
               is_on_file_system(descriptor, PROC_SUPER_MAGIC)) {
        int32_t id = id_of_memory(descriptor);
        if (id != NOT_MEMORY)
            note_memory_writer(self, id);
    } else if (S_ISREG(status.st_mode)) {
        note_file_writer(self, status.st_ino);
    }
}

void writers_take_stock(void) {
    if (!is_in_library() &&
        __atomic_exchange_n(&engine.board->files.has_stock, true, __ATOMIC_SEQ_CST))
        return;
    files_forget();
    long folder = KERNEL(open, "/proc/thread-self/fd", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (folder < 0)
        return;
    _Alignas(struct dirent64) char entries[1024] = {0};
    for (long got; (got = KERNEL(getdents64, folder, entries, sizeof entries)) > 0;) {
        const struct dirent64 *entry;
        for (long at = 0; at < got; at += entry->d_reclen) {
            entry = (const struct dirent64 *)(entries + at);
            int descriptor = (int)decimal_at(entry->d_name);
            if (entry->d_name[0] != '.' && is_open_for_writing(descriptor))
                note_writer(NULL, descriptor);
        }
    }
    KERNEL(close, folder);
}

static long make_writer(struct thread *thread) {
    engine_unlock();
    long descriptor = forward_syscall(thread);
    engine_lock();
    if (descriptor >= 0)
        note_writer(thread, (int)descriptor);
    return descriptor;
}

static bool opens_for_writing(uint64_t flags) {
    return (flags & O_ACCMODE) != O_RDONLY || flags & O_TRUNC;
}

/* Opening a FIFO or a device can wait for good, and must stay open to signals. */
static long open_file(struct thread *thread, int folder, uint64_t path, uint64_t flags) {
    struct stat status = {0};
    if (!opens_for_writing(flags) || (KERNEL(newfstatat, folder, path, &status, 0) == 0 &&
                                      !S_ISREG(status.st_mode) && !S_ISDIR(status.st_mode)))
        resume_at(thread, runtime_plain_syscall);
    return make_writer(thread);
}

static uint64_t flags_in(uint64_t how) {
    return is_readable(how, sizeof(uint64_t)) ? ((const struct open_how *)how)->flags : O_RDONLY;
}

long writers_call(struct thread *thread) {
    const uint64_t *r = thread->registers;
    struct stat status = {0};
    switch (r[RAX]) {
    case SYS_open:
        return open_file(thread, AT_FDCWD, r[RDI], r[RSI]);
    case SYS_creat:
        return open_file(thread, AT_FDCWD, r[RDI], O_WRONLY);
    case SYS_openat:
        return open_file(thread, (int)r[RDI], r[RSI], r[RDX]);
    case SYS_openat2:
        return open_file(thread, (int)r[RDI], r[RSI], flags_in(r[RDX]));
    case SYS_open_by_handle_at:
        if (opens_for_writing(r[RDX]))
            return make_writer(thread);
        break;
    case SYS_memfd_create:
        return make_writer(thread);
    case SYS_truncate:
        if (KERNEL(newfstatat, AT_FDCWD, r[RDI], &status, 0) == 0)
            note_file_writer(thread, status.st_ino);
        break;
    default:
        if (r[RDI] == PTRACE_POKETEXT || r[RDI] == PTRACE_POKEDATA)
            note_memory_writer(thread, (int32_t)r[RSI]);
    }
    resume_at(thread, runtime_plain_syscall);
}
