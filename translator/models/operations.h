/* What the model of the core knows of an instruction: its registers, and the work that it does. */
#pragma once

#include "designs.h"

/* Register 0 is never written, and the last is never read, so unused places name those. An
 * architecture numbers the rest as it likes. */
enum { NO_SOURCE = 0, MODEL_REGISTERS = 72, NO_RESULT = MODEL_REGISTERS - 1 };

enum trait {
    STARTS_FETCH = 1, /* it is the first in its block or line of code, or follows a branch */
    FOLLOWS_BRANCH = 2,
    HAS_PLAIN_ADDRESS = 4, /* with no index, so that renaming can match a load with its store */
    BYPASSES_CACHES = 8,   /* a non-temporal store */
    CAN_FUSE = 16,         /* with a conditional branch after it */
};

enum __attribute__((packed)) turn { GOES_STRAIGHT, TURNS_IF, TURNS_DIRECTLY, TURNS_INDIRECTLY };

/* Most accesses are not logged, since their address is a known distance from that of an earlier
 * step's, from the stack pointer as the block began, or from the instruction. */
enum { FROM_STACK = 254, FROM_PC };

struct implied_use {
    int32_t distance;
    uint8_t from;  /* a step, or one of the above */
    uint8_t bytes; /* 0 if there is no such access */
    uint8_t use, unused;
};

struct operation {
    uint8_t sources[4];
    uint8_t address[2], results[4];
    enum tr_work work;
    uint8_t slots;        /* that it takes of the core's width; 0 if it is fused with the last */
    uint8_t vector_bytes; /* 0 if it has no vector register */
    uint8_t traits;
    enum turn turn;     /* a return turns directly, since a stack predicts it */
    uint8_t turn_jumps; /* how many plain jumps take as long to predict and fetch */
    struct implied_use implied;
};
