/* The peak that `tallyho doctor` measures, beside OpenBLAS's best matrix product on one thread.
 * They take turns. Our worst measurement is held against OpenBLAS's best call.
 *
 *     peak [TURNS]
 */
#include "timing.h"

#include <dlfcn.h>
#include <math.h>
#include <string.h>

enum { ROW_MAJOR = 101, NO_TRANSPOSE = 111, LARGEST = 1536 };

static void (*dgemm)(int, int, int, int, int, int, double, const double *, int, const double *, int,
                     double, double *, int);
static void (*sgemm)(int, int, int, int, int, int, float, const float *, int, const float *, int,
                     float, float *, int);
static double doubles[3][LARGEST * LARGEST];
static float singles[3][LARGEST * LARGEST];

static double multiply(int n, int is_single) {
    double start_ns = now_ns();
    if (is_single)
        sgemm(ROW_MAJOR, NO_TRANSPOSE, NO_TRANSPOSE, n, n, n, 1, singles[0], n, singles[1], n, 1,
              singles[2], n);
    else
        dgemm(ROW_MAJOR, NO_TRANSPOSE, NO_TRANSPOSE, n, n, n, 1, doubles[0], n, doubles[1], n, 1,
              doubles[2], n);
    return 2.0 * n * n * n / (now_ns() - start_ns);
}

static double best_of_openblas(int is_single) {
    double best = 0;
    for (int n = 96; n <= LARGEST; n *= 2) {
        double until_ns = now_ns() + 1e8;
        do
            best = fmax(best, multiply(n, is_single));
        while (now_ns() < until_ns);
    }
    return best;
}

/* `ours` has double precision first. A new cache keeps each measurement apart from the last. */
static void measure_ours(double *ours) {
    // NOLINTNEXTLINE(cert-env33-c): the text is fixed
    FILE *page = popen("folder=$(mktemp -d) && XDG_CACHE_HOME=$folder TALLYHO_PEAK=auto tallyho "
                       "doctor; rm -rf \"$folder\"",
                       "r");
    for (char line[512]; page && fgets(line, sizeof line, page);) {
        sscanf(line, " double precision, %*s 1 %lf", &ours[0]);
        sscanf(line, " single precision, %*s 1 %lf", &ours[1]);
    }
    if (page)
        pclose(page);
}

int main(int argc, char **argv) {
    setenv("OPENBLAS_NUM_THREADS", "1", 1);
    setenv("OMP_NUM_THREADS", "1", 1);
    void *library = dlopen("libopenblas.so.0", RTLD_NOW);
    dgemm = library ? dlsym(library, "cblas_dgemm") : NULL;
    sgemm = library ? dlsym(library, "cblas_sgemm") : NULL;
    if (!dgemm || !sgemm) {
        printf("  skipped: OpenBLAS is not installed\n");
        return 0;
    }
    for (size_t i = 0; i < (size_t)LARGEST * LARGEST; i++)
        doubles[0][i] = doubles[1][i] = singles[0][i] = singles[1][i] = (float)(i % 7);

    double worst[2] = {INFINITY, INFINITY}, best[2] = {0}, peer[2] = {0};
    for (long turns = argc > 1 ? strtol(argv[1], NULL, 10) : 5; turns > 0; turns--) {
        double ours[2] = {0};
        measure_ours(ours);
        for (int i = 0; i < 2; i++) {
            worst[i] = fmin(worst[i], ours[i]);
            best[i] = fmax(best[i], ours[i]);
            peer[i] = fmax(peer[i], best_of_openblas(i));
        }
    }
    for (int i = 0; i < 2; i++)
        printf("  %-6s %7.2f to %7.2f GFLOP/s  %s %7.2f GFLOP/s  ratio %5.2f  target 1.00 or more: "
               "%s\n",
               i ? "single" : "double", worst[i], best[i], i ? "sgemm" : "dgemm", peer[i],
               worst[i] / peer[i], worst[i] >= peer[i] ? "met" : "MISSED");
    return 0;
}
