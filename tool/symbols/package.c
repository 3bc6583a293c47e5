/* Before version 0.191, libdw reads a split unit only from the .dwo file that its skeleton names.
 * So a unit is unpacked into such a file, in memory, and gets a new skeleton that names that one.
 * DWARF 5 describes packages in section 7.3.5. GNU's, for DWARF 4, have the same index. */
#include "symbols/package.h"

#include "base/shortage.h"
#include "symbols/file.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

/* The index has a hash table of ids, the row of each, the section of each column, and then the
 * rows' offsets and the rows' sizes. */
struct row {
    uint64_t version, columns;
    struct th_bytes sections, offsets, sizes;
};

static bool find_row(Elf *package, uint64_t id, struct row *row) {
    struct th_bytes index = th_section_bytes(package, ".debug_cu_index");
    row->version = th_bytes_number(&index, 4);
    row->columns = (uint8_t)th_bytes_number(&index, 4);
    uint64_t rows = th_bytes_number(&index, 4), slots = th_bytes_number(&index, 4);
    struct th_bytes ids = th_bytes_take(&index, 8 * slots);
    struct th_bytes numbers = th_bytes_take(&index, 4 * slots);
    row->sections = th_bytes_take(&index, 4 * row->columns);
    while (ids.length) {
        uint64_t number = th_bytes_number(&numbers, 4);
        if (th_bytes_number(&ids, 8) == id && number > 0 && number <= rows) {
            row->offsets = th_bytes_from(index, 4 * row->columns * (number - 1));
            row->sizes = th_bytes_from(row->offsets, 4 * row->columns * rows);
            return true;
        }
    }
    return false;
}

static struct th_new_section part_of(Elf *package, struct row row, uint64_t section,
                                     const char *name) {
    struct th_new_section part = {.name = name};
    for (uint64_t i = 0; i < row.columns; i++) {
        if (th_bytes_number_at(row.sections, 4 * i, 4) != section)
            continue;
        struct th_bytes rest = th_bytes_from(th_section_bytes(package, name),
                                             th_bytes_number_at(row.offsets, 4 * i, 4));
        part.contents = th_bytes_take(&rest, th_bytes_number_at(row.sizes, 4 * i, 4));
    }
    return part;
}

/* All units share one section of strings, which may be huge. This makes one of the unit's own, with
 * new offsets into it. Returns the memory of both, for the caller to free; or NULL. */
static void *take_strings(struct th_bytes *offsets, struct th_bytes *strings, size_t header_bytes) {
    size_t size = offsets->length;
    for (size_t at = header_bytes; at + 4 <= offsets->length; at += 4)
        size += strlen(th_bytes_text_at(*strings, th_bytes_number_at(*offsets, at, 4)) ?: "") + 1;
    char *memory = offsets->length ? th_needed(malloc(size)) : NULL;
    if (!memory)
        return NULL;
    char *first = mempcpy(memory, offsets->start, offsets->length), *next = first;
    for (size_t at = header_bytes; at + 4 <= offsets->length; at += 4) {
        const char *text = th_bytes_text_at(*strings, th_bytes_number_at(*offsets, at, 4));
        memcpy(memory + at, &(uint32_t){(uint32_t)(next - first)}, 4);
        next = stpcpy(next, text ?: "") + 1;
    }
    offsets->start = (const uint8_t *)memory;
    *strings = (struct th_bytes){(const uint8_t *)first, (size_t)(next - first)};
    return memory;
}

/* Returns the descriptor of a .dwo file, or -1. */
static int unpack(Elf *package, struct row row) {
    enum { V5_OFFSETS_HEADER_BYTES = 8 };
    struct th_new_section parts[] = {
        {".debug_str.dwo", th_section_bytes(package, ".debug_str.dwo"), {0}},
        part_of(package, row, DW_SECT_STR_OFFSETS, ".debug_str_offsets.dwo"),
        part_of(package, row, DW_SECT_INFO, ".debug_info.dwo"),
        part_of(package, row, DW_SECT_ABBREV, ".debug_abbrev.dwo"),
        /* Before version 5 this number is another section's. */
        part_of(package, row, DW_SECT_RNGLISTS, ".debug_rnglists.dwo")};
    void *strings = take_strings(&parts[1].contents, &parts[0].contents,
                                 row.version == 5 ? V5_OFFSETS_HEADER_BYTES : 0);
    char *file = NULL;
    size_t size = 0;
    int descriptor = th_elf_add_sections(&file, &size, parts, LENGTH(parts) - (row.version < 5))
                         ? memfd_create("unit", MFD_CLOEXEC)
                         : -1;
    if (descriptor < 0 && file)
        th_shortage_note(errno);
    if (descriptor >= 0 && write(descriptor, file, size) != (ssize_t)size) {
        close(descriptor);
        descriptor = -1;
    }
    free(file);
    free(strings);
    return descriptor;
}

static uint64_t offset_of(Dwarf_Die *entry, unsigned name) {
    Dwarf_Attribute attribute;
    Dwarf_Word number = 0;
    if (th_dw.dwarf_attr(entry, name, &attribute))
        memcpy(&number, attribute.valp, sizeof(uint32_t)); /* dwarf_formudata() would check it */
    return number;
}

/* A DWARF 4 skeleton, which libdw also takes for a later unit. */
struct __attribute__((packed)) skeleton {
    uint32_t length;
    uint16_t version;
    uint32_t abbreviations_offset;
    uint8_t address_bytes, abbreviation;
    uint64_t id, base_address;
    uint32_t addresses_offset, ranges_offset;
    char path[32];
};

#define TWO_BYTE_LEB128(number) 0x80 | ((number)&0x7f), (number) >> 7

/* clang-format off */
static const uint8_t skeleton_abbreviation[] = {
    1, DW_TAG_compile_unit, DW_CHILDREN_no,
    TWO_BYTE_LEB128(DW_AT_GNU_dwo_id), DW_FORM_data8,
    DW_AT_low_pc, DW_FORM_addr,
    TWO_BYTE_LEB128(DW_AT_GNU_addr_base), DW_FORM_sec_offset,
    TWO_BYTE_LEB128(DW_AT_GNU_ranges_base), DW_FORM_sec_offset,
    TWO_BYTE_LEB128(DW_AT_GNU_dwo_name), DW_FORM_string,
    0, 0, 0};
/* clang-format on */

/* Lends the image's own section to the new skeleton, which saves a copy for each unit. */
static void lend_section(Elf *to, Elf *from, const char *name) {
    struct th_section section;
    struct th_bytes bytes = th_section_bytes(from, name);
    Elf_Data *data =
        th_section_named(to, name, &section) ? th_dw.elf_getdata(section.handle, NULL) : NULL;
    if (data) {
        data->d_buf = (void *)bytes.start;
        data->d_size = bytes.length;
    }
}

static bool begin_skeleton(struct th_packed_unit *unit, const struct skeleton *skeleton,
                           Elf *original) {
    const struct th_new_section sections[] = {
        {".debug_info", {(const uint8_t *)skeleton, sizeof *skeleton}, {0}},
        {".debug_abbrev", {skeleton_abbreviation, sizeof skeleton_abbreviation}, {0}},
        {.name = ".debug_addr"},
        {.name = ".debug_ranges"}};
    size_t size = 0;
    if (!th_elf_add_sections(&unit->bytes, &size, sections, LENGTH(sections)) ||
        !(unit->elf = th_dw.elf_memory(unit->bytes, size)))
        return false;
    lend_section(unit->elf, original, ".debug_addr");
    lend_section(unit->elf, original, ".debug_ranges");
    return (unit->dwarf = th_dw.dwarf_begin_elf(unit->elf, DWARF_C_READ, NULL));
}

bool th_packed_unit_open(struct th_packed_unit *unit, struct th_image *image, Dwarf_Die *skeleton,
                         Dwarf_Die *contents) {
    uint64_t id;
    uint8_t address_bytes;
    struct row row;
    if (th_dw.dwarf_cu_info(skeleton->cu, NULL, NULL, NULL, NULL, &id, &address_bytes, NULL) ||
        address_bytes != sizeof(uint64_t) || !find_row(image->package.elf, id, &row))
        return false;
    int descriptor = unpack(image->package.elf, row);
    if (descriptor < 0)
        return false;
    Dwarf_Addr base_address = 0;
    th_dw.dwarf_lowpc(skeleton, &base_address);
    struct skeleton twin = {.length = sizeof twin - sizeof twin.length,
                            .version = 4,
                            .address_bytes = address_bytes,
                            .abbreviation = 1,
                            .id = id,
                            .base_address = base_address,
                            .addresses_offset =
                                (uint32_t)(offset_of(skeleton, DW_AT_addr_base)
                                               ?: offset_of(skeleton, DW_AT_GNU_addr_base)),
                            .ranges_offset = (uint32_t)offset_of(skeleton, DW_AT_GNU_ranges_base)};
    snprintf(twin.path, sizeof twin.path, "/proc/self/fd/%d", descriptor);
    Dwarf_CU *first;
    *contents = (Dwarf_Die){0};
    if (begin_skeleton(unit, &twin, th_dw.dwarf_getelf(image->dwarf)))
        th_dw.dwarf_get_units(unit->dwarf, NULL, &first, NULL, NULL, NULL, contents);
    close(descriptor);
    return contents->addr;
}

void th_packed_unit_close(struct th_packed_unit *unit) {
    if (unit->elf) {
        th_dw.dwarf_end(unit->dwarf);
        th_dw.elf_end(unit->elf);
    }
    free(unit->bytes);
}
