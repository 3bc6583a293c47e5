#include "profile/heap_sites.h"

#include "base/common.h"
#include "profile/names.h"

#include <stdio.h>
#include <string.h>

/* The standard libraries of C++ and Rust, and functions such as xmalloc() and strdup(). */
static bool allocates_for_others(const struct th_source_line *line) {
    static const char *const folders[] = {"/include/c++/", "/rustc/", "/library/alloc/"};
    static const char *const words[] = {"std::",  "__gnu_cxx::", "alloc::", "__rust_", "__rdl_",
                                        "malloc", "calloc",      "realloc", "strdup",  "strndup"};
    for (size_t i = 0; line->file && i < LENGTH(folders); i++)
        if (strstr(line->file, folders[i]))
            return true;
    for (size_t i = 0; line->function && i < LENGTH(words); i++)
        if (memmem(line->function, strcspn(line->function, "(<"), words[i], strlen(words[i])))
            return true;
    return false;
}

/* Among the functions that are inlined at the call, the innermost that allocates for itself. False
 * if there is none, and then it gives the one that holds the code. */
static bool find_line(struct th_modules *modules, struct th_place call,
                      struct th_source_line *found) {
    struct th_source_line lines[64];
    size_t count = th_quick_lines_at(modules, call, lines, LENGTH(lines));
    for (size_t i = 0; i < count; i++) {
        *found = lines[i];
        if (!allocates_for_others(found))
            return true;
    }
    return false;
}

struct th_place th_heap_site_choose(struct th_modules *modules, const struct th_place *calls,
                                    size_t depth) {
    struct th_source_line line;
    for (size_t i = 0; depth > 1 && i < depth; i++)
        if (find_line(modules, calls[i], &line))
            return calls[i];
    return calls[0];
}

void th_heap_site_name(struct th_modules *modules, struct th_place call,
                       char name[HEAP_SITE_BYTES]) {
    struct th_source_line line = {0};
    enum { FUNCTION_BYTES = 48 };
    char where[128];
    find_line(modules, call, &line);
    if (line.file && line.line)
        snprintf(where, sizeof where, "%.100s:%u", basename(line.file), line.line);
    else
        snprintf(where, sizeof where, "%.100s+%#jx", basename(th_module_path(modules, call.module)),
                 (uintmax_t)call.address);
    if (line.function)
        snprintf(name, HEAP_SITE_BYTES, HEAP_MARK "%.360s (%s)",
                 th_name_within(line.function, FUNCTION_BYTES).text, where);
    else
        snprintf(name, HEAP_SITE_BYTES, HEAP_MARK "%s", where);
}
