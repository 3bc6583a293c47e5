/* Finds an image's debug information, on first use and only on this machine. */
#pragma once

#include "symbols/image.h"

/* The separate debug file, or else the symbols packed in .gnu_debugdata, or NULL. */
Elf *th_debug_file(struct th_image *image);

/* Opens the files that describe an image that has just been opened, and copies what fits of all of
 * them, as th_elf_detach() does. */
void th_debug_hold(struct th_image *image, size_t *budget_bytes);

/* Whether the image or its debug file has the section. This decompresses no DWARF. */
bool th_debug_has_section(struct th_image *image, const char *name);

/* NULL if there is none. The first call decompresses what lines and frames need. */
Dwarf *th_debug_dwarf(struct th_image *image);

/* ---- Packages ----
 * The units of -gsplit-dwarf that dwp has packed into one file. */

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
