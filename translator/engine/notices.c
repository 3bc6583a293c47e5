#include "notices.h"

#include "exec_request.h"
#include "maps.h"

#include <fcntl.h>

enum { SIGNAL_VALUE = 0x746c6831 };

/* A thread that has the signal and has not answered after so many short waits is stopped, or has no
 * CPU. It will take the signal before it runs anything else. One that is out of reach gets longer.
 */
enum { MOST_WAITS = 50, SHORT_WAIT_NS = 1000000, LONG_WAIT_NS = 20000000 };

bool notices_is_signal(const siginfo_t *info) {
    return info->si_code == SI_QUEUE && info->si_pid == 0 &&
           info->si_value.sival_int == SIGNAL_VALUE;
}

uint32_t notices_take(struct thread *thread) {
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

struct search {
    uint64_t inode; /* or 0 for any */
    bool has_control, has_inode;
};

static bool study_line(const struct maps_line *line, void *user_data) {
    struct search *search = user_data;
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
    long file = KERNEL(open, path, O_RDONLY | O_CLOEXEC);
    if (file < 0)
        return 0;
    long length = KERNEL(read, file, status, PAGE_BYTES - 1);
    KERNEL(close, file);
    status[MAX(length, 0)] = '\n';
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
    struct search search = {.inode = inode};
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

void notices_send_file(struct thread *self, uint64_t inode) {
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

void notices_send_memory(struct thread *self, int32_t id) {
    send(self, NOTICE_MEMORY, process_of(id), 0);
}
