/* Parameters, whose values take the place of {NAME} in commands. Each combination of values is a
 * point of the sweep. */
#pragma once

#include "bench/words.h"

enum { MAX_PARAMETERS = 16, MAX_POINTS = 1000 };

struct th_parameter {
    char name[64];
    struct th_words values;
};

/* Start it at zero. It then has one point. */
struct th_sweep {
    struct th_parameter each[MAX_PARAMETERS];
    size_t count;
};

/* "NAME=a,b,c", where "\," is a comma within a value. */
int th_sweep_add_list(struct th_sweep *sweep, const char *text);

/* "NAME=FIRST..LAST", and then ":STEP" or ":xFACTOR" unless the step is 1. */
int th_sweep_add_range(struct th_sweep *sweep, const char *text);

size_t th_sweep_points(const struct th_sweep *sweep);

/* The last parameter changes fastest. */
const char *th_sweep_value(const struct th_sweep *sweep, size_t point, size_t parameter);

/* Whether `text`, which may be NULL, has {NAME} of that parameter. */
bool th_sweep_is_used(const struct th_sweep *sweep, size_t parameter, const char *text);

/* A copy with the values put in as they are, or NULL without memory. */
char *th_sweep_fill(const struct th_sweep *sweep, size_t point, const char *text);

/* The words that run `text`, in `shell` unless that is NULL. A value stays within its word, and a
 * shell gets it through a variable, so it is never read as syntax. */
int th_sweep_command(const struct th_sweep *sweep, size_t point, const char *shell,
                     const char *text, struct th_words *words);

/* Whether a shell gets values in those words, which then no longer read as they were typed. */
bool th_sweep_has_script(const struct th_words *words);

void th_sweep_free(struct th_sweep *sweep);
