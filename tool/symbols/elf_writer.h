/* Puts a 64-bit ELF file together in memory, so that elfutils can read what is not in a file. */
#pragma once

#include "symbols/bytes.h"

#include <elf.h>

struct th_new_section {
    const char *name;
    struct th_bytes contents;
    Elf64_Shdr header; /* its name, offset and size are filled in */
};

/* Adds sections to the `*size` bytes at `*file`, which are from malloc() and start with an ELF
 * header. They take the place of any that the header has, and are numbered from 1. A `*file` of
 * NULL gets a header for this machine. False without memory, when `*file` is as it was. */
bool th_elf_add_sections(char **file, size_t *size, const struct th_new_section *sections,
                         size_t count);
