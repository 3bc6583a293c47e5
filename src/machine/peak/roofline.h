/* Holds some work against a machine's rates. Plain arithmetic. */
#pragma once

#include "machine/peak/rates.h"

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

struct th_roofline {
    double gflops; /* the peak for this mix of precisions and threads */
    double cores;  /* what one core's peak was multiplied by */
    enum th_bound bound;
    /* The rest is for work with bytes. */
    enum th_level level;
    bool is_level_from_rate; /* and not from size */
    double gbs;              /* that level's bandwidth for this work */
};

/* There must be some flops, and some time. `cores` are those that the program may use. */
struct th_roofline th_roofline_of(const struct th_workload *work, const struct th_rates *rates,
                                  unsigned cores);
