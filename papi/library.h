/* The library's own state. */
#pragma once

#include <papi.h>

/* Adds bits, such as PAPI_HIGH_LEVEL_INITED, to what PAPI_is_initialized() returns. */
void th_papi_add_level(int level);

/* Goes up at each PAPI_shutdown(), so that whoever keeps a set's handle can tell it is stale. */
unsigned th_papi_generation(void);
