/* Runs the product as a user would: from a shell, in a scratch folder. */
#pragma once

#include <jansson.h>

struct outcome {
    int status; /* 128+N for a signal */
    const char *out, *err;
};

/* Group set-up and tear-down for cmocka. They enter and remove the scratch folder, and put tallyho,
 * the examples and the programs of tests/programs on PATH. */
int enter_scratch(void **state);
int leave_scratch(void **state);

/* Runs a line of shell. Its output lasts until the next call. */
__attribute__((format(printf, 1, 2))) struct outcome shell(const char *format, ...);

/* The whole file, which the caller frees. */
char *read_file(const char *path);

/* A JSON file, parsed by Jansson alone. It lasts until the next call. */
json_t *load_result(const char *path);

/* Follows keys and indexes, as in "regions/0/calls". In a list, a word picks the object with that
 * "name", as in "regions/solve/calls". NULL if there is nothing there. */
json_t *at(json_t *root, const char *path);

/* These fail the test unless there is a value of the type. */
double number_at(json_t *root, const char *path);
const char *text_at(json_t *root, const char *path);
