/* A few instructions touch memory, or do flops, that their bytes alone do not tell: it depends on
 * the shapes of tiles, or on the parts of the processor's state that are in use. Others store an
 * address of our code. Such an *irregular* instruction runs as it is, but ends its block, and its
 * thread then comes to the engine, which works out what it did. */
#pragma once

#include "address.h"

enum __attribute__((packed)) irregular_kind {
    REGULAR,

    /* These save the address of the last x87 instruction, so the engine must always see them. */
    IRREGULAR_FNSAVE, /* or fnstenv */
    IRREGULAR_FXSAVE,
    IRREGULAR_XSAVE,
    IRREGULAR_XSAVEOPT,
    IRREGULAR_XSAVEC,

    /* These matter only to memory events. */
    IRREGULAR_FXRSTOR,
    IRREGULAR_XRSTOR,
    IRREGULAR_ENTER, /* of a nested frame */
    IRREGULAR_CLZERO,
    IRREGULAR_WRFSBASE, /* the engine refreshes thread->fs_base at each entry */
    IRREGULAR_TILE_LOAD,
    IRREGULAR_TILE_STORE,

    /* This matters only to flops. */
    IRREGULAR_TILE_PRODUCT,
};

/* What translated code tells the engine of one. */
struct irregular {
    uint64_t pc;
    struct address address; /* of its memory operand */
    enum irregular_kind kind;
    uint8_t width_bytes; /* its operand size */
    union {
        uint16_t image_bytes; /* of fnsave or fnstenv */
        uint16_t local_bytes; /* of enter */
        uint16_t tile;        /* that is loaded or stored, or gets the product */
    };
    union {
        uint32_t level;      /* of enter */
        uint32_t right_tile; /* of a product */
    };
};

/* As sttilecfg stores it. */
struct tile_config {
    uint8_t palette, start_row, reserved[14];
    uint16_t row_bytes[16];
    uint8_t rows[16];
};

struct emitter;
struct instruction;
struct thread;

/* These go just before the instruction, and just after it. Call them between decoder_begin() and
 * decoder_end(). */
void irregular_emit_before(struct emitter *emitter, const struct instruction *instruction);
void irregular_emit_after(struct emitter *emitter);

/* Counts and logs the one that the thread has just run, if any, and returns whether there was
 * one. `registers` are the program's. */
bool irregular_finish(struct thread *thread, const uint64_t *registers);
