/* Source lines and inlined functions, from DWARF. */
#pragma once

#include "symbols/image.h"
#include "symbols/modules.h"

struct th_lines;

struct th_lines *th_lines_open(struct th_image *image); /* NULL without memory */
void th_lines_close(struct th_lines *lines);

/* As th_lines_from(). */
size_t th_lines_find(struct th_lines *lines, struct th_arena *names, uint64_t address,
                     struct th_source_line *found, size_t room, uint64_t *until);
