#include "symbols/names.h"

#include <search.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define HAVE_DECL_BASENAME 1 /* or libiberty declares its own */
#include <demangle.h>
#include <safe-ctype.h>

/* Both demanglers may be linked into any program. libiberty's table of characters, which the one
 * for Rust uses, has no such exception in its licence, so this keeps it out. It has only the
 * classes that mangled names are parsed by. */
// NOLINTNEXTLINE(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)
const unsigned short _sch_istable[256] = {
    ['0' ... '9'] = _sch_isdigit | _sch_isxdigit,
    ['A' ... 'F'] = _sch_isupper | _sch_isxdigit | _sch_isidst,
    ['G' ... 'Z'] = _sch_isupper | _sch_isidst,
    ['_'] = _sch_isidst,
    ['a' ... 'f'] = _sch_islower | _sch_isxdigit | _sch_isidst,
    ['g' ... 'z'] = _sch_islower | _sch_isidst,
};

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
