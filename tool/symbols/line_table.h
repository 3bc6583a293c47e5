/* The line and file of each instruction of one DWARF unit. */
#pragma once

#include "symbols/image.h"

struct th_line_span {
    uint64_t start, end;
    uint32_t file, line; /* the first is an index into the unit's files */
};

/* A zeroed one is empty. free() its spans. */
struct th_line_table {
    struct th_line_span *spans;
    size_t count, room;
};

/* Runs the line program at the start of `program`. False without memory. */
bool th_line_table_read(struct th_line_table *table, struct th_bytes program,
                        const struct th_image *image);

/* The span that holds the address, or NULL. */
const struct th_line_span *th_line_table_find(const struct th_line_table *table, uint64_t address);
