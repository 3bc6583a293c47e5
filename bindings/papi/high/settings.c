#include "high/settings.h"

#include "base/text.h"
#include "high/own_set.h"

#include <papi.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

static bool is_set(const char *name) {
    const char *value = th_setting(name);
    return value && strcmp(value, "0") != 0;
}

/* `trial` is a set of the events so far, which shows whether one more fits. */
static int add(struct th_papi_settings *settings, int trial, const char *name, bool is_instant) {
    int code;
    int status = PAPI_event_name_to_code(name, &code);
    if (status != PAPI_OK)
        return status;
    for (int i = 0; i < settings->count; i++)
        if (settings->codes[i] == code)
            return PAPI_OK;
    if (settings->count == REGION_MOST_EVENTS)
        return PAPI_ECOUNT;
    PAPI_event_info_t info;
    if ((status = PAPI_get_event_info(code, &info) ?: PAPI_add_event(trial, code)) != PAPI_OK)
        return status;
    /* The output script knows a preset only by its own spelling. */
    struct th_papi_region_event event = {strdup(code & PAPI_PRESET_MASK ? info.symbol : name),
                                         strdup(info.note), is_instant};
    settings->events[settings->count] = event;
    if (!event.name || !event.note)
        return PAPI_ENOMEM;
    settings->codes[settings->count++] = code;
    return PAPI_OK;
}

/* Cuts "=instant" or "=delta" off. Any other "=" belongs to a native event's name. */
static bool cut_type(char *name) {
    char *equals = strrchr(name, '=');
    const char *type = equals ? equals + 1 + strspn(equals + 1, " \t") : "";
    bool is_instant = strcasecmp(type, "instant") == 0;
    if (equals && (is_instant || strcasecmp(type, "delta") == 0))
        *equals = '\0';
    return is_instant;
}

static int add_listed(struct th_papi_settings *settings, int trial, const char *list) {
    char *copy = strdup(list), *rest = copy;
    if (!copy)
        return PAPI_ENOMEM;
    for (char *name; (name = strsep(&rest, ","));) {
        name = th_trim(name);
        bool is_instant = cut_type(name);
        int status = *name ? add(settings, trial, th_trim(name), is_instant) : PAPI_OK;
        if (status != PAPI_OK)
            th_complain("PAPI_EVENTS: \"%s\" is left out: %s; %s", name, PAPI_strerror(status),
                        status == PAPI_ECNFLCT ? "set PAPI_MULTIPLEX=1"
                                               : "papi_avail lists what can be counted");
    }
    free(copy);
    return PAPI_OK;
}

static void add_defaults(struct th_papi_settings *settings, int trial) {
    /* The first of a row, or else the other two. */
    static const char *const rows[][3] = {{"perf::TASK-CLOCK"},
                                          {"PAPI_TOT_INS"},
                                          {"PAPI_TOT_CYC"},
                                          {"PAPI_FP_INS", "PAPI_VEC_SP", "PAPI_VEC_DP"},
                                          {"PAPI_FP_OPS", "PAPI_SP_OPS", "PAPI_DP_OPS"}};
    for (size_t row = 0; row < LENGTH(rows); row++)
        if (add(settings, trial, rows[row][0], false) != PAPI_OK)
            for (size_t i = 1; i < LENGTH(rows[row]) && rows[row][i]; i++)
                add(settings, trial, rows[row][i], false);
}

static int choose_events(struct th_papi_settings *settings, int trial, const char *list) {
    int status = settings->is_multiplexed ? th_papi_multiplex(trial) : PAPI_OK;
    if (status == PAPI_OK && list)
        status = add_listed(settings, trial, list);
    if (status != PAPI_OK)
        return status;
    if (settings->count == 0)
        add_defaults(settings, trial);
    for (int i = 0; i < settings->count && settings->is_verbose; i++)
        th_complain("PAPI's regions count %s", settings->events[i].name);
    return settings->count > 0 ? PAPI_OK : PAPI_ENOEVNT;
}

int th_papi_settings_read(struct th_papi_settings *settings) {
    const char *list = th_setting("PAPI_EVENTS");
    *settings = (struct th_papi_settings){.is_off = list && strcasecmp(list, "NONE") == 0,
                                          .is_verbose = is_set("PAPI_HL_VERBOSE"),
                                          .is_multiplexed = is_set("PAPI_MULTIPLEX"),
                                          .wants_report = is_set("PAPI_REPORT")};
    if (settings->is_off)
        return PAPI_OK;
    int trial = PAPI_NULL;
    int status = PAPI_create_eventset(&trial) ?: choose_events(settings, trial, list);
    PAPI_cleanup_eventset(trial);
    PAPI_destroy_eventset(&trial);
    return status;
}
