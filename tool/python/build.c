#include "python/build.h"

#include "base/files.h"
#include "base/process.h"
#include "base/text.h"
#include "symbols/registry.h"

#include <errno.h>
#include <unistd.h>

/* ---- Names ---- */

bool th_python_is_named(const char *path) {
    const char *name = basename(path);
    name += th_starts_with(name, "lib") ? strlen("lib") : 0;
    return th_starts_with(name, "python") && strchr("0123456789", name[strlen("python")]);
}

static bool is_script(const char *program) {
    char *found = th_program_find(program, X_OK), line[256] = "";
    struct stat status;
    int descriptor = th_open_regular(found ?: program, &status);
    free(found);
    if (descriptor < 0)
        return false;
    bool is_read = read(descriptor, line, sizeof line - 1) > 0;
    close(descriptor);
    line[strcspn(line, "\n")] = '\0';
    return is_read && th_starts_with(line, "#!") && strstr(line, "python");
}

static int find_interpreter(const struct th_area *area, void *is_found) {
    *(bool *)is_found |= !area->is_data && th_python_is_named(area->path);
    return 0;
}

bool th_python_is_likely(char *const *command, pid_t process) {
    bool is_found = false;
    if (process) {
        char *maps = th_maps_read(process);
        if (maps)
            th_each_area(maps, find_interpreter, &is_found);
        free(maps);
        return is_found;
    }
    for (char *const *word = command; *word; word++) {
        const char *extension = strrchr(*word, '.');
        is_found |= th_python_is_named(*word) || (extension && strcmp(extension, ".py") == 0) ||
                    th_starts_with(*word, "python ") || strstr(*word, "python3 ");
    }
    return is_found || is_script(*command);
}

/* ---- Layouts ---- */

enum { OLDEST_MINOR = 11, FIRST_WITH_OFFSETS = 13, NEWEST_MINOR = 14 };

/* From 3.13 on, these are where _Py_DebugOffsets has each offset. */
static const struct th_python_layout layouts[] = {
    /* a thread's   a frame's           a code object's          text */
    {56, 160, 296, 48, 32, 56, 69, 112, 128, 136, 72, 184, 48},
    {56, 144, 232, 8, 0, 56, 70, 112, 128, 136, 68, 192, 40},
    {184, 200, 208, 232, 240, 248, 264, 280, 296, 304, 312, 344, 560},
    {208, 224, 232, 256, 264, 272, 288, 320, 336, 344, 352, 384, 640},
};

/* The address of an exported symbol, or 0. */
static uint64_t address_of(const struct th_image *image, const char *name) {
    struct th_bytes symbols = th_section_bytes(image->file.elf, ".dynsym");
    struct th_bytes names = th_section_bytes(image->file.elf, ".dynstr");
    for (Elf64_Sym symbol; symbols.length >= sizeof symbol;) {
        memcpy(&symbol, th_bytes_take(&symbols, sizeof symbol).start, sizeof symbol);
        if (symbol.st_shndx != SHN_UNDEF &&
            strcmp(th_bytes_text_at(names, symbol.st_name) ?: "", name) == 0)
            return symbol.st_value;
    }
    return 0;
}

static struct th_bytes contents_of(const struct th_image *image, const char *name) {
    uint64_t address = address_of(image, name);
    return address ? th_image_bytes(image, address) : (struct th_bytes){0};
}

static const char *read_debug_offsets(const struct th_image *image,
                                      struct th_python_layout *layout) {
    enum { COOKIE_BYTES = 8, IS_FREE_THREADED = 16 };
    struct th_bytes offsets = contents_of(image, "_PyRuntime");
    uint16_t each[sizeof *layout / sizeof(uint16_t)];
    if (offsets.length < COOKIE_BYTES || memcmp(offsets.start, "xdebugpy", COOKIE_BYTES) != 0)
        return "does not describe its objects";
    if (th_bytes_number_at(offsets, IS_FREE_THREADED, sizeof(uint64_t)))
        return "is free-threaded";
    memcpy(each, layout, sizeof each);
    for (size_t i = 0; i < LENGTH(each); i++) {
        uint64_t offset = th_bytes_number_at(offsets, each[i], sizeof offset);
        if (offset > LARGEST_OFFSET)
            return "has objects of an unknown layout";
        each[i] = (uint16_t)offset;
    }
    memcpy(layout, each, sizeof each);
    return NULL;
}

/* Returns the obstacle, or NULL. */
static const char *find_layout(const struct th_image *image, struct th_python_build *build) {
    enum { FINAL_RELEASE = 0xf, TYPE_BASIC_SIZE = 32 };
    uint64_t version = th_bytes_number_at(contents_of(image, "Py_Version"), 0, sizeof version);
    build->minor = version >> 16 & 0xff;
    if (version >> 24 != 3 || build->minor < OLDEST_MINOR || build->minor > NEWEST_MINOR ||
        (version >> 4 & 0xf) != FINAL_RELEASE)
        return "is not a release of CPython from 3.11 to 3.14";
    build->layout = layouts[build->minor - OLDEST_MINOR];
    const char *obstacle =
        build->minor >= FIRST_WITH_OFFSETS ? read_debug_offsets(image, &build->layout) : NULL;
    uint64_t code_bytes =
        th_bytes_number_at(contents_of(image, "PyCode_Type"), TYPE_BASIC_SIZE, sizeof code_bytes);
    return obstacle
               ?: code_bytes != build->layout.code_bytecode ? "has objects of an unknown layout"
                                                            : NULL;
}

bool th_python_build_open(struct th_python_build *build, struct th_modules *modules,
                          uint32_t module, pid_t thread, uint64_t bias) {
    struct th_image *image = th_module_image(modules->all[module]);
    if (!image || !th_image_is_intact(image) || image->header.e_ident[EI_CLASS] != ELFCLASS64)
        return false;
    struct th_place start = {module, address_of(image, "_PyEval_EvalFrameDefault")};
    *build = (struct th_python_build){.code_type = address_of(image, "PyCode_Type")};
    if (!start.address || (build->obstacle = find_layout(image, build)))
        return start.address != 0;
    char byte;
    errno = 0;
    if (!th_memory_read(thread, start.address + bias, &byte, 1) && errno != ESRCH &&
        errno != EFAULT) {
        build->obstacle = "may not be read, which takes the right to trace its process";
        return true;
    }
    build->loop = th_loop_analyse(&(struct th_loop_source){modules, image, start, bias, thread,
                                                           build->layout.frame_instruction});
    if (!build->loop)
        build->obstacle = OWN_MACHINE == (int)EM_X86_64
                              ? "has an interpreter loop of an unknown kind, as with tail calls"
                              : "is not for x86-64";
    return build->loop || th_memory_read(thread, start.address + bias, &byte, 1);
}
