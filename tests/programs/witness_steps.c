/* Single-steps itself with the trap flag, and prints how many steps that took. */
#include <signal.h>
#include <stdio.h>

static volatile sig_atomic_t steps;

static void on_step(int number) {
    (void)number;
    steps++;
}

int main(void) {
    sigaction(SIGTRAP, &(struct sigaction){.sa_handler = on_step}, NULL);
#ifdef __x86_64__
    __asm__ volatile("pushfq; orl $0x100, (%%rsp); popfq; nop; nop; nop;"
                     "pushfq; andl $~0x100, (%%rsp); popfq"
                     :
                     :
                     : "cc", "memory");
#endif
    printf("%d\n", steps);
    return 0;
}
