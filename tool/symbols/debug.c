#include "symbols/debug.h"

#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define DEBUG_ROOT "/usr/lib/debug"

/* A search for the file with a build id, or with a checksum where there is no id. */
struct search {
    const char *build_id;
    GElf_Word checksum;
    const char *root; /* of the program, which is tried before ours */
    const struct stat *itself;
    struct th_elf_file *file;
    bool met_another_build;
};

static bool is_wanted(const struct search *search) {
    char build_id[BUILD_ID_SIZE];
    th_elf_build_id(search->file->elf, build_id);
    if (*search->build_id)
        return strcmp(build_id, search->build_id) == 0;
    size_t size;
    const char *bytes = th_dw.elf_rawfile(search->file->elf, &size);
    return bytes && th_dw.crc32_z(0, (const Bytef *)bytes, size) == search->checksum;
}

static bool try_file(struct search *search, const char *path) {
    if (th_elf_open(search->file, path))
        return false;
    const struct stat *found = &search->file->status;
    if (found->st_ino != search->itself->st_ino || found->st_dev != search->itself->st_dev) {
        if (is_wanted(search))
            return true;
        search->met_another_build = true;
    }
    th_elf_close(search->file);
    return false;
}

PRINTF(2) static bool try_path(struct search *search, const char *format, ...) {
    char path[PATH_MAX], *below_root = stpcpy(path, search->root);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(below_root, sizeof path - strlen(search->root), format, arguments);
    va_end(arguments);
    return try_file(search, path) || (*search->root && try_file(search, below_root));
}

static bool try_build_id(struct search *search) {
    const char *id = search->build_id;
    return *id && try_path(search, DEBUG_ROOT "/.build-id/%.2s/%s.debug", id, id + 2);
}

static int folder_length(const char *path) {
    const char *slash = strrchr(path, '/');
    return slash ? (int)(slash - path) : 0;
}

static bool try_link(struct search *search, const struct th_image *image) {
    const char *name = th_dw.dwelf_elf_gnu_debuglink(image->file.elf, &search->checksum);
    int folder = folder_length(image->path);
    return name && (try_path(search, "%.*s/%s", folder, image->path, name) ||
                    try_path(search, "%.*s/.debug/%s", folder, image->path, name) ||
                    try_path(search, DEBUG_ROOT "%.*s/%s", folder, image->path, name));
}

/* MiniDebugInfo is an ELF file, compressed with xz. libdw unpacks those only from a descriptor. */
static void unpack_symbols(struct th_image *image) {
    struct th_section section;
    if (!th_section_named(image->file.elf, ".gnu_debugdata", &section))
        return;
    const Elf_Data *data = th_dw.elf_getdata(section.handle, NULL);
    int descriptor = data ? memfd_create("symbols", MFD_CLOEXEC) : -1;
    if (descriptor < 0)
        return;
    if (write(descriptor, data->d_buf, data->d_size) == (ssize_t)data->d_size)
        image->debug =
            (struct th_elf_file){.elf = th_dw.dwelf_elf_begin(descriptor), .descriptor = -1};
    close(descriptor);
}

static bool has_section(Elf *elf, const char *name) {
    struct th_section section;
    return th_debug_section_named(elf, name, &section);
}

/* Each unit in it has an id, so one from another build does no harm. */
static void open_package(struct th_image *image) {
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s%s.dwp", image->root, image->path);
    th_elf_open(&image->package, path);
}

Elf *th_debug_file(struct th_image *image) {
    if (image->has_sought_debug)
        return image->debug.elf;
    image->has_sought_debug = true;
    open_package(image);
    if (has_section(image->file.elf, ".debug_info") && has_section(image->file.elf, ".symtab"))
        return NULL;
    struct search search = {.build_id = image->build_id,
                            .root = image->root,
                            .itself = &image->file.status,
                            .file = &image->debug};
    if (try_build_id(&search) || try_link(&search, image))
        return image->debug.elf;
    if (search.met_another_build)
        image->warning = "its debug file is from another build, and was ignored; make or install "
                         "the matching one";
    unpack_symbols(image);
    return image->debug.elf;
}

void th_debug_hold(struct th_image *image, size_t *budget_bytes) {
    th_elf_detach(&image->file, budget_bytes);
    th_debug_file(image);
    th_elf_detach(&image->debug, budget_bytes);
    th_elf_detach(&image->package, budget_bytes);
}

bool th_debug_has_section(struct th_image *image, const char *name) {
    return has_section(image->file.elf, name) || has_section(th_debug_file(image), name);
}

/* libdw decompresses every section that it knows, so those about variables and macros are made to
 * look empty. The mapping is private. */
static Dwarf *begin_dwarf(Elf *elf) {
    static const char *const unused[] = {".debug_loc", ".debug_loclists", ".debug_macro",
                                         ".debug_aranges", ".debug_pubnames"};
    for (size_t i = 0; i < LENGTH(unused); i++) {
        struct th_section section;
        if (th_section_named(elf, unused[i], &section) &&
            section.header.sh_flags & SHF_COMPRESSED) {
            section.header.sh_type = SHT_NOBITS;
            th_dw.gelf_update_shdr(section.handle, &section.header);
        }
    }
    return th_dw.dwarf_begin_elf(elf, DWARF_C_READ, NULL);
}

/* dwz moves what several files have in common to a shared one. Left to itself, libdw would take
 * any file of that name, from whichever build. */
static bool attach_shared(struct th_image *image, const struct th_elf_file *holder) {
    const char *name;
    const void *id;
    ssize_t length = th_dw.dwelf_dwarf_gnu_debugaltlink(image->dwarf, &name, &id);
    if (length <= 0)
        return length == 0;
    char build_id[BUILD_ID_SIZE], path[PATH_MAX] = "";
    th_build_id_spell(id, length, build_id);
    if (*name != '/' && (!holder->path || !realpath(holder->path, path)))
        *path = '\0';
    struct search search = {.build_id = build_id,
                            .root = image->root,
                            .itself = &holder->status,
                            .file = &image->shared_debug};
    if (try_build_id(&search) || try_path(&search, "%.*s/%s", folder_length(path), path, name))
        image->shared_dwarf = begin_dwarf(image->shared_debug.elf);
    if (image->shared_dwarf)
        th_dw.dwarf_setalt(image->dwarf, image->shared_dwarf);
    return image->shared_dwarf;
}

static bool has_dwarf(Elf *elf) {
    return has_section(elf, ".debug_info") || has_section(elf, ".debug_frame");
}

Dwarf *th_debug_dwarf(struct th_image *image) {
    if (image->has_sought_dwarf)
        return image->dwarf;
    image->has_sought_dwarf = true;
    const struct th_elf_file *holder =
        has_dwarf(th_debug_file(image)) ? &image->debug : &image->file;
    if (!has_dwarf(holder->elf))
        return NULL;
    if (!(image->dwarf = begin_dwarf(holder->elf))) {
        image->warning = "its debug information is damaged, or too new for this libdw; rebuild it, "
                         "or install a newer libdw1";
    } else if (!attach_shared(image, holder)) {
        image->warning = "the file that dwz shares its debug information with is missing, or from "
                         "another build; install the matching one for source lines";
        th_dw.dwarf_end(image->dwarf);
        image->dwarf = NULL;
    }
    return image->dwarf;
}
