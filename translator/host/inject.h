/* Puts the engine into a program at its exec, through ptrace, and lets go again. The kernel has
 * loaded the program as it always does, so its files, its name and its environment are its own, and
 * the engine has it from its first instruction. */
#pragma once

#include "host/image.h"
#include "host/substitutes.h"
#include "translator.h"

/* A new program gets a copy of the image and of the control segment's private part, and maps the
 * rest. */
struct tr_payload {
    char *memory; /* with the image's writable pieces, and then the control segment */
    struct tr_control *control;
    size_t control_bytes;
    int file; /* of the control segment */
    struct tr_image image;
    struct tr_substitute_folder substitutes;
};

/* A thread that has asked to be seen through exec. */
struct tr_asker {
    size_t context_index;
    int32_t id; /* as the context has it */
    struct tr_exec_request request;
};

/* These are for the private memory of another task. */
bool th_inject_read(pid_t task, uint64_t address, void *to, size_t bytes);
bool th_inject_write(pid_t task, uint64_t address, const void *from, size_t bytes);

static inline uint64_t th_request_address(size_t context_index) {
    return TR_CONTROL_ADDRESS + tr_contexts_end(context_index) + offsetof(struct tr_context, exec);
}

bool th_inject_seize(pid_t task);

/* Follows a task that was seized until it has called exec, has failed to, or has ended. `asker` is
 * NULL for a child of the caller's, which is then left for it to reap. */
void th_inject_follow(const struct tr_payload *payload, pid_t task, const struct tr_asker *asker);
