/* A small program of varied, repeatable work. With an argument, it ends in a fault. */

#include <setjmp.h>
#include <stdio.h>
#include <stdlib.h>

static jmp_buf escape;

static int ascending(const void *a, const void *b) {
    return *(const int *)a - *(const int *)b;
}

static __attribute__((noinline)) void dive(int depth) {
    if (depth == 0)
        longjmp(escape, 1);
    if (depth > 0)
        dive(depth - 1);
    puts("not reached");
}

static void run_kernels(void) {
    static int numbers[300];
    for (int i = 0; i < 300; i++)
        numbers[i] = i * 7919 % 1009;
    qsort(numbers, 300, sizeof *numbers, ascending);
    if (!setjmp(escape))
        dive(10);
    printf("%d %g\n", numbers[150], strtod("2.5e3", NULL));
}

int main(int argc, char **argv) {
    run_kernels();
    if (argc > 1)
        *(volatile char *)argv[argc] = 0;
    return 0;
}
