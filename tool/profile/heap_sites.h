/* Names heap blocks by where they were allocated. */
#pragma once

#include "symbols/modules.h"

#define HEAP_MARK "[heap] "
enum { HEAP_SITE_BYTES = 512 };

/* Of the calls that led to an allocator, from the innermost out, the one to name its blocks by: the
 * first that is not in a function which only allocates for others. */
struct th_place th_heap_site_choose(struct th_modules *modules, const struct th_place *calls,
                                    size_t depth);

/* Writes a name such as "[heap] add_node (tree.c:12)". */
void th_heap_site_name(struct th_modules *modules, struct th_place call,
                       char name[HEAP_SITE_BYTES]);
