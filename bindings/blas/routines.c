#include "routines.h"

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
