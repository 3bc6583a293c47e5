/* Regions of known work, and unusual standard inputs, for the tests of `tallyho stat -r`. */
#include "scenarios.h"

#include <pthread.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <tallyho.h>

enum { FLOPS = 100000 };

static void *add_up(void *unused) {
    TALLYHO_SCOPE("sum");
    volatile double sum = 0;
    for (int i = 0; i < FLOPS; i++)
        sum += 1;
    (void)sum;
    return unused;
}

static void nested(void) {
    TALLYHO_SCOPE("outer");
    for (int i = 0; i < 3; i++)
        add_up(NULL);
}

static void empty(void) {
    for (int i = 0; i < 1000; i++) {
        TALLYHO_SCOPE("empty");
    }
}

static void on_two_threads(void) {
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, add_up, NULL) == 0);
    add_up(NULL);
    pthread_join(thread, NULL);
}

/* Each run calls "sum" once more than the last. */
static void growing(void) {
    FILE *runs = fopen("runs", "ae");
    CHECK(runs && fputc('x', runs) != EOF);
    for (long calls = ftell(runs); calls > 0; calls--)
        add_up(NULL);
    fclose(runs);
    TALLYHO_SCOPE("steady");
}

/* The first run waits once, and later ones twice. Nothing else takes any time to speak of. */
static void waiting_longer(void) {
    int calls = mkdir("waited", 0777) == 0 ? 1 : 2;
    while (calls-- > 0) {
        TALLYHO_SCOPE("wait");
        usleep(300000);
    }
}

static void run_on_socket(char **command) {
    int ends[2];
    CHECK(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) == 0);
    CHECK(write(ends[0], "hello\n", 6) == 6 && dup2(ends[1], STDIN_FILENO) == STDIN_FILENO);
    execvp(command[0], command);
}

int main(int argc, char **argv) {
    static const struct scenario scenarios[] = {{"nested", nested},
                                                {"empty", empty},
                                                {"threads", on_two_threads},
                                                {"growing", growing},
                                                {"waiting-longer", waiting_longer},
                                                {0}};
    if (argc > 2 && strcmp(argv[1], "on-socket") == 0)
        run_on_socket(argv + 2);
    return play(scenarios, argc, argv);
}
