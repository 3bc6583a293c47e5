/* The exchange between a thread that is about to call exec and the usher. */
#pragma once

#include "board.h"
#include "kernel.h"

#include <linux/futex.h>
#include <linux/prctl.h>
#include <sys/stat.h>

static inline void tr_note_loss(struct tr_board *board, enum tr_loss loss, const char *name) {
    uint32_t none = TR_NOTHING_LOST;
    if (!__atomic_compare_exchange_n(&board->loss, &none, loss, false, __ATOMIC_SEQ_CST,
                                     __ATOMIC_SEQ_CST))
        return;
    if (!name)
        KERNEL(prctl, PR_GET_NAME, board->loser);
    for (size_t length = 0; name && *name; name++) {
        if (*name == '/')
            length = 0;
        else if (length + 1 < sizeof board->loser)
            board->loser[length++] = *name;
        board->loser[length] = '\0';
    }
}

static inline void tr_set_stage(struct tr_exec_request *request, enum tr_exec_stage stage) {
    __atomic_store_n(&request->stage, stage, __ATOMIC_SEQ_CST);
    KERNEL(futex, &request->stage, FUTEX_WAKE, INT32_MAX);
}

/* Waits a little for a word to change. False if the usher has gone. */
static inline bool tr_await(const struct tr_board *board, const void *word, uint32_t value) {
    struct timespec patience = {0, 20000000};
    if (KERNEL(futex, word, FUTEX_WAIT, value, &patience) == -ETIMEDOUT &&
        KERNEL(kill, board->usher, 0) == -ESRCH)
        return false;
    return !(__atomic_load_n(&board->usher_life, __ATOMIC_RELAXED) & FUTEX_OWNER_DIED) &&
           !__atomic_load_n(&board->is_closed, __ATOMIC_RELAXED);
}

static inline void tr_end_request(struct tr_exec_request *request) {
    tr_set_stage(request, TR_EXEC_IDLE);
    __atomic_store_n(&request->asker, 0, __ATOMIC_SEQ_CST);
    KERNEL(futex, &request->asker, FUTEX_WAKE, INT32_MAX);
}

static inline uint64_t tr_pid_namespace(void) {
    struct stat status = {0};
    KERNEL(stat, "/proc/self/ns/pid", &status);
    return status.st_ino;
}

/* Returns once the usher is tracing the calling thread, or with the reason why it will not. */
static inline enum tr_loss tr_call_usher(struct tr_board *board, uint64_t signal_mask) {
    struct tr_exec_request *request = &board->exec;
    if (tr_pid_namespace() != board->pid_namespace) /* our thread id would mean another to it */
        return TR_CANNOT_ENTER;
    int32_t self = (int32_t)KERNEL(gettid, 0);
    for (int32_t other = 0; !__atomic_compare_exchange_n(&request->asker, &other, self, false,
                                                         __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST);
         other = 0)
        if (!tr_await(board, &request->asker, (uint32_t)other))
            return TR_CANNOT_ENTER;
    KERNEL(prctl, PR_SET_PTRACER, board->usher); /* it is not our ancestor, which Yama asks for */
    request->signal_mask = signal_mask;
    tr_set_stage(request, TR_EXEC_ASKED);
    while (__atomic_load_n(&request->stage, __ATOMIC_SEQ_CST) == TR_EXEC_ASKED &&
           __atomic_load_n(&request->asker, __ATOMIC_SEQ_CST) == self)
        if (!tr_await(board, &request->stage, TR_EXEC_ASKED))
            return TR_CANNOT_ENTER;
    /* The usher refuses by ending the request, which may be another thread's by now. */
    return __atomic_load_n(&request->stage, __ATOMIC_SEQ_CST) == TR_EXEC_READY &&
                   __atomic_load_n(&request->asker, __ATOMIC_SEQ_CST) == self
               ? TR_NOTHING_LOST
               : TR_CANNOT_TRACE;
}

/* After an exec that failed. Returns once the usher has let go. */
static inline void tr_dismiss_usher(struct tr_board *board) {
    int32_t self = board->exec.asker;
    tr_set_stage(&board->exec, TR_EXEC_FAILED);
    while (__atomic_load_n(&board->exec.asker, __ATOMIC_SEQ_CST) == self &&
           tr_await(board, &board->exec.asker, (uint32_t)self))
        continue;
}
