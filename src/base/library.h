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

/* dlopen(), with an error that names the `package` to install. If the cause is a lack of memory or
 * descriptors, it names that instead. */
int th_library_open(const char *file, const char *package, void **library);

/* The same, and fills in `table` with the functions in `names`, each of which a space follows. It
 * notes a shortage (shortage.h), since its callers may go on without the library. */
int th_library_load(const char *file, const char *package, const char *names, void *table);

/* Once, in a forked child that will use none of them. */
void th_library_unload_all(void);
