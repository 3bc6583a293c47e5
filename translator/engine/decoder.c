#include "decoder.h"

#include <asm/prctl.h>

static ZydisDecoder decoder;
static bool can_write_fs;

void decoder_set_up(bool has_fsgsbase) {
    can_write_fs = has_fsgsbase;
}

uint64_t program_fs_base(void) {
    uint64_t base = 0;
    if (can_write_fs)
        __asm__ volatile("rdfsbase %0" : "=r"(base));
    else
        KERNEL(arch_prctl, ARCH_GET_FS, &base);
    return base;
}

uint64_t decoder_begin(struct thread *thread) {
    uint64_t program_fs = program_fs_base();
    decoder_end((uint64_t)thread);
    if (!decoder.stack_width)
        ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
    return program_fs;
}

void decoder_end(uint64_t program_fs) {
    if (can_write_fs)
        __asm__ volatile("wrfsbase %0" : : "r"(program_fs) : "memory");
    else
        KERNEL(arch_prctl, ARCH_SET_FS, program_fs);
}

ZyanStatus zydis_decode(const uint8_t *bytes, size_t available, ZydisDecodedInstruction *decoded,
                        ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT]) {
    ZydisDecoderContext context;
    ZyanStatus status =
        ZydisDecoderDecodeInstruction(&decoder, &context, bytes, available, decoded);
    if (!ZYAN_SUCCESS(status))
        return status;
    return ZydisDecoderDecodeOperands(&decoder, &context, decoded, operands,
                                      decoded->operand_count);
}
