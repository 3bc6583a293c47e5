/* What `tallyho blas` and the code that it puts into programs agree on. */
#pragma once

#define BLAS_HOOK_FILE "blas-hook.so"
#define BLAS_RECORDER_FILE "blas-recorder.so"

/* The variable that holds the absolute path of the log of calls. */
#define BLAS_LOG_SETTING "TALLYHO_BLAS_LOG"
