/* The descriptors of the virtual PMU's events.
 *
 * Each is a pipe of its own, open for both reading and writing, and is known by its inode. So the
 * kernel does dup, fork, exec and the passing of descriptors, and can say when the last has been
 * closed. A byte in the pipe wakes poll(), and has the kernel send the signal of O_ASYNC to the
 * owner that the program has set. Any process of the command can put one there, through /proc. */
#include "pmu/tables.h"

#include "core/syscalls.h"

#include <poll.h>
#include <signal.h>
#include <sys/ioctl.h>

/* No ordinary pipe is sticky, so the shared tables cannot be made to lead us to one. */
enum { OUR_MODE = S_IFIFO | S_ISVTX | S_IRUSR | S_IWUSR };

/* --- Which event a descriptor is -------------------------------------------------------------- */

/* What this process has found of each, until it is closed: an event's number, below the low bits of
 * its id. A child of vfork has other descriptors, and does not use this. */
enum { UNKNOWN = 0, NO_EVENT = TR_PMU_EVENTS };
static uint32_t known_end, ours_end;

static uint32_t mark_of(const struct tr_pmu_event *event) {
    return event ? (uint32_t)event->id << 16 | NUMBER_OF(events, event) : NO_EVENT;
}

static struct tr_pmu_event *known_event(uint32_t descriptor) {
    struct tr_pmu_event *event = event_at(pmu_private->descriptors[descriptor]);
    return event->id && mark_of(event) == pmu_private->descriptors[descriptor] ? event : NULL;
}

static bool may_remember(const struct thread *self, int descriptor) {
    return (uint32_t)descriptor < LENGTH(pmu_private->descriptors) && is_in_commands_process(self);
}

static void remember(const struct thread *self, int descriptor, const struct tr_pmu_event *event) {
    if (!may_remember(self, descriptor))
        return;
    pmu_private->descriptors[descriptor] = mark_of(event);
    known_end = MAX(known_end, (uint32_t)descriptor + 1);
    ours_end = event ? MAX(ours_end, (uint32_t)descriptor + 1) : ours_end;
}

/* The kernel's events are among the files that have no type. */
static struct tr_pmu_event *identify(int descriptor, const struct stat *status) {
    uint64_t id = 0;
    if (!(status->st_mode & S_IFMT))
        KERNEL(ioctl, descriptor, PERF_EVENT_IOC_ID, &id);
    if (id || status->st_mode == OUR_MODE)
        EACH_EVENT (event)
            if (id ? event->id == id : event->inode == status->st_ino)
                return event;
    return NULL;
}

struct tr_pmu_event *descriptor_event(const struct thread *self, int descriptor) {
    struct stat status;
    if (may_remember(self, descriptor) && pmu_private->descriptors[descriptor] != UNKNOWN)
        return known_event((uint32_t)descriptor);
    if (!engine.pmu->last_event || descriptor < 0 || !stat_descriptor(descriptor, &status))
        return NULL;
    struct tr_pmu_event *event = identify(descriptor, &status);
    remember(self, descriptor, event);
    return event;
}

int descriptor_of(const struct thread *self, const struct tr_pmu_event *event) {
    int descriptor = event->descriptor;
    if (descriptor_event(self, descriptor) == event)
        return descriptor;
    for (descriptor = 0; (uint32_t)descriptor < ours_end; descriptor++)
        if (may_remember(self, descriptor) && known_event((uint32_t)descriptor) == event)
            return descriptor;
    return -1;
}

void descriptor_note(struct thread *self, struct tr_pmu_event *event, int descriptor) {
    remember(self, descriptor, event);
    event->process = own_process(self);
    event->descriptor = descriptor;
}

/* --- Opening and closing ---------------------------------------------------------------------- */

static long reopen(int descriptor, int access) {
    char path[PROC_PATH_BYTES];
    proc_path(path, "/proc/thread-self/fd/#", (const int32_t[]){descriptor});
    return KERNEL(open, path, access | O_NONBLOCK | O_CLOEXEC);
}

static void change_access(int descriptor, int access, bool closes_on_exec) {
    long other = reopen(descriptor, access);
    if (other < 0)
        return;
    KERNEL(dup3, other, descriptor, closes_on_exec ? O_CLOEXEC : 0);
    KERNEL(close, other);
}

/* It does not block, in case a process that runs natively comes to read it. */
long descriptor_make(struct thread *self, struct tr_pmu_event *event, bool closes_on_exec) {
    int ends[2] = {0};
    struct stat status = {0};
    long result = KERNEL(pipe2, ends, O_NONBLOCK | (closes_on_exec ? O_CLOEXEC : 0));
    if (result < 0)
        return result;
    KERNEL(close, ends[1]);
    KERNEL(fcntl, ends[0], F_SETPIPE_SZ, PAGE_BYTES); /* a user's pipes have a quota */
    change_access(ends[0], O_RDWR, closes_on_exec);
    if ((result = KERNEL(fchmod, ends[0], OUR_MODE & ~S_IFMT)) < 0) {
        KERNEL(close, ends[0]);
        return result;
    }
    stat_descriptor(ends[0], &status);
    event->inode = status.st_ino;
    descriptor_note(self, event, ends[0]);
    return ends[0];
}

/* Closes a pipe's end for writing, and says whether that had any reader left. */
static bool is_unread(long writer) {
    struct pollfd end = {(int)writer, 0, 0};
    KERNEL(poll, &end, 1, 0);
    KERNEL(close, writer);
    return end.revents & POLLERR;
}

/* The kernel's event is taken to end with the descriptors of the process that uses it. */
static long close_event(struct thread *self, struct tr_pmu_event *event, int descriptor,
                        const struct syscall *call) {
    long writer = is_kernels(event) ? -1 : reopen(descriptor, O_WRONLY);
    long result = syscall_make(call);
    if (may_remember(self, descriptor))
        pmu_private->descriptors[descriptor] = UNKNOWN;
    bool is_last = writer >= 0 && is_unread(writer);
    pmu_lock();
    if (result >= 0 && !is_last && is_same_name(event->process, own_process(self))) {
        event->descriptor = descriptor_of(self, event);
        is_last = writer < 0 && event->descriptor < 0;
    }
    event->is_closed |= is_last;
    event_release(self, event);
    pmu_unlock();
    return result;
}

bool descriptor_close(struct thread *self, int descriptor, long *result) {
    struct tr_pmu_event *event = descriptor_event(self, descriptor);
    const struct syscall call = syscall_in(&self->cpu);
    if (event)
        *result = close_event(self, event, descriptor, &call);
    else if (may_remember(self, descriptor))
        pmu_private->descriptors[descriptor] = UNKNOWN;
    return event;
}

void descriptors_close(struct thread *self, uint32_t first, uint32_t last) {
    for (uint32_t at = first; at <= last && at < known_end && is_in_commands_process(self); at++) {
        if (known_event(at))
            close_event(self, known_event(at), (int)at, &(struct syscall){SYS_close, {at}});
        pmu_private->descriptors[at] = UNKNOWN;
    }
}

/* --- Waking ----------------------------------------------------------------------------------- */

static bool is_pipe_of(const struct stat *status, const struct tr_pmu_event *event) {
    return status->st_mode == OUR_MODE && status->st_ino == event->inode;
}

/* It needs no lock of the engine's. -1 if the event's last user is another process. */
static int own_descriptor(const struct thread *self, const struct tr_pmu_event *event) {
    struct stat status = {0};
    int descriptor = event->descriptor;
    return is_same_name(event->process, own_process(self)) &&
                   stat_descriptor(descriptor, &status) && is_pipe_of(&status, event)
               ? descriptor
               : -1;
}

static long open_others(const struct tr_pmu_event *event) {
    char path[PROC_PATH_BYTES];
    struct stat status = {0};
    proc_path(path, "/proc/#/fd/#",
              (const int32_t[]){MAX(event->process.id, 0), MAX(event->descriptor, 0)});
    long place = KERNEL(open, path, O_PATH | O_CLOEXEC);
    if (place < 0)
        return place;
    bool is_it = stat_descriptor((int)place, &status) && is_pipe_of(&status, event);
    long descriptor = is_it ? reopen((int)place, O_RDWR) : -1;
    KERNEL(close, place);
    return descriptor;
}

/* The room that a read makes would be signalled too. */
static void empty_pipe(struct tr_pmu_event *event, int descriptor) {
    char bytes[PAGE_BYTES];
    long flags = KERNEL(fcntl, descriptor, F_GETFL);
    KERNEL(fcntl, descriptor, F_SETFL, O_NONBLOCK);
    KERNEL(read, descriptor, bytes, sizeof bytes);
    KERNEL(fcntl, descriptor, F_SETFL, flags);
    event->unread_wakeups = 0;
}

/* The program may have made the pipe block, so it never gets full. */
void descriptor_wake(const struct thread *self, struct tr_pmu_event *event) {
    int own = own_descriptor(self, event);
    long descriptor = own >= 0 ? own : open_others(event);
    if (descriptor < 0)
        return;
    mask_signals();
    if (event->unread_wakeups >= PAGE_BYTES / 2)
        empty_pipe(event, (int)descriptor);
    event->unread_wakeups += KERNEL(write, descriptor, "", 1) == 1;
    event->is_wakeup_seen = false;
    if (own < 0)
        KERNEL(close, descriptor);
}

int descriptor_own_signal(const struct thread *self, const struct tr_pmu_event *event) {
    const struct tr_pmu_task *task = task_of(self->pmu.ticket);
    struct f_owner_ex owner = {0};
    int descriptor = own_descriptor(self, event);
    if (descriptor < 0 || KERNEL(fcntl, descriptor, F_GETOWN_EX, &owner) < 0 ||
        owner.pid != (owner.type == F_OWNER_TID ? task->name.id : task->process))
        return 0;
    return (int)KERNEL(fcntl, descriptor, F_GETSIG) ?: SIGIO;
}

/* The kernel hangs up just before it sends SIGCHLD, and a reader may spin from the one to the
 * other. Our events end before their process has even called exit. */
static void await_death(const struct thread *self, struct tr_pmu_name process) {
    enum { PATIENCE_MS = 1000 };
    if (!process.id || process.space != own_process(self).space)
        return;
    struct pollfd death = {(int)KERNEL(pidfd_open, process.id, 0), POLLIN, 0};
    if (death.fd < 0)
        return;
    KERNEL(poll, &death, 1, PATIENCE_MS);
    KERNEL(close, death.fd);
}

/* The kernel reports each wakeup to one poll(). We cannot tell that one has, but the reader may
 * have taken the records, or have polled before. A pipe with no writer hangs up, as an event does
 * when its tasks have ended. */
static void prepare_poll(struct tr_pmu_event *event, int descriptor) {
    if (event->unread_wakeups && (event->is_wakeup_seen || ring_is_read(ring_owner(event))))
        empty_pipe(event, descriptor);
    event->is_wakeup_seen = true;
    if (!event->first_counter && (KERNEL(fcntl, descriptor, F_GETFL) & O_ACCMODE) == O_RDWR)
        change_access(descriptor, O_RDONLY, KERNEL(fcntl, descriptor, F_GETFD) & FD_CLOEXEC);
}

void descriptors_prepare_poll(struct thread *self) {
    if (!ours_end || !is_in_commands_process(self))
        return;
    struct tr_pmu_name exiting = {0};
    pmu_lock();
    for (uint32_t at = 0; at < ours_end; at++) {
        struct tr_pmu_event *event = known_event(at);
        if (!event || is_kernels(event) || !ring_owner(event)->ring.pages)
            continue;
        prepare_poll(event, (int)at);
        if (!event->first_counter && event->exiting.id) {
            exiting = event->exiting;
            event->exiting.id = 0;
        }
    }
    pmu_unlock();
    await_death(self, exiting);
}
