#include "count/sources/hold.h"

#include "base/error.h"
#include "base/uncounted.h"
#include "count/sources/early_binding.h"
#include "machine/cache_model.h"

#include <string.h>

FAST_THREAD_LOCAL unsigned th_current_stay = 1;

int th_hold_take(struct th_hold *hold, struct tr_settings *settings, bool is_chosen) {
    *hold = (struct th_hold){pthread_self(), th_current_stay += !tr_own_seat(),
                             .modelled = settings->wanted & TR_MODELLED};
    th_bind_our_calls();
    bool is_first = !tr_own_seat() && !th_translator_has_run();
    const char *obstacle = th_translator_hold(settings);
    if (obstacle)
        return FAIL(EOPNOTSUPP, "%s", obstacle);
    th_uncounted_announce();
    if (is_first)
        th_announce_self_translation();
    if (!hold->modelled)
        return 0;
    struct tr_model model = {settings->wanted, settings->geometry};
    tr_ask(TR_HOLD_MODEL, (uintptr_t)&model);
    if (!tr_own_seat())
        return FAIL(EOPNOTSUPP, "%s", th_translator_own_loss());
    if (!settings->geometry.of[TR_L1D].lines)
        return 0;
    if (is_chosen && memcmp(&model.geometry, &settings->geometry, sizeof model.geometry) != 0) {
        th_hold_release(hold);
        return FAIL(EBUSY,
                    "this thread's caches are already modelled as %s; use that geometry, or close "
                    "what has it first",
                    th_geometry_text(&model.geometry).text);
    }
    settings->geometry = model.geometry;
    return 0;
}

/* Whether the calling thread took it, and is still translated. */
static bool is_ours(const struct th_hold *hold) {
    return pthread_equal(hold->thread, pthread_self()) && th_hold_seat(hold);
}

void th_hold_release(const struct th_hold *hold) {
    if (!is_ours(hold))
        return;
    if (hold->modelled)
        tr_ask(TR_RELEASE_MODEL, hold->modelled);
    tr_ask(TR_RELEASE, 0);
}
