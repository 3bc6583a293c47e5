/* The merged profile as a section of the result. */
#pragma once

#include "merge/profile.h"

/* `ranks` is the number merged, with a profile or not. Uses up the rows' fields. */
int th_merged_profile_write(const struct th_merged_profile *profile, uint32_t ranks,
                            json_t *result);
