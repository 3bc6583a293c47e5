/* The folder of substitute files that core/substitutes.c shows to a command. */
#pragma once

#include "translator.h"

/* Start it at zero. */
struct tr_substitute_folder {
    char *made; /* the paths of all that is in it, and its own first, each ending with a zero */
    size_t made_bytes;
    int lock; /* its descriptor, once it is made */
};

/* Writes the files, and tells the control segment. It may be called again with more. False with
 * errno set. It first removes the folders that this user's killed runs have left. */
bool th_substitutes_add(struct tr_substitute_folder *folder, struct tr_substitutes *shown,
                        const struct tr_substitute *files, size_t count);

/* Neither allocates nor frees. */
void th_substitutes_remove(const struct tr_substitute_folder *folder);
