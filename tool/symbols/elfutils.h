/* libdw, with the libelf and zlib that it brings, loaded on first use.
 *
 * Nothing here is from libdwfl, the one part of elfutils that asks debuginfod servers for files.
 * That is what keeps tallyho off the network, whatever DEBUGINFOD_URLS says. */
#pragma once

#include "base/library.h"
#include "symbols/bytes.h"

#include <dwarf.h>
#include <elfutils/libdwelf.h>
#include <gelf.h>
#include <zlib.h>

/* clang-format off */
#define EACH_ELFUTILS_FUNCTION(DO) \
    DO(crc32_z) \
    DO(elf_version) DO(elf_begin) DO(elf_memory) DO(elf_cntl) DO(elf_end) DO(elf_rawfile) \
    DO(elf_getident) DO(elf_getphdrnum) DO(elf_getshdrstrndx) DO(elf_nextscn) DO(elf_getscn) \
    DO(elf_getdata) DO(elf_strptr) DO(elf_compress) \
    DO(gelf_getehdr) DO(gelf_getphdr) DO(gelf_getshdr) DO(gelf_getsym) \
    DO(gelf_getdyn) DO(gelf_getrela) DO(gelf_update_shdr) \
    DO(dwelf_elf_begin) DO(dwelf_elf_gnu_build_id) DO(dwelf_elf_gnu_debuglink) \
    DO(dwelf_dwarf_gnu_debugaltlink) \
    DO(dwarf_begin_elf) DO(dwarf_getelf) DO(dwarf_setalt) DO(dwarf_end) \
    DO(dwarf_get_units) DO(dwarf_cu_info) DO(dwarf_child) DO(dwarf_siblingof) DO(dwarf_tag) \
    DO(dwarf_ranges) DO(dwarf_lowpc) DO(dwarf_haspc) DO(dwarf_attr) DO(dwarf_attr_integrate) \
    DO(dwarf_formstring) DO(dwarf_formudata) \
    DO(dwarf_getsrcfiles) DO(dwarf_filesrc) \
    DO(dwarf_next_cfi) DO(dwarf_getcfi) DO(dwarf_getcfi_elf) DO(dwarf_cfi_end) \
    DO(dwarf_cfi_addrframe) DO(dwarf_frame_info) DO(dwarf_frame_cfa) DO(dwarf_frame_register)
/* clang-format on */

extern struct th_elfutils { EACH_ELFUTILS_FUNCTION(LIBRARY_MEMBER) } th_dw;

/* Fills in th_dw. Returns NULL, or why it cannot, with the remedy. */
const char *th_elfutils_load(void);

struct th_section {
    Elf_Scn *handle;
    GElf_Shdr header;
    const char *name;
};

/* Steps to the next section. Start with a zeroed one. */
bool th_section_next(Elf *elf, struct th_section *section);

/* Finds a section that has contents in this file. */
bool th_section_named(Elf *elf, const char *name, struct th_section *section);

/* The same, but it also takes ".zdebug_info", as a compressed ".debug_info" may be called. */
bool th_debug_section_named(Elf *elf, const char *name, struct th_section *section);

/* The contents of a section, decompressed; or none. */
struct th_bytes th_section_bytes(Elf *elf, const char *name);
