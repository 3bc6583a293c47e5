/* Tells the host which files a command runs code from. Call these under the lock. */
#pragma once

#include "core/thread.h"

/* For code that the kernel has mapped, and for a file that the program has. */
void modules_note_line(const struct maps_line *line);
void modules_note_descriptor(int descriptor, uint64_t inode);
