/* What lasts of a function's name from one build to the next. */
#pragma once

#include <jansson.h>

/* The name without the suffixes, hashes and addresses that compilers add: "f" for "f.part.0.cold"
 * or "f.llvm.123". A new string, or NULL without memory. */
json_t *th_function_stem(const char *name);
