/* The dynamic symbols of an object that the loader has mapped. */
#pragma once

#include "base/common.h"

#include <link.h>

struct th_symbols {
    ElfW(Sym) * each;
    const char *names;
    size_t first, count; /* those before `first` cannot be looked up */
    ElfW(Dyn) * entry;   /* that tells the loader where `each` is; NULL if it is read-only */
};

struct th_symbols th_symbols_of(const struct link_map *map);

/* The name of symbol `index` if it is a function that the object defines, and else NULL. */
const char *th_symbols_function(const struct th_symbols *symbols, size_t index);

/* The address of a function that the object defines, or NULL. */
void *th_symbols_find(const struct link_map *map, const char *name);
