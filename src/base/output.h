/* Output files that appear whole or not at all. "-" is standard output. */
#pragma once

#include "base/common.h"

#include <limits.h>
#include <stdio.h>

/* The name of an output file, from what the user typed.
 *
 * Fills in %r (the rank, or 0), %h (the host), %p (this process) and %%. Processes must not replace
 * each other's files, so a rank with no %r, and a forked child with no %p, puts that number before
 * the extension. A relative name is taken from `folder`, unless that is "". */
int th_output_name(const char *pattern, const char *folder, char path[PATH_MAX]);

/* Finds out whether th_output_save() could write `path`, and changes nothing there. */
int th_output_check(const char *path);

/* Whether saving to `path` would replace the file `other`. */
bool th_output_is_file(const char *path, const char *other);

/* Whether a save would put a new file under this name. Not so for a stream, a device, a folder or
 * the name of a descriptor. */
bool th_output_is_replaced(const char *path);

/* Makes `bytes` the file's content. A device or pipe is written in place. Allocates nothing. */
FOR_PAPI int th_output_save(const char *path, const char *bytes, size_t length);

/* Prints text that may be too long to hold in memory. It runs in the C locale, and must not
 * allocate: the tool exits when malloc() fails, which would leave the draft behind. */
typedef void th_printer(const void *subject, FILE *stream);

/* As th_output_save(), or as th_output_send() if `stream` is not NULL, for what `print` prints. Up
 * to 256 KiB go out in one piece. */
int th_output_print(const char *path, FILE *stream, th_printer *print, const void *subject);

/* The number of bytes that `print` prints, or 0 without memory. */
size_t th_output_measure(th_printer *print, const void *subject);

/* For a file that is to be written in place: puts an empty one there, and keeps the old one under
 * the name `aside`, of PATH_MAX bytes. False if there is nothing to keep, or no way to. */
bool th_output_set_aside(const char *path, char *aside);

/* Writes and flushes. A closed pipe or a size limit is an error here, and never a signal. */
FOR_PAPI int th_output_send(FILE *stream, const char *bytes, size_t length);

/* The same for a descriptor. It leaves the error's text alone. */
FOR_PAPI int th_output_write(int file, const char *bytes, size_t length);
