/* What an instruction counts for, and which memory it touches, from Zydis's operands. No other
 * header has Zydis's types. */
#pragma once

#include "models/event_buffer.h"
#include "x86/decode.h"

#include <Zydis/Zydis.h>

/* In decode.c. Call it between decoder_begin() and decoder_end(). */
ZyanStatus zydis_decode(const uint8_t *bytes, size_t available, ZydisDecodedInstruction *decoded,
                        ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT]);

/* A bit for each general register that it names, or names a part of. In decode.c, as is the next.
 */
unsigned registers_in(const ZydisDecodedOperand *operand);

/* Whether its first operand is a register that it overwrites whole, with no chance of a fault. */
bool overwrites_register(const ZydisDecodedInstruction *decoded,
                         const ZydisDecodedOperand *operands);

/* --- Forms ------------------------------------------------------------------------------------ */

/* Fills in the instruction at `pc`, if its form is known. `source` has 16 bytes from there. */
bool form_recall(struct instruction *instruction, const uint8_t *source, uint64_t pc);

void form_remember(const struct instruction *instruction, const ZydisDecodedInstruction *decoded,
                   const ZydisDecodedOperand *operands);

/* --- Weights ---------------------------------------------------------------------------------- */

/* Fills in the weights and the amount, and whether it is irregular. The kind must be set. */
void weigh(struct instruction *instruction, const ZydisDecodedInstruction *decoded,
           const ZydisDecodedOperand *operands);

/* Changes them to what Callgrind counts. In valgrind.c. */
void weigh_as_callgrind(struct instruction *instruction, const ZydisDecodedInstruction *decoded,
                        const ZydisDecodedOperand *operands);

/* Whether it is a string instruction with a rep prefix. */
bool is_repeated(const ZydisDecodedInstruction *decoded);

/* --- Operations ------------------------------------------------------------------------------- */

/* Its place in an instruction mix. Arithmetic on an operand in memory is arithmetic. */
enum tr_operation operation_of(const ZydisDecodedInstruction *decoded,
                               const ZydisDecodedOperand *operands);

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

enum use use_of(const ZydisDecodedOperand *operand);

struct address address_of(const struct instruction *instruction, ZydisMnemonic mnemonic,
                          const ZydisDecodedOperand *operand);

/* Finds none for an irregular instruction. Call it between decoder_begin() and decoder_end(). */
void accesses_find(struct accesses *accesses, const struct instruction *instruction);

/* Whether it is clflush or its kin. */
bool evicts_line(const struct instruction *instruction);

/* What a push or a pop of a whole register adds to rsp, or 0 for any other instruction. */
static inline int32_t push_step(const struct instruction *instruction) {
    enum { PUSH = 0x50, POP = 0x58 };
    const uint8_t *bytes = instruction->bytes;
    if (instruction->length != 1 + (bytes[0] == (0x40 | REX_B)) || bytes[0] == POP + RSP)
        return 0;
    return (instruction->opcode & ~7) == PUSH ? -8 : (instruction->opcode & ~7) == POP ? 8 : 0;
}
