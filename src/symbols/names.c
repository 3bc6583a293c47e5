#include "symbols/names.h"

#include <search.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define HAVE_DECL_BASENAME 1 /* or libiberty declares its own */
#include <demangle.h>

/* The demangler guards its stack by refusing C++ names of over 1 KiB, which templates often pass.
 * Names of this length still take only a fraction of it. */
enum { LONGEST_UNGUARDED_NAME = 8192 };

static int compare(const void *a, const void *b) {
    return strcmp(a, b);
}

static const char *adopt(struct th_names *names, char *name) {
    char **node = name ? tsearch(name, &names->root, compare) : NULL;
    const char *kept = node ? *node : NULL;
    if (kept != name)
        free(name);
    return kept;
}

const char *th_names_format(struct th_names *names, const char *format, ...) {
    char *name;
    va_list arguments;
    va_start(arguments, format);
    int length = vasprintf(&name, format, arguments);
    va_end(arguments);
    return length < 0 ? NULL : adopt(names, name);
}

const char *th_names_demangle(struct th_names *names, const char *symbol) {
    const char *version = strchr(symbol, '@');
    char *bare = version && version > symbol ? strndup(symbol, version - symbol) : strdup(symbol);
    if (!bare)
        return NULL;
    int guard = strlen(bare) <= LONGEST_UNGUARDED_NAME ? DMGL_NO_RECURSE_LIMIT : 0;
    char *plain = rust_demangle(bare, 0); /* first, since its older names are also valid C++ */
    if (!plain)
        plain = cplus_demangle_v3(bare, DMGL_PARAMS | DMGL_ANSI | guard);
    if (plain)
        free(bare);
    return adopt(names, plain ? plain : bare);
}

void th_names_clear(struct th_names *names) {
    tdestroy(names->root, free);
    names->root = NULL;
}
