/* The layouts are those of Go's runtime/symtab.go from 1.18 on, for 64-bit machines. */
#include "symbols/go.h"

#include "base/shortage.h"

#include <stdlib.h>

#define MAGIC_1_18 UINT64_C(0xfffffff0)
#define MAGIC_1_20 UINT64_C(0xfffffff1)

enum { WORD = 8, DEEPEST_INLINING = 256 };

/* Words of the table's header. */
enum {
    HEADER_COUNT = 1,
    HEADER_NAMES = 4,
    HEADER_UNITS,
    HEADER_FILES,
    HEADER_VALUES,
    HEADER_INDEX
};

/* Offsets into a function's record. Those of its tables of values, and of its data, follow it. */
enum { FUNCTION_NAME = 4, FUNCTION_STACK = 16, FUNCTION_FILE = 20, FUNCTION_LINE = 24 };
enum { FUNCTION_TABLE_COUNT = 28, FUNCTION_UNIT = 32 };
enum { INLINED_CALL_TABLE = 2, INLINED_CALL_DATA = 3 };
enum { FLAG_TOP_FRAME = 1, FLAG_WRITES_SP = 2 };

/* The word of the runtime's `moduledata` that has the start of Go's code. */
enum { MODULE_TEXT = 22 };

struct layout {
    size_t function_bytes; /* its flags are the third last, and the number of its data the last */
    size_t call_bytes, call_name, call_site; /* of an inlined call, and offsets into it */
    size_t module_data;                      /* the word with the start of functions' data */
};

static const struct layout layout_1_18 = {40, 20, 12, 16, 38}, layout_1_20 = {44, 16, 4, 8, 40};

struct th_go_table {
    const struct layout *layout;
    uint64_t count, text, instruction_bytes;
    struct th_bytes names, units, files, values, index, data;
};

struct function {
    uint64_t start, end;
    struct th_bytes record;
};

/* Finds the relocation that has this place, or else this value. */
static bool find_relocation(const struct th_image *image, GElf_Rela *wanted) {
    for (struct th_section section = {0}; th_section_next(image->file.elf, &section);) {
        Elf_Data *data =
            section.header.sh_type == SHT_RELA ? th_dw.elf_getdata(section.handle, NULL) : NULL;
        GElf_Rela found;
        for (int i = 0; data && th_dw.gelf_getrela(data, i, &found); i++) {
            if (wanted->r_offset ? found.r_offset == wanted->r_offset
                                 : found.r_addend == wanted->r_addend) {
                *wanted = found;
                return true;
            }
        }
    }
    return false;
}

/* Some linkers leave a pointer's value to its relocation alone. */
static uint64_t pointer_at(const struct th_image *image, uint64_t address) {
    GElf_Rela relocation = {.r_offset = address};
    return th_bytes_number_at(th_image_bytes(image, address), 0, WORD)
               ?: (find_relocation(image, &relocation) ? (uint64_t)relocation.r_addend : 0);
}

static const struct layout *layout_of(struct th_bytes header) {
    uint64_t magic = th_bytes_number(&header, 6), instruction_bytes = th_bytes_number(&header, 1);
    if ((instruction_bytes != 1 && instruction_bytes != 4) || th_bytes_number(&header, 1) != WORD)
        return NULL;
    return magic == MAGIC_1_18 ? &layout_1_18 : magic == MAGIC_1_20 ? &layout_1_20 : NULL;
}

static uint64_t header_word(struct th_bytes header, size_t word) {
    return th_bytes_number_at(header, word * WORD, WORD);
}

/* `moduledata` starts with pointers to the header and to the names. Returns its address, or 0. */
static uint64_t find_module(const struct th_image *image, uint64_t header) {
    uint64_t names = header + header_word(th_image_bytes(image, header), HEADER_NAMES);
    for (const GElf_Phdr *segment = image->segments;
         segment < image->segments + image->segment_count; segment++) {
        uint64_t at = roundup(segment->p_vaddr, WORD);
        for (struct th_bytes rest = th_image_bytes(image, at);
             segment->p_flags & PF_W && rest.length; at += WORD)
            if (th_bytes_number(&rest, WORD) == header && pointer_at(image, at + WORD) == names)
                return at;
    }
    GElf_Rela relocation = {.r_addend = (int64_t)header};
    return find_relocation(image, &relocation) &&
                   pointer_at(image, relocation.r_offset + WORD) == names
               ? relocation.r_offset
               : 0;
}

static bool read_table(struct th_go_table *table, const struct th_image *image, uint64_t address) {
    struct th_bytes header = th_image_bytes(image, address);
    const struct layout *layout = layout_of(header);
    uint64_t module = layout ? find_module(image, address) : 0;
    if (!module)
        return false;
    *table = (struct th_go_table){
        .layout = layout,
        .count = (uint32_t)header_word(header, HEADER_COUNT),
        .text = pointer_at(image, module + (size_t)MODULE_TEXT * WORD),
        .instruction_bytes = header.start[6],
        .names = th_bytes_from(header, header_word(header, HEADER_NAMES)),
        .units = th_bytes_from(header, header_word(header, HEADER_UNITS)),
        .files = th_bytes_from(header, header_word(header, HEADER_FILES)),
        .values = th_bytes_from(header, header_word(header, HEADER_VALUES)),
        .index = th_bytes_from(header, header_word(header, HEADER_INDEX)),
        .data = th_image_bytes(image, pointer_at(image, module + layout->module_data * WORD))};
    return true;
}

/* An external linker may merge the table into .data.rel.ro. */
static bool find_table(struct th_go_table *table, const struct th_image *image) {
    for (struct th_section section = {0}; th_section_next(image->file.elf, &section);) {
        if (!strstr(section.name, ".gopclntab") && strcmp(section.name, ".data.rel.ro") != 0)
            continue;
        uint64_t size =
            MIN(section.header.sh_size, th_image_bytes(image, section.header.sh_addr).length);
        for (uint64_t at = 0; at < size; at += WORD)
            if (read_table(table, image, section.header.sh_addr + at))
                return true;
    }
    return false;
}

static const struct th_go_table *table_of(struct th_image *image) {
    if (image->has_sought_go)
        return image->go;
    image->has_sought_go = true;
    struct th_section section;
    struct th_go_table table;
    if (!th_section_named(image->file.elf, ".go.buildinfo", &section) &&
        !th_section_named(image->file.elf, ".gopclntab", &section))
        return NULL;
    if (!find_table(&table, image)) {
        if (!th_section_named(image->file.elf, ".symtab", &section))
            image->warning = "it is stripped, and its Go tables are in a form that tallyho cannot "
                             "read; build it without -ldflags=-s";
    } else if ((image->go = th_needed(malloc(sizeof table)))) {
        *image->go = table;
    }
    return image->go;
}

/* The index has the start and the record of each function, and then the end of the last. */
static uint64_t start_of(const struct th_go_table *table, uint64_t function) {
    return table->text + th_bytes_number_at(table->index, 8 * function, 4);
}

static uint64_t field_of(const struct function *function, uint64_t offset) {
    return th_bytes_number_at(function->record, offset, 4);
}

/* A table of values is pairs of steps, for the value and for the address. -1 is none. */
static int32_t value_at(const struct th_go_table *table, const struct function *function,
                        uint64_t field, uint64_t address) {
    uint64_t offset = field_of(function, field), end = function->start;
    struct th_bytes steps = th_bytes_from(table->values, offset);
    for (uint32_t value = UINT32_MAX; offset && steps.length;) {
        uint32_t step = (uint32_t)th_bytes_leb128(&steps, false);
        if (step == 0 && end != function->start)
            break;
        value += step & 1 ? ~(step >> 1) : step >> 1;
        end += th_bytes_leb128(&steps, false) * table->instruction_bytes;
        if (address < end)
            return (int32_t)value;
    }
    return -1;
}

/* C code that is linked in among Go's is listed too, but has no lines. */
static const struct th_go_table *find_function(struct th_image *image, uint64_t address,
                                               struct function *function) {
    const struct th_go_table *table = table_of(image);
    if (!table || address < start_of(table, 0) || address >= start_of(table, table->count))
        return NULL;
    uint64_t low = 0;
    for (uint64_t high = table->count; high - low > 1;) {
        uint64_t middle = low + (high - low) / 2;
        *(start_of(table, middle) <= address ? &low : &high) = middle;
    }
    *function = (struct function){
        start_of(table, low), start_of(table, low + 1),
        th_bytes_from(table->index, th_bytes_number_at(table->index, 8 * low + 4, 4))};
    return value_at(table, function, FUNCTION_LINE, address) >= 0 ? table : NULL;
}

static const char *text_at(struct th_arena *names, struct th_bytes texts, uint64_t offset) {
    const char *text = th_bytes_text_at(texts, offset);
    return text && *text ? th_text(names, text) : NULL;
}

bool th_go_symbol(struct th_image *image, struct th_arena *names, uint64_t address,
                  struct th_symbol *symbol) {
    struct function function;
    const struct th_go_table *table = find_function(image, address, &function);
    if (table)
        *symbol = (struct th_symbol){
            .name = text_at(names, table->names, field_of(&function, FUNCTION_NAME)),
            .start = function.start,
            .bytes = function.end - function.start};
    return table;
}

/* The record of the innermost call that was inlined at the address; empty if there is none. */
static struct th_bytes inlined_call(const struct th_go_table *table,
                                    const struct function *function, uint64_t address) {
    size_t first = table->layout->function_bytes;
    uint64_t table_count = field_of(function, FUNCTION_TABLE_COUNT);
    if (table_count <= INLINED_CALL_TABLE ||
        th_bytes_number_at(function->record, first - 1, 1) <= INLINED_CALL_DATA)
        return (struct th_bytes){0};
    int32_t index = value_at(table, function, first + (size_t)4 * INLINED_CALL_TABLE, address);
    uint64_t calls = field_of(function, first + 4 * (table_count + INLINED_CALL_DATA));
    return index < 0
               ? (struct th_bytes){0}
               : th_bytes_from(table->data, calls + (uint64_t)index * table->layout->call_bytes);
}

static struct th_source_line line_at(const struct th_go_table *table, struct th_arena *names,
                                     const struct function *function, uint64_t address) {
    int32_t file = value_at(table, function, FUNCTION_FILE, address);
    int32_t line = value_at(table, function, FUNCTION_LINE, address);
    if (file < 0 || line < 0)
        return (struct th_source_line){0};
    uint64_t slot = field_of(function, FUNCTION_UNIT) + (uint64_t)file;
    return (struct th_source_line){
        NULL, text_at(names, table->files, th_bytes_number_at(table->units, 4 * slot, 4)),
        (uint32_t)line};
}

/* An inlined call names an instruction of its caller that has the call's line. */
size_t th_go_lines(struct th_image *image, struct th_arena *names, uint64_t address,
                   struct th_source_line *found, size_t room) {
    struct function function;
    const struct th_go_table *table = room ? find_function(image, address, &function) : NULL;
    size_t count = 0;
    for (size_t depth = 0; table && depth < DEEPEST_INLINING; depth++) {
        struct th_bytes call = inlined_call(table, &function, address);
        /* Without room for all, the last is still the function that holds the code. */
        struct th_source_line *line = &found[count < room ? count++ : count - 1];
        *line = line_at(table, names, &function, address);
        line->function = text_at(names, table->names,
                                 call.length ? th_bytes_number_at(call, table->layout->call_name, 4)
                                             : field_of(&function, FUNCTION_NAME));
        if (!call.length || room == 1)
            return count;
        address = function.start + th_bytes_number_at(call, table->layout->call_site, 4);
    }
    return 0;
}

bool th_go_frame(struct th_image *image, uint64_t address, struct th_go_frame *frame) {
    struct function function;
    const struct th_go_table *table = find_function(image, address, &function);
    int32_t bytes = table ? value_at(table, &function, FUNCTION_STACK, address) : -1;
    if (bytes < 0)
        return false;
    uint64_t flags = th_bytes_number_at(function.record, table->layout->function_bytes - 3, 1);
    *frame = (struct th_go_frame){(uint64_t)bytes, flags & FLAG_TOP_FRAME, flags & FLAG_WRITES_SP};
    return true;
}
