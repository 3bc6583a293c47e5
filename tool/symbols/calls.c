#include "symbols/calls.h"

/* The length of `call *operand`, by its ModRM and SIB bytes; or 0 for another instruction. */
static size_t indirect_call_length(const uint8_t *code) {
    unsigned mode = code[1] >> 6, base = code[1] & 7;
    if (code[0] != 0xff || (code[1] >> 3 & 7) != 2)
        return 0;
    bool has_sib = mode != 3 && base == 4;
    bool is_absolute = mode == 0 && (has_sib ? code[2] & 7 : base) == 5;
    return 2 + has_sib + (mode == 1 ? 1 : mode == 2 || is_absolute ? 4 : 0);
}

static enum th_call x86_call_before(const struct th_image *image, uint64_t address,
                                    uint64_t *target) {
    enum { LONGEST = 7, DIRECT_BYTES = 5, DIRECT = 0xe8 };
    uint8_t code[LONGEST + 1] = {0};
    if (th_image_read_code(image, address - LONGEST, code, LONGEST) != LONGEST)
        return CALL_NONE;
    *target = address + (int32_t)th_image_code_word(image, address - 4);
    if (code[LONGEST - DIRECT_BYTES] == DIRECT && th_image_has_code(image, *target))
        return CALL_DIRECT;
    for (size_t length = 2; length <= LONGEST; length++)
        if (indirect_call_length(code + LONGEST - length) == length)
            return CALL_INDIRECT;
    return CALL_NONE;
}

static enum th_call arm64_call_before(const struct th_image *image, uint64_t address,
                                      uint64_t *target) {
    const uint32_t bl = 0x94000000, bl_mask = 0xfc000000;
    const uint32_t blr = 0xd63f0000, blr_mask = 0xfefff000; /* and those that authenticate */
    uint32_t word = address % 4 ? 0 : th_image_code_word(image, address - 4);
    uint64_t sign = 1 << 25;
    *target = address - 4 + 4 * (((word & ~bl_mask) ^ sign) - sign);
    return (word & bl_mask) == bl     ? CALL_DIRECT
           : (word & blr_mask) == blr ? CALL_INDIRECT
                                      : CALL_NONE;
}

enum th_call th_call_before(const struct th_image *image, uint64_t address, uint64_t *target) {
    return image->header.e_machine == EM_AARCH64 ? arm64_call_before(image, address, target)
                                                 : x86_call_before(image, address, target);
}

/*     mov x8, #SYS_rt_sigreturn
 *     svc #0
 */
bool th_is_signal_return(const struct th_image *image, uint64_t address) {
    const uint32_t mov = 0xd2801168, svc = 0xd4000001;
    if (image->header.e_machine != EM_AARCH64)
        return false;
    uint64_t start = th_image_code_word(image, address) == svc ? address - 4 : address;
    return th_image_code_word(image, start) == mov && th_image_code_word(image, start + 4) == svc;
}
