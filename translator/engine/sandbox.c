#include "sandbox.h"

#include "dispatch.h"
#include "exec_request.h"
#include "filters.h"
#include "runtime.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/socket.h>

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
    long kept = KERNEL(fcntl, file, F_DUPFD, USUAL_LIMIT - 1);
    KERNEL(close, file);
    return (int32_t)MAX(kept, 0);
}

static bool sets_filter(const uint64_t *r) {
    return r[RAX] == SYS_seccomp ? (uint32_t)r[RDI] == SECCOMP_SET_MODE_FILTER
                                 : (int)r[RDI] == PR_SET_SECCOMP && r[RSI] == SECCOMP_MODE_FILTER;
}

static bool is_for_all_threads(const uint64_t *r) {
    return r[RAX] == SYS_seccomp && r[RSI] & SECCOMP_FILTER_FLAG_TSYNC;
}

/* Libraries look for the kernel's features with calls that must fail. */
bool sandbox_is_entered_by(const struct thread *thread) {
    const uint64_t *r = thread->registers;
    int request = (int)r[RDI];
    if (sets_filter(r))
        return r[RDX];
    if (r[RAX] == SYS_seccomp)
        return request == SECCOMP_SET_MODE_STRICT && !(uint32_t)r[RSI] && !r[RDX];
    return r[RSI] && (request == PR_SET_SECCOMP || request == PR_SET_SYSCALL_USER_DISPATCH ||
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
    if (is_in_library() ? is_for_all_threads(thread->registers) || !allows_signal_handling(filter)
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
    for (struct thread *at = engine.threads; at && is_for_all_threads(self->registers);
         at = at->next)
        if (at->actions == self->actions)
            context_of(at)->filters = context_of(self)->filters;
}

/* The other threads' engines heed it from just before it is in force. */
static long install(struct thread *thread, struct tr_filters *filters, struct filter filter) {
    const uint64_t *r = thread->registers;
    struct sock_fprog program = {(uint16_t)filter.count, (void *)(uintptr_t)filter.steps};
    uint32_t number = __atomic_fetch_add(&filters->count, 1, __ATOMIC_SEQ_CST);
    long result = tr_system_call((long)r[RAX], (long)r[RDI], (long)r[RSI], (long)&program,
                                 (long)r[R10], (long)r[R8], (long)r[R9]);
    /* Otherwise a positive result is a thread that could not be given it. */
    bool gives_listener = r[RAX] == SYS_seccomp && r[RSI] & SECCOMP_FILTER_FLAG_NEW_LISTENER;
    if (result == 0 || (result > 0 && gives_listener))
        give_filter(thread, number);
    else
        __atomic_store_n(&filters->count, number, __ATOMIC_SEQ_CST);
    return result;
}

long sandbox_enter(struct thread *thread) {
    struct tr_filters *filters = &engine.control->filters;
    struct filter filter = {0};
    if (sets_filter(thread->registers))
        filter = copy_filter(filters, thread->registers[RDX]);
    if (is_in_library() || !allows_engine(filter) || can_tell_us_apart(filter))
        leave_first(thread, filter);
    if (!filters->kept_file && would_keep_injector_out(filter))
        filters->kept_file = keep_control_file();
    runtime_masks_on_entry |= !ALWAYS_ALLOWS(filter, rt_tgsigqueueinfo);
    return install(thread, filters, filter);
}

bool sandbox_forbids(struct thread *thread) {
    const uint64_t *r = thread->registers;
    struct tr_call call = TR_CALL_((long)r[RAX], r[RDI], r[RSI], r[RDX], r[R10], r[R8], r[R9], 0);
    call.is_literal = true;
    return !tr_filters_allow(&engine.control->filters, context_of(thread)->filters, &call);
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
