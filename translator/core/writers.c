/* Changes to code through a file, through /proc/PID/mem or with ptrace, by any process of a
 * command.
 *
 * The control segment has Bloom filters of the files that have been opened for writing and of those
 * that have code in use. A process that opens a file of both kinds, or another's memory, sends the
 * others notices and waits for them. From then on they check that code before each run. */
#include "core/writers.h"

#include "core/cache.h"
#include "core/dispatch.h"
#include "core/support.h"
#include "exec.h"
#include "task_times.h"
#include "x86/runtime.h"

#include <dirent.h>
#include <linux/magic.h>
#include <linux/openat2.h>
#include <sys/ptrace.h>
#include <sys/statfs.h>

/* --- Files ------------------------------------------------------------------------------------ */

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

/* Returns whether some process may be taking the file for steady, and so must be told.
 *
 * A writer and a mapper each set their own mark and then look for the other's, so one finds it. */
static bool files_note_writer(uint64_t inode) {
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

/* Takes in what all processes have noted. Flushes, and returns true, if a file has stopped being
 * steady. */
static bool files_catch_up(void) {
    ASSERT(engine_is_locked());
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

/* For when no thread has been watching. */
static void files_forget(void) {
    known.used = 0;
}

static bool is_open_for_writing(int descriptor) {
    long flags = KERNEL(fcntl, descriptor, F_GETFL);
    return flags > 0 && (flags & O_ACCMODE) != O_RDONLY;
}

static bool is_on_file_system(int descriptor, long magic) {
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

struct sharing_search {
    uint64_t inode;
    bool is_found;
};

static bool look_for_sharing(const struct maps_line *line, void *user_data) {
    struct sharing_search *search = user_data;
    search->is_found |= line->is_shared && line->inode == search->inode;
    return !search->is_found;
}

/* Among the command's processes, as far as we may see into them. */
static bool is_mapped_shared(uint64_t inode) {
    struct sharing_search search = {.inode = inode};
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

/* --- Notices ---------------------------------------------------------------------------------- */

enum { SIGNAL_VALUE = 0x746c6831 };

/* A thread that has the signal and has not answered after so many short waits is stopped, or has no
 * CPU. It will take the signal before it runs anything else. One that is out of reach gets longer.
 */
enum { MOST_WAITS = 50, SHORT_WAIT_NS = 1000000, LONG_WAIT_NS = 20000000 };

bool notices_is_signal(const siginfo_t *info) {
    return info->si_code == SI_QUEUE && info->si_pid == 0 &&
           info->si_value.sival_int == SIGNAL_VALUE;
}

/* Gives the thread's notices, and clears them. */
static uint32_t notices_take(struct thread *thread) {
    struct tr_context *context = context_of(thread);
    context->thread_id = context->thread_id ?: (int32_t)KERNEL(gettid, 0);
    __atomic_store_n(&context->will_look, false, __ATOMIC_RELAXED);
    if (!__atomic_load_n(&context->notices, __ATOMIC_ACQUIRE))
        return 0;
    uint32_t notices = __atomic_exchange_n(&context->notices, 0, __ATOMIC_SEQ_CST);
    return notices < 2 * NOTICE_LATE ? notices : 0; /* or a program has written over them */
}

static bool may_miss_notice(const struct tr_context *context) {
    uint32_t notices = __atomic_load_n(&context->notices, __ATOMIC_SEQ_CST);
    return notices && !(notices & (NOTICE_SIGNALLED | NOTICE_LATE)) &&
           !__atomic_load_n(&context->will_look, __ATOMIC_SEQ_CST);
}

struct process_search {
    uint64_t inode; /* or 0 for any */
    bool has_control, has_inode;
};

static bool study_line(const struct maps_line *line, void *user_data) {
    struct process_search *search = user_data;
    search->has_control |=
        line->is_shared && is_within(line->range, (uint64_t)&engine.control->files);
    search->has_inode |= line->is_executable && (!search->inode || line->inode == search->inode);
    return !search->has_control || !search->has_inode;
}

static uint64_t mask_in(const char *status, const char *label, size_t length) {
    for (const char *at = status; *at; at++) {
        if (*at == '\n' && memcmp(at + 1, label, length) == 0) {
            at += 1 + length;
            return take_hex(&at);
        }
    }
    return 0;
}

/* One that the thread catches and does not block, or 0. */
static int signal_for(int32_t process, int32_t id) {
    static const char caught[] = "SigCgt:\t", blocked[] = "SigBlk:\t";
    char path[PROC_PATH_BYTES], status[PAGE_BYTES + sizeof caught] = "";
    proc_path(path, "/proc/#/task/#/status", (const int32_t[]){process, id});
    status[tr_read_at(AT_FDCWD, path, status, PAGE_BYTES - 1)] = '\n';
    uint64_t open =
        mask_in(status, caught, sizeof caught - 1) & ~mask_in(status, blocked, sizeof blocked - 1);
    return open & signal_bit(NOTICE_SIGNAL) ? NOTICE_SIGNAL
           : open & signal_bit(SIGFPE)      ? SIGFPE
                                            : 0;
}

enum reach { NEEDLESS, SIGNALLED, OUT_OF_REACH };

/* A thread context can outlast its process, and the signal must not go to a stranger that now has
 * the id. */
static enum reach interrupt(const struct tr_context *context, uint64_t inode) {
    int32_t process = context->owner, id = context->thread_id;
    struct process_search search = {.inode = inode};
    if (process <= 0 || id <= 0 || !tr_has_hosts_ids(engine.control))
        return OUT_OF_REACH;
    if (!maps_read_of(process, id, study_line, &search))
        return KERNEL(kill, process, 0) == -ESRCH ? NEEDLESS : OUT_OF_REACH;
    if (!search.has_control || !search.has_inode)
        return NEEDLESS;
    siginfo_t info = {.si_signo = signal_for(process, id), .si_code = SI_QUEUE};
    info.si_value.sival_int = SIGNAL_VALUE;
    bool is_sent = info.si_signo && may_miss_notice(context) &&
                   KERNEL(rt_tgsigqueueinfo, process, id, info.si_signo, &info) == 0;
    return is_sent ? SIGNALLED : OUT_OF_REACH;
}

/* A thread may be out of reach only for a moment, as when it is in the engine. */
static void see_through(struct tr_context *context, uint64_t inode) {
    enum reach reach = OUT_OF_REACH;
    for (int i = 0; i < MOST_WAITS && may_miss_notice(context); i++) {
        if (reach == OUT_OF_REACH && (reach = interrupt(context, inode)) == NEEDLESS)
            return;
        engine_unlock();
        KERNEL(nanosleep,
               &((struct timespec){0, reach == SIGNALLED || i == 0 ? SHORT_WAIT_NS : LONG_WAIT_NS}),
               NULL);
        engine_lock();
    }
    if (reach != NEEDLESS && may_miss_notice(context))
        __atomic_or_fetch(&context->notices, reach == SIGNALLED ? NOTICE_SIGNALLED : NOTICE_LATE,
                          __ATOMIC_SEQ_CST);
}

void notices_see_through(struct thread *self, struct tr_context *context) {
    __atomic_store_n(&context_of(self)->will_look, true, __ATOMIC_SEQ_CST);
    KERNEL(getpid, 0); /* see send() */
    see_through(context, 0);
}

static bool is_addressed(const struct tr_context *context, const struct tr_context *own,
                         int32_t id) {
    int32_t owner = __atomic_load_n(&context->owner, __ATOMIC_SEQ_CST);
    return context != own && owner && (owner != own->owner || owner < 0) &&
           (!id || owner < 0 || owner == id);
}

/* A thread clears `will_look` and then looks, with no fence. The system call between our two passes
 * takes longer than its store can be held back. */
static void send(struct thread *self, uint32_t notice, int32_t id, uint64_t inode) {
    if (is_in_library())
        return;
    __atomic_store_n(&context_of(self)->will_look, true,
                     __ATOMIC_SEQ_CST); /* two may send at once */
    struct tr_context *first = engine.control->contexts, *end = first + contexts_in_reach();
    for (struct tr_context *context = first; context < end; context++)
        if (is_addressed(context, context_of(self), id))
            __atomic_or_fetch(&context->notices, notice, __ATOMIC_SEQ_CST);
    KERNEL(getpid, 0);
    for (struct tr_context *context = first; context < end; context++)
        if (is_addressed(context, context_of(self), id) && may_miss_notice(context))
            see_through(context, inode);
}

/* These go to other processes, and let go of the lock while they wait for them. `id` is that of a
 * process or a thread, or 0 for all. */
static void notices_send_file(struct thread *self, uint64_t inode) {
    send(self, NOTICE_FILE, 0, inode);
}

/* A thread's memory is that of its whole process. */
static int32_t process_of(int32_t id) {
    for (size_t i = 0, count = contexts_in_reach(); id && i < count; i++) {
        int32_t owner = engine.control->contexts[i].owner;
        long status = owner > 0 ? KERNEL(tgkill, owner, id, 0) : -ESRCH;
        if (status != -ESRCH)
            return status == -ENOSYS ? 0 : owner;
    }
    return id;
}

static void notices_send_memory(struct thread *self, int32_t id) {
    send(self, NOTICE_MEMORY, process_of(id), 0);
}

/* --- System calls that open a way to write ---------------------------------------------------- */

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
    ASSERT(engine_is_locked());
    writers_note_result(thread, thread->pc, syscall_result(&thread->cpu));
    uint32_t notices = notices_take(thread);
    bool is_news = files_catch_up();
    if (notices & NOTICE_MEMORY)
        is_news |= check_own_code();
    return !is_news || !(notices & NOTICE_LATE);
}

static bool is_for_writing(uint64_t flags) {
    return (flags & O_ACCMODE) != O_RDONLY || flags & O_TRUNC;
}

bool opens_for_writing(const struct syscall *call) {
    switch (call->number) {
    case SYS_open:
        return is_for_writing(call->args[1]);
    case SYS_openat:
    case SYS_open_by_handle_at:
        return is_for_writing(call->args[2]);
    case SYS_openat2:
        return is_readable(call->args[2], sizeof(uint64_t)) &&
               is_for_writing(((const struct open_how *)call->args[2])->flags);
    default:
        return call->number == SYS_creat || call->number == SYS_memfd_create;
    }
}

/* Opening can wait for a FIFO's reader or a lease's holder, and must stay open to signals. So the
 * runtime makes the call, and a notice to itself brings the thread back with the result. */
void writers_call(struct thread *thread) {
    const struct syscall call = syscall_in(&thread->cpu);
    struct stat status = {0};
    if (opens_for_writing(&call)) {
        thread->after_opening = real_address(thread->pc) + SYSCALL_BYTES;
        notices_recall(context_of(thread));
    }
    if (call.number == SYS_truncate && KERNEL(newfstatat, AT_FDCWD, call.args[0], &status, 0) == 0)
        note_file_writer(thread, status.st_ino);
    if (call.number == SYS_ptrace &&
        (call.args[0] == PTRACE_POKETEXT || call.args[0] == PTRACE_POKEDATA))
        note_memory_writer(thread, (int32_t)call.args[1]);
    resume_at(thread, runtime_plain_syscall);
}
