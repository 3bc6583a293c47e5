#include "symbols/from_memory.h"

#include "symbols/elf_writer.h"

#include <stdlib.h>

enum { MOST_SEGMENTS = 32, LARGEST_FILE_BYTES = 1 << 30 };

/* The sections that are made. */
enum { SECTION_ALL = 1, SECTION_NAMES };

struct loaded {
    const struct th_mapped *mapped;
    uint64_t start, previous_end; /* of the mappings of the file that lead up to the area */
    uint64_t bias;
    Elf64_Ehdr header;
    Elf64_Phdr segments[MOST_SEGMENTS];
    char *file;
    size_t size;
};

/* Returns 1 at the area, if it still has the file. */
static int find_start(const struct th_area *area, void *context) {
    struct loaded *loaded = context;
    const struct th_area *wanted = &loaded->mapped->area;
    if (area->inode != wanted->inode)
        return 0;
    if (area->offset == 0 && area->start != loaded->previous_end)
        loaded->start = area->start;
    loaded->previous_end = area->end;
    return area->start <= wanted->start && wanted->start < area->end;
}

static bool copy_in(const struct loaded *loaded, uint64_t address, void *bytes, size_t size) {
    return th_memory_read(loaded->mapped->pid, address, bytes, size) == size;
}

static bool read_headers(struct loaded *loaded) {
    char *maps = th_maps_read(loaded->mapped->pid);
    bool is_mapped = maps && th_each_area(maps, find_start, loaded) == 1;
    free(maps);
    const Elf64_Ehdr *header = &loaded->header;
    return is_mapped && copy_in(loaded, loaded->start, &loaded->header, sizeof *header) &&
           memcmp(header->e_ident, ELFMAG, SELFMAG) == 0 &&
           header->e_ident[EI_CLASS] == ELFCLASS64 && header->e_phnum <= MOST_SEGMENTS &&
           copy_in(loaded, loaded->start + header->e_phoff, loaded->segments,
                   header->e_phnum * sizeof *loaded->segments);
}

static const Elf64_Phdr *next_segment(const struct loaded *loaded, const Elf64_Phdr *last,
                                      uint32_t type) {
    for (const Elf64_Phdr *at = last ? last + 1 : loaded->segments;
         at < loaded->segments + loaded->header.e_phnum; at++)
        if (at->p_type == type)
            return at;
    return NULL;
}

/* A writable segment may not be mapped yet, and only its list of dynamic entries matters. */
static bool read_segments(struct loaded *loaded) {
    const Elf64_Phdr *first = next_segment(loaded, NULL, PT_LOAD);
    for (const Elf64_Phdr *at = first; at; at = next_segment(loaded, at, PT_LOAD)) {
        if (at->p_offset > LARGEST_FILE_BYTES || at->p_filesz > LARGEST_FILE_BYTES)
            return false;
        loaded->size = MAX(loaded->size, at->p_offset + at->p_filesz);
    }
    if (!first || loaded->size < sizeof loaded->header || !(loaded->file = calloc(loaded->size, 1)))
        return false;
    loaded->bias = loaded->start - (first->p_vaddr - first->p_offset);
    for (const Elf64_Phdr *at = first; at; at = next_segment(loaded, at, PT_LOAD))
        if (!copy_in(loaded, loaded->bias + at->p_vaddr, loaded->file + at->p_offset,
                     at->p_filesz) &&
            at->p_flags & PF_X)
            return false;
    return true;
}

/* From a linked address to the end of its segment. */
static struct th_bytes bytes_at(const struct loaded *loaded, uint64_t address) {
    for (const Elf64_Phdr *at = NULL; (at = next_segment(loaded, at, PT_LOAD));)
        if (address - at->p_vaddr < at->p_filesz)
            return th_bytes_from(
                (struct th_bytes){(const uint8_t *)loaded->file + at->p_offset, at->p_filesz},
                address - at->p_vaddr);
    return (struct th_bytes){0};
}

/* The GNU C library adds the bias to these addresses in place. */
static struct th_bytes dynamic_table(const struct loaded *loaded, uint64_t wanted) {
    const Elf64_Phdr *dynamic = next_segment(loaded, NULL, PT_DYNAMIC);
    struct th_bytes entries = dynamic ? bytes_at(loaded, dynamic->p_vaddr) : (struct th_bytes){0};
    for (uint64_t tag; (tag = th_bytes_number(&entries, 8)) != DT_NULL;) {
        uint64_t address = th_bytes_number(&entries, 8);
        if (tag == wanted)
            return bytes_at(loaded, address >= loaded->bias ? address - loaded->bias : address);
    }
    return (struct th_bytes){0};
}

/* Only the hash tables tell. In GNU's, the last symbol ends the chain that starts last. */
static uint64_t count_symbols(const struct loaded *loaded) {
    struct th_bytes table = dynamic_table(loaded, DT_GNU_HASH);
    if (table.length == 0)
        return th_bytes_number_at(dynamic_table(loaded, DT_HASH), 4, 4);
    uint64_t bucket_count = th_bytes_number(&table, 4), first = th_bytes_number(&table, 4);
    uint64_t filter_words = th_bytes_number(&table, 4), last = first;
    th_bytes_take(&table, 4 + 8 * filter_words);
    for (struct th_bytes buckets = th_bytes_take(&table, 4 * bucket_count); buckets.length;) {
        uint64_t start = th_bytes_number(&buckets, 4);
        last = MAX(last, start);
    }
    for (table = th_bytes_from(table, 4 * (last - first)); table.length; last++)
        if (th_bytes_number(&table, 4) & 1)
            break;
    return last + 1;
}

/* Every linker has the header point to it by a 32-bit distance. */
static struct th_new_section frames_of(const struct loaded *loaded) {
    const Elf64_Phdr *header = next_segment(loaded, NULL, PT_GNU_EH_FRAME);
    struct th_bytes bytes = header ? bytes_at(loaded, header->p_vaddr) : (struct th_bytes){0};
    if (!header || th_bytes_number_at(bytes, 1, 1) != (DW_EH_PE_pcrel | DW_EH_PE_sdata4))
        return (struct th_new_section){.name = ""};
    uint64_t address = header->p_vaddr + 4 + (uint64_t)(int32_t)th_bytes_number_at(bytes, 4, 4);
    return (struct th_new_section){".eh_frame", bytes_at(loaded, address), {.sh_addr = address}};
}

/* The symbols' own sections are not loaded, so one stands for them all. */
static struct th_bytes symbols_of(const struct loaded *loaded) {
    struct th_bytes rest = dynamic_table(loaded, DT_SYMTAB);
    struct th_bytes symbols = th_bytes_take(&rest, count_symbols(loaded) * sizeof(Elf64_Sym));
    for (size_t at = offsetof(Elf64_Sym, st_shndx); at < symbols.length; at += sizeof(Elf64_Sym)) {
        uint64_t section = th_bytes_number_at(symbols, at, sizeof(Elf64_Section));
        if (section != SHN_UNDEF && section < SHN_LORESERVE)
            memcpy((uint8_t *)symbols.start + at, &(Elf64_Section){SECTION_ALL},
                   sizeof(Elf64_Section));
    }
    return symbols;
}

static bool make_file(const struct loaded *loaded, struct th_elf_file *file) {
    const struct th_new_section sections[] = {
        {.name = ".all", .header = {.sh_type = SHT_NOBITS, .sh_flags = SHF_ALLOC}},
        {".dynstr", dynamic_table(loaded, DT_STRTAB), {.sh_type = SHT_STRTAB}},
        {".dynsym",
         symbols_of(loaded),
         {.sh_type = SHT_DYNSYM, .sh_link = SECTION_NAMES, .sh_entsize = sizeof(Elf64_Sym)}},
        frames_of(loaded)};
    size_t size = loaded->size;
    char *bytes = malloc(size);
    if (bytes)
        memcpy(bytes, loaded->file, size);
    if (bytes && th_elf_add_sections(&bytes, &size, sections, LENGTH(sections)))
        return th_elf_adopt(file, bytes, size);
    free(bytes);
    return false;
}

bool th_elf_from_memory(const struct th_mapped *mapped, struct th_elf_file *file) {
    struct loaded loaded = {.mapped = mapped};
    bool is_made = read_headers(&loaded) && read_segments(&loaded) && make_file(&loaded, file);
    free(loaded.file);
    return is_made;
}
