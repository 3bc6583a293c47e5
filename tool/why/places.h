/* Finds where in a joined profile some cycles are: at which lines, by which instructions, and on
 * whose behalf. */
#pragma once

#include "profile/data.h"

/* What to add up of each instruction. */
struct th_measure {
    const struct th_profile_data *data;
    uint32_t events[4]; /* indexes of the profile's */
    size_t event_count;
    double least_runs; /* instructions that ran less often are left out */
    double *moved;     /* what to add at each of the profile's addresses, or NULL */
};

/* Adds an event to it, unless the profile lacks that. */
void th_measure_add(struct th_measure *measure, const char *event);

double th_measure_at(const struct th_measure *measure, const struct th_address_row *address);

/* The instruction's count of one event, or 0. */
double th_count_at(const struct th_profile_data *data, const struct th_address_row *address,
                   const char *event);

/* Lines that are near each other in one file. */
struct th_spot {
    uint32_t function;
    uint32_t file, line, last_line;       /* `file` is NO_ROW if the code has no lines */
    double part;                          /* of the function's amount that is here */
    const struct th_address_row *address; /* the instruction with the most, or NULL */
};

/* From this part up, a finding is of the spot, and not of its whole function. */
#define TH_MOST_OF_IT 0.6

/* Where the function has the most. Code that was inlined from a system header counts at the user's
 * line. */
struct th_spot th_spot_find(const struct th_measure *measure, uint32_t function);

/* The same for measured cycles, which are known only by line. */
struct th_spot th_spot_of_samples(const struct th_profile_data *data, uint32_t function);

struct th_spot th_spot_of_address(const struct th_profile_data *data, uint32_t address);

/* For one of its function's addresses. */
bool th_spot_has(const struct th_profile_data *data, const struct th_spot *spot, uint32_t address);

/* As in "solver.c:12-14", or else the function's name. */
const char *th_spot_text(struct th_arena *arena, const struct th_profile_data *data,
                         const struct th_spot *spot);

/* The name, short enough for a sentence. */
const char *th_function_text(struct th_arena *arena, const struct th_profile_data *data,
                             uint32_t function);

/* ---- Callers ---- */

/* The call in the user's code that most calls of a system library's function come from, through any
 * others there. NULL if the function is the user's, or no one call makes most. */
const struct th_call_row *th_users_call(const struct th_profile_data *data, uint32_t function);

/* Sets a flag for each function that is part of an allocator: it has such a name, or only such
 * functions call it. */
void th_mark_allocators(const struct th_profile_data *data, bool *is_allocator);

/* Whether an allocator's function of this name takes memory back. */
bool th_is_release(const char *name);
