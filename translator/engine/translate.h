/* Finds the code that a thread is to run next. */
#pragma once

#include "unit.h"

/* Finds or makes the code for the thread's pc, under the lock. With `is_indirect`, the table of
 * indirect branches will lead there too. */
struct translation translate(struct thread *thread, bool is_indirect);
