#include "symbols/elfutils.h"

#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <tallyho.h>

struct th_elfutils th_dw;

static char failure[200];

#ifdef __SANITIZE_ADDRESS__
/* libdw and libelf have thread-local data. If that lands 16 bytes into a page, the AddressSanitizer
 * of GCC 12 takes it for an old glibc's, and its leak check crashes. */
__attribute__((visibility("default"))) const char *__asan_default_options(void);
const char *__asan_default_options(void) {
    return "intercept_tls_get_addr=0";
}
#endif

static void load(void) {
    if (th_library_load("libdw.so.1", "libdw1", EACH_ELFUTILS_FUNCTION(LIBRARY_NAME), &th_dw))
        snprintf(failure, sizeof failure, "%s", tallyho_error());
    else
        th_dw.elf_version(EV_CURRENT);
}

const char *th_elfutils_load(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load);
    return *failure ? failure : NULL;
}

bool th_section_next(Elf *elf, struct th_section *section) {
    size_t names;
    if (!elf || th_dw.elf_getshdrstrndx(elf, &names) ||
        !(section->handle = th_dw.elf_nextscn(elf, section->handle)) ||
        !th_dw.gelf_getshdr(section->handle, &section->header))
        return false;
    const char *name = th_dw.elf_strptr(elf, names, section->header.sh_name);
    section->name = name ? name : "";
    return true;
}

bool th_section_named(Elf *elf, const char *name, struct th_section *section) {
    for (*section = (struct th_section){0}; th_section_next(elf, section);)
        if (section->header.sh_type != SHT_NOBITS && strcmp(section->name, name) == 0)
            return true;
    return false;
}

bool th_debug_section_named(Elf *elf, const char *name, struct th_section *section) {
    char older_name[32];
    snprintf(older_name, sizeof older_name, ".z%s", name + 1);
    return th_section_named(elf, name, section) || th_section_named(elf, older_name, section);
}

/* libdw has decompressed one that has the older kind of name, if it has begun on the file. */
struct th_bytes th_section_bytes(Elf *elf, const char *name) {
    struct th_section section;
    if (!th_debug_section_named(elf, name, &section) ||
        (section.header.sh_flags & SHF_COMPRESSED && th_dw.elf_compress(section.handle, 0, 0) < 0))
        return (struct th_bytes){0};
    const Elf_Data *data = th_dw.elf_getdata(section.handle, NULL);
    return data && data->d_buf ? (struct th_bytes){data->d_buf, data->d_size}
                               : (struct th_bytes){0};
}
