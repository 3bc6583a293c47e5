/* What a subcommand measures, a command that it starts or a process that is running, with the
 * counts for the whole of it. */
#pragma once

#include "count/sources/meter.h"
#include "result/result.h"
#include "shared_options.h"

/* ---- The watch
 * Waits for a measurement to be over: for the command or the process to end, or for Ctrl-C. */

struct watch {
    struct th_command *command; /* may be NULL */
    pid_t process;              /* one that we have attached to, or 0 */
    int signals, process_end;   /* descriptors */
    sigset_t mask_before;
    bool was_asked_to_stop; /* by a signal to us */
    uint64_t queued_ns;     /* that the command's first thread has waited for a CPU, or 0 */
};

#define NO_DEADLINE UINT64_MAX

/* Returns true when it is over, and false when CLOCK_MONOTONIC reaches the deadline or the
 * descriptor `other`, which may be -1, is readable. */
bool watch_wait(struct watch *watch, uint64_t deadline_ns, int other);

/* Waits for the command, if one is running, so that giving up does not leave it behind. */
void watch_outlast_command(void);

/* ---- The subject */

#define SUBJECT_EVENTS FREE_PROCESS_EVENTS

/* The caller sets the first four, and zeroes the rest. */
struct subject {
    char **words;  /* or NULL. With a process too, the command only sets the duration */
    pid_t process; /* or 0 */
    enum aslr aslr;
    bool is_reference; /* a native run to hold a translated one against, even a repeatable one */

    struct watch watch;
    struct th_held_child child;
    struct th_command command;
    struct th_target target;
    struct th_meter meter;
    enum th_quantity quantities[MAX_EVENTS]; /* of each event */
    uint64_t *first, *latest;                /* readings, in one allocation */
    uint64_t start_ticks, end_ticks;
    char failure[NOTE_SIZE]; /* why the latest reading failed, or "" */
    bool has_fixed_addresses, lacks_fixed_addresses;
    struct th_result result;
};

/* Fills in `target`, with a command held before its exec, and opens the meter on it. */
int subject_open(struct subject *subject, const struct th_events *events,
                 const tallyho_counters_options *options);

/* Takes the first reading, and lets the command go. `launch`, which may be NULL, is called when it
 * has been told to call exec. Returns 0, or else the exit status, having said why. */
int subject_start(struct subject *subject, void (*launch)(void *context), void *context);

/* When the next reading is due at the latest, on CLOCK_MONOTONIC. */
uint64_t subject_next_reading(const struct subject *subject);

/* Takes the latest reading. Returns whether it could. */
bool subject_read(struct subject *subject);

/* Sets `result`, with the command and how it ended. */
void subject_describe(struct subject *subject);

/* Gives the count of each event from the first reading to the latest. Call it once. */
void subject_counts(struct subject *subject, struct th_count *counts);

int subject_exit_status(const struct subject *subject);

void subject_close(struct subject *subject);
