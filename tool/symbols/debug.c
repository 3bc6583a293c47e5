#include "symbols/debug.h"

#include "base/shortage.h"
#include "base/text.h"

#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

/* ---- Finding it ---- */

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
    const char *const folders[] = {th_setting("TALLYHO_DEBUG_DIR"), DEBUG_ROOT};
    for (size_t i = 0; *id && i < LENGTH(folders); i++)
        if (folders[i] && try_path(search, "%s/.build-id/%.2s/%s.debug", folders[i], id, id + 2))
            return true;
    return false;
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

/* ---- Packages ----
 * Before version 0.191, libdw reads a split unit only from the .dwo file that its skeleton names.
 * So a unit is unpacked into such a file, in memory, and gets a new skeleton that names that one.
 * DWARF 5 describes packages in section 7.3.5. GNU's, for DWARF 4, have the same index. */

/* The index has a hash table of ids, the row of each, the section of each column, and then the
 * rows' offsets and the rows' sizes. */
struct row {
    uint64_t version, columns;
    struct th_bytes sections, offsets, sizes;
};

static bool find_row(Elf *package, uint64_t id, struct row *row) {
    struct th_bytes index = th_section_bytes(package, ".debug_cu_index");
    row->version = th_bytes_number(&index, 4);
    row->columns = (uint8_t)th_bytes_number(&index, 4);
    uint64_t rows = th_bytes_number(&index, 4), slots = th_bytes_number(&index, 4);
    struct th_bytes ids = th_bytes_take(&index, 8 * slots);
    struct th_bytes numbers = th_bytes_take(&index, 4 * slots);
    row->sections = th_bytes_take(&index, 4 * row->columns);
    while (ids.length) {
        uint64_t number = th_bytes_number(&numbers, 4);
        if (th_bytes_number(&ids, 8) == id && number > 0 && number <= rows) {
            row->offsets = th_bytes_from(index, 4 * row->columns * (number - 1));
            row->sizes = th_bytes_from(row->offsets, 4 * row->columns * rows);
            return true;
        }
    }
    return false;
}

static struct th_new_section part_of(Elf *package, struct row row, uint64_t section,
                                     const char *name) {
    struct th_new_section part = {.name = name};
    for (uint64_t i = 0; i < row.columns; i++) {
        if (th_bytes_number_at(row.sections, 4 * i, 4) != section)
            continue;
        struct th_bytes rest = th_bytes_from(th_section_bytes(package, name),
                                             th_bytes_number_at(row.offsets, 4 * i, 4));
        part.contents = th_bytes_take(&rest, th_bytes_number_at(row.sizes, 4 * i, 4));
    }
    return part;
}

/* All units share one section of strings, which may be huge. This makes one of the unit's own, with
 * new offsets into it. Returns the memory of both, for the caller to free; or NULL. */
static void *take_strings(struct th_bytes *offsets, struct th_bytes *strings, size_t header_bytes) {
    size_t size = offsets->length;
    for (size_t at = header_bytes; at + 4 <= offsets->length; at += 4)
        size += strlen(th_bytes_text_at(*strings, th_bytes_number_at(*offsets, at, 4)) ?: "") + 1;
    char *memory = offsets->length ? th_needed(malloc(size)) : NULL;
    if (!memory)
        return NULL;
    char *first = mempcpy(memory, offsets->start, offsets->length), *next = first;
    for (size_t at = header_bytes; at + 4 <= offsets->length; at += 4) {
        const char *text = th_bytes_text_at(*strings, th_bytes_number_at(*offsets, at, 4));
        memcpy(memory + at, &(uint32_t){(uint32_t)(next - first)}, 4);
        next = stpcpy(next, text ?: "") + 1;
    }
    offsets->start = (const uint8_t *)memory;
    *strings = (struct th_bytes){(const uint8_t *)first, (size_t)(next - first)};
    return memory;
}

/* Returns the descriptor of a .dwo file, or -1. */
static int unpack(Elf *package, struct row row) {
    enum { V5_OFFSETS_HEADER_BYTES = 8 };
    struct th_new_section parts[] = {
        {".debug_str.dwo", th_section_bytes(package, ".debug_str.dwo"), {0}},
        part_of(package, row, DW_SECT_STR_OFFSETS, ".debug_str_offsets.dwo"),
        part_of(package, row, DW_SECT_INFO, ".debug_info.dwo"),
        part_of(package, row, DW_SECT_ABBREV, ".debug_abbrev.dwo"),
        /* Before version 5 this number is another section's. */
        part_of(package, row, DW_SECT_RNGLISTS, ".debug_rnglists.dwo")};
    void *strings = take_strings(&parts[1].contents, &parts[0].contents,
                                 row.version == 5 ? V5_OFFSETS_HEADER_BYTES : 0);
    char *file = NULL;
    size_t size = 0;
    int descriptor = th_elf_add_sections(&file, &size, parts, LENGTH(parts) - (row.version < 5))
                         ? memfd_create("unit", MFD_CLOEXEC)
                         : -1;
    if (descriptor < 0 && file)
        th_shortage_note(errno);
    if (descriptor >= 0 && write(descriptor, file, size) != (ssize_t)size) {
        close(descriptor);
        descriptor = -1;
    }
    free(file);
    free(strings);
    return descriptor;
}

static uint64_t offset_of(Dwarf_Die *entry, unsigned name) {
    Dwarf_Attribute attribute;
    Dwarf_Word number = 0;
    if (th_dw.dwarf_attr(entry, name, &attribute))
        memcpy(&number, attribute.valp, sizeof(uint32_t)); /* dwarf_formudata() would check it */
    return number;
}

/* A DWARF 4 skeleton, which libdw also takes for a later unit. */
struct __attribute__((packed)) skeleton {
    uint32_t length;
    uint16_t version;
    uint32_t abbreviations_offset;
    uint8_t address_bytes, abbreviation;
    uint64_t id, base_address;
    uint32_t addresses_offset, ranges_offset;
    char path[32];
};

#define TWO_BYTE_LEB128(number) 0x80 | ((number)&0x7f), (number) >> 7

/* clang-format off */
static const uint8_t skeleton_abbreviation[] = {
    1, DW_TAG_compile_unit, DW_CHILDREN_no,
    TWO_BYTE_LEB128(DW_AT_GNU_dwo_id), DW_FORM_data8,
    DW_AT_low_pc, DW_FORM_addr,
    TWO_BYTE_LEB128(DW_AT_GNU_addr_base), DW_FORM_sec_offset,
    TWO_BYTE_LEB128(DW_AT_GNU_ranges_base), DW_FORM_sec_offset,
    TWO_BYTE_LEB128(DW_AT_GNU_dwo_name), DW_FORM_string,
    0, 0, 0};
/* clang-format on */

/* Lends the image's own section to the new skeleton, which saves a copy for each unit. */
static void lend_section(Elf *to, Elf *from, const char *name) {
    struct th_section section;
    struct th_bytes bytes = th_section_bytes(from, name);
    Elf_Data *data =
        th_section_named(to, name, &section) ? th_dw.elf_getdata(section.handle, NULL) : NULL;
    if (data) {
        data->d_buf = (void *)bytes.start;
        data->d_size = bytes.length;
    }
}

static bool begin_skeleton(struct th_packed_unit *unit, const struct skeleton *skeleton,
                           Elf *original) {
    const struct th_new_section sections[] = {
        {".debug_info", {(const uint8_t *)skeleton, sizeof *skeleton}, {0}},
        {".debug_abbrev", {skeleton_abbreviation, sizeof skeleton_abbreviation}, {0}},
        {.name = ".debug_addr"},
        {.name = ".debug_ranges"}};
    size_t size = 0;
    if (!th_elf_add_sections(&unit->bytes, &size, sections, LENGTH(sections)) ||
        !(unit->elf = th_dw.elf_memory(unit->bytes, size)))
        return false;
    lend_section(unit->elf, original, ".debug_addr");
    lend_section(unit->elf, original, ".debug_ranges");
    return (unit->dwarf = th_dw.dwarf_begin_elf(unit->elf, DWARF_C_READ, NULL));
}

bool th_packed_unit_open(struct th_packed_unit *unit, struct th_image *image, Dwarf_Die *skeleton,
                         Dwarf_Die *contents) {
    uint64_t id;
    uint8_t address_bytes;
    struct row row;
    if (th_dw.dwarf_cu_info(skeleton->cu, NULL, NULL, NULL, NULL, &id, &address_bytes, NULL) ||
        address_bytes != sizeof(uint64_t) || !find_row(image->package.elf, id, &row))
        return false;
    int descriptor = unpack(image->package.elf, row);
    if (descriptor < 0)
        return false;
    Dwarf_Addr base_address = 0;
    th_dw.dwarf_lowpc(skeleton, &base_address);
    struct skeleton twin = {.length = sizeof twin - sizeof twin.length,
                            .version = 4,
                            .address_bytes = address_bytes,
                            .abbreviation = 1,
                            .id = id,
                            .base_address = base_address,
                            .addresses_offset =
                                (uint32_t)(offset_of(skeleton, DW_AT_addr_base)
                                               ?: offset_of(skeleton, DW_AT_GNU_addr_base)),
                            .ranges_offset = (uint32_t)offset_of(skeleton, DW_AT_GNU_ranges_base)};
    snprintf(twin.path, sizeof twin.path, "/proc/self/fd/%d", descriptor);
    Dwarf_CU *first;
    *contents = (Dwarf_Die){0};
    if (begin_skeleton(unit, &twin, th_dw.dwarf_getelf(image->dwarf)))
        th_dw.dwarf_get_units(unit->dwarf, NULL, &first, NULL, NULL, NULL, contents);
    close(descriptor);
    return contents->addr;
}

void th_packed_unit_close(struct th_packed_unit *unit) {
    if (unit->elf) {
        th_dw.dwarf_end(unit->dwarf);
        th_dw.elf_end(unit->elf);
    }
    free(unit->bytes);
}
