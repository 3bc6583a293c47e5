/* Which signal may tell a thread of its samples. */
#pragma once

#include <signal.h>

/* Installs `handler` for good, so that a late signal does no harm. Fails if the signal is unfit, or
 * if the program has a handler of its own for it. */
int th_handler_install(int signal_number, void (*handler)(int, siginfo_t *, void *));
