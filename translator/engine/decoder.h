/* Running Zydis inside the program. */
#pragma once

#include "thread.h"

#include <Zydis/Zydis.h>

uint64_t program_fs_base(void);

/* Zydis reads a stack guard through fs, which is the program's and may point nowhere. */
uint64_t decoder_begin(struct thread *thread);
void decoder_end(uint64_t program_fs);

/* Says whether the kernel lets us change fs without a system call. */
void decoder_set_up(bool has_fsgsbase);

/* Call it between decoder_begin() and decoder_end(). */
ZyanStatus zydis_decode(const uint8_t *bytes, size_t available, ZydisDecodedInstruction *decoded,
                        ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT]);
