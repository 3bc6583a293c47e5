/* What a page shows. assets/contents.d.ts describes it.
 *
 * Whatever the tables also work out is worked out here, by their code. The page only draws. */
#pragma once

#include "diff/document.h"

#include <jansson.h>

/* The arguments are those of page_save(). The caller owns *contents, also after a failure. */
int page_contents(json_t *result, json_t *new, char *const *names, const struct th_diff *diff,
                  json_t **contents);
