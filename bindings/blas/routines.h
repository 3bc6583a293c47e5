/* The routines that are measured: their formulas, their table and their names. */
#pragma once

#include "base/common.h"

/* ---- Formulas ----
 * The work of a call, from its sizes. docs/blas.md lists the formulas. They use only integers, so
 * that they add nothing to counted flops. */

/* Sizes are at least 1, and are 1 where the routine has no such argument. */
struct th_problem {
    uint64_t m, n, k;  /* k is also the number of right-hand sides */
    uint64_t bands[2]; /* below and above the diagonal; just the first for a triangle */
    bool is_complex;
    bool is_other_way; /* on the right side, or else transposed */
};

struct th_blas_cost {
    uint64_t flops;
    uint64_t elements; /* read once and written once */
};

typedef struct th_blas_cost th_formula(const struct th_problem *problem);

th_formula th_axpy, th_axpby, th_copy, th_swap, th_scal, th_real_scal, th_dot, th_nrm2, th_asum,
    th_iamax, th_rot;
th_formula th_gemv, th_gbmv, th_symv, th_sbmv, th_trmv, th_tbmv, th_ger, th_syr, th_syr2;
th_formula th_gemm, th_gemm3m, th_gemmt, th_symm, th_syrk, th_syr2k, th_trmm;
th_formula th_getrf, th_getrs, th_getri, th_gesv, th_potrf, th_potrs, th_potri, th_posv, th_geqrf,
    th_orgqr, th_gels;

/* ---- Routines ----
 * The routines that are measured, and the names that libraries give them. This code uses no C
 * library, since the hook has none. */

enum th_type { TYPE_SINGLE, TYPE_DOUBLE, TYPE_COMPLEX, TYPE_DOUBLE_COMPLEX, TYPE_COUNT };

enum th_trait {
    HAS_LAYOUT = 1 << 0,      /* in CBLAS, the first argument says row or column major */
    SHARES_VECTORS = 1 << 1,  /* threaded libraries share it out from a small size on */
    SHARES_MATRICES = 1 << 2, /* and these from a larger one */
    RETURNS_COMPLEX = 1 << 3,
    SUMS_IN_DOUBLE = 1 << 4,
    ALWAYS_FINISHES = 1 << 5, /* a positive `info` does not mean that it stopped early */
    REPORTS_ERRORS = 1 << 6,  /* not a routine, but what one calls to refuse its arguments */
};

enum { ROUTINE_NAME_SIZE = 8, MAX_ROUTINES = 96 };

struct th_routine {
    char names[TYPE_COUNT][ROUTINE_NAME_SIZE]; /* "" for a type that it does not come in */
    unsigned traits;
    th_formula *formula;   /* NULL where the work depends on the data */
    const char *arguments; /* of the Fortran interface; see recorder/arguments.h */
};

extern const struct th_routine th_routines[];
extern const size_t th_routine_count;

/* What a symbol's name says. */
struct th_blas_name {
    uint8_t routine; /* in th_routines */
    uint8_t type;
    bool is_cblas;
    bool is_wide;    /* it has a suffix for 64-bit integers; without one they may still be so */
    bool has_prefix; /* BLAS_PREFIX */
};

#define BLAS_PREFIX "scipy_"

bool th_blas_name_parse(const char *symbol, struct th_blas_name *name);

/* What follows `start` in `text`, or NULL if that is not how it starts. */
static inline const char *th_after(const char *text, const char *start) {
    for (; *start; text++, start++)
        if (*text != *start)
            return NULL;
    return text;
}

static inline bool th_is_text(const char *text, const char *other) {
    const char *rest = th_after(text, other);
    return rest && !*rest;
}
