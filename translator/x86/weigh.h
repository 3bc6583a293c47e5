/* The definitions of the events: what one instruction counts for. */
#pragma once

#include "x86/decode.h"

/* Whether the operand is memory that the instruction loads or stores. */
bool is_accessed(const ZydisDecodedInstruction *decoded, const ZydisDecodedOperand *operand);

/* Fills in the weights and the amount, and whether it is irregular. The kind must be set. */
void weigh(struct instruction *instruction, const ZydisDecodedInstruction *decoded,
           const ZydisDecodedOperand *operands);
