/* The linker leaves the lines of code that it discarded at address 0 or 1, from where a long
 * function's reach into real code. libdw sorts all rows by address, which mixes the two. So the
 * line program is run here, a sequence at a time. DWARF 5 describes it in section 6.2. */
#include "symbols/line_table.h"

#include "base/rows.h"

#include <stdlib.h>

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

bool th_line_table_read(struct th_line_table *table, struct th_bytes program,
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

static int locate(const void *key, const void *item) {
    uint64_t address = *(const uint64_t *)key;
    const struct th_line_span *span = item;
    return address < span->start ? -1 : address >= span->end;
}

const struct th_line_span *th_line_table_find(const struct th_line_table *table, uint64_t address) {
    return table->count
               ? bsearch(&address, table->spans, table->count, sizeof *table->spans, locate)
               : NULL;
}
