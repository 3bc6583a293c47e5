// Calls of every kind, for exact profiles. The argument names a scene. Each leaf is called from one
// place, and runs 2,002 instructions.
#include <alloca.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <ucontext.h>
#include <unistd.h>

#define APART extern "C" __attribute__((noipa))
#define NO_TAIL_CALL() __asm__ volatile("")
#define LEAF(name)                                                                                 \
    extern "C" void name();                                                                        \
    __asm__(".text; .type " #name ", @function; " #name ": mov $1000, %eax\n"                      \
            "1: dec %eax; jnz 1b; ret; .size " #name ", . - " #name)

LEAF(inner_leaf);
LEAF(outer_leaf);
LEAF(handler_leaf);

APART void ping(int depth);

APART void pong(int depth) {
    ping(depth);
    NO_TAIL_CALL();
}

APART void ping(int depth) {
    depth ? pong(depth - 1) : inner_leaf();
    NO_TAIL_CALL();
}

APART void recursion() {
    for (int i = 0; i < 10; i++)
        ping(5000);
    outer_leaf();
    NO_TAIL_CALL();
}

APART void even(int turns);

APART void odd(int turns) {
    even(turns - 1);
}

APART void even(int turns) {
    turns ? odd(turns - 1) : inner_leaf();
}

APART void tail_calls() {
    for (int i = 0; i < 10; i++)
        even(100000);
    outer_leaf();
    NO_TAIL_CALL();
}

APART int by_tail(const char *text) {
    return rand_r((unsigned *)text);
}

APART void stubs() {
    unsigned seed = 1;
    for (int i = 0; i < 10; i++) {
        by_tail((const char *)&seed);
        seed += (unsigned)a64l("x");
    }
}

static sigjmp_buf landing;
static enum { BY_LONGJMP, BY_EXCEPTION, BY_HANDLER } way;

APART void leaver(int depth) {
    depth ? leaver(depth - 1) : inner_leaf();
    if (way == BY_EXCEPTION)
        throw depth;
    if (way == BY_HANDLER)
        raise(SIGUSR1);
    siglongjmp(landing, 1);
}

APART void catcher() {
    try {
        if (!sigsetjmp(landing, 1))
            leaver(5);
    } catch (int) {
    }
    outer_leaf();
    NO_TAIL_CALL();
}

static volatile int handled;

APART void handler(int number) {
    handler_leaf();
    handled++;
    if (number == SIGUSR1)
        siglongjmp(landing, 1);
}

static void handle(int number) {
    static char stack[1 << 16];
    stack_t alternate = {stack, 0, sizeof stack};
    struct sigaction action = {};
    action.sa_handler = handler;
    action.sa_flags = SA_ONSTACK | SA_RESTART;
    sigaltstack(&alternate, nullptr);
    sigaction(number, &action, nullptr);
}

APART void leaving() {
    handle(SIGUSR1);
    for (int i = 0; i < 10; i++)
        catcher();
}

// It prints how many signals came, and how many turns it made.
APART void interrupted() {
    long turns = 0;
    handle(SIGALRM);
    itimerval often = {{0, 100}, {0, 100}}, never = {};
    setitimer(ITIMER_REAL, &often, nullptr);
    for (; handled < 500; turns++) {
        ping(20);
        getppid();
    }
    setitimer(ITIMER_REAL, &never, nullptr);
    printf("%d %ld\n", handled, turns);
}

static ucontext_t preempted_context, other_context;
static char *guarded;

APART void other_coroutine() {
    for (;;)
        swapcontext(&other_context, &preempted_context);
}

APART void preempt(int) {
    mprotect(guarded, 4096, PROT_WRITE);
    swapcontext(&preempted_context, &other_context);
}

APART void touch(char *byte) {
    *byte = 1;
}

// At the first instruction of each call, a handler runs another coroutine.
APART void preempted() {
    static char stack[1 << 16];
    getcontext(&other_context);
    other_context.uc_stack = {stack, 0, sizeof stack};
    makecontext(&other_context, other_coroutine, 0);
    signal(SIGSEGV, preempt);
    for (int i = 0; i < 10; i++) {
        guarded = (char *)mmap(nullptr, 4096, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        touch(guarded);
    }
}

APART void with_array(size_t bytes) {
    void *saved;
    __asm__ volatile("mov %%rsp, %0; mov %1, %%rsp"
                     : "=&r"(saved)
                     : "r"((char *)__builtin_frame_address(0) - bytes));
    inner_leaf();
    __asm__ volatile("mov %0, %%rsp" : : "r"(saved));
}

APART void arrays() {
    for (int i = 0; i < 10; i++)
        with_array(1 << 16);
    outer_leaf();
    NO_TAIL_CALL();
}

APART void *in_thread(void *) {
    ping(10);
    return nullptr;
}

APART void tasks() {
    pthread_t threads[4];
    for (pthread_t &thread : threads)
        pthread_create(&thread, nullptr, in_thread, nullptr);
    for (pthread_t thread : threads)
        pthread_join(thread, nullptr);
    for (int i = 0; i < 40; i++) {
        if (fork() == 0) {
            outer_leaf();
            if (i % 10 == 0)
                execl("/proc/self/exe", "calls", "arrays", nullptr);
            _exit(0);
        }
        wait(nullptr);
    }
}

// Each version calls its argument, after another number of nops.
static bool names_code;

APART void generated() {
    char *code = (char *)mmap(nullptr, 4096, PROT_READ | PROT_WRITE | PROT_EXEC,
                              MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    char path[64];
    snprintf(path, sizeof path, "/tmp/perf-%d.map", getpid());
    FILE *map = fopen(path, "w");
    for (int version = 0; version < 2; version++) {
        char *at = code + 64 * version;
        memset(at, 0x90, 10);
        memcpy(at + 1 + version, "\x50\xff\xd7\x58\xc3", 5);
        if (names_code)
            fprintf(map, "%lx 10 made_%d\n", (unsigned long)at, version);
        fflush(map);
        for (int i = 0; i < 10; i++)
            ((void (*)(void (*)()))at)(version ? outer_leaf : inner_leaf);
    }
    puts(path);
}

APART void killed() {
    recursion();
    kill(getpid(), SIGKILL);
}

int main(int, char **words) {
    static const struct {
        const char *name;
        void (*play)();
    } scenes[] = {{"recursion", recursion}, {"tail", tail_calls},    {"stubs", stubs},
                  {"longjmp", leaving},     {"exception", leaving},  {"handler", leaving},
                  {"signals", interrupted}, {"arrays", arrays},      {"tasks", tasks},
                  {"generated", generated}, {"nameless", generated}, {"killed", killed},
                  {"preempted", preempted}};
    names_code = !strcmp(words[1], "generated");
    way = !strcmp(words[1], "exception") ? BY_EXCEPTION
          : !strcmp(words[1], "handler") ? BY_HANDLER
                                         : BY_LONGJMP;
    for (const auto &scene : scenes)
        if (!strcmp(words[1], scene.name))
            scene.play();
    return 0;
}
