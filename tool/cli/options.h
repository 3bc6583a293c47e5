/* Subcommands and their options, as data. Parsing, --help, completion and the lists in the manual
 * page all come from these tables. After a change to one, `./dev manual` refreshes that page.
 *
 * Texts are not wrapped, unless they say so. `Backquotes` become bold in the manual page. */
#pragma once

#include "base/common.h"

#include <stdio.h>

/* What completion offers for a value or an operand. */
enum value_kind {
    VALUE_CHOICES, /* the option's `choices`, if it has any */
    VALUE_FILE,
    VALUE_PROGRAM,
    VALUE_COMMAND,        /* all the remaining words */
    VALUE_QUOTED_COMMAND, /* in one word */
    VALUE_COLUMN,         /* a choice, an event or a metric */
    VALUE_EVENT_OR_GROUP,
    VALUE_EVENTS, /* these three are lists, with commas */
    VALUE_GATES,
    VALUE_PROCESSES,
    VALUE_PROCESS,
};

struct cli_option {
    const char *name;  /* without its dashes */
    char letter;       /* or 0 */
    const char *value; /* its name in the help, as in "FILE"; NULL if it takes none */
    enum value_kind kind;
    bool is_value_optional;     /* after the name; the letter always needs one */
    const char *alias;          /* another tool's name for it, or NULL */
    const char *const *choices; /* they end with NULL */
    size_t choice_stride;       /* in bytes, if the choices are a column of a table */

    const char *heading; /* in the help, of this option and those after it */
    const char *help;    /* completion shows its first clause */
    const char *details; /* the sentences that follow `help` in the manual page */
    bool is_hidden;      /* accepted only so that the subcommand can say why it has no use for it */

    /* Stores the value in `to`. It fails like a library call, and may keep or change `value`. */
    int (*take)(const struct cli_option *option, char *value);
    /* In its place, for an option that takes a word for each word of `value`. */
    int (*take_words)(const struct cli_option *option, char **words);
    void *to;
    /* Runs once all options are in, whether or not this one was given. It may be NULL. */
    int (*settle)(const struct cli_option *option);

    /* A shared option. The row sets only `to`, and may replace the heading and the texts. */
    const struct cli_option *like;
};

#define CHOICES(...) ((const char *const[]){__VA_ARGS__, NULL})

struct subcommand {
    const char *name, *summary;
    const char *usage;            /* what follows the name, with a line for each form */
    const char *about, *epilogue; /* the help before and after the options, already wrapped */

    const struct cli_option *options; /* they end with {0}; NULL if there is only --help */
    /* Its options are taken too. A row here that has the name of one there replaces its texts. */
    const struct subcommand *base;
    const char *const *actions; /* what its first operand may be, and then NULL; or NULL */
    enum value_kind operands;
    bool
        ends_at_operand; /* what follows the first is another program's, even if it starts with - */

    bool runs_a_program;               /* whose exit statuses ours must not be taken for */
    int (*run)(int argc, char **argv); /* gets its name as argv[0], and returns the exit status */
};

/* They end with NULL. */
extern const struct subcommand *const subcommands[];

/* NULL if there is none. */
const struct subcommand *subcommand_find(const char *name);

int subcommand_failure_status(const struct subcommand *subcommand);

/* ---- Parsing */

enum { CARRY_ON = -1 };

/* Takes each option. Returns CARRY_ON, with optind at the first operand. Or returns the exit
 * status, having shown the help or said what is wrong. */
int options_parse(const struct subcommand *subcommand, int argc, char **argv);

/* For `take`. `to` is a bool, a const char * and an int for the choice's index. */
int take_flag(const struct cli_option *option, char *value);
int take_text(const struct cli_option *option, char *value);
int take_choice(const struct cli_option *option, char *value);

/* The index of `value` among the option's choices, or an error that names them. */
int option_choose(const struct cli_option *option, const char *value);

/* How many words it takes after its first value. */
int option_extra_words(const struct cli_option *option);

/* NULL just past the last. */
const char *option_choice(const struct cli_option *option, size_t index);

/* ---- All the options of a subcommand, with the shared ones filled in, and --help last */

enum { MAX_OPTIONS = 64 };

struct option_list {
    struct cli_option each[MAX_OPTIONS];
    size_t count;
};

void options_list(struct option_list *list, const struct subcommand *subcommand);

/* Runs each `settle`, for a subcommand that parses its own words. */
int options_settle(const struct option_list *list);

/* As getopt_long() would: by the `length` characters of a name, or of a start that only one has.
 * Both give NULL if there is none. */
const struct cli_option *options_find_name(const struct option_list *list, const char *name,
                                           size_t length);
const struct cli_option *options_find_letter(const struct option_list *list, char letter);

/* ---- The manual page */

/* Copies the page, and writes anew the parts that it marks as generated. */
int options_refresh_manual(FILE *from, FILE *to);
