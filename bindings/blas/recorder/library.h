/* Finds out how a library was built, by making calls that do no work. */
#pragma once

#include "binding.h"

/* Takes the loader's lock, so the caller must hold no lock. */
struct th_findings th_library_examine(const struct th_binding *binding);

/* For a Fortran routine with a complex result: whether that comes back through a hidden first
 * argument, as f2c and Intel's compilers have it, and not in registers. */
bool th_library_has_result_argument(const struct th_binding *binding);
