/* Tells why code has no names, and how to get them. */
#pragma once

#include "profile/tally.h"

#include <jansson.h>

void th_warn_of_names(json_t *result, struct th_tally *tally);
