/* From commands as they were typed, with their parameters, to the words that start them. */
#pragma once

#include "base/arena.h"

/* ---- Words ----
 * From a command as it was typed to the words that start it. */

/* NULL follows the last word, as exec wants it. Nothing may write to the words. */
struct th_words LIST_OF(char *);

/* Adds a copy. */
void th_words_add(struct th_arena *arena, struct th_words *words, const char *word);

/* The same for each of `more`, which ends with NULL. */
void th_words_add_all(struct th_arena *arena, struct th_words *words, char *const *more);

/* Adds the words of `text`, with quotes and backslashes as in sh. Fails on anything else that a
 * shell would act on, such as a pipe or a variable, and then offers the `remedy`. */
int th_words_split(struct th_arena *arena, struct th_words *words, const char *text,
                   const char *remedy);

/* Whether it is the name or path of sh, or of a well-known shell like it. */
bool th_word_is_shell(const char *word);

/* ---- Parameters ----
 * Parameters, whose values take the place of {NAME} in commands. Each combination of values is a
 * point of the sweep. */

enum { MAX_PARAMETERS = 16, MAX_POINTS = 1000 };

struct th_swept {
    char name[64];
    struct th_texts values;
    bool is_spliced; /* as in hyperfine: a value becomes part of the command's text */
};

/* Start it at zero. It then has one point. Free its arena. */
struct th_sweep {
    struct th_swept each[MAX_PARAMETERS];
    size_t count;
    struct th_arena arena;
};

/* "NAME=a,b,c", where "\," is a comma within a value. */
int th_sweep_add_list(struct th_sweep *sweep, const char *text);

/* "NAME=FIRST..LAST", and then ":STEP" or ":xFACTOR" unless the step is 1. */
int th_sweep_add_range(struct th_sweep *sweep, const char *text);

/* The same two as hyperfine has them, whose values are spliced. `step` may be NULL. */
int th_sweep_splice_list(struct th_sweep *sweep, const char *name, const char *list);
int th_sweep_splice_range(struct th_sweep *sweep, const char *name, const char *first,
                          const char *last, const char *step);

size_t th_sweep_points(const struct th_sweep *sweep);

/* The last parameter changes fastest; but the first does if it is spliced, as in hyperfine. */
const char *th_sweep_value(const struct th_sweep *sweep, size_t point, size_t parameter);

/* Whether `text`, which may be NULL, has {NAME} of that parameter. */
bool th_sweep_is_used(const struct th_sweep *sweep, size_t parameter, const char *text);

/* A copy with the values put in as they are. */
const char *th_sweep_fill(struct th_arena *arena, const struct th_sweep *sweep, size_t point,
                          const char *text);

/* In place of a shell, this makes wildcards and the like plain text, which NULL refuses. */
#define NO_SHELL "none"

/* The words that run `text`, in `shell` unless that is NULL. Unless it is spliced, a value stays
 * within its word, and a shell gets it through a variable, so it is never read as syntax. */
int th_sweep_command(struct th_arena *arena, const struct th_sweep *sweep, size_t point,
                     const char *shell, const char *text, struct th_words *words);

/* Whether a shell gets values in those words, which then no longer read as they were typed. */
bool th_sweep_has_script(const struct th_words *words);
