/* The exec injector: a process of ours that puts the engine into each program that a command
 * starts.
 *
 * It sleeps on a futex in the control segment until a thread asks to be seen through exec. It then
 * finds that thread, reads the request from its private memory, and follows it with ptrace. */
#include "host/injector.h"

#include "exec.h"

#include <dirent.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

/* --- Finding a thread ------------------------------------------------------------------------- */

struct wanted {
    int32_t id;
    bool (*is_it)(pid_t task, void *user_data);
    void *user_data;
};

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

static pid_t search_process(pid_t process, const struct wanted *wanted);

/* NOLINTNEXTLINE(misc-no-recursion) */
static pid_t search_children(pid_t task, const struct wanted *wanted) {
    char path[64], text[256];
    snprintf(path, sizeof path, "/proc/%d/task/%d/children", task, task);
    int file = open(path, O_RDONLY | O_CLOEXEC);
    pid_t found = 0, child = 0;
    for (ssize_t length; !found && (length = read(file, text, sizeof text)) > 0;) {
        for (const char *at = text; !found && at < text + length; at++) {
            found = *at == ' ' ? search_process(child, wanted) : 0;
            child = *at == ' ' ? 0 : 10 * child + (*at - '0');
        }
    }
    close(file);
    return found;
}

/* A child that was forked during a request has a copy of it, so the id must match too. */
/* NOLINTNEXTLINE(misc-no-recursion) */
static pid_t search_process(pid_t process, const struct wanted *wanted) {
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
                found = wanted->is_it(task, wanted->user_data) && innermost_id(task) == wanted->id
                            ? task
                            : search_children(task, wanted);
        }
    }
    close(folder);
    return found;
}

/* A list of children can skip one while others end. */
pid_t th_find_task(pid_t root, int32_t id, bool (*is_it)(pid_t task, void *user_data),
                   void *user_data) {
    pid_t task = 0;
    for (int tries = 0; !task && tries < 3; tries++)
        task = search_process(root, &(struct wanted){id, is_it, user_data});
    return task;
}

/* --- The injector's process ------------------------------------------------------------------- */

/* It is a raw clone of a process that may have threads, so it does not allocate. */

/* Any process can put an id in a thread context. Only the thread itself can have written the
 * request. */
static bool is_asking(pid_t task, void *user_data) {
    struct tr_asker *asker = user_data;
    return th_inject_read(task, th_request_address(asker->context_index), &asker->request,
                          sizeof asker->request) &&
           asker->request.stage == TR_EXEC_ASKED && asker->request.id == asker->id;
}

/* The new program's engine, and our calls in it, must heed the same filters. */
static bool copy_filters(pid_t task, const struct tr_asker *asker, struct tr_filters *filters) {
    bool has_any = asker->request.filters != 0;
    memset(filters, 0, offsetof(struct tr_filters, steps));
    if (has_any && !th_inject_read(task, TR_CONTROL_ADDRESS + offsetof(struct tr_control, filters),
                                   filters, sizeof *filters))
        return false;
    filters->inherited = asker->request.filters;
    return true;
}

static void serve(const struct tr_payload *payload, size_t context_index, int32_t id) {
    const uint32_t ready = TR_EXEC_READY;
    struct tr_asker asker = {.context_index = context_index, .id = id};
    pid_t task = is_asking(id, &asker) ? id : th_find_task(getppid(), id, is_asking, &asker);
    bool is_seized =
        task && copy_filters(task, &asker, &payload->control->filters) && th_inject_seize(task);
    payload->control->machine.seed = asker.request.seed;
    if (is_seized)
        th_inject_write(task, th_request_address(context_index), &ready, sizeof ready);
    __atomic_store_n(&payload->control->contexts[context_index].asker, 0, __ATOMIC_SEQ_CST);
    KERNEL(futex, &payload->control->contexts[context_index].asker, FUTEX_WAKE, 1);
    if (is_seized)
        th_inject_follow(payload, task, &asker);
}

/* Processes in another PID namespace cannot tell which owners have died. */
static void free_contexts_of_the_dead(struct tr_control *control, size_t count) {
    for (struct tr_context *context = control->contexts; context < control->contexts + count;
         context++) {
        int32_t owner = __atomic_load_n(&context->owner, __ATOMIC_RELAXED);
        if (owner > 0 && KERNEL(kill, owner, 0) == -ESRCH)
            __atomic_compare_exchange_n(&context->owner, &owner, 0, false, __ATOMIC_RELAXED,
                                        __ATOMIC_RELAXED);
    }
}

static void serve_until_closed(const struct tr_payload *payload, pid_t host) {
    const struct timespec patience = {0, 50000000};
    struct tr_control *control = payload->control;
    size_t swept_at = 0;
    while (getppid() == host && !__atomic_load_n(&control->is_closed, __ATOMIC_SEQ_CST)) {
        uint32_t requests = __atomic_load_n(&control->requests, __ATOMIC_SEQ_CST);
        size_t count = tr_contexts_in_use(control, control->context_limit);
        for (size_t context_index = 0; context_index < count; context_index++) {
            int32_t id = __atomic_load_n(&control->contexts[context_index].asker, __ATOMIC_SEQ_CST);
            if (id)
                serve(payload, context_index, id);
        }
        if (count >= swept_at + TR_CONTEXTS_AT_ONCE ||
            (count > swept_at && count == control->context_limit))
            free_contexts_of_the_dead(control, swept_at = count);
        KERNEL(futex, &control->requests, FUTEX_WAIT, requests, &patience);
    }
}

/* It sends no SIGCHLD, so that the wait for the command and its orphans does not see it. If we are
 * killed, it still finishes with the program in hand. */
pid_t th_injector_start(const struct tr_payload *payload) {
    struct tr_control *control = payload->control;
    pid_t host = getpid(), injector = (pid_t)KERNEL(clone, 0);
    if (injector != 0)
        return control->injector = injector;
    struct robust_list_head held = {{&held.list}, 0, (void *)&control->injector_life};
    control->injector = (int32_t)KERNEL(getpid, 0);
    control->injector_life = (uint32_t)control->injector;
    KERNEL(set_robust_list, &held, sizeof held);
    KERNEL(prctl, PR_SET_NAME, "tallyho-inject");
    KERNEL(rt_sigprocmask, SIG_BLOCK, &(uint64_t){UINT64_MAX}, NULL, sizeof(uint64_t));
    serve_until_closed(payload, host);
    if (getppid() != host)
        th_substitutes_remove(&payload->substitutes);
    KERNEL(exit_group, 0);
    __builtin_unreachable();
}

void th_injector_stop(struct tr_control *control) {
    while (waitpid(control->injector, NULL, __WALL | WNOHANG) == 0) {
        __atomic_store_n(&control->is_closed, true, __ATOMIC_SEQ_CST);
        KERNEL(futex, &control->requests, FUTEX_WAKE, 1);
        usleep(20);
    }
}
