/* How far a module reaches in memory, which /proc does not tell: its .bss is anonymous, and the
 * kernel joins that to the heap, or to whatever else follows. */
#pragma once

#include "support.h"

#define UNKNOWN_END UINT64_MAX

/* For a file whose first byte is mapped at `start`. 0 if it is no program or library. */
uint64_t module_end(uint64_t start);
