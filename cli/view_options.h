/* The options that choose a view of a profile, which `profile` and `report` share. */
#pragma once

#include "results/profile/view.h"

#include <getopt.h>

enum { OPTION_BY = 0x200, OPTION_ANNOTATE, OPTION_TOP };

/* Entries for a subcommand's table of options, and lines for its help. */
// clang-format off
#define VIEW_OPTIONS                                                                               \
    {"by", required_argument, NULL, OPTION_BY},                                                    \
    {"annotate", required_argument, NULL, OPTION_ANNOTATE},                                        \
    {"top", required_argument, NULL, OPTION_TOP}
// clang-format on

#define VIEW_HELP                                                                                  \
    "      --by WHAT         list samples by function (the default), line, address, data or "      \
    "stack\n"                                                                                      \
    "      --annotate NAME   show a function's source and assembly, with their samples\n"          \
    "      --top N|all       how many rows to list; 25 by default, or 10 stacks\n"

static inline bool is_view_option(int option) {
    return option >= OPTION_BY && option <= OPTION_TOP;
}

/* Start `view` at zero. It keeps a pointer into `value`. */
int view_option_take(struct th_profile_view *view, int option, char *value);
