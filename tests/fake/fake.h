/* A simulated x86 PMU, with its part of the kernel, for one thread. Time and counts move only when
 * a test says so, which makes every expected value exact. */
#pragma once

#include "machine/cpu.h"
#include "support/sets.h"

#include <stdbool.h>

enum { MS = 1000000 };

/* Events in a nanosecond at a speed of 1. Other generic events happen once. */
enum { INSTRUCTION_RATE = 3, CYCLE_RATE = 2 };

/* A kind of core. The first is on CPU 0, and the second, if there is one, on CPU 1. */
struct fake_core {
    struct th_cpu_id id;
    int counters;
    /* The rate of a raw event. With NULL they all happen once. */
    uint64_t (*raw_rate)(uint64_t config);
};

/* What a test may change after fake_boot(), and what it may look at. */
extern struct fake {
    uint64_t speed;                   /* multiplies every rate; 1 at first */
    uint64_t period;                  /* how far below zero a register starts */
    int held;                         /* counters that the watchdog or another program has */
    unsigned allowed;                 /* the thread's CPUs, as a mask */
    int open_error;                   /* an errno for every open */
    int silent_trials;                /* this many rounds of trial count nothing */
    uint64_t extra_ns;                /* by how much running is said to exceed what it is */
    uint64_t read_ticks, rdpmc_ticks; /* what each costs */
    bool has_no_user_time, has_no_user_reads, cannot_map, counts_nothing, reads_short;
    bool has_no_interrupt;
    bool filters_ibs;           /* by mode, as newer kernels can */
    long most_samples_a_second; /* perf_event_max_sample_rate */
    unsigned most_precise[2];   /* the highest precise_ip of each kind of core */
    void (*before_rdpmc)(void); /* called once, just before the next rdpmc takes effect */

    int rdpmcs, reads, open_count;
    int bad_rdpmcs;   /* of a register that the core lacks, which kills a real program */
    int mixed_groups; /* attempts to open a group across PMUs */
} fake;

/* Starts a new machine, of which the library remembers no trial. `second` may be NULL. Skips the
 * test where rdpmc does not trap. */
void fake_boot(const struct fake_core *first, const struct fake_core *second);

/* The thread works for this long. */
void fake_run(uint64_t ns);

/* A context switch. Counters come back in other registers, and with other offsets. */
void fake_switch(void);

/* The same, and the next group in line goes first. */
void fake_rotate(void);

void fake_move_to(int cpu);

enum fake_samples { SAMPLES_NONE, SAMPLES_LATE, SAMPLES_EXACT, SAMPLES_EXACT_WITH_DATA };

/* What an event that is open for sampling has given so far. */
enum fake_samples fake_samples_of(int descriptor);
