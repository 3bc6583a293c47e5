/* Three workloads for the translator's benchmark.
 *
 *     matrices naive N | threads N | dgemm N REPEATS
 */
#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static size_t n;
static double *a, *b;

static void *multiply(void *product) {
    double *c = product;
    for (size_t i = 0; i < n; i++) {
        for (size_t j = 0; j < n; j++) {
            double sum = 0;
            for (size_t k = 0; k < n; k++)
                sum += a[i * n + k] * b[k * n + j];
            c[i * n + j] = sum;
        }
    }
    return NULL;
}

/* Loaded at run time, so that building needs no BLAS. */
static int multiply_by_openblas(double *c, long repeats) {
    enum { ROW_MAJOR = 101, NO_TRANSPOSE = 111 };
    void *library = dlopen("libopenblas.so.0", RTLD_NOW);
    void (*dgemm)(int, int, int, int, int, int, double, const double *, int, const double *, int,
                  double, double *, int) = library ? dlsym(library, "cblas_dgemm") : NULL;
    int size = (int)n;
    for (int i = 0; dgemm && i < repeats; i++)
        dgemm(ROW_MAJOR, NO_TRANSPOSE, NO_TRANSPOSE, size, size, size, 1, a, size, b, size, 0, c,
              size);
    return !dgemm;
}

int main(int argc, char **argv) {
    n = argc >= 3 ? strtoul(argv[2], NULL, 10) : 0;
    a = n ? calloc(4 * n * n, sizeof *a) : NULL;
    if (!a)
        return 2;
    b = a + n * n;
    for (size_t i = 0; i < 2 * n * n; i++)
        a[i] = (double)(i % 7);
    double *c = b + n * n;
    if (strcmp(argv[1], "dgemm") == 0)
        return multiply_by_openblas(c, argc > 3 ? strtol(argv[3], NULL, 10) : 1);
    pthread_t other;
    int has_other =
        strcmp(argv[1], "threads") == 0 && pthread_create(&other, NULL, multiply, c + n * n) == 0;
    multiply(c);
    if (has_other)
        pthread_join(other, NULL);
    printf("%g\n", c[n]);
    return 0;
}
