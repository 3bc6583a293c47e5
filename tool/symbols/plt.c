/* Linkers order and lay out stubs in many ways, so a stub is known by the slot that its code reads,
 * and the slot by its relocation. */
#include "symbols/plt.h"

#include <string.h>

enum { USUAL_STUB_BYTES = 16 };

/*     [endbr64]
 *     [mov $index, %r11d]    mold
 *     [bnd] jmp *slot(%rip)
 */
static bool decode_x86_64(const struct th_image *image, const GElf_Shdr *section, uint64_t address,
                          struct th_stub *stub) {
    uint8_t code[USUAL_STUB_BYTES + 4] = {0};
    th_image_read_code(image, section->sh_addr, code, USUAL_STUB_BYTES);
    /* Stubs that are only a jump and its padding take half the room. */
    bool is_short = memcmp(code, "\xff\x25", 2) == 0 &&
                    (section->sh_size == 8 || memcmp(code + 8, "\xff\x25", 2) == 0);
    uint64_t size = is_short ? USUAL_STUB_BYTES / 2 : USUAL_STUB_BYTES;
    stub->start = address - (address - section->sh_addr) % size;
    stub->end = stub->start + size;
    if (th_image_read_code(image, stub->start, code, size) != size)
        return false;
    size_t at = memcmp(code, "\xf3\x0f\x1e\xfa", 4) == 0 ? 4 : 0;
    at += memcmp(code + at, "\x41\xbb", 2) == 0 ? 6 : 0;
    stub->jump = stub->start + at;
    at += code[at] == 0xf2;
    int32_t distance;
    memcpy(&distance, code + at + 2, sizeof distance);
    stub->slot = stub->start + at + 6 + distance;
    return memcmp(code + at, "\xff\x25", 2) == 0;
}

/*     [bti c]
 *     adrp x16, slot
 *     ldr  x17, [x16, :lo12:slot]
 *     add  x16, x16, :lo12:slot
 *     [autia1716]
 *     br   x17
 */
static bool decode_arm64(const struct th_image *image, uint64_t address, struct th_stub *stub) {
    const uint32_t bti = 0xd503245f, br_x17 = 0xd61f0220, push_x16_x30 = 0xa9bf7bf0;
    const uint32_t adrp_x16 = 0x90000010, adrp_mask = 0x9f00001f;
    const uint32_t ldr_x17 = 0xf9400211, ldr_mask = 0xffc003ff;
    uint64_t at = (address & ~UINT64_C(3)) + (th_image_code_word(image, address) == bti ? 4 : 0);
    for (int back = 0; back < 4 && (th_image_code_word(image, at) & adrp_mask) != adrp_x16; back++)
        at -= 4;
    uint32_t before = th_image_code_word(image, at - 4), adrp = th_image_code_word(image, at),
             ldr = th_image_code_word(image, at + 4);
    stub->start = before == bti ? at - 4 : at;
    stub->jump = th_image_code_word(image, at + 12) == br_x17 ? at + 12 : at + 16;
    stub->end = stub->jump + 4;
    uint64_t pages = (adrp >> 5 & 0x7ffff) << 2 | (adrp >> 29 & 3), sign = 1 << 20;
    stub->slot = ((at >> 12) + (pages ^ sign) - sign) * 4096 + (ldr >> 10 & 0xfff) * 8;
    return (adrp & adrp_mask) == adrp_x16 && (ldr & ldr_mask) == ldr_x17 &&
           before != push_x16_x30 && address < stub->end;
}

bool th_stub_at(const struct th_image *image, uint64_t address, struct th_stub *stub) {
    for (struct th_section section = {0}; th_section_next(image->file.elf, &section);) {
        if (address - section.header.sh_addr >= section.header.sh_size ||
            (strncmp(section.name, ".plt", 4) && strcmp(section.name, ".iplt")))
            continue;
        if (image->header.e_machine == EM_X86_64)
            return decode_x86_64(image, &section.header, address, stub);
        return image->header.e_machine == EM_AARCH64 && decode_arm64(image, address, stub);
    }
    return false;
}

/* The table for stubs is far shorter than the general one, so the caller asks for that first. */
static bool find_relocation(Elf *elf, uint64_t slot, bool is_for_stubs, GElf_Rela *relocation,
                            Elf_Scn **symbols) {
    for (struct th_section section = {0}; th_section_next(elf, &section);) {
        if (section.header.sh_type != SHT_RELA || !(section.header.sh_flags & SHF_ALLOC) ||
            (strcmp(section.name, ".rela.plt") == 0) != is_for_stubs)
            continue;
        *symbols = th_dw.elf_getscn(elf, section.header.sh_link);
        Elf_Data *data = th_dw.elf_getdata(section.handle, NULL);
        for (int i = 0; th_dw.gelf_getrela(data, i, relocation); i++)
            if (relocation->r_offset == slot)
                return true;
    }
    return false;
}

const char *th_stub_target(const struct th_image *image, const struct th_stub *stub,
                           uint64_t *resolver) {
    Elf *elf = image->file.elf;
    Elf_Scn *symbols;
    GElf_Rela relocation;
    if (!find_relocation(elf, stub->slot, true, &relocation, &symbols) &&
        !find_relocation(elf, stub->slot, false, &relocation, &symbols))
        return NULL;
    int index = (int)GELF_R_SYM(relocation.r_info);
    if (index == STN_UNDEF) {
        *resolver = relocation.r_addend;
        return NULL;
    }
    GElf_Shdr header;
    GElf_Sym symbol;
    if (!th_dw.gelf_getshdr(symbols, &header) ||
        !th_dw.gelf_getsym(th_dw.elf_getdata(symbols, NULL), index, &symbol))
        return NULL;
    return th_dw.elf_strptr(elf, header.sh_link, symbol.st_name);
}
