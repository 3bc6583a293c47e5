/* The inside of th_modules, for this folder alone. */
#pragma once

#include "symbols/lines.h"
#include "symbols/lookup.h"
#include "symbols/perf_map.h"
#include "symbols/rule.h"

enum th_module_kind {
    MODULE_MEMORY,    /* has no names, as "[heap]" */
    MODULE_ANONYMOUS, /* one process's, which its perf map may name */
    MODULE_FILE,
    MODULE_VDSO,
};

enum { UNKNOWN_MODULE = 0 };

struct th_module {
    uint32_t number;
    enum th_module_kind kind;
    char *path;
    struct th_mapped mapped;
    struct th_perf_map perf_map;

    /* The rest is filled in on first use. */
    bool was_opened;
    int error; /* from opening */
    struct th_image *image;
    struct th_lookup lookup;
    struct th_lines *lines;
};

struct th_modules {
    struct th_module **all;
    uint32_t count, room;
    void *index; /* of the latest module for each path, inode and process, stale or not */
    struct th_names names;
    struct th_rules rules;
};

/* Finds or adds the module that `pid` has mapped there. NULL without memory. */
struct th_module *th_modules_add(struct th_modules *modules, const struct th_area *area, pid_t pid);

/* The same for memory that is not a file's. */
struct th_module *th_modules_add_memory(struct th_modules *modules, const char *name, pid_t pid);

/* Opens it on first use. NULL unless it is ELF, and can be read. */
struct th_image *th_module_image(struct th_module *module);
