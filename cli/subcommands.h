/* The table of subcommands. */
#pragma once

#include <stdbool.h>

struct subcommand {
    const char *name; /* NULL ends the table */
    int (*run)(int argc, char **argv);
    const char *summary;
    bool runs_a_program; /* whose exit statuses ours must not be taken for */
};

extern const struct subcommand subcommands[];

/* Runs the one that argv[0] names, and returns the exit status. */
int run_subcommand(int argc, char **argv);
