/* What `tallyho bench` was asked to do. */
#pragma once

#include "bench/commands.h"
#include "bench/sweep.h"
#include "events/cache_model.h"

struct bench_options {
    tallyho_bench_options runner;
    tallyho_conditions_options conditions;
    struct th_command_settings settings;
    struct th_sweep sweep;
    struct th_words names, preparations;
    struct th_geometry_text cache_model;
    char *events, *paused; /* of all the options that name some */
    const char *shell;     /* or NULL */
    const char *output;    /* or NULL */
    char **commands;
    size_t command_count;
    bool has_fresh_loaders;
};

/* Returns CARRY_ON, or else the exit status, having said why. Free the options either way. With
 * `java_help` they are those of `tallyho java`, and `commands` are the words of its one command. */
int bench_options_parse(struct bench_options *options, int argc, char **argv,
                        const char *java_help);

void bench_options_free(struct bench_options *options);

/* Reads the value of `option`, a number of runs. */
int bench_parse_runs(const char *option, char *text, uint64_t least, uint64_t *number);
