/* What a machine can do at best, and how some work compares with that. */
#pragma once

#include "machine/peak/kernels.h"

/* ---- Rates ----
 * What a machine can do at best. */

enum th_level { LEVEL_L1D, LEVEL_L2, LEVEL_LLC, LEVEL_MEMORY, LEVELS };

extern const char *const th_peak_level_names[LEVELS];

/* Two kernels often tie. The one that is named should not change with the noise. */
#define CLEARLY_FASTER 1.1

/* Rates are for one core, and in units of 10^9 a second, which is the same as one a nanosecond. */
struct th_rates {
    char kernel[16]; /* the widest, unless another was clearly faster in double precision */
    double gflops[PRECISIONS];
    uint64_t bytes[LEVELS];  /* 0 for memory, and for a cache that is not known */
    double read_gbs[LEVELS]; /* 0 for a cache that is not known */
    /* From memory, by several cores at once. 0 if that was not measured. */
    unsigned team_cores;
    double team_gbs;
    unsigned tried_cores; /* for that, with or without success; only the cache has it */
    int64_t measured_at;  /* seconds since 1970 */
    bool was_busy;        /* the machine had other work, so the rates may be too low */
};

/* Whether they are rates that a machine could have. */
bool th_rates_are_sound(const struct th_rates *rates);

/* Keeps each rate of `old` that is higher. */
void th_rates_keep_best(struct th_rates *rates, const struct th_rates *old);

/* ---- The roofline ----
 * Holds some work against a machine's rates. Plain arithmetic. */

struct th_workload {
    double ns;
    double flops[PRECISIONS];
    double parallel_flops[PRECISIONS]; /* the part of them in calls that several threads shared */
    double threads;                    /* of such a call */
    unsigned callers;                  /* threads whose times were added up in `ns` */
    double bytes;                      /* 0 if they are not known */
    uint64_t largest_bytes;            /* in one call */
};

enum th_bound { BOUND_UNKNOWN, BOUND_MEMORY, BOUND_COMPUTE, BOUND_UNDECIDED };

struct th_roof {
    double gflops; /* the peak for this mix of precisions and threads */
    double cores;  /* what one core's peak was multiplied by */
    enum th_bound bound;
    /* The rest is for work with bytes. */
    enum th_level level;
    bool is_level_from_rate; /* and not from size */
    double gbs;              /* that level's bandwidth for this work */
};

/* There must be some flops, and some time. `cores` are those that the program may use. */
struct th_roof th_roofline_of(const struct th_workload *work, const struct th_rates *rates,
                              unsigned cores);
