#include "symbols/modules.h"

#include "base/error.h"
#include "symbols/assembly.h"
#include "symbols/debug.h"
#include "symbols/go.h"
#include "symbols/registry.h"

static struct th_module *numbered(const struct th_modules *modules, uint32_t number) {
    return modules->all[number < modules->count ? number : UNKNOWN_MODULE];
}

static struct th_image *readable_image(struct th_module *module) {
    struct th_image *image = th_module_image(module);
    return image && th_image_is_intact(image) ? image : NULL;
}

size_t th_modules_code_files(const struct th_modules *modules) {
    return modules->code_files;
}

const char *th_module_path(const struct th_modules *modules, uint32_t module) {
    return numbered(modules, module)->path;
}

uint32_t th_module_by_path_alone(struct th_modules *modules, uint32_t module) {
    const struct th_module *found = th_modules_add_memory(modules, th_module_path(modules, module));
    return found ? found->number : module;
}

const char *th_module_build_id(struct th_modules *modules, uint32_t module) {
    const struct th_image *image = th_module_image(numbered(modules, module));
    return image ? image->build_id : "";
}

const char *th_module_warning(struct th_modules *modules, uint32_t module) {
    struct th_module *found = numbered(modules, module);
    if (found->kind == MODULE_ANONYMOUS) {
        th_perf_map_update(found->perf_map, &modules->names);
        return found->perf_map->warning;
    }
    struct th_image *image = th_module_image(found);
    if (found->error == -ESTALE || (image && !th_image_is_intact(image)))
        return "it was deleted or changed before tallyho could read it, so its names are lost; "
               "leave it in place until tallyho ends";
    if (image)
        return image->warning;
    if (found->error == 0 || found->error == -ENOEXEC)
        return NULL;
    if (found->error == -ELIBACC)
        return th_elfutils_load();
    return th_names_format(&modules->names, "it cannot be read (%s), so it has no names%s",
                           th_error_words(-found->error),
                           found->error == -EACCES ? "; make it readable" : "");
}

enum th_namelessness th_module_namelessness(struct th_modules *modules, uint32_t module) {
    struct th_module *found = numbered(modules, module);
    if (found->kind == MODULE_ANONYMOUS)
        return NAMELESS_GENERATED;
    struct th_image *image = found->kind == MODULE_FILE ? readable_image(found) : NULL;
    return image && !th_debug_has_section(image, ".symtab") ? NAMELESS_STRIPPED : NAMELESS_FOR_GOOD;
}

bool th_symbol_at(struct th_modules *modules, struct th_place place, struct th_symbol *symbol) {
    struct th_module *module = numbered(modules, place.module);
    *symbol = (struct th_symbol){.start = place.address};
    if (module->kind == MODULE_ANONYMOUS) {
        symbol->module = module->perf_map->module;
        th_perf_map_symbol(module->perf_map, &modules->names, module->moment_ns, place.address,
                           symbol);
        return symbol->name;
    }
    if (th_module_image(module))
        th_lookup_symbol(&module->lookup, module->image, &modules->names, place.address, symbol);
    symbol->module = place.module;
    return symbol->name;
}

size_t th_lines_at(struct th_modules *modules, struct th_place place, struct th_source_line *lines,
                   size_t room) {
    struct th_module *module = numbered(modules, place.module);
    struct th_image *image = readable_image(module);
    if (!image || (!module->lines && !(module->lines = th_lines_open(image))))
        return 0;
    return th_lines_find(module->lines, &modules->names, place.address, lines, room)
               ?: th_go_lines(image, &modules->names, place.address, lines, room);
}

size_t th_disassemble(struct th_modules *modules, struct th_place place, char *text, size_t size) {
    struct th_image *image = readable_image(numbered(modules, place.module));
    return image && size ? th_assembly_write(image, place.address, text, size) : 0;
}
