/* Counts a command's events for every instruction and call, by translating it. */
#pragma once

#include "base/arena.h"
#include "count/sources/source.h"
#include "profile/recording.h"
#include "sampling.h"

/* ---- What was counted ----
 * Each row ends with numbers for the events, in the request's order. */

struct th_exact_address {
    struct th_key key;    /* its place's module and address; that is the instruction's first byte */
    uint64_t runs;        /* of the instruction, whatever the events are */
    uint64_t in_stubs;    /* the instructions of the stubs that it called */
    struct th_place home; /* for code in no known function, what was called; or its module is 0 */
    uint8_t operation;    /* an enum tr_operation */
    uint64_t values[];
};

/* The calls of one function from one instruction. Stubs of the linkage table are passed over, and
 * their events go to that instruction. */
struct th_exact_call {
    struct th_key key;
    bool has_site;                /* not where a thread, coroutine or signal handler starts */
    struct th_place site, callee; /* both are among the addresses */
    uint64_t calls;
    struct th_inclusive {
        uint64_t outermost; /* in calls that are within no other of the callee */
        uint64_t nested;    /* in the rest, unless within another from the same function */
    } values[];
};

/* A thread, as long as it runs one program. */
struct th_exact_thread {
    struct th_key key;
    pid_t pid, tid;
    char name[16];
    uint64_t values[];
};

/* A dump ends a part of its process, and starts the next. */
struct th_exact_part {
    uint64_t process; /* tells processes apart, and is new after exec */
    pid_t pid;
    uint32_t number;   /* of the dumps before it */
    const char *label; /* of the dump that ended it, which may be ""; or NULL */
    struct th_rows addresses, calls, threads;
    pid_t tid; /* if threads are separate */
};

struct th_exact_process {
    uint64_t process;
    pid_t pid, parent;
    const char *command; /* its first KiB */
    bool has_called_exec;
};

/* ---- Counting ---- */

struct th_exact_request {
    const struct th_events *events;
    const char *cache_model; /* as the user typed it, or NULL */
    struct th_texts toggles; /* shell patterns: count only inside the functions that match */
    bool toggles_flip;       /* as in Callgrind: entering one turns counting off if it was on */
    bool starts_off;         /* each thread counts nothing until it is toggled */
    bool starts_stopped;     /* each process counts nothing until it asks to start */
    bool separates;          /* each process has parts of its own; otherwise all is one part */
    bool separates_threads;  /* and so has each thread */
    struct th_texts triggers[TR_TRIGGERS]; /* shell patterns of whole names */
    const struct tr_valgrind *valgrind;    /* or NULL */
};

/* One thread waits for a line that another keeps writing. The first of each pair is the waiter's.
 */
struct th_exact_sharing {
    struct th_place code[2], data[2];
    uint64_t waits; /* within the model's windows */
};

struct th_exact_profile {
    struct th_count counts[MAX_EVENTS]; /* the totals, which the rows add up to */
    size_t event_count, part_count;
    struct th_exact_part *parts;
    struct LIST_OF(struct th_exact_process) processes; /* if they are separate */
    struct LIST_OF(struct th_exact_sharing) sharing;   /* if the core is modelled */
    bool has_inclusive; /* or else the calls' values are not to be trusted, and the facts say why */
};

struct th_exact;

/* Fills in the recording's facts, and names places in its modules. Fails with the cause and the
 * remedy. The request must last until it is closed. */
int th_exact_open(struct th_exact **result, const struct th_exact_request *request,
                  const struct th_target *target, struct th_recording *recording);

/* The command has been told to call exec. */
void th_exact_launch(struct th_exact *exact);

/* Call it once, when the command has ended. The profile lasts until it is closed. */
int th_exact_finish(struct th_exact *exact, const struct th_exact_profile **profile);

/* NULL is fine. */
void th_exact_close(struct th_exact *exact);
