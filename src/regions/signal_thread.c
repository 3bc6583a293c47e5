#include "regions/signal_thread.h"

#include "base/error.h"
#include "base/text.h"
#include "base/uncounted.h"

#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

static pthread_key_t holder_key;
static sem_t wakeup, started;
static bool is_due;

static pthread_mutex_t callback_lock = PTHREAD_MUTEX_INITIALIZER;
static void (*the_callback)(void);

static pthread_mutex_t state_lock = PTHREAD_MUTEX_INITIALIZER;
static size_t holders;
static bool is_running;

static UNCOUNTED void on_signal(int signal_number) {
    (void)signal_number;
    int saved_errno = errno;
    STORE(is_due, true);
    sem_post(&wakeup);
    errno = saved_errno;
}

void th_signal_thread_flush(void) {
    pthread_mutex_lock(&callback_lock);
    if (__atomic_exchange_n(&is_due, false, __ATOMIC_RELAXED))
        ACQUIRE(the_callback)();
    pthread_mutex_unlock(&callback_lock);
}

/* Its start in the C library is counted. Its creator waits for that, so that counts are repeatable.
 */
static UNCOUNTED void *run(void *unused) {
    pthread_setname_np(pthread_self(), "tallyho-signal");
    sem_post(&started);
    for (bool goes_on = true; goes_on;) {
        sem_wait(&wakeup);
        th_signal_thread_flush();
        pthread_mutex_lock(&state_lock);
        goes_on = is_running = holders > 0;
        pthread_mutex_unlock(&state_lock);
    }
    return unused;
}

/* With every signal blocked, so that it takes none that are meant for the program's threads. */
static int start_if_needed(void) {
    if (is_running || !LOAD(the_callback))
        return 0;
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    pthread_t thread;
    int code = pthread_create(&thread, NULL, run, NULL);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (code != 0)
        return FAIL(code, "cannot start a thread to print the table: %s", th_error_words(code));
    pthread_detach(thread);
    TEMP_FAILURE_RETRY(sem_wait(&started));
    is_running = true;
    return 0;
}

static UNCOUNTED void release(void *unused) {
    (void)unused;
    pthread_mutex_lock(&state_lock);
    if (--holders == 0 && is_running)
        sem_post(&wakeup);
    pthread_mutex_unlock(&state_lock);
}

/* The child gets its own signal thread at its first hold, so one that only calls exec pays nothing.
 */
static UNCOUNTED void start_afresh(void) {
    pthread_mutex_init(&callback_lock, NULL);
    pthread_mutex_init(&state_lock, NULL);
    pthread_setspecific(holder_key, NULL);
    sem_init(&wakeup, 0, 0);
    sem_init(&started, 0, 0);
    holders = 0;
    is_running = is_due = false;
}

static void set_up(void) {
    pthread_key_create(&holder_key, release);
    sem_init(&wakeup, 0, 0);
    sem_init(&started, 0, 0);
    pthread_atfork(NULL, NULL, start_afresh);
}

static int hold(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, set_up);
    pthread_mutex_lock(&state_lock);
    if (!pthread_getspecific(holder_key) && pthread_setspecific(holder_key, &holders) == 0)
        holders++;
    int status = start_if_needed();
    pthread_mutex_unlock(&state_lock);
    return status;
}

void th_signal_thread_hold(void) {
    hold();
}

/* A handler that returned from a fault would run the faulting instruction for ever. */
static bool is_usable(int signal_number) {
    static const int unusable[] = {SIGKILL, SIGSTOP, SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGSYS};
    for (size_t i = 0; i < LENGTH(unusable); i++)
        if (signal_number == unusable[i])
            return false;
    return sigaction(signal_number, NULL, NULL) == 0;
}

int th_signal_thread_check(int signal_number) {
    if (!is_usable(signal_number))
        return FAIL(EINVAL, "signal %d cannot ask for the table; choose one such as SIGUSR1",
                    signal_number);
    return 0;
}

int th_signal_thread_listen(int signal_number, void (*callback)(void)) {
    int status = th_signal_thread_check(signal_number);
    if (status < 0)
        return status;
    PUBLISH(the_callback, callback);
    status = hold();
    struct sigaction action = {.sa_handler = on_signal, .sa_flags = SA_RESTART | SA_ONSTACK};
    if (status == 0 && sigaction(signal_number, &action, NULL) != 0)
        return th_fail_errno("cannot handle signal %d", signal_number);
    return status;
}

static bool strip_prefix(char **text, const char *prefix) {
    bool has_prefix = th_starts_with(*text, prefix);
    *text += has_prefix ? strlen(prefix) : 0;
    return has_prefix;
}

int th_signal_parse(const char *text) {
    char copy[32], *name = copy;
    snprintf(copy, sizeof copy, "%s", text);
    name = th_trim(name);
    strip_prefix(&name, "sig");
    for (int number = 1; number < NSIG; number++)
        if (sigabbrev_np(number) && th_same_name(name, sigabbrev_np(number)))
            return number;
    if (th_same_name(name, "rtmin"))
        return SIGRTMIN;
    int base = strip_prefix(&name, "rtmin+") ? SIGRTMIN : 0;
    uint64_t number;
    if (th_parse_number(name, &number) && number < (uint64_t)(NSIG - base))
        return base + (int)number;
    return FAIL(EINVAL, "\"%s\" is not a signal; name one such as USR1", text);
}
