/* Work of known size for `tallyho stat`, and probes of what a command inherits. */
#include "scenarios.h"

#include <pthread.h>
#include <signal.h>
#include <time.h>

enum { PAGES = 10000 };

static void idle(void) {
}

static void fault(void) {
    size_t batch = PAGES / 10; /* bounds the memory on a machine with large pages */
    for (int i = 0; i < 10; i++) {
        char *pages = fresh_pages(batch);
        touch(pages, batch);
        munmap(pages, batch * (size_t)getpagesize());
    }
}

static void *fault_on_thread(void *unused) {
    fault();
    return unused;
}

static void fault_on_two_threads(void) {
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, fault_on_thread, NULL) == 0);
    fault();
    pthread_join(thread, NULL);
}

static void hold_64_mib(void) {
    size_t pages = (64 << 20) / (size_t)getpagesize();
    touch(fresh_pages(pages), pages);
}

static void spin_50_ms(void) {
    for (struct timespec used = {0}; used.tv_sec == 0 && used.tv_nsec < 50000000;)
        clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &used);
}

static void create(const char *path) {
    FILE *file = fopen(path, "we");
    CHECK(file && fclose(file) == 0);
}

static void await(const char *path) {
    for (int i = 0; access(path, F_OK) != 0; i++)
        CHECK(i < 60000 && usleep(1000) == 0);
}

static void *fault_when_told(void *unused) {
    await("go");
    fault();
    return unused;
}

/* Faults once before "ready", and between "go" and "done" on an old thread, a new one and here. */
static void be_attached_to(void) {
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, fault_when_told, NULL) == 0);
    fault();
    create("ready");
    pthread_join(thread, NULL);
    fault_on_two_threads();
    create("done");
    await("stop");
}

static void wait_for_a_signal(void) {
    create("ready");
    sleep(60);
}

static volatile sig_atomic_t interrupts;

static void count_interrupt(int number) {
    (void)number;
    interrupts++;
}

/* Exits, once it gets SIGTERM, with the number of SIGINTs that came before. */
static void count_interrupts(void) {
    sigset_t ending;
    sigemptyset(&ending);
    sigaddset(&ending, SIGTERM);
    sigprocmask(SIG_BLOCK, &ending, NULL);
    signal(SIGINT, count_interrupt);
    create("ready");
    for (int i = 0; !interrupts; i++)
        CHECK(i < 60000 && usleep(1000) <= 0);
    create("interrupted");
    while (sigwaitinfo(&ending, NULL) < 0)
        continue;
    exit(interrupts);
}

static void show_signals(void) {
    sigset_t mask;
    sigprocmask(SIG_BLOCK, NULL, &mask);
    for (int number = 1; number < NSIG; number++) {
        struct sigaction action;
        if (sigaction(number, NULL, &action) == 0 && action.sa_handler == SIG_IGN)
            printf("ignores %d\n", number);
        if (sigismember(&mask, number) == 1)
            printf("blocks %d\n", number);
    }
}

static void run_with_odd_signals(char **command) {
    sigset_t mask;
    sigemptyset(&mask);
    sigaddset(&mask, SIGUSR2);
    sigprocmask(SIG_BLOCK, &mask, NULL);
    signal(SIGCHLD, SIG_IGN);
    signal(SIGHUP, SIG_IGN);
    execvp(command[0], command);
}

int main(int argc, char **argv) {
    static const struct scenario scenarios[] = {{"idle", idle},
                                                {"fault", fault},
                                                {"threads", fault_on_two_threads},
                                                {"hold", hold_64_mib},
                                                {"spin", spin_50_ms},
                                                {"attached", be_attached_to},
                                                {"count-interrupts", count_interrupts},
                                                {"pause", wait_for_a_signal},
                                                {"show-signals", show_signals},
                                                {0}};
    if (argc > 2 && strcmp(argv[1], "with-odd-signals") == 0)
        run_with_odd_signals(argv + 2);
    return play(scenarios, argc, argv);
}
