#include "outputs.h"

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
        SYS_futex,  SYS_write,  SYS_writev,   SYS_pwrite64,    SYS_sendto,     SYS_sendmsg,
        SYS_close,  SYS_lseek,  SYS_getpid,   SYS_gettid,      SYS_tgkill,     SYS_brk,
        SYS_mmap,   SYS_munmap, SYS_mprotect, SYS_sched_yield, SYS_madvise,    SYS_openat,
        SYS_access, SYS_exit,   SYS_pause,    SYS_epoll_ctl,   SYS_membarrier, SYS_rt_sigreturn};
    for (size_t i = 0; i < LENGTH(harmless); i++)
        if (harmless[i] == number)
            return true;
    return false;
}

/* The registers that a call leaves unused often hold old addresses of code, so this is exact for
 * calls that are frequent or that sleep. */
static size_t arguments_of(uint64_t number) {
    switch (number) {
    case SYS_futex:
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
