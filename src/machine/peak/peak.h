/* This machine's peak, and the file that keeps it between runs. */
#pragma once

#include "machine/peak/rates.h"
#include "machine/peak/trials.h"

#include <limits.h>

/* ---- The cache ----
 * The file that keeps a machine's rates between runs. */

struct th_peak_cache {
    char machine[256];   /* all that sets this machine's rates apart from another's */
    char path[PATH_MAX]; /* "" if there is no cache folder */
};

enum { PEAK_FILE_BYTES = 4096 };

/* This machine's file on a subject, such as "peak". */
void th_peak_cache_locate(struct th_peak_cache *cache, const char *subject);

/* Gives "" if the file is missing or another user's. */
void th_peak_cache_read(const struct th_peak_cache *cache, char text[PEAK_FILE_BYTES]);
int th_peak_cache_write(const struct th_peak_cache *cache, const char *text);

/* The file appears whole or not at all. NULL saves no rates, to find out whether saving works. */
int th_peak_cache_save(const struct th_peak_cache *cache, const struct th_rates *rates);

/* Makes the folder, and waits up to 2 s for the turn to measure. Gives a descriptor to close
 * afterwards, or -errno: -EWOULDBLOCK if another process kept the turn. */
int th_peak_cache_lock(const struct th_peak_cache *cache);

/* ---- The peak ----
 * This machine's peak, from the cache or measured now. docs/peak.md gives the rules. */

enum th_peak_setting { PEAK_AUTO, PEAK_CACHED, PEAK_OFF };

/* $TALLYHO_PEAK, or -EINVAL. It is off in a setuid program. */
int th_peak_setting(void);

/* Whether this thread runs under translation or Valgrind, and so can measure nothing. */
bool th_peak_is_slowed(void);

struct th_machine_peak {
    struct th_allowed_cores allowed;
    struct th_peak_cache cache;
    struct th_rates rates;
    bool is_known;
    bool is_fresh; /* this process measured it */
    bool is_kept;  /* it is in the cache */
};

/* Looks in the cache, and measures nothing. */
void th_peak_open(struct th_machine_peak *peak);

enum th_measurer {
    /* Inside a user's program. It starts no thread, and measures only if that is once for all. */
    MEASURER_PROGRAM,
    MEASURER_TOOL,
    /* Replaces what was cached, since the machine may have become slower. */
    MEASURER_DOCTOR
};

/* Measures and saves, unless another process has just done so. A failure leaves `peak` as it was.
 * If it succeeds without `is_kept`, tallyho_error() says why. */
int th_peak_measure(struct th_machine_peak *peak, enum th_measurer measurer);

/* Gives a known peak's rates, with the flops raised to what a quick trial reaches now, and
 * `was_busy` as of now. It is safe at any moment in a program. False if it cannot be tried. */
bool th_peak_recheck(const struct th_machine_peak *peak, struct th_rates *rates);

static inline unsigned th_peak_cores(const struct th_machine_peak *peak) {
    return (unsigned)th_cpus_count(&peak->allowed.cores);
}
