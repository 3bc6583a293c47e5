/* perf_event's rings for a process tree: opening them, reading them, and their totals. */
#pragma once

#include "count/sources/layout.h"
#include "count/sources/source.h"
#include "sample/perf_event.h"
#include "symbols/unwind.h"

/* ---- Registers ----
 * The user registers in a sample. They come in the order of their bits, from asm/perf_regs.h. */

#ifdef __x86_64__
/* ax, bx, cx, dx, si, di, bp, sp and ip; then r8 to r15. */
#define SAMPLED_REGISTERS UINT64_C(0xff01ff)
enum { SAMPLED_REGISTER_COUNT = 17, SAMPLED_PC = 8 };

static inline size_t th_dwarf_number(size_t position) {
    static const uint8_t numbers[] = {0, 3, 2, 1, 4, 5, 6, 7, 16, 8, 9, 10, 11, 12, 13, 14, 15};
    return numbers[position];
}
#else
/* x0 to x30, sp and pc. */
#define SAMPLED_REGISTERS UINT64_C(0x1ffffffff)
enum { SAMPLED_REGISTER_COUNT = 33, SAMPLED_PC = 32 };

static inline size_t th_dwarf_number(size_t position) {
    return position;
}
#endif

/* ---- Channels ----
 * The events that sample a whole process tree, and their rings. The kernel maps an inherited event
 * only if it is bound to one CPU, so each CPU has its own. */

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

/* The caller sets the first four, and zeroes the rest. */
struct th_channels {
    const struct th_sampled_event *event;
    const struct th_profile_facts *facts;
    enum th_target_kind kind;
    bool has_switches; /* the rings of ROLE_BEST also get a record of each context switch */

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

/* Needed after a failure too. */
void th_channels_close(struct th_channels *channels);

/* ---- Reading in order ----
 * Reads the rings of all CPUs as one, in the order in which things happened. */

typedef void th_record_visitor(void *context, struct th_channel *channel,
                               const struct perf_event_header *record);

/* Visits all records that were there at the call, and may visit later ones. */
void th_channels_drain(struct th_channels *channels, th_record_visitor *visit, void *context);

/* ---- Totals ----
 * The whole count of a sampled event, and why its samples do not add up to that, if they don't. */

struct th_sampling_outcome {
    uint64_t samples, exact_samples; /* of the best track */
    uint64_t threads;
    char note[NOTE_SIZE]; /* the count's */
};

/* For channels that are stopped and drained. Completes the facts. */
struct th_count th_sampling_conclude(struct th_sampling_outcome *outcome,
                                     const struct th_channels *channels,
                                     struct th_profile_facts *facts);
