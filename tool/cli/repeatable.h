/* --repeatable, --env and --date, which go together. A subcommand that starts its command through
 * subject.h or bench/commands.h needs only this line in its table:
 *
 *     REPEATABLE_OPTIONS(&given.subject),
 */
#pragma once

#include "shared_options.h"

#define USUAL_LEVEL "v3"
extern const char *const repeatable_levels[];

#define NOT_SECRET "randomness is fixed, so keys made in this run are not secret"

/* A repeatable run settles the subject's translation, cache model and addresses. */
#define REPEATABLE_OPTIONS(subject)                                                                \
    {.like = &repeatable_option, .to = (subject)}, {.like = &env_option}, {                        \
        .like = &date_option                                                                       \
    }

extern const struct cli_option repeatable_option, env_option, date_option;
