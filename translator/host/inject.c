#include "host/inject.h"

#include "exec_request.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/ptrace.h>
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
};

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

/* With all other signals blocked, only SIGSTOP can come between. It is sent again afterwards. */
static bool run_to_syscall(struct tracee *tracee) {
    int stop;
    do {
        ptrace(PTRACE_SYSCALL, tracee->pid, 0, 0);
        stop = next_stop(tracee, 0);
        tracee->was_told_to_stop |= stop == SIGSTOP;
    } while (stop != SYSCALL_STOP && stop != ENDED);
    return stop == SYSCALL_STOP;
}

/* There must be a syscall instruction at its first instruction. */
static long call_in(struct tracee *tracee, long number, const uint64_t arguments[6]) {
    struct user_regs_struct registers = tracee->registers;
    registers.rax = (uint64_t)number;
    registers.rdi = arguments[0];
    registers.rsi = arguments[1];
    registers.rdx = arguments[2];
    registers.r10 = arguments[3];
    registers.r8 = arguments[4];
    registers.r9 = arguments[5];
    bool is_done = ptrace(PTRACE_SETREGS, tracee->pid, 0, &registers) == 0 &&
                   run_to_syscall(tracee) /* in */ && run_to_syscall(tracee) /* out */ &&
                   ptrace(PTRACE_GETREGS, tracee->pid, 0, &registers) == 0;
    return is_done ? (long)registers.rax : -ESRCH;
}

#define CALL_IN(tracee, name, ...) call_in(tracee, SYS_##name, (const uint64_t[6]){__VA_ARGS__})

/* The bytes from `start` to `end` of the file. */
static bool map_part(struct tracee *tracee, uint64_t file, size_t start, size_t end) {
    uint64_t address = TR_IMAGE_ADDRESS + start;
    bool is_image = start == 0;
    return start >= end || CALL_IN(tracee, mmap, address, end - start,
                                   PROT_READ | PROT_WRITE | (is_image ? PROT_EXEC : 0),
                                   MAP_FIXED_NOREPLACE | (is_image ? MAP_PRIVATE : MAP_SHARED),
                                   file, start) == (long)address;
}

static bool map_parts(struct tracee *tracee, const struct tr_stage *stage, uint64_t file) {
    const size_t parts[][2] = {
        {0, stage->image.bytes},
        {TR_IMAGE_BYTES, TR_IMAGE_BYTES + tr_seats_end(TR_SEATS_AT_ONCE)},
        {TR_IMAGE_BYTES + tr_seats_end(stage->seat_limit), TR_IMAGE_BYTES + stage->board_bytes}};
    size_t count = 0, all = sizeof parts / sizeof *parts;
    while (count < all && map_part(tracee, file, parts[count][0], parts[count][1]))
        count++;
    for (size_t i = 0; count < all && i < count; i++)
        CALL_IN(tracee, munmap, TR_IMAGE_ADDRESS + parts[i][0], parts[i][1] - parts[i][0]);
    return count == all;
}

/* The kernel lets it open the file only if it is trusted as we are. It gets no other way in, since
 * whoever can write to the board can steer every thread that has a seat there. */
static enum tr_loss map_stage(struct tracee *tracee, const struct tr_stage *stage) {
    uint64_t path = tracee->registers.rsp - sizeof stage->path;
    for (size_t offset = 0; offset < sizeof stage->path; offset += sizeof(long)) {
        long word;
        memcpy(&word, stage->path + offset, sizeof word);
        ptrace(PTRACE_POKEDATA, tracee->pid, path + offset, word);
    }
    long file = CALL_IN(tracee, open, path, O_RDWR | O_CLOEXEC);
    if (file < 0)
        return TR_CANNOT_ENTER;
    bool is_mapped = map_parts(tracee, stage, (uint64_t)file);
    CALL_IN(tracee, close, (uint64_t)file);
    return is_mapped ? TR_NOTHING_LOST : TR_NO_MEMORY;
}

/* Leaves the registers pointing at the engine, if that could be put in. */
static enum tr_loss put_engine_in(struct tracee *tracee, const struct tr_stage *stage,
                                  uint64_t signal_mask) {
    enum { SYSCALL_INSTRUCTION = 0x050f };
    struct user_regs_struct *registers = &tracee->registers;
    if (registers->cs != USER_64_BIT_CODE)
        return TR_NOT_64_BIT;
    errno = 0;
    long first_bytes = ptrace(PTRACE_PEEKTEXT, tracee->pid, registers->rip, 0);
    if (errno || ptrace(PTRACE_POKETEXT, tracee->pid, registers->rip, SYSCALL_INSTRUCTION) != 0)
        return TR_CANNOT_TRACE;
    enum tr_loss loss = map_stage(tracee, stage);
    ptrace(PTRACE_POKETEXT, tracee->pid, registers->rip, first_bytes);
    if (loss)
        return loss;
    registers->rdi = registers->rip;
    registers->rsi = signal_mask;
    registers->rip = stage->image.start;
    return TR_NOTHING_LOST;
}

static void note_loss(const struct tr_stage *stage, pid_t pid, enum tr_loss loss) {
    char path[32], name[16] = "";
    snprintf(path, sizeof path, "/proc/%d/comm", pid);
    int file = open(path, O_RDONLY | O_CLOEXEC);
    if (file >= 0 && read(file, name, sizeof name - 1) > 0)
        name[strcspn(name, "\n")] = '\0';
    if (file >= 0)
        close(file);
    tr_note_loss(stage->board, loss, name);
}

static void enter(struct tracee *tracee, const struct tr_stage *stage,
                  const struct tr_exec_request *request) {
    uint64_t mask = request ? request->signal_mask : 0, all = UINT64_MAX;
    if (!request)
        ptrace(PTRACE_GETSIGMASK, tracee->pid, sizeof mask, &mask);
    ptrace(PTRACE_SETSIGMASK, tracee->pid, sizeof all, &all);
    /* The stop for exec is inside that call, which has yet to set its result. */
    if (!run_to_syscall(tracee) || ptrace(PTRACE_GETREGS, tracee->pid, 0, &tracee->registers) != 0)
        return;
    enum tr_loss loss = put_engine_in(tracee, stage, mask);
    if (ptrace(PTRACE_SETREGS, tracee->pid, 0, &tracee->registers) == 0 && loss) {
        note_loss(stage, tracee->pid, loss);
        ptrace(PTRACE_SETSIGMASK, tracee->pid, sizeof mask, &mask);
    }
}

/* The usher has SIGCHLD blocked. An exec that fails causes no stop, so it looks for that too. */
static int await_exec(struct tracee *tracee, const struct tr_exec_request *request) {
    sigset_t child;
    sigemptyset(&child);
    sigaddset(&child, SIGCHLD);
    for (;;) {
        bool has_failed =
            request && __atomic_load_n(&request->stage, __ATOMIC_SEQ_CST) == TR_EXEC_FAILED;
        if (has_failed)
            ptrace(PTRACE_INTERRUPT, tracee->pid, 0, 0);
        int stop = next_stop(tracee, request && !has_failed ? WNOHANG : 0);
        tracee->was_told_to_stop |= stop == SIGSTOP;
        if (stop == EXEC_STOP || stop == ENDED || has_failed)
            return stop;
        if (stop == RUNNING)
            sigtimedwait(&child, NULL, &(struct timespec){0, 1000000});
        else
            ptrace(PTRACE_CONT, tracee->pid, 0, stop >> 8 || stop == SIGSTOP ? 0 : stop);
    }
}

void th_inject_follow(const struct tr_stage *stage, pid_t task,
                      const struct tr_exec_request *request) {
    struct tracee tracee = {.pid = task, .is_our_child = !request};
    if (await_exec(&tracee, request) == EXEC_STOP)
        enter(&tracee, stage, request);
    bool is_detached = ptrace(PTRACE_DETACH, tracee.pid, 0, 0) == 0;
    if (is_detached && tracee.was_told_to_stop)
        kill(tracee.pid, SIGSTOP);
    /* It has been killed. Its parent hears of that only after we have. */
    while (!is_detached && !tracee.is_our_child && next_stop(&tracee, 0) != ENDED)
        continue;
}
