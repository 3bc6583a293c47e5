/* What the hook, which redirects a library's symbols, tells the recorder, which measures the calls.
 * The two are always of one build. Assembly includes this too. */
#pragma once

#define STUB_COUNT 8192
#define STUB_BYTES 16
#define BINDING_BYTES 96

#ifndef __ASSEMBLER__

#include "markers.h"
#include "recorder/plan.h"

#include <link.h>

enum { MAX_OBJECTS = 64 };

enum th_role {
    ROLE_LIBRARY = 1 << 0, /* a shared library that has routines */
    ROLE_THREADS = 1 << 1, /* it starts threads, or hands them work */
};

/* A loaded file that has a role or bindings. The hook writes it under the loader's lock. */
struct th_object {
    uintptr_t start, bytes; /* covers all its code */
    unsigned roles;         /* none once it has been closed */
    bool is_closed;
    const struct link_map *map; /* NULL when the place is free */
    Lmid_t space;
    ElfW(Sym) * symbols; /* the copy that the loader uses, or NULL */
    size_t symbol_bytes;
    struct th_findings findings; /* the recorder's */
};

struct th_objects {
    uintptr_t low, high; /* no library is outside these */
    struct tr_range hook_code;
    size_t count;
    struct th_object each[MAX_OBJECTS];
};

/* One symbol of one object. Its stub jumps to an entry with the binding's address in r11 or x16. */
struct th_binding {
    _Alignas(32) void *target; /* the real function */
    struct th_object *object;  /* NULL when the place is free */
    struct th_blas_name name;
    bool is_planned;
    struct th_plan plan; /* the recorder's */
};

_Static_assert(sizeof(struct th_binding) == BINDING_BYTES, "the stubs step by this");

/* The recorder's one export. Returns the entry for all stubs. Several threads may call it. */
__attribute__((visibility("default"))) void *tallyho_blas_start(const struct th_objects *objects);

#endif
