/* Running out of memory or of file descriptors while a result is made.
 *
 * Hundreds of calls go into a result, and one that fails only leaves a field out. So they are not
 * checked one by one. A failure is noted for the calling thread, and the writers check that once.
 * An arena (arena.h) notes its failures. Other code notes its own, unless it returns an error. */
#pragma once

#include "base/common.h"

#include <errno.h>
#include <stdio.h>

/* Notes `error` if it is ENOMEM, EMFILE or ENFILE, and returns whether it is. */
bool th_shortage_note(int error);

/* Returns `made`, having noted a lack of memory if it is NULL. */
void *th_needed(void *made);

/* What was noted, or 0. Memory comes before descriptors. */
int th_shortage(void);

/* Fails, with the cause and the remedy, if anything was noted. */
int th_shortage_check(void);

/* The same for memory alone. */
int th_memory_check(void);

/* A public call does this before it starts on a result. The tool's main thread never does. */
void th_shortage_forget(void);

/* Whether `ulimit -v` or `ulimit -d` is set. */
bool th_memory_is_limited(void);

/* In place of open_memstream(), whose stream drops text unnoticed when it cannot grow. Once it is
 * closed, *text is the whole text, for the caller to free. Or else fclose() fails, *text is NULL
 * and *length is 0. Each failure is noted as a shortage. */
FOR_PAPI FILE *th_memory_stream(char **text, size_t *length);
