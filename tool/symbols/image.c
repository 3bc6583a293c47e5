#include "symbols/image.h"

#include "base/text.h"
#include "symbols/file.h"

#include <errno.h>
#include <link.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <unistd.h>

/* ---- Without the file ----
 * What is left of a program or library whose file cannot be reached: the part that a process has
 * loaded. That has its code, its unwinding tables and the names that it exports. */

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

static bool read_headers_in_memory(struct loaded *loaded) {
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

/* Makes an ELF file of it. False if the process has gone, or its memory may not be read. */
static bool elf_from_memory(const struct th_mapped *mapped, struct th_elf_file *file) {
    struct loaded loaded = {.mapped = mapped};
    bool is_made =
        read_headers_in_memory(&loaded) && read_segments(&loaded) && make_file(&loaded, file);
    free(loaded.file);
    return is_made;
}

/* ---- Images ---- */

static void find_stub_sections(struct th_image *image) {
    for (struct th_section section = {0}; th_section_next(image->file.elf, &section);)
        if ((th_starts_with(section.name, ".plt") || strcmp(section.name, ".iplt") == 0) &&
            image->stub_section_count < LENGTH(image->stub_sections))
            image->stub_sections[image->stub_section_count++] = section.header;
}

static int read_headers(struct th_image *image) {
    Elf *elf = image->file.elf;
    size_t count;
    if (!elf || !th_dw.gelf_getehdr(elf, &image->header) || th_dw.elf_getphdrnum(elf, &count) ||
        count == 0 || (image->header.e_type != ET_EXEC && image->header.e_type != ET_DYN))
        return -ENOEXEC;
    if (!(image->segments = calloc(count, sizeof *image->segments)))
        return -ENOMEM;
    for (size_t i = 0; i < count; i++) {
        GElf_Phdr segment;
        if (th_dw.gelf_getphdr(elf, (int)i, &segment) && segment.p_type == PT_LOAD)
            image->segments[image->segment_count++] = segment;
    }
    th_elf_build_id(elf, image->build_id);
    find_stub_sections(image);
    return 0;
}

static int finish_opening(int error, struct th_image **image) {
    if (!error)
        error = read_headers(*image);
    if (error) {
        th_image_close(*image);
        *image = NULL;
    }
    return error;
}

static bool begin(const char *root, const char *path, struct th_image **image) {
    if ((*image = malloc(sizeof **image)))
        **image = (struct th_image){.root = root, .path = path};
    return *image;
}

static bool begin_mapped(const struct th_mapped *mapped, struct th_image **image) {
    return begin(mapped->is_at_path ? mapped->root : "", mapped->area.path, image);
}

int th_image_open(const struct th_mapped *mapped, struct th_image **image) {
    return begin_mapped(mapped, image)
               ? finish_opening(th_mapped_open(mapped, &(*image)->file), image)
               : -ENOMEM;
}

int th_image_open_from_memory(const struct th_mapped *mapped, struct th_image **image) {
    if (!begin_mapped(mapped, image))
        return -ENOMEM;
    (*image)->warning =
        "it was deleted as soon as the program had mapped it, so only the names that "
        "it exports are known; keep it for a moment, or profile as root";
    return finish_opening(elf_from_memory(mapped, &(*image)->file) ? 0 : -ESTALE, image);
}

int th_image_open_vdso(struct th_image **image) {
    const ElfW(Ehdr) *header = (const void *)getauxval(AT_SYSINFO_EHDR);
    if (!header)
        return -ENOEXEC;
    if (!begin("", "", image))
        return -ENOMEM;
    size_t size = header->e_shoff + (size_t)header->e_shnum * header->e_shentsize;
    char *copy = malloc(size); /* libelf may write to it */
    bool is_open = copy && th_elf_adopt(&(*image)->file, memcpy(copy, header, size), size);
    return finish_opening(is_open ? 0 : -ENOMEM, image);
}

void th_image_close(struct th_image *image) {
    if (!image)
        return;
    th_dw.dwarf_cfi_end(image->frames);
    th_dw.dwarf_end(image->dwarf);
    th_dw.dwarf_end(image->shared_dwarf);
    th_elf_close(&image->package);
    th_elf_close(&image->shared_debug);
    th_elf_close(&image->debug);
    th_elf_close(&image->file);
    free(image->go);
    free(image->segments);
    free(image);
}

bool th_image_is_intact(struct th_image *image) {
    image->was_overwritten = image->was_overwritten || !th_elf_is_intact(&image->file) ||
                             !th_elf_is_intact(&image->debug) ||
                             !th_elf_is_intact(&image->shared_debug) ||
                             !th_elf_is_intact(&image->package);
    return !image->was_overwritten;
}

/* This goes by the byte and not by its mapping: lld and mold put several segments in one page of
 * the file, which is then mapped once for each. */
bool th_image_address(const struct th_image *image, uint64_t offset, uint64_t *address) {
    bool is_found = false;
    for (size_t i = 0; i < image->segment_count; i++) {
        const GElf_Phdr *segment = &image->segments[i];
        uint64_t within = offset - segment->p_offset;
        if (segment->p_filesz == 0 || within >= segment->p_memsz)
            continue;
        *address = segment->p_vaddr + within;
        is_found = true; /* perhaps in the start of .bss, which shares the last page */
        if (within < segment->p_filesz)
            break;
    }
    return is_found;
}

static const GElf_Phdr *segment_at(const struct th_image *image, uint64_t address) {
    for (size_t i = 0; i < image->segment_count; i++)
        if (address - image->segments[i].p_vaddr < image->segments[i].p_memsz)
            return &image->segments[i];
    return NULL;
}

/* The linked address at which a mapping ends, if .bss may follow it. That is the end of a segment's
 * bytes in the file, or else of the gap before a .bss whose alignment gave it a segment of its own.
 * The gap is what is left of a first mapping, with which the loader reserved room for all. */
static bool end_before_bss(const struct th_image *image, uint64_t end_offset, uint64_t *end) {
    const GElf_Phdr *first = image->segments;
    uint64_t page_bytes = (uint64_t)getpagesize();
    for (size_t i = image->segment_count; i-- > 0;) {
        const GElf_Phdr *segment = &image->segments[i],
                        *mapped = segment->p_filesz ? segment : first;
        *end = mapped->p_vaddr + (end_offset - mapped->p_offset);
        uint64_t slack = segment->p_filesz ? *end - (segment->p_vaddr + segment->p_filesz)
                                           : segment->p_vaddr - *end;
        if (slack < page_bytes)
            return true;
    }
    return false;
}

bool th_image_bss_address(const struct th_image *image, uint64_t end_offset, uint64_t distance,
                          uint64_t *address) {
    if (!end_before_bss(image, end_offset, address))
        return false;
    *address += distance;
    const GElf_Phdr *holder = segment_at(image, *address);
    return holder && *address - holder->p_vaddr >= holder->p_filesz;
}

void th_image_each_code(const struct th_image *image, uint64_t start, uint64_t offset,
                        th_code_visitor *visit, void *context) {
    const GElf_Phdr *end = image->segments + image->segment_count;
    uint64_t page_bytes = (uint64_t)getpagesize();
    for (const GElf_Phdr *mapped = image->segments; mapped < end; mapped++) {
        if (offset < mapped->p_offset - mapped->p_offset % page_bytes ||
            offset >= mapped->p_offset + mapped->p_filesz)
            continue;
        uint64_t bias = start - (mapped->p_vaddr + offset - mapped->p_offset);
        for (const GElf_Phdr *code = image->segments; code < end; code++)
            if (code->p_flags & PF_X)
                visit(code, bias + code->p_vaddr, context);
    }
}

bool th_image_has_code(const struct th_image *image, uint64_t address) {
    const GElf_Phdr *segment = segment_at(image, address);
    return segment && segment->p_flags & PF_X;
}

const GElf_Shdr *th_image_stub_section(const struct th_image *image, uint64_t address) {
    for (size_t i = 0; i < image->stub_section_count; i++)
        if (address - image->stub_sections[i].sh_addr < image->stub_sections[i].sh_size)
            return &image->stub_sections[i];
    return NULL;
}

struct th_bytes th_image_bytes(const struct th_image *image, uint64_t address) {
    const GElf_Phdr *segment = segment_at(image, address);
    struct th_bytes file;
    file.start = (const uint8_t *)th_dw.elf_rawfile(image->file.elf, &file.length);
    if (!file.start || !segment)
        return (struct th_bytes){0};
    file = th_bytes_from(file, segment->p_offset);
    file.length = MIN(file.length, segment->p_filesz);
    return th_bytes_from(file, address - segment->p_vaddr);
}

size_t th_image_read_code(const struct th_image *image, uint64_t address, void *bytes,
                          size_t size) {
    struct th_bytes code = th_image_bytes(image, address);
    if (code.length == 0 || !th_image_has_code(image, address))
        return 0;
    memcpy(bytes, code.start, MIN(size, code.length));
    return MIN(size, code.length);
}

uint32_t th_image_code_word(const struct th_image *image, uint64_t address) {
    uint32_t word = 0;
    th_image_read_code(image, address, &word, sizeof word);
    return word;
}
