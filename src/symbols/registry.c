#include "symbols/registry.h"

#include <errno.h>
#include <search.h>
#include <stdlib.h>
#include <string.h>

static int compare(const void *left, const void *right) {
    const struct th_module *a = left, *b = right;
    if (a->mapped.inode != b->mapped.inode)
        return a->mapped.inode < b->mapped.inode ? -1 : 1;
    if (a->mapped.is_stale != b->mapped.is_stale)
        return a->mapped.is_stale ? 1 : -1;
    if (a->perf_map.pid != b->perf_map.pid)
        return a->perf_map.pid < b->perf_map.pid ? -1 : 1;
    return a->kind != b->kind ? (int)a->kind - (int)b->kind : strcmp(a->path, b->path);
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

/* Whether a later mapping of the same path and inode is of the same contents. */
static bool is_same_file(struct th_module *known, const struct th_mapped *later) {
    if (known->kind != MODULE_FILE || later->is_stale)
        return true;
    if (known->image && !th_image_is_intact(known->image))
        return false;
    return !later->is_at_path || th_same_contents(&later->status, &known->mapped.status);
}

/* Takes over the path of `wanted`. */
static struct th_module *find_or_add(struct th_modules *modules, struct th_module *wanted) {
    struct th_module **node = tfind(wanted, &modules->index, compare);
    if (node && is_same_file(*node, &wanted->mapped)) {
        free(wanted->path);
        return *node;
    }
    struct th_module *module = make_room(modules) ? malloc(sizeof *module) : NULL;
    if (module)
        *module = *wanted;
    if (!module || !(node = tsearch(module, &modules->index, compare))) {
        free(wanted->path);
        free(module);
        return NULL;
    }
    module->number = modules->count++;
    return *node = modules->all[module->number] = module;
}

struct th_module *th_modules_add_memory(struct th_modules *modules, const char *name, pid_t pid) {
    struct th_module wanted = {
        .kind = pid ? MODULE_ANONYMOUS : MODULE_MEMORY, .path = strdup(name), .perf_map.pid = pid};
    return wanted.path ? find_or_add(modules, &wanted) : NULL;
}

/* A 32-bit process has another vDSO than ours. */
static bool is_our_vdso(const struct th_area *area) {
    return strcmp(area->path, "[vdso]") == 0 && area->start > UINT32_MAX;
}

struct th_module *th_modules_add(struct th_modules *modules, const struct th_area *area,
                                 pid_t pid) {
    struct th_module wanted = {.kind = area->inode         ? MODULE_FILE
                                       : is_our_vdso(area) ? MODULE_VDSO
                                                           : MODULE_MEMORY,
                               .path = strdup(area->path)};
    if (!wanted.path)
        return NULL;
    if (wanted.kind == MODULE_FILE)
        th_mapped_note(&wanted.mapped, area, wanted.path, pid);
    return find_or_add(modules, &wanted);
}

struct th_image *th_module_image(struct th_module *module) {
    if (LIKELY(module->was_opened) || (module->kind != MODULE_FILE && module->kind != MODULE_VDSO))
        return module->image;
    module->was_opened = true;
    if (th_elfutils_load())
        module->error = -ELIBACC;
    else if (module->kind == MODULE_VDSO)
        module->error = th_image_open_vdso(&module->image);
    else
        module->error = th_image_open(&module->mapped, &module->image);
    return module->image;
}

struct th_modules *th_modules_new(void) {
    struct th_modules *modules = calloc(1, sizeof *modules);
    if (modules && th_modules_add_memory(modules, "[unknown]", 0))
        return modules;
    th_modules_free(modules);
    return NULL;
}

static void free_module(struct th_module *module) {
    th_lines_close(module->lines);
    th_lookup_clear(&module->lookup);
    th_perf_map_clear(&module->perf_map);
    th_image_close(module->image);
    free(module->path);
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
    th_names_clear(&modules->names);
    free(modules->all);
    free(modules);
}
