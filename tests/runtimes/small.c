/* Short enough to single-step, with a constructor, thread-local data, a handler and a child. */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

static __thread volatile int value;

__attribute__((constructor)) static void prepare(void) {
    value = (int)strtod("4e1", NULL);
}

static void on_signal(int number) {
    value += number == SIGUSR1;
}

int main(int argc, char **argv) {
    int status = 0;
    signal(SIGUSR1, on_signal);
    raise(SIGUSR1);
    if (fork() == 0) {
        char *nothing[] = {NULL};
        if (argc > 1 && argv[1][0] == '/')
            execve(argv[1], (char *[]){argv[1], NULL}, nothing);
        _exit(1);
    }
    wait(&status);
    printf("%d\n", value + WEXITSTATUS(status));
    return 0;
}
