/* PAPI_get_real_nsec of the library that is named, beside that of the PAPI that this links. */
#include "timing.h"

#include <dlfcn.h>
#include <papi.h>

typedef long long timer(void);
static timer *ours, *theirs = PAPI_get_real_nsec;

static void call_ours(long count) {
    for (long i = 0; i < count; i++)
        ours();
}

static void call_theirs(long count) {
    for (long i = 0; i < count; i++)
        theirs();
}

int main(int argc, char **argv) {
    void *library = argc == 2 ? dlopen(argv[1], RTLD_NOW | RTLD_LOCAL) : NULL;
    ours = library ? (timer *)dlsym(library, "PAPI_get_real_nsec") : NULL;
    if (!ours || ours == theirs || PAPI_library_init(PAPI_VER_CURRENT) != PAPI_VER_CURRENT) {
        fputs("usage: papi_clock LIBRARY, where that is tallyho's libpapi.so\n", stderr);
        return 2;
    }
    show("PAPI_get_real_nsec", compare(call_ours, call_theirs, 20000), 1);
    return 0;
}
