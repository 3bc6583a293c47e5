/* The exchange between a thread that is about to call exec and the injector. Shared memory only
 * wakes them. The request and its answer are in the thread's private memory, where no other process
 * can forge them. */
#pragma once

#include "control.h"
#include "x86/kernel.h"

#include <fcntl.h>
#include <linux/futex.h>
#include <linux/prctl.h>
#include <stdbool.h>
#include <sys/stat.h>

/* `name` is a path that the process is about to run, or NULL for the one that it runs. A process
 * that has the last entry already gets no other. */
static inline void tr_note_loss_of(struct tr_control *control, int32_t id, enum tr_loss loss,
                                   const char *name) {
    uint32_t count = __atomic_load_n(&control->native_count, __ATOMIC_SEQ_CST);
    if (count - 1 < TR_MAX_NATIVE_PROCESSES && control->native_processes[count - 1].id == id)
        return;
    count = __atomic_fetch_add(&control->native_count, 1, __ATOMIC_SEQ_CST);
    if (count >= TR_MAX_NATIVE_PROCESSES)
        return;
    struct tr_native_process process = {loss, id, ""};
    name = name ?: control->name;
    for (size_t length = 0; *name; name++) {
        if (*name == '/')
            length = 0;
        else if (length + 1 < sizeof process.name)
            process.name[length++] = *name;
        process.name[length] = '\0';
    }
    control->native_processes[count] = process;
}

__attribute__((nonnull(1))) static inline void tr_note_loss(struct tr_control *control,
                                                            enum tr_loss loss, const char *name) {
    tr_note_loss_of(control, (int32_t)KERNEL(getpid, 0), loss, name);
}

static inline uint64_t tr_pid_namespace(void) {
    struct stat status = {0};
    KERNEL(stat, "/proc/self/ns/pid", &status);
    return status.st_ino;
}

/* Whether a process id is known to mean the same to the caller as to the host. */
static inline bool tr_has_hosts_ids(const struct tr_control *control) {
    return tr_pid_namespace() == control->pid_namespace;
}

/* Waits for a word to change. False if the injector has gone, or is held up for half a minute. */
static inline bool tr_await(const struct tr_control *control, const void *word, uint32_t value) {
    const struct timespec patience = {0, 20000000};
    for (int tries = 0; __atomic_load_n((const uint32_t *)word, __ATOMIC_SEQ_CST) == value;
         tries++) {
        if (tries == 1500 ||
            __atomic_load_n(&control->injector_life, __ATOMIC_RELAXED) & FUTEX_OWNER_DIED ||
            __atomic_load_n(&control->is_closed, __ATOMIC_RELAXED))
            return false;
        KERNEL(futex, word, FUTEX_WAIT, value, &patience);
    }
    return true;
}

/* Returns once the injector is tracing the calling thread, or with the reason why it will not. */
static inline enum tr_loss tr_call_injector(struct tr_control *control, struct tr_context *context,
                                            uint64_t signal_mask, uint64_t seed) {
    int32_t self = (int32_t)KERNEL(gettid, 0);
    if (tr_has_hosts_ids(control))
        KERNEL(prctl, PR_SET_PTRACER, control->injector); /* Yama would ask for an ancestor */
    context->exec =
        (struct tr_exec_request){TR_EXEC_ASKED, self, signal_mask, seed, context->filters};
    __atomic_store_n(&context->asker, self, __ATOMIC_SEQ_CST);
    __atomic_add_fetch(&control->requests, 1, __ATOMIC_SEQ_CST);
    KERNEL(futex, &control->requests, FUTEX_WAKE, 1);
    bool is_answered = tr_await(control, &context->asker, (uint32_t)self);
    uint32_t stage = TR_EXEC_ASKED;
    if (!__atomic_compare_exchange_n(&context->exec.stage, &stage, TR_EXEC_IDLE, false,
                                     __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST))
        return TR_NOTHING_LOST;
    return is_answered ? TR_CANNOT_TRACE : TR_NO_INJECTOR;
}

/* After an exec that failed. Returns once the injector has let go. */
static inline void tr_dismiss_injector(struct tr_control *control, struct tr_context *context) {
    __atomic_store_n(&context->exec.stage, TR_EXEC_FAILED, __ATOMIC_SEQ_CST);
    tr_await(control, &context->exec.stage, TR_EXEC_FAILED);
}

/* --- Privileges ------------------------------------------------------------------------------- */

/* A program that gains privileges at exec would not get them while it is traced. */

enum { TR_FIRST_LINE_BYTES = 256 }; /* that the kernel reads of a script */

/* Points into `line`. NULL if it is no script. */
static inline const char *tr_interpreter_of(int folder, const char *path,
                                            char line[TR_FIRST_LINE_BYTES + 1]) {
    long file = KERNEL(openat, folder, path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (file < 0)
        return NULL;
    long length = KERNEL(read, file, line, TR_FIRST_LINE_BYTES);
    KERNEL(close, file);
    if (length < 2 || line[0] != '#' || line[1] != '!')
        return NULL;
    line[length] = '\0';
    char *start = line + 2, *end;
    while (*start == ' ' || *start == '\t')
        start++;
    for (end = start; *end && *end != ' ' && *end != '\t' && *end != '\n';)
        end++;
    *end = '\0';
    return start;
}

static inline bool tr_asks_for_privileges(const struct stat *file, const char *path) {
    const mode_t sets_group = S_ISGID | S_IXGRP;
    return (file->st_mode & S_ISUID && file->st_uid != KERNEL(geteuid, 0)) ||
           ((file->st_mode & sets_group) == sets_group && file->st_gid != KERNEL(getegid, 0)) ||
           (KERNEL(geteuid, 0) != 0 && KERNEL(getxattr, path, "security.capability", NULL, 0) > 0);
}

/* `file` is the status of `path` in `folder`. A script has the privileges of its interpreter. */
static inline bool tr_is_privileged(struct stat file, int folder, const char *path) {
    enum { MOST_SCRIPTS = 5 }; /* in a chain */
    char lines[2][TR_FIRST_LINE_BYTES + 1] = {""};
    for (int i = 0; i < MOST_SCRIPTS; i++, folder = AT_FDCWD) {
        const char *interpreter = tr_interpreter_of(folder, path, lines[i % 2]);
        if (!interpreter)
            break;
        path = interpreter;
        if (KERNEL(stat, path, &file) != 0 || !S_ISREG(file.st_mode))
            return false;
    }
    return tr_asks_for_privileges(&file, path) && KERNEL(prctl, PR_GET_NO_NEW_PRIVS) != 1;
}
