#include "symbols/elf_writer.h"

#include "base/shortage.h"
#include "symbols/registers.h"

#include <stdlib.h>

enum { ALIGNMENT = 8 };

static const Elf64_Ehdr bare_header = {
    .e_ident = {ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB, EV_CURRENT},
    .e_type = ET_DYN,
    .e_machine = OWN_MACHINE,
    .e_version = EV_CURRENT,
    .e_ehsize = sizeof(Elf64_Ehdr)};

/* After the old bytes come the sections' headers, their names, and their contents. */
bool th_elf_add_sections(char **file, size_t *size, const struct th_new_section *sections,
                         size_t count) {
    size_t old_size = *file ? *size : 0, name_bytes = 1, content_bytes = 0;
    for (size_t i = 0; i < count; i++) {
        name_bytes += strlen(sections[i].name) + 1;
        content_bytes += roundup(sections[i].contents.length, ALIGNMENT);
    }
    size_t headers_at = roundup(MAX(old_size, sizeof bare_header), ALIGNMENT);
    size_t names_at = headers_at + (count + 2) * sizeof(Elf64_Shdr);
    size_t end = roundup(names_at + name_bytes, ALIGNMENT);
    char *bytes = th_needed(realloc(*file, end + content_bytes));
    if (!bytes)
        return false;
    memset(bytes + old_size, 0, end + content_bytes - old_size);
    Elf64_Ehdr *header = (void *)bytes;
    if (old_size == 0)
        *header = bare_header;
    header->e_shoff = headers_at;
    header->e_shentsize = sizeof(Elf64_Shdr);
    header->e_shnum = (Elf64_Half)(count + 2);
    header->e_shstrndx = (Elf64_Half)(count + 1);

    Elf64_Shdr *headers = (void *)(bytes + headers_at);
    char *name = bytes + names_at + 1;
    for (size_t i = 0; i < count; i++) {
        Elf64_Shdr *section = &headers[i + 1];
        *section = sections[i].header;
        section->sh_type = section->sh_type ?: SHT_PROGBITS;
        section->sh_name = (Elf64_Word)(name - (bytes + names_at));
        section->sh_offset = end;
        section->sh_size = sections[i].contents.length;
        name = stpcpy(name, sections[i].name) + 1;
        if (section->sh_size)
            memcpy(bytes + end, sections[i].contents.start, section->sh_size);
        end += roundup(section->sh_size, ALIGNMENT);
    }
    headers[count + 1] =
        (Elf64_Shdr){.sh_type = SHT_STRTAB, .sh_offset = names_at, .sh_size = name_bytes};
    *file = bytes;
    *size = end;
    return true;
}
