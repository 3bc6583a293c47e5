/* The model of an out-of-order core, which says what each instruction costs, and why. */
#pragma once

#include "models/blocks.h"
#include "models/memory.h"
#include "models/operations.h"
#include "models/predictor.h"

enum { MOST_IN_WINDOW = 1024, MOST_WAITING = 128, MOST_STORES = 128 };
enum { PORT_CYCLES = 2048, STORED_WORDS = 512 };

struct pipeline {
    const struct tr_design *design;
    moment slot_time, taken_time;

    struct pipeline_times {
        moment predicted, fetched, dispatched, retired, committed; /* the latest of each */
        moment resolved;      /* when the last instruction was complete */
        moment fence;         /* no access starts before this */
        moment busy_until[3]; /* of the units that are not pipelined */
        moment registers[MODEL_REGISTERS];
        uint32_t operation_count, waiting_count, store_count;
        moment retirements[MOST_IN_WINDOW], issues[MOST_WAITING], commits[MOST_STORES];
        struct port_cycle {
            uint32_t cycle, taken;
        } ports[PORT_CYCLES];
        struct stored_word {
            uint64_t start;
            uint32_t bytes, base; /* the register by which a load can be renamed; or NO_SOURCE */
            moment ready, committed;
        } stored[STORED_WORDS];
    } times;
    uint64_t code_line, stored_line;

    struct memory memory;
    struct path_predictor predictor;
};

/* A load, store or prefetch of a block. */
struct use_of_memory {
    uint64_t address;
    uint16_t place; /* its step; or until that is known, its word among those that the steps log */
    uint16_t bytes;
    enum use use; /* USE_FETCH stands for a prefetch */
};

/* The payers of a block's steps. */
struct payers {
    struct payer first;
    size_t stride; /* in sums; 0 if all steps are one */
};

/* It must be zero. False without memory. */
bool pipeline_open(struct pipeline *pipeline, const struct tr_geometry *geometry);

/* Forgets all that is in flight. */
void pipeline_drain(struct pipeline *pipeline);

/* A use whose place is UINT16_MAX must end the uses. */
void pipeline_run(struct pipeline *pipeline, const struct logged_block *block,
                  const struct use_of_memory *uses, struct payers payers);

/* The same for the caches, the prefetcher and the predictor alone. */
void pipeline_warm(struct pipeline *pipeline, const struct logged_block *block,
                   const struct use_of_memory *uses);

/* Says where the step that was run last has gone. Only a block's last one needs the caller to. */
void pipeline_turn(struct pipeline *pipeline, const struct logged_block *block, size_t step,
                   uint64_t next_pc, struct payer payer);
