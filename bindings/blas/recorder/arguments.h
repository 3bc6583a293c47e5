/* Walks through a routine's arguments, and says where each is in a call.
 *
 * The table lists them by name, and a name gives the kind: `n` and `lda` are integers, `uplo` is an
 * option, `alpha` is a scalar of the routine's type, and any that is not known is an array. A mark
 * before a name says more:
 *
 *     =c       a real scalar, also in a complex routine
 *     ~kl      the width of a band, which may be 0
 *     +lwork   an integer without whose being positive the call does no work */
#pragma once

#include "binding.h"

enum th_argument_kind {
    ARGUMENT_ARRAY,
    ARGUMENT_INTEGER,
    ARGUMENT_OPTION,
    ARGUMENT_REAL,
    ARGUMENT_COMPLEX
};

struct th_argument {
    char name[8];
    char mark; /* or 0 */
    enum th_argument_kind kind;
    th_place place;
};

struct th_arguments {
    const char *rest;
    struct th_blas_name name;
    bool awaits_layout;
    unsigned words, reals; /* passed so far */
    unsigned options;      /* for each of which Fortran passes a length at the end */
};

struct th_arguments th_arguments_of(struct th_blas_name name, bool has_result_argument);
bool th_arguments_next(struct th_arguments *arguments, struct th_argument *argument);
