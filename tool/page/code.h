/* The data that a profile's flame graph draws, and that opens under its functions and lines. */
#pragma once

#include "script.h"

/* One object. Fails only if the profile's lists do not agree, or for want of memory. */
int code_put(struct script *script, const char *key, const struct th_profile *profile);
