#include "notices.h"

#include "base/text.h"
#include "codes.h"

#include <string.h>

#define HOW_TO_HIDE " (TALLYHO_PAPI_QUIET=1 hides this)"

static bool may_tell(void) {
    const char *quiet = th_setting("TALLYHO_PAPI_QUIET");
    return !quiet || strcmp(quiet, "0") == 0;
}

static bool is_from(const tallyho_event_info *info, const char *source) {
    return strcmp(info->source, source) == 0;
}

/* One line covers this event, and the later ones that have the same note. */
static void tell_of_doubt(const struct th_papi_spec *spec, const tallyho_event_info *infos,
                          int first) {
    char symbols[PAPI_SET_EVENTS * (PAPI_MAX_STR_LEN + 2)], *end = symbols;
    int count = 0;
    for (int i = first; i < spec->count; i++)
        if (strcmp(infos[i].note, infos[first].note) == 0 && th_papi_is_first_use(spec->codes[i]))
            end = stpcpy(stpcpy(end, count++ ? ", " : ""), th_papi_symbol(spec->codes[i]));
    if (count > 0 && may_tell())
        th_complain("%s %s %s: %s" HOW_TO_HIDE, symbols, count > 1 ? "are" : "is",
                    infos[first].source, infos[first].note);
}

static void tell_of_translation(int code) {
    static bool has_told;
    if (!__atomic_exchange_n(&has_told, true, __ATOMIC_RELAXED) && may_tell())
        th_complain("%s is taken while the program is translated to count other events, which "
                    "slows it; for a native figure, count it in a set of its own" HOW_TO_HIDE,
                    th_papi_symbol(code));
}

enum th_papi_means th_papi_tell_of_sources(const struct th_papi_set *set) {
    tallyho_event_info infos[PAPI_SET_EVENTS];
    enum th_papi_means means = MEANS_NATIVE;
    for (int i = 0; i < set->spec.count; i++) {
        infos[i] = (tallyho_event_info){.size = sizeof *infos, .source = "", .note = ""};
        tallyho_counters_describe(set->counters, (size_t)i, &infos[i]);
    }
    for (int i = 0; i < set->spec.count; i++) {
        if (is_from(&infos[i], "translated"))
            means = MAX(means, MEANS_TRANSLATED);
        if (is_from(&infos[i], "modelled"))
            means = MEANS_MODELLED;
        if (is_from(&infos[i], "modelled") || is_from(&infos[i], "estimated"))
            tell_of_doubt(&set->spec, infos, i);
        if (infos[i].under_translation)
            tell_of_translation(set->spec.codes[i]);
    }
    return means;
}

void th_papi_tell_of_no_turn(int code) {
    static bool has_told;
    if (!__atomic_exchange_n(&has_told, true, __ATOMIC_RELAXED) && may_tell())
        th_complain("%s has had no turn on the hardware yet, and reads as 0" HOW_TO_HIDE,
                    th_papi_symbol(code));
}
