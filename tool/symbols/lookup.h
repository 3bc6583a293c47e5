/* From an address in an image to the function that holds it. */
#pragma once

#include "symbols/file.h"
#include "symbols/image.h"
#include "symbols/modules.h"
#include "symbols/ranges.h"

/* ---- Stubs ----
 * The stubs of the procedure linkage table, through which calls reach other modules. */

struct th_stub {
    uint64_t start, end;
    uint64_t jump; /* the address of its jump; up to there, it has not touched the stack */
    uint64_t slot; /* where it finds its target */
};

bool th_stub_at(const struct th_image *image, uint64_t address, struct th_stub *stub);

/* ---- Looking up ----
 * Names an address in an image, by its symbols, its stubs, Go's table or its unwinding tables. */

/* What has been read so far. It starts zeroed. */
struct th_lookup {
    struct th_symtab *table;
    struct th_extents *extents;
    struct th_ranges stubs; /* to their names, which may be NULL */
};

/* Leaves `symbol` alone when nothing is known. */
void th_lookup_symbol(struct th_lookup *lookup, struct th_image *image, struct th_arena *names,
                      uint64_t address, struct th_symbol *symbol);

void th_lookup_clear(struct th_lookup *lookup);
