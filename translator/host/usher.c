/* It is a raw clone of a process that may have threads, so it does not allocate. */
#include "host/usher.h"

#include "exec_request.h"
#include "host/tasks.h"

#include <signal.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

/* Any process can put an id on a seat. Only the thread itself can have written the request. */
static bool is_asking(pid_t task, void *context) {
    struct tr_asker *asker = context;
    return th_inject_read(task, th_request_address(asker->seat), &asker->request,
                          sizeof asker->request) &&
           asker->request.stage == TR_EXEC_ASKED && asker->request.id == asker->id;
}

/* The new program's engine, and our calls in it, must heed the same filters. */
static bool copy_filters(pid_t task, const struct tr_asker *asker, struct tr_filters *filters) {
    bool has_any = asker->request.filters != 0;
    memset(filters, 0, offsetof(struct tr_filters, steps));
    if (has_any && !th_inject_read(task, TR_BOARD_ADDRESS + offsetof(struct tr_board, filters),
                                   filters, sizeof *filters))
        return false;
    filters->inherited = asker->request.filters;
    return true;
}

static void serve(const struct tr_stage *stage, size_t seat, int32_t id) {
    const uint32_t ready = TR_EXEC_READY;
    struct tr_asker asker = {.seat = seat, .id = id};
    pid_t task = is_asking(id, &asker) ? id : th_find_task(getppid(), id, is_asking, &asker);
    bool is_seized =
        task && copy_filters(task, &asker, &stage->board->filters) && th_inject_seize(task);
    if (is_seized)
        th_inject_write(task, th_request_address(seat), &ready, sizeof ready);
    __atomic_store_n(&stage->board->seats[seat].asker, 0, __ATOMIC_SEQ_CST);
    KERNEL(futex, &stage->board->seats[seat].asker, FUTEX_WAKE, 1);
    if (is_seized)
        th_inject_follow(stage, task, &asker);
}

/* Processes in another PID namespace cannot tell which owners have died. */
static void free_seats_of_the_dead(struct tr_board *board, size_t count) {
    for (struct tr_seat *seat = board->seats; seat < board->seats + count; seat++) {
        int32_t owner = __atomic_load_n(&seat->owner, __ATOMIC_RELAXED);
        if (owner > 0 && KERNEL(kill, owner, 0) == -ESRCH)
            __atomic_compare_exchange_n(&seat->owner, &owner, 0, false, __ATOMIC_RELAXED,
                                        __ATOMIC_RELAXED);
    }
}

static void serve_until_closed(const struct tr_stage *stage, pid_t host) {
    const struct timespec patience = {0, 50000000};
    struct tr_board *board = stage->board;
    size_t swept_at = 0;
    while (getppid() == host && !__atomic_load_n(&board->is_closed, __ATOMIC_SEQ_CST)) {
        uint32_t requests = __atomic_load_n(&board->requests, __ATOMIC_SEQ_CST);
        size_t count = tr_seats_in_use(board, board->seat_limit);
        for (size_t seat = 0; seat < count; seat++) {
            int32_t id = __atomic_load_n(&board->seats[seat].asker, __ATOMIC_SEQ_CST);
            if (id)
                serve(stage, seat, id);
        }
        if (count >= swept_at + TR_SEATS_AT_ONCE ||
            (count > swept_at && count == board->seat_limit))
            free_seats_of_the_dead(board, swept_at = count);
        KERNEL(futex, &board->requests, FUTEX_WAIT, requests, &patience);
    }
}

/* It sends no SIGCHLD, so that the wait for the command and its orphans does not see it. If we are
 * killed, it still finishes with the program in hand. */
pid_t th_usher_start(const struct tr_stage *stage) {
    struct tr_board *board = stage->board;
    pid_t host = getpid(), usher = (pid_t)KERNEL(clone, 0);
    if (usher != 0)
        return board->usher = usher;
    struct robust_list_head held = {{&held.list}, 0, (void *)&board->usher_life};
    board->usher = (int32_t)KERNEL(getpid, 0);
    board->usher_life = (uint32_t)board->usher;
    KERNEL(set_robust_list, &held, sizeof held);
    KERNEL(prctl, PR_SET_NAME, "tallyho-usher");
    KERNEL(rt_sigprocmask, SIG_BLOCK, &(uint64_t){UINT64_MAX}, NULL, sizeof(uint64_t));
    serve_until_closed(stage, host);
    KERNEL(exit_group, 0);
    __builtin_unreachable();
}

void th_usher_stop(struct tr_board *board) {
    while (waitpid(board->usher, NULL, __WALL | WNOHANG) == 0) {
        __atomic_store_n(&board->is_closed, true, __ATOMIC_SEQ_CST);
        KERNEL(futex, &board->requests, FUTEX_WAKE, 1);
        usleep(20);
    }
}
