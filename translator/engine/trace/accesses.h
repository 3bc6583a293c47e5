/* The memory that an instruction touches. Only code that is traced needs this much. */
#pragma once

#include "instruction.h"
#include "trace/entries.h"

struct address {
    int8_t base, index; /* or NO_REGISTER */
    uint8_t scale;
    bool uses_fs, is_short;
    int64_t displacement;
};

struct access {
    struct address address;
    enum entry_kind kind; /* ENTRY_ACCESS, ENTRY_EVICT, ENTRY_MASKED or ENTRY_GATHER */
    enum use use;
    unsigned bytes; /* of a lane, if it has them */
    struct lanes lanes;
    uint8_t index_vector; /* of a gather */
};

struct accesses {
    size_t count;
    struct access each[3]; /* loads before stores */
    /* An indirect branch takes its target from this register, or else from its first access. */
    int8_t target_register;
};

/* Call it between decoder_begin() and decoder_end(). */
void accesses_find(struct accesses *accesses, const struct instruction *instruction);
