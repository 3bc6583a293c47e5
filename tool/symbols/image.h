/* A program or a shared library: its segments, and the files that describe it. */
#pragma once

#include "symbols/mapped.h"

struct th_image {
    const char *root, *path; /* the second is below the first, which is "" for ours */
    struct th_elf_file file;
    GElf_Ehdr header;
    GElf_Phdr *segments; /* those that are loaded */
    size_t segment_count;
    GElf_Shdr stub_sections[8]; /* the parts of its procedure linkage table */
    size_t stub_section_count;
    char build_id[BUILD_ID_SIZE];
    bool was_overwritten; /* one of its files was written to */
    const char *warning;  /* about its debug information */

    Dwarf_CFI *frames; /* .eh_frame, which rule.c opens */

    struct th_go_table *go; /* which go.c looks for */
    bool has_sought_go;

    /* debug.c fills in the rest on first use. */
    struct th_elf_file debug, shared_debug, package;
    Dwarf *dwarf, *shared_dwarf;
    bool has_sought_debug, has_sought_dwarf;
};

/* These fail as th_mapped_open() does. `mapped` must outlast the image. The second is for a file
 * that was not found. The vDSO is our own, which the same kernel supplied. */
int th_image_open(const struct th_mapped *mapped, struct th_image **image);
int th_image_open_from_memory(const struct th_mapped *mapped, struct th_image **image);
int th_image_open_vdso(struct th_image **image);
void th_image_close(struct th_image *image);

/* Ask before reading from its files. It costs a system call for each. */
bool th_image_is_intact(struct th_image *image);

/* The linked address of the byte that is mapped from this offset in the file. */
bool th_image_address(const struct th_image *image, uint64_t offset, uint64_t *address);

/* The same for a byte of .bss that lies `distance` past a mapping, which ends at `end_offset`. */
bool th_image_bss_address(const struct th_image *image, uint64_t end_offset, uint64_t distance,
                          uint64_t *address);

/* For each way in which a mapping from `offset` at `start` can belong to the image, calls `visit`
 * with where each segment of code would then be. */
typedef void th_code_visitor(const GElf_Phdr *segment, uint64_t start, void *context);
void th_image_each_code(const struct th_image *image, uint64_t start, uint64_t offset,
                        th_code_visitor *visit, void *context);

/* Whether the address is in an executable segment. This does not read the file. */
bool th_image_has_code(const struct th_image *image, uint64_t address);

/* The part of the procedure linkage table that has the address, or NULL. Nor does this. */
const GElf_Shdr *th_image_stub_section(const struct th_image *image, uint64_t address);

/* What the file has for a segment, from the address on. */
struct th_bytes th_image_bytes(const struct th_image *image, uint64_t address);

/* Copies up to `size` bytes of code, and returns how many there were. */
size_t th_image_read_code(const struct th_image *image, uint64_t address, void *bytes, size_t size);

/* Four bytes of code, or 0. */
uint32_t th_image_code_word(const struct th_image *image, uint64_t address);
