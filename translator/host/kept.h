/* The folder of translations that are kept between runs. core/kept.c fills it. */
#pragma once

#include "control.h"

/* Makes the folder. Leaves `kept` zero if there can be none that is private to this user. */
void th_kept_set_up(struct tr_kept *kept, uint64_t most_bytes, uint64_t build);

/* Removes the files that were used longest ago, until the rest are within the limit. */
void th_kept_trim(const struct tr_kept *kept);
