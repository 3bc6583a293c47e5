/* The definitions of the events: what one instruction counts for. */
#pragma once

#include "instruction.h"

#include <Zydis/Zydis.h>

/* Fills in the weights and the amount. The kind must be set. */
void weigh(struct instruction *instruction, const ZydisDecodedInstruction *decoded,
           const ZydisDecodedOperand *operands);
