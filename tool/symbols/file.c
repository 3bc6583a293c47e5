#include "symbols/file.h"

#include "base/shortage.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <tallyho.h>
#include <unistd.h>

#define HAVE_DECL_BASENAME 1 /* or libiberty declares its own */
#include <demangle.h>
#include <safe-ctype.h>

/* ---- elfutils ---- */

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

/* ---- Reading ---- */

int th_open_regular(const char *path, struct stat *status) {
    if (stat(path, status))
        return -errno;
    if (!S_ISREG(status->st_mode))
        return -ENOEXEC;
    /* It may have been swapped in the meantime. */
    int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
    if (descriptor < 0) {
        th_shortage_note(errno);
        return -errno;
    }
    if (fstat(descriptor, status) == 0 && S_ISREG(status->st_mode))
        return descriptor;
    close(descriptor);
    return -ENOEXEC;
}

bool th_same_contents(const struct stat *a, const struct stat *b) {
    return a->st_size == b->st_size && a->st_mtim.tv_sec == b->st_mtim.tv_sec &&
           a->st_mtim.tv_nsec == b->st_mtim.tv_nsec;
}

static bool starts_as_elf(int descriptor) {
    char magic[SELFMAG];
    return pread(descriptor, magic, SELFMAG, 0) == SELFMAG && memcmp(magic, ELFMAG, SELFMAG) == 0;
}

bool th_can_spare(int descriptor) {
    struct rlimit limit;
    return getrlimit(RLIMIT_NOFILE, &limit) == 0 && (rlim_t)descriptor < limit.rlim_cur / 4;
}

int th_elf_open(struct th_elf_file *file, const char *path) {
    int descriptor = th_open_regular(path, &file->status);
    if (descriptor < 0)
        return descriptor;
    file->descriptor = descriptor;
    file->elf = starts_as_elf(descriptor)
                    ? th_dw.elf_begin(descriptor, ELF_C_READ_MMAP_PRIVATE, NULL)
                    : NULL;
    if (!file->elf) {
        close(descriptor);
        return -ENOEXEC;
    }
    if (th_dw.elf_cntl(file->elf, ELF_C_FDREAD) || !(file->path = strdup(path))) {
        th_elf_close(file);
        return -ENOEXEC;
    }
    /* A descriptor shows changes to a file that has since lost its name. */
    if (!th_can_spare(descriptor)) {
        close(descriptor);
        file->descriptor = -1;
    }
    return 0;
}

void th_elf_close(struct th_elf_file *file) {
    if (!file->elf)
        return;
    th_dw.elf_end(file->elf);
    if (file->descriptor >= 0)
        close(file->descriptor);
    free(file->path);
    free(file->copy);
    *file = (struct th_elf_file){0};
}

bool th_elf_adopt(struct th_elf_file *file, char *bytes, size_t size) {
    Elf *elf = th_dw.elf_memory(bytes, size);
    if (elf)
        *file = (struct th_elf_file){.elf = elf, .descriptor = -1, .copy = bytes};
    else
        free(bytes);
    return elf;
}

void th_elf_detach(struct th_elf_file *file, size_t *budget_bytes) {
    enum { LARGEST_COPY_BYTES = 64 << 20 };
    size_t size = (size_t)file->status.st_size;
    if (!file->elf || file->descriptor < 0 || size > MIN(*budget_bytes, LARGEST_COPY_BYTES))
        return;
    char *bytes = malloc(size);
    struct th_elf_file copy;
    if (!bytes || pread(file->descriptor, bytes, size, 0) != (ssize_t)size ||
        !th_elf_is_intact(file)) {
        free(bytes);
    } else if (th_elf_adopt(&copy, bytes, size)) {
        copy.status = file->status;
        copy.path = file->path;
        file->path = NULL;
        th_elf_close(file);
        *file = copy;
        *budget_bytes -= size;
    }
}

bool th_elf_is_intact(const struct th_elf_file *file) {
    struct stat now;
    if (!file->path || file->copy ||
        (file->descriptor >= 0 ? fstat(file->descriptor, &now) : stat(file->path, &now)))
        return true;
    return now.st_ino != file->status.st_ino || now.st_dev != file->status.st_dev ||
           th_same_contents(&now, &file->status);
}

void th_build_id_spell(const void *bytes, ssize_t length, char text[BUILD_ID_SIZE]) {
    *text = '\0';
    for (ssize_t i = 0; i < MIN(length, BUILD_ID_SIZE / 2); i++)
        snprintf(text + 2 * i, 3, "%02x", ((const unsigned char *)bytes)[i]);
}

void th_elf_build_id(Elf *elf, char text[BUILD_ID_SIZE]) {
    const void *bytes = NULL;
    ssize_t length = th_dw.dwelf_elf_gnu_build_id(elf, &bytes);
    th_build_id_spell(bytes, length, text);
}

/* ---- Writing ---- */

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

/* ---- Demangling ---- */

/* Both demanglers may be linked into any program. libiberty's table of characters, which the one
 * for Rust uses, has no such exception in its licence, so this keeps it out. It has only the
 * classes that mangled names are parsed by. */
// NOLINTNEXTLINE(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)
const unsigned short _sch_istable[256] = {
    ['0' ... '9'] = _sch_isdigit | _sch_isxdigit,
    ['A' ... 'F'] = _sch_isupper | _sch_isxdigit | _sch_isidst,
    ['G' ... 'Z'] = _sch_isupper | _sch_isidst,
    ['_'] = _sch_isidst,
    ['a' ... 'f'] = _sch_islower | _sch_isxdigit | _sch_isidst,
    ['g' ... 'z'] = _sch_islower | _sch_isidst,
};

/* The demangler guards its stack by refusing C++ names of over 1 KiB, which templates often pass.
 * Names of this length still take only a fraction of it. */
enum { LONGEST_UNGUARDED_NAME = 8192 };

const char *th_demangle(struct th_arena *names, const char *symbol) {
    const char *version = strchr(symbol, '@');
    char *bare = version && version > symbol ? strndup(symbol, version - symbol) : strdup(symbol);
    if (!th_needed(bare))
        return NULL;
    int guard = strlen(bare) <= LONGEST_UNGUARDED_NAME ? DMGL_NO_RECURSE_LIMIT : 0;
    char *plain = rust_demangle(bare, 0); /* first, since its older names are also valid C++ */
    if (!plain)
        plain = cplus_demangle_v3(bare, DMGL_PARAMS | DMGL_ANSI | guard);
    const char *kept = th_text(names, plain ?: bare);
    free(plain);
    free(bare);
    return kept;
}
