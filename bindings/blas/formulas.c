#include "formulas.h"

/* A complex product is four real ones and two sums. A division counts as a product. */
static uint64_t flops(const struct th_problem *p, uint64_t products, uint64_t sums) {
    return p->is_complex ? 6 * products + 2 * sums : products + sums;
}

static uint64_t fused(const struct th_problem *p, uint64_t count) {
    return flops(p, count, count);
}

/* The real numbers in a vector. */
static uint64_t reals(const struct th_problem *p) {
    return p->is_complex ? 2 * p->n : p->n;
}

static uint64_t triangle(uint64_t n) {
    return n * (n + 1) / 2;
}

/* The elements of a matrix that lie more than `width` to the right of its diagonal. */
static uint64_t beyond(uint64_t rows, uint64_t columns, uint64_t width) {
    uint64_t first = columns - MIN(columns, width + 1);
    return triangle(first) - triangle(first - MIN(first, rows));
}

static uint64_t band(uint64_t m, uint64_t n, uint64_t below, uint64_t above) {
    return m * n - beyond(m, n, above) - beyond(n, m, below);
}

static uint64_t half_band(const struct th_problem *p) {
    return band(p->n, p->n, p->bands[0], 0);
}

/* x is read, and y is read and written. */
static uint64_t both_vectors(const struct th_problem *p) {
    return p->m + p->n + (p->is_other_way ? p->n : p->m);
}

/* The order of the square matrix, and the other size of the one that it multiplies. */
static uint64_t order(const struct th_problem *p) {
    return p->is_other_way ? p->n : p->m;
}

static uint64_t breadth(const struct th_problem *p) {
    return p->is_other_way ? p->m : p->n;
}

/* Multiplying `count` vectors by a triangle of so many elements, or solving with it. */
static uint64_t by_triangle(const struct th_problem *p, uint64_t elements, uint64_t diagonal,
                            uint64_t count) {
    return count * flops(p, elements, elements - diagonal);
}

/* Step j, from 1, scales m - j elements and updates (m - j)(n - j). */
static uint64_t lu(const struct th_problem *p, uint64_t m, uint64_t n) {
    uint64_t steps = MIN(m, n), squares = triangle(steps) * (2 * steps + 1) / 3;
    uint64_t updates = m * n * steps + squares - (m + n) * triangle(steps);
    return flops(p, updates + m * steps - triangle(steps), updates);
}

static uint64_t cholesky(const struct th_problem *p) {
    return flops(p, triangle(p->n) * (p->n + 2) / 3, triangle(p->n) * (p->n - 1) / 3);
}

/* Applying the first `count` reflectors of length m, m - 1 and so on to n, n - 1... columns. */
static uint64_t reflections(const struct th_problem *p, uint64_t count) {
    uint64_t squares = triangle(count - 1) * (2 * count - 1) / 3;
    return fused(p, 2 * (p->m * p->n * count + squares - (p->m + p->n) * triangle(count - 1)));
}

static uint64_t least_squares(const struct th_problem *p) {
    uint64_t small = MIN(p->m, p->n), large = MAX(p->m, p->n);
    return reflections(p, small) + fused(p, 2 * p->k * (large * small - triangle(small - 1))) +
           by_triangle(p, triangle(small), small, p->k);
}

#define FORMULA(name, flops, elements)                                                             \
    struct th_blas_cost th_##name(const struct th_problem *p) {                                    \
        __attribute__((unused)) uint64_t m = p->m, n = p->n, k = p->k;                             \
        return (struct th_blas_cost){flops, elements};                                             \
    }

// clang-format off
FORMULA(axpy,      fused(p, n),           3 * n)
FORMULA(axpby,     flops(p, 2 * n, n),    3 * n)
FORMULA(copy,      0,                     2 * n)
FORMULA(swap,      0,                     4 * n)
FORMULA(scal,      flops(p, n, 0),        2 * n)
FORMULA(real_scal, reals(p),              2 * n)
FORMULA(dot,       fused(p, n),           2 * n)
FORMULA(nrm2,      2 * reals(p),          n)
FORMULA(asum,      reals(p),              n)
FORMULA(iamax,     reals(p) - n,          n)
FORMULA(rot,       6 * reals(p),          4 * n)

FORMULA(gemv, fused(p, m * n),                    m * n + both_vectors(p))
FORMULA(gbmv, fused(p, band(m, n, p->bands[0], p->bands[1])),
              band(m, n, p->bands[0], p->bands[1]) + both_vectors(p))
FORMULA(symv, fused(p, n * n),                    triangle(n) + 3 * n)
FORMULA(sbmv, fused(p, 2 * half_band(p) - n),     half_band(p) + 3 * n)
FORMULA(trmv, by_triangle(p, triangle(n), n, 1),  triangle(n) + 2 * n)
FORMULA(tbmv, by_triangle(p, half_band(p), n, 1), half_band(p) + 2 * n)
FORMULA(ger,  fused(p, m * n),                    2 * m * n + m + n)
FORMULA(syr,  fused(p, triangle(n)),              2 * triangle(n) + n)
FORMULA(syr2, fused(p, 2 * triangle(n)),          2 * triangle(n) + 2 * n)

FORMULA(gemm,   fused(p, m * n * k),              (m + n) * k + 2 * m * n)
FORMULA(gemm3m, 6 * m * n * k,                    (m + n) * k + 2 * m * n)
FORMULA(gemmt,  fused(p, triangle(n) * k),        2 * n * k + 2 * triangle(n))
FORMULA(symm,   fused(p, order(p) * m * n),       triangle(order(p)) + 3 * m * n)
FORMULA(syrk,   fused(p, triangle(n) * k),        n * k + 2 * triangle(n))
FORMULA(syr2k,  fused(p, 2 * triangle(n) * k),    2 * n * k + 2 * triangle(n))
FORMULA(trmm,   by_triangle(p, triangle(order(p)), order(p), breadth(p)),
                triangle(order(p)) + 2 * m * n)

FORMULA(getrf, lu(p, m, n),                                       2 * m * n)
FORMULA(getrs, by_triangle(p, n * n, n, k),                       n * n + 2 * n * k)
FORMULA(getri, fused(p, (2 * n * n * n + n) / 3),                 2 * n * n)
FORMULA(gesv,  lu(p, n, n) + th_getrs(p).flops,                   2 * n * n + 2 * n * k)
FORMULA(potrf, cholesky(p),                                       2 * triangle(n))
FORMULA(potrs, by_triangle(p, triangle(n), n, 2 * k),             triangle(n) + 2 * n * k)
FORMULA(potri, 2 * cholesky(p),                                   2 * triangle(n))
FORMULA(posv,  cholesky(p) + th_potrs(p).flops,                   2 * triangle(n) + 2 * n * k)
FORMULA(geqrf, reflections(p, MIN(m, n)),                         2 * m * n)
FORMULA(orgqr, reflections(p, k),                                 m * k + m * n)
FORMULA(gels,  least_squares(p),                                  2 * m * n + (m + n) * k)
// clang-format on
