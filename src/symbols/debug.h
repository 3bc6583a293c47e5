/* Finds an image's debug information, on first use and only on this machine. */
#pragma once

#include "symbols/image.h"

/* The separate debug file, or else the symbols packed in .gnu_debugdata, or NULL. */
Elf *th_debug_file(struct th_image *image);

/* Whether the image or its debug file has the section. This decompresses no DWARF. */
bool th_debug_has_section(struct th_image *image, const char *name);

/* NULL if there is none. The first call decompresses what lines and frames need. */
Dwarf *th_debug_dwarf(struct th_image *image);
