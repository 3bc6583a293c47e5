/* The model of one thread's branch predictor. A branch's outcome is whether it was taken, or where
 * it went. Tables remember the outcomes that followed histories of several lengths, and the longest
 * history that has proved itself gives the guess. Start it at zero. */
#pragma once

#include "core/support.h"

enum { PREDICTOR_TABLES = 4, PREDICTOR_BITS = 12 };

struct predictor {
    uint64_t history; /* of the latest outcomes, from the low bits up */
    union {
        struct guess {
            uint32_t outcome;
            uint16_t tag, confidence;
        } tables[PREDICTOR_TABLES][1 << PREDICTOR_BITS];
        struct {
            uint8_t counters[128][128]; /* by the history, and then the address */
            uint64_t targets[512];      /* by the address */
        } callgrinds;
    };
};

/* Both return whether the guess was wrong. */
bool predictor_conditional(struct predictor *predictor, uint64_t pc, bool is_taken);
bool predictor_indirect(struct predictor *predictor, uint64_t pc, uint64_t target);

/* Replays entries while they are branches, and returns the first that is not. One that is not must
 * come, and the word after it be readable. Not for Callgrind's predictor. */
const uint64_t *predictor_run(struct predictor *predictor, const uint64_t *entry,
                              uint64_t totals[TR_EVENTS]);

/* A larger one, for the model of the core. As in recent cores, its history is the path of the
 * branches that were taken. */

enum { PATH_BITS = 13, LONGEST_PATH = 64 };

struct path_predictor {
    uint32_t count;
    uint64_t hashes[LONGEST_PATH]; /* of the whole path, up to each of the latest branches */
    uint64_t histories[PREDICTOR_TABLES];
    struct guess tables[PREDICTOR_TABLES][1 << PATH_BITS];
};

/* Returns whether the guess was wrong. The outcome is 0 if the branch was not taken. */
bool path_predict(struct path_predictor *predictor, uint64_t pc, uint32_t outcome);
void path_follow(struct path_predictor *predictor, uint64_t pc, uint64_t target);
