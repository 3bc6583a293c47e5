/* A summary is what a baseline keeps of an exact profile: its totals, its setup, and the counts of
 * its main functions and their lines. It has no address, no source and no path of the project's.
 *
 * All summaries that meet must be in one arena, since their texts are compared as pointers. */
#pragma once

#include "diff/gates.h"

/* The function that stands for those of its module that are not listed. */
#define OTHER_FUNCTIONS "(other functions)"

/* Each `values` has a count for each of the summary's events. */
struct th_summary_line {
    const char *inlined; /* the function whose line it is, or NULL for the holder's own */
    const char *file;    /* its base name */
    const char *text;    /* never saved */
    uint32_t number;
    uint32_t checksum; /* of the text, or 0 if that was not at hand */
    uint64_t *values;
};
struct th_summary_lines LIST_OF(struct th_summary_line);

struct th_summary_function {
    const char *name, *module;
    bool is_own; /* the project's, and not a dependency's; never saved */
    uint64_t calls, *values;
    struct th_summary_lines lines; /* all or none, since a missing line would seem new */
};
struct th_summary_functions LIST_OF(struct th_summary_function);

struct th_summary {
    const char *run;        /* the command and its options */
    struct th_texts places; /* of the gates whose functions are all listed */
    struct th_texts events;
    uint64_t *totals;
    uint64_t *unlisted;     /* the most that any function has which is not listed */
    struct th_result setup; /* its fixed machine, model, settings and modules, and no arena */
    struct th_summary_functions functions; /* in the order of their modules and names */
};

/* Lists every function. Fails if an event was not counted. Modules within the folder `project` are
 * the project's own. It needs the C locale. */
int th_summary_make(struct th_arena *arena, const struct th_result *result, const char *project,
                    struct th_summary *summary);

/* The part of a whole summary that is worth saving, with all that the gates name. */
struct th_summary th_summary_trimmed(struct th_arena *arena, const struct th_summary *whole,
                                     const struct th_gates *gates);

/* Compares a trimmed summary with a whole one of the same events, and judges that by the gates.
 * Gives the outcome, or fails. Close the diff either way. */
int th_summary_compare(struct th_arena *arena, const struct th_summary *old,
                       const struct th_summary *whole, const struct th_gates *gates,
                       struct th_diff *diff);
