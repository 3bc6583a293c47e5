/* What the areas in the translator's calling-context tree had mapped. A thread of ours answers the
 * engine's questions as the command runs, and so takes hold of files and names while they are
 * there. */
#pragma once

#include "base/arena.h"
#include "symbols/modules.h"
#include "translator.h"

#include <pthread.h>

/* The functions that an exact profile counts inside. */
struct th_toggles {
    struct th_texts patterns;
    bool are_whole_names;            /* or else they need not have a name's parameters or suffix */
    bool *have_matched;              /* for each */
    const struct th_texts *triggers; /* the patterns for each enum tr_trigger */
};

struct th_translated_spaces {
    struct tr_command *command;
    struct th_modules *modules;       /* which are the thread's until it is stopped */
    const struct th_toggles *toggles; /* likewise; or NULL */
    uint64_t began_ns;
    struct th_rows areas, processes;
    void *stack; /* room for a copy of one */
    pthread_t thread;
    bool has_thread;
    int shortage;
};

void th_translated_spaces_start(struct th_translated_spaces *spaces, struct tr_command *command,
                                struct th_modules *modules, const struct th_toggles *toggles);
void th_translated_spaces_stop(struct th_translated_spaces *spaces);

/* Once stopped: the place of the address on a node of the tree, which has `node_count`. */
struct th_place th_translated_place(struct th_translated_spaces *spaces,
                                    const struct tr_call_tree *tree, size_t node_count,
                                    const struct tr_node *node);

/* Stops it too. */
void th_translated_spaces_free(struct th_translated_spaces *spaces);
