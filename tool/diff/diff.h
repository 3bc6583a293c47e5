/* Comparing two results. */
#pragma once

#include "diff/document.h"

/* Close the diff afterwards, even if this fails. The paths are only for show. */
int th_diff_make(const struct th_result *old, const char *old_path, const struct th_result *new,
                 const char *new_path, struct th_diff *diff);

/* Whether th_diff_make() looks at this field of records. Most of a region's bytes are in others. */
bool th_diff_needs(const struct th_shape *shape, const struct th_field *field);
