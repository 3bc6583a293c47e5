/* Where functions start and end according to .eh_frame, which stripping leaves alone. */
#pragma once

#include "symbols/elfutils.h"

struct th_extent {
    uint64_t start, end;
};

struct th_extents;

struct th_extents *th_extents_read(Elf *elf); /* NULL without memory; free() it */

/* The first function that ends above the address, which may also start above it; or NULL. */
const struct th_extent *th_extents_from(const struct th_extents *extents, uint64_t address);
