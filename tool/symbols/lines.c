#include "symbols/lines.h"

#include "base/rows.h"
#include "base/shortage.h"
#include "symbols/debug.h"
#include "symbols/ranges.h"

#include <stdlib.h>
#include <string.h>

/* ---- Line tables ----
 * The line and file of each instruction of one DWARF unit. */

struct th_line_span {
    uint64_t start, end;
    uint32_t file, line; /* the first is an index into the unit's files */
};

/* A zeroed one is empty. free() its spans. */
struct th_line_table {
    struct th_line_span *spans;
    size_t count, room;
};

/* The linker leaves the lines of code that it discarded at address 0 or 1, from where a long
 * function's reach into real code. libdw sorts all rows by address, which mixes the two. So the
 * line program is run here, a sequence at a time. DWARF 5 describes it in section 6.2. */

struct machine {
    struct th_line_table *table;
    const struct th_image *image;
    bool has_failed; /* for want of memory */

    struct th_bytes program, operand_counts;
    uint8_t instruction_bytes, line_range, opcode_base;
    int8_t line_base;

    struct sequence {
        uint64_t address, file, line;
        bool is_placed, is_kept;
        struct th_line_span open; /* the latest row, which the next one ends */
    } now;
};

static const struct sequence new_sequence = {.file = 1, .line = 1};

/* The lists of folders and files are left to libdw. */
static bool read_header(struct machine *machine, struct th_bytes bytes) {
    uint64_t length = th_bytes_number(&bytes, 4);
    size_t offset_bytes = length == UINT32_MAX ? 8 : 4;
    bytes = th_bytes_take(&bytes, offset_bytes == 8 ? th_bytes_number(&bytes, 8) : length);
    uint64_t version = th_bytes_number(&bytes, 2);
    th_bytes_take(&bytes, version >= 5 ? 2 : 0); /* the sizes of an address and a selector */
    struct th_bytes header = th_bytes_take(&bytes, th_bytes_number(&bytes, offset_bytes));
    machine->program = bytes;
    machine->instruction_bytes = (uint8_t)th_bytes_number(&header, 1);
    th_bytes_take(&header, version >= 4 ? 2 : 1); /* about bundles and breakpoints */
    machine->line_base = (int8_t)th_bytes_number(&header, 1);
    machine->line_range = (uint8_t)th_bytes_number(&header, 1);
    machine->opcode_base = (uint8_t)th_bytes_number(&header, 1);
    machine->operand_counts = header;
    return version >= 2 && version <= 5 && machine->line_range && machine->opcode_base;
}

static bool add_span(struct th_line_table *table, struct th_line_span span) {
    if (table->count == table->room) {
        size_t room = MAX(2 * table->room, 256);
        struct th_line_span *spans = reallocarray(table->spans, room, sizeof *spans);
        if (!spans)
            return false;
        table->spans = spans;
        table->room = room;
    }
    table->spans[table->count++] = span;
    return true;
}

static void add_row(struct machine *machine) {
    struct sequence *now = &machine->now;
    now->open.end = now->address;
    if (now->is_kept && now->open.start && now->open.start < now->open.end)
        machine->has_failed |= !add_span(machine->table, now->open);
    now->open = (struct th_line_span){now->address, 0, (uint32_t)now->file, (uint32_t)now->line};
}

static void run_extended(struct machine *machine) {
    struct th_bytes operands =
        th_bytes_take(&machine->program, th_bytes_leb128(&machine->program, false));
    uint64_t opcode = th_bytes_number(&operands, 1);
    struct sequence *now = &machine->now;
    if (opcode == DW_LNE_end_sequence) {
        add_row(machine);
        *now = new_sequence;
    } else if (opcode == DW_LNE_set_address) {
        now->address = th_bytes_number(&operands, operands.length);
        if (!now->is_placed)
            now->is_kept = now->address > 1 && th_image_has_code(machine->image, now->address);
        now->is_placed = true;
    }
}

static void advance(struct machine *machine, uint64_t instructions) {
    machine->now.address += instructions * machine->instruction_bytes;
}

static void run_standard(struct machine *machine, uint8_t opcode) {
    struct th_bytes *program = &machine->program;
    switch (opcode) {
    case DW_LNS_copy:
        add_row(machine);
        break;
    case DW_LNS_advance_pc:
        advance(machine, th_bytes_leb128(program, false));
        break;
    case DW_LNS_advance_line:
        machine->now.line += th_bytes_leb128(program, true);
        break;
    case DW_LNS_set_file:
        machine->now.file = th_bytes_leb128(program, false);
        break;
    case DW_LNS_const_add_pc:
        advance(machine, (255U - machine->opcode_base) / machine->line_range);
        break;
    case DW_LNS_fixed_advance_pc:
        machine->now.address += th_bytes_number(program, 2);
        break;
    default:
        for (uint64_t i = th_bytes_number_at(machine->operand_counts, opcode - 1U, 1); i > 0; i--)
            th_bytes_leb128(program, false);
    }
}

static void run_special(struct machine *machine, int adjusted) {
    advance(machine, (uint64_t)(adjusted / machine->line_range));
    machine->now.line += (uint64_t)(machine->line_base + adjusted % machine->line_range);
    add_row(machine);
}

static int by_start(const void *left, const void *right) {
    const struct th_line_span *a = left, *b = right;
    return th_compare(a->start, b->start);
}

/* Runs the line program at the start of `program`. False without memory. */
static bool line_table_read(struct th_line_table *table, struct th_bytes program,
                            const struct th_image *image) {
    struct machine machine = {.table = table, .image = image, .now = new_sequence};
    if (!read_header(&machine, program))
        return true;
    while (machine.program.length && !machine.has_failed) {
        uint8_t opcode = (uint8_t)th_bytes_number(&machine.program, 1);
        if (opcode == 0)
            run_extended(&machine);
        else if (opcode < machine.opcode_base)
            run_standard(&machine, opcode);
        else
            run_special(&machine, opcode - machine.opcode_base);
    }
    if (table->count)
        qsort(table->spans, table->count, sizeof *table->spans, by_start);
    return !machine.has_failed;
}

/* The last span that starts at or below the address, if it holds it; or else NULL. Lowers `until`
 * to where that may change. */
static const struct th_line_span *line_table_find(const struct th_line_table *table,
                                                  uint64_t address, uint64_t *until) {
    size_t low = 0, high = table->count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (table->spans[middle].start <= address)
            low = middle + 1;
        else
            high = middle;
    }
    if (low < table->count)
        *until = MIN(*until, table->spans[low].start);
    const struct th_line_span *span = low > 0 ? &table->spans[low - 1] : NULL;
    if (!span || address >= span->end)
        return NULL;
    *until = MIN(*until, span->end);
    return span;
}

/* ---- Units and inlined functions ----
 * libdw finds a unit only through .debug_aranges, which Clang leaves out, and searches a whole unit
 * for each address. So units, their functions and the scopes in those get an index here, each when
 * it is first needed. */

enum { DEEPEST_NESTING = 256 };

/* A function, an inlined one, or a block. */
struct scope {
    struct scope *next; /* in the unit */
    Dwarf_Die entry;
    bool is_indexed, is_block, is_described;
    struct th_ranges code;      /* to the scopes just inside it */
    struct th_source_line call; /* its name, and where it was inlined */
};

struct unit {
    struct unit *next;
    Dwarf_Die entry;
    Dwarf_Die contents; /* the same, or the entry in its .dwo or .dwp file */
    struct th_packed_unit packed;
    bool is_indexed;
    struct scope *scopes;
    const char **files;    /* those that have been asked for, by number */
    struct th_ranges code; /* to functions */
    struct th_line_table table;
};

struct th_lines {
    struct th_image *image;
    struct unit *units;
    struct th_ranges code; /* to units */
};

/* The linker leaves code that it discarded at address 0 or 1, where a long function reaches into
 * real code. Returns whether the entry has any other. */
static bool add_code(const struct th_lines *lines, Dwarf_Die *entry, struct th_ranges *code,
                     void *value) {
    bool has_code = false;
    Dwarf_Addr base, start, end;
    for (ptrdiff_t at = 0; (at = th_dw.dwarf_ranges(entry, at, &base, &start, &end)) > 0;) {
        if (start > 1 && th_image_has_code(lines->image, start)) {
            has_code = true;
            /* Of the copies of an inline function, the linker keeps the first. */
            if (!th_ranges_find(code, start))
                th_ranges_put(code, (struct th_range){start, end, 0, value});
        }
    }
    return has_code;
}

struct th_lines *th_lines_open(struct th_image *image) {
    struct th_lines *lines = calloc(1, sizeof *lines);
    Dwarf *dwarf = th_debug_dwarf(image);
    if (!lines || !dwarf)
        return lines;
    lines->image = image;
    Dwarf_Die entry;
    uint8_t type;
    for (Dwarf_CU *at = NULL;
         th_dw.dwarf_get_units(dwarf, at, &at, NULL, &type, &entry, NULL) == 0;) {
        struct unit *unit =
            type == DW_UT_compile || type == DW_UT_skeleton ? malloc(sizeof *unit) : NULL;
        if (!unit)
            continue;
        *unit = (struct unit){.next = lines->units, .entry = entry, .contents = entry};
        lines->units = unit;
        add_code(lines, &entry, &lines->code, unit);
    }
    return lines;
}

void th_lines_close(struct th_lines *lines) {
    if (!lines)
        return;
    for (struct unit *unit; (unit = lines->units); free(unit)) {
        lines->units = unit->next;
        for (struct scope *scope; (scope = unit->scopes); free(scope)) {
            unit->scopes = scope->next;
            th_ranges_clear(&scope->code);
        }
        free(unit->files);
        th_ranges_clear(&unit->code);
        free(unit->table.spans);
        th_packed_unit_close(&unit->packed);
    }
    th_ranges_clear(&lines->code);
    free(lines);
}

static void add_function(const struct th_lines *lines, struct unit *unit, Dwarf_Die *entry) {
    struct scope *function = malloc(sizeof *function);
    if (function && add_code(lines, entry, &unit->code, function)) {
        *function = (struct scope){unit->scopes, .entry = *entry};
        unit->scopes = function;
    } else {
        free(function);
    }
}

/* Functions also lie in namespaces, in types, and in other functions. */
static void add_functions(const struct th_lines *lines, struct unit *unit, Dwarf_Die *parent,
                          int depth) {
    Dwarf_Die child;
    if (depth == DEEPEST_NESTING || th_dw.dwarf_child(parent, &child))
        return;
    do {
        if (th_dw.dwarf_tag(&child) == DW_TAG_subprogram)
            add_function(lines, unit, &child);
        add_functions(lines, unit, &child, depth + 1);
    } while (th_dw.dwarf_siblingof(&child, &child) == 0);
}

static const char *text_of(Dwarf_Die *entry, unsigned name) {
    Dwarf_Attribute attribute;
    return th_dw.dwarf_formstring(th_dw.dwarf_attr_integrate(entry, name, &attribute));
}

static bool number_of(Dwarf_Die *entry, unsigned name, Dwarf_Word *number) {
    Dwarf_Attribute attribute;
    return th_dw.dwarf_formudata(th_dw.dwarf_attr(entry, name, &attribute), number) == 0;
}

static const char *full_path(struct unit *unit, struct th_arena *names, const char *file) {
    if (!file)
        return NULL;
    const char *folder = *file == '/' ? NULL : text_of(&unit->entry, DW_AT_comp_dir);
    size_t length = folder ? strlen(folder) : 0;
    if (length == 0 || (strncmp(file, folder, length) == 0 && file[length] == '/'))
        return th_text(names, file);
    return th_format(names, "%s/%s", folder, file);
}

/* libdw opens the file, and would wait on it were it a FIFO. */
static bool open_dwo(struct unit *unit, const char *path, Dwarf_Die *contents) {
    struct stat status;
    *contents = (Dwarf_Die){0};
    return stat(path, &status) == 0 && S_ISREG(status.st_mode) &&
           th_dw.dwarf_cu_info(unit->entry.cu, NULL, NULL, NULL, contents, NULL, NULL, NULL) == 0 &&
           contents->addr;
}

/* With -gsplit-dwarf, the functions are in another file. */
static void find_contents(struct th_image *image, struct unit *unit, struct th_arena *names) {
    const char *name = text_of(&unit->entry, DW_AT_dwo_name);
    const char *path =
        full_path(unit, names, name ? name : text_of(&unit->entry, DW_AT_GNU_dwo_name));
    Dwarf_Die split;
    if (!path)
        return;
    if (th_packed_unit_open(&unit->packed, image, &unit->entry, &split) ||
        open_dwo(unit, path, &split))
        unit->contents = split;
    else if (!image->warning)
        image->warning = th_format(
            names,
            "its inlined functions are not shown, since %.500s is missing or from another build; "
            "put that back, or put the matching %.255s.dwp beside it",
            path, basename(image->path));
}

static void index_unit(struct th_lines *lines, struct unit *unit, struct th_arena *names) {
    struct th_image *image = lines->image;
    Dwarf_Word offset;
    unit->is_indexed = true;
    if (number_of(&unit->entry, DW_AT_stmt_list, &offset)) {
        struct th_bytes all = th_section_bytes(th_dw.dwarf_getelf(image->dwarf), ".debug_line");
        if (!line_table_read(&unit->table, th_bytes_from(all, offset), image))
            th_shortage_note(ENOMEM);
    }
    find_contents(image, unit, names);
    add_functions(lines, unit, &unit->contents, 0);
}

/* Of two scopes that claim an address, the first has it. */
static void fill_gaps(struct th_ranges *code, uint64_t start, uint64_t end, struct scope *scope) {
    while (start < end) {
        const struct th_range *taken = th_ranges_find(code, start) ?: th_ranges_above(code, start);
        uint64_t next = taken ? taken->end : end;
        th_ranges_put(code,
                      (struct th_range){start, MIN(taken ? taken->start : end, end), 0, scope});
        start = next;
    }
}

static void add_scope(struct unit *unit, struct scope *outer, Dwarf_Die *entry) {
    int tag = th_dw.dwarf_tag(entry);
    if (tag == DW_TAG_subprogram || tag == DW_TAG_variable || tag == DW_TAG_formal_parameter)
        return;
    struct scope *scope = NULL;
    Dwarf_Addr base, start, end;
    for (ptrdiff_t at = 0; (at = th_dw.dwarf_ranges(entry, at, &base, &start, &end)) > 0;) {
        if (!scope && (scope = th_needed(malloc(sizeof *scope)))) {
            *scope =
                (struct scope){unit->scopes, *entry, .is_block = tag != DW_TAG_inlined_subroutine};
            unit->scopes = scope;
        }
        if (scope)
            fill_gaps(&outer->code, start, end, scope);
    }
}

static void index_scope(struct unit *unit, struct scope *scope) {
    Dwarf_Die inner;
    scope->is_indexed = true;
    for (int end = th_dw.dwarf_child(&scope->entry, &inner); !end;
         end = th_dw.dwarf_siblingof(&inner, &inner))
        add_scope(unit, scope, &inner);
}

/* The value at the address, or NULL. Lowers `until` to where that changes. */
static void *value_at(const struct th_ranges *code, uint64_t address, uint64_t *until) {
    const struct th_range *found = th_ranges_find(code, address);
    const struct th_range *above = found ? NULL : th_ranges_above(code, address);
    *until = MIN(*until, found ? found->end : above ? above->start : UINT64_MAX);
    return found ? found->value : NULL;
}

/* The function that holds the address, and then each that was inlined there. */
static size_t find_functions(struct unit *unit, uint64_t address,
                             struct scope *functions[DEEPEST_NESTING], uint64_t *until) {
    size_t count = 0;
    for (struct scope *scope = value_at(&unit->code, address, until);
         scope && count < DEEPEST_NESTING; scope = value_at(&scope->code, address, until)) {
        if (!scope->is_block)
            functions[count++] = scope;
        if (!scope->is_indexed)
            index_scope(unit, scope);
    }
    return count;
}

static const char *name_of(Dwarf_Die *function, struct th_arena *names) {
    static const unsigned attributes[] = {DW_AT_linkage_name, DW_AT_MIPS_linkage_name, DW_AT_name};
    for (size_t i = 0; i < LENGTH(attributes); i++) {
        const char *name = text_of(function, attributes[i]);
        if (name)
            return th_demangle(names, name);
    }
    return NULL;
}

static const char *file_of(struct unit *unit, struct th_arena *names, uint64_t number) {
    Dwarf_Files *files;
    size_t count;
    if (th_dw.dwarf_getsrcfiles(&unit->entry, &files, &count) || number >= count ||
        !(unit->files = unit->files ?: th_needed(calloc(count, sizeof *unit->files))))
        return NULL;
    if (!unit->files[number])
        unit->files[number] =
            full_path(unit, names, th_dw.dwarf_filesrc(files, number, NULL, NULL));
    return unit->files[number];
}

static const struct th_source_line *call_of(struct unit *unit, struct th_arena *names,
                                            struct scope *function) {
    Dwarf_Word number;
    if (function->is_described)
        return &function->call;
    function->is_described = true;
    function->call.function = name_of(&function->entry, names);
    if (number_of(&function->entry, DW_AT_call_file, &number))
        function->call.file = file_of(unit, names, number);
    if (number_of(&function->entry, DW_AT_call_line, &number))
        function->call.line = (uint32_t)number;
    return &function->call;
}

size_t th_lines_find(struct th_lines *lines, struct th_arena *names, uint64_t address,
                     struct th_source_line *found, size_t room, uint64_t *until) {
    *until = UINT64_MAX;
    struct unit *unit = value_at(&lines->code, address, until);
    if (!unit || room == 0)
        return 0;
    if (!unit->is_indexed)
        index_unit(lines, unit, names);
    struct scope *functions[DEEPEST_NESTING];
    size_t depth = find_functions(unit, address, functions, until), count = MIN(depth, room);
    const struct th_line_span *span = line_table_find(&unit->table, address, until);
    found[0] = span ? (struct th_source_line){NULL, file_of(unit, names, span->file), span->line}
                    : (struct th_source_line){0};
    if (depth == 0)
        return found[0].file != NULL;
    for (size_t i = 0; i < count; i++) {
        /* Without room for all, the last is still the function that holds the code. */
        size_t level = i > 0 && i == count - 1 ? 0 : depth - 1 - i;
        if (i > 0)
            found[i] = *call_of(unit, names, functions[level + 1]);
        found[i].function = call_of(unit, names, functions[level])->function;
    }
    return count;
}
