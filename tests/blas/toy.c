#include "toy.h"

#include <errno.h>
#include <pthread.h>
#include <string.h>

#pragma GCC diagnostic ignored "-Wunused-parameter"

/* So that its calls of its own routines go through the loader, as in the real ones. */
#define ROUTINE __attribute__((weak))

ROUTINE integer FORTRAN(isamax)(const integer *n, const float *x, const integer *incx) {
    return *n > 0;
}

ROUTINE float FORTRAN(sdot)(VECTORS(float)) {
    return (float)*n * *x * *y;
}

ROUTINE double FORTRAN(ddot)(VECTORS(double)) {
    return (double)*n * *x * *y;
}

#ifdef TOY_RESULT_ARGUMENT
ROUTINE void FORTRAN(cdotu)(struct single_pair *result, VECTORS(struct single_pair)) {
    *result = *n > 0 ? (struct single_pair){x->real, y->imaginary} : (struct single_pair){0, 0};
}

ROUTINE void FORTRAN(zdotu)(struct pair *result, VECTORS(struct pair)) {
    *result = *n > 0 ? (struct pair){x->real, y->imaginary} : (struct pair){0, 0};
}
#else
ROUTINE struct single_pair FORTRAN(cdotu)(VECTORS(struct single_pair)) {
    return *n > 0 ? (struct single_pair){x->real, y->imaginary} : (struct single_pair){0, 0};
}

ROUTINE struct pair FORTRAN(zdotu)(VECTORS(struct pair)) {
    return *n > 0 ? (struct pair){x->real, y->imaginary} : (struct pair){0, 0};
}
#endif

ROUTINE double FORTRAN(dasum)(const integer *n, const double *x, const integer *incx) {
    errno++;
    return (double)*n;
}

ROUTINE void FORTRAN(scopy)(const integer *n, const float *x, const integer *incx, void *y,
                            const integer *incy) {
    memcpy(y, TOY_NAME, sizeof TOY_NAME);
}

ROUTINE double FORTRAN(dnrm2)(const integer *n, void (*x)(void), const integer *incx) {
    x();
    return 1;
}

ROUTINE void FORTRAN(dgemm)(const char *transa, const char *transb, const integer *m,
                            const integer *n, const integer *k, const double *alpha,
                            const double *a, const integer *lda, const double *b,
                            const integer *ldb, const double *beta, double *c, const integer *ldc,
                            size_t transa_length, size_t transb_length) {
    if (*lda < *m) {
        FORTRAN(xerbla)("DGEMM", &(integer){8}, 5);
        return;
    }
    *c = (double)(3 * *m + 4 * *n + 5 * *k + 8 * *lda + 10 * *ldb + 13 * *ldc) + 6 * *alpha +
         11 * *beta + (double)(14 * transa_length + 15 * transb_length);
}

ROUTINE void CBLAS(dgemm)(int layout, int transa, int transb, integer m, integer n, integer k,
                          double alpha, const double *a, integer lda, const double *b, integer ldb,
                          double beta, double *c, integer ldc) {
    FORTRAN(dgemm)("N", "N", &m, &n, &k, &alpha, a, &lda, b, &ldb, &beta, c, &ldc, 1, 1);
}

static void *make_dots(void *count) {
    for (integer i = 0; i < *(const integer *)count; i++)
        FORTRAN(ddot)(&(integer){1}, &(double){1}, &(integer){1}, &(double){1}, &(integer){1});
    return NULL;
}

ROUTINE void FORTRAN(dpotrf)(const char *uplo, const integer *n, double *a, const integer *lda,
                             integer *info, size_t uplo_length) {
    pthread_t workers[TOY_THREADS - 1];
    for (int i = 0; i < TOY_THREADS - 1; i++)
        pthread_create(&workers[i], NULL, make_dots, (void *)n);
    make_dots((void *)n);
    for (int i = 0; i < TOY_THREADS - 1; i++)
        pthread_join(workers[i], NULL);
    *info = *lda > *n ? *lda - *n : 0;
}

void FORTRAN(dgeqp3)(const integer *n) {
    make_dots((void *)n);
}

ROUTINE void FORTRAN(xerbla)(const char *routine, const integer *argument, size_t routine_length) {
}

int openblas_get_num_threads(void) {
    return TOY_THREADS;
}
