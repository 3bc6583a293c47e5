#include "sample/delivery.h"

#include "base/error.h"
#include "base/uncounted.h"
#include "count/sources/hold.h"
#include "markers.h"

#include <errno.h>
#include <string.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

/* ---- The signal ---- */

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

/* ---- Delivery ---- */

static FAST_THREAD_LOCAL struct th_sampled_thread this_thread;

/* Shared only with this thread's signal handlers. */
static FAST_THREAD_LOCAL volatile sig_atomic_t is_entered, is_due;

/* Set from the first callback of a delivery to its end. */
static FAST_THREAD_LOCAL bool is_paused;

struct th_sampled_thread *th_delivery_thread(void) {
    return &this_thread;
}

bool th_delivery_is_entered(void) {
    return is_entered;
}

/* No mutex, since a handler takes it. It is contended only when another thread closes a sampler.
 * The wait is not nanosleep(), at which a thread could be cancelled. */
void th_delivery_lock(struct th_sampled_thread *thread) {
    while (__atomic_exchange_n(&thread->is_locked, true, __ATOMIC_ACQUIRE))
        syscall(SYS_nanosleep, &(struct timespec){.tv_nsec = 20 * NS_PER_US}, NULL);
}

void th_delivery_unlock(struct th_sampled_thread *thread) {
    PUBLISH(thread->is_locked, false);
}

/* Makes the back end follow what is wanted of it. */
static int settle(tallyho_sampler *sampler) {
    bool enabled = sampler->is_running && !is_paused && !LOAD(sampler->is_closed);
    if (enabled == sampler->is_enabled || !sampler->overflow)
        return 0;
    sampler->is_enabled = enabled;
    return sampler->overflow->type->enable(sampler->overflow, enabled);
}

/* A callback that caused a period's worth of events would otherwise be called for ever. */
static void set_paused(bool paused) {
    if (is_paused == paused)
        return;
    is_paused = paused;
    tallyho_sampler *sampler;
    LIST_FOREACH (sampler, &this_thread.samplers, in_thread)
        settle(sampler);
}

static void hand_over(tallyho_sampler *sampler, const struct th_overflow_sample *taken,
                      void *context) {
    ADD(sampler->samples, taken->count);
    th_buckets_add(&sampler->histogram,
                   sampler->is_by_data_address ? taken->data_address : taken->address,
                   taken->count);
    if (!sampler->callback)
        return;
    set_paused(true);
    tallyho_sample sample = {.size = sizeof sample,
                             .address = taken->address,
                             .data_address = taken->data_address,
                             .count = taken->count,
                             .context = context};
    sampler->callback(sampler, &sample, sampler->user_data);
}

static bool take(tallyho_sampler *sampler, struct th_overflow_sample *taken) {
    return !LOAD(sampler->is_closed) && sampler->overflow &&
           sampler->overflow->type->next(sampler->overflow, taken);
}

static uint64_t interrupted_address(const ucontext_t *context) {
#ifdef __x86_64__
    return context->uc_mcontext.gregs[REG_RIP];
#else
    return context->uc_mcontext.pc;
#endif
}

/* On a translated thread the kernel's addresses are those of the translation. The program's own is
 * in the signal's context, which can speak only for the newest sample. */
static void hand_over_newest(tallyho_sampler *sampler, void *context) {
    struct th_overflow_sample newest = {0};
    for (struct th_overflow_sample taken; take(sampler, &taken); newest = taken)
        sampler->unplaced += newest.count;
    if (newest.count == 0)
        return;
    STORE(sampler->is_under_translation, true);
    if (context) {
        newest.address = interrupted_address(context);
        hand_over(sampler, &newest, context);
    } else {
        sampler->unplaced += newest.count;
    }
}

static void drain(tallyho_sampler *sampler, void *context) {
    if (th_origin_feels_translation(sampler->facts.origin) && tr_own_context())
        hand_over_newest(sampler, context);
    else
        for (struct th_overflow_sample taken; take(sampler, &taken);)
            hand_over(sampler, &taken, context);
    STORE(sampler->lost, sampler->facts.lost + sampler->unplaced);
    STORE(sampler->throttled, sampler->facts.throttled);
    settle(sampler); /* another thread's callback may have closed it */
}

/* Signals merge, so one stands for all of the thread's samplers. */
static void drain_all(void *context) {
    int saved_errno = errno;
    tr_pause();
    do {
        is_due = false;
        tallyho_sampler *sampler;
        LIST_FOREACH (sampler, &this_thread.samplers, in_thread)
            drain(sampler, context);
    } while (is_due);
    set_paused(false);
    tr_resume();
    errno = saved_errno;
}

void th_delivery_enter(void) {
    is_entered = true;
    __atomic_signal_fence(__ATOMIC_SEQ_CST);
    th_delivery_lock(&this_thread);
}

static void leave(void *context) {
    for (;;) {
        if (is_due)
            drain_all(context);
        th_delivery_unlock(&this_thread);
        __atomic_signal_fence(__ATOMIC_SEQ_CST);
        is_entered = false;
        if (!is_due)
            return;
        th_delivery_enter();
    }
}

void th_delivery_leave(void) {
    leave(NULL);
}

int th_delivery_run(tallyho_sampler *sampler, bool is_running) {
    sampler->is_running = is_running;
    int status = settle(sampler);
    if (status < 0)
        sampler->is_running = sampler->is_enabled = false;
    if (sampler->is_running)
        return 0;
    if (sampler->overflow && sampler->overflow->type->find_coverage)
        sampler->overflow->type->find_coverage(sampler->overflow);
    sampler->coverage = sampler->facts.coverage;
    is_due = true;
    return status;
}

UNCOUNTED void th_delivery_on_signal(int signal_number, siginfo_t *info, void *context) {
    (void)signal_number;
    (void)info;
    is_due = true;
    if (is_entered)
        return;
    int saved_errno = errno;
    th_delivery_enter();
    leave(context);
    errno = saved_errno;
}
