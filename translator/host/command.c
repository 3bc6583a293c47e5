/* The way in for a command. We see its first program through exec ourselves, and a process of ours,
 * the usher, does so for each later one. */
#include "exec_request.h"
#include "host/boards.h"
#include "host/questions.h"
#include "host/usher.h"
#include "privileges.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/resource.h>
#include <unistd.h>

struct tr_command {
    struct tr_stage stage;
    pid_t child, usher;
    bool takes_questions;
};

/* The seals keep one process from taking the memory away from under the others. */
static bool share_board(struct tr_stage *stage) {
    stage->file = memfd_create("tallyho-translator", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    return stage->file >= 0 && ftruncate(stage->file, (off_t)stage->board_bytes) == 0 &&
           fcntl(stage->file, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) == 0 &&
           mmap((char *)stage->board + TR_PRIVATE_BYTES, stage->board_bytes - TR_PRIVATE_BYTES,
                PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, stage->file,
                TR_PRIVATE_BYTES) != MAP_FAILED;
}

/* The board is a file. */
static size_t seats_within(rlim_t file_bytes) {
    size_t bytes = file_bytes - MIN(file_bytes, sizeof(struct tr_board));
    return th_board_seat_limit(MIN(TR_MAX_SEATS, bytes / sizeof(struct tr_seat)));
}

static const char *build_stage(struct tr_stage *stage, const struct tr_settings *settings) {
    struct rlimit limit = {RLIM_INFINITY, RLIM_INFINITY};
    getrlimit(RLIMIT_FSIZE, &limit);
    size_t seat_limit = seats_within(limit.rlim_cur);
    size_t ledger_lines = settings->sampling.period ? th_board_ledger_lines() : 0;
    stage->board_bytes = tr_board_bytes(seat_limit, ledger_lines);
    if (limit.rlim_cur < stage->board_bytes)
        return "`ulimit -f` leaves no room for the translator's memory; raise it";
    char *memory = mmap(NULL, TR_IMAGE_BYTES + stage->board_bytes, PROT_NONE,
                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (memory == MAP_FAILED)
        return "there is not enough memory for the translator";
    stage->memory = memory;
    stage->board = (struct tr_board *)(memory + TR_IMAGE_BYTES);
    if (mprotect(memory, TR_IMAGE_BYTES + TR_PRIVATE_BYTES, PROT_READ | PROT_WRITE) != 0)
        return "there is not enough memory for the translator";
    const char *failure = th_image_link(memory, TR_IMAGE_ADDRESS, &stage->image);
    if (failure || !share_board(stage))
        return failure ?: "there is not enough memory for the translator";
    th_board_set_up(stage->board, seat_limit, settings);
    stage->board->ledger_lines = (uint32_t)ledger_lines;
    stage->board->pid_namespace = tr_pid_namespace();
    snprintf(stage->board->path, sizeof stage->board->path, "/proc/%d/fd/%d", getpid(),
             stage->file);
    return NULL;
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
        return th_loss_words(TR_PRIVILEGED, basename(program), command->child);
    const char *failure = build_stage(&command->stage, settings);
    if (failure)
        return failure;
    if ((command->usher = th_usher_start(&command->stage)) < 0)
        return "the translator needs one more process than `ulimit -u` allows";
    return th_inject_seize(command->child)
               ? NULL
               : th_loss_words(TR_CANNOT_TRACE, basename(program), command->child);
}

const char *th_translator_prepare(struct tr_command **result, const struct tr_settings *settings,
                                  pid_t child, const char *program) {
    struct tr_command *command = *result = malloc(sizeof *command);
    if (!command)
        return "there is not enough memory for the translator";
    *command = (struct tr_command){.stage.file = -1, .child = child};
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
    for (size_t i = 0; i < tr_seats_in_use(board, board->seat_limit); i++)
        tr_add_seat(board, &board->seats[i], totals);
    if (board->canary != TR_CANARY)
        memset(totals, 0, TR_EVENTS * sizeof *totals);
    return th_losers_words(board);
}

bool th_translator_cost(const struct tr_command *command, struct tr_cost *cost) {
    const struct tr_board *board = command->stage.board;
    for (size_t i = 0; i < tr_seats_in_use(board, board->seat_limit); i++)
        tr_add_cost(board, &board->seats[i], cost);
    return !__atomic_load_n(&board->is_untimed, __ATOMIC_RELAXED);
}

bool th_translator_footprint(const struct tr_command *command, struct tr_footprint *footprint) {
    const struct tr_board *board = command->stage.board;
    struct tr_cost cost = {0};
    th_translator_cost(command, &cost);
    *footprint = board->canary == TR_CANARY ? board->footprint : (struct tr_footprint){0};
    return footprint->settled && footprint->settled == cost.processes && !board->loser_count;
}

size_t th_translator_open_traces(const struct tr_command *command) {
    const struct tr_board *board = command->stage.board;
    size_t count = 0;
    for (size_t i = 0; i < tr_seats_in_use(board, board->seat_limit); i++)
        count += __atomic_load_n(&board->seats[i].open_traces, __ATOMIC_RELAXED);
    return count;
}

const struct tr_ledger *th_translator_ledger(const struct tr_command *command, size_t *line_limit) {
    struct tr_board *board = command->stage.board;
    *line_limit = board->ledger_lines;
    return tr_ledger_of(board, board->seat_limit);
}

void th_translator_take_questions(struct tr_command *command, bool takes) {
    struct tr_ledger *ledger = tr_ledger_of(command->stage.board, command->stage.board->seat_limit);
    __atomic_store_n(&command->takes_questions, takes, __ATOMIC_SEQ_CST);
    __atomic_store_n(&ledger->is_served, takes, __ATOMIC_SEQ_CST);
    __atomic_add_fetch(&ledger->questions, 1, __ATOMIC_SEQ_CST);
    KERNEL(futex, &ledger->questions, FUTEX_WAKE, 1);
}

void th_translator_answer(struct tr_command *command, tr_answerer *answer, void *context) {
    th_questions_answer(command->stage.board, &command->takes_questions, answer, context);
}

void th_translator_close(struct tr_command *command) {
    if (!command)
        return;
    struct tr_stage *stage = &command->stage;
    if (command->usher > 0)
        th_usher_stop(stage->board);
    if (stage->memory)
        munmap(stage->memory, TR_IMAGE_BYTES + stage->board_bytes);
    if (stage->file >= 0)
        close(stage->file);
    free(command);
}
