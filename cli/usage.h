/* What a subcommand accepts, learnt from its own help and errors, so that completion cannot drift.
 *
 * In a help, an option's line starts like one of these, and deeper lines continue it:
 *
 *     "  -o, --output FILE  meaning"    "      --aslr on|off  meaning"
 *     "      --cold  meaning"           "      --shell[=SHELL]  meaning"
 *
 * The words "as in `tallyho bench --help`: --a, --b" borrow options from another help. */
#pragma once

#include "base/common.h"

enum { MAX_USAGE_OPTIONS = 96 };

struct usage_option {
    char letter; /* 0 if it has none */
    char name[32];
    char value[32]; /* as in "FILE"; empty if it takes none */
    bool is_value_optional;
    char meaning[160]; /* the first clause */
};

struct usage {
    char synopsis[160]; /* the help's first line */
    struct usage_option options[MAX_USAGE_OPTIONS];
    size_t count;
};

/* Returns false if there is no such subcommand. */
bool usage_read(struct usage *usage, const char *subcommand);

/* As getopt_long() would: by the `length` characters of a name, or of a start that only one has.
 * Both give NULL if there is none. */
const struct usage_option *usage_find_name(const struct usage *usage, const char *name,
                                           size_t length);
const struct usage_option *usage_find_letter(const struct usage *usage, char letter);

/* The words that an option chooses from with th_choose(), between commas and spaces. The caller
 * frees them. NULL for any other option. */
char *usage_choices(const char *subcommand, const struct usage_option *option);
