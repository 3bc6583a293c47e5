/* The memory that an instruction touches. Only code that logs events needs this much. */
#pragma once

#include "decoder.h"
#include "instruction.h"
#include "trace/entries.h"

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
