/* What `tallyho blas` and the code that it puts into programs agree on. */
#pragma once

#define BLAS_HOOK_FILE "blas-hook.so"
#define BLAS_RECORDER_FILE "blas-recorder.so"

/* The variable that holds the absolute path of the log of calls. */
#define BLAS_LOG_SETTING "TALLYHO_BLAS_LOG"

/* And the path, in /proc, of a memory file of the tool's. A process that loses a line of the log
 * sets that file's time to the errno. That takes no descriptor, memory or room on a disk. */
#define BLAS_LOG_ERROR_SETTING "TALLYHO_BLAS_LOG_ERROR"
#define BLAS_LOG_ERROR_NAME "tallyho-log-error"
