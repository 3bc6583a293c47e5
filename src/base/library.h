/* Shared libraries that are loaded when first needed, so that other runs do not pay for them. */
#pragma once

#include "base/common.h"

/* A table of functions is a struct whose members come from a list of names, as in
 *
 *     #define EACH(DO) DO(deflate) DO(deflateEnd)
 *     static struct { EACH(LIBRARY_MEMBER) } zlib;
 *     th_library_load("libz.so.1", "zlib1g", EACH(LIBRARY_NAME), &zlib);
 */
#define LIBRARY_MEMBER(function) __typeof__(function) *(function);
#define LIBRARY_NAME(function) #function " "

/* Fills in `table` with the functions in `names`, each of which a space follows. The error names
 * the `package` to install. */
int th_library_load(const char *file, const char *package, const char *names, void *table);
