/* The sizes of this machine's caches. */
#pragma once

#include "base/common.h"
#include "events.h"

/* Those of the first CPU. A level that the machine does not describe has 0 lines. */
FOR_PAPI struct tr_geometry th_machine_caches(void);
