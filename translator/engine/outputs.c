#include "outputs.h"

#include <linux/futex.h>
#include <linux/prctl.h>
#include <linux/sched.h>
#include <sys/socket.h>
#include <sys/uio.h>

/* Most calls take a buffer's address and then its size, or a struct that is no larger than this. */
enum { STRUCT_BYTES = 512, MOST_VECTORS = 1024 };

struct search {
    bool (*visit)(struct tr_range range, uint64_t context);
    uint64_t context;
};

bool outputs_are_harmless(uint64_t number) {
    static const uint16_t harmless[] = {
        SYS_write,  SYS_writev,    SYS_pwrite64,    SYS_sendto,      SYS_sendmsg, SYS_close,
        SYS_lseek,  SYS_getpid,    SYS_gettid,      SYS_tgkill,      SYS_brk,     SYS_mmap,
        SYS_munmap, SYS_mprotect,  SYS_sched_yield, SYS_madvise,     SYS_openat,  SYS_access,
        SYS_pause,  SYS_epoll_ctl, SYS_membarrier,  SYS_rt_sigreturn};
    for (size_t i = 0; i < LENGTH(harmless); i++)
        if (harmless[i] == number)
            return true;
    return false;
}

/* The registers that a call leaves unused often hold old addresses of code, so this is exact for
 * calls that are frequent or that sleep. */
static size_t arguments_of(uint64_t number) {
    switch (number) {
    case SYS_times:
        return 1;
    case SYS_poll:
    case SYS_fstat:
    case SYS_nanosleep:
    case SYS_getrusage:
    case SYS_getrandom:
    case SYS_clock_gettime:
        return 2;
    case SYS_read:
    case SYS_ppoll:
    case SYS_fcntl:
    case SYS_ioctl:
    case SYS_accept:
    case SYS_accept4:
    case SYS_pread64:
    case SYS_epoll_wait:
    case SYS_newfstatat:
    case SYS_epoll_pwait:
    case SYS_rt_sigaction:
    case SYS_rt_sigprocmask:
        return 3;
    case SYS_wait4:
    case SYS_clock_nanosleep:
        return 4;
    default:
        return outputs_are_harmless(number) ? 0 : CALL_ARGUMENTS;
    }
}

static bool counts_structs(uint64_t number) {
    return number == SYS_poll || number == SYS_ppoll || number == SYS_epoll_wait ||
           number == SYS_epoll_pwait || number == SYS_epoll_pwait2 || number == SYS_getgroups;
}

static bool in_buffer(const struct search *search, const void *start, uint64_t bytes) {
    return search->visit((struct tr_range){(uint64_t)start, (uint64_t)start + bytes},
                         search->context);
}

static bool in_vectors(const struct search *search, uint64_t address, uint64_t count) {
    for (const struct iovec *at = (const struct iovec *)address;
         count-- > 0 && count < MOST_VECTORS && is_readable((uint64_t)at, sizeof *at); at++)
        if (in_buffer(search, at->iov_base, at->iov_len))
            return true;
    return false;
}

static bool in_messages(const struct search *search, uint64_t address, uint64_t count) {
    for (count = MIN(count, MOST_VECTORS); count > 0; count--, address += sizeof(struct mmsghdr)) {
        const struct msghdr *message = (const struct msghdr *)address;
        if (!is_readable(address, sizeof *message))
            return false;
        if (in_buffer(search, message, sizeof(struct mmsghdr)) ||
            in_buffer(search, message->msg_name, message->msg_namelen) ||
            in_buffer(search, message->msg_control, message->msg_controllen) ||
            in_vectors(search, (uint64_t)message->msg_iov, message->msg_iovlen))
            return true;
    }
    return false;
}

static bool in_word(const struct search *search, uint64_t address) {
    return in_buffer(search, (const void *)address, sizeof(uint32_t));
}

static bool in_futexes(const struct search *search, const uint64_t *arguments) {
    int operation = (int)arguments[1] & FUTEX_CMD_MASK;
    bool has_second = operation == FUTEX_WAKE_OP || operation == FUTEX_CMP_REQUEUE ||
                      operation == FUTEX_CMP_REQUEUE_PI || operation == FUTEX_WAIT_REQUEUE_PI;
    return in_word(search, arguments[0]) || (has_second && in_word(search, arguments[4]));
}

static bool in_new_ids(const struct search *search, uint64_t address) {
    const struct clone_args *request = (const struct clone_args *)address;
    return is_readable(address, CLONE_ARGS_SIZE_VER0) &&
           (in_word(search, request->pidfd) || in_word(search, request->child_tid) ||
            in_word(search, request->parent_tid));
}

/* As the calling thread ends, the kernel clears its id and marks the robust locks that it holds. */
static bool in_legacy(const struct search *search) {
    uint64_t id = 0, bytes;
    const struct robust_list_head *head = NULL;
    KERNEL(prctl, PR_GET_TID_ADDRESS, &id);
    KERNEL(get_robust_list, 0, &head, &bytes);
    uint64_t at = head && is_readable((uint64_t)head, sizeof *head) ? (uint64_t)head->list.next : 0;
    for (size_t i = 0; i < ROBUST_LIST_LIMIT && at != (uint64_t)head; i++) {
        at &= ~UINT64_C(1);
        if (!is_readable(at, sizeof at))
            break;
        if (in_word(search, at + (uint64_t)head->futex_offset))
            return true;
        at = *(const uint64_t *)at;
    }
    return in_word(search, id);
}

static bool in_arguments(const struct search *search, const struct call *call) {
    enum { LARGEST_ELEMENT = 12 };
    for (size_t i = 0, count = arguments_of(call->number); i < count; i++) {
        uint64_t size = i + 1 < count ? call->arguments[i + 1] : 0;
        size = size > INT32_MAX ? 0 : counts_structs(call->number) ? size * LARGEST_ELEMENT : size;
        if (in_buffer(search, (const void *)call->arguments[i], MAX(size, STRUCT_BYTES)))
            return true;
    }
    return false;
}

bool outputs_find(const struct call *call, bool (*visit)(struct tr_range range, uint64_t context),
                  uint64_t context) {
    const struct search search = {visit, context};
    const uint64_t *arguments = call->arguments;
    switch (call->number) {
    case SYS_readv:
    case SYS_preadv:
    case SYS_preadv2:
    case SYS_vmsplice:
    case SYS_process_vm_readv:
        return in_vectors(&search, arguments[1], arguments[2]);
    case SYS_futex:
        return in_futexes(&search, arguments);
    case SYS_clone3:
        return in_new_ids(&search, arguments[0]);
    case SYS_exit:
        return in_legacy(&search);
    case SYS_process_vm_writev:
        return in_vectors(&search, arguments[3], arguments[4]);
    case SYS_recvmsg:
        return in_messages(&search, arguments[1], 1);
    case SYS_recvmmsg:
        return in_messages(&search, arguments[1], (uint32_t)arguments[2]);
    default:
        return in_arguments(&search, call);
    }
}
