/* The system calls that concern the virtual PMU. */
#include "pmu/tables.h"

#include "core/repeatable.h"
#include "core/syscalls.h"

#include <linux/close_range.h>
#include <linux/prctl.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/ptrace.h>

/* --- libpfm4 ---------------------------------------------------------------------------------- */

/* libpfm4 offers no event on a CPU that is newer than itself, and PAPI then counts nothing. So its
 * code alone is told of an older CPU, whose codes the host offers too. */

static struct tr_range libpfm_code;

uint32_t pmu_cpu_signature_at(uint64_t pc) {
    return is_within(libpfm_code, pc) ? engine.pmu->offer.libpfm_signature : 0;
}

static bool is_libpfm(int descriptor) {
    static const char name[] = "/libpfm.so";
    char link[PROC_PATH_BYTES], path[PAGE_BYTES];
    proc_path(link, "/proc/thread-self/fd/#", (const int32_t[]){descriptor});
    long end = KERNEL(readlink, link, path, sizeof path), start = end - 1;
    while (start > 0 && path[start] != '/')
        start--;
    return end - start >= (long)sizeof name - 1 && memcmp(path + start, name, sizeof name - 1) == 0;
}

/* --- Memory ----------------------------------------------------------------------------------- */

void pmu_note_memory(struct thread *thread, long result) {
    const struct syscall call = syscall_in(&thread->cpu);
    const struct tr_pmu_task *task = task_of(thread->pmu.ticket);
    bool maps = call.number == SYS_mmap, is_code = call.args[2] & PROT_EXEC;
    uint64_t start = maps ? (uint64_t)result : call.args[0];
    struct tr_range range = {start, start + call.args[1]};
    if (tr_is_error(result))
        return;
    if (call.number == SYS_munmap || (maps && call.args[3] & MAP_FIXED)) {
        rings_unmap(thread, range);
        libpfm_code = overlaps(range, libpfm_code) ? (struct tr_range){0} : libpfm_code;
    }
    if (maps && is_code && !(call.args[3] & MAP_ANONYMOUS) && engine.pmu->offer.libpfm_signature &&
        is_libpfm((int)call.args[4]))
        libpfm_code = range;
    if ((maps || call.number == SYS_mprotect || call.number == SYS_pkey_mprotect) && task &&
        task->first_counter) {
        pmu_lock();
        record_mappings(thread, range, is_code);
        pmu_unlock();
    }
}

/* --- Calls on an event ------------------------------------------------------------------------ */

/* The kernel does these for any file. We need only know whether overflows are to be signalled. */
static bool serve_general(struct thread *thread, struct tr_pmu_event *event, int descriptor,
                          long *result) {
    *result = forward_syscall(thread);
    event->is_async = (KERNEL(fcntl, descriptor, F_GETFL) & O_ASYNC) != 0;
    descriptor_note(thread, event, descriptor);
    return true;
}

static bool is_for_any_file(unsigned request) {
    return request == FIOASYNC || request == FIONBIO || request == FIOCLEX || request == FIONCLEX;
}

static bool serve_event(struct thread *thread, struct tr_pmu_event *event,
                        const struct syscall *call, long *result) {
    switch (call->number) {
    case SYS_read:
        if (event_is_all_kernels(event))
            return false;
        *result = event_read(thread, event, call->args[1], call->args[2]);
        return true;
    case SYS_ioctl:
        if (is_for_any_file((unsigned)call->args[1]))
            return serve_general(thread, event, (int)call->args[0], result);
        *result = event_ioctl(thread, event, call);
        return true;
    case SYS_mmap:
        if (is_kernels(event))
            return false;
        descriptor_note(thread, event, (int)call->args[4]);
        *result = ring_map(thread, event, call);
        return true;
    default:
        return serve_general(thread, event, (int)call->args[0], result);
    }
}

static bool serve_descriptor(struct thread *thread, const struct syscall *call, uint64_t descriptor,
                             long *result) {
    struct tr_pmu_event *event = descriptor_event(thread, (int)descriptor);
    if (!event)
        return false;
    pmu_lock();
    bool is_served = serve_event(thread, event, call, result);
    pmu_unlock_and_wait(thread);
    return is_served;
}

/* A copy must be known, in case the original is closed first. */
static bool serve_copy(struct thread *thread, const struct syscall *call, long *result) {
    if (!descriptor_event(thread, (int)call->args[0]))
        return false;
    *result = forward_syscall(thread);
    descriptor_event(thread, (int)*result);
    return true;
}

static bool serve_fcntl(struct thread *thread, const struct syscall *call, long *result) {
    int request = (int)call->args[1];
    if (request == F_DUPFD || request == F_DUPFD_CLOEXEC)
        return serve_copy(thread, call, result);
    return request == F_SETFL && serve_descriptor(thread, call, call->args[0], result);
}

/* --- Calls about the thread ------------------------------------------------------------------- */

static void control_own_events(struct thread *thread, unsigned request) {
    EACH_EVENT (event)
        if (event->id && event->opener == thread->pmu.ticket.serial)
            event_control(thread, event, request, false);
}

static bool serve_thread(struct thread *thread, const struct syscall *call, long *result) {
    int request = call->number == SYS_prctl ? (int)call->args[0] : 0;
    bool enables = request == PR_TASK_PERF_EVENTS_ENABLE;
    bool controls = enables || request == PR_TASK_PERF_EVENTS_DISABLE;
    struct tr_pmu_task *task = task_of(thread->pmu.ticket);
    if (!task || (call->number == SYS_prctl && !controls && request != PR_SET_NAME))
        return false;
    *result = forward_syscall(thread);
    struct reading reading;
    reading_begin(&reading, thread, task);
    pmu_lock();
    if (controls)
        control_own_events(thread, enables ? PERF_EVENT_IOC_ENABLE : PERF_EVENT_IOC_DISABLE);
    else if (request == PR_SET_NAME)
        record_name(thread, false);
    else
        counters_note_cpu(&reading);
    pmu_unlock_and_wait(thread);
    *result = controls ? 0 : *result;
    return true;
}

bool pmu_serve(struct thread *thread, long *result) {
    const struct syscall call = syscall_in(&thread->cpu);
    if (call.number != SYS_execve && call.number != SYS_execveat)
        tracing_settle(thread, false);
    switch (call.number) {
    case SYS_ptrace:
        *result = 0;
        return (int)call.args[0] == PTRACE_TRACEME && tracing_put_off(thread);
    case SYS_perf_event_open:
        pmu_lock();
        *result = event_open(thread, &call);
        pmu_unlock_and_wait(thread);
        return true;
    case SYS_read:
    case SYS_ioctl:
        return serve_descriptor(thread, &call, call.args[0], result);
    case SYS_mmap:
        return !(call.args[3] & MAP_ANONYMOUS) &&
               serve_descriptor(thread, &call, call.args[4], result);
    case SYS_fcntl:
        return serve_fcntl(thread, &call, result);
    case SYS_dup:
        return serve_copy(thread, &call, result);
    case SYS_close:
        return descriptor_close(thread, (int)call.args[0], result);
    case SYS_dup2:
    case SYS_dup3:
        return descriptor_close(thread, (int)call.args[1], result) ||
               serve_copy(thread, &call, result);
    case SYS_close_range:
        if (!((uint32_t)call.args[2] & ~CLOSE_RANGE_UNSHARE))
            descriptors_close(thread, (uint32_t)call.args[0], (uint32_t)call.args[1]);
        return false;
    case SYS_prctl:
        return serve_thread(thread, &call, result);
    case SYS_sched_setaffinity:
        return !is_repeatable() && serve_thread(thread, &call, result);
    case SYS_poll:
    case SYS_ppoll:
    case SYS_select:
    case SYS_pselect6:
    case SYS_epoll_wait:
    case SYS_epoll_pwait:
    case SYS_epoll_pwait2:
        descriptors_prepare_poll(thread);
        return false;
    default:
        return false;
    }
}
