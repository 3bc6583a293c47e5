// Flops in known numbers and places. Nothing else in a process does any, so a profile of them is
// known to the last sample.
#include "profile_work.h"

#include <csetjmp>
#include <csignal>
#include <fcntl.h>
#include <pthread.h>
#include <sys/resource.h>
#include <sys/wait.h>

#ifdef __x86_64__
// Runs `turns` turns over as many lines. The test has the offsets of its instructions.
extern "C" void known_loop(char *lines, uint64_t turns);
__asm__(".text\n.intel_syntax noprefix\n.p2align 6\n.type known_loop, @function\nknown_loop:\n"
        "   xorps xmm0, xmm0\n"
        "1: mov rax, [rdi]\n"
        "   add [rdi + 8], rax\n"
        "   mulps xmm0, xmm0\n"
        "   test sil, 3\n"
        "   jnz 2f\n"
        "   addsd xmm0, [rdi + 16]\n"
        "2: add rdi, 64\n"
        "   dec rsi\n"
        "   jnz 1b\n"
        "   ret\n"
        ".size known_loop, . - known_loop\n.att_syntax\n");

INLINED void flops(int count) {
    for (; count > 0; count--)
        __asm__ volatile("xorps %%xmm0, %%xmm0; addss %%xmm0, %%xmm0" : : : "xmm0");
}
#else
static void known_loop(char *, uint64_t) {
}

INLINED void flops(int) {
}
#endif

// Keeps the call before it from becoming a jump.
#define STAY() __asm__ volatile("")

extern "C" {
alignas(64) char in_data[100 * 64] = {1};
alignas(64) char in_bss[200 * 64];

static void known() {
    known_loop(fresh_pages(2000), 100000);
}

static void data() {
    known_loop(in_data, 100);
    known_loop(in_bss, 200);
    known_loop(static_cast<char *>(sbrk(1 << 20)), 10000);
    const int file = open("mapped", O_RDWR | O_CREAT, 0666), bytes = 400 * 64;
    CHECK(ftruncate(file, bytes) == 0);
    void *mapped = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    known_loop(static_cast<char *>(mapped), 400);
}

FUNCTION void leaf(int count) {
    flops(count);
}

FUNCTION void recurse(int depth) {
    flops(1);
    if (depth > 1)
        recurse(depth - 1);
    STAY();
}

static void recursion() {
    recurse(4);
    leaf(5);
    STAY();
}

static void deep() {
    recurse(40000);
    leaf(5);
    STAY();
}

static sigjmp_buf escape;
static char alternate[1 << 16];

FUNCTION void dive(int depth, void (*at_bottom)()) {
    if (depth > 1)
        dive(depth - 1, at_bottom);
    else
        at_bottom();
    STAY();
}

FUNCTION void jumps() {
    if (!sigsetjmp(escape, 0))
        dive(5, [] { siglongjmp(escape, 1); });
    flops(3);
    leaf(5);
    STAY();
}

struct cleaner {
    __attribute__((always_inline)) ~cleaner() {
        leaf(7);
    }
};

FUNCTION void cleans() {
    cleaner on_the_way;
    dive(5, [] { throw 1; });
}

FUNCTION void throws() {
    try {
        cleans();
    } catch (int) {
        flops(3);
    }
    leaf(5);
    STAY();
}

FUNCTION void handler(int number) {
    leaf(7);
    if (number == SIGILL)
        siglongjmp(escape, 1);
    STAY();
}

FUNCTION void breaks() {
#ifdef __x86_64__
    __asm__ volatile("int3; nop");
#endif
    flops(2);
    __builtin_trap();
}

// Its alternate stack is above its own, in the main thread's.
FUNCTION void *interrupted(void *stack) {
    stack_t given = {stack, 0, sizeof alternate};
    CHECK(sigaltstack(&given, nullptr) == 0);
    if (!sigsetjmp(escape, 1))
        breaks();
    flops(3);
    return nullptr;
}

static void run_thread(void *(*body)(void *), void *argument) {
    pthread_t thread;
    CHECK(pthread_create(&thread, nullptr, body, argument) == 0);
    pthread_join(thread, nullptr);
}

static void handlers() {
    struct sigaction action = {};
    action.sa_handler = handler;
    action.sa_flags = SA_ONSTACK;
    sigaction(SIGTRAP, &action, nullptr);
    sigaction(SIGILL, &action, nullptr);
    char higher[sizeof alternate];
    run_thread(interrupted, higher);
    run_thread(interrupted, alternate);
}

static void *work(void *) {
    spin(100);
    leaf(100);
    return nullptr;
}

// None of them does as much as a period's work.
static void crowd() {
    for (int i = 0; i < 50; i++) {
        run_thread(work, nullptr);
        if (fork() == 0)
            _exit(work(nullptr) != nullptr);
        wait(nullptr);
    }
}

static void crash() {
    const rlimit none = {};
    setrlimit(RLIMIT_CORE, &none);
    leaf(100);
    __builtin_trap();
}

static void killed() {
    leaf(100);
    raise(SIGKILL);
}

// Its child is killed in a loop without system calls.
static void kills() {
    auto *turns = static_cast<volatile uint64_t *>(
        mmap(nullptr, 4096, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0));
    const pid_t child = fork();
    CHECK(child >= 0);
    if (child == 0)
        for (;; *turns = *turns + 1)
            leaf(1);
    while (*turns < 20000)
        usleep(1000);
    kill(child, SIGKILL);
    wait(nullptr);
}

static void hang() {
    signal(SIGINT, SIG_DFL); // a background job starts with it ignored
    leaf(100);
    close(creat("ready", 0666));
    pause();
}
}

int main(int argc, char **argv) {
    static const scenario scenarios[] = {{"known", known},
                                         {"data", data},
                                         {"recursion", recursion},
                                         {"deep", deep},
                                         {"jumps", jumps},
                                         {"throws", throws},
                                         {"handlers", handlers},
                                         {"crowd", crowd},
                                         {"crash", crash},
                                         {"killed", killed},
                                         {"hang", hang},
                                         {"kills", kills},
                                         {}};
    return play(scenarios, argc, argv);
}
