/* A profile as a page shows it: its lists by name, and its stacks as a tree of frames. */
#pragma once

#include <jansson.h>

/* Fills in `shown`, an empty object. */
int profile_contents(json_t *section, json_t *shown);
