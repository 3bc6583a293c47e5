/* Why `tallyho blas` may have seen no call. */
#pragma once

#include "result/types.h"

#define STATIC_TLS_TUNABLE "glibc.rtld.optional_static_tls"

/* If the result has no routine, this looks at the command's file and adds a warning. */
void blas_explain_silence(struct th_result *result, char **command);
