/* Memory files by which the tool hears from the library in the programs below it.
 *
 * A program finds one through /proc, among the descriptors of its nearest ancestor named "tallyho".
 * So it needs no environment variable or descriptor of its own, and leaves no file behind. */
#pragma once

#include <stdbool.h>

#define HOST_PROCESS_NAME "tallyho"

enum { HOST_PATH_SIZE = 64 };

/* For the tool: memfd_create(), close-on-exec and able to take seals. */
int th_host_file_create(const char *name);

/* For a program. False if there is none, or the program is setuid. */
bool th_host_file_find(const char *name, char path[HOST_PATH_SIZE]);
