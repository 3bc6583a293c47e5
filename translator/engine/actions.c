#include "actions.h"

#include "notices.h"
#include "runtime.h"

#include <signal.h>

enum { HAS_RESTORER = 0x04000000 };

static bool is_handler(const struct action *action) {
    return action->handler > (uint64_t)SIG_IGN;
}

/* A fault that will kill a command comes to us first, so that its counts and its core are true. */
static bool needs_ours(int number, const struct action *action) {
    bool is_fault = number == SIGSEGV || number == SIGBUS || number == SIGILL || number == SIGFPE;
    return is_handler(action) || ((is_fault || number == NOTICE_SIGNAL) &&
                                  action->handler == (uint64_t)SIG_DFL && !is_in_library());
}

static long install(int number, const struct action *action) {
    struct action ours = {(uint64_t)runtime_signal, action->flags | SA_SIGINFO, action->restorer,
                          UINT64_MAX};
    enum { FIRST_FOR_PROGRAMS = 34 }; /* of the signals that queue */
    runtime_masks_on_entry |=
        is_handler(action) && (action->flags & SA_RESETHAND || number >= FIRST_FOR_PROGRAMS);
    /* A notice must not use the handler up. actions_use() sees to that. */
    if (number == SIGFPE && !is_in_library())
        ours.flags &= ~(uint64_t)SA_RESETHAND;
    if (!is_handler(action))
        ours.flags = SA_SIGINFO | SA_ONSTACK | HAS_RESTORER;
    return KERNEL(rt_sigaction, number, needs_ours(number, action) ? &ours : action, NULL,
                  MASK_BYTES);
}

/* A native thread may have changed it since we last looked. */
static bool is_ours(int number, struct action *in_kernel) {
    return KERNEL(rt_sigaction, number, NULL, in_kernel, MASK_BYTES) == 0 &&
           in_kernel->handler == (uint64_t)runtime_signal;
}

void actions_take_over(struct action *actions) {
    for (int number = 1; number < SIGNALS; number++) {
        struct action in_kernel = {0};
        if (is_ours(number, &in_kernel))
            continue;
        actions[number] = in_kernel;
        if (needs_ours(number, &in_kernel))
            install(number, &in_kernel);
    }
}

void actions_give_back(const struct action *actions) {
    for (int number = 1; number < SIGNALS; number++) {
        struct action in_kernel = {0};
        if (needs_ours(number, &actions[number]) && is_ours(number, &in_kernel))
            KERNEL(rt_sigaction, number, &actions[number], NULL, MASK_BYTES);
    }
}

bool actions_any_unseen(void) {
    for (int number = 1; number < SIGNALS; number++) {
        struct action in_kernel = {0};
        if (!is_ours(number, &in_kernel) && is_handler(&in_kernel))
            return true;
    }
    return false;
}

/* A native thread takes a signal without the lock, and must then find the new action. */
static long replace(struct action *actions, int number, struct action wish) {
    struct action kept = actions[number];
    /* It can have got ours from the kernel, and be putting it back. */
    if (wish.handler == (uint64_t)runtime_signal)
        wish = kept;
    wish.mask &= ~(UINT64_C(1) << (SIGKILL - 1) | UINT64_C(1) << (SIGSTOP - 1));
    actions[number] = wish;
    long status = install(number, &wish);
    if (status != 0)
        actions[number] = kept;
    return status;
}

long actions_replace(struct action *actions, int number, const struct action *given,
                     struct action *old) {
    if (number < 1 || number >= SIGNALS)
        return -EINVAL;
    struct action before = {0};
    if (is_ours(number, &before))
        before = actions[number];
    long status = given ? replace(actions, number, *given) : 0;
    /* The kernel writes there first, to find out whether we can. */
    if (old && status == 0 && (status = KERNEL(rt_sigaction, number, NULL, old, MASK_BYTES)) == 0)
        *old = before;
    return status;
}

long actions_change(struct action *actions, long number, uint64_t given, uint64_t old,
                    long mask_bytes) {
    if (mask_bytes != MASK_BYTES)
        return -EINVAL;
    if (given && !is_readable(given, sizeof(struct action)))
        return -EFAULT;
    return actions_replace(actions, (int)number, (const struct action *)given,
                           (struct action *)old);
}

struct action actions_use(struct action *actions, int number) {
    struct action action = actions[number];
    if (is_handler(&action) && action.flags & SA_RESETHAND) {
        actions[number].handler = (uint64_t)SIG_DFL;
        install(number, &actions[number]);
    }
    return action;
}
