/* Exact profiles that tests make up, by playing the calls of made-up functions one at a time. */
#pragma once

#include "support/made_profile.h"

enum { MADE_MOST_EVENTS = 24, MADE_MOST_FUNCTIONS = 32, MADE_DEEPEST = 64 };

struct made_exact {
    struct made_profile made;
    struct th_exact_profile profile;
    struct th_exact_part part;
    struct th_events events;
    uint32_t thread;
    struct made_frame {
        uint32_t function, call;
    } stack[MADE_DEEPEST];
    size_t depth;
};

/* `events` has commas between them. It starts in thread 100 of process 100, named "main". */
void made_exact_open(struct made_exact *exact, const char *const *names, size_t count,
                     const char *events);
void made_exact_close(struct made_exact *exact);

void made_exact_thread(struct made_exact *exact, pid_t pid, pid_t tid, const char *name);

/* From the instruction at `offset` in the running function, if there is one. */
void made_exact_call(struct made_exact *exact, unsigned offset, uint32_t callee);
void made_exact_return(struct made_exact *exact);

/* Runs an instruction of the running function values[0] times. There is a value for each event. */
void made_exact_run(struct made_exact *exact, unsigned offset, enum tr_operation operation,
                    const uint64_t *values);

#define MADE_RUN(exact, offset, operation, ...)                                                    \
    made_exact_run(exact, offset, operation, (uint64_t[MADE_MOST_EVENTS]){__VA_ARGS__})

void made_exact_save(struct made_exact *exact, const char *path);

/* The table of a profile that is not saved, which the caller frees. */
char *made_exact_show(struct made_exact *exact, struct th_report_options view);
