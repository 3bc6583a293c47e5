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

/* Zydis 4 knows none of tdpfp16ps, tcmmimfp16ps and tcmmrlfp16ps. They have the operands and the
 * flops of tdpbf16ps, so it is shown that. */
static const uint8_t *with_known_opcode(const uint8_t *bytes, size_t available, uint8_t *copy) {
    enum { VEX = 0xc4, MAP_0F38 = 2, PREFIX_BITS = 3, NO_PREFIX = 0, P66 = 1, PF3 = 2, PF2 = 3 };
    if (available < 5 || bytes[0] != VEX || (bytes[1] & 0x1f) != MAP_0F38)
        return bytes;
    unsigned prefix = bytes[2] & PREFIX_BITS;
    if (!(bytes[3] == 0x5c && prefix == PF2) &&
        !(bytes[3] == 0x6c && (prefix == NO_PREFIX || prefix == P66)))
        return bytes;
    memcpy(copy, bytes, available);
    copy[2] = (uint8_t)((bytes[2] & ~PREFIX_BITS) | PF3);
    copy[3] = 0x5c;
    return copy;
}

ZyanStatus zydis_decode(const uint8_t *bytes, size_t available, ZydisDecodedInstruction *decoded,
                        ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT]) {
    ZydisDecoderContext context;
    uint8_t copy[ZYDIS_MAX_INSTRUCTION_LENGTH];
    available = MIN(available, sizeof copy);
    bytes = with_known_opcode(bytes, available, copy);
    ZyanStatus status =
        ZydisDecoderDecodeInstruction(&decoder, &context, bytes, available, decoded);
    if (!ZYAN_SUCCESS(status))
        return status;
    return ZydisDecoderDecodeOperands(&decoder, &context, decoded, operands,
                                      decoded->operand_count);
}
