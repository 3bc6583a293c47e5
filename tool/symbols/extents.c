/* libdw steps through the entries, but does not decode their addresses. The format is in the Linux
 * Standard Base, under "Exception Frames". */
#include "symbols/extents.h"

#include <stdlib.h>
#include <string.h>

struct th_extents {
    size_t count;
    struct th_extent items[];
};

enum { SMALLEST_ENTRY_BYTES = 12, FORMAT_BITS = 0x0f, BASE_BITS = 0x70 };

struct frames {
    const unsigned char *ident;
    Elf_Data *data;
    uint64_t address;
};

/* 0 for the formats of varying width, which no compiler uses for addresses. */
static size_t width_of(const struct frames *frames, uint8_t encoding) {
    switch (encoding & FORMAT_BITS & ~DW_EH_PE_signed) {
    case DW_EH_PE_absptr:
        return frames->ident[EI_CLASS] == ELFCLASS32 ? 4 : 8;
    case DW_EH_PE_udata2:
        return 2;
    case DW_EH_PE_udata4:
        return 4;
    case DW_EH_PE_udata8:
        return 8;
    default:
        return 0;
    }
}

/* How the entries that share the common entry at `offset` encode their addresses. */
static uint8_t encoding_at(const struct frames *frames, Dwarf_Off offset) {
    Dwarf_CFI_Entry entry;
    if (th_dw.dwarf_next_cfi(frames->ident, frames->data, true, offset, &offset, &entry) ||
        !dwarf_cfi_cie_p(&entry))
        return DW_EH_PE_omit;
    const uint8_t *data = entry.cie.augmentation_data;
    size_t at = 0;
    for (const char *letter = entry.cie.augmentation;
         *letter && at < entry.cie.augmentation_data_size; letter++) {
        if (*letter == 'R')
            return data[at];
        if (*letter == 'P')
            at += 1 + width_of(frames, data[at]);
        else if (*letter == 'L')
            at++;
    }
    return DW_EH_PE_absptr;
}

static uint64_t read_number(const uint8_t *bytes, size_t width, bool is_signed) {
    uint64_t number = 0, sign = UINT64_C(1) << (8 * width - 1);
    memcpy(&number, bytes, width);
    return is_signed ? (number ^ sign) - sign : number;
}

static bool decode(const struct frames *frames, const Dwarf_FDE *entry, uint8_t encoding,
                   struct th_extent *extent) {
    size_t width = width_of(frames, encoding);
    int base = encoding & BASE_BITS;
    if (width == 0 || entry->end - entry->start < (ptrdiff_t)(2 * width) ||
        (base != DW_EH_PE_absptr && base != DW_EH_PE_pcrel))
        return false;
    extent->start = read_number(entry->start, width, encoding & DW_EH_PE_signed);
    if (base == DW_EH_PE_pcrel)
        extent->start += frames->address + (entry->start - (const uint8_t *)frames->data->d_buf);
    extent->end = extent->start + read_number(entry->start + width, width, false);
    return extent->start != 0 && extent->start < extent->end;
}

static void collect(const struct frames *frames, struct th_extents *extents, size_t room) {
    Dwarf_CFI_Entry entry;
    Dwarf_Off offset = 0, common = (Dwarf_Off)-1;
    uint8_t encoding = DW_EH_PE_omit;
    while (extents->count < room &&
           th_dw.dwarf_next_cfi(frames->ident, frames->data, true, offset, &offset, &entry) == 0) {
        if (dwarf_cfi_cie_p(&entry))
            continue;
        if (entry.fde.CIE_pointer != common)
            encoding = encoding_at(frames, common = entry.fde.CIE_pointer);
        extents->count += decode(frames, &entry.fde, encoding, &extents->items[extents->count]);
    }
}

static int by_end(const void *left, const void *right) {
    const struct th_extent *a = left, *b = right;
    return (a->end > b->end) - (a->end < b->end);
}

struct th_extents *th_extents_read(Elf *elf) {
    struct th_section section;
    struct frames frames = {.ident = (const unsigned char *)th_dw.elf_getident(elf, NULL)};
    if (th_section_named(elf, ".eh_frame", &section)) {
        frames.data = th_dw.elf_getdata(section.handle, NULL);
        frames.address = section.header.sh_addr;
    }
    size_t room = frames.data ? frames.data->d_size / SMALLEST_ENTRY_BYTES : 0;
    struct th_extents *extents = calloc(1, sizeof *extents + room * sizeof *extents->items);
    if (extents && room) {
        collect(&frames, extents, room);
        qsort(extents->items, extents->count, sizeof *extents->items, by_end);
    }
    return extents;
}

const struct th_extent *th_extents_from(const struct th_extents *extents, uint64_t address) {
    size_t low = 0, high = extents->count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (extents->items[middle].end <= address)
            low = middle + 1;
        else
            high = middle;
    }
    return low < extents->count ? &extents->items[low] : NULL;
}
