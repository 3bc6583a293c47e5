/* What a set can say about itself. */
#include "base/error.h"
#include "base/sized.h"
#include "base/text.h"
#include "base/uncounted.h"
#include "count/counters.h"
#include "count/events/metrics.h"
#include "markers.h"

#include <inttypes.h>

UNCOUNTED size_t tallyho_counters_size(const tallyho_counters *counters) {
    return counters ? counters->meter.layout->event_count : 0;
}

UNCOUNTED int tallyho_counters_describe(tallyho_counters *counters, size_t index,
                                        tallyho_event_info *info) {
    int status = th_counters_update(counters);
    if (status < 0)
        return status;
    if (index >= tallyho_counters_size(counters))
        return FAIL(ERANGE, "there is no event number %zu in a set of %zu", index,
                    tallyho_counters_size(counters));
    struct th_count count = th_totals_count(&counters->totals, counters->progress, index);
    tallyho_event_info ours = {
        .name = count.name,
        .source = th_origin_name(count.origin),
        .unit = th_unit_name(count.unit),
        .note = count.note,
        .coverage = th_count_coverage(&count),
        .under_translation = count.is_under_translation ||
                             (tr_own_seat() && th_origin_feels_translation(count.origin)),
    };
    return th_sized_export(info, &ours, sizeof ours);
}

static int find_metric(const char *name, const struct th_metric **found) {
    struct th_nearest nearest = {.typed = name};
    for (*found = th_metrics; (*found)->name; ++*found) {
        if (th_same_name(name, (*found)->name))
            return 0;
        th_nearest_offer(&nearest, (*found)->name);
    }
    return FAIL(ENOENT, "unknown metric \"%s\"; the nearest is \"%s\"", name, nearest.best);
}

/* The caller's values may be of any stretch, so all of the set's time stands for that. */
static double own_share(const tallyho_counters *counters, size_t index) {
    if (counters->meter.layout->timing.costs == NO_WORD || !th_counters_are_ours(counters))
        return 0;
    struct th_count count = th_layout_count(counters->meter.layout, index, counters->progress);
    return (double)count.own_cost / (double)MAX(count.value, 1);
}

UNCOUNTED int tallyho_counters_metric(const tallyho_counters *counters, const char *metric,
                                      const uint64_t *values, double *result) {
    if (!counters || !metric || !values || !result)
        return FAIL(EINVAL, "tallyho_counters_metric takes no NULL argument");
    const struct th_metric *found;
    int status = find_metric(metric, &found);
    if (status < 0)
        return status;

    const struct th_layout *layout = counters->meter.layout;
    struct th_count counts[MAX_EVENTS];
    for (size_t i = 0; i < layout->event_count; i++) {
        const struct th_formula *formula = &layout->formulas[i];
        /* The caller may have a value from elsewhere for an event that this set lacks. */
        enum th_origin origin = formula->origin == ORIGIN_MODELLED ? ORIGIN_MODELLED : ORIGIN_CLOCK;
        counts[i] = (struct th_count){
            .name = formula->name,
            .origin = values[i] == TALLYHO_UNAVAILABLE ? ORIGIN_UNAVAILABLE : origin,
            .value = values[i],
            .own_cost = (uint64_t)((double)values[i] * own_share(counters, i)),
        };
    }
    if (th_metric_mixes_model_and_machine(found, counts, layout->event_count))
        return FAIL(ENODATA,
                    "there is no %s, because %s is modelled and %s is not; use %s-per-instruction",
                    found->name, found->numerator[0], found->denominator, found->numerator[0]);
    struct th_ratio ratio;
    if (!th_metric_estimate(found, counts, layout->event_count, &ratio))
        return FAIL(ENODATA, "%s needs a count of %s, and one of %s that is above 0", found->name,
                    found->numerator[0], found->denominator);
    *result = ratio.value;
    return 0;
}

static void dump_event(tallyho_counters *counters, size_t index, FILE *stream) {
    const struct th_formula *formula = &counters->meter.layout->formulas[index];
    struct th_count count = th_totals_count(&counters->totals, counters->progress, index);
    fprintf(stream, "event %zu: ", index);
    th_put_visible(count.name, stream);
    fprintf(stream, ", %s", th_origin_name(count.origin));
    if (count.origin != ORIGIN_UNAVAILABLE)
        fprintf(stream, ", total %" PRIu64 ", coverage %u%%, from", count.value,
                (unsigned)(100 * th_count_coverage(&count)));
    for (size_t i = 0; i < formula->term_count; i++)
        fprintf(stream, " %+d * word %u", formula->terms[i].weight, formula->terms[i].word);
    fprintf(stream, "%s%s\n", *count.note ? "; " : "", count.note);
}

UNCOUNTED int tallyho_counters_dump(tallyho_counters *counters, FILE *stream) {
    int status = th_counters_update(counters);
    if (!th_counters_are_ours(counters))
        return status;
    if (!stream)
        return FAIL(EINVAL, "the stream for the dump is NULL");
    const struct th_layout *layout = counters->meter.layout;
    fprintf(stream, "set: %s, %u events, %u words, read %s\n",
            counters->is_running ? "running" : "stopped", layout->event_count, layout->word_count,
            counters->quick_owner == counters->owner ? "straight from registers" : "from sources");
    if (status < 0)
        fprintf(stream, "failure: %s\n", tallyho_error());
    for (size_t i = 0; i < layout->event_count; i++)
        dump_event(counters, i, stream);
    for (size_t i = 0; i < layout->word_count; i++)
        fprintf(stream, "word %zu: raw %" PRIu64 ", since open %" PRIu64 ", at reset %" PRIu64 "\n",
                i, counters->raw[i], counters->progress[i], counters->totals.zero[i]);
    th_meter_dump(&counters->meter, stream);
    return ferror(stream) ? FAIL(EIO, "cannot write the dump") : 0;
}
