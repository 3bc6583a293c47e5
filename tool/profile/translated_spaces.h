/* What the areas in the translator's ledger had mapped. A thread of ours answers the engine's
 * questions as the command runs, and so takes hold of files and names while they are there. */
#pragma once

#include "base/rows.h"
#include "symbols/space.h"
#include "translator.h"

#include <pthread.h>

struct th_translated_spaces {
    struct tr_command *command;
    struct th_modules *modules; /* which are the thread's until it is stopped */
    uint64_t began_ns;
    struct th_rows areas, processes;
    void *stack; /* room for a copy of one */
    pthread_t thread;
    bool has_thread;
    int shortage;
};

/* Without a thread, the areas are found at the end, from what the ledger says of them. */
void th_translated_spaces_start(struct th_translated_spaces *spaces, struct tr_command *command,
                                struct th_modules *modules);
void th_translated_spaces_stop(struct th_translated_spaces *spaces);

/* Once stopped: the place of the address on a line of the ledger, which has `line_count`. */
struct th_place th_translated_place(struct th_translated_spaces *spaces,
                                    const struct tr_ledger *ledger, size_t line_count,
                                    const struct tr_line *line);

/* Stops it too. */
void th_translated_spaces_free(struct th_translated_spaces *spaces);
