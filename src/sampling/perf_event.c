#include "sampling/perf_event.h"

#include "base/error.h"
#include "base/files.h"
#include "machine/clock.h"
#include "sources/perf/access.h"
#include "sources/perf/encode.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

enum {
    DEFAULT_TIMER_NS = 250000,
    SHORTEST_TIMER_NS = 10000, /* the kernel silently takes this for anything less */
    MOST_PRECISE = 3,
    FORMAT_LOST = 1 << 4, /* PERF_FORMAT_LOST, which older headers lack */
};

struct perf_event_attr th_sampled_attributes(const struct th_sampled_event *event, size_t index) {
    struct perf_event_attr attributes = th_perf_attributes(&event->each[index].counter);
    attributes.disabled = true;
    attributes.sample_period = event->period;
    attributes.precise_ip = event->each[index].precise_ip & MOST_PRECISE;
    /* Never PERF_SAMPLE_PERIOD, with which a software event ignores its period. */
    attributes.sample_type = PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_ADDR;
    attributes.read_format = PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING |
                             (event->counts_lost ? FORMAT_LOST : 0);
    /* AMD's IBS refuses every filter, and this one matters only to a virtual machine's host. */
    attributes.exclude_guest &= !attributes.precise_ip || attributes.exclude_kernel;
    return attributes;
}

int th_sampled_open(struct perf_event_attr *attributes, pid_t task, int cpu) {
    int descriptor = th_perf_open_sampling(attributes, task, cpu);
    if (descriptor == -EOPNOTSUPP)
        return FAIL(EOPNOTSUPP, "the PMU counts it, but has no interrupt to sample it with; "
                                "sample cpu-time");
    if (descriptor == -EINVAL)
        return FAIL(EINVAL,
                    "the kernel counts it, but refuses to sample it with a period of %llu; "
                    "try a longer one",
                    attributes->sample_period);
    struct th_perf_counter counter = {.modes =
                                          attributes->exclude_kernel ? MODE_USER : MODE_KERNEL};
    return descriptor < 0 ? th_perf_fail_open(-descriptor, &counter, task) : descriptor;
}

static int try_counter(const struct th_sampled_event *event, size_t index) {
    struct perf_event_attr attributes = th_sampled_attributes(event, index);
    int descriptor = th_sampled_open(&attributes, 0, -1);
    if (descriptor >= 0)
        th_perf_close(descriptor);
    return MIN(descriptor, 0);
}

/* Arm's driver takes any precise_ip and ignores it. IBS silently rounds a period down to 16s. */
static bool may_be_precise(const struct th_pmu *pmu, uint64_t period) {
    return pmu &&
           (pmu->id.vendor == VENDOR_INTEL || (pmu->id.vendor == VENDOR_AMD && period % 16 == 0));
}

/* Finds what the kernel takes, by trying. */
static int probe(struct th_sampled_event *event, bool wants_precise) {
    event->counts_lost = true;
    event->counts_lost = try_counter(event, 0) == 0;
    int status = 0;
    for (size_t i = 0; i < event->count && status == 0; i++) {
        struct th_sampled_counter *sampled = &event->each[i];
        if (wants_precise && may_be_precise(sampled->counter.pmu, event->period))
            sampled->precise_ip = MOST_PRECISE;
        while ((status = try_counter(event, i)) < 0 && sampled->precise_ip > 0)
            sampled->precise_ip--;
    }
    return status;
}

static bool is_named(const struct th_event *event, const char *part) {
    return event->portable && strstr(event->portable, part);
}

/* Some thousands of samples a second. Primes, so as not to keep step with a loop; but IBS needs a
 * multiple of 16, and serves only cycles that are counted in both modes. */
static uint64_t default_hardware_period(const struct th_event *event) {
    if (is_named(event, "cycles") && event->modes == (MODE_USER | MODE_KERNEL))
        return UINT64_C(16) * 62501;
    if (is_named(event, "cycles") || is_named(event, "instructions") || is_named(event, "stalls"))
        return 1000003;
    return is_named(event, "misses") ? 10007 : 200003;
}

/* Beyond this rate the kernel throttles. It lowers it by itself when samples take it too long. */
static uint64_t most_samples_a_second(void) {
    return (uint64_t)MAX(th_read_number("/proc/sys/kernel/perf_event_max_sample_rate", 100000), 1);
}

/* For an event that happens `per_ns` times in a nanosecond. */
static int check_rate(uint64_t period, double per_ns, bool is_timer, const char *unit) {
    uint64_t rate = most_samples_a_second();
    uint64_t by_rate = (uint64_t)(per_ns * (double)NS_PER_SECOND / (double)rate);
    uint64_t by_timer = is_timer ? (uint64_t)(per_ns * SHORTEST_TIMER_NS) : 0;
    if (period >= MAX(by_rate, by_timer))
        return 0;
    if (by_timer >= by_rate)
        return FAIL(ERANGE,
                    "a period of %" PRIu64 " %s is shorter than the 10 us that the kernel's "
                    "timer needs; give at least %" PRIu64,
                    period, unit, by_timer);
    return FAIL(ERANGE,
                "a period of %" PRIu64 " %s takes more than the %" PRIu64 " samples a "
                "second that kernel.perf_event_max_sample_rate allows; give at least %" PRIu64
                ", or raise that with sysctl",
                period, unit, rate, by_rate);
}

static int settle_timer(struct th_sampled_event *event, struct th_profile_facts *facts) {
    double per_ns = event->cycles_per_ns > 0 ? event->cycles_per_ns : 1;
    uint64_t default_ns = MAX(DEFAULT_TIMER_NS, 2 * NS_PER_SECOND / most_samples_a_second());
    facts->period = facts->period ?: (uint64_t)((double)default_ns * per_ns);
    event->period = facts->period;
    if (event->cycles_per_ns > 0)
        event->period = MIN((uint64_t)((double)facts->period / per_ns + 0.5), INT64_MAX);
    snprintf(facts->method, sizeof facts->method, "the kernel's timer");
    return check_rate(facts->period, per_ns, true, event->cycles_per_ns > 0 ? "cycles" : "ns");
}

static int plan_software(struct th_sampled_event *event, const struct th_event *asked,
                         struct th_profile_facts *facts) {
    struct th_encoding encoding;
    int status = th_encode_software(asked, &encoding);
    if (status < 0)
        return status;
    uint64_t config = asked->code.config[0];
    event->each[event->count++].counter = encoding.counters[0];
    event->is_timer = config == PERF_COUNT_SW_TASK_CLOCK || config == PERF_COUNT_SW_CPU_CLOCK;
    event->is_user_time = event->is_timer && asked->modes == MODE_USER;
    event->is_all_in_kernel =
        config == PERF_COUNT_SW_CONTEXT_SWITCHES || config == PERF_COUNT_SW_CPU_MIGRATIONS;
    facts->origin = event->cycles_per_ns > 0 ? ORIGIN_ESTIMATED : ORIGIN_KERNEL;
    if (event->is_timer)
        return settle_timer(event, facts) ?: probe(event, false);

    event->period = facts->period = facts->period ?: 1;
    event->has_data_addresses = !event->is_all_in_kernel;
    facts->attribution = ATTRIBUTION_EXACT;
    snprintf(facts->method, sizeof facts->method, "%s",
             event->is_all_in_kernel ? "where the thread entered the kernel"
                                     : "the instruction that faulted");
    if (encoding.note)
        th_facts_note(facts, "%s", encoding.note);
    return probe(event, false);
}

static int take_counters(struct th_sampled_event *event, const struct th_encoding *encoding) {
    for (size_t i = 0; i < encoding->count; i++) {
        const struct th_perf_counter *counter = &encoding->counters[i];
        if (!counter->pmu)
            return FAIL(EOPNOTSUPP, "tallyho samples only with a core's own PMU; "
                                    "count it with `tallyho stat`");
        if (encoding->weights[i] != 1 || (i > 0 && counter->pmu == counter[-1].pmu))
            return FAIL(EOPNOTSUPP, "this CPU has no one counter for it, only a weighted sum; "
                                    "sample a native event from `tallyho list --all`");
        event->each[event->count++].counter = *counter;
    }
    return 0;
}

/* PEBS leaves the data address undefined for an event that is not a load's or a store's. */
static bool is_about_data(const struct th_event *event) {
    static const char *const parts[] = {"loads", "stores", "l1d-", "l2-", "llc-", "dtlb-"};
    for (size_t i = 0; i < LENGTH(parts); i++)
        if (is_named(event, parts[i]))
            return true;
    return !event->portable && event->code.type != PERF_TYPE_HARDWARE;
}

static void describe_hardware(struct th_sampled_event *event, const struct th_event *asked,
                              struct th_profile_facts *facts) {
    unsigned least = MOST_PRECISE, most = 0;
    for (size_t i = 0; i < event->count; i++) {
        least = MIN(least, event->each[i].precise_ip);
        most = MAX(most, event->each[i].precise_ip);
    }
    bool is_ibs = th_pmus()->each[0].id.vendor == VENDOR_AMD;
    facts->origin = ORIGIN_HARDWARE;
    facts->attribution = least > 0 ? ATTRIBUTION_PRECISE : ATTRIBUTION_PLAIN;
    event->has_data_addresses = least > 0 && (is_ibs || is_about_data(asked));
    if (least > 0)
        snprintf(facts->method, sizeof facts->method, "%s, precise_ip %u", is_ibs ? "IBS" : "PEBS",
                 least);
    else
        snprintf(facts->method, sizeof facts->method, "the PMU's interrupt%s",
                 most > 0 ? ", and PEBS on some kinds of core" : "");
}

static int plan_hardware(struct th_sampled_event *event, const struct th_sampling_request *request,
                         struct th_profile_facts *facts) {
    const struct th_event *asked = &request->event;
    struct th_encoding encoding;
    event->period = request->period ?: default_hardware_period(asked);
    int status = th_encode_hardware(asked, &encoding) ?: take_counters(event, &encoding);
    if (status == 0 && request->period && is_named(asked, "cycles"))
        status = check_rate(request->period, th_clock_core_ghz(), false, "cycles");
    status = status ?: probe(event, !request->wants_plain);
    if (status < 0)
        return status;
    facts->period = event->period;
    describe_hardware(event, asked, facts);
    if (encoding.note)
        th_facts_note(facts, "%s", encoding.note);
    return 0;
}

static int plan_estimate(struct th_sampled_event *event, const struct th_event *cycles,
                         struct th_profile_facts *facts) {
    struct th_event cpu_time = {.code = {true, PERF_TYPE_SOFTWARE, {PERF_COUNT_SW_TASK_CLOCK}},
                                .modes = cycles->modes};
    *event = (struct th_sampled_event){.cycles_per_ns = th_clock_core_ghz()};
    th_facts_note(facts, "CPU time at %u MHz, because %.*s",
                  (unsigned)(event->cycles_per_ns * 1000), (int)strcspn(tallyho_error(), ";"),
                  tallyho_error());
    return plan_software(event, &cpu_time, facts);
}

static int plan(struct th_sampled_event *event, const struct th_sampling_request *request,
                struct th_profile_facts *facts) {
    const struct th_event *asked = &request->event;
    if (request->period > INT64_MAX)
        return FAIL(ERANGE, "the period is beyond the kernel's limit of %" PRId64, INT64_MAX);
    if (asked->code.exists && asked->code.type == PERF_TYPE_SOFTWARE)
        return plan_software(event, asked, facts);
    if (asked->quantity)
        return FAIL(EINVAL, "it can be read, but raises no interrupt; sample %s",
                    asked->quantity == QUANTITY_MAX_RSS ? "page-faults to see what touches memory"
                                                        : "cpu-time to see where time goes");
    if (!asked->portable && !asked->code.exists)
        return FAIL(ENOENT, "%s", asked->note ?: "this machine has no counter for it");
    int status = plan_hardware(event, request, facts);
    if (status < 0 && status != -ERANGE && is_named(asked, "cycles") &&
        !(asked->modes & MODE_KERNEL))
        return plan_estimate(event, asked, facts);
    return status;
}

int th_sampled_event_plan(struct th_sampled_event *event, const struct th_sampling_request *request,
                          struct th_profile_facts *facts) {
    *event = (struct th_sampled_event){0};
    *facts = (struct th_profile_facts){
        .unit = request->event.unit, .period = request->period, .coverage = 1};
    snprintf(facts->event, sizeof facts->event, "%s", request->event.name);
    int status = plan(event, request, facts);
    facts->has_data_addresses = event->has_data_addresses;
    return status < 0 ? FAIL(-status, "cannot sample %s: %s", facts->event, tallyho_error()) : 0;
}

bool th_pmu_samples_cycles(void) {
    struct th_sampling_request request = {.event.portable = "cycles", .wants_plain = true};
    struct th_sampled_event event = {0};
    struct th_profile_facts facts = {0};
    return plan_hardware(&event, &request, &facts) == 0;
}
