/* What machine code tells about calls, for where there are no unwinding tables. */
#pragma once

#include "symbols/image.h"

enum th_call { CALL_NONE, CALL_INDIRECT, CALL_DIRECT };

/* The call instruction that ends just before `address`. A direct one sets `target`. */
enum th_call th_call_before(const struct th_image *image, uint64_t address, uint64_t *target);

/* Whether the address is in the code that returns from a signal handler on arm64. */
bool th_is_signal_return(const struct th_image *image, uint64_t address);
