/* The events that sample a whole process tree, and their rings. The kernel maps an inherited event
 * only if it is bound to one CPU, so each CPU has its own. */
#pragma once

#include "count/sources/target.h"
#include "sample/perf_event.h"
#include "sample/perf_ring.h"

/* Changes to mappings and tasks have their own ring, so that a flood of samples loses none. Those
 * to code and tasks also go to a small ring that only wakes us, while a file that was mapped is
 * still there. Each wake-up costs the program some microseconds, so that ring is left to fill up.
 */
enum th_role { ROLE_WAKE, ROLE_CHANGES, ROLE_BEST, ROLE_PLAIN, ROLES };

/* One ring, which the events of all threads share. */
struct th_channel {
    enum th_role role;
    int cpu;
    size_t counter; /* of the sampled event */
    int owner;      /* the descriptor that it was mapped from */
    struct th_ring ring;
    uint64_t lost;         /* records, by what the ring has said */
    uint64_t due, next_ns; /* while it is being drained: how far at least, and the next time */
};

/* The caller sets the first three, and zeroes the rest. */
struct th_channels {
    const struct th_sampled_event *event;
    const struct th_profile_facts *facts;
    enum th_target_kind kind;

    struct th_channel *each;
    size_t count;
    size_t ring_bytes;
    struct th_ids tasks;
    int *descriptors;    /* for each task in turn, one for each channel; -1 if it had ended */
    int poll;            /* readable after a change, or when a ring is filling up */
    uint64_t emptied_ns; /* when the rings that wake us last were */
};

/* They sample from now or, for a command, from its exec. Returns as th_attach() does. */
int th_channels_open(struct th_channels *channels, const struct th_target *target);

/* Makes `poll` unreadable until there is more. Returns when to look again in any case, on
 * CLOCK_MONOTONIC; or UINT64_MAX. */
uint64_t th_channels_acknowledge(struct th_channels *channels);

/* Allows more wake-ups from the next of those calls on, since the last ones were of use. */
void th_channels_stay_alert(struct th_channels *channels);

void th_channels_stop(const struct th_channels *channels);

/* Adds up the events of one role, over all CPUs and threads. */
int th_channels_read(const struct th_channels *channels, enum th_role role,
                     struct th_sampled_reading *total);

/* Needed after a failure too. */
void th_channels_close(struct th_channels *channels);
