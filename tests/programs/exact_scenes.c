/* For the tests of the views of profiles. usage: exact_scenes mix|tasks|die */
#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

enum { TURNS = 1000, PAGES = 300 };

#ifdef __x86_64__
/* Each turn has two moves, three integer instructions, and one of each other kind. */
__asm__(".text\n"
        ".type mixed, @function\n"
        "mixed:\n"
        "  mov $1000, %r8d\n"
        "1:push %rbx\n"
        "  mov (%rsp), %rax\n"
        "  movsd %xmm1, -8(%rsp)\n"
        "  mov $7, %ecx\n"
        "  movaps %xmm1, %xmm2\n"
        "  xor %edx, %edx\n"
        "  lea 8(%rsp), %rsp\n"
        "  div %rcx\n"
        "  imul %rcx, %rax\n"
        "  cmp %rax, %rcx\n"
        "  cmovne %rcx, %rax\n"
        "  addsd -16(%rsp), %xmm0\n"
        "  mulps %xmm1, %xmm2\n"
        "  paddd %xmm1, %xmm2\n"
        "  cvtsi2sd %rax, %xmm3\n"
        "  lock incl -16(%rsp)\n"
        "  nopl (%rax)\n"
        "  dec %r8d\n"
        "  jnz 1b\n"
        "  ret\n"
        ".size mixed, . - mixed\n");
void mixed(void);
#else
static void mixed(void) {
}
#endif

static volatile unsigned total;

__attribute__((noinline, used)) static void leaf(void) {
    total++;
}

__attribute__((noinline, used)) static void branch_one(void) {
    for (int i = 0; i < TURNS; i++)
        leaf();
    total++;
}

__attribute__((noinline, used)) static void branch_two(void) {
    for (int i = 0; i < 2 * TURNS; i++)
        leaf();
    total++;
}

/* Both its page faults and its stores follow `shares`. */
static void work(const char *name, size_t shares) {
    size_t page = (size_t)getpagesize(), bytes = shares * PAGES * page;
    prctl(PR_SET_NAME, name);
    volatile char *memory =
        mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    madvise((void *)memory, bytes, MADV_NOHUGEPAGE);
    for (size_t at = 0; at < bytes; at += page / 64)
        memory[at] = 1;
}

static void *work_in_thread(void *name) {
    work(name, 3);
    return NULL;
}

static void run_tasks(void) {
    static char name[] = "second";
    pthread_t thread;
    pthread_create(&thread, NULL, work_in_thread, name);
    pthread_join(thread, NULL);
    if (fork() == 0) {
        work("child", 1);
        _exit(0);
    }
    wait(NULL);
}

int main(int argc, char **argv) {
    if (argc > 1 && strcmp(argv[1], "tasks") == 0)
        run_tasks();
    mixed();
    branch_one();
    branch_two();
    if (argc > 1 && strcmp(argv[1], "die") == 0)
        raise(SIGKILL);
    return 0;
}
