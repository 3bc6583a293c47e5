/* The addresses of the memory that instructions touch. */
#pragma once

#include "models/event_buffer.h"
#include "x86/decode.h"
#include "x86/machine.h"

/* --- Accesses --------------------------------------------------------------------------------- */

/* The memory that an instruction touches. Only code that logs events needs this much. */

struct access {
    struct address address;
    enum entry_kind kind; /* up to ENTRY_GATHER, but never ENTRY_REPEATS */
    enum use use;
    unsigned bytes; /* of a lane, if it has them */
    struct lanes lanes;
    uint8_t index_vector; /* of a gather */
    enum reg offset;      /* of ENTRY_BIT and ENTRY_TABLE */
};

struct accesses {
    size_t count;
    struct access each[3]; /* loads before stores */
    /* An indirect branch takes its target from this register, or else from its first access. */
    int8_t target_register;
};

struct address address_of(const struct instruction *instruction, ZydisMnemonic mnemonic,
                          const ZydisDecodedOperand *operand);

/* Finds none for an irregular instruction. Call it between decoder_begin() and decoder_end(). */
void accesses_find(struct accesses *accesses, const struct instruction *instruction);

/* --- Stores in code that may change ----------------------------------------------------------- */

/* Code that may change may do so to its very next instruction, so a check covers it only up to a
 * store. But most stores go to an address that follows from the registers at the block's start. The
 * check can test that address instead, and so cover what comes after. */

/* No store is further than half of this from its address, and a block is shorter than the rest. */
enum { STORE_REACH = 256 << 10, STORE_ADDRESSES = 4 };

struct stores {
    size_t count;
    struct address addresses[STORE_ADDRESSES];
    int8_t origins[REGISTERS]; /* the register whose first value each has, or NO_REGISTER */
};

void stores_begin(struct stores *stores);

/* Takes a block's instructions in order, and no more than a hundred of them. */
void stores_follow(struct stores *stores, const struct instruction *instruction);

/* Adds the address of a store that is to be followed next. False if it cannot be told. */
bool stores_add(struct stores *stores, const struct instruction *store);
