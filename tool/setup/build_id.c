#include "setup/build_id.h"

#include <string.h>
#include <unistd.h>

static void search_notes(char id[BUILD_ID_SIZE], int file, const Elf64_Phdr *segment) {
    unsigned char notes[1024];
    ssize_t length =
        pread(file, notes, MIN(sizeof notes, segment->p_filesz), (off_t)segment->p_offset);
    size_t end = (size_t)MAX(length, 0), alignment = segment->p_align == 8 ? 8 : 4;
    Elf64_Nhdr note;
    for (size_t at = 0, value; at + sizeof note <= end;
         at = roundup(value + note.n_descsz, alignment)) {
        memcpy(&note, notes + at, sizeof note);
        value = roundup(at + sizeof note + note.n_namesz, alignment);
        if (note.n_type != NT_GNU_BUILD_ID || note.n_namesz != sizeof ELF_NOTE_GNU ||
            value + note.n_descsz > end ||
            memcmp(notes + at + sizeof note, ELF_NOTE_GNU, sizeof ELF_NOTE_GNU) != 0)
            continue;
        th_build_id_spell(notes + value, note.n_descsz, id);
    }
}

/* Gives a descriptor, or a negative number. */
static int open_module(const char *path, Elf64_Ehdr *header) {
    int file = th_open_regular(path, &(struct stat){0});
    if (file < 0 ||
        (read(file, header, sizeof *header) == sizeof *header &&
         memcmp(header->e_ident, ELFMAG, SELFMAG) == 0 && header->e_ident[EI_CLASS] == ELFCLASS64))
        return file;
    close(file);
    return -1;
}

bool th_build_id_read(char id[BUILD_ID_SIZE], const char *path) {
    *id = '\0';
    Elf64_Ehdr header;
    Elf64_Phdr segments[64];
    int file = open_module(path, &header);
    if (file < 0)
        return false;
    ssize_t length = pread(file, segments, sizeof segments, (off_t)header.e_phoff);
    for (size_t i = 0; i < (size_t)MAX(length, 0) / sizeof *segments && i < header.e_phnum; i++)
        if (segments[i].p_type == PT_NOTE)
            search_notes(id, file, &segments[i]);
    close(file);
    return true;
}

size_t th_compilers_read(const char *path, char *names, size_t size) {
    static const char wanted[] = ".comment";
    Elf64_Ehdr header;
    Elf64_Shdr sections[128];
    int file = open_module(path, &header);
    if (file < 0)
        return 0;
    ssize_t bytes = pread(file, sections, sizeof sections, (off_t)header.e_shoff), length = 0;
    size_t count = MIN((size_t)MAX(bytes, 0) / sizeof *sections, header.e_shnum);
    for (size_t i = 0; i < count && header.e_shstrndx < count; i++) {
        char name[sizeof wanted];
        off_t at = (off_t)(sections[header.e_shstrndx].sh_offset + sections[i].sh_name);
        if (pread(file, name, sizeof name, at) == sizeof name &&
            memcmp(name, wanted, sizeof name) == 0)
            length = pread(file, names, MIN(size - 1, sections[i].sh_size),
                           (off_t)sections[i].sh_offset);
    }
    close(file);
    names[MAX(length, 0)] = '\0';
    return (size_t)MAX(length, 0);
}
