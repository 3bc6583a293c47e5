#include "symbols/assembly.h"

#include <pthread.h>
#include <stdio.h>

#if defined(__x86_64__) && defined(TALLYHO_ZYDIS_FILE)

#include <Zydis/Zydis.h>

/* clang-format off */
#define EACH(DO) \
    DO(ZydisDecoderInit) DO(ZydisDecoderDecodeFull) DO(ZydisFormatterInit) \
    DO(ZydisFormatterSetProperty) DO(ZydisFormatterFormatInstruction)
/* clang-format on */

static struct { EACH(LIBRARY_MEMBER) } zydis;

static ZydisFormatter formatter;
static bool is_loaded;

/* Numbers are in lower case and unpadded, as the addresses beside them are. */
static void load(void) {
    static const ZydisFormatterProperty off[] = {
        ZYDIS_FORMATTER_PROP_HEX_UPPERCASE, ZYDIS_FORMATTER_PROP_ADDR_PADDING_ABSOLUTE,
        ZYDIS_FORMATTER_PROP_DISP_PADDING, ZYDIS_FORMATTER_PROP_IMM_PADDING};
    is_loaded =
        !th_library_load(TALLYHO_ZYDIS_FILE, TALLYHO_ZYDIS_PACKAGE, EACH(LIBRARY_NAME), &zydis) &&
        ZYAN_SUCCESS(zydis.ZydisFormatterInit(&formatter, ZYDIS_FORMATTER_STYLE_INTEL));
    for (size_t i = 0; is_loaded && i < LENGTH(off); i++)
        zydis.ZydisFormatterSetProperty(&formatter, off[i], 0);
}

static size_t decode(int machine, const uint8_t *code, size_t length, uint64_t address, char *text,
                     size_t size) {
    bool is_64 = machine == EM_X86_64;
    ZydisDecoder decoder;
    ZydisDecodedInstruction instruction;
    ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
    char whole[256];
    if ((!is_64 && machine != EM_386) ||
        ZYAN_FAILED(zydis.ZydisDecoderInit(
            &decoder, is_64 ? ZYDIS_MACHINE_MODE_LONG_64 : ZYDIS_MACHINE_MODE_LONG_COMPAT_32,
            is_64 ? ZYDIS_STACK_WIDTH_64 : ZYDIS_STACK_WIDTH_32)) ||
        ZYAN_FAILED(zydis.ZydisDecoderDecodeFull(&decoder, code, length, &instruction, operands)) ||
        ZYAN_FAILED(zydis.ZydisFormatterFormatInstruction(&formatter, &instruction, operands,
                                                          instruction.operand_count_visible, whole,
                                                          sizeof whole, address, NULL)))
        return 0;
    snprintf(text, size, "%s", whole);
    return instruction.length;
}

#elif defined(__aarch64__) && defined(TALLYHO_CAPSTONE_FILE)

#include <capstone/capstone.h>
#include <string.h>

#define EACH(DO) DO(cs_open) DO(cs_disasm) DO(cs_free) DO(cs_close)

static struct { EACH(LIBRARY_MEMBER) } capstone;

static bool is_loaded;

static void load(void) {
    is_loaded = !th_library_load(TALLYHO_CAPSTONE_FILE, TALLYHO_CAPSTONE_PACKAGE,
                                 EACH(LIBRARY_NAME), &capstone);
}

/* An instruction that is newer than Capstone is shown as a number, so that a listing can go on. */
static size_t decode(int machine, const uint8_t *code, size_t length, uint64_t address, char *text,
                     size_t size) {
    uint32_t word;
    csh handle;
    if (machine != EM_AARCH64 || length < sizeof word ||
        capstone.cs_open(CS_ARCH_ARM64, CS_MODE_ARM, &handle) != CS_ERR_OK)
        return 0;
    cs_insn *found;
    if (capstone.cs_disasm(handle, code, sizeof word, address, 1, &found)) {
        snprintf(text, size, "%s%s%s", found->mnemonic, *found->op_str ? " " : "", found->op_str);
        capstone.cs_free(found, 1);
    } else {
        memcpy(&word, code, sizeof word);
        snprintf(text, size, ".inst 0x%08x", word);
    }
    capstone.cs_close(&handle);
    return sizeof word;
}

#else
#define NO_DISASSEMBLER
#endif

size_t th_assembly_write(const struct th_image *image, uint64_t address, char *text, size_t size) {
#ifdef NO_DISASSEMBLER
    (void)image, (void)address, (void)text, (void)size;
    return 0;
#else
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load);
    uint8_t code[16];
    size_t length = th_image_read_code(image, address, code, sizeof code);
    return is_loaded ? decode(image->header.e_machine, code, length, address, text, size) : 0;
#endif
}
