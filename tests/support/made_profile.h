/* Profiles that tests make up, sample by sample, in this process's own address space. */
#pragma once

#include "profile/section.h"
#include "symbols/space.h"

/* Made-up functions, which a perf map file names, are each this long and lie side by side. */
enum { MADE_START = 0x10000, MADE_BYTES = 0x100 };

struct made_profile {
    struct th_recording profile;
    struct th_space *space;
};

/* A profile of l1d-misses with a period of 1000 and with stacks. */
void made_open(struct made_profile *made, const char *const *names, size_t count);
void made_close(struct made_profile *made);

struct th_place made_place(struct made_profile *made, size_t function, unsigned offset);

/* Adds a stack of made-up functions, given as digits, outermost first. */
void made_add(struct made_profile *made, const char *digits, uint64_t samples);

void made_save(struct made_profile *made, const char *path, const char *annotate);

/* A result's table, or why there is none, which the caller frees. */
char *show_and_close(struct th_result *result, const struct th_report_options *view);

/* The table of a profile that is not saved, which the caller frees. */
char *made_show(struct made_profile *made, struct th_report_options view);

/* What random stacks add up to, worked out one stack at a time. */
enum { RANDOM_FUNCTIONS = 12 };

struct made_sums {
    uint64_t total, own[RANDOM_FUNCTIONS], inclusive[RANDOM_FUNCTIONS];
};

/* Makes a profile of functions "f0" to "f11", with much recursion. */
struct made_sums made_random(struct made_profile *made, uint64_t seed, size_t stacks,
                             unsigned deepest);
