#include "writers.h"

#include "cache.h"
#include "dispatch.h"
#include "exec_request.h"
#include "files.h"
#include "maps.h"
#include "notices.h"
#include "runtime.h"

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

/* `self` is NULL while no other process can have started. */
static void note_memory_writer(struct thread *self, int32_t id) {
    if (!tr_has_hosts_ids(engine.control))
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

void writers_note_inherited(void) {
    if (!is_in_library() &&
        __atomic_exchange_n(&engine.control->files.has_noted_inherited, true, __ATOMIC_SEQ_CST))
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

void writers_note_result(struct thread *thread, uint64_t pc, long result) {
    bool is_made = thread->after_opening && thread->after_opening == real_address(pc);
    thread->after_opening = 0;
    if (is_made && result >= 0)
        note_writer(thread, (int)result);
}

bool writers_heed(struct thread *thread) {
    writers_note_result(thread, thread->pc, (long)thread->registers[RAX]);
    uint32_t notices = notices_take(thread);
    bool is_news = files_catch_up();
    if (notices & NOTICE_MEMORY)
        is_news |= check_own_code();
    return !is_news || !(notices & NOTICE_LATE);
}

static bool is_for_writing(uint64_t flags) {
    return (flags & O_ACCMODE) != O_RDONLY || flags & O_TRUNC;
}

static bool opens_for_writing(const uint64_t *r) {
    switch (r[RAX]) {
    case SYS_open:
        return is_for_writing(r[RSI]);
    case SYS_openat:
    case SYS_open_by_handle_at:
        return is_for_writing(r[RDX]);
    case SYS_openat2:
        return is_readable(r[RDX], sizeof(uint64_t)) &&
               is_for_writing(((const struct open_how *)r[RDX])->flags);
    default:
        return r[RAX] == SYS_creat || r[RAX] == SYS_memfd_create;
    }
}

/* Opening can wait for a FIFO's reader or a lease's holder, and must stay open to signals. So the
 * runtime makes the call, and a notice to itself brings the thread back with the result. */
void writers_call(struct thread *thread) {
    const uint64_t *r = thread->registers;
    struct stat status = {0};
    if (opens_for_writing(r)) {
        thread->after_opening = real_address(thread->pc) + SYSCALL_BYTES;
        __atomic_or_fetch(&context_of(thread)->notices, NOTICE_FILE, __ATOMIC_RELAXED);
    }
    if (r[RAX] == SYS_truncate && KERNEL(newfstatat, AT_FDCWD, r[RDI], &status, 0) == 0)
        note_file_writer(thread, status.st_ino);
    if (r[RAX] == SYS_ptrace && (r[RDI] == PTRACE_POKETEXT || r[RDI] == PTRACE_POKEDATA))
        note_memory_writer(thread, (int32_t)r[RSI]);
    resume_at(thread, runtime_plain_syscall);
}
