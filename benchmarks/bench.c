/* usage: bench [TRIALS]     what `tallyho bench` adds to a run, and how often it is wrong
 *        bench loop TURNS   the command that it judges */
#include "timing.h"

#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <spawn.h>
#include <stdbool.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#define WORDS(...) ((const char *const[]){__VA_ARGS__, NULL})

enum { TURNS = 2000000, TURN_INSTRUCTIONS = 2, COST_ROUNDS = 15 };

static void loop(long turns) {
#ifdef __x86_64__
    __asm__ volatile("1: dec %0; jnz 1b" : "+r"(turns) : : "cc");
#else
    __asm__ volatile("1: subs %0, %0, #1; b.ne 1b" : "+r"(turns) : : "cc");
#endif
}

static int status_of(const char *const *words) {
    posix_spawn_file_actions_t quiet;
    posix_spawn_file_actions_init(&quiet);
    posix_spawn_file_actions_addopen(&quiet, STDOUT_FILENO, "/dev/null", O_WRONLY, 0);
    posix_spawn_file_actions_adddup2(&quiet, STDOUT_FILENO, STDERR_FILENO);
    pid_t pid;
    int status = -1;
    if (posix_spawnp(&pid, words[0], &quiet, NULL, (char *const *)words, environ) == 0)
        waitpid(pid, &status, 0);
    posix_spawn_file_actions_destroy(&quiet);
    return WIFEXITED(status) ? WEXITSTATUS(status) : -1;
}

/* Returns the time that it took. */
static double run(const char *const *words) {
    double start_ns = now_ns();
    if (status_of(words) != 0) {
        printf("  FAILED: `%s %s` did not succeed\n", words[0], words[1]);
        exit(1);
    }
    return now_ns() - start_ns;
}

/* What follows in result.json once each of `marks` has been met in turn, or "". */
static const char *result_after(const char *const *marks) {
    static char *text;
    static size_t size;
    FILE *file = fopen("result.json", "re");
    const char *at = file && getdelim(&text, &size, '\0', file) > 0 ? text : NULL;
    if (file)
        fclose(file);
    for (; at && *marks; marks++)
        at = strstr(at, *marks) ? strstr(at, *marks) + strlen(*marks) : NULL;
    return at ? at + strspn(at, " ") : "";
}

static bool has_verdict(const char *event, const char *verdict) {
    const char *found = result_after(WORDS("\"comparison\":", event, "\"verdict\":"));
    return strncmp(found, verdict, strlen(verdict)) == 0;
}

/* What a run of `true` is said to take, and what it really adds to the tool's own time. */
struct cost {
    double reported_ns, spent_ns;
};

#define FEW_RUNS "10"
#define MANY_RUNS "510"
enum { MORE_RUNS = 500 };

static struct cost cost_of_tallyho(void) {
    double few_ns = run(WORDS("tallyho", "bench", "--runs", FEW_RUNS, "-o", "result.json", "true"));
    double many_ns =
        run(WORDS("tallyho", "bench", "--runs", MANY_RUNS, "-o", "result.json", "true"));
    const char *median = result_after(WORDS("\"benchmarks\":", "\"wall-time\":", "\"value\":"));
    return (struct cost){strtod(median, NULL), (many_ns - few_ns) / MORE_RUNS};
}

static struct cost cost_of_hyperfine(void) {
    double few_ns = run(WORDS("hyperfine", "-N", "--style=none", "--runs", FEW_RUNS,
                              "--export-json=result.json", "true"));
    double many_ns = run(WORDS("hyperfine", "-N", "--style=none", "--runs", MANY_RUNS,
                               "--export-json=result.json", "true"));
    return (struct cost){1e9 * strtod(result_after(WORDS("\"median\":")), NULL),
                         (many_ns - few_ns) / MORE_RUNS};
}

static double middle(double *values) {
    qsort(values, COST_ROUNDS, sizeof *values, ascending);
    return values[COST_ROUNDS / 2];
}

static void show_cost(const char *name, double *ours, double *theirs) {
    double ratios[COST_ROUNDS];
    for (int i = 0; i < COST_ROUNDS; i++)
        ratios[i] = ours[i] / theirs[i];
    show(name, (struct comparison){middle(ours), middle(theirs), middle(ratios)}, 1);
}

static void compare_costs(void) {
    if (status_of(WORDS("hyperfine", "--version")) != 0) {
        printf("  skipped: `hyperfine` does not run on this machine\n");
        return;
    }
    double reported[2][COST_ROUNDS], spent[2][COST_ROUNDS];
    for (int i = 0; i < 2 * COST_ROUNDS; i++) {
        int tool = (i + 1) / 2 % 2; /* each goes first in turn */
        struct cost cost = tool == 0 ? cost_of_tallyho() : cost_of_hyperfine();
        reported[tool][i / 2] = cost.reported_ns;
        spent[tool][i / 2] = cost.spent_ns;
    }
    show_cost("the time reported for `true`", reported[0], reported[1]);
    show_cost("the wall time for each run of it", spent[0], spent[1]);
}

struct command {
    char text[48];
};

static struct command loop_command(long turns) {
    struct command command;
    snprintf(command.text, sizeof command.text, "./work loop %ld", turns);
    return command;
}

static void show_trials(const char *name, int count, int trials, int least, int most) {
    printf("  %-44s %3d of %d trials  target %d to %d: %s\n", name, count, trials, least, most,
           count >= least && count <= most ? "met" : "MISSED");
}

/* The budget is a sixth of the default one, and the stopping rule is the same. */
static void count_false_alarms(int trials) {
    struct command same = loop_command(TURNS);
    int in_time = 0, in_any = 0;
    for (int i = 0; i < trials; i++) {
        run(WORDS("tallyho", "bench", "--budget=1s", "-o", "result.json", same.text, same.text));
        in_time += !has_verdict("\"wall-time\":", "\"no difference shown\"");
        in_any += *result_after(WORDS("\"slower\"")) || *result_after(WORDS("\"faster\"")) ||
                  *result_after(WORDS("\"more\"")) || *result_after(WORDS("\"fewer\""));
    }
    show_trials("a command differs from itself in time", in_time, trials, 0, trials / 20);
    show_trials("a command differs from itself in anything", in_any, trials, 0, trials / 20);
}

static void count_catches(int trials) {
    struct command old = loop_command(TURNS);
    run(WORDS("tallyho", "bench", "--runs=3", "-o", "result.json", old.text));
    long instructions =
        strtol(result_after(WORDS("\"benchmarks\":", "\"instructions\":", "\"value\":")), NULL, 10);
    if (instructions == 0) {
        printf("  skipped: instructions cannot be counted here\n");
        return;
    }
    struct command new = loop_command(TURNS + instructions / 100 / TURN_INSTRUCTIONS);
    int caught = 0;
    for (int i = 0; i < trials; i++) {
        run(WORDS("tallyho", "bench", "--runs=10", "-o", "result.json", old.text, new.text));
        caught += has_verdict("\"instructions\":", "\"more\"");
    }
    show_trials("a 1% rise in instructions is caught", caught, trials, trials, trials);
}

/* It sweeps ever-changing amounts of memory, and ends when we do. */
static pid_t start_load(void) {
    enum { BYTES = 64 << 20 };
    pid_t parent = getpid(), load = fork();
    if (load != 0)
        return load;
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    volatile char *memory = malloc(BYTES);
    for (unsigned turn = 0; memory && getppid() == parent; turn++)
        for (size_t i = 0; i < (size_t)BYTES >> turn % 8; i += 64)
            memory[i] = (char)turn;
    _exit(0);
}

int main(int argc, char **argv) {
    if (argc == 3 && strcmp(argv[1], "loop") == 0) {
        loop(strtol(argv[2], NULL, 10));
        return 0;
    }
    int trials = argc > 1 ? (int)strtol(argv[1], NULL, 10) : 100;
    char self[PATH_MAX];
    if (!realpath("/proc/self/exe", self) || symlink(self, "work") != 0)
        return 1;
    setvbuf(stdout, NULL, _IOLBF, 0);
    compare_costs();
    printf("The same, and its verdicts, with another core loaded.\n");
    pid_t load = start_load();
    if (load < 0)
        return 1;
    compare_costs();
    count_false_alarms(trials);
    count_catches(trials);
    kill(load, SIGKILL);
    waitpid(load, NULL, 0);
    return 0;
}
