/* An image's symbols, from all its tables, in order of address and with one name for each. */
#pragma once

#include "symbols/image.h"

struct th_symtab_entry {
    uint64_t start, end;
    const char *name;       /* in the file, so mangled */
    const char *plain_name; /* for the caller to keep the demangled one in */
    uint32_t outer;         /* 1 + the index of an entry that reaches past this one's start, or 0 */
    uint8_t type, binding;
    bool is_label; /* it has no size, and `end` is that of its section or the next symbol */
};

struct th_symtab;

struct th_symtab *th_symtab_read(struct th_image *image); /* NULL without memory */
void th_symtab_free(struct th_symtab *table);

/* The innermost symbol that covers the address, or NULL. */
struct th_symtab_entry *th_symtab_find(const struct th_symtab *table, uint64_t address);
