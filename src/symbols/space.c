#include "symbols/space.h"

#include "base/error.h"
#include "base/text.h"
#include "symbols/registry.h"

#include <stdlib.h>

struct th_space {
    struct th_modules *modules;
    pid_t pid;
    struct th_ranges files;  /* to modules, with the offset in the file */
    struct th_ranges memory; /* the rest: to modules, or to NULL for the process's own */
    struct th_ranges code;   /* what may be executable, of both */
    struct th_module *anonymous;
};

struct th_space *th_space_new(struct th_modules *modules, pid_t pid) {
    struct th_space *space = malloc(sizeof *space);
    if (space)
        *space = (struct th_space){.modules = modules, .pid = pid};
    return space;
}

struct th_space *th_space_fork(const struct th_space *parent, pid_t pid) {
    struct th_space *space = th_space_new(parent->modules, pid);
    if (space && !th_ranges_copy(&space->files, &parent->files) &&
        !th_ranges_copy(&space->memory, &parent->memory) &&
        !th_ranges_copy(&space->code, &parent->code))
        return space;
    th_space_free(space);
    return NULL;
}

void th_space_free(struct th_space *space) {
    if (!space)
        return;
    th_ranges_clear(&space->files);
    th_ranges_clear(&space->memory);
    th_ranges_clear(&space->code);
    free(space);
}

struct th_modules *th_space_modules(const struct th_space *space) {
    return space->modules;
}

/* Shared and huge anonymous memory have files of the kernel's own making. */
static bool is_anonymous(const struct th_area *area) {
    static const char *const prefixes[] = {"//anon", "[anon", "/dev/zero", "/anon_hugepage",
                                           "/SYSV"};
    for (size_t i = 0; i < LENGTH(prefixes); i++)
        if (th_starts_with(area->path, prefixes[i]))
            return true;
    return *area->path == '\0';
}

int th_space_map(struct th_space *space, const struct th_area *area) {
    struct th_module *module = NULL;
    if (!is_anonymous(area) && !(module = th_modules_add(space->modules, area, space->pid)))
        return FAIL_MEMORY();
    bool is_file = module && module->kind != MODULE_MEMORY;
    struct th_range range = {area->start, area->end, area->inode ? area->offset : 0, module};
    if (th_ranges_erase(is_file ? &space->memory : &space->files, range.start, range.end) ||
        th_ranges_put(is_file ? &space->files : &space->memory, range))
        return -ENOMEM;
    return area->is_data ? th_ranges_erase(&space->code, range.start, range.end)
                         : th_ranges_put(&space->code, range);
}

static int map_area(const struct th_area *area, void *space) {
    return th_space_map(space, area);
}

int th_space_map_text(struct th_space *space, const char *text) {
    return th_each_area(text, map_area, space);
}

static struct th_place place_in(const struct th_module *module, uint64_t address) {
    return (struct th_place){module ? module->number : UNKNOWN_MODULE, address};
}

static struct th_place anonymous_place(struct th_space *space, uint64_t address) {
    if (!space->anonymous)
        space->anonymous = th_modules_add_memory(space->modules, "[anon]", space->pid);
    return place_in(space->anonymous, address);
}

static struct th_place file_place(struct th_space *space, const struct th_range *range,
                                  uint64_t address) {
    struct th_module *module = range->value;
    const struct th_image *image = th_module_image(module);
    uint64_t offset = address - range->start + range->offset, linked;
    if (image && th_image_address(image, offset, &linked))
        return place_in(module, linked);
    if (image) /* outside its segments, where no symbol may claim it */
        return place_in(th_modules_add_memory(space->modules, module->path, 0), address);
    if (th_starts_with(module->path, "/memfd:")) /* as JIT compilers use to map their code twice */
        return anonymous_place(space, address);
    return place_in(module, module->error == -ENOEXEC ? address : offset);
}

/* .bss is anonymous memory that follows its file's last mapping. */
static bool find_in_bss(const struct th_range *below, uint64_t address, uint64_t *linked) {
    const struct th_image *image = th_module_image(below->value);
    return image && th_image_bss_address(image, below->offset + (below->end - below->start),
                                         address - below->end, linked);
}

struct th_place th_space_place(struct th_space *space, uint64_t address) {
    const struct th_range *file = th_ranges_floor(&space->files, address);
    if (file && address < file->end)
        return file_place(space, file, address);
    uint64_t linked;
    if (file && find_in_bss(file, address, &linked))
        return place_in(file->value, linked);
    const struct th_range *memory = th_ranges_find(&space->memory, address);
    if (memory && !memory->value)
        return anonymous_place(space, address);
    return place_in(memory ? memory->value : NULL, address);
}

bool th_space_has_code(struct th_space *space, uint64_t address) {
    return th_ranges_find(&space->code, address);
}
