#include "machine/peak/peak.h"

#include "base/error.h"
#include "base/text.h"
#include "machine/peak/team.h"
#include "machine/peak/trials.h"
#include "markers.h"

#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <unistd.h>

int th_peak_setting(void) {
    if (getauxval(AT_SECURE))
        return PEAK_OFF;
    const char *word = th_setting("TALLYHO_PEAK") ?: "auto";
    return strcmp(word, "0") == 0 ? PEAK_OFF
                                  : th_choose("TALLYHO_PEAK", word,
                                              (const char *const[]){"auto", "cached", "off", NULL});
}

void th_peak_open(struct th_peak *peak) {
    th_allowed_cores_find(&peak->allowed);
    th_peak_cache_locate(&peak->cache, &peak->allowed);
    peak->is_known = peak->is_kept = th_peak_cache_load(&peak->cache, &peak->rates);
    peak->is_fresh = false;
}

/* Valgrind preloads its own libraries. Sanitizers do not touch the kernels. */
static bool is_slowed(void) {
    return tr_own_seat() || strstr(getenv("LD_PRELOAD") ?: "", "vgpreload");
}

/* While we waited for our turn, as all but one of many MPI ranks do. */
static bool take_newer(struct th_peak *peak) {
    struct th_rates rates;
    if (!th_peak_cache_load(&peak->cache, &rates) ||
        (peak->is_known && rates.measured_at == peak->rates.measured_at))
        return false;
    peak->rates = rates;
    peak->is_known = peak->is_kept = true;
    return true;
}

static int measure(struct th_peak *peak, enum th_measurer measurer) {
    struct th_rates rates;
    int status = th_trials_run(&peak->allowed, &rates);
    if (status < 0)
        return status;
    if (measurer != MEASURER_GUEST)
        th_team_run(&peak->allowed, &rates);
    if (peak->is_known && (measurer != MEASURER_DOCTOR || rates.was_busy))
        th_rates_keep_best(&rates, &peak->rates);
    peak->rates = rates;
    peak->is_known = peak->is_fresh = true;
    peak->is_kept = false;
    return 0;
}

/* `lock` is what th_peak_cache_lock() gave. */
static int measure_in_turn(struct th_peak *peak, enum th_measurer measurer, int lock) {
    if (measurer != MEASURER_DOCTOR && take_newer(peak))
        return 0;
    if (lock == -EWOULDBLOCK && measurer != MEASURER_DOCTOR)
        return FAIL(EBUSY, "another process is measuring it; run this again");
    /* Some network file systems have no locks, and can still keep a file. */
    bool has_folder = lock >= 0 || lock == -EWOULDBLOCK || lock == -ENOLCK || lock == -ENOSYS;
    if (measurer == MEASURER_GUEST &&
        (lock < 0 || th_peak_cache_save(&peak->cache, peak->is_known ? &peak->rates : NULL) < 0))
        return FAIL(EACCES,
                    "it could not be kept for the next run: %s; set XDG_CACHE_HOME to a folder of "
                    "your own, or run under `tallyho stat`",
                    tallyho_error());
    int status = measure(peak, measurer);
    if (status == 0 && has_folder)
        peak->is_kept = th_peak_cache_save(&peak->cache, &peak->rates) == 0;
    return status;
}

int th_peak_measure(struct th_peak *peak, enum th_measurer measurer) {
    if (is_slowed())
        return FAIL(
            EBUSY,
            "it cannot be measured under translation or Valgrind; run `tallyho doctor` once");
    int lock = th_peak_cache_lock(&peak->cache);
    int status = measure_in_turn(peak, measurer, lock);
    if (lock >= 0)
        close(lock);
    return status;
}

bool th_peak_recheck(const struct th_peak *peak, struct th_rates *rates) {
    *rates = peak->rates;
    if (is_slowed())
        return false;
    th_trials_raise_flops(rates);
    rates->was_busy = th_trials_machine_is_busy();
    return true;
}

json_t *th_peak_to_json(const struct th_peak *peak) {
    json_t *object = json_pack("{s:s, s:i}", "source", peak->is_fresh ? "measured" : "cached",
                               "cores", (int)th_peak_cores(peak));
    json_object_update_new(object, th_rates_to_json(&peak->rates));
    return object;
}
