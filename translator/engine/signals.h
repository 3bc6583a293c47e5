/* Delivering signals to the program, and its return from them. */
#pragma once

#include "thread.h"

/* rt_sigreturn(). Called with the lock held, which it releases. */
_Noreturn void signal_return(struct thread *thread);

/* rt_sigprocmask, once the kernel's mask may differ from the program's. */
long signal_change_mask(struct thread *thread);
