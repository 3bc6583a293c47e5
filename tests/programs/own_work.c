/* usage: own_work flush | killed | listen MICROSECONDS
 *
 * Nearly all that it runs is the library's own work, which translated counts leave out. */
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <tallyho.h>
#include <unistd.h>

static void flush_times(int times) {
    for (int i = 0; i < times; i++)
        tallyho_caches_flush();
}

/* There are enough children for a later one to take the counters of one that was killed. */
static void kill_flushers(void) {
    for (int i = 0; i < 70; i++) {
        pid_t child = fork();
        if (child == 0) {
            flush_times(1000);
            _exit(0);
        }
        usleep(10000);
        if (child < 0 || kill(child, SIGKILL) != 0)
            exit(1);
        wait(NULL);
    }
}

int main(int argc, char **argv) {
    if (argc == 3) {
        tallyho_regions_print_on_signal(SIGUSR1);
        usleep((useconds_t)strtol(argv[2], NULL, 10));
    } else if (argc == 2 && strcmp(argv[1], "killed") == 0) {
        kill_flushers();
    } else {
        flush_times(10);
    }
    return 0;
}
