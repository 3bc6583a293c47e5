#include "routines.h"

/* ---- Formulas ---- */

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

/* ---- Routines ---- */

// clang-format off
#define ALL(name)     {"s" name, "d" name, "c" name, "z" name}
#define REAL(name)    {"s" name, "d" name, "", ""}
#define COMPLEX(name) {"", "", "c" name, "z" name}
#define PAIR(real, complex) {"s" real, "d" real, "c" complex, "z" complex}

#define LEVEL_1 SHARES_VECTORS
#define LEVEL_2 (HAS_LAYOUT | SHARES_VECTORS)
#define LEVEL_3 (HAS_LAYOUT | SHARES_MATRICES)
#define LAPACK  SHARES_MATRICES

const struct th_routine th_routines[] = {
    {ALL("axpy"),          LEVEL_1, th_axpy,  "n alpha x incx y incy"},
    {ALL("axpby"),         0,       th_axpby, "n alpha x incx beta y incy"},
    {ALL("copy"),          0,       th_copy,  "n x incx y incy"},
    {ALL("swap"),          0,       th_swap,  "n x incx y incy"},
    {ALL("scal"),          0,       th_scal,  "n factor x +incx"},
    {{"", "", "csscal", "zdscal"}, 0, th_real_scal, "n =factor x +incx"},
    {REAL("dot"),          LEVEL_1, th_dot,   "n x incx y incy"},
    {COMPLEX("dotu"),      LEVEL_1 | RETURNS_COMPLEX, th_dot, "n x incx y incy"},
    {COMPLEX("dotc"),      LEVEL_1 | RETURNS_COMPLEX, th_dot, "n x incx y incy"},
    {{"dsdot"},            SUMS_IN_DOUBLE, th_dot, "n x incx y incy"},
    {{"sdsdot"},           SUMS_IN_DOUBLE, th_dot, "n =sb x incx y incy"},
    {{"snrm2", "dnrm2", "scnrm2", "dznrm2"},   0, th_nrm2,  "n x incx"},
    {{"sasum", "dasum", "scasum", "dzasum"},   0, th_asum,  "n x +incx"},
    {{"isamax", "idamax", "icamax", "izamax"}, 0, th_iamax, "n x +incx"},
    {{"srot", "drot", "csrot", "zdrot"},       0, th_rot,   "n x incx y incy =c =s"},
    {REAL("rotm"),         0,       NULL,     "n x incx y incy param"},
    {ALL("rotg"),          0,       NULL,     "a b c s"},
    {REAL("rotmg"),        0,       NULL,     "d1 d2 x1 =y1 param"},

    {ALL("gemv"),          LEVEL_2, th_gemv,  "trans m n alpha a lda x incx beta y incy"},
    {ALL("gbmv"),          LEVEL_2, th_gbmv,  "trans m n ~kl ~ku alpha a lda x incx beta y incy"},
    {PAIR("symv", "hemv"), LEVEL_2, th_symv,  "uplo n alpha a lda x incx beta y incy"},
    {PAIR("spmv", "hpmv"), LEVEL_2, th_symv,  "uplo n alpha ap x incx beta y incy"},
    {PAIR("sbmv", "hbmv"), LEVEL_2, th_sbmv,  "uplo n ~k alpha a lda x incx beta y incy"},
    {ALL("trmv"),          LEVEL_2, th_trmv,  "uplo trans diag n a lda x incx"},
    {ALL("tpmv"),          LEVEL_2, th_trmv,  "uplo trans diag n ap x incx"},
    {ALL("tbmv"),          LEVEL_2, th_tbmv,  "uplo trans diag n ~k a lda x incx"},
    {ALL("trsv"),       HAS_LAYOUT, th_trmv,  "uplo trans diag n a lda x incx"},
    {ALL("tpsv"),       HAS_LAYOUT, th_trmv,  "uplo trans diag n ap x incx"},
    {ALL("tbsv"),       HAS_LAYOUT, th_tbmv,  "uplo trans diag n ~k a lda x incx"},
    {PAIR("ger", "geru"),  LEVEL_2, th_ger,   "m n alpha x incx y incy a lda"},
    {COMPLEX("gerc"),      LEVEL_2, th_ger,   "m n alpha x incx y incy a lda"},
    {PAIR("syr", "her"),   LEVEL_2, th_syr,   "uplo n =alpha x incx a lda"},
    {PAIR("spr", "hpr"),   LEVEL_2, th_syr,   "uplo n =alpha x incx ap"},
    {PAIR("syr2", "her2"), LEVEL_2, th_syr2,  "uplo n alpha x incx y incy a lda"},
    {PAIR("spr2", "hpr2"), LEVEL_2, th_syr2,  "uplo n alpha x incx y incy ap"},

    {ALL("gemm"),       LEVEL_3, th_gemm,   "transa transb m n k alpha a lda b ldb beta c ldc"},
    {COMPLEX("gemm3m"), LEVEL_3, th_gemm3m, "transa transb m n k alpha a lda b ldb beta c ldc"},
    {ALL("gemmt"),      LEVEL_3, th_gemmt,  "uplo transa transb n k alpha a lda b ldb beta c ldc"},
    {ALL("gemmtr"),     LEVEL_3, th_gemmt,  "uplo transa transb n k alpha a lda b ldb beta c ldc"},
    {ALL("symm"),       LEVEL_3, th_symm,   "side uplo m n alpha a lda b ldb beta c ldc"},
    {COMPLEX("hemm"),   LEVEL_3, th_symm,   "side uplo m n alpha a lda b ldb beta c ldc"},
    {ALL("syrk"),       LEVEL_3, th_syrk,   "uplo trans n k alpha a lda beta c ldc"},
    {COMPLEX("herk"),   LEVEL_3, th_syrk,   "uplo trans n k =alpha a lda =beta c ldc"},
    {ALL("syr2k"),      LEVEL_3, th_syr2k,  "uplo trans n k alpha a lda b ldb beta c ldc"},
    {COMPLEX("her2k"),  LEVEL_3, th_syr2k,  "uplo trans n k alpha a lda b ldb =beta c ldc"},
    {ALL("trmm"),       LEVEL_3, th_trmm,   "side uplo transa diag m n alpha a lda b ldb"},
    {ALL("trsm"),       LEVEL_3, th_trmm,   "side uplo transa diag m n alpha a lda b ldb"},

    {ALL("getrf"),  LAPACK | ALWAYS_FINISHES, th_getrf, "m n a lda ipiv info"},
    {ALL("getrs"),  LAPACK, th_getrs, "trans n nrhs a lda ipiv b ldb info"},
    {ALL("getri"),  LAPACK, th_getri, "n a lda ipiv work +lwork info"},
    {ALL("gesv"),   LAPACK, th_gesv,  "n nrhs a lda ipiv b ldb info"},
    {ALL("potrf"),  LAPACK, th_potrf, "uplo n a lda info"},
    {ALL("potrs"),  LAPACK, th_potrs, "uplo n nrhs a lda b ldb info"},
    {ALL("potri"),  LAPACK, th_potri, "uplo n a lda info"},
    {ALL("posv"),   LAPACK, th_posv,  "uplo n nrhs a lda b ldb info"},
    {ALL("geqrf"),  LAPACK, th_geqrf, "m n a lda tau work +lwork info"},
    {PAIR("orgqr", "ungqr"), LAPACK, th_orgqr, "m n k a lda tau work +lwork info"},
    {ALL("gels"),   LAPACK, th_gels,  "trans m n nrhs a lda b ldb work +lwork info"},
    {REAL("gelsd"),    0, NULL, "m n nrhs a lda b ldb s =rcond rank work +lwork iwork info"},
    {COMPLEX("gelsd"), 0, NULL, "m n nrhs a lda b ldb s =rcond rank work +lwork rwork iwork info"},
    {REAL("gelss"),    0, NULL, "m n nrhs a lda b ldb s =rcond rank work +lwork info"},
    {COMPLEX("gelss"), 0, NULL, "m n nrhs a lda b ldb s =rcond rank work +lwork rwork info"},
    {REAL("syev"),     0, NULL, "jobz uplo n a lda w work +lwork info"},
    {COMPLEX("heev"),  0, NULL, "jobz uplo n a lda w work +lwork rwork info"},
    {REAL("syevd"),    0, NULL, "jobz uplo n a lda w work +lwork iwork +liwork info"},
    {COMPLEX("heevd"), 0, NULL, "jobz uplo n a lda w work +lwork rwork +lrwork iwork +liwork info"},
    {REAL("syevr"),    0, NULL, "jobz range uplo n a lda vl vu il iu abstol found w z ldz isuppz "
                                "work +lwork iwork +liwork info"},
    {COMPLEX("heevr"), 0, NULL, "jobz range uplo n a lda vl vu il iu abstol found w z ldz isuppz "
                                "work +lwork rwork +lrwork iwork +liwork info"},
    {REAL("geev"),     0, NULL, "jobvl jobvr n a lda wr wi vl ldvl vr ldvr work +lwork info"},
    {COMPLEX("geev"),  0, NULL, "jobvl jobvr n a lda w vl ldvl vr ldvr work +lwork rwork info"},
    {REAL("gesvd"),    0, NULL, "jobu jobvt m n a lda s u ldu vt ldvt work +lwork info"},
    {COMPLEX("gesvd"), 0, NULL, "jobu jobvt m n a lda s u ldu vt ldvt work +lwork rwork info"},
    {REAL("gesdd"),    0, NULL, "jobz m n a lda s u ldu vt ldvt work +lwork iwork info"},
    {COMPLEX("gesdd"), 0, NULL, "jobz m n a lda s u ldu vt ldvt work +lwork rwork iwork info"},

    {{"xerbla"}, REPORTS_ERRORS, NULL, ""},
};
// clang-format on

const size_t th_routine_count = LENGTH(th_routines);
_Static_assert(LENGTH(th_routines) <= MAX_ROUTINES, "raise MAX_ROUTINES");

/* ---- Names ---- */

/* A Fortran name without its underscore is left alone, since it may well be something else. */
static bool parse_suffix(const char *suffix, struct th_blas_name *name) {
    name->is_wide = th_is_text(suffix, "_64_") || th_is_text(suffix, "_64") ||
                    (name->is_cblas && th_is_text(suffix, "64_"));
    return name->is_wide || th_is_text(suffix, name->is_cblas ? "" : "_");
}

static bool is_routine(const char *text, size_t routine, size_t type, struct th_blas_name *name) {
    const char *plain = th_routines[routine].names[type];
    const char *rest = *plain == *text ? th_after(text, plain) : NULL;
    if (rest && name->is_cblas && th_routines[routine].traits & RETURNS_COMPLEX)
        rest = th_after(rest, "_sub");
    return rest && parse_suffix(rest, name);
}

/* Every symbol of every library comes here, so most must leave after a letter or two. */
static bool may_be_routine(const char *text, bool is_cblas) {
    if (*text != 's' && *text != 'd' && *text != 'c' && *text != 'z' && *text != 'i' &&
        *text != 'x')
        return false;
    size_t length = 0;
    while (length < ROUTINE_NAME_SIZE && text[length] && text[length] != '_')
        length++;
    return is_cblas || (text[length] == '_' && (!text[length + 1] || text[length + 1] == '6'));
}

bool th_blas_name_parse(const char *symbol, struct th_blas_name *name) {
    const char *bare = th_after(symbol, BLAS_PREFIX) ?: symbol;
    const char *text = th_after(bare, "cblas_") ?: bare;
    *name = (struct th_blas_name){.is_cblas = text != bare, .has_prefix = bare != symbol};
    if (!may_be_routine(text, name->is_cblas))
        return false;
    for (name->routine = 0; name->routine < th_routine_count; name->routine++)
        for (name->type = 0; name->type < TYPE_COUNT; name->type++)
            if (is_routine(text, name->routine, name->type, name))
                return true;
    return false;
}
