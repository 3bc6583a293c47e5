/* The units of -gsplit-dwarf that dwp has packed into one file. */
#pragma once

#include "symbols/image.h"

/* What keeps one unit readable. A zeroed one is closed. */
struct th_packed_unit {
    char *bytes;
    Elf *elf;
    Dwarf *dwarf;
};

/* Finds the contents of a skeleton unit in the image's package. They last until `unit` is closed,
 * which it must be also after a failure. */
bool th_packed_unit_open(struct th_packed_unit *unit, struct th_image *image, Dwarf_Die *skeleton,
                         Dwarf_Die *contents);
void th_packed_unit_close(struct th_packed_unit *unit);
