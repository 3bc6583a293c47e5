/* Delivering signals to the program, and its return from them. */
#pragma once

#include "thread.h"

/* rt_sigreturn(). Called with the lock held, which it releases. */
_Noreturn void signal_return(struct thread *thread);
