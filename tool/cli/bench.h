/* The options, progress bar and end of `tallyho bench`, which `tallyho java` shares. */
#pragma once

#include "bench/commands.h"
#include "bench/hyperfine.h"
#include "bench/words.h"
#include "shared_options.h"

struct bench_options {
    tallyho_bench_options runner;
    tallyho_conditions_options conditions;
    struct th_command_settings settings;
    struct th_sweep sweep;
    struct th_texts names, hooks[HOOKS];
    uint64_t least_runs, most_runs;
    const char *scan[3], *scan_step; /* of -P and -D */
    const char *exports[HYPERFINE_FORMATS];
    enum th_time_unit time_unit;
    struct subject_options subject; /* only how to translate it, its cache model and addresses */
    struct th_report_options report;
    const char *shell;  /* or NULL, or NO_SHELL */
    const char *output; /* or NULL */
    char **commands;
    size_t command_count;
    struct th_arena arena; /* of the options that may be repeated */
};

/* What the command line gave. */
extern struct bench_options bench_given;

/* Fills in bench_given, for bench or a subcommand that has it as its base. Returns CARRY_ON, or
 * else the exit status, having said why. Free the options either way. */
int bench_options_parse(const struct subcommand *subcommand, int argc, char **argv);

/* Whether they suit `count` commands. */
int bench_options_check(const struct bench_options *options, size_t count);

void bench_options_free(struct bench_options *options);

/* As th_runner_open(), with the settings and the events that the options call for. */
int bench_open(struct th_commands *commands, const struct th_subject_type *type, void *context,
               const struct bench_options *options);

/* Gives the command with that index its hooks at a point of the sweep. */
int bench_set_hooks(struct th_arena *arena, const struct bench_options *options, size_t point,
                    size_t index, struct th_timed_command *command);

/* Gives the runner a bar, if stderr is a terminal that can redraw one and we are in front on it. */
void bench_offer_progress(struct th_runner *runner);

/* Explains the runner's `status`, prints and saves the result, and returns the exit status. `last`
 * has the child that failed or was interrupted, if one did. */
int bench_conclude(const struct th_commands *commands, const struct th_children *last,
                   const struct bench_options *options, int status);
