#include "count/sources/forecast.h"

#include "count/sources/meter.h"
#include "count/sources/perf/encode.h"

/* Each group has its own words of time, and each kind of core runs one group at a time. */
static bool takes_turns(const struct th_layout *layout) {
    uint16_t seen[MAX_PMUS + 1];
    size_t groups = 0;
    for (size_t i = 0; i < layout->event_count; i++) {
        const struct th_formula *formula = &layout->formulas[i];
        for (size_t j = 0; j < formula->term_count && formula->origin == ORIGIN_HARDWARE; j++) {
            size_t group = 0;
            for (seen[groups] = formula->terms[j].times; seen[group] != seen[groups];)
                group++;
            if (group == groups && ++groups > MAX(th_pmus()->count, 1))
                return true;
        }
    }
    return false;
}

int th_forecast(const char *events, const struct th_target *target, struct th_forecast *forecast) {
    struct th_events list = {0};
    struct th_meter meter = {0};
    struct th_target asked = *target;
    asked.is_only_asked_about = true;
    int status = th_events_add(&list, events, true) ?: th_meter_open(&meter, &list, &asked, NULL);
    if (status == 0) {
        size_t shown = 0;
        while (shown + 1 < list.count && meter.layout->formulas[shown].origin != ORIGIN_UNAVAILABLE)
            shown++;
        *forecast = (struct th_forecast){meter.layout->formulas[shown], takes_turns(meter.layout)};
    }
    th_meter_close(&meter);
    th_events_free(&list);
    return status;
}

/* Tries mispredicted branches first, since no core has a counter set aside for them. */
size_t th_forecast_hardware_counters(void) {
    struct th_encoding encoding;
    struct th_perf_counter copies[MAX_GROUP];
    if (th_encode_hardware(&(struct th_event){.portable = "branch-misses"}, &encoding) < 0 &&
        th_encode_hardware(&(struct th_event){.portable = "instructions"}, &encoding) < 0)
        return 0;
    size_t count = 0;
    for (size_t i = 0; i < MAX_GROUP; i++)
        copies[i] = encoding.counters[0];
    while (count < MAX_GROUP && th_trial_group(copies, count + 1))
        count++;
    return count;
}
