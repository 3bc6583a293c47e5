/* A BLAS with a few routines, which show what they were given. Macros choose how it is built. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#ifdef TOY_WIDE
typedef int64_t integer;
#else
typedef int32_t integer;
#endif

#if defined(TOY_PREFIXED) && defined(TOY_SUFFIXED)
#define FORTRAN(name) scipy_##name##_64_
#define CBLAS(name) scipy_cblas_##name##64_
#elif defined(TOY_PREFIXED)
#define FORTRAN(name) scipy_##name##_
#define CBLAS(name) scipy_cblas_##name
#elif defined(TOY_SUFFIXED)
#define FORTRAN(name) name##_64_
#define CBLAS(name) cblas_##name##64_
#else
#define FORTRAN(name) name##_
#define CBLAS(name) cblas_##name
#endif

/* Both ABIs return these as they do complex numbers. */
struct pair {
    double real, imaginary;
};
struct single_pair {
    float real, imaginary;
};

enum { ROW_MAJOR = 101, NO_TRANSPOSE = 111, TOY_THREADS = 3 };

#ifdef __cplusplus
extern "C" {
#endif

#define VECTORS(type)                                                                              \
    const integer *n, const type *x, const integer *incx, const type *y, const integer *incy

integer FORTRAN(isamax)(const integer *n, const float *x, const integer *incx);
float FORTRAN(sdot)(VECTORS(float));
double FORTRAN(ddot)(VECTORS(double));
#ifdef TOY_RESULT_ARGUMENT
void FORTRAN(cdotu)(struct single_pair *result, VECTORS(struct single_pair));
void FORTRAN(zdotu)(struct pair *result, VECTORS(struct pair));
#else
struct single_pair FORTRAN(cdotu)(VECTORS(struct single_pair));
struct pair FORTRAN(zdotu)(VECTORS(struct pair));
#endif

/* Reads no element, and returns n. It adds 1 to errno. */
double FORTRAN(dasum)(const integer *n, const double *x, const integer *incx);

/* Writes the library's TOY_NAME to y. */
void FORTRAN(scopy)(const integer *n, const float *x, const integer *incx, void *y,
                    const integer *incy);

/* Calls `x`, as a signal handler might come in the middle of a routine. */
double FORTRAN(dnrm2)(const integer *n, void (*x)(void), const integer *incx);

/* Sets c[0] to the sum of its scalars and lengths, each times its place in the list. It refuses an
 * lda below m. */
void FORTRAN(dgemm)(const char *transa, const char *transb, const integer *m, const integer *n,
                    const integer *k, const double *alpha, const double *a, const integer *lda,
                    const double *b, const integer *ldb, const double *beta, double *c,
                    const integer *ldc, size_t transa_length, size_t transb_length);
void CBLAS(dgemm)(int layout, int transa, int transb, integer m, integer n, integer k, double alpha,
                  const double *a, integer lda, const double *b, integer ldb, double beta,
                  double *c, integer ldc);

/* Calls ddot n times on this thread, and as often on each of TOY_THREADS - 1 others. Its `info` is
 * lda - n, if that is positive. */
void FORTRAN(dpotrf)(const char *uplo, const integer *n, double *a, const integer *lda,
                     integer *info, size_t uplo_length);

/* Not a routine that is measured. Calls ddot n times. */
void FORTRAN(dgeqp3)(const integer *n);

void FORTRAN(xerbla)(const char *routine, const integer *argument, size_t routine_length);
int openblas_get_num_threads(void);

#ifdef __cplusplus
}
#endif
