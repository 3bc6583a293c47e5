#include "sample/perf_event.h"

#include "base/error.h"
#include "base/files.h"
#include "count/events/cores.h"
#include "count/sources/perf/encode.h"
#include "machine/clock.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* ---- Events ---- */

enum {
    DEFAULT_TIMER_NS = 250000,
    SHORTEST_TIMER_NS = 10000, /* the kernel silently takes this for anything less */
    /* 2 gives the exact address. 3 only spreads samples better, and confines the event to one
     * counter on many cores, for which two samplers would compete. */
    MOST_PRECISE = 2,
    IBS_PERIOD_STEP = 16,
    IBS_SOFTWARE_FILTER = 1, /* in config2 */
    FORMAT_LOST = 1 << 4,    /* PERF_FORMAT_LOST, which older headers lack */
};

static bool is_amd(const struct th_pmu *pmu) {
    return pmu && pmu->id.vendor == VENDOR_AMD;
}

static bool is_ibs(const struct th_sampled_counter *sampled) {
    return sampled->precise_ip > 0 && is_amd(sampled->counter.pmu);
}

struct perf_event_attr th_sampled_attributes(const struct th_sampled_event *event, size_t index) {
    struct perf_event_attr attributes = th_perf_attributes(&event->each[index].counter);
    attributes.disabled = true;
    attributes.sample_period = event->period;
    attributes.precise_ip = event->each[index].precise_ip & 3;
    /* Never PERF_SAMPLE_PERIOD, with which a software event ignores its period. */
    attributes.sample_type = PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_ADDR;
    attributes.read_format = PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING |
                             (event->counts_lost ? FORMAT_LOST : 0);
    /* IBS has no filters, but newer kernels filter by mode for it. The filter of guests matters
     * only to a virtual machine's host. */
    if (is_ibs(&event->each[index])) {
        attributes.exclude_guest = false;
        if (attributes.exclude_kernel || attributes.exclude_user)
            attributes.config2 |= IBS_SOFTWARE_FILTER;
    }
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

static enum th_pebs_record pebs_record(const struct th_perf_counter *counter) {
    static const uint64_t architectural[] = {[PERF_COUNT_HW_CPU_CYCLES] = 0x3c,
                                             [PERF_COUNT_HW_INSTRUCTIONS] = 0xc0,
                                             [PERF_COUNT_HW_BRANCH_INSTRUCTIONS] = 0xc4,
                                             [PERF_COUNT_HW_BRANCH_MISSES] = 0xc5};
    uint64_t config = counter->code.config[0];
    if (!counter->pmu || counter->pmu->id.vendor != VENDOR_INTEL ||
        counter->code.type == PERF_TYPE_HW_CACHE)
        return PEBS_NOTHING;
    if (counter->code.type == PERF_TYPE_HARDWARE)
        config = config < LENGTH(architectural) ? architectural[config] : 0;
    return th_core_pebs_record(th_core_find(&counter->pmu->id), config);
}

/* Intel's and Arm's drivers take a precise_ip that they cannot honour, and some kernels silently
 * round a period down for IBS. AMD's driver refuses the events that IBS lacks. */
static bool may_be_precise(const struct th_perf_counter *counter, uint64_t period) {
    return is_amd(counter->pmu) ? period % IBS_PERIOD_STEP == 0
                                : pebs_record(counter) != PEBS_NOTHING;
}

/* Finds what the kernel takes, by trying. */
static int probe(struct th_sampled_event *event, bool wants_precise) {
    event->counts_lost = true;
    event->counts_lost = try_counter(event, 0) == 0;
    int status = 0;
    for (size_t i = 0; i < event->count && status == 0; i++) {
        struct th_sampled_counter *sampled = &event->each[i];
        if (wants_precise && may_be_precise(&sampled->counter, event->period))
            sampled->precise_ip = MOST_PRECISE;
        while ((status = try_counter(event, i)) < 0 && sampled->precise_ip > 0)
            sampled->precise_ip--;
    }
    return status;
}

static bool is_named(const struct th_event *event, const char *part) {
    return event->portable && strstr(event->portable, part);
}

/* Beyond this rate the kernel throttles. It lowers it by itself when samples take it too long. */
static uint64_t most_samples_a_second(void) {
    return (uint64_t)MAX(th_read_number("/proc/sys/kernel/perf_event_max_sample_rate", 100000), 1);
}

uint64_t th_most_timer_hz(void) {
    return MIN(most_samples_a_second(), NS_PER_SECOND / SHORTEST_TIMER_NS);
}

static uint64_t prime_from(uint64_t number) {
    for (uint64_t divisor = 2; divisor * divisor <= number; divisor++)
        if (number % divisor == 0) {
            number++;
            divisor = 1;
        }
    return number;
}

/* Some thousands of samples a second, and no more than the kernel allows even if the event comes as
 * fast as it can. Primes, so as not to keep step with a loop; for IBS, 16 times a prime. */
static uint64_t default_hardware_period(const struct th_event *event, const struct th_pmu *pmu) {
    uint64_t usual = 200000, most_per_ns = 20;
    if (is_named(event, "misses"))
        usual = 10000, most_per_ns = 1;
    else if (is_named(event, "instructions"))
        usual = 1000000, most_per_ns = 40;
    else if (is_named(event, "cycles") || is_named(event, "stalls"))
        usual = 1000000, most_per_ns = 10;
    uint64_t least = MAX(usual, most_per_ns * NS_PER_SECOND / most_samples_a_second());
    uint64_t step = is_amd(pmu) && is_named(event, "cycles") ? IBS_PERIOD_STEP : 1;
    return step * prime_from((least + step - 1) / step);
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
    event->counts_kernel_too = event->is_timer && asked->modes == MODE_USER;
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
        FACTS_NOTE(facts, "%s", encoding.note);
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

static unsigned least_precise_ip(const struct th_sampled_event *event) {
    unsigned least = MOST_PRECISE;
    for (size_t i = 0; i < event->count; i++)
        least = MIN(least, event->each[i].precise_ip);
    return least;
}

static void describe_hardware(struct th_sampled_event *event, struct th_profile_facts *facts) {
    unsigned least = least_precise_ip(event), most = 0;
    bool by_ibs = is_ibs(event->each);
    event->has_data_addresses = least > 0;
    for (size_t i = 0; i < event->count; i++) {
        most = MAX(most, event->each[i].precise_ip);
        event->has_data_addresses &=
            by_ibs || pebs_record(&event->each[i].counter) == PEBS_INSTRUCTION_AND_DATA;
    }
    event->counts_kernel_too = by_ibs && event->each[0].counter.modes != (MODE_USER | MODE_KERNEL);
    facts->period = event->period;
    facts->origin = ORIGIN_HARDWARE;
    facts->attribution = least > 0 ? ATTRIBUTION_PRECISE : ATTRIBUTION_PLAIN;
    if (least > 0)
        snprintf(facts->method, sizeof facts->method, "%s, precise_ip %u", by_ibs ? "IBS" : "PEBS",
                 least);
    else
        snprintf(facts->method, sizeof facts->method, "the PMU's interrupt%s",
                 most > 0 ? ", and PEBS on some kinds of core" : "");
}

/* A precise sample has the address of one moment, and the registers and stack of a later one, when
 * the interrupt came. Unwinding the two as one would give false callers. */
static bool allows_precise(const struct th_sampling_request *request) {
    return !request->wants_plain && !request->wants_stacks;
}

static int try_encoding(struct th_sampled_event *event, const struct th_sampling_request *request,
                        const struct th_encoding *encoding) {
    *event = (struct th_sampled_event){0};
    int status = take_counters(event, encoding);
    if (status < 0)
        return status;
    event->period =
        request->period ?: default_hardware_period(&request->event, encoding->counters[0].pmu);
    if (request->period && is_named(&request->event, "cycles"))
        status = check_rate(request->period, th_clock_core_ghz(), false, "cycles");
    return status ?: probe(event, allows_precise(request));
}

/* The event that PEBS has may be narrower, so it is taken only if every core is precise with it. */
static bool plan_precise(struct th_sampled_event *event, const struct th_sampling_request *request,
                         struct th_encoding *encoding) {
    return allows_precise(request) && th_encode_for_pebs(&request->event, encoding) == 0 &&
           try_encoding(event, request, encoding) == 0 && least_precise_ip(event) > 0;
}

static int plan_hardware(struct th_sampled_event *event, const struct th_sampling_request *request,
                         struct th_profile_facts *facts) {
    struct th_encoding encoding;
    int status = plan_precise(event, request, &encoding)
                     ? 0
                     : th_encode_hardware(&request->event, &encoding)
                           ?: try_encoding(event, request, &encoding);
    if (status < 0)
        return status;
    describe_hardware(event, facts);
    if (encoding.note)
        FACTS_NOTE(facts, "%s", encoding.note);
    return 0;
}

/* As a PMU's cycles are, they are those of user mode. */
static int plan_estimate(struct th_sampled_event *event, struct th_profile_facts *facts) {
    struct th_event user_time = {.code = {true, PERF_TYPE_SOFTWARE, {PERF_COUNT_SW_TASK_CLOCK}},
                                 .modes = MODE_USER};
    *event = (struct th_sampled_event){.cycles_per_ns = th_clock_core_ghz()};
    FACTS_NOTE(facts, "user time at the measured %u MHz, because %.*s",
               (unsigned)(event->cycles_per_ns * 1000), (int)strcspn(tallyho_error(), ";"),
               tallyho_error());
    return plan_software(event, &user_time, facts);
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
        return plan_estimate(event, facts);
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

bool th_pmu_samples_precisely(const struct th_sampling_request *request) {
    struct th_sampled_event event;
    struct th_encoding encoding;
    struct th_profile_facts facts;
    if (!plan_precise(&event, request, &encoding))
        return false;
    describe_hardware(&event, &facts);
    return event.has_data_addresses || !request->needs_data_addresses;
}

/* ---- Rings ---- */

int th_ring_open(struct th_ring *ring, int descriptor, size_t bytes) {
    size_t page_bytes = (size_t)getpagesize();
    *ring = (struct th_ring){.bytes = MAX(bytes, page_bytes)};
    ring->page = th_perf_map_ring(descriptor, ring->bytes);
    if (!ring->page && (errno == EPERM || errno == ENOMEM))
        return FAIL(ENOBUFS, "the limit on locked memory leaves no room for samples; raise "
                             "`ulimit -l` or kernel.perf_event_mlock_kb, or end other profilers");
    if (!ring->page)
        return th_fail_errno("cannot map the buffer for samples");
    ring->data = (const char *)ring->page + page_bytes;
    ring->joined = malloc(MIN(ring->bytes, UINT16_MAX));
    if (ring->joined)
        return 0;
    th_ring_close(ring, false);
    return FAIL_MEMORY();
}

bool th_ring_refresh(struct th_ring *ring) {
    ring->head = ACQUIRE(ring->page->data_head);
    return ring->head != ring->tail;
}

/* Records are whole words, so neither a word nor a header ever wraps. */
static const void *at(const struct th_ring *ring, size_t offset) {
    return ring->data + ((ring->tail + offset) & (ring->bytes - 1));
}

uint64_t th_ring_word(const struct th_ring *ring, size_t offset) {
    return *(const uint64_t *)at(ring, offset);
}

const struct perf_event_header *th_ring_peek(struct th_ring *ring) {
    if (ring->tail == ring->head)
        return NULL;
    const struct perf_event_header *record = at(ring, 0);
    size_t to_end = (size_t)(ring->data + ring->bytes - (const char *)record);
    if (record->size <= to_end)
        return record;
    memcpy(ring->joined, record, to_end);
    memcpy(ring->joined + to_end, ring->data, record->size - to_end);
    return (const void *)ring->joined;
}

void th_ring_pop(struct th_ring *ring) {
    ring->tail += ((const struct perf_event_header *)at(ring, 0))->size;
    PUBLISH(ring->page->data_tail, ring->tail);
}

void th_ring_close(struct th_ring *ring, bool is_inherited) {
    if (ring->page && !is_inherited)
        th_perf_unmap_ring(ring->page, ring->bytes);
    free(ring->joined);
    *ring = (struct th_ring){0};
}
