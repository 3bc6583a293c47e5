/* What the simulated hardware and the simulated system calls share. */
#pragma once

#include "fake/fake.h"

#include <linux/perf_event.h>

enum { FAKE_EVENTS = 64, SECOND_PMU_TYPE = 10 };

struct fake_event {
    struct perf_event_attr attributes;
    struct perf_event_mmap_page page;
    uint64_t id; /* 0 for a free place */
    struct fake_event *leader;
    int cpu; /* of its kind of core */
    bool is_enabled, is_evicted;
    bool was_here; /* the thread was on its kind of core when its page was last written */
    uint64_t count, enabled_ns, running_ns;
};

extern struct fake_machine {
    struct fake_core cores[2];
    int core_count, cpu;
    uint64_t now_ns, ticks;
    unsigned switches, turn;
    struct fake_event events[FAKE_EVENTS];
} fake_machine;

int fake_group_size(const struct fake_event *leader);

/* The errno with which the driver refuses to sample so on that CPU, or 0. */
int fake_sampling_error(const struct perf_event_attr *attributes, int cpu);

bool fake_needs_first_counter(const struct fake_event *event);

/* Fills in what th_pmus() gives, at an address that it has not had before. */
void fake_publish_pmus(void);
