/* Page faults in known numbers and places, across threads, processes and libraries. */
#include "profile_work.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>

enum { PAGES = 100, LARGEST_PAGE = 65536 };

static size_t page_bytes;
static char own_path[PATH_MAX];

/* Defines a function that takes so many faults. */
// NOLINTBEGIN(bugprone-macro-parentheses)
#define FAULTER(name, count)                                                                       \
    FUNCTION void *name(void *unused) {                                                            \
        fault(fresh_pages(count), count, (size_t)getpagesize());                                   \
        return unused;                                                                             \
    }
// NOLINTEND(bugprone-macro-parentheses)

FAULTER(in_main, PAGES)
FAULTER(in_thread, PAGES)
FAULTER(in_child, PAGES)
FAULTER(after_exec, PAGES)
FAULTER(in_old_thread, PAGES)
FAULTER(in_old_child, PAGES)

static pthread_t start_thread(void *(*body)(void *)) {
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, body, NULL) == 0);
    return thread;
}

static void start_child(void *(*body)(void *)) {
    pid_t child = fork();
    CHECK(child >= 0);
    if (child == 0)
        _exit(body(NULL) != NULL);
}

static void reap_children(void) {
    for (int status; wait(&status) > 0;)
        CHECK(status == 0);
}

/* Puts what happens next in another CPU's ring, if there is another. */
static void change_cpu(void) {
    static cpu_set_t allowed;
    if (CPU_COUNT(&allowed) == 0)
        CHECK(sched_getaffinity(0, sizeof allowed, &allowed) == 0);
    cpu_set_t others = allowed;
    CPU_CLR(sched_getcpu(), &others);
    sched_setaffinity(0, sizeof others, &others);
}

static void *child_that_execs(void *unused) {
    in_child(unused);
    change_cpu();
    execl(own_path, own_path, "execed", NULL);
    return own_path;
}

static void execed(void) {
    after_exec(NULL);
}

/* Two children and three threads. */
static void family(void) {
    start_child(child_that_execs);
    start_child(child_that_execs);
    pthread_t threads[] = {start_thread(in_thread), start_thread(in_thread),
                           start_thread(in_thread)};
    in_main(NULL);
    for (size_t i = 0; i < sizeof threads / sizeof *threads; i++)
        pthread_join(threads[i], NULL);
    reap_children();
}

static void use_plugin(const char *name, size_t count) {
    char path[PATH_MAX + 32], function[32];
    snprintf(path, sizeof path, "%.*s/libprofile_%s.so", (int)(strrchr(own_path, '/') - own_path),
             own_path, name);
    snprintf(function, sizeof function, "plugin_%s", name);
    void *library = dlopen(path, RTLD_NOW);
    CHECK(library != NULL);
    void (*plugin)(char *, size_t, size_t) = dlsym(library, function);
    char *pages = fresh_pages(count);
    change_cpu();
    plugin(pages, count, page_bytes);
    munmap(pages, count * page_bytes);
    dlclose(library);
}

static void plugins(void) {
    for (int round = 0; round < 10; round++) {
        use_plugin("one", 30);
        use_plugin("two", 10);
    }
}

FUNCTION void leaf(char *pages, size_t count) {
    fault(pages, count, page_bytes);
}

/* The empty statements keep the calls from becoming jumps. */
FUNCTION void by_left(char *pages) {
    leaf(pages, 30);
    __asm__ volatile("");
}

FUNCTION void by_right(char *pages) {
    leaf(pages, 10);
    __asm__ volatile("");
}

FUNCTION void stacks(void) {
    char *left = fresh_pages(30), *right = fresh_pages(10);
    usleep(200000); /* lets the profiler catch up with the faults of our start */
    by_left(left);
    by_right(right);
    __asm__ volatile("");
}

static char big_table[(3 * PAGES + 2) * LARGEST_PAGE], small_table[(PAGES + 2) * LARGEST_PAGE];

/* Keeps off the pages at its ends, which it shares with other variables. */
INLINED void fault_within(char *table, size_t count) {
    char *first = table + LARGEST_PAGE - (uintptr_t)table % LARGEST_PAGE;
    madvise(first, count * LARGEST_PAGE, MADV_NOHUGEPAGE);
    fault(first, count, LARGEST_PAGE);
}

FUNCTION void data(void) {
    fault_within(big_table, (size_t)3 * PAGES);
    fault_within(small_table, PAGES);
    char on_stack[20 * LARGEST_PAGE];
    for (size_t i = sizeof on_stack; i > 0; i -= LARGEST_PAGE)
        fault(&on_stack[i - LARGEST_PAGE], 1, 0);
    _exit(0); /* before a leak checker reads the tables */
}

/* Waits until the FIFO "gate" has been opened for writing, and closed. */
static int gate;

static void pass_gate(void) {
    CHECK(read(gate, &(char){0}, 1) == 0);
}

static void *old_child(void *unused) {
    pass_gate();
    return in_old_child(unused);
}

static void *old_thread(void *unused) {
    pass_gate();
    in_old_thread(unused);
    pthread_join(start_thread(in_thread), NULL);
    reap_children();
    _exit(0);
}

/* To be attached to. Its first thread has ended by the time that the others work. */
static void waiting(void) {
    gate = open("gate", O_RDONLY);
    CHECK(gate >= 0);
    start_child(old_child);
    start_thread(old_thread);
    close(creat("ready", 0666));
    pthread_exit(NULL);
}

/* Faults far more often than a ring has room for, while its parent is stopped. */
FUNCTION void flood(void) {
    enum { BATCH = 64, BATCHES = 50 };
    char *pages = fresh_pages(BATCH);
    kill(getppid(), SIGSTOP);
    for (int i = 0; i < BATCHES; i++) {
        fault(pages, BATCH, page_bytes);
        madvise(pages, BATCH * page_bytes, MADV_DONTNEED);
    }
    kill(getppid(), SIGCONT);
}

/* Spends nearly all its time in the kernel. */
static void kernel(void) {
    static char buffer[1 << 20];
    int zeros = open("/dev/zero", O_RDONLY);
    for (struct rusage usage = {0};
         usage.ru_stime.tv_sec == 0 && usage.ru_stime.tv_usec < 200000;) {
        CHECK(syscall(SYS_read, zeros, buffer, sizeof buffer) > 0);
        getrusage(RUSAGE_SELF, &usage);
    }
}

static void sleeps(void) {
    for (int i = 0; i < 20; i++)
        usleep(1000);
}

static void crash(void) {
    in_main(NULL);
    setrlimit(RLIMIT_CORE, &(struct rlimit){0});
    signal(SIGSEGV, SIG_DFL);
    raise(SIGSEGV);
}

static void hang(void) {
    signal(SIGINT, SIG_DFL); /* a background job starts with it ignored */
    in_main(NULL);
    close(creat("ready", 0666));
    pause();
}

int main(int argc, char **argv) {
    static const struct scenario scenarios[] = {
        {"family", family}, {"execed", execed},   {"plugins", plugins}, {"stacks", stacks},
        {"data", data},     {"waiting", waiting}, {"flood", flood},     {"kernel", kernel},
        {"sleeps", sleeps}, {"crash", crash},     {"hang", hang},       {0}};
    page_bytes = (size_t)getpagesize();
    CHECK(readlink("/proc/self/exe", own_path, sizeof own_path - 1) > 0);
    return play(scenarios, argc, argv);
}
