/* The way in for a command. We see its first program through exec ourselves, and a process of ours,
 * the usher, does so for each later one. */
#include "exec_request.h"
#include "host/boards.h"
#include "host/inject.h"
#include "privileges.h"

#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

struct tr_command {
    struct tr_stage stage;
    int file;
    size_t ledger_lines;
    pid_t child, usher;
};

/* Even if nobody has waited for it yet: a zombie has no program. */
static bool has_ended(pid_t task) {
    char path[32], first;
    snprintf(path, sizeof path, "/proc/%d/exe", task);
    return KERNEL(readlink, path, &first, 1) == -ENOENT;
}

static void serve(const struct tr_stage *stage) {
    struct tr_exec_request *request = &stage->board->exec;
    uint32_t step = __atomic_load_n(&request->stage, __ATOMIC_SEQ_CST);
    pid_t asker = __atomic_load_n(&request->asker, __ATOMIC_SEQ_CST);
    if (step != TR_EXEC_ASKED) {
        struct timespec patience = {0, 50000000};
        long status = KERNEL(futex, &request->stage, FUTEX_WAIT, step, &patience);
        if (status == -ETIMEDOUT && asker > 0 && asker == request->asker && has_ended(asker))
            tr_end_request(request); /* it was killed with the request in its hands */
    } else if (th_inject_seize(asker)) {
        tr_set_stage(request, TR_EXEC_READY);
        th_inject_follow(stage, asker, request);
        tr_end_request(request);
    } else {
        tr_end_request(request);
    }
}

/* It sends no SIGCHLD, so that the wait for the command and its orphans does not see it. If we are
 * killed, it still finishes with the program in hand. */
static pid_t start_usher(const struct tr_stage *stage) {
    long parent = getpid(), usher = KERNEL(clone, 0);
    if (usher != 0)
        return (pid_t)usher;
    struct robust_list_head held = {{&held.list}, 0, (void *)&stage->board->usher_life};
    stage->board->usher_life = (uint32_t)KERNEL(getpid, 0);
    KERNEL(set_robust_list, &held, sizeof held);
    KERNEL(prctl, PR_SET_NAME, "tallyho-usher");
    KERNEL(rt_sigprocmask, SIG_BLOCK, &(uint64_t){UINT64_MAX}, NULL, sizeof(uint64_t));
    while (getppid() == parent && !__atomic_load_n(&stage->board->is_closed, __ATOMIC_SEQ_CST))
        serve(stage);
    KERNEL(exit_group, 0);
    __builtin_unreachable();
}

static const char *build_stage(struct tr_command *command, const struct tr_settings *settings) {
    struct tr_stage *stage = &command->stage;
    stage->seat_limit = th_board_seat_limit(TR_MAX_SEATS);
    command->ledger_lines = settings->sampling.period ? th_board_ledger_lines() : 0;
    stage->board_bytes = tr_board_bytes(stage->seat_limit, command->ledger_lines);
    size_t bytes = TR_IMAGE_BYTES + stage->board_bytes;
    struct rlimit limit;
    if (getrlimit(RLIMIT_FSIZE, &limit) == 0 && limit.rlim_cur < bytes)
        return "`ulimit -f` leaves no room for the translator's memory; raise it";
    command->file = memfd_create("tallyho-translator", MFD_CLOEXEC);
    char *memory = command->file >= 0 && ftruncate(command->file, (off_t)bytes) == 0
                       ? mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, command->file, 0)
                       : MAP_FAILED;
    if (memory == MAP_FAILED)
        return "there is not enough memory for the translator";
    stage->board = (struct tr_board *)(memory + TR_IMAGE_BYTES);
    th_board_set_up(stage->board, stage->seat_limit, settings);
    stage->board->ledger_lines = (uint32_t)command->ledger_lines;
    stage->board->pid_namespace = tr_pid_namespace();
    snprintf(stage->path, sizeof stage->path, "/proc/%d/fd/%d", getpid(), command->file);
    const char *failure = th_image_link(memory, TR_IMAGE_ADDRESS, &stage->image);
    munmap(memory, TR_IMAGE_BYTES);
    return failure;
}

/* Looks for it as execvp() will. */
static bool is_privileged(const char *program) {
    const char *folders = strchr(program, '/') ? "" : getenv("PATH") ?: "/bin:/usr/bin";
    for (size_t length;; folders += length + 1) {
        char path[PATH_MAX];
        struct stat file;
        length = strcspn(folders, ":");
        snprintf(path, sizeof path, "%.*s%s%s", (int)length, folders, length ? "/" : "", program);
        if (stat(path, &file) == 0 && S_ISREG(file.st_mode) && access(path, X_OK) == 0)
            return tr_is_privileged(file, AT_FDCWD, path);
        if (!folders[length])
            return false;
    }
}

static const char *set_up(struct tr_command *command, const struct tr_settings *settings,
                          const char *program) {
    if (is_privileged(program))
        return th_loss_words(TR_PRIVILEGED, basename(program));
    const char *failure = build_stage(command, settings);
    if (failure)
        return failure;
    command->stage.board->usher = command->usher = start_usher(&command->stage);
    if (command->usher < 0)
        return "the translator needs one more process than `ulimit -u` allows";
    return th_inject_seize(command->child) ? NULL
                                           : th_loss_words(TR_CANNOT_TRACE, basename(program));
}

const char *th_translator_prepare(struct tr_command **result, const struct tr_settings *settings,
                                  pid_t child, const char *program) {
    struct tr_command *command = *result = malloc(sizeof *command);
    if (!command)
        return "there is not enough memory for the translator";
    *command = (struct tr_command){.file = -1, .child = child};
    const char *failure = set_up(command, settings, program);
    if (failure) {
        th_translator_close(command);
        *result = NULL;
    }
    return failure;
}

void th_translator_launch(struct tr_command *command) {
    th_inject_follow(&command->stage, command->child, NULL);
}

const char *th_translator_totals(const struct tr_command *command, uint64_t totals[TR_EVENTS]) {
    const struct tr_board *board = command->stage.board;
    memset(totals, 0, TR_EVENTS * sizeof *totals);
    for (size_t i = 0; i < tr_seats_in_use(board, command->stage.seat_limit); i++)
        tr_add_seat(board, &board->seats[i], totals);
    enum tr_loss loss = __atomic_load_n(&board->loss, __ATOMIC_SEQ_CST);
    if (!loss && __atomic_load_n(&board->awaited_faults, __ATOMIC_SEQ_CST) != 0)
        return th_loss_words(TR_RAN_DATA, "a program");
    return loss ? th_loss_words(loss, board->loser) : NULL;
}

const struct tr_ledger *th_translator_ledger(const struct tr_command *command, size_t *line_limit) {
    *line_limit = command->ledger_lines;
    return tr_ledger_of(command->stage.board, command->stage.seat_limit);
}

/* The usher finishes with a program that it is putting the engine into. Killing it then would leave
 * that program in pieces. */
void th_translator_close(struct tr_command *command) {
    if (!command)
        return;
    struct tr_board *board = command->stage.board;
    if (command->usher > 0) {
        __atomic_store_n(&board->is_closed, true, __ATOMIC_SEQ_CST);
        while (waitpid(command->usher, NULL, __WALL | WNOHANG) == 0) {
            KERNEL(futex, &board->exec.stage, FUTEX_WAKE, INT32_MAX);
            usleep(20);
        }
    }
    if (board)
        munmap(board, command->stage.board_bytes);
    if (command->file >= 0)
        close(command->file);
    free(command);
}
