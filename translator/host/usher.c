/* It is a raw clone of a process that may have threads, so it does not allocate. */
#include "host/usher.h"

#include "exec_request.h"

#include <dirent.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

/* Any process can put an id on a seat. Only the thread itself can have written the request. */
static bool is_asking(pid_t task, int32_t id, struct tr_asker *asker) {
    return th_inject_read(task, th_request_address(asker->seat), &asker->request,
                          sizeof asker->request) &&
           asker->request.stage == TR_EXEC_ASKED && asker->request.id == id;
}

/* The last number on the NSpid line. */
static int32_t innermost_id(pid_t task) {
    char path[32], text[4096] = "";
    snprintf(path, sizeof path, "/proc/%d/status", task);
    int file = open(path, O_RDONLY | O_CLOEXEC);
    char *line = read(file, text, sizeof text - 1) > 0 ? strstr(text, "\nNSpid:") : NULL;
    close(file);
    if (!line)
        return 0;
    *strchrnul(line + 1, '\n') = '\0';
    return (int32_t)strtol(strrchr(line, '\t') ?: "", NULL, 10);
}

static pid_t search_process(pid_t process, int32_t id, struct tr_asker *asker);

/* NOLINTNEXTLINE(misc-no-recursion) */
static pid_t search_children(pid_t task, int32_t id, struct tr_asker *asker) {
    char path[64], text[256];
    snprintf(path, sizeof path, "/proc/%d/task/%d/children", task, task);
    int file = open(path, O_RDONLY | O_CLOEXEC);
    pid_t found = 0, child = 0;
    for (ssize_t length; !found && (length = read(file, text, sizeof text)) > 0;) {
        for (const char *at = text; !found && at < text + length; at++) {
            found = *at == ' ' ? search_process(child, id, asker) : 0;
            child = *at == ' ' ? 0 : 10 * child + (*at - '0');
        }
    }
    close(file);
    return found;
}

/* Our id for a thread that has `id` in another PID namespace, or 0. A child that was forked during
 * the request has a copy of it. */
/* NOLINTNEXTLINE(misc-no-recursion) */
static pid_t search_process(pid_t process, int32_t id, struct tr_asker *asker) {
    char path[32];
    struct dirent64 entries[2];
    snprintf(path, sizeof path, "/proc/%d/task", process);
    int folder = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    pid_t found = 0;
    for (ssize_t length; !found && (length = getdents64(folder, entries, sizeof entries)) > 0;) {
        for (ssize_t offset = 0; !found && offset < length;) {
            const struct dirent64 *entry = (const void *)((const char *)entries + offset);
            pid_t task = (pid_t)strtol(entry->d_name, NULL, 10);
            offset += entry->d_reclen;
            if (task > 0)
                found = is_asking(task, id, asker) && innermost_id(task) == id
                            ? task
                            : search_children(task, id, asker);
        }
    }
    close(folder);
    return found;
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
    struct tr_asker asker = {.seat = seat};
    pid_t task = is_asking(id, id, &asker) ? id : 0;
    /* A list of children can skip one while others end. */
    for (int tries = 0; !task && tries < 3; tries++)
        task = search_process(getppid(), id, &asker);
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
