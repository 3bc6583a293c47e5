/* The hook is an audit module of the loader, as in rtld-audit(7), with no C library, so that a
 * process that never calls a routine pays little for it.
 *
 * As a library is mapped, the hook gives it a copy of its symbol table in which each routine is at
 * a stub of its own. The loader then chooses among libraries as it always does, and every way of
 * binding leads to the stub: lazy or not, a pointer in data, or dlsym(). la_symbind() would miss
 * pointers and -fno-plt, and a preloaded library would define names that the program lacks. */
#pragma once

#include "binding.h"

#pragma GCC visibility push(hidden)

extern struct th_objects th_hook_objects;
extern struct th_binding th_hook_bindings[STUB_COUNT];

/* In stubs.S. Every stub jumps to th_hook_entry, which at first calls th_hook_load(). */
extern const char th_hook_stubs[STUB_COUNT][STUB_BYTES], th_hook_pass[];
extern void *th_hook_entry;
long th_hook_system_call(long a, long b, long c, long d, long e, long f, long number);

/* Notes an object of the program that may have the C library's functions. */
void th_hook_offer(const struct link_map *map, const char *file);

/* Loads the recorder into the program, and sets th_hook_entry. */
void th_hook_load(void);

/* Writes a line on stderr. */
void th_hook_complain(const char *text, const char *more);

#pragma GCC visibility pop
