#include "base/library.h"

#include "base/error.h"
#include "base/shortage.h"

#include <dlfcn.h>
#include <stdio.h>
#include <string.h>

/* dlopen() sets no errno. Its text ends with the words for one, except after a failed mmap(). */
static int cause_in(const char *text) {
    static const int causes[] = {ENOENT, ENOMEM, ENFILE, EMFILE};
    for (size_t i = 0; i < LENGTH(causes); i++)
        if (strstr(text, strerror(causes[i])))
            return causes[i];
    bool is_memory = strstr(text, "memory") || strstr(text, "cannot allocate") ||
                     strstr(text, "cannot create") ||
                     (strstr(text, " map ") && th_memory_is_limited());
    return is_memory ? ENOMEM : ELIBBAD;
}

static void *loaded[16];
static size_t load_count;

void th_library_unload_all(void) {
    for (size_t i = 0; i < MIN(load_count, LENGTH(loaded)); i++)
        dlclose(loaded[i]);
}

int th_library_open(const char *file, const char *package, void **library) {
    if ((*library = dlopen(file, RTLD_LAZY | RTLD_LOCAL))) {
        size_t place = __atomic_fetch_add(&load_count, 1, __ATOMIC_RELAXED);
        if (place < LENGTH(loaded))
            loaded[place] = *library;
        return 0;
    }
    const char *text = dlerror() ?: "out of memory";
    int cause = cause_in(text);
    if (cause != ENOENT && cause != ELIBBAD)
        return FAIL(cause, "cannot load %s: %s", file, th_error_words(cause));
    if (cause == ENOENT && strncmp(text, file, strlen(file)) == 0)
        return FAIL(ELIBACC, "cannot load %s; install %s", file, package);
    return FAIL(ELIBACC, "cannot load %s (%s); install %s", file, text, package);
}

int th_library_load(const char *file, const char *package, const char *names, void *table) {
    void *library, **function = table;
    int status = th_library_open(file, package, &library);
    if (status < 0) {
        th_shortage_note(-status);
        return status;
    }
    for (size_t length; (length = strcspn(names, " ")) > 0; names += length + 1) {
        char name[96];
        snprintf(name, sizeof name, "%.*s", (int)length, names);
        if (!(*function++ = dlsym(library, name)))
            return FAIL(ELIBBAD, "%s has no %s; install a newer %s", file, name, package);
    }
    return 0;
}
