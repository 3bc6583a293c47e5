#include "symbols/registry.h"

#include "base/rows.h"
#include "base/shortage.h"
#include "base/text.h"
#include "symbols/debug.h"

#include <errno.h>
#include <search.h>
#include <stdlib.h>
#include <string.h>

/* Under a limit on memory, the result needs it more. */
enum { COPY_BUDGET_BYTES = 256 << 20, LIMITED_COPY_BUDGET_BYTES = 1 << 20 };

static int compare(const void *left, const void *right) {
    const struct th_module *a = left, *b = right;
    return th_compare(a->kind, b->kind)
               ?: th_compare(a->mapped.area.inode, b->mapped.area.inode)
               ?: th_compare(a->is_lost, b->is_lost)
               ?: th_compare((uintptr_t)a->perf_map, (uintptr_t)b->perf_map)
               ?: th_compare(a->moment_ns, b->moment_ns)
               ?: strcmp(a->mapped.area.path, b->mapped.area.path);
}

static bool make_room(struct th_modules *modules) {
    if (modules->count < modules->room)
        return true;
    uint32_t room = MAX(2 * modules->room, 64);
    struct th_module **all = reallocarray(modules->all, room, sizeof(struct th_module *));
    if (all) {
        modules->all = all;
        modules->room = room;
    }
    return all;
}

static struct th_module *find(struct th_modules *modules, const struct th_module *wanted) {
    struct th_module **node = tfind(wanted, &modules->index, compare);
    return node ? *node : NULL;
}

/* Copies `wanted`, and its strings. */
static struct th_module *add(struct th_modules *modules, const struct th_module *wanted) {
    struct th_module *module = make_room(modules) ? malloc(sizeof *module) : NULL, **node = NULL;
    if (!module)
        return NULL;
    *module = *wanted;
    module->path = module->mapped.area.path = th_text(&modules->names, wanted->mapped.area.path);
    if (!(node = tsearch(module, &modules->index, compare))) {
        free(module);
        return NULL;
    }
    modules->code_files += module->kind == MODULE_FILE && !module->mapped.area.is_data;
    module->number = modules->count++;
    return *node = modules->all[module->number] = module;
}

static struct th_module *find_or_add(struct th_modules *modules, const struct th_module *wanted) {
    return find(modules, wanted) ?: add(modules, wanted);
}

struct th_module *th_modules_add_memory(struct th_modules *modules, const char *name) {
    return find_or_add(modules, &(struct th_module){.mapped.area.path = name});
}

struct th_module *th_modules_add_script(struct th_modules *modules, const char *path) {
    return find_or_add(modules,
                       &(struct th_module){.kind = MODULE_SCRIPT, .mapped.area.path = path});
}

struct th_module *th_modules_add_moment(struct th_modules *modules, struct th_perf_map *map,
                                        uint64_t moment_ns) {
    return find_or_add(modules, &(struct th_module){.kind = MODULE_ANONYMOUS,
                                                    .mapped.area.path = "[anon]",
                                                    .perf_map = map,
                                                    .moment_ns = moment_ns});
}

struct th_module *th_modules_add_anonymous(struct th_modules *modules,
                                           const struct th_perf_map *map) {
    struct th_perf_map *copy = malloc(sizeof *copy);
    struct th_module *module = copy ? th_modules_add_moment(modules, copy, LATEST_MOMENT) : NULL;
    if (!module) {
        free(copy);
        return NULL;
    }
    *copy = *map;
    copy->module = module->number;
    return module;
}

/* The address is a hash, so that it is the same in every run. */
struct th_place th_made_place(struct th_modules *modules, const char *module_name,
                              struct th_source_line line) {
    const struct th_module *module = find_or_add(
        modules, &(struct th_module){.kind = MODULE_MADE, .mapped.area.path = module_name});
    uint64_t name_hash = th_hash_text(line.function);
    uint64_t address = ((name_hash ^ 3 * th_hash_text(line.file ?: "")) >> 17) + line.line;
    struct th_made *name = th_row_enter(&modules->made_names, (struct th_key){name_hash, 0});
    struct th_made *made = module && name ? th_row_enter(&modules->made_places,
                                                         (struct th_key){module->number, address})
                                          : NULL;
    if (!made)
        return (struct th_place){UNKNOWN_MODULE, 0};
    name->line.function = name->line.function ?: th_text(&modules->names, line.function);
    if (!made->line.function)
        made->line = (struct th_source_line){name->line.function,
                                             th_text(&modules->names, line.file), line.line};
    return (struct th_place){module->number, address};
}

/* The files of the system are seldom written over, and copying them would cost every profile. */
static bool is_of_the_system(const struct th_module *module) {
    const struct th_mapped *mapped = &module->mapped;
    return mapped->is_at_path && !*mapped->root && !th_starts_with(module->path, "/usr/local/") &&
           (th_starts_with(module->path, "/usr/") || th_starts_with(module->path, "/lib"));
}

static void open_image(struct th_module *module, size_t *copy_budget_bytes) {
    module->was_opened = true;
    if (th_elfutils_load())
        module->error = -ELIBACC;
    else if (module->kind == MODULE_VDSO)
        module->error = th_image_open_vdso(&module->image);
    else
        module->error = th_image_open(&module->mapped, &module->image);
    if (module->error == -ESTALE)
        module->error = th_image_open_from_memory(&module->mapped, &module->image);
    if (module->image && copy_budget_bytes && !is_of_the_system(module))
        th_debug_hold(module->image, copy_budget_bytes);
}

static bool has_same_contents(struct th_module *known, const struct th_mapped *later) {
    return later->status.st_dev == known->mapped.status.st_dev &&
           th_same_contents(&later->status, &known->mapped.status) &&
           (!known->image || th_image_is_intact(known->image));
}

/* Whether a file that cannot be found is the last one that had its path and inode. An inode is soon
 * used again, but not while a process has it mapped. A file's data is mapped after its code. */
static bool is_still_mapped(const struct th_module *known, const struct th_mapped *later) {
    const struct th_area *area = &later->area;
    if (!area->as_of_ns)
        return true;
    return (known->mapped.pid == later->pid || known->mapped.pid == later->parent) &&
           known->mapped.area.generation == area->generation && (area->generation || area->is_data);
}

static struct th_module *add_found(struct th_modules *modules, const struct th_module *wanted) {
    struct th_module *module = add(modules, wanted);
    char path[PATH_MAX];
    if (module && th_mapped_own_path(&module->mapped, path))
        module->path = th_text(&modules->names, path);
    return module;
}

static struct th_module *add_missing(struct th_modules *modules, struct th_module *wanted,
                                     int error) {
    struct th_image *image = NULL;
    if (!wanted->mapped.area.is_data && !th_elfutils_load())
        th_image_open_from_memory(&wanted->mapped, &image);
    wanted->was_opened = true;
    wanted->is_lost = !image;
    wanted->error = image ? 0 : error;
    struct th_module *module = image ? add(modules, wanted) : find_or_add(modules, wanted);
    if (module && image) {
        module->image = image;
        image->path = module->path;
    } else {
        th_image_close(image);
    }
    return module;
}

static struct th_module *add_file(struct th_modules *modules, struct th_module *wanted,
                                  char *path) {
    struct th_mapped *mapped = &wanted->mapped;
    int error = th_mapped_find(mapped, path);
    struct th_module *known = find(modules, wanted);
    if (known && error && th_mapped_is_at(mapped, known->path)) /* in a chroot that has ended */
        error = 0;
    if (known && (error ? is_still_mapped(known, mapped) : has_same_contents(known, mapped))) {
        known->mapped.pid = mapped->pid;
        if (!known->was_opened && !mapped->area.is_data) {
            known->mapped.area = mapped->area;
            known->mapped.area.path = th_text(&modules->names, path);
        }
        return known;
    }
    if (known)
        known->mapped.pid = -1;
    return error ? add_missing(modules, wanted, error) : add_found(modules, wanted);
}

/* A 32-bit process has another vDSO than ours. */
static bool is_our_vdso(const struct th_area *area) {
    return strcmp(area->path, "[vdso]") == 0 && area->start > UINT32_MAX;
}

struct th_module *th_modules_add(struct th_modules *modules, const struct th_area *area, pid_t pid,
                                 pid_t parent) {
    struct th_module wanted = {.kind = area->inode         ? MODULE_FILE
                                       : is_our_vdso(area) ? MODULE_VDSO
                                                           : MODULE_MEMORY,
                               .mapped = {*area, pid, .parent = parent}};
    if (wanted.kind != MODULE_FILE)
        return find_or_add(modules, &wanted);
    char *path = strdup(area->path);
    struct th_module *module = path ? add_file(modules, &wanted, path) : NULL;
    free(path);
    if (module && !module->was_opened && !area->is_data)
        open_image(module, &modules->copy_budget_bytes);
    return module;
}

struct th_image *th_module_image(struct th_module *module) {
    if (UNLIKELY(!module->was_opened) &&
        (module->kind == MODULE_FILE || module->kind == MODULE_VDSO))
        open_image(module, NULL);
    return module->image;
}

/* Loading elfutils takes longer than some processes live. */
struct th_modules *th_modules_new(void) {
    th_elfutils_load();
    struct th_modules *modules = calloc(1, sizeof *modules);
    if (modules && th_modules_add_memory(modules, "[unknown]")) {
        modules->made_places = modules->made_names = ROWS_OF(struct th_made);
        modules->copy_budget_bytes =
            th_memory_is_limited() ? LIMITED_COPY_BUDGET_BYTES : COPY_BUDGET_BYTES;
        return modules;
    }
    th_modules_free(modules);
    return NULL;
}

static void free_module(struct th_module *module) {
    th_lines_close(module->lines);
    th_lookup_clear(&module->lookup);
    if (module->moment_ns == LATEST_MOMENT) {
        th_perf_map_clear(module->perf_map);
        free(module->perf_map);
    }
    th_image_close(module->image);
    free(module);
}

static void leave_alone(void *module) {
    (void)module;
}

void th_modules_free(struct th_modules *modules) {
    if (!modules)
        return;
    tdestroy(modules->index, leave_alone);
    for (uint32_t i = 0; i < modules->count; i++)
        free_module(modules->all[i]);
    th_rules_clear(&modules->rules);
    th_rows_free(&modules->script_functions);
    th_rows_free(&modules->made_places);
    th_rows_free(&modules->made_names);
    th_arena_free(&modules->names);
    free(modules->all);
    free(modules);
}
