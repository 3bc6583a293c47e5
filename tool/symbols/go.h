/* The table that Go's runtime keeps for its tracebacks, "pclntab". Stripping leaves it alone. */
#pragma once

#include "symbols/image.h"
#include "symbols/modules.h"

/* All of these read the image's file, and find nothing unless it is a Go program. */

/* As th_symbol_at(), but it leaves `symbol` alone when nothing is known. */
bool th_go_symbol(struct th_image *image, struct th_arena *names, uint64_t address,
                  struct th_symbol *symbol);

/* As th_lines_at(). */
size_t th_go_lines(struct th_image *image, struct th_arena *names, uint64_t address,
                   struct th_source_line *found, size_t room);

struct th_go_frame {
    uint64_t bytes;       /* that the function has put on the stack */
    bool is_outermost;    /* of a goroutine or a thread */
    bool switches_stacks; /* so that `bytes` may not lead to its caller */
};

bool th_go_frame(struct th_image *image, uint64_t address, struct th_go_frame *frame);
