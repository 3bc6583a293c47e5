#include "host/image.h"

#include "base/library.h"
#include "base/rows.h"
#include "control.h"

#include <cpuid.h>
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <link.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <unistd.h>

/* The engine is built first, as a shared object of its own. */
__asm__(".pushsection .rodata\n"
        ".balign 16\n"
        "engine_file: .incbin \"" TR_ENGINE_FILE "\"\n"
        ".popsection\n");
extern const char engine_file[] __attribute__((visibility("hidden")));

enum { ENGINE, ZYDIS, MODULES, PAGE_BYTES = 4096, PACKED_RELOCATIONS = 19 /* SHT_RELR */ };

struct module {
    const char *file;
    char *memory;
    uint64_t address;
};

static const Elf64_Ehdr *header_of(const struct module *module) {
    return (const void *)module->file;
}

static const Elf64_Shdr *section(const struct module *module, size_t index) {
    return (const Elf64_Shdr *)(module->file + header_of(module)->e_shoff) + index;
}

static const Elf64_Shdr *section_of_type(const struct module *module, uint32_t type) {
    for (size_t i = 0; i < header_of(module)->e_shnum; i++)
        if (section(module, i)->sh_type == type)
            return section(module, i);
    return section(module, 0);
}

static const void *contents(const struct module *module, const Elf64_Shdr *part) {
    return module->file + part->sh_offset;
}

/* Of the dynamic section, or NULL. */
static const Elf64_Dyn *entry_of(const struct module *module, int64_t tag) {
    const Elf64_Dyn *entry = contents(module, section_of_type(module, SHT_DYNAMIC));
    while (entry->d_tag != tag && entry->d_tag != DT_NULL)
        entry++;
    return entry->d_tag == tag ? entry : NULL;
}

static const char *name_at(const struct module *module, uint64_t offset) {
    const Elf64_Shdr *strings = section(module, section_of_type(module, SHT_DYNSYM)->sh_link);
    return (const char *)contents(module, strings) + offset;
}

/* All its pages at once cost less than a fault each. */
static void copy_to(char *place, const void *from, size_t bytes) {
    size_t skew = (uint64_t)place % PAGE_BYTES;
    madvise(place - skew, bytes + skew, MADV_POPULATE_WRITE);
    memcpy(place, from, bytes);
}

/* Adds the module at the image's end. False if there is no room. */
static bool load(struct tr_image *image, const struct module *module) {
    const Elf64_Phdr *segments = (const void *)(module->file + header_of(module)->e_phoff);
    size_t start = image->bytes;
    for (const Elf64_Phdr *at = segments; at < segments + header_of(module)->e_phnum; at++) {
        if (at->p_type != PT_LOAD)
            continue;
        image->bytes = MAX(image->bytes, start + roundup(at->p_vaddr + at->p_memsz, PAGE_BYTES));
        if (image->bytes > TR_IMAGE_BYTES || image->piece_count == TR_IMAGE_PIECES)
            return false;
        struct tr_piece piece = {start + at->p_vaddr, at->p_filesz, module->file + at->p_offset};
        if (at->p_flags & PF_W) {
            copy_to(module->memory + at->p_vaddr, piece.source, piece.bytes);
            piece.source = module->memory + at->p_vaddr;
        }
        image->pieces[image->piece_count++] = piece;
    }
    return true;
}

/* 0 if it does not define the name. */
static uint64_t find_in(const struct module *module, const char *name) {
    const Elf64_Shdr *table = section_of_type(module, SHT_DYNSYM);
    const Elf64_Sym *symbols = contents(module, table);
    const char *names = name_at(module, 0);
    for (const Elf64_Sym *at = symbols; at < symbols + table->sh_size / sizeof *at; at++)
        if (at->st_shndx != SHN_UNDEF && strcmp(names + at->st_name, name) == 0)
            return module->address + at->st_value;
    return 0;
}

static bool relocate_one(const struct module *modules, const struct module *module,
                         const Elf64_Rela *relocation) {
    const Elf64_Sym *symbol =
        (const Elf64_Sym *)contents(module, section_of_type(module, SHT_DYNSYM)) +
        ELF64_R_SYM(relocation->r_info);
    uint64_t type = ELF64_R_TYPE(relocation->r_info), value = module->address + symbol->st_value;
    if (type != R_X86_64_RELATIVE && symbol->st_shndx == SHN_UNDEF) {
        value = find_in(&modules[module == &modules[ENGINE] ? ZYDIS : ENGINE],
                        name_at(module, symbol->st_name));
        if (!value && ELF64_ST_BIND(symbol->st_info) != STB_WEAK)
            return false;
    }
    value += (uint64_t)relocation->r_addend;
    memcpy(module->memory + relocation->r_offset, &value, sizeof value);
    return type == R_X86_64_RELATIVE || type == R_X86_64_64 || type == R_X86_64_GLOB_DAT ||
           type == R_X86_64_JUMP_SLOT;
}

/* An even entry is an offset. An odd one is a bitmap of the 63 words that follow. */
static void relocate_packed(const struct module *module, const uint64_t *entries, size_t count) {
    uint64_t *next = (uint64_t *)module->memory;
    for (const uint64_t *entry = entries; entry < entries + count; entry++) {
        bool is_bitmap = *entry & 1;
        next = is_bitmap ? next : (uint64_t *)(module->memory + *entry);
        for (size_t bit = 1; bit < (is_bitmap ? 64 : 2); bit++, next++)
            *next += !is_bitmap || *entry >> bit & 1 ? module->address : 0;
    }
}

static bool relocate(const struct module *modules, const struct module *module) {
    bool is_sound =
        section_of_type(module, SHT_DYNSYM)->sh_size > 0 && !entry_of(module, DT_TEXTREL);
    for (size_t i = 0; is_sound && i < header_of(module)->e_shnum; i++) {
        const Elf64_Shdr *part = section(module, i);
        const Elf64_Rela *relocations = contents(module, part);
        if (part->sh_type == PACKED_RELOCATIONS)
            relocate_packed(module, contents(module, part), part->sh_size / sizeof(uint64_t));
        for (size_t j = 0;
             part->sh_type == SHT_RELA && is_sound && j < part->sh_size / sizeof *relocations; j++)
            is_sound = relocate_one(modules, module, &relocations[j]);
    }
    return is_sound;
}

/* The dynamic loader knows where the library that the engine names is. */
static int open_zydis(const struct module *engine) {
    const Elf64_Dyn *needed = entry_of(engine, DT_NEEDED);
    void *library;
    int status =
        th_library_open(name_at(engine, needed->d_un.d_val), TALLYHO_ZYDIS_PACKAGE, &library);
    if (status < 0)
        return status;
    struct link_map *map;
    int file =
        dlinfo(library, RTLD_DI_LINKMAP, &map) == 0 ? open(map->l_name, O_RDONLY | O_CLOEXEC) : -1;
    status = file < 0 ? -errno : file;
    dlclose(library);
    return status;
}

/* The linker has hashed the engine, for its build id. A file's time of change cannot be set back.
 */
static uint64_t identify(const struct module *engine, const struct stat *zydis) {
    char text[512];
    unsigned model, unused, features, more_features;
    __cpuid(1, model, unused, features, more_features);
    size_t length = (size_t)snprintf(text, sizeof text, "%x %x %x %lx %lx %lx %lx ", model,
                                     features, more_features, zydis->st_ino, zydis->st_size,
                                     zydis->st_ctim.tv_sec, zydis->st_ctim.tv_nsec);
    for (size_t i = 0; i < header_of(engine)->e_shnum; i++) {
        const Elf64_Nhdr *note = contents(engine, section(engine, i));
        if (section(engine, i)->sh_type != SHT_NOTE || note->n_type != NT_GNU_BUILD_ID)
            continue;
        for (size_t j = 0; j < note->n_namesz + note->n_descsz; j++)
            length += (size_t)snprintf(text + length, sizeof text - length, "%02x",
                                       ((const uint8_t *)(note + 1))[j]);
    }
    return th_hash_text(text);
}

const char *th_image_link(char *memory, uint64_t address, struct tr_image *image) {
    struct module modules[MODULES] = {{engine_file, memory, address}};
    int file = open_zydis(&modules[ENGINE]);
    if (file == -EMFILE || file == -ENFILE)
        return "there are too many open files to load the translator; raise `ulimit -n`";
    if (file == -ENOMEM)
        return "there is not enough memory for the translator";
    if (file < 0)
        return "translation needs the Zydis 4 library, which is missing; `sudo apt "
               "install " TALLYHO_ZYDIS_PACKAGE "`";
    struct stat status = {0};
    fstat(file, &status);
    char *zydis =
        mmap(NULL, (size_t)status.st_size, PROT_READ, MAP_PRIVATE | MAP_POPULATE, file, 0);
    close(file);
    if (zydis == MAP_FAILED)
        return "there is not enough memory for the translator";

    *image = (struct tr_image){.start = find_in(&modules[ENGINE], "tr_start"),
                               .enter = find_in(&modules[ENGINE], "tr_enter"),
                               .build = identify(&modules[ENGINE], &status),
                               .zydis = {zydis, (size_t)status.st_size}};
    bool fits = load(image, &modules[ENGINE]);
    modules[ZYDIS] = (struct module){zydis, memory + image->bytes, address + image->bytes};
    if (!fits || !load(image, &modules[ZYDIS]))
        return "this build of Zydis is too large for the translator; use the distribution's";
    bool is_linked = relocate(modules, &modules[ENGINE]) && relocate(modules, &modules[ZYDIS]);
    return is_linked ? NULL
                     : "this build of Zydis needs more of the C library than the translator has; "
                       "use the distribution's";
}

void th_image_fill(const struct tr_image *image, char *memory) {
    for (const struct tr_piece *at = image->pieces; at < image->pieces + image->piece_count; at++)
        if (at->source != memory + at->offset)
            copy_to(memory + at->offset, at->source, at->bytes);
}

void th_image_release(const struct tr_image *image) {
    if (image->zydis.iov_base)
        munmap(image->zydis.iov_base, image->zydis.iov_len);
}
