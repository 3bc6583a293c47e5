/* What is left of a program or library whose file cannot be reached: the part that a process has
 * loaded. That has its code, its unwinding tables and the names that it exports. */
#pragma once

#include "symbols/mapped.h"

/* Makes an ELF file of it. False if the process has gone, or its memory may not be read. */
bool th_elf_from_memory(const struct th_mapped *mapped, struct th_elf_file *file);
