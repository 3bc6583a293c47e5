/* What `tallyho blas` adds to a call, against two bare reads of the time-stamp counter. Run it
 * under `tallyho blas`. The routines are in libblas_empty.c, which also has them under names that
 * tallyho does not know. */
#include "timing.h"

#include <dlfcn.h>

enum { CALLS = 10000 };
#define TARGET 2.0

static void (*dot)(const int *, void *, const int *, void *, const int *);
static void (*fortran)(const char *, const char *, const int *, const int *, const int *,
                       const double *, void *, const int *, void *, const int *, const double *,
                       void *, const int *, size_t, size_t);
static void (*gemv)(int, int, int, int, double, void *, int, void *, int, double, void *, int);

static void call_ddot(long count) {
    for (long i = 0; i < count; i++)
        dot(&(int){100}, NULL, &(int){1}, NULL, &(int){1});
}

static void call_cblas_dgemv(long count) {
    for (long i = 0; i < count; i++)
        gemv(101, 111, 30, 20, 1, NULL, 20, NULL, 1, 0, NULL, 1);
}

/* The size goes round seven classes. */
static void call_dgemm(long count) {
    const double one = 1;
    for (long i = 0; i < count; i++) {
        int n = 1 + (int)(i & 63);
        fortran("N", "N", &n, &n, &n, &one, NULL, &n, NULL, &n, &one, NULL, &n, 1, 1);
    }
}

static void choose(void *library, int is_measured) {
    dot = dlsym(library, is_measured ? "ddot_" : "unknown");
    gemv = dlsym(library, is_measured ? "cblas_dgemv" : "unknown");
    fortran = dlsym(library, is_measured ? "dgemm_" : "unknown");
}

static void measure(void *library, const char *name, work *calls) {
    choose(library, 0);
    struct comparison bare = compare(calls, read_counter_twice, CALLS);
    choose(library, 1);
    struct comparison added = compare(calls, read_counter_twice, CALLS);
    added.ns -= bare.ns;
    added.ratio -= bare.ratio;
    show(name, added, TARGET);
}

int main(int argc, char **argv) {
    void *library = argc == 2 ? dlopen(argv[1], RTLD_NOW) : NULL;
    if (!library || dlsym(library, "ddot_") == dlsym(library, "unknown")) {
        fputs("usage: tallyho blas -- blas PATH/libblas_empty.so\n", stderr);
        return 2;
    }
    measure(library, "ddot, Fortran", call_ddot);
    measure(library, "dgemv, CBLAS", call_cblas_dgemv);
    measure(library, "dgemm, Fortran, of changing size", call_dgemm);
    return 0;
}
