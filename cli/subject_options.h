/* The options that say what to measure and where to save it, which several subcommands share. */
#pragma once

#include "events/cache_model.h"

#include <getopt.h>
#include <sys/types.h>
#include <tallyho.h>

enum aslr { ASLR_DEFAULT, ASLR_ON, ASLR_OFF };

/* Start it at zero. */
struct subject_options {
    char **command;     /* or NULL */
    pid_t process;      /* or 0 */
    const char *output; /* or NULL */
    tallyho_translate translate;
    struct th_geometry_text cache_model; /* or "" */
    enum aslr aslr;
};

/* Entries for a subcommand's table of options, and lines for its help. */
// clang-format off
#define SUBJECT_OPTIONS                                                                            \
    {"pid", required_argument, NULL, 'p'},                                                         \
    {"output", required_argument, NULL, 'o'},                                                      \
    {"translate", required_argument, NULL, 'T'},                                                   \
    {"cache-model", required_argument, NULL, 'C'},                                                 \
    {"aslr", required_argument, NULL, 'A'}

#define OUTPUT_HELP                                                                                \
    "  -o, --output FILE     save the result as JSON, for `tallyho report`; %r is the MPI rank,\n" \
    "                        %h the host and %p the process id\n"

#define CACHE_MODEL_HELP                                                                           \
    "      --cache-model GEOMETRY\n"                                                               \
    "                        model the caches with these sizes and ways, whatever the machine "    \
    "has,\n"                                                                                       \
    "                        as in l1d=32K/8,l2=512K/8,llc=8M/16\n"

#define ASLR_HELP                                                                                  \
    "      --aslr on|off     address randomisation; off under translation, so that counts repeat\n"
// clang-format on

/* Takes one of SUBJECT_OPTIONS. */
int subject_option_take(struct subject_options *options, int option, char *value);

/* The geometry, or NULL if none was given. */
static inline const char *subject_cache_model(const struct subject_options *options) {
    return *options->cache_model.text ? options->cache_model.text : NULL;
}

int subject_parse_aslr(const char *word, enum aslr *aslr);
