#include "symbols/modules.h"

#include "base/error.h"
#include "symbols/assembly.h"
#include "symbols/debug.h"
#include "symbols/go.h"
#include "symbols/registry.h"

#include <stdlib.h>
#include <string.h>

static struct th_module *numbered(const struct th_modules *modules, uint32_t number) {
    return modules->all[number < modules->count ? number : UNKNOWN_MODULE];
}

/* ---- Scripts ----
 * An address is the function's first line, a hash of its name, and then the line plus 1, which is 0
 * for the function's start. It fits in a double, for those who read JSON. */

enum { SCRIPT_LINES = 1 << 20, SCRIPT_NAMES = 1 << 12 };

struct script_function {
    struct th_key key; /* its module and start */
    const char *name;
};

struct th_place th_script_function(struct th_modules *modules, const char *path, const char *name,
                                   uint32_t first_line) {
    const struct th_module *module = th_modules_add_script(modules, path);
    uint64_t hash = th_hash_text(name), line = first_line < SCRIPT_LINES ? first_line : 0;
    modules->script_functions.row_bytes = sizeof(struct script_function);
    for (uint64_t i = 0; module && i < SCRIPT_NAMES; i++) {
        uint64_t start = (line * SCRIPT_NAMES + (hash + i) % SCRIPT_NAMES) * SCRIPT_LINES;
        struct script_function *function =
            th_row_enter(&modules->script_functions, (struct th_key){module->number, start});
        if (!function)
            break;
        function->name = function->name ?: th_text(&modules->names, name);
        if (strcmp(function->name, name) == 0)
            return (struct th_place){module->number, start};
    }
    return (struct th_place){UNKNOWN_MODULE, 0};
}

struct th_place th_script_line(struct th_place function, uint32_t line) {
    function.address += (line < SCRIPT_LINES - 1 ? line : 0) + 1;
    return function;
}

bool th_module_is_script(const struct th_modules *modules, uint32_t module) {
    return numbered(modules, module)->kind == MODULE_SCRIPT;
}

static struct th_symbol script_symbol(const struct th_modules *modules, struct th_place place) {
    uint64_t start = place.address - place.address % SCRIPT_LINES;
    const struct script_function *function =
        th_row_find(&modules->script_functions, (struct th_key){place.module, start});
    return (struct th_symbol){
        .name = function ? function->name : NULL, .start = start, .is_script = true};
}

static size_t script_line(const struct th_modules *modules, struct th_place place,
                          struct th_source_line *source) {
    uint64_t offset = place.address % SCRIPT_LINES;
    uint64_t line = offset ? offset - 1 : place.address / SCRIPT_LINES / SCRIPT_NAMES;
    *source = (struct th_source_line){script_symbol(modules, place).name,
                                      th_module_path(modules, place.module), (uint32_t)line};
    return line > 0;
}

/* ---- Modules ---- */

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
    return th_format(&modules->names, "it cannot be read (%s), so it has no names%s",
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

static struct th_source_line made_line(const struct th_modules *modules, struct th_place place) {
    const struct th_made *made =
        th_row_find(&modules->made_places, (struct th_key){place.module, place.address});
    return made ? made->line : (struct th_source_line){0};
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
    if (module->kind == MODULE_SCRIPT)
        *symbol = script_symbol(modules, place);
    else if (module->kind == MODULE_MADE)
        *symbol = (struct th_symbol){made_line(modules, place).function, place.address,
                                     .is_generated = true};
    else if (th_module_image(module))
        th_lookup_symbol(&module->lookup, module->image, &modules->names, place.address, symbol);
    symbol->module = place.module;
    return symbol->name;
}

bool th_linkage_table_at(struct th_modules *modules, struct th_place place,
                         struct th_symbol *table) {
    const struct th_image *image = th_module_image(numbered(modules, place.module));
    const GElf_Shdr *section = image ? th_image_stub_section(image, place.address) : NULL;
    if (section)
        *table = (struct th_symbol){.start = section->sh_addr, section->sh_size, place.module};
    return section;
}

size_t th_lines_from(struct th_modules *modules, struct th_place place,
                     struct th_source_line *lines, size_t room, uint64_t *until) {
    struct th_module *module = numbered(modules, place.module);
    struct th_image *image = readable_image(module);
    *until = module->kind == MODULE_SCRIPT ? place.address + 1 : UINT64_MAX;
    if (module->kind == MODULE_SCRIPT && room > 0)
        return script_line(modules, place, lines);
    if (module->kind == MODULE_MADE && room > 0) {
        *until = place.address + 1;
        lines[0] = made_line(modules, place);
        return lines[0].file != NULL;
    }
    if (!image || (!module->lines && !(module->lines = th_lines_open(image))))
        return 0;
    size_t count = th_lines_find(module->lines, &modules->names, place.address, lines, room, until);
    if (count == 0 && (count = th_go_lines(image, &modules->names, place.address, lines, room)))
        *until = place.address + 1;
    return count;
}

size_t th_lines_at(struct th_modules *modules, struct th_place place, struct th_source_line *lines,
                   size_t room) {
    uint64_t until;
    return th_lines_from(modules, place, lines, room, &until);
}

const struct th_image *th_module_code(struct th_modules *modules, uint32_t module) {
    return readable_image(numbered(modules, module));
}

uint64_t th_branch_target(struct th_modules *modules, struct th_place place) {
    const struct th_image *image = th_module_code(modules, place.module);
    struct th_bytes code = image ? th_image_bytes(image, place.address) : (struct th_bytes){0};
    struct th_flow flow;
    return code.length && th_assembly_flow(image->header.e_machine, code.start, code.length,
                                           place.address, &flow)
               ? flow.target
               : 0;
}

/* ---- The cost of lines ---- */

enum { QUICK_TO_UNPACK_BYTES = 256 << 10 };

bool th_lines_are_slow(struct th_modules *modules, uint32_t module) {
    struct th_image *image = module < modules->count ? th_module_image(modules->all[module]) : NULL;
    struct th_section section;
    if (!image || !th_image_is_intact(image))
        return false;
    bool has_lines =
        th_section_named(image->file.elf, ".debug_info", &section) ||
        (th_debug_file(image) && th_section_named(th_debug_file(image), ".debug_info", &section));
    return has_lines && section.header.sh_flags & SHF_COMPRESSED &&
           section.header.sh_size > QUICK_TO_UNPACK_BYTES;
}

size_t th_quick_lines_at(struct th_modules *modules, struct th_place place,
                         struct th_source_line *lines, size_t room) {
    struct th_symbol symbol;
    size_t count =
        th_lines_are_slow(modules, place.module) ? 0 : th_lines_at(modules, place, lines, room);
    if (count == 0)
        lines[count++] = (struct th_source_line){0};
    if (th_symbol_at(modules, place, &symbol))
        lines[count - 1].function = symbol.name;
    return count;
}

/* ---- Predecessors ----
 * A function is decoded from its start, and each way into each instruction is counted: from the one
 * above it, by a branch, or through an address that the code takes, as a jump table does. */

enum { LONGEST_FUNCTION = 16 << 20, LONGEST_TABLE = 4096, SEVERAL = 2 };

struct instruction {
    uint32_t offset; /* in the function */
    uint32_t from;   /* the index of one that leads to it */
    uint8_t ways_in; /* up to SEVERAL, which also stands for one from an unknown place */
    uint8_t kind;
};

struct function {
    struct th_key key; /* its module and start */
    struct instruction *each;
    uint32_t count;
    bool was_read;
};

struct reader {
    const struct th_image *image;
    struct function *function;
    uint64_t start, bytes;
    uint64_t *targets; /* of each instruction */
    bool has_indirect_jump;
};

static int by_offset(const void *offset, const void *instruction) {
    return th_compare(*(const uint64_t *)offset, ((const struct instruction *)instruction)->offset);
}

static struct instruction *find(const struct function *function, uint64_t address) {
    uint64_t offset = address - function->key.low;
    if (function->count == 0 || offset > function->each[function->count - 1].offset)
        return NULL;
    return bsearch(&offset, function->each, function->count, sizeof *function->each, by_offset);
}

/* A byte that is no instruction may be data, and leads nowhere. */
static void decode(struct reader *reader, const uint8_t *code) {
    struct function *function = reader->function;
    struct th_flow flow;
    for (uint32_t offset = 0; offset < reader->bytes; offset += flow.length) {
        if (!th_assembly_flow(reader->image->header.e_machine, code + offset,
                              reader->bytes - offset, reader->start + offset, &flow))
            flow = (struct th_flow){.kind = FLOW_END, .length = 1};
        reader->has_indirect_jump |= flow.kind == FLOW_INDIRECT_JUMP;
        reader->targets[function->count] = flow.target;
        function->each[function->count++] =
            (struct instruction){offset, .kind = (uint8_t)flow.kind};
    }
}

static void add_way_in(struct instruction *to, uint32_t from) {
    to->from = from;
    to->ways_in = to->ways_in ? SEVERAL : 1;
}

/* Takes what is at `table` for a jump table: 4-byte offsets from it, or 8-byte addresses. Nothing
 * gives its length, so it ends where it stops making sense. Reading too far only adds doubt. */
static void mark_table(const struct reader *reader, uint64_t table, size_t entry_bytes) {
    struct th_bytes entries = th_image_bytes(reader->image, table);
    for (size_t i = 0; i < MIN(entries.length / entry_bytes, LONGEST_TABLE); i++) {
        uint64_t entry = 0;
        memcpy(&entry, entries.start + i * entry_bytes, entry_bytes);
        uint64_t address = entry_bytes == sizeof entry ? entry : table + (uint64_t)(int32_t)entry;
        struct instruction *to = find(reader->function, address);
        if (to)
            to->ways_in = SEVERAL;
        else if (address - reader->start < reader->bytes ||
                 !th_image_has_code(reader->image, address))
            return;
    }
}

static void follow_target(const struct reader *reader, uint32_t index) {
    uint64_t target = reader->targets[index];
    uint8_t kind = reader->function->each[index].kind;
    struct instruction *to = target ? find(reader->function, target) : NULL;
    if (kind == FLOW_BRANCH || kind == FLOW_JUMP) {
        if (to)
            add_way_in(to, index);
    } else if (to) {
        to->ways_in = SEVERAL;
    } else if (target && reader->has_indirect_jump) {
        mark_table(reader, target, sizeof(int32_t));
        mark_table(reader, target, sizeof(uint64_t));
    }
}

/* The padding after a jump never runs, so it is no way into the code below it. */
static void count_ways_in(const struct reader *reader) {
    struct instruction *each = reader->function->each;
    each[0].ways_in = SEVERAL;
    for (uint32_t i = 0; i < reader->function->count; i++)
        follow_target(reader, i);
    for (uint32_t i = 0; i + 1 < reader->function->count; i++)
        if (each[i].kind < FLOW_JUMP && (each[i].kind != FLOW_NOP || each[i].ways_in > 0))
            add_way_in(&each[i + 1], i);
}

/* Without memory or code, the function is left with no instructions. */
static void read_function(struct th_image *image, const struct th_symbol *symbol,
                          struct function *function) {
    if (!th_image_is_intact(image) || !th_image_has_code(image, symbol->start))
        return;
    struct th_bytes code = th_image_bytes(image, symbol->start);
    struct reader reader = {image, function, symbol->start,
                            .bytes = MIN(symbol->bytes, code.length)};
    if (reader.bytes == 0 || reader.bytes > LONGEST_FUNCTION)
        return;
    function->each = calloc(reader.bytes, sizeof *function->each);
    reader.targets = malloc(reader.bytes * sizeof *reader.targets);
    if (function->each && reader.targets)
        decode(&reader, code.start);
    if (function->each && reader.targets && function->count > 0) {
        count_ways_in(&reader);
        function->each =
            realloc(function->each, function->count * sizeof *function->each) ?: function->each;
    }
    free(reader.targets);
}

static const struct function *function_at(struct th_predecessors *known, struct th_place place) {
    struct th_image *image = th_module_image(known->modules->all[place.module]);
    struct th_symbol symbol;
    if (!image)
        return NULL;
    th_symbol_at(known->modules, place, &symbol);
    known->functions.row_bytes = sizeof(struct function);
    struct function *function =
        th_row_enter(&known->functions, (struct th_key){place.module, symbol.start});
    if (function && !function->was_read) {
        function->was_read = true;
        read_function(image, &symbol, function);
    }
    return function;
}

bool th_predecessor_of(struct th_predecessors *known, struct th_place place,
                       struct th_predecessor *predecessor) {
    const struct function *function = function_at(known, place);
    const struct instruction *stopped = function ? find(function, place.address) : NULL;
    if (!stopped || stopped->ways_in != 1 || stopped->kind == FLOW_RESUMABLE)
        return false;
    const struct instruction *before = &function->each[stopped->from];
    *predecessor = (struct th_predecessor){{place.module, function->key.low + before->offset},
                                           before->kind == FLOW_SYSTEM_CALL};
    return true;
}

void th_predecessors_free(struct th_predecessors *known) {
    for (uint32_t i = 0; i < known->functions.count; i++)
        free(((struct function *)th_row(&known->functions, i))->each);
    th_rows_free(&known->functions);
}
