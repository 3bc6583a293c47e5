#include "symbols/image.h"

#include "symbols/from_memory.h"

#include <errno.h>
#include <link.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <unistd.h>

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

static bool begin(const struct th_mapped *mapped, struct th_image **image) {
    if ((*image = malloc(sizeof **image)))
        **image = (struct th_image){.root = mapped && mapped->is_at_path ? mapped->root : "",
                                    .path = mapped ? mapped->area.path : ""};
    return *image;
}

int th_image_open(const struct th_mapped *mapped, struct th_image **image) {
    return begin(mapped, image) ? finish_opening(th_mapped_open(mapped, &(*image)->file), image)
                                : -ENOMEM;
}

int th_image_open_from_memory(const struct th_mapped *mapped, struct th_image **image) {
    if (!begin(mapped, image))
        return -ENOMEM;
    (*image)->warning =
        "it was deleted as soon as the program had mapped it, so only the names that "
        "it exports are known; keep it for a moment, or profile as root";
    return finish_opening(th_elf_from_memory(mapped, &(*image)->file) ? 0 : -ESTALE, image);
}

int th_image_open_vdso(struct th_image **image) {
    const ElfW(Ehdr) *header = (const void *)getauxval(AT_SYSINFO_EHDR);
    if (!header)
        return -ENOEXEC;
    if (!begin(NULL, image))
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
    image->is_spoiled =
        image->is_spoiled || !th_elf_is_intact(&image->file) || !th_elf_is_intact(&image->debug) ||
        !th_elf_is_intact(&image->shared_debug) || !th_elf_is_intact(&image->package);
    return !image->is_spoiled;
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
