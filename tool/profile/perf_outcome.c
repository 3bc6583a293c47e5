#include "profile/perf_outcome.h"

#include "count/sources/perf/access.h"

#include <inttypes.h>
#include <stdio.h>

enum { FEWEST_SAMPLES_TO_ESTIMATE = 20 }; /* for each thread, which leaves a period unsampled */

static unsigned percent(uint64_t part, uint64_t whole) {
    return (unsigned)(100.0 * (double)part / (double)whole + 0.5);
}

/* The events of different CPUs start and stop at slightly different times. */
static bool was_shared(const struct th_sampled_reading *reading) {
    return reading->running_ns + reading->enabled_ns / 100 + NS_PER_MS < reading->enabled_ns;
}

static bool leaves_out_kernel(const struct th_sampled_event *event) {
    return event->is_timer && !(event->each[0].counter.modes & MODE_KERNEL);
}

static void explain_shortfall(const struct th_sampling_outcome *outcome,
                              const struct th_sampled_event *event, uint64_t value,
                              struct th_profile_facts *facts) {
    uint64_t due = value / event->period, taken = outcome->samples + facts->lost;
    if (taken + due / 50 + 2 >= due)
        return;
    const char *cause = "each thread leaves up to a period unsampled on each CPU";
    if (leaves_out_kernel(event) && outcome->threads * 10 > due - taken)
        cause =
            "each thread leaves up to a period unsampled on each CPU, and time in the kernel is "
            "sampled only by root, or with kernel.perf_event_paranoid=1";
    else if (leaves_out_kernel(event))
        cause = "time in the kernel is sampled only by root, or with kernel.perf_event_paranoid=1";
    else if (taken == 0 && facts->attribution == ATTRIBUTION_PRECISE && due > outcome->threads)
        cause = "a hypervisor may withhold precise samples, so try --attribution plain";
    else if (event->is_timer && outcome->threads * 2 < due - taken)
        cause = "the timer fired late, as it does while a hypervisor has the CPU";
    else if (outcome->threads * 2 < due - taken)
        cause = "interrupts came late, or just after the thread had entered the kernel";
    th_facts_note(facts, "%u%% of the count has no samples: %s", percent(due - taken, due), cause);
}

static void note_doubts(const struct th_sampling_outcome *outcome,
                        const struct th_channels *channels, struct th_profile_facts *facts) {
    struct th_sampled_reading changes;
    if (th_channels_read(channels, ROLE_CHANGES, &changes) == 0 && changes.lost > 0)
        th_facts_note(facts,
                      "%" PRIu64 " records of mappings and threads were lost, so some names "
                      "may be missing or wrong",
                      changes.lost);
    if (facts->attribution == ATTRIBUTION_PRECISE && outcome->exact_samples < outcome->samples)
        th_facts_note(facts,
                      "%" PRIu64 " samples are not marked exact, and may be an instruction "
                      "late",
                      outcome->samples - outcome->exact_samples);
}

static struct th_count unavailable(struct th_sampling_outcome *outcome, struct th_count count,
                                   const char *reason) {
    snprintf(outcome->note, sizeof outcome->note, "%s", reason);
    count.origin = ORIGIN_UNAVAILABLE;
    return count;
}

struct th_count th_sampling_conclude(struct th_sampling_outcome *outcome,
                                     const struct th_channels *channels,
                                     struct th_profile_facts *facts) {
    const struct th_sampled_event *event = channels->event;
    struct th_count count = {facts->event, outcome->note, facts->origin, .unit = facts->unit};
    struct th_sampled_reading reading;
    if (th_channels_read(channels, ROLE_BEST, &reading) < 0)
        return unavailable(outcome, count, tallyho_error());
    facts->lost += reading.lost;
    note_doubts(outcome, channels, facts);
    if (facts->throttled)
        return unavailable(outcome, count,
                           "the kernel stops the counter while it throttles "
                           "sampling; give a longer period");
    if (event->counts_kernel_too) {
        uint64_t taken = outcome->samples + facts->lost;
        if (taken < FEWEST_SAMPLES_TO_ESTIMATE * outcome->threads)
            return unavailable(outcome, count,
                               "its sampler counts the kernel too, and there are too few samples "
                               "to estimate it from; count it with `tallyho stat`");
        snprintf(outcome->note, sizeof outcome->note, "the samples times the period");
        count.origin = ORIGIN_ESTIMATED;
        reading.value = taken * event->period;
    }
    explain_shortfall(outcome, event, reading.value, facts);
    count.value = reading.value;
    if (was_shared(&reading)) {
        if (reading.running_ns == 0)
            return unavailable(outcome, count,
                               "it never had a turn on a counter; stop their other users");
        th_facts_note(facts,
                      "it had a counter for only %u%% of the time, and was not sampled in "
                      "the rest",
                      percent(reading.running_ns, reading.enabled_ns));
        count.enabled_ns = reading.enabled_ns;
        count.running_ns = reading.running_ns;
        count.value = th_scale(reading.value, reading.enabled_ns, reading.running_ns);
    }
    if (event->cycles_per_ns > 0)
        count.value = (uint64_t)((double)count.value * event->cycles_per_ns);
    return count;
}
