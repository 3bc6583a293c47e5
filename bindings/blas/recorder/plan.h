/* How to measure the calls of one binding, worked out at the first. */
#pragma once

#include "regions/sizes.h"
#include "routines.h"

#include <tallyho.h>

/* The region for one size class of one routine. */
struct th_class {
    tallyho_site site;
    char name[ROUTINE_NAME_SIZE + SIZE_SUFFIX_LENGTH];
};

/* What has been found out about a library. */
struct th_findings {
    bool is_known;
    bool is_wide; /* where its names do not say */
    int (*count_threads)(void);
};

/* Where an argument is: 1 + its word's index in the struct th_call, or 0 if there is none. */
typedef uint8_t th_place;

struct th_plan {
    th_formula *formula;
    struct th_class *classes;
    uint64_t shared_from; /* the flops from which the library uses its threads */
    th_place m, n, k, bands[2], positives[3], way, alpha, info;
    uint8_t alpha_parts; /* 2 if it is complex */
    uint8_t stack_words;
    uint8_t element_bytes;
    uint8_t precision;
    uint16_t root; /* 256 divided by the number of sizes, rounded up */
    bool is_wide, is_complex;
    bool has_result_argument; /* a first one, for the complex result */
    bool has_extras;          /* bands or positives */
    char usual_way;           /* L for a side, or N */
};

struct th_binding;

/* Fills in the plan, and publishes `is_planned`. It calls routines, which must not be measured. */
void th_plan_make(struct th_binding *binding);

void th_plan_after_fork(void);
