/* How the setups of two results differ. */
#pragma once

#include "diff/document.h"

/* Adds a note for each difference, since that and not the program may be why figures differ. */
void th_diff_note_setups(struct th_diff *diff, const struct th_result *old,
                         const struct th_result *new);

/* The user's own program is expected to differ, and a library or an interpreter is not. */
bool th_is_dependency(const struct th_loaded_module *module);
