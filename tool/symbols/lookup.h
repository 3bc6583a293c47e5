/* From an address in an image to the function that holds it. */
#pragma once

#include "symbols/file.h"
#include "symbols/image.h"
#include "symbols/modules.h"
#include "symbols/names.h"
#include "symbols/ranges.h"

/* ---- Extents ----
 * Where functions start and end according to .eh_frame, which stripping leaves alone. */

struct th_extent {
    uint64_t start, end;
};

struct th_extents;

/* ---- Symbols ----
 * An image's symbols, from all its tables, in order of address and with one name for each. */

struct th_symtab;

/* ---- Looking up ----
 * Names an address in an image, by its symbols, its stubs, Go's table or its unwinding tables. */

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
