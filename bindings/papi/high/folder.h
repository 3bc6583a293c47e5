/* The folder papi_hl_output, which has a file for each process of a run. */
#pragma once

#include <stddef.h>

/* Settles where it is, and moves an earlier run's folder aside. */
void th_papi_folder_prepare(void);

/* Saves this process's file, and never in place of another. Gives its path, or NULL after saying
 * what went wrong. */
const char *th_papi_folder_save(const char *bytes, size_t length);
