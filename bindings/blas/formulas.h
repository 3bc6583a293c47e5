/* The work of a call, from its sizes. docs/blas.md lists the formulas. They use only integers, so
 * that they add nothing to counted flops. */
#pragma once

#include "base/common.h"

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
