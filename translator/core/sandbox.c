/* Living within the program's seccomp filters and resource limits.
 *
 * The kernel holds our system calls and our memory against the program. So each call of our own is
 * first run through copies of its filters, and a call of its own that may have failed for the
 * memory that we take is made again natively. Where both cannot be had, the program comes first
 * and goes native. Its sleeping threads then leave as they wake, with no system call. */
#include "core/sandbox.h"

#include "core/cache.h"
#include "core/dispatch.h"
#include "core/support.h"
#include "core/syscalls.h"
#include "exec.h"
#include "filters.h"
#include "x86/runtime.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/socket.h>

/* --- Resource limits -------------------------------------------------------------------------- */

static const struct tr_range own_range = {OWN_RANGE_START, OWN_RANGE_END};
static bool program_maps_in_own_range;

uint64_t limit_of(int resource) {
    static uint64_t inverses[RLIM_NLIMITS]; /* so that they start as infinite */
    struct rlimit limit = {0};
    if (KERNEL(prlimit64, 0, resource, NULL, &limit) == 0)
        inverses[resource] = ~limit.rlim_cur;
    return ~inverses[resource];
}

/* A stack that cannot grow kills the program, with no call that could be made again. And a signal
 * that we send again needs a place in the queue. */
void limits_read(void) {
    enum { MOST_STACK_BYTES = 1 << 30, FEW_SIGNALS = 1024 };
    bool is_limited = !is_in_library() && limit_of(RLIMIT_AS) != RLIM_INFINITY;
    uint64_t stack_bytes = is_limited ? limit_of(RLIMIT_STACK) : 0;
    headroom_bytes = MIN(stack_bytes, MOST_STACK_BYTES);
    runtime_masks_on_entry |= limit_of(RLIMIT_SIGPENDING) < FEW_SIGNALS;
}

static bool is_limited_above(int resource, uint64_t bytes) {
    uint64_t limit = limit_of(resource);
    return limit != RLIM_INFINITY && bytes < limit;
}

/* brk fails by returning the old end. */
static bool may_have_failed_for_us(const struct syscall *call, long result) {
    if (call->number == SYS_brk ? call->args[0] <= (uint64_t)result : result != -ENOMEM)
        return false;
    uint64_t bytes = call->number == SYS_brk      ? call->args[0] - (uint64_t)result
                     : call->number == SYS_mremap ? call->args[2] - call->args[1]
                     : call->number == SYS_shmat  ? 0
                                                  : call->args[1];
    return is_limited_above(RLIMIT_AS, bytes) || is_limited_above(RLIMIT_DATA, bytes);
}

void limits_check(struct thread *thread, long result) {
    const struct syscall call = syscall_in(&thread->cpu);
    if (may_have_failed_for_us(&call, result))
        abandon(thread, TR_NO_MEMORY);
    if (!tr_is_error(result) &&
        (call.number == SYS_mmap || call.number == SYS_mremap || call.number == SYS_shmat))
        program_maps_in_own_range |= overlaps(
            own_range,
            (struct tr_range){(uint64_t)result,
                              (uint64_t)result + call.args[call.number == SYS_mremap ? 2 : 1] + 1});
    if (!has_headroom())
        abandon_engine(TR_NO_MEMORY);
}

static bool is_programs(struct tr_range range) {
    uint64_t control = (uint64_t)engine.control;
    struct tr_range image_and_control = {
        control - TR_IMAGE_BYTES,
        control + tr_control_bytes(engine.control->context_limit, engine.control->tree_nodes)};
    return !is_kernel_address(range.start) && !overlaps(range, own_range) &&
           !overlaps(range, image_and_control) && !cache_overlaps(range);
}

bool is_our_mapping(struct tr_range range) {
    return !program_maps_in_own_range && !is_kernel_address(range.start) && !is_programs(range);
}

static bool add_bytes(const struct maps_line *line, void *total) {
    *(uint64_t *)total += is_programs(line->range) ? line->range.end - line->range.start : 0;
    return true;
}

/* As for mlockall(), it does not matter if some pages cannot be faulted in. */
static bool lock_mapping(const struct maps_line *line, void *flags) {
    if (is_programs(line->range))
        KERNEL(mlock2, line->range.start, line->range.end - line->range.start,
               *(const int *)flags & MCL_ONFAULT ? MLOCK_ONFAULT : 0);
    return true;
}

/* The kernel holds all that is mapped against the limit, and would fault in all of ours. So that
 * call is made only to check the flags and the privilege. A filter might forbid the others. */
long lock_programs_memory(struct thread *thread) {
    int flags = (int)syscall_in(&thread->cpu).args[0];
    uint64_t bytes = 0;
    future_is_locked |= (flags & MCL_FUTURE) != 0;
    if (!(flags & MCL_CURRENT))
        return forward_syscall(thread);
    if (program_maps_in_own_range || context_of(thread)->filters || !maps_read(add_bytes, &bytes))
        abandon(thread, TR_NO_MEMORY);
    long status = KERNEL(mlockall, flags | MCL_ONFAULT);
    if (status < 0 && (status != -ENOMEM || bytes > limit_of(RLIMIT_MEMLOCK)))
        return status;
    KERNEL(munlockall, 0);
    maps_read(lock_mapping, &flags);
    return flags & MCL_FUTURE ? KERNEL(mlockall, flags & ~MCL_CURRENT) : 0;
}

/* A native thread may be in our signal handler. */
bool give_memory_back(const struct thread *thread) {
    struct tr_control *control = engine.control;
    cache_free_retired();
    if (!is_in_commands_process(thread) || threads_any_other(thread, true))
        return false;
    cache_take_down();
    if (control->tree_nodes)
        unmap_pages(tr_call_tree_of(control, control->context_limit),
                    tr_control_bytes(0, control->tree_nodes) - tr_contexts_end(0));
    return !engine.has_native_threads && !threads_any_other(thread, false) &&
           !program_maps_in_own_range;
}

/* --- Seccomp filters -------------------------------------------------------------------------- */

enum { DENY_WRITE_EXECUTE = 65 /* PR_SET_MDWE */ };

struct filter {
    const struct sock_filter *steps;
    size_t count;
};

#define ALLOWS(filter, name, ...)                                                                  \
    tr_filter_allows((filter).steps, (filter).count, &TR_CALL(name, __VA_ARGS__))
#define ALWAYS_ALLOWS(filter, name)                                                                \
    ALLOWS(filter, name, TR_ANY, TR_ANY, TR_ANY, TR_ANY, TR_ANY, TR_ANY)

static bool allows_mapping(struct filter filter, int protection) {
    return ALLOWS(filter, mmap, TR_ANY, TR_ANY, protection,
                  MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0) &&
           ALLOWS(filter, mprotect, TR_ANY, TR_ANY, protection);
}

/* A native thread makes these too, in our handlers and in the patch of sigaction(). */
static bool allows_signal_handling(struct filter filter) {
    return ALWAYS_ALLOWS(filter, rt_sigprocmask) && ALWAYS_ALLOWS(filter, rt_sigaction) &&
           ALWAYS_ALLOWS(filter, rt_sigreturn) && ALWAYS_ALLOWS(filter, arch_prctl) &&
           ALWAYS_ALLOWS(filter, getpid) && ALWAYS_ALLOWS(filter, gettid) &&
           (ALWAYS_ALLOWS(filter, rt_tgsigqueueinfo) || ALWAYS_ALLOWS(filter, tgkill)) &&
           ALLOWS(filter, futex, TR_ANY, FUTEX_WAIT_PRIVATE, TR_ANY, TR_ANY) &&
           ALLOWS(filter, futex, TR_ANY, FUTEX_WAKE_PRIVATE, TR_ANY);
}

static bool allows_engine(struct filter filter) {
    return allows_signal_handling(filter) && ALWAYS_ALLOWS(filter, read) &&
           ALWAYS_ALLOWS(filter, close) && ALWAYS_ALLOWS(filter, munmap) &&
           ALWAYS_ALLOWS(filter, mremap) && allows_mapping(filter, PROT_READ | PROT_WRITE) &&
           allows_mapping(filter, PROT_READ | PROT_EXEC) &&
           allows_mapping(filter, PROT_READ | PROT_WRITE | PROT_EXEC);
}

/* The program's calls come from our code, which neither a filter nor a supervisor must see. */
static bool can_tell_us_apart(struct filter filter) {
    for (const struct sock_filter *at = filter.steps; at < filter.steps + filter.count; at++) {
        uint32_t action = at->k & SECCOMP_RET_ACTION_FULL;
        if (at->code == (BPF_LD | BPF_W | BPF_ABS) &&
            at->k - offsetof(struct seccomp_data, instruction_pointer) < sizeof(uint64_t))
            return true;
        if (at->code == (BPF_RET | BPF_A) ||
            (at->code == (BPF_RET | BPF_K) &&
             (action == SECCOMP_RET_TRACE || action == SECCOMP_RET_USER_NOTIF)))
            return true;
    }
    return false;
}

/* It allows exec, but neither of the injector's ways to give the new program the control
 * segment. */
static bool would_keep_injector_out(struct filter filter) {
    return ALWAYS_ALLOWS(filter, execve) && !ALLOWS(filter, open, TR_ANY, O_RDWR | O_CLOEXEC) &&
           !(ALLOWS(filter, socketpair, AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0, TR_ANY) &&
             ALWAYS_ALLOWS(filter, recvmsg));
}

/* Its number is one that the program will reach last, if at all. 0 if there can be none. */
static int32_t keep_control_file(void) {
    enum { USUAL_LIMIT = 1024 };
    long file = tr_has_hosts_ids(engine.control)
                    ? KERNEL(open, engine.control->path, O_RDWR | O_CLOEXEC)
                    : -1;
    if (file < 0)
        return 0;
    struct stat status = {0};
    bool is_ours =
        stat_descriptor((int)file, &status) && tr_is_control_file(engine.control, &status);
    long kept = is_ours ? KERNEL(fcntl, file, F_DUPFD, USUAL_LIMIT - 1) : 0;
    KERNEL(close, file);
    return (int32_t)MAX(kept, 0);
}

static bool sets_filter(const struct syscall *call) {
    return call->number == SYS_seccomp
               ? (uint32_t)call->args[0] == SECCOMP_SET_MODE_FILTER
               : (int)call->args[0] == PR_SET_SECCOMP && call->args[1] == SECCOMP_MODE_FILTER;
}

static bool is_for_all_threads(const struct thread *thread) {
    const struct syscall call = syscall_in(&thread->cpu);
    return call.number == SYS_seccomp && call.args[1] & SECCOMP_FILTER_FLAG_TSYNC;
}

/* Libraries look for the kernel's features with calls that must fail. */
bool sandbox_is_entered_by(const struct thread *thread) {
    const struct syscall call = syscall_in(&thread->cpu);
    int request = (int)call.args[0];
    if (sets_filter(&call))
        return call.args[2];
    if (call.number == SYS_seccomp)
        return request == SECCOMP_SET_MODE_STRICT && !(uint32_t)call.args[1] && !call.args[2];
    return call.args[1] && (request == PR_SET_SECCOMP || request == PR_SET_SYSCALL_USER_DISPATCH ||
                            request == DENY_WRITE_EXECUTE);
}

/* The sandbox may be meant to rule out memory that is both writable and executable. */
static void stop_writing_code(void) {
    extern const char etext[] __attribute__((visibility("hidden")));
    uint64_t end = roundup((uint64_t)etext, PAGE_BYTES);
    KERNEL(mprotect, TR_IMAGE_ADDRESS, end - TR_IMAGE_ADDRESS, PROT_READ | PROT_EXEC);
    KERNEL(mprotect, end, TR_CONTROL_ADDRESS - end,
           PROT_READ | PROT_WRITE); /* up to the first gap */
}

/* Our handlers make system calls too, so a command's threads all go even if the filter is for one.
 * In the library the others keep their sets if they can. */
static _Noreturn void leave_first(struct thread *thread, struct filter filter) {
    tr_note_loss(engine.control, TR_SANDBOXED, NULL);
    if (is_in_library() ? is_for_all_threads(thread) || !allows_signal_handling(filter)
                        : is_in_commands_process(thread))
        release_others(thread);
    if (is_in_commands_process(thread) && !threads_any_other(thread, true))
        stop_writing_code();
    abandon(thread, TR_SANDBOXED);
}

/* Puts the steps after those in use, where the program cannot change them under us. None if there
 * is no room, or they cannot be read. */
static struct filter copy_filter(struct tr_filters *filters, uint64_t address) {
    const struct sock_fprog *given = (const struct sock_fprog *)address;
    if (filters->count >= TR_MAX_FILTERS || !is_readable(address, sizeof *given))
        return (struct filter){0};
    struct sock_fprog program = *given;
    size_t used = filters->starts[filters->count], bytes = program.len * sizeof *program.filter;
    if (used + program.len > LENGTH(filters->steps))
        return (struct filter){0};
    for (size_t offset = 0; offset < bytes; offset += PAGE_BYTES)
        if (!is_readable((uint64_t)program.filter + offset, MIN(bytes - offset, PAGE_BYTES)))
            return (struct filter){0};
    filters->starts[filters->count + 1] = (uint16_t)(used + program.len);
    return (struct filter){memcpy(filters->steps + used, program.filter, bytes), program.len};
}

static void give_filter(struct thread *self, uint32_t number) {
    context_of(self)->filters |= 1U << number;
    for (struct thread *at = engine.threads; at && is_for_all_threads(self); at = at->next)
        if (at->actions == self->actions)
            context_of(at)->filters = context_of(self)->filters;
}

/* The other threads' engines heed it from just before it is in force. */
static long install(struct thread *thread, struct tr_filters *filters, struct filter filter) {
    const struct syscall call = syscall_in(&thread->cpu);
    struct sock_fprog program = {(uint16_t)filter.count, (void *)(uintptr_t)filter.steps};
    uint32_t number = __atomic_fetch_add(&filters->count, 1, __ATOMIC_SEQ_CST);
    long result =
        tr_system_call((long)call.number, (long)call.args[0], (long)call.args[1], (long)&program,
                       (long)call.args[3], (long)call.args[4], (long)call.args[5]);
    /* Otherwise a positive result is a thread that could not be given it. */
    bool gives_listener =
        call.number == SYS_seccomp && call.args[1] & SECCOMP_FILTER_FLAG_NEW_LISTENER;
    if (result == 0 || (result > 0 && gives_listener))
        give_filter(thread, number);
    else
        __atomic_store_n(&filters->count, number, __ATOMIC_SEQ_CST);
    return result;
}

long sandbox_enter(struct thread *thread) {
    struct tr_filters *filters = &engine.control->filters;
    const struct syscall call = syscall_in(&thread->cpu);
    struct filter filter = {0};
    if (sets_filter(&call))
        filter = copy_filter(filters, call.args[2]);
    if (is_in_library() || !allows_engine(filter) || can_tell_us_apart(filter))
        leave_first(thread, filter);
    if (!filters->kept_file && would_keep_injector_out(filter))
        filters->kept_file = keep_control_file();
    runtime_masks_on_entry |= !ALWAYS_ALLOWS(filter, rt_tgsigqueueinfo);
    return install(thread, filters, filter);
}

bool sandbox_forbids(struct thread *thread) {
    const struct syscall call = syscall_in(&thread->cpu);
    struct tr_call asked = TR_CALL_((long)call.number, call.args[0], call.args[1], call.args[2],
                                    call.args[3], call.args[4], call.args[5], 0);
    asked.is_literal = true;
    return !tr_filters_allow(&engine.control->filters, context_of(thread)->filters, &asked);
}

void sandbox_inherit(struct thread *thread) {
    const struct tr_filters *filters = &engine.control->filters;
    context_of(thread)->filters = filters->inherited;
    runtime_masks_on_entry |= !tr_filters_allow(
        filters, UINT32_MAX, &TR_CALL(rt_tgsigqueueinfo, TR_ANY, TR_ANY, TR_ANY, TR_ANY));
}

long tr_own_call(long number, long a, long b, long c, long d, long e, long f) {
    if (engine.control && !tr_filters_allow(&engine.control->filters, UINT32_MAX,
                                            &TR_CALL_(number, a, b, c, d, e, f, 0)))
        return -ENOSYS;
    return tr_system_call(number, a, b, c, d, e, f);
}
