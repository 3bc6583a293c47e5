/* A small numeric library that keeps a table of its routines: calls, share of the time, ticks,
 * bytes per tick, percent of this machine's peak flops, and a total. The table is printed at exit.
 * On a long run, `kill -USR1 PID` prints it too.
 *
 * The first exit on a machine measures its peak. To have it before that, run `tallyho doctor`.
 *
 *     function_table [ROUNDS]
 */
#include <signal.h>
#include <stdlib.h>
#include <tallyho.h>

#define N ((size_t)256)
#define TILE ((size_t)64)

static double dot(const double *x, const double *y) {
    TALLYHO_SCOPE("dot");
    tallyho_region_work(2 * N, 2 * N * sizeof *x);
    double sum = 0;
    for (size_t i = 0; i < N; i++)
        sum += x[i] * y[i];
    return sum;
}

/* y += a x */
static void axpy(double a, const double *x, double *y) {
    TALLYHO_SCOPE("axpy");
    tallyho_region_work(2 * N, 3 * N * sizeof *x);
    for (size_t i = 0; i < N; i++)
        y[i] += a * x[i];
}

/* y = A x */
static void gemv(const double *matrix, const double *x, double *y) {
    TALLYHO_SCOPE("gemv");
    tallyho_region_work(2 * N * N, (N * N + 2 * N) * sizeof *x);
    for (size_t row = 0; row < N; row++) {
        double sum = 0;
        for (size_t i = 0; i < N; i++)
            sum += matrix[row * N + i] * x[i];
        y[row] = sum;
    }
}

/* C += A B, for square tiles in single precision, which has a peak of its own. Unlike the routines
 * above, it does many flops for each byte. */
static void gemm(const float *restrict a, const float *restrict b, float *restrict c) {
    TALLYHO_SCOPE("gemm");
    tallyho_region_work_as(2 * TILE * TILE * TILE, 4 * TILE * TILE * sizeof *c,
                           TALLYHO_PRECISION_SINGLE, 1);
    for (size_t row = 0; row < TILE; row++)
        for (size_t k = 0; k < TILE; k++)
            for (size_t i = 0; i < TILE; i++)
                c[row * TILE + i] += a[row * TILE + k] * b[k * TILE + i];
}

/* Solves A x = (1, 1, ...) by steepest descent, and returns the squared residual. It declares no
 * work of its own: its row in the table includes that of the routines that it calls. */
static double solve(const double *matrix) {
    TALLYHO_SCOPE("solve");
    double x[N] = {0}, residual[N], direction[N];
    for (size_t i = 0; i < N; i++)
        residual[i] = 1;
    for (int step = 0; step < 20; step++) {
        gemv(matrix, residual, direction);
        double length = dot(residual, residual) / dot(residual, direction);
        axpy(length, residual, x);
        axpy(-length, direction, residual);
    }
    return dot(residual, residual);
}

int main(int argc, char **argv) {
    long rounds = argc > 1 ? strtol(argv[1], NULL, 10) : 100;
    tallyho_regions_print_on_signal(SIGUSR1);

    static double matrix[N * N];
    for (size_t row = 0; row < N; row++)
        for (size_t i = 0; i < N; i++)
            matrix[row * N + i] = row == i ? 8 : 1 / (double)(1 + (row > i ? row - i : i - row));

    static float tile[TILE * TILE], product[TILE * TILE];
    for (size_t i = 0; i < TILE * TILE; i++)
        tile[i] = (float)matrix[i / TILE * N + i % TILE];

    double residual = 0;
    for (long round = 0; round < rounds; round++) {
        residual = solve(matrix);
        gemm(tile, tile, product);
    }
    TALLYHO_KEEP(&product[0]);
    printf("squared residual: %.3g\n", residual);
    return 0;
}
