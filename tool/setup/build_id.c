#include "setup/build_id.h"

#include <elf.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <unistd.h>

static void search_notes(struct th_build_id *id, int file, const Elf64_Phdr *segment) {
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
        for (size_t i = 0; i < MIN(note.n_descsz, sizeof id->text / 2); i++)
            snprintf(id->text + 2 * i, 3, "%02x", notes[value + i]);
    }
}

/* The command names the path, and a device might act on being opened. */
bool th_build_id_read(struct th_build_id *id, const char *path) {
    *id = (struct th_build_id){""};
    struct stat status;
    if (stat(path, &status) != 0 || !S_ISREG(status.st_mode))
        return false;
    int file = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (file < 0)
        return false;
    Elf64_Ehdr header;
    Elf64_Phdr segments[64];
    bool is_module = read(file, &header, sizeof header) == sizeof header &&
                     memcmp(header.e_ident, ELFMAG, SELFMAG) == 0 &&
                     header.e_ident[EI_CLASS] == ELFCLASS64;
    ssize_t length = is_module ? pread(file, segments, sizeof segments, (off_t)header.e_phoff) : 0;
    for (size_t i = 0; i < (size_t)MAX(length, 0) / sizeof *segments && i < header.e_phnum; i++)
        if (segments[i].p_type == PT_NOTE)
            search_notes(id, file, &segments[i]);
    close(file);
    return is_module;
}
