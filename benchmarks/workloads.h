/* Eight real programs, and running them behind a tool. They need a working folder that
 * `benchmarks/run` has put the inputs in. */
#pragma once

#include "timing.h"

#include <fcntl.h>
#include <math.h>
#include <spawn.h>
#include <stdbool.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#define WORDS(...) ((const char *const[]){__VA_ARGS__, NULL})
#define LENGTH(array) (sizeof(array) / sizeof((array)[0]))

static const char *const *const native = WORDS(NULL);
static const char *const *const translated =
    WORDS("tallyho", "stat", "--translate", "always", "--");

static const struct workload {
    const char *name;
    const char *const *words;
    double target;
} workloads[] = {
    {"xz -6, 1.5 MB", WORDS("xz", "-6", "-T1", "-c", "small.txt"), 1.4},
    {"zstd -9, 18 MB", WORDS("zstd", "-9", "--single-thread", "-c", "large.txt"), 1.4},
    {"gzip -6, 12 MB", WORDS("gzip", "-6", "-c", "medium.txt"), 1.4},
    {"sqlite3, sorting 600,000 rows",
     WORDS("sqlite3", ":memory:",
           "with recursive n(i) as (select 1 union all select i + 1 from n where i < 600000) "
           "select i from n order by i * 7919 % 600011"),
     1.4},
    {"lua, fib(34)",
     WORDS(
         "lua5.4", "-e",
         "local function f(n) if n < 2 then return n end return f(n-1) + f(n-2) end print(f(34))"),
     1.4},
    {"python3, arithmetic",
     WORDS("/usr/bin/python3", "-c", "s = 0\nfor i in range(10000000): s += i * i % 7\nprint(s)"),
     1.4},
    {"naive multiply, n = 700", WORDS("matrices", "naive", "700"), 1.4},
    {"OpenBLAS dgemm, n = 1000", WORDS("matrices", "dgemm", "1000", "20"), 1.05},
};

/* For the whole tree of processes, tallyho itself included. */
struct cost {
    double cpu_ms, wall_ms, resident_mb, user_ms;
};

static const struct cost no_cost = {NAN, NAN, NAN, NAN};

static inline double to_ms(struct timeval time) {
    return (double)time.tv_sec * 1e3 + (double)time.tv_usec / 1e3;
}

static inline struct cost run_into(const char *output, const char *const *wrapper,
                                   const char *const *command) {
    const char *words[32] = {0}, **next = words;
    for (; *wrapper; wrapper++)
        *next++ = *wrapper;
    for (; *command; command++)
        *next++ = *command;
    posix_spawn_file_actions_t quiet;
    posix_spawn_file_actions_init(&quiet);
    posix_spawn_file_actions_addopen(&quiet, STDOUT_FILENO, output, O_WRONLY | O_CREAT | O_TRUNC,
                                     0600);
    posix_spawn_file_actions_addopen(&quiet, STDERR_FILENO, "/dev/null", O_WRONLY, 0);
    struct rusage usage = {0};
    pid_t pid;
    int status = 1;
    double start_ns = now_ns();
    if (words[0] && posix_spawnp(&pid, words[0], &quiet, NULL, (char *const *)words, environ) == 0)
        wait4(pid, &status, 0, &usage);
    double wall_ms = (now_ns() - start_ns) / 1e6;
    posix_spawn_file_actions_destroy(&quiet);
    double user_ms = to_ms(usage.ru_utime), cpu_ms = user_ms + to_ms(usage.ru_stime);
    return status == 0 ? (struct cost){cpu_ms, wall_ms, (double)usage.ru_maxrss / 1024, user_ms}
                       : no_cost;
}

static inline struct cost run(const char *const *wrapper, const char *const *command) {
    return run_into("/dev/null", wrapper, command);
}

static inline struct cost least(struct cost a, struct cost b) {
    return (struct cost){fmin(a.cpu_ms, b.cpu_ms), fmin(a.wall_ms, b.wall_ms),
                         fmin(a.resident_mb, b.resident_mb), fmin(a.user_ms, b.user_ms)};
}

/* The best of several runs of each, taken by turns. */
static inline void contest(const char *const *peer_wrapper, const char *const *our_wrapper,
                           const char *const *command, int runs, struct cost *peer,
                           struct cost *ours) {
    *peer = *ours = no_cost;
    for (int i = 0; i < runs; i++) {
        *peer = least(*peer, run(peer_wrapper, command));
        *ours = least(*ours, run(our_wrapper, command));
    }
}

static inline void judge(double value, double target) {
    printf("  target %.2f: %s\n", target,
           isnan(value)      ? "skipped, as it does not run"
           : value <= target ? "met"
                             : "MISSED");
}

/* Twenty products would take Cachegrind minutes, so beside it the last workload makes one. */
static inline const char *const *short_form(const struct workload *workload) {
    static const char *const once[] = {"matrices", "dgemm", "1000", "1", NULL};
    return workload == &workloads[LENGTH(workloads) - 1] ? once : workload->words;
}

/* Leaves the file just after the first word that is `word`. */
static inline FILE *open_after(const char *path, const char *word) {
    FILE *file = fopen(path, "re");
    char found[256] = "";
    while (file && strcmp(found, word) != 0 && fscanf(file, "%255s", found) == 1)
        continue;
    return file;
}

/* Adds up the words that have a bit in `wanted`, counting from the one after `word`. */
static inline double sum_after(const char *path, const char *word, unsigned wanted) {
    FILE *file = open_after(path, word);
    double sum = file ? 0 : NAN;
    for (char text[256]; file && wanted; wanted >>= 1)
        sum += fscanf(file, "%255s", text) != 1 ? NAN : wanted & 1 ? strtod(text, NULL) : 0;
    if (file)
        fclose(file);
    unlink(path);
    return sum;
}

/* The command's count in a result, or NAN if it is null. Removes the file. */
static inline double saved_count(const char *path, const char *event) {
    char key[64], value[32];
    snprintf(key, sizeof key, "\"%s\":", event);
    FILE *file = open_after(path, key);
    if (!file || fscanf(file, " { \"value\" : %31[^,]", value) != 1) {
        fprintf(stderr, "%s has no count of %s\n", path, event);
        exit(1);
    }
    fclose(file);
    unlink(path);
    return strcmp(value, "null") == 0 ? NAN : strtod(value, NULL);
}

static inline void set_up_workloads(void) {
    setenv("OPENBLAS_NUM_THREADS", "1", 1);
    setenv("PYTHONHASHSEED", "0", 1);
    setvbuf(stdout, NULL, _IOLBF, 0);
}
