#include "host/inject.h"

#include "exec.h"
#include "filters.h"

#include <elf.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/ptrace.h>
#include <sys/socket.h>
#include <sys/uio.h>
#include <sys/user.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    SYSCALL_STOP = SIGTRAP | 0x80,
    EXEC_STOP = SIGTRAP | PTRACE_EVENT_EXEC << 8,
    USER_64_BIT_CODE = 0x33
};

struct tracee {
    pid_t pid;
    bool is_our_child, was_told_to_stop;
    struct user_regs_struct registers; /* at its first instruction */
    const struct tr_payload *payload;
};

bool th_inject_read(pid_t task, uint64_t address, void *to, size_t bytes) {
    struct iovec ours = {to, bytes}, theirs = {(void *)address, bytes};
    return KERNEL(process_vm_readv, task, &ours, 1, &theirs, 1, 0) == (long)bytes;
}

bool th_inject_write(pid_t task, uint64_t address, const void *from, size_t bytes) {
    struct iovec ours = {(void *)(uintptr_t)from, bytes}, theirs = {(void *)address, bytes};
    return KERNEL(process_vm_writev, task, &ours, 1, &theirs, 1, 0) == (long)bytes;
}

bool th_inject_seize(pid_t task) {
    return ptrace(PTRACE_SEIZE, task, 0, PTRACE_O_TRACEEXEC | PTRACE_O_TRACESYSGOOD) == 0;
}

enum { ENDED = -1, RUNNING = 0 };

/* Returns why it has stopped, or one of the above. A thread takes its process's id at exec. */
static int next_stop(struct tracee *tracee, int options) {
    idtype_t which = tracee->is_our_child ? P_PID : P_ALL;
    siginfo_t event = {0};
    options |= WEXITED | __WALL;
    if (waitid(which, (id_t)tracee->pid, &event, options | (tracee->is_our_child ? WNOWAIT : 0)) !=
        0)
        return ENDED;
    if (event.si_pid == 0)
        return RUNNING;
    tracee->pid = event.si_pid;
    return event.si_code == CLD_TRAPPED || event.si_code == CLD_STOPPED ? event.si_status : ENDED;
}

/* The tracee leaves its CPU each time that it waits for us. */
static void count_switches(const struct tracee *tracee, uint64_t count) {
    __atomic_add_fetch(&tracee->payload->control->footprint.switches, count, __ATOMIC_RELAXED);
}

/* With all other signals blocked, only SIGSTOP can come between. It is sent again afterwards. */
static bool run_to_syscall(struct tracee *tracee) {
    int stop;
    do {
        ptrace(PTRACE_SYSCALL, tracee->pid, 0, 0);
        stop = next_stop(tracee, 0);
        count_switches(tracee, stop != ENDED);
        tracee->was_told_to_stop |= stop == SIGSTOP;
    } while (stop != SYSCALL_STOP && stop != ENDED);
    return stop == SYSCALL_STOP;
}

/* There must be a syscall instruction at its first instruction. -ENOSYS if a filter forbids it. */
static long call_in(struct tracee *tracee, const struct tr_call *call) {
    if (!tr_filters_allow(&tracee->payload->control->filters, UINT32_MAX, call))
        return -ENOSYS;
    struct user_regs_struct registers = tracee->registers;
    registers.rax = (uint64_t)call->number;
    registers.rdi = (uint64_t)call->arguments[0];
    registers.rsi = (uint64_t)call->arguments[1];
    registers.rdx = (uint64_t)call->arguments[2];
    registers.r10 = (uint64_t)call->arguments[3];
    registers.r8 = (uint64_t)call->arguments[4];
    registers.r9 = (uint64_t)call->arguments[5];
    bool is_done = ptrace(PTRACE_SETREGS, tracee->pid, 0, &registers) == 0 &&
                   run_to_syscall(tracee) /* in */ && run_to_syscall(tracee) /* out */ &&
                   ptrace(PTRACE_GETREGS, tracee->pid, 0, &registers) == 0;
    return is_done ? (long)registers.rax : -ESRCH;
}

#define CALL_IN(tracee, name, ...) call_in(tracee, &TR_CALL(name, __VA_ARGS__))

/* Returns the bytes that it has read. */
static size_t read_entry(pid_t pid, const char *name, void *to, size_t bytes) {
    char path[32];
    snprintf(path, sizeof path, "/proc/%d/%s", pid, name);
    int file = open(path, O_RDONLY | O_CLOEXEC);
    ssize_t length = read(file, to, bytes);
    close(file);
    return (size_t)MAX(length, 0);
}

/* Each line is "START-END rwxp ...". The vsyscall page, which cannot be read, is in the kernel. */
static struct tr_first_code find_first_code(pid_t pid) {
    char text[8192];
    size_t length = read_entry(pid, "maps", text, sizeof text - 1), count = 0;
    struct tr_first_code code = {.has_more = length == 0 || length > sizeof text - PIPE_BUF};
    text[length] = '\0';
    for (char *at = text, *end; (end = strchr(at, '\n')); at = end + 1) {
        uint64_t start = strtoull(at, &at, 16), stop = strtoull(at + 1, &at, 16);
        if (strncmp(at, " r-xp", 5) == 0 && count < sizeof code.read_only / sizeof *code.read_only)
            code.read_only[count++] = (struct tr_range){start, stop};
        else if (at[3] == 'x' && (int64_t)start >= 0)
            code.has_more = true;
    }
    return code;
}

static bool is_control(const struct tracee *tracee, const char *folder, const char *name) {
    char path[96];
    struct stat found;
    snprintf(path, sizeof path, "/proc/%d/%s%s", tracee->pid, folder, name);
    return stat(path, &found) == 0 && tr_is_control_file(tracee->payload->control, &found);
}

/* The program may have put another file in its place. */
static bool has_kept_file(const struct tracee *tracee) {
    char number[16];
    int32_t file = tracee->payload->control->filters.kept_file;
    snprintf(number, sizeof number, "%d", file);
    return file > 0 && is_control(tracee, "fd/", number);
}

static long open_control(struct tracee *tracee) {
    return is_control(tracee, "root", tracee->payload->control->path)
               ? CALL_IN(tracee, open, TR_CONTROL_ADDRESS + offsetof(struct tr_control, path),
                         O_RDWR | O_CLOEXEC)
               : -ENOENT;
}

/* A message with a descriptor, and the sockets that it goes through. */
struct transfer {
    int sockets[2];
    struct msghdr message;
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(int))];
};

static bool send_control(const struct tracee *tracee, struct transfer *transfer) {
    struct cmsghdr header = {CMSG_LEN(sizeof(int)), SOL_SOCKET, SCM_RIGHTS};
    memcpy(transfer->control, &header, sizeof header);
    memcpy(transfer->control + CMSG_LEN(0), &tracee->payload->file, sizeof(int));
    transfer->message = (struct msghdr){.msg_control = transfer->control,
                                        .msg_controllen = sizeof transfer->control};
    long process = KERNEL(pidfd_open, tracee->pid, 0);
    long socket = KERNEL(pidfd_getfd, process, transfer->sockets[0], 0);
    bool is_sent = KERNEL(sendmsg, socket, &transfer->message, MSG_DONTWAIT | MSG_NOSIGNAL) == 0;
    KERNEL(close, socket);
    KERNEL(close, process);
    return is_sent;
}

/* This reaches another user, root or namespace. The place for the image is still free. */
static long pass_control(struct tracee *tracee) {
    const uint64_t place = TR_IMAGE_ADDRESS;
    struct transfer transfer = {0};
    if (CALL_IN(tracee, socketpair, AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0, place) != 0 ||
        !th_inject_read(tracee->pid, place, transfer.sockets, sizeof transfer.sockets))
        return -1;
    bool is_sent = send_control(tracee, &transfer);
    CALL_IN(tracee, close, transfer.sockets[0]);
    transfer.message.msg_control = (void *)(place + offsetof(struct transfer, control));
    int file = -1;
    if (is_sent && th_inject_write(tracee->pid, place, &transfer, sizeof transfer) &&
        CALL_IN(tracee, recvmsg, transfer.sockets[1], place + offsetof(struct transfer, message),
                MSG_DONTWAIT) == 0 &&
        th_inject_read(tracee->pid, place, &transfer, sizeof transfer) &&
        transfer.message.msg_controllen)
        memcpy(&file, transfer.control + CMSG_LEN(0), sizeof file);
    CALL_IN(tracee, close, transfer.sockets[1]);
    return file;
}

/* From `start` to `end` beyond the image's address. `file` is -1 for private memory. */
static bool map_part(struct tracee *tracee, size_t start, size_t end, long file) {
    long address = (long)(TR_IMAGE_ADDRESS + start);
    return start >= end ||
           CALL_IN(tracee, mmap, address, end - start,
                   PROT_READ | PROT_WRITE | (start == 0 ? PROT_EXEC : 0),
                   MAP_FIXED_NOREPLACE | (file < 0 ? MAP_PRIVATE | MAP_ANONYMOUS : MAP_SHARED),
                   file, file < 0 ? 0 : start - TR_IMAGE_BYTES) == address;
}

static bool map_shared_parts(struct tracee *tracee, long file) {
    const struct tr_payload *payload = tracee->payload;
    return map_part(tracee, TR_IMAGE_BYTES + TR_PRIVATE_BYTES,
                    TR_IMAGE_BYTES + tr_contexts_end(TR_CONTEXTS_AT_ONCE), file) &&
           map_part(tracee, TR_IMAGE_BYTES + tr_contexts_end(payload->control->context_limit),
                    TR_IMAGE_BYTES + payload->control_bytes, file);
}

static bool copy_private_part(const struct tracee *tracee) {
    struct tr_control *control = tracee->payload->control;
    return th_inject_write(tracee->pid, TR_CONTROL_ADDRESS, control,
                           control->filters.count ? TR_PRIVATE_BYTES
                                                  : offsetof(struct tr_control, filters.steps));
}

static bool copy_image(const struct tracee *tracee) {
    const struct tr_image *image = &tracee->payload->image;
    for (const struct tr_piece *at = image->pieces; at < image->pieces + image->piece_count; at++)
        if (!th_inject_write(tracee->pid, TR_IMAGE_ADDRESS + at->offset, at->source, at->bytes))
            return false;
    return true;
}

static enum tr_loss map_control(struct tracee *tracee) {
    int32_t *kept = &tracee->payload->control->filters.kept_file;
    *kept = has_kept_file(tracee) ? *kept : 0;
    if (!map_part(tracee, TR_IMAGE_BYTES, TR_IMAGE_BYTES + TR_PRIVATE_BYTES, -1))
        return TR_NO_MEMORY;
    if (!copy_private_part(tracee))
        return TR_CANNOT_TRACE;
    long file = *kept ?: open_control(tracee);
    if (file < 0 && (file = pass_control(tracee)) < 0)
        return TR_CANNOT_ENTER;
    bool is_mapped = map_shared_parts(tracee, file);
    if (!*kept)
        CALL_IN(tracee, close, file);
    return is_mapped ? TR_NOTHING_LOST : TR_NO_MEMORY;
}

/* The image is a copy, since a process that has the control segment's file can write to all of
 * that. */
static enum tr_loss map_payload(struct tracee *tracee) {
    if (!map_part(tracee, 0, tracee->payload->image.bytes, -1))
        return TR_NO_MEMORY;
    enum tr_loss loss = map_control(tracee) ?: copy_image(tracee) ? TR_NOTHING_LOST : TR_NO_MEMORY;
    if (loss)
        CALL_IN(tracee, munmap, TR_IMAGE_ADDRESS, TR_IMAGE_BYTES + tracee->payload->control_bytes);
    return loss;
}

/* The thread that asked is not to be trusted with such a program's engine. */
static bool has_gained_privileges(pid_t pid) {
    Elf64_auxv_t values[64];
    size_t count = read_entry(pid, "auxv", values, sizeof values) / sizeof *values;
    for (size_t i = 0; i < count; i++)
        if (values[i].a_type == AT_SECURE)
            return values[i].a_un.a_val;
    return false;
}

/* Leaves the registers pointing at the engine, if that could be put in. */
static enum tr_loss put_engine_in(struct tracee *tracee, uint64_t signal_mask) {
    enum { SYSCALL_INSTRUCTION = 0x050f };
    struct user_regs_struct *registers = &tracee->registers;
    if (registers->cs != USER_64_BIT_CODE)
        return TR_NOT_64_BIT;
    if (!tracee->is_our_child && has_gained_privileges(tracee->pid))
        return TR_PRIVILEGED;
    errno = 0;
    long first_bytes = ptrace(PTRACE_PEEKTEXT, tracee->pid, registers->rip, 0);
    if (errno || ptrace(PTRACE_POKETEXT, tracee->pid, registers->rip, SYSCALL_INSTRUCTION) != 0)
        return TR_CANNOT_TRACE;
    enum tr_loss loss = map_payload(tracee);
    ptrace(PTRACE_POKETEXT, tracee->pid, registers->rip, first_bytes);
    if (loss)
        return loss;
    registers->rdi = registers->rip;
    registers->rsi = signal_mask;
    registers->rip = tracee->payload->image.start;
    return TR_NOTHING_LOST;
}

static void describe_process(const struct tracee *tracee) {
    struct tr_control *control = tracee->payload->control;
    size_t length = read_entry(tracee->pid, "comm", control->name, sizeof control->name);
    control->name[length ? length - 1 : 0] = '\0';
    control->process = tracee->pid;
    control->first_code = find_first_code(tracee->pid);
}

/* The old program's threads have all gone. A child in another PID namespace does not own its
 * context by id. */
static void free_old_contexts(const struct tracee *tracee, const struct tr_asker *asker) {
    struct tr_control *control = tracee->payload->control;
    for (size_t i = 0; i < tr_contexts_in_use(control, control->context_limit); i++) {
        int32_t owner = __atomic_load_n(&control->contexts[i].owner, __ATOMIC_RELAXED);
        if (owner == tracee->pid || (i == asker->context_index && owner < 0))
            __atomic_store_n(&control->contexts[i].owner, 0, __ATOMIC_RELEASE);
    }
}

static void enter(struct tracee *tracee, const struct tr_asker *asker) {
    uint64_t mask = asker ? asker->request.signal_mask : 0, all = UINT64_MAX;
    count_switches(tracee, asker ? 2 : 1); /* its request, and the stop for exec */
    if (asker)
        free_old_contexts(tracee, asker);
    else
        ptrace(PTRACE_GETSIGMASK, tracee->pid, sizeof mask, &mask);
    ptrace(PTRACE_SETSIGMASK, tracee->pid, sizeof all, &all);
    /* The stop for exec is inside that call, which has yet to set its result. */
    if (!run_to_syscall(tracee) || ptrace(PTRACE_GETREGS, tracee->pid, 0, &tracee->registers) != 0)
        return;
    describe_process(tracee);
    enum tr_loss loss = put_engine_in(tracee, mask);
    if (ptrace(PTRACE_SETREGS, tracee->pid, 0, &tracee->registers) == 0 && loss) {
        tr_note_loss_of(tracee->payload->control, tracee->pid, loss, NULL);
        ptrace(PTRACE_SETSIGMASK, tracee->pid, sizeof mask, &mask);
    }
}

static bool has_failed_exec(const struct tracee *tracee, const struct tr_asker *asker) {
    uint32_t step = 0;
    return th_inject_read(tracee->pid, th_request_address(asker->context_index), &step,
                          sizeof step) &&
           step == TR_EXEC_FAILED;
}

/* The injector has SIGCHLD blocked. An exec that fails causes no stop, so it looks for that too. */
static int await_exec(struct tracee *tracee, const struct tr_asker *asker) {
    sigset_t child;
    sigemptyset(&child);
    sigaddset(&child, SIGCHLD);
    for (;;) {
        bool has_failed = asker && has_failed_exec(tracee, asker);
        if (has_failed)
            ptrace(PTRACE_INTERRUPT, tracee->pid, 0, 0);
        int stop = next_stop(tracee, asker && !has_failed ? WNOHANG : 0);
        tracee->was_told_to_stop |= stop == SIGSTOP;
        if (stop == EXEC_STOP || stop == ENDED || has_failed)
            return stop;
        if (stop == RUNNING)
            sigtimedwait(&child, NULL, &(struct timespec){0, 1000000});
        else
            ptrace(PTRACE_CONT, tracee->pid, 0, stop >> 8 || stop == SIGSTOP ? 0 : stop);
    }
}

void th_inject_follow(const struct tr_payload *payload, pid_t task, const struct tr_asker *asker) {
    struct tracee tracee = {.pid = task, .is_our_child = !asker, .payload = payload};
    const uint32_t idle = TR_EXEC_IDLE;
    int stop = await_exec(&tracee, asker);
    if (stop == EXEC_STOP)
        enter(&tracee, asker);
    else if (stop != ENDED && asker)
        th_inject_write(tracee.pid, th_request_address(asker->context_index), &idle, sizeof idle);
    bool is_detached = ptrace(PTRACE_DETACH, tracee.pid, 0, 0) == 0;
    if (is_detached && tracee.was_told_to_stop)
        kill(tracee.pid, SIGSTOP);
    /* It has been killed. Its parent hears of that only after we have. */
    while (!is_detached && !tracee.is_our_child && next_stop(&tracee, 0) != ENDED)
        continue;
}
