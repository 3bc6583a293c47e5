/* ELF files: reading them through elfutils, making them in memory, and demangling their symbols. */
#pragma once

#include "base/arena.h"
#include "base/library.h"

#include <dwarf.h>
#include <elf.h>
#include <elfutils/libdwelf.h>
#include <gelf.h>
#include <string.h>
#include <sys/stat.h>
#include <zlib.h>

#if defined(__x86_64__)
enum { OWN_MACHINE = EM_X86_64 };
#else
enum { OWN_MACHINE = EM_AARCH64 };
#endif

/* ---- Numbers in a file ----
 * Reads little-endian numbers from a part of a file, which may be damaged. A read past the end
 * gives 0, and leaves nothing more to read. */

struct th_bytes {
    const uint8_t *start;
    size_t length;
};

/* What follows the first `offset` bytes. */
static inline struct th_bytes th_bytes_from(struct th_bytes bytes, uint64_t offset) {
    return offset < bytes.length ? (struct th_bytes){bytes.start + offset, bytes.length - offset}
                                 : (struct th_bytes){0};
}

/* Takes `length` bytes off the front. They are empty unless all are there. */
static inline struct th_bytes th_bytes_take(struct th_bytes *bytes, uint64_t length) {
    struct th_bytes front = {bytes->start, length <= bytes->length ? length : 0};
    *bytes = th_bytes_from(*bytes, length);
    return front;
}

static inline uint64_t th_bytes_number(struct th_bytes *bytes, size_t width) {
    struct th_bytes front = th_bytes_take(bytes, width);
    uint64_t number = 0;
    if (front.length)
        memcpy(&number, front.start, MIN(front.length, sizeof number));
    return number;
}

static inline uint64_t th_bytes_number_at(struct th_bytes bytes, uint64_t offset, size_t width) {
    bytes = th_bytes_from(bytes, offset);
    return th_bytes_number(&bytes, width);
}

/* A signed one is returned in two's complement. */
static inline uint64_t th_bytes_leb128(struct th_bytes *bytes, bool is_signed) {
    uint64_t number = 0, byte, shift = 0;
    do {
        byte = th_bytes_number(bytes, 1);
        number |= shift < 64 ? (byte & 0x7f) << shift : 0;
        shift += 7;
    } while (byte & 0x80);
    return is_signed && byte & 0x40 && shift < 64 ? number | UINT64_MAX << shift : number;
}

/* NULL unless it ends within the bytes. */
static inline const char *th_bytes_text_at(struct th_bytes bytes, uint64_t offset) {
    bytes = th_bytes_from(bytes, offset);
    return bytes.length && memchr(bytes.start, '\0', bytes.length) ? (const char *)bytes.start
                                                                   : NULL;
}

/* ---- elfutils ----
 * libdw, with the libelf and zlib that it brings, loaded on first use.
 *
 * Nothing here is from libdwfl, the one part of elfutils that asks debuginfod servers for files.
 * That is what keeps tallyho off the network, whatever DEBUGINFOD_URLS says. */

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

/* ---- Reading ----
 * An ELF file, mapped for reading. A zeroed one is closed. */

struct th_elf_file {
    Elf *elf;
    char *path;
    struct stat status; /* when it was opened */
    int descriptor;     /* or -1 */
    char *copy;         /* that `elf` reads in place of a file, or NULL */
};

/* Opens a regular file, and never touches a FIFO or a device. Returns a descriptor or -errno, which
 * is -ENOEXEC for another kind of file. */
int th_open_regular(const char *path, struct stat *status);

static inline uint64_t th_timespec_ns(struct timespec time) {
    return (uint64_t)time.tv_sec * NS_PER_SECOND + (uint64_t)time.tv_nsec;
}

/* Whether two looks at one file found the same contents. */
bool th_same_contents(const struct stat *a, const struct stat *b);

/* Whether a descriptor may stay open. There may be thousands of files, so most are left for others.
 */
bool th_can_spare(int descriptor);

/* Returns 0 or -errno, which is -ENOEXEC unless it is ELF. elfutils must have been loaded. */
int th_elf_open(struct th_elf_file *file, const char *path);
void th_elf_close(struct th_elf_file *file);

/* Opens one that is in memory, and takes over `bytes`, which are from malloc(). */
bool th_elf_adopt(struct th_elf_file *file, char *bytes, size_t size);

/* Goes on with a copy, and lets go of the file, if that is small and fits in what is left of the
 * budget. Nothing may point into the file yet. */
void th_elf_detach(struct th_elf_file *file, size_t *budget_bytes);

/* False once it has been written to. Reading it then would give wrong names, or SIGBUS. Deleting
 * or renaming it does no harm. */
bool th_elf_is_intact(const struct th_elf_file *file);

enum { BUILD_ID_SIZE = 129 };

/* Both write hexadecimal, or "". */
void th_build_id_spell(const void *bytes, ssize_t length, char text[BUILD_ID_SIZE]);
void th_elf_build_id(Elf *elf, char text[BUILD_ID_SIZE]);

/* ---- Writing ----
 * Puts a 64-bit ELF file together in memory, so that elfutils can read what is not in a file. */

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

/* ---- Demangling ---- */

/* A symbol's name as its programmer wrote it, without a version. It may be NULL without memory. */
const char *th_demangle(struct th_arena *names, const char *symbol);
