/* Names an address in an image, by its symbols, its stubs, Go's table or its unwinding tables. */
#pragma once

#include "symbols/extents.h"
#include "symbols/modules.h"
#include "symbols/names.h"
#include "symbols/ranges.h"
#include "symbols/table.h"

/* What has been read so far. It starts zeroed. */
struct th_lookup {
    struct th_symtab *table;
    struct th_extents *extents;
    struct th_ranges stubs; /* to their names, which may be NULL */
};

/* Leaves `symbol` alone when nothing is known. */
void th_lookup_symbol(struct th_lookup *lookup, struct th_image *image, struct th_names *names,
                      uint64_t address, struct th_symbol *symbol);

void th_lookup_clear(struct th_lookup *lookup);
