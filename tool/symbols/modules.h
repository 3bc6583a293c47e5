/* What can be asked about the modules that programs had mapped. */
#pragma once

#include "base/common.h"
#include "base/rows.h"

/* ---- Modules ----
 * The files and other memory that programs had mapped, and the names in them. A file of code is
 * opened as soon as its mapping is known, and read on first use. One thread at a time may use a set
 * of modules and its spaces. */

/* An address, in terms that do not depend on the process or on where it loaded things. In a file
 * that is gone or cannot be read, it is the offset. */
struct th_place {
    uint32_t module;  /* 0 is "[unknown]" */
    uint64_t address; /* in an ELF file as it was linked, as objdump shows it; else as it ran */
};

struct th_image;
struct th_modules;

struct th_modules *th_modules_new(void); /* NULL without memory */
void th_modules_free(struct th_modules *modules);

/* How many different files of code have been mapped so far. */
size_t th_modules_code_files(const struct th_modules *modules);

/* The strings that these give last as long as `modules`. */

/* The file's path, or a name in brackets such as "[heap]", "[vdso]", "[anon]" or "[unknown]". */
const char *th_module_path(const struct th_modules *modules, uint32_t module);

/* One module for all that have this one's path, as each process's "[anon]" does. It has no names.
 */
uint32_t th_module_by_path_alone(struct th_modules *modules, uint32_t module);

/* Why code in it may have no names. */
enum th_namelessness { NAMELESS_FOR_GOOD, NAMELESS_GENERATED, NAMELESS_STRIPPED };
enum th_namelessness th_module_namelessness(struct th_modules *modules, uint32_t module);

/* In hexadecimal, or "". */
const char *th_module_build_id(struct th_modules *modules, uint32_t module);

/* Why names from the module are missing or in doubt, with the remedy; or NULL. */
const char *th_module_warning(struct th_modules *modules, uint32_t module);

/* A function or a variable. */
struct th_symbol {
    const char *name; /* demangled */
    uint64_t start, bytes;
    uint32_t module;      /* to list it under, which for generated code may not be its place's */
    bool is_generated;    /* by a JIT compiler; all its versions have the same pointer for a name */
    bool is_script;       /* of an interpreted language */
    bool is_in_doubt;     /* it has no name because its address had several in turn */
    uint64_t holds_until; /* in a file, later addresses below this give the same; or 0 */
};

/* False when no symbol covers the place. Then `name` is NULL, and the rest gives the function's
 * extent if the unwinding tables have it, or else is the address itself and 0. */
bool th_symbol_at(struct th_modules *modules, struct th_place place, struct th_symbol *symbol);

/* Whether the place is in a procedure linkage table. Then `table` gets the extent of all of that.
 */
bool th_linkage_table_at(struct th_modules *modules, struct th_place place,
                         struct th_symbol *table);

struct th_source_line {
    const char *function; /* demangled; may be NULL */
    const char *file;     /* may be NULL */
    uint32_t line;        /* or 0 */
};

/* Where the instruction comes from: the innermost inlined function first, and last the one that
 * holds the code. Returns how many it wrote, which is 0 without debug information. */
size_t th_lines_at(struct th_modules *modules, struct th_place place, struct th_source_line *lines,
                   size_t room);

/* The same. The answer holds for the function's later addresses too, below `until`. */
size_t th_lines_from(struct th_modules *modules, struct th_place place,
                     struct th_source_line *lines, size_t room, uint64_t *until);

/* A place for a frame that is no code, in a module such as "[waiting]". It has the function's name,
 * as generated code would, and the line if there is a file. */
struct th_place th_made_place(struct th_modules *modules, const char *module_name,
                              struct th_source_line line);

/* For th_disassemble(); NULL if the file cannot be read, or has been written to. That may happen at
 * any time, so ask again for each function. */
const struct th_image *th_module_code(struct th_modules *modules, uint32_t module);

/* Writes the instruction at the address as assembly. Returns its length, or 0 if it cannot, as for
 * an image of NULL. */
size_t th_disassemble(const struct th_image *image, uint64_t address, char *text, size_t size);

/* Where the direct call or jump at the place leads, in the same module; or 0. */
uint64_t th_branch_target(struct th_modules *modules, struct th_place place);

/* ---- Scripts ----
 * The functions of an interpreted language. Each source file is a module. Its addresses are made
 * from lines and names, so they are the same in every process and run. */

/* The start of a function, which is added if need be. Without memory it is in "[unknown]". */
struct th_place th_script_function(struct th_modules *modules, const char *path, const char *name,
                                   uint32_t first_line);

/* A line of that function, or 0 for an unknown one. */
struct th_place th_script_line(struct th_place function, uint32_t line);

bool th_module_is_script(const struct th_modules *modules, uint32_t module);

/* ---- The cost of lines ----
 * What it would take to look up a module's lines. */

/* Whether they are in much compressed debug information, as distributions ship it. The first lookup
 * then unpacks all of it, which for the C library takes longer than all the rest of a profile. */
bool th_lines_are_slow(struct th_modules *modules, uint32_t module);

/* As th_lines_at(), but it goes without lines that are slow. It always writes one, and the last has
 * the name of the symbol. */
size_t th_quick_lines_at(struct th_modules *modules, struct th_place place,
                         struct th_source_line *lines, size_t room);

/* ---- Predecessors ----
 * Which instruction ran just before another, as far as the code of their function tells. */

/* Keeps what it has found out about each function. Start it at zero, but for `modules`. */
struct th_predecessors {
    struct th_modules *modules;
    struct th_rows functions;
};

struct th_predecessor {
    struct th_place place; /* in the same function; a call stands for its callee's return */
    bool is_system_call;
};

/* For a thread that was stopped at `place`. False if several instructions lead there, if it may
 * have been in the middle of that one, or if the function's bounds or code cannot be had. */
bool th_predecessor_of(struct th_predecessors *known, struct th_place place,
                       struct th_predecessor *predecessor);

void th_predecessors_free(struct th_predecessors *known);
