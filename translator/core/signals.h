/* The program's signal handlers, and the delivery of signals to them. */
#pragma once

#include "core/thread.h"

/* --- Handlers --------------------------------------------------------------------------------- */

/* The program's signal handlers. The kernel has ours in their place, with the same flags, so it
 * builds each frame where the program expects it, and masks and alternate stacks need no help.
 * Call these under the lock. */

/* Puts ours in place of those that the kernel has now, and the reverse. */
void actions_take_over(struct action *actions);
void actions_give_back(const struct action *actions);

/* rt_sigaction() as the program sees it. */
long actions_change(struct action *actions, long number, uint64_t given, uint64_t old,
                    long mask_bytes);

/* The same, once `given` is known to be readable. A native thread may call it. */
long actions_replace(struct action *actions, int number, const struct action *given,
                     struct action *old);

/* Whether the kernel has a handler of the program's, with none of ours before it. */
bool actions_any_unseen(void);

/* --- Delivery --------------------------------------------------------------------------------- */

/* Delivering signals to the program, and its return from them. */

/* rt_sigreturn(). Called with the lock held, which it releases. */
_Noreturn void signal_return(struct thread *thread);
