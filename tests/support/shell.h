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

/* The same for a path made from a format. */
__attribute__((format(printf, 2, 3))) double number_atf(json_t *root, const char *format, ...);

/* enter_scratch(), with none of the caller's TALLYHO_ settings and with translation off. */
int enter_plain_scratch(void **state);

/* Runs a line of shell, and fails the test, showing its stderr, unless it exits with `status`. */
__attribute__((format(printf, 2, 3))) struct outcome shell_expecting(int status, const char *format,
                                                                     ...);

/* Shell text that waits until a condition holds. It gives up, with status 98, after a minute. */
#define AWAIT(condition)                                                                           \
    "n=0; until " condition "; do [ $((n += 1)) -lt 6000 ] || exit 98; sleep 0.01; done; "

void write_file(const char *path, const void *bytes, size_t length);

size_t occurrences(const char *text, const char *part);

/* Turns each run of spaces into one, so that a test can quote a table's row. The copy lasts until
 * the next call. */
const char *squeezed(const char *text);

/* Fails the test if the result warns of anything but a busy machine. */
void assert_no_warnings_but_of_load(json_t *result);
