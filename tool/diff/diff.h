/* Comparing two results. docs/diff.md describes the document that this makes. */
#pragma once

#include <jansson.h>

/* On success the caller owns *diff. The paths are only for show. */
int th_diff_make(json_t *old, const char *old_path, json_t *new, const char *new_path,
                 json_t **diff);
