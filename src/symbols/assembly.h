/* Instructions as text: by Zydis on x86-64, and by Capstone on arm64. */
#pragma once

#include "symbols/image.h"

/* As th_disassemble(). */
size_t th_assembly_write(const struct th_image *image, uint64_t address, char *text, size_t size);
