/* The baseline's file, which docs/baseline.md describes. A section such as [NAME] is the user's,
 * and is written back as it was read. A section [figures of NAME] is ours, and holds a summary. */
#pragma once

#include "baseline/summary.h"
#include "bench/words.h"

#define BASELINE_FILE "tallyho.baseline"

struct th_baseline_command {
    const char *name;
    struct th_words words;
    const char *folder;           /* from the file's own, or NULL */
    struct th_parameters options; /* of `profile`, each with its value */
    struct th_gates gates;
    struct th_events events; /* instructions, and then those of the gates */
};

struct th_baseline_figures {
    const char *name;
    struct th_summary summary;
};

/* Start it at zero. */
struct th_baseline {
    struct th_arena arena;
    const char *path;
    const char *text;   /* as it was read, or NULL for a new file */
    const char *damage; /* what is wrong with the figures, of which it then has none; or NULL */
    struct th_texts users_lines;
    struct LIST_OF(struct th_baseline_command) commands;
    struct LIST_OF(struct th_baseline_figures) figures;
};

/* Close it even after a failure. With `may_be_new`, a missing file is an empty one. */
int th_baseline_read(struct th_baseline *baseline, const char *path, bool may_be_new);

/* Adds a command's section, as if it had been typed at the end of the file. */
int th_baseline_add(struct th_baseline *baseline, const char *name, struct th_parameters entries);

/* The command with its folder and options, for a summary's `run`. */
const char *th_baseline_run(struct th_arena *arena, const struct th_baseline_command *command);

/* NULL if the command has figures that suit it as it is now, or else why not. */
const char *th_baseline_staleness(struct th_baseline *baseline,
                                  const struct th_baseline_command *command);

/* Whole or not at all, and not if the file has changed since it was read. It leaves out figures
 * that belong to no command. */
int th_baseline_save(struct th_baseline *baseline);

void th_baseline_close(struct th_baseline *baseline);
