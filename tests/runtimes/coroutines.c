/* Two coroutines take turns with main(). Each has its own work, below calls of its own. The
 * argument is how they switch. */
#include <stdlib.h>
#include <string.h>
#include <ucontext.h>

#define APART __attribute__((noinline))

enum { STACK_BYTES = 1 << 16, TURNS = 100, MAIN = 2 };

static enum { CONTEXTS, BY_HAND, ONE_STACK } way;
static ucontext_t contexts[3];
static void *stack_pointers[3];
static char *stacks[2], copies[2][STACK_BYTES];

void switch_by_hand(void **from, void *to);
__asm__(".text; .type switch_by_hand, @function; switch_by_hand: .cfi_startproc\n"
        ".irp r, rbp, rbx, r12, r13, r14, r15; push %\\r; .cfi_adjust_cfa_offset 8; .endr\n"
        "mov %rsp, (%rdi); mov %rsi, %rsp\n"
        ".irp r, r15, r14, r13, r12, rbx, rbp; pop %\\r; .cfi_adjust_cfa_offset -8; .endr\n"
        "ret; .cfi_endproc; .size switch_by_hand, . - switch_by_hand");

static APART void pass(int from, int to) {
    if (way == CONTEXTS)
        swapcontext(&contexts[from], &contexts[to]);
    else
        switch_by_hand(&stack_pointers[from], stack_pointers[to]);
    __asm__ volatile("");
}

#define WORK(name)                                                                                 \
    static APART void name(void) {                                                                 \
        for (long turns = 1000; turns != 0; turns--)                                               \
            __asm__ volatile("");                                                                  \
    }

WORK(a_work)
WORK(b_work)
WORK(main_work)

#define COROUTINE(name, number)                                                                    \
    static APART void name##_step(void) {                                                          \
        pass(number, MAIN);                                                                        \
        name##_work();                                                                             \
        __asm__ volatile("");                                                                      \
    }                                                                                              \
    static APART void name##_body(void) {                                                          \
        for (;;)                                                                                   \
            name##_step();                                                                         \
    }

COROUTINE(a, 0)
COROUTINE(b, 1)

static void start(int number, char *stack, void (*body)(void)) {
    getcontext(&contexts[number]);
    contexts[number].uc_stack = (stack_t){.ss_sp = stack, .ss_size = STACK_BYTES};
    if (way == CONTEXTS)
        makecontext(&contexts[number], body, 0);
    void **top = (void **)(stack + STACK_BYTES);
    if (way != CONTEXTS) {
        top[-1] = NULL;
        top[-2] = (void *)body;
    }
    stack_pointers[number] = top - 8;
    stacks[number] = stack;
    memcpy(copies[number], stack, STACK_BYTES);
}

/* With one stack, the coroutines' contents are copied in and out. */
static APART void schedule(void) {
    enum { USED_BYTES = 256, UNUSED_BYTES = STACK_BYTES - USED_BYTES };
    for (int turn = 0; turn < 2 * (TURNS + 1); turn++) {
        int number = turn % 2;
        if (way == ONE_STACK)
            memcpy(stacks[number] + UNUSED_BYTES, copies[number] + UNUSED_BYTES, USED_BYTES);
        pass(MAIN, number);
        if (way == ONE_STACK)
            memcpy(copies[number] + UNUSED_BYTES, stacks[number] + UNUSED_BYTES, USED_BYTES);
        main_work();
    }
}

/* One stack is on the heap, and one inside main()'s own frame. */
int main(int count, char **words) {
    _Alignas(16) char inside[STACK_BYTES] = {0};
    char *outside = calloc(STACK_BYTES, 1);
    const char *name = count > 1 ? words[1] : "";
    way = strcmp(name, "hand") == 0 ? BY_HAND : strcmp(name, "copy") == 0 ? ONE_STACK : CONTEXTS;
    start(0, outside, a_body);
    start(1, way == ONE_STACK ? outside : inside, b_body);
    schedule();
    free(outside);
    return 0;
}
