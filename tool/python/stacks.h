/* Stacks that have Python's functions and lines in place of the C frames of its interpreter. */
#pragma once

#include "symbols/unwind.h"

/* For all the processes of a profile. Start it at zero. */
struct th_python {
    struct th_rows modules; /* what each is to us, once that is known */
    uint64_t round;
    uint64_t last_sample_ns;
    uint64_t samples, nameless, callerless; /* in Python; and of those */
    const char *unread_path, *obstacle;     /* of an interpreter whose frames cannot be read */
};

/* Of one program in one process. It starts as NULL. */
struct th_python_process;

struct th_python_sample {
    struct th_python_process **process;
    struct th_space *space;
    const struct th_stack_copy *copy;
    pid_t pid, tid;
    uint64_t time_ns; /* on CLOCK_MONOTONIC */
    bool holds_still; /* the thread is waiting, and its stack is as in the copy */
};

/* As th_unwind(). Call it soon after the sample was taken. */
size_t th_python_unwind(struct th_python *python, const struct th_python_sample *sample,
                        struct th_place *frames, size_t room, bool *is_cut);

/* For a sample that has no stack, so that the note can say what it would have shown. */
void th_python_notice(struct th_python *python, struct th_modules *modules, struct th_place place);

/* Call it after each batch of samples. Returns when the next is due, or UINT64_MAX. */
uint64_t th_python_end_round(struct th_python *python);

/* Adds what was left out, and why, to a note. */
void th_python_explain(const struct th_python *python, char *note, size_t size);

void th_python_process_free(struct th_python_process *process);
void th_python_clear(struct th_python *python);
