/* The stubs of the procedure linkage table, through which calls reach other modules. */
#pragma once

#include "symbols/image.h"

struct th_stub {
    uint64_t start, end;
    uint64_t jump; /* the address of its jump; up to there, it has not touched the stack */
    uint64_t slot; /* where it finds its target */
};

bool th_stub_at(const struct th_image *image, uint64_t address, struct th_stub *stub);

/* The name of the stub's target, in the file. Without one, this gives NULL, and sets `resolver` if
 * a function of the image picks the target. */
const char *th_stub_target(const struct th_image *image, const struct th_stub *stub,
                           uint64_t *resolver);
