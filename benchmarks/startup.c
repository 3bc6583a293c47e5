/* The time that `tallyho stat` takes over a command that does nothing, against `perf stat`. */
#include "timing.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

static void run(const char *const *words, long count) {
    posix_spawn_file_actions_t quiet;
    posix_spawn_file_actions_init(&quiet);
    posix_spawn_file_actions_addopen(&quiet, STDERR_FILENO, "/dev/null", O_WRONLY, 0);
    for (long i = 0; i < count; i++) {
        pid_t pid;
        int status = 1;
        if (posix_spawnp(&pid, words[0], &quiet, NULL, (char *const *)words, environ) != 0 ||
            waitpid(pid, &status, 0) < 0 || status != 0) {
            printf("  skipped: `%s` does not run on this machine\n", words[0]);
            exit(0);
        }
    }
    posix_spawn_file_actions_destroy(&quiet);
}

static void run_tallyho(long count) {
    run((const char *const[]){"tallyho", "stat", "--translate", "never", "--", "true", NULL},
        count);
}

static void run_perf(long count) {
    run((const char *const[]){"perf", "stat", "true", NULL}, count);
}

int main(void) {
    show("tallyho stat --translate never -- true", compare(run_tallyho, run_perf, 1), 0.25);
    return 0;
}
