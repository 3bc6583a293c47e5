#include "symbols/lookup.h"

#include "base/rows.h"
#include "symbols/debug.h"
#include "symbols/go.h"

#include <stdlib.h>
#include <string.h>

/* ---- Stubs ----
 * Linkers order and lay out stubs in many ways, so a stub is known by the slot that its code reads,
 * and the slot by its relocation. */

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
    const GElf_Shdr *section = th_image_stub_section(image, address);
    if (!section)
        return false;
    if (image->header.e_machine == EM_X86_64)
        return decode_x86_64(image, section, address, stub);
    return image->header.e_machine == EM_AARCH64 && decode_arm64(image, address, stub);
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

/* The name of the stub's target, in the file. Without one, this gives NULL, and sets `resolver` if
 * a function of the image picks the target. */
static const char *stub_target(const struct th_image *image, const struct th_stub *stub,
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

/* ---- Extents ----
 * Where functions start and end according to .eh_frame, which stripping leaves alone.
 *
 * libdw steps through the entries, but does not decode their addresses. The format is in the Linux
 * Standard Base, under "Exception Frames". */

struct th_extent {
    uint64_t start, end;
};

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
    return th_compare(a->end, b->end);
}

/* NULL without memory; free() it */
static struct th_extents *extents_read(Elf *elf) {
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

/* The first function that ends above the address, which may also start above it; or NULL. */
static const struct th_extent *extents_from(const struct th_extents *extents, uint64_t address) {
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

/* ---- Symbols ---- */

struct th_symtab_entry {
    uint64_t start, end;
    const char *name;       /* in the file, so mangled */
    const char *plain_name; /* for the caller to keep the demangled one in */
    uint32_t outer;         /* 1 + the index of an entry that reaches past this one's start, or 0 */
    uint8_t type, binding;
    bool is_label; /* it has no size, and `end` is that of its section or the next symbol */
};

struct th_symtab {
    struct th_symtab_entry *entries;
    size_t count;
};

/* Arm's $x and $d mark code and data, and .L starts the assembler's own labels. */
static bool is_real_name(const char *name) {
    return name && *name && strncmp(name, ".L", 2) &&
           !(name[0] == '$' && name[1] && (name[2] == '\0' || name[2] == '.'));
}

/* Stripping leaves gaps among dynamic symbols, so only a full table can have labels, which reach to
 * the next symbol. Among data they are just the linker's marks, such as _edata. */
static bool describe(Elf *elf, const GElf_Shdr *table, const GElf_Sym *symbol,
                     struct th_symtab_entry *entry) {
    uint8_t type = GELF_ST_TYPE(symbol->st_info);
    GElf_Shdr section;
    if ((type != STT_FUNC && type != STT_OBJECT && type != STT_GNU_IFUNC && type != STT_NOTYPE) ||
        symbol->st_shndx == SHN_UNDEF || symbol->st_shndx >= SHN_LORESERVE ||
        !th_dw.gelf_getshdr(th_dw.elf_getscn(elf, symbol->st_shndx), &section) ||
        !(section.sh_flags & SHF_ALLOC))
        return false;
    bool is_label = symbol->st_size == 0;
    if (is_label && (table->sh_type == SHT_DYNSYM || !(section.sh_flags & SHF_EXECINSTR) ||
                     symbol->st_value < section.sh_addr))
        return false;
    *entry = (struct th_symtab_entry){
        .start = symbol->st_value,
        .end = is_label ? section.sh_addr + section.sh_size : symbol->st_value + symbol->st_size,
        .name = th_dw.elf_strptr(elf, table->sh_link, symbol->st_name),
        .type = type,
        .binding = GELF_ST_BIND(symbol->st_info),
        .is_label = is_label};
    return entry->start < entry->end && is_real_name(entry->name);
}

static bool add_section(struct th_symtab *table, Elf *elf, const struct th_section *section) {
    Elf_Data *data = th_dw.elf_getdata(section->handle, NULL);
    size_t most = data ? data->d_size / sizeof(Elf32_Sym) : 0;
    if (most == 0)
        return true;
    struct th_symtab_entry *entries =
        reallocarray(table->entries, table->count + most, sizeof *entries);
    if (!entries)
        return false;
    table->entries = entries;
    GElf_Sym symbol;
    for (int i = 0; th_dw.gelf_getsym(data, i, &symbol); i++)
        table->count += describe(elf, &section->header, &symbol, &entries[table->count]);
    return true;
}

static bool add_tables(struct th_symtab *table, Elf *elf, GElf_Word type) {
    for (struct th_section section = {0}; th_section_next(elf, &section);)
        if (section.header.sh_type == type && !add_section(table, elf, &section))
            return false;
    return true;
}

static uint64_t count_globals(Elf *elf, const char *name) {
    struct th_section section;
    if (!th_section_named(elf, name, &section) || section.header.sh_entsize == 0)
        return 0;
    uint64_t count = section.header.sh_size / section.header.sh_entsize;
    return count - MIN(count, section.header.sh_info);
}

/* Unless it was partly stripped, the full table repeats the dynamic one, which may be long. */
static bool needs_dynamic_table(Elf *elf) {
    return count_globals(elf, ".symtab") < count_globals(elf, ".dynsym");
}

/* The longer comes first, so that what is inside another follows it. Labels come last. */
static int by_address(const void *left, const void *right) {
    const struct th_symtab_entry *a = left, *b = right;
    if (a->start != b->start)
        return th_compare(a->start, b->start);
    return a->is_label != b->is_label ? th_compare(a->is_label, b->is_label)
                                      : th_compare(b->end, a->end);
}

/* Of two names for one thing, prefers the one that a programmer would call: malloc to
 * __libc_malloc. */
static bool is_better_name(const struct th_symtab_entry *a, const struct th_symtab_entry *b) {
    const int order[] = {
        th_compare(a->binding == STB_LOCAL, b->binding == STB_LOCAL),
        th_compare(a->type == STT_NOTYPE, b->type == STT_NOTYPE),
        th_compare(strspn(a->name, "_"), strspn(b->name, "_")),
        th_compare(strcspn(a->name, "@"), strcspn(b->name, "@")),
        th_compare(a->binding == STB_WEAK, b->binding == STB_WEAK),
    };
    for (size_t i = 0; i < LENGTH(order); i++)
        if (order[i])
            return order[i] < 0;
    return strcmp(a->name, b->name) < 0;
}

/* 1 + the index of the innermost entry that covers the address, starting from `last` of the same
 * form; or 0. */
static uint32_t covering(const struct th_symtab_entry *entries, size_t last, uint64_t address) {
    while (last && entries[last - 1].end <= address)
        last = entries[last - 1].outer;
    return (uint32_t)last;
}

/* Merges aliases, ends each label at the next symbol, and drops the labels inside functions. */
static void tidy(struct th_symtab *table) {
    struct th_symtab_entry *entries = table->entries;
    size_t kept = 0;
    for (size_t i = 0; i < table->count; i++) {
        struct th_symtab_entry entry = entries[i], *last = kept ? &entries[kept - 1] : NULL;
        if (last && by_address(last, &entry) == 0) {
            entry.outer = last->outer;
            if (is_better_name(&entry, last))
                *last = entry;
            continue;
        }
        if (last && last->is_label)
            last->end = MIN(last->end, entry.start);
        entry.outer = covering(entries, kept, entry.start);
        if (!entry.is_label || !entry.outer)
            entries[kept++] = entry;
    }
    table->count = kept;
}

static void symtab_free(struct th_symtab *table);

/* NULL without memory */
static struct th_symtab *symtab_read(struct th_image *image) {
    struct th_symtab *table = calloc(1, sizeof *table);
    if (!table || !add_tables(table, image->file.elf, SHT_SYMTAB) ||
        !add_tables(table, th_debug_file(image), SHT_SYMTAB) ||
        (needs_dynamic_table(image->file.elf) && !add_tables(table, image->file.elf, SHT_DYNSYM))) {
        symtab_free(table);
        return NULL;
    }
    if (table->count)
        qsort(table->entries, table->count, sizeof *table->entries, by_address);
    tidy(table);
    return table;
}

static void symtab_free(struct th_symtab *table) {
    if (table)
        free(table->entries);
    free(table);
}

/* How many symbols start at or below the address. */
static size_t symtab_rank(const struct th_symtab *table, uint64_t address) {
    size_t low = 0, high = table->count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (table->entries[middle].start <= address)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

/* `end`, or else where the next symbol starts, if that is sooner. */
static uint64_t symtab_limit(const struct th_symtab *table, uint64_t address, uint64_t end) {
    size_t next = symtab_rank(table, address);
    return next < table->count ? MIN(end, table->entries[next].start) : end;
}

/* The innermost symbol that covers the address, or NULL. */
static struct th_symtab_entry *symtab_find(const struct th_symtab *table, uint64_t address) {
    uint32_t found = covering(table->entries, symtab_rank(table, address), address);
    return found ? &table->entries[found - 1] : NULL;
}

/* ---- Looking up ---- */

static const struct th_extent *extent_from(struct th_lookup *lookup, const struct th_image *image,
                                           uint64_t address) {
    if (!lookup->extents)
        lookup->extents = extents_read(image->file.elf);
    return lookup->extents ? extents_from(lookup->extents, address) : NULL;
}

/* What follows a label may be another function whose symbol was stripped. */
static uint64_t end_of(struct th_lookup *lookup, const struct th_image *image,
                       const struct th_symtab_entry *entry) {
    const struct th_extent *next =
        entry->is_label ? extent_from(lookup, image, entry->start) : NULL;
    if (!next)
        return entry->end;
    return MIN(entry->end, next->start <= entry->start ? next->end : next->start);
}

static const char *name_stub(const struct th_lookup *lookup, const struct th_image *image,
                             struct th_arena *names, const struct th_stub *stub) {
    uint64_t resolver = 0;
    const char *target = stub_target(image, stub, &resolver);
    const struct th_symtab_entry *entry = resolver ? symtab_find(lookup->table, resolver) : NULL;
    if (entry && entry->start == resolver)
        target = entry->name;
    if (!target || !(target = th_demangle(names, target)))
        return NULL;
    return th_format(names, "%s@plt", target);
}

static bool find_stub(struct th_lookup *lookup, const struct th_image *image,
                      struct th_arena *names, uint64_t address, struct th_symbol *symbol) {
    const struct th_range *known = th_ranges_find(&lookup->stubs, address);
    if (known) {
        *symbol =
            (struct th_symbol){known->value, known->start, .bytes = known->end - known->start};
        return true;
    }
    struct th_stub stub;
    if (!th_stub_at(image, address, &stub))
        return false;
    const char *name = name_stub(lookup, image, names, &stub);
    *symbol = (struct th_symbol){name, stub.start, .bytes = stub.end - stub.start};
    th_ranges_put(&lookup->stubs, (struct th_range){stub.start, stub.end, 0, (char *)name});
    return true;
}

void th_lookup_symbol(struct th_lookup *lookup, struct th_image *image, struct th_arena *names,
                      uint64_t address, struct th_symbol *symbol) {
    if (!lookup->table && (!th_image_is_intact(image) || !(lookup->table = symtab_read(image))))
        return;
    struct th_symtab_entry *entry = symtab_find(lookup->table, address);
    bool is_settled = entry && entry->plain_name && !entry->is_label; /* without the file */
    if (!is_settled && !th_image_is_intact(image))
        return;
    bool is_code = th_image_has_code(image, address);
    if (!is_settled && is_code && find_stub(lookup, image, names, address, symbol))
        return;
    uint64_t end = entry ? end_of(lookup, image, entry) : 0;
    if (entry && address < end) {
        if (!entry->plain_name)
            entry->plain_name = th_demangle(names, entry->name);
        *symbol = (struct th_symbol){entry->plain_name, entry->start, .bytes = end - entry->start};
    } else if (is_code && !th_go_symbol(image, names, address, symbol)) {
        const struct th_extent *extent = extent_from(lookup, image, address);
        if (extent && extent->start <= address)
            *symbol = (struct th_symbol){NULL, extent->start, .bytes = extent->end - extent->start};
    }
    /* One extent or label may cover many stubs. */
    if (symbol->bytes > 0 && (is_settled || !th_image_stub_section(image, address)))
        symbol->holds_until = symtab_limit(lookup->table, address, symbol->start + symbol->bytes);
}

void th_lookup_clear(struct th_lookup *lookup) {
    symtab_free(lookup->table);
    free(lookup->extents);
    th_ranges_clear(&lookup->stubs);
}
