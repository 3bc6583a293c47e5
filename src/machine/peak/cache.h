/* The file that keeps a machine's rates between runs. */
#pragma once

#include "machine/peak/allowed_cores.h"
#include "machine/peak/rates.h"

#include <limits.h>

struct th_peak_cache {
    char machine[256];   /* all that sets this machine's rates apart from another's */
    char path[PATH_MAX]; /* "" if there is no cache folder */
};

void th_peak_cache_locate(struct th_peak_cache *cache, const struct th_allowed_cores *allowed);

/* False if the file is missing, damaged, another user's or about another machine. */
bool th_peak_cache_load(const struct th_peak_cache *cache, struct th_rates *rates);

/* The file appears whole or not at all. NULL saves no rates, to find out whether saving works. */
int th_peak_cache_save(const struct th_peak_cache *cache, const struct th_rates *rates);

/* Makes the folder, and waits up to 2 s for the turn to measure. Gives a descriptor to close
 * afterwards, or -errno: -EWOULDBLOCK if another process kept the turn. */
int th_peak_cache_lock(const struct th_peak_cache *cache);
