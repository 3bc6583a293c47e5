/* One self-contained HTML page. docs/reports.md describes it. */
#pragma once

#include <jansson.h>

/* For a page of one result, `new` and `diff` are NULL. `names` says where each result came from.
 * The file appears whole or not at all. */
int page_save(json_t *result, json_t *new, char *const *names, const json_t *diff,
              const char *path);
