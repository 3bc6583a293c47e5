/* Which functions of the two runs are hot. Only those keep their lines and instructions, since
 * looking them up is slow, and each has some twenty counts. */
#pragma once

#include "events.h"
#include "symbols/modules.h"

/* Start it with th_heat_of(). A lack of memory is noted as a shortage. */
struct th_heat {
    struct th_modules *modules;
    struct th_rows functions;
    double modelled, measured; /* the cycles of all */
    struct th_place last;      /* that was asked about; its function goes on up to `until` */
    uint64_t until;
    struct th_key last_function;
};

struct th_heat th_heat_of(struct th_modules *modules);
void th_heat_free(struct th_heat *heat);

/* Cycles at an instruction; and modelled ones within calls of the function that it starts. */
void th_heat_add(struct th_heat *heat, struct th_place place, uint64_t modelled, uint64_t measured,
                 uint64_t inclusive);

/* Once all is added: of the function that has this place. */
bool th_is_hot(struct th_heat *heat, struct th_place place);

/* The place itself in a hot function. In any other, one place stands for all that are asked about
 * with the same operation, which keeps the function's counts and its mix. */
struct th_place th_heat_fold(struct th_heat *heat, struct th_place place,
                             enum tr_operation operation);
