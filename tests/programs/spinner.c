/* usage: spinner [GATE]
 *
 * Runs the same loop four times: in two threads, in a child, and in the region "spin". With GATE, a
 * FIFO, it starts the first thread and then waits for a line from there. */
#include "../support/spin.h"

#include <pthread.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <tallyho.h>
#include <unistd.h>

enum { TURNS = 20000000 };

static pthread_barrier_t start;

static void *spin_after_start(void *unused) {
    pthread_barrier_wait(&start);
    spin(TURNS);
    return unused;
}

int main(int argc, char **argv) {
    pthread_t early, late;
    pthread_barrier_init(&start, NULL, 3);
    pthread_create(&early, NULL, spin_after_start, NULL);
    if (argc > 1) {
        FILE *gate = fopen(argv[1], "re");
        if (!gate || getc(gate) == EOF)
            exit(1);
        fclose(gate);
    }
    pthread_create(&late, NULL, spin_after_start, NULL);
    pthread_barrier_wait(&start);
    pthread_join(early, NULL);
    pthread_join(late, NULL);

    if (fork() == 0) {
        spin(TURNS);
        _exit(0);
    }
    wait(NULL);

    TALLYHO_BEGIN("spin");
    spin(TURNS);
    TALLYHO_END("spin");
    return 0;
}
