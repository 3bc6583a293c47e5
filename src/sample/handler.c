#include "sample/handler.h"

#include "base/error.h"
#include "count/sources/hold.h"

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

static int install(int signal_number, void (*handler)(int, siginfo_t *, void *)) {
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

    /* While any thread is translated the kernel has the translator's handlers, and only a
     * translated thread sees and changes the program's. */
    struct th_hold hold = {0};
    struct tr_settings least = {.wanted = TR_BIT(TR_INSTRUCTIONS)};
    if (th_translator_has_run())
        th_hold_take(&hold, &least, false);
    int status = install(signal_number, handler);
    th_hold_release(&hold);
    return status;
}
