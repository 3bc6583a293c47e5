/* Regions through the life of a process: start, signals, fork, exec, exit and sudden death. */
#include "scenarios.h"

#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdint.h>
#include <sys/wait.h>
#include <tallyho.h>

static void call(const char *name, int calls) {
    for (int i = 0; i < calls; i++) {
        TALLYHO_SCOPE(name);
    }
}

static void simple(void) {
    errno = EDOM;
    call("simple", 3);
    CHECK(errno == EDOM);
}

static void nothing(void) {
}

static void clean_up(void) {
    call("exit handler", 1);
}

static void exit_inside(void) {
    atexit(clean_up);
    TALLYHO_BEGIN("unfinished");
    CHECK(chdir("/") == 0);
    exit(7);
}

static void on_request(void) {
    simple();
    CHECK(tallyho_regions_write(stdout, TALLYHO_FORMAT_CSV) == 0);
    simple();
}

static void faults(void) {
    char *outer_pages = fresh_pages(300), *inner_pages = fresh_pages(1000);
    TALLYHO_SCOPE("outer");
    touch(outer_pages, 300);
    TALLYHO_SCOPE("inner");
    touch(inner_pages, 1000);
}

static void add_events(void) {
    CHECK(tallyho_regions_add_events("cpu-time,page-fualts") == -ENOENT);
    CHECK(tallyho_regions_add_events("page-faults") == 0);
    faults();
}

static void clear_events(void) {
    char *before = fresh_pages(1000), *after = fresh_pages(300);
    TALLYHO_SCOPE("outer");
    touch(before, 1000);
    tallyho_regions_clear();
    touch(after, 300);
}

/* Lives in malloc() and stdio until the file "stop" appears. */
static void busy(void) {
    TALLYHO_SCOPE("busy");
    FILE *sink = fopen("/dev/null", "we");
    CHECK(sink && fclose(fopen("ready", "we")) == 0);
    flockfile(stderr);
    for (size_t i = 0; i % 1000 || access("stop", F_OK) != 0; i++) {
        TALLYHO_SCOPE("turn");
        void *block = malloc(2000 + i % 100000);
        fprintf(sink, "%p\n", block);
        free(block);
    }
    funlockfile(stderr);
    fclose(sink);
    puts("ran on");
}

static void signal_then_exit(void) {
    CHECK(tallyho_regions_print_on_signal(SIGUSR2) == 0);
    simple();
    raise(SIGUSR2);
}

static void *outlive(void *first_thread) {
    CHECK(pthread_join(*(pthread_t *)first_thread, NULL) == 0);
    call("last thread", 2);
    return NULL;
}

static void first_thread_exits(void) {
    static pthread_t first, other;
    first = pthread_self();
    simple();
    CHECK(pthread_create(&other, NULL, outlive, &first) == 0);
    pthread_exit(NULL);
}

/* Prints the child's id. */
static void fork_with(int child_calls) {
    call("before", 1);
    TALLYHO_SCOPE("across");
    pid_t child = fork();
    if (child == 0) {
        CHECK(tallyho_region_work(1, 1) == 0);
        call("both", child_calls);
        return;
    }
    call("both", 2);
    int status;
    CHECK(waitpid(child, &status, 0) == child && status == 0);
    printf("%d", child);
}

static void forks(void) {
    fork_with(5);
}

static void forks_idle_child(void) {
    fork_with(0);
}

static void fork_and_fault(void) {
    simple();
    pid_t child = fork();
    if (child == 0)
        faults();
    else
        CHECK(waitpid(child, NULL, 0) == child);
}

static void begin_doomed(void) {
    simple();
    TALLYHO_BEGIN("doomed");
    tallyho_region_work(42, 0);
    usleep(20000);
}

static void segfault(void) {
    begin_doomed();
    signal(SIGSEGV, SIG_DFL); /* a sanitizer has its own handler */
    char *page = fresh_pages(1);
    mprotect(page, 1, PROT_NONE);
    touch(page, 1);
}

static void aborts(void) {
    begin_doomed();
    abort();
}

static void killed(void) {
    begin_doomed();
    raise(SIGKILL);
}

static void exits_at_once(void) {
    begin_doomed();
    _exit(3);
}

static void execs(void) {
    begin_doomed();
    execl("/proc/self/exe", "regions_life", "simple", NULL);
}

static void closes_descriptors(void) {
    simple();
    for (int descriptor = 3; descriptor < 256; descriptor++)
        close(descriptor);
    static char name[2 << 20]; /* too long for the memory that it has so far */
    call(memset(name, 'n', sizeof name - 1), 1);
}

static void scribble_on(uint64_t *words, uint64_t *seed) {
    for (int i = 0; i < 40; i++) {
        *seed = *seed * UINT64_C(6364136223846793005) + 1;
        uint64_t *word = &words[(*seed >> 33) % (i < 2 ? 8 : 1024)];
        uint64_t values[] = {*seed, 0, UINT64_MAX, (uintptr_t)word & ~UINT64_C(63), *word + 1};
        *word = values[(*seed >> 24) % 5];
    }
}

/* Writes at random, from $SEED, over the memory that it shares with tallyho. */
static void scribbles(void) {
    faults();
    simple();
    uint64_t seed = strtoull(getenv("SEED") ?: "", NULL, 10);
    FILE *maps = fopen("/proc/self/maps", "re");
    CHECK(maps != NULL);
    int found = 0;
    for (char line[512]; fgets(line, sizeof line, maps);) {
        void *start;
        if (strstr(line, "tallyho-regions") && sscanf(line, "%p", &start) == 1) {
            scribble_on(start, &seed);
            found++;
        }
    }
    _exit(found == 2 ? 0 : 99);
}

int main(int argc, char **argv) {
    static const struct scenario scenarios[] = {{"simple", simple},
                                                {"nothing", nothing},
                                                {"exit-inside", exit_inside},
                                                {"on-request", on_request},
                                                {"faults", faults},
                                                {"add-events", add_events},
                                                {"clear-events", clear_events},
                                                {"busy", busy},
                                                {"signal-then-exit", signal_then_exit},
                                                {"first-thread-exits", first_thread_exits},
                                                {"fork", forks},
                                                {"fork-idle", forks_idle_child},
                                                {"fork-and-fault", fork_and_fault},
                                                {"segfault", segfault},
                                                {"abort", aborts},
                                                {"kill", killed},
                                                {"_exit", exits_at_once},
                                                {"exec", execs},
                                                {"close-descriptors", closes_descriptors},
                                                {"scribble", scribbles},
                                                {0}};
    return play(scenarios, argc, argv);
}
