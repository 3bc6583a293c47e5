/* One self-contained HTML page, which draws views. docs/reports.md describes it. */
#pragma once

#include "diff/diff.h"

/* For a page of one result, `new` and `diff` are NULL. `names` says where each result came from.
 * The file appears whole or not at all. */
int page_save(const struct th_result *result, const struct th_result *new, const char *const *names,
              const struct th_diff *diff, const char *path);
