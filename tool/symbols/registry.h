/* The inside of th_modules, for this folder alone. */
#pragma once

#include "symbols/lines.h"
#include "symbols/lookup.h"
#include "symbols/perf_map.h"
#include "symbols/rule.h"

enum th_module_kind {
    MODULE_MEMORY,    /* has no names, as "[heap]" */
    MODULE_ANONYMOUS, /* one process's at one moment, which its perf map may name */
    MODULE_FILE,
    MODULE_VDSO,
    MODULE_SCRIPT, /* a source file of an interpreted language */
    MODULE_MADE,   /* has the places of th_made_place() */
};

enum { UNKNOWN_MODULE = 0 };

struct th_module {
    uint32_t number;
    enum th_module_kind kind;
    const char *path; /* ours for it, if we have one */
    struct th_mapped mapped;
    bool is_lost; /* it stands for any file of its path and inode that was not found */
    struct th_perf_map *perf_map; /* belongs to the module of LATEST_MOMENT */
    uint64_t moment_ns;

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
    void *index; /* of the latest module for each file, name or moment */
    size_t code_files, copy_budget_bytes;
    struct th_arena names; /* one copy of each, which outlasts the file that it came from */
    struct th_rules rules;
    struct th_rows script_functions;
    struct th_rows made_places, made_names;
};

struct th_made {
    struct th_key key; /* a place, or the hash of a name */
    struct th_source_line line;
};

/* All of these give NULL without memory. */

/* Finds or adds the module that `pid` has mapped there, and takes hold of its file if it is code.
 */
struct th_module *th_modules_add(struct th_modules *modules, const struct th_area *area, pid_t pid,
                                 pid_t parent);

/* The same for memory that is not a file's, and has no names. */
struct th_module *th_modules_add_memory(struct th_modules *modules, const char *name);

/* The same for a script. */
struct th_module *th_modules_add_script(struct th_modules *modules, const char *path);

/* Adds a process's anonymous memory, with a copy of the map. */
struct th_module *th_modules_add_anonymous(struct th_modules *modules,
                                           const struct th_perf_map *map);

/* Finds or adds the same memory as it was at a moment. */
struct th_module *th_modules_add_moment(struct th_modules *modules, struct th_perf_map *map,
                                        uint64_t moment_ns);

/* Opens it on first use. NULL unless it is ELF, and can be read. */
struct th_image *th_module_image(struct th_module *module);
