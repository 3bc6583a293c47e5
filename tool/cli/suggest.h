/* What to say to someone who typed a subcommand or an option that we do not have. A suggestion is
 * close in meaning, by a table of other tools' words, or else close in spelling. */
#pragma once

#include "options.h"

void complain_of_subcommand(const char *name);

/* `flag` has its dashes, and no value. */
void complain_of_unknown_option(const char *subcommand, const char *flag,
                                const struct option_list *list);
