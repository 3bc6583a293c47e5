/* Samples the calling thread with perf_event: a ring for each counter, and a signal for each
 * sample.
 *
 * It samples only user mode. A signal raised there is handled before the next system call, so it
 * cuts no sleep short and does not reach into an exec. */
#include "base/error.h"
#include "sample/perf_event.h"
#include "sample/request.h"

#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

enum {
    RING_BYTES = 16 << 10, /* some 400 samples; all rings share the limit on locked memory */
    /* Delivering a sample causes hardware events of its own, which must not add up to the next. */
    SHORTEST_HARDWARE_PERIOD = 1000,
};

struct stream {
    int descriptor;
    uint64_t id;
    struct th_ring ring;
    uint64_t taken, lost, lost_in_records;
    bool was_full;
};

struct perf_overflow {
    struct th_overflow base;
    struct th_profile_facts *facts;
    struct th_sampled_event event;
    size_t opened;
    struct stream streams[MAX_PMUS];
};

/* The program may have closed the descriptor, and given its number to another file. */
static bool is_intact(const struct stream *stream) {
    return th_perf_id(stream->descriptor) == stream->id;
}

static bool read_stream(const struct stream *stream, struct th_sampled_reading *reading) {
    *reading = (struct th_sampled_reading){0};
    return is_intact(stream) && th_perf_read(stream->descriptor, reading, sizeof *reading) > 0;
}

static bool is_software(const struct th_perf_code *code, uint64_t config) {
    return code->exists && code->type == PERF_TYPE_SOFTWARE && code->config[0] == config;
}

/* The kernel raises PAGE_FAULTS before it serves a fault, and with our signal pending it may give
 * up and let the instruction fault again, for ever. These two are raised afterwards. */
static void sample_served_faults(struct th_sampled_event *event) {
    event->each[event->count++] = event->each[0];
    event->each[0].counter.code.config[0] = PERF_COUNT_SW_PAGE_FAULTS_MIN;
    event->each[1].counter.code.config[0] = PERF_COUNT_SW_PAGE_FAULTS_MAJ;
}

static int plan(struct th_sampled_event *event, struct th_sampling_request request,
                struct th_profile_facts *facts) {
    const struct th_perf_code *code = &request.event.code;
    if (request.event.modes & MODE_KERNEL || is_software(code, PERF_COUNT_SW_CONTEXT_SWITCHES) ||
        is_software(code, PERF_COUNT_SW_CPU_MIGRATIONS))
        return FAIL(EOPNOTSUPP,
                    "cannot sample %s: it happens in the kernel, where a signal would interrupt "
                    "system calls; sample a user-mode event, or use `tallyho profile`",
                    request.event.name);
    request.event.modes = MODE_USER;
    int status = th_sampled_event_plan(event, &request, facts);
    if (status < 0)
        return status == -ERANGE || status == -EMFILE ? status : -EOPNOTSUPP;
    if (facts->origin == ORIGIN_HARDWARE && facts->period < SHORTEST_HARDWARE_PERIOD)
        return FAIL(ERANGE,
                    "cannot sample %s: at so short a period, delivering one sample could cause "
                    "the next; give at least %d",
                    facts->event, SHORTEST_HARDWARE_PERIOD);
    if (event->is_timer)
        FACTS_NOTE(facts, "leaves out time in the kernel");
    if (is_software(code, PERF_COUNT_SW_PAGE_FAULTS))
        sample_served_faults(event);
    return 0;
}

static int signal_this_thread(int descriptor, int signal_number) {
    struct f_owner_ex owner = {F_OWNER_TID, gettid()};
    if (fcntl(descriptor, F_SETOWN_EX, &owner) != 0 ||
        fcntl(descriptor, F_SETSIG, signal_number) != 0 || fcntl(descriptor, F_SETFL, O_ASYNC) != 0)
        return th_fail_errno("cannot have samples signalled");
    return 0;
}

static int open_next_stream(struct perf_overflow *self, int signal_number) {
    struct perf_event_attr attributes = th_sampled_attributes(&self->event, self->opened);
    attributes.wakeup_events = 1;
    int descriptor = th_sampled_open(&attributes, 0, -1);
    if (descriptor < 0)
        return descriptor;
    struct stream *stream = &self->streams[self->opened++];
    *stream = (struct stream){.descriptor = descriptor, .id = th_perf_id(descriptor)};
    return th_ring_open(&stream->ring, descriptor, RING_BYTES)
               ?: signal_this_thread(descriptor, signal_number);
}

static int enable(struct th_overflow *overflow, bool enabled) {
    struct perf_overflow *self = (struct perf_overflow *)overflow;
    int status = 0;
    for (struct stream *stream = self->streams; stream < self->streams + self->opened; stream++)
        status =
            (is_intact(stream) ? th_perf_enable(stream->descriptor, enabled) : -EBADF) ?: status;
    return status;
}

static void close_overflow(struct th_overflow *overflow, bool is_inherited) {
    struct perf_overflow *self = (struct perf_overflow *)overflow;
    if (!is_inherited) /* a child's copy of a descriptor would keep the signals coming */
        enable(overflow, false);
    for (struct stream *stream = self->streams; stream < self->streams + self->opened; stream++) {
        th_ring_close(&stream->ring, is_inherited);
        if (is_intact(stream))
            th_perf_close(stream->descriptor);
    }
    free(self);
}

static int open_overflow(const struct th_sampling_request *request, int signal_number,
                         struct th_profile_facts *facts, struct th_overflow **overflow) {
    struct perf_overflow *self = calloc(1, sizeof *self);
    if (!self)
        return FAIL_MEMORY();
    self->base.type = &th_perf_overflow;
    self->facts = facts;
    int status = plan(&self->event, *request, facts);
    while (status == 0 && self->opened < self->event.count)
        status = open_next_stream(self, signal_number);
    if (status < 0)
        close_overflow(&self->base, false);
    else
        *overflow = &self->base;
    return status;
}

static void set_lost(struct perf_overflow *self, struct stream *stream, uint64_t lost) {
    self->facts->lost += lost - stream->lost;
    stream->lost = lost;
}

/* The record of a loss comes only with the next sample, and after a stop there is none. Before
 * Linux 6.0 the loss has to be worked out from the count, until that record corrects it. */
static void ask_for_lost(struct perf_overflow *self, struct stream *stream) {
    struct th_sampled_reading reading;
    if (!read_stream(stream, &reading))
        return;
    uint64_t due = MAX(reading.value / self->event.period, stream->taken);
    set_lost(self, stream, self->event.counts_lost ? reading.lost : due - stream->taken);
}

/* Returns whether it was a sample. */
static bool take_record(struct perf_overflow *self, struct stream *stream,
                        const struct perf_event_header *header, struct th_overflow_sample *sample) {
    if (header->type == PERF_RECORD_THROTTLE)
        self->facts->throttled++;
    if (header->type == PERF_RECORD_LOST) {
        stream->lost_in_records += ((const struct th_lost_record *)header)->lost;
        set_lost(self, stream, stream->lost_in_records);
    }
    if (header->type != PERF_RECORD_SAMPLE)
        return false;
    const struct th_sample_record *record = (const struct th_sample_record *)header;
    *sample = (struct th_overflow_sample){
        .address = record->address,
        .data_address = self->event.has_data_addresses ? record->data_address : 0,
        .count = 1,
    };
    stream->taken++;
    return true;
}

static bool next_of_stream(struct perf_overflow *self, struct stream *stream,
                           struct th_overflow_sample *sample) {
    struct th_ring *ring = &stream->ring;
    while (th_ring_refresh(ring)) {
        size_t room = ring->bytes - (ring->head - ring->tail);
        stream->was_full |= room <= sizeof(struct th_sample_record) + sizeof(struct th_lost_record);
        bool is_sample = take_record(self, stream, th_ring_peek(ring), sample);
        th_ring_pop(ring);
        if (is_sample)
            return true;
    }
    if (stream->was_full)
        ask_for_lost(self, stream);
    stream->was_full = false;
    return false;
}

static bool next(struct th_overflow *overflow, struct th_overflow_sample *sample) {
    struct perf_overflow *self = (struct perf_overflow *)overflow;
    for (size_t i = 0; i < self->opened; i++)
        if (next_of_stream(self, &self->streams[i], sample))
            return true;
    return false;
}

/* On a hybrid CPU each counter runs only on its own kind of core, so their times add up. */
static void find_coverage(struct th_overflow *overflow) {
    struct perf_overflow *self = (struct perf_overflow *)overflow;
    if (self->facts->origin != ORIGIN_HARDWARE)
        return;
    uint64_t enabled_ns = UINT64_MAX, running_ns = 0;
    for (size_t i = 0; i < self->opened; i++) {
        struct th_sampled_reading reading;
        read_stream(&self->streams[i], &reading);
        enabled_ns = MIN(enabled_ns, reading.enabled_ns);
        running_ns += reading.running_ns;
    }
    self->facts->coverage = running_ns >= enabled_ns ? 1 : (double)running_ns / (double)enabled_ns;
}

const struct th_overflow_type th_perf_overflow = {
    .open = open_overflow,
    .enable = enable,
    .next = next,
    .find_coverage = find_coverage,
    .close = close_overflow,
};
