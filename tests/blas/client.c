/* Calls the toy BLAS that it is linked with, and checks all that comes back. */
#include "../programs/scenarios.h"
#include "toy.h"

#include <errno.h>

static const integer one = 1, ten = 10;

/* As f2py keeps routines, which takes another kind of relocation than a call. */
static float (*volatile sdot_in_data)(VECTORS(float)) = FORTRAN(sdot);

static void check_results(void) {
    struct single_pair single = {1.5F, 2.5F}, single_result;
    struct pair pair = {3.5, 4.5}, result;
#ifdef TOY_RESULT_ARGUMENT
    FORTRAN(cdotu)(&single_result, &ten, &single, &one, &single, &one);
    FORTRAN(zdotu)(&result, &ten, &pair, &one, &pair, &one);
#else
    single_result = FORTRAN(cdotu)(&ten, &single, &one, &single, &one);
    result = FORTRAN(zdotu)(&ten, &pair, &one, &pair, &one);
#endif
    CHECK(single_result.real == 1.5F && single_result.imaginary == 2.5F);
    CHECK(result.real == 3.5 && result.imaginary == 4.5);
    CHECK(sdot_in_data(&ten, &(float){2}, &one, &(float){3}, &one) == 60);
    CHECK(sdot_in_data == FORTRAN(sdot));
}

/* Whatever lies after a 32-bit length must not be taken for a part of it. */
static void check_width(void) {
    integer lengths[] = {sizeof(integer) == 8 ? (integer)5000000000 : 1000, 77};
    errno = EDOM;
    CHECK(FORTRAN(dasum)(lengths, NULL, &one) == (double)lengths[0]);
    CHECK(errno == EDOM + 1);
}

static void check_arguments(void) {
    integer m = 2, n = 3, k = 4, lda = 5, ldb = 6, ldc = 7;
    double alpha = 0.5, beta = 0.25, c = 0;
    const double sum = 3 * 2 + 4 * 3 + 5 * 4 + 6 * 0.5 + 8 * 5 + 10 * 6 + 11 * 0.25 + 13 * 7;
    FORTRAN(dgemm)
    ("No", "trans", &m, &n, &k, &alpha, NULL, &lda, NULL, &ldb, &beta, &c, &ldc, 2, 5);
    CHECK(c == sum + 14 * 2 + 15 * 5);
    CBLAS(dgemm)
    (ROW_MAJOR, NO_TRANSPOSE, NO_TRANSPOSE, m, n, k, alpha, NULL, lda, NULL, ldb, beta, &c, ldc);
    CHECK(c == sum + 14 + 15);
}

void use_blas(void);

/* The first call is one that takes its scalars in registers, and errno must come through that. */
void use_blas(void) {
    char name[16];
    errno = ERANGE;
    CBLAS(dgemm)(ROW_MAJOR, 0, 0, 0, 0, 0, 1, NULL, 0, NULL, 0, 2, &(double){0}, 0);
    CHECK(errno == ERANGE);
    FORTRAN(scopy)(&one, NULL, &one, name, &one);
    CHECK(strcmp(name, TOY_NAME) == 0);
    check_results();
    check_width();
    check_arguments();
}

#ifdef CLIENT_IS_PROGRAM
int main(void) {
    use_blas();
    return 0;
}
#endif
