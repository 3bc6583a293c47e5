/* What it would take to look up a module's lines. */
#pragma once

#include "symbols/modules.h"

/* Whether they are in much compressed debug information, as distributions ship it. The first lookup
 * then unpacks all of it, which for the C library takes longer than all the rest of a profile. */
bool th_lines_are_slow(struct th_modules *modules, uint32_t module);
