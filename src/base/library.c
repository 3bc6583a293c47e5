#include "base/library.h"

#include "base/error.h"

#include <dlfcn.h>
#include <stdio.h>
#include <string.h>

int th_library_load(const char *file, const char *package, const char *names, void *table) {
    void *library = dlopen(file, RTLD_LAZY | RTLD_LOCAL), **function = table;
    if (!library)
        return FAIL(ELIBACC, "cannot load %s; install %s", file, package);
    for (size_t length; (length = strcspn(names, " ")) > 0; names += length + 1) {
        char name[96];
        snprintf(name, sizeof name, "%.*s", (int)length, names);
        if (!(*function++ = dlsym(library, name)))
            return FAIL(ELIBBAD, "%s has no %s; install a newer %s", file, name, package);
    }
    return 0;
}
