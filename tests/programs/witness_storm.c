/* Runs code that is new to the translator, on two threads, under a storm of signals. */
#include <pthread.h>
#include <regex.h>
#include <signal.h>
#include <stdio.h>
#include <sys/time.h>

static int signals;

static void on_alarm(int number) {
    (void)number;
    __atomic_add_fetch(&signals, 1, __ATOMIC_RELAXED);
}

static void *match(void *result) {
    for (int i = 0; i < 300 || !__atomic_load_n(&signals, __ATOMIC_RELAXED); i++) {
        char text[64];
        regex_t pattern;
        snprintf(text, sizeof text, "%a %Lg %d", 1.5, 2.5L, i % 300);
        if (regcomp(&pattern, " ([[:digit:]])\\1$", REG_EXTENDED) != 0)
            return NULL;
        *(int *)result += i < 300 && regexec(&pattern, text, 0, NULL, 0) == 0;
        regfree(&pattern);
    }
    sigset_t mask;
    pthread_sigmask(SIG_BLOCK, NULL, &mask);
    *(int *)result += 1000 * sigismember(&mask, SIGALRM);
    return NULL;
}

int main(void) {
    int here = 0, there = 0;
    pthread_t thread;
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = on_alarm, .sa_flags = SA_RESTART}, NULL);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 100}, {0, 100}}, NULL);
    pthread_create(&thread, NULL, match, &there);
    match(&here);
    pthread_join(thread, NULL);
    printf("%d %d\n", here, there);
    return 0;
}
