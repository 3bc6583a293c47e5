#include "self_sampling/handler.h"

#include "base/error.h"

#include <string.h>

/* The rest report faults, stop or end a program on request, or have side effects in the kernel. */
static bool is_fit(int signal_number) {
    static const int fit[] = {SIGURG,  SIGWINCH, SIGPROF, SIGVTALRM, SIGALRM,
                              SIGUSR1, SIGUSR2,  SIGIO,   SIGPWR,    SIGSTKFLT};
    for (size_t i = 0; i < LENGTH(fit); i++)
        if (signal_number == fit[i])
            return true;
    return false;
}

int th_handler_install(int signal_number, void (*handler)(int, siginfo_t *, void *)) {
    /* When their queue is full the kernel sends SIGIO instead, which kills. */
    if (signal_number >= SIGRTMIN && signal_number <= SIGRTMAX)
        return FAIL(EINVAL,
                    "signal %d cannot deliver samples, because a real-time signal piles up while "
                    "it is blocked; choose one such as SIGURG or SIGPROF",
                    signal_number);
    if (!is_fit(signal_number))
        return FAIL(EINVAL,
                    "signal %d cannot deliver samples; choose one such as SIGURG or SIGPROF",
                    signal_number);

    struct sigaction action;
    sigaction(signal_number, NULL, &action);
    if (action.sa_handler != SIG_DFL && action.sa_handler != SIG_IGN &&
        action.sa_sigaction != handler)
        return FAIL(EBUSY,
                    "the program has its own handler for SIG%s; "
                    "set signal_number in the sampler's options to a signal that it does not use",
                    sigabbrev_np(signal_number));

    action = (struct sigaction){.sa_sigaction = handler,
                                .sa_flags = SA_SIGINFO | SA_RESTART | SA_ONSTACK};
    if (sigaction(signal_number, &action, NULL) != 0)
        return th_fail_errno("cannot handle SIG%s", sigabbrev_np(signal_number));
    return 0;
}
