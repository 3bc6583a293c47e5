/* The routines that are measured, and the names that libraries give them. This code uses no C
 * library, since the hook has none. */
#pragma once

#include "formulas.h"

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
