/* What `tallyho profile` costs, against `perf record` and `perf report`. It runs itself, with
 * "work TURNS", as the program to profile, and writes files in the working folder. */
#include "timing.h"

#include <fcntl.h>
#include <spawn.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

enum { RUNS = 9 };

/* Many functions of the C library, and a bounded number of stacks. */
static double work_ns(long turns) {
    double start_ns = now_ns(), number = 1;
    for (long i = 0; i < turns; i++) {
        char text[32];
        snprintf(text, sizeof text, "%.12g", number + 0.37 * (double)(i % 1000));
        number = strtod(text, NULL) / 2;
    }
    return now_ns() - start_ns;
}

struct run {
    double whole_ns; /* from start to printed table */
    double work_ns;  /* as the program timed itself */
    double peak_kb;
};

/* `tool` is shell text, in which "$@" is the program. */
static struct run run(const char *tool, const char *self, long turns) {
    char count[24];
    snprintf(count, sizeof count, "%ld", turns);
    const char *words[] = {"sh", "-c", tool, "sh", self, "work", count, NULL};
    posix_spawn_file_actions_t files;
    posix_spawn_file_actions_init(&files);
    posix_spawn_file_actions_addopen(&files, STDOUT_FILENO, "out", O_WRONLY | O_CREAT | O_TRUNC,
                                     0666);
    posix_spawn_file_actions_addopen(&files, STDERR_FILENO, "/dev/null", O_WRONLY, 0);
    pid_t pid;
    int status = 1;
    struct rusage usage;
    double start_ns = now_ns();
    if (posix_spawnp(&pid, "sh", &files, NULL, (char *const *)words, environ) != 0 ||
        wait4(pid, &status, 0, &usage) < 0 || status != 0) {
        printf("  skipped: `%s` does not run on this machine\n", tool);
        exit(0);
    }
    struct run result = {.whole_ns = now_ns() - start_ns, .peak_kb = (double)usage.ru_maxrss};
    posix_spawn_file_actions_destroy(&files);
    char line[32];
    FILE *out = fopen("out", "re");
    if (!out || !fgets(line, sizeof line, out))
        exit(1);
    fclose(out);
    result.work_ns = strtod(line, NULL);
    return result;
}

/* The machine's noise only ever adds time, and is larger than the differences that we look for. */
static double least(double *values) {
    qsort(values, RUNS, sizeof *values, ascending);
    return values[0];
}

static void compare_times(const char *self, long turns) {
    enum { NATIVE, OURS, PEER, TOOLS };
    static const char *const tools[TOOLS] = {
        "exec \"$@\"", "exec tallyho profile -e cpu-time --period 250us -- \"$@\"",
        "perf record -e task-clock -c 250000 -- \"$@\" && exec perf report --stdio"};
    double works[TOOLS][RUNS], others[TOOLS][RUNS];
    for (int i = 0; i < RUNS; i++)
        for (int turn = 0; turn < TOOLS; turn++) {
            int tool = (i + turn) % TOOLS; /* each has every place in the order */
            struct run result = run(tools[tool], self, turns);
            works[tool][i] = result.work_ns;
            others[tool][i] = result.whole_ns - result.work_ns;
        }
    double native_ns = least(works[NATIVE]) + least(others[NATIVE]);
    double own_work = least(works[OURS]), peer_work = least(works[PEER]);
    double added = own_work + least(others[OURS]) - native_ns;
    double peer_added = peer_work + least(others[PEER]) - native_ns;
    printf("  %-44s %12.1f ns\n", "the program alone", native_ns);
    show("the program while sampled at 4 kHz",
         (struct comparison){own_work, peer_work, own_work / peer_work}, 1);
    show("time added, from start to printed table",
         (struct comparison){added, peer_added, added / peer_added}, 0.2);
    double other = least(others[OURS]), peer_other = least(others[PEER]);
    show("of that, before and after the program",
         (struct comparison){other, peer_other, other / peer_other}, 0);
}

/* The peak is that of the largest process, and the program is much smaller than tallyho. */
static void compare_memory(const char *self, long turns) {
    const char *tool = "exec tallyho profile -g -e cpu-time --period 250us -- \"$@\"";
    double short_kb = run(tool, self, turns).peak_kb, long_kb = run(tool, self, 10 * turns).peak_kb;
    printf("  %-44s %12.0f kB  1 s  %12.0f kB  ratio %6.2f\n", "peak memory with -g over 10 s",
           long_kb, short_kb, long_kb / short_kb);
}

int main(int argc, char **argv) {
    if (argc == 3 && strcmp(argv[1], "work") == 0)
        return printf("%.0f\n", work_ns(strtol(argv[2], NULL, 10))) < 0;
    enum { TRIAL_TURNS = 200000 };
    double trials[RUNS];
    for (int i = 0; i < RUNS; i++)
        trials[i] = work_ns(TRIAL_TURNS);
    long turns_a_second = (long)(TRIAL_TURNS * 1e9 / least(trials));
    compare_times(argv[0], turns_a_second);
    compare_memory(argv[0], turns_a_second);
    return 0;
}
