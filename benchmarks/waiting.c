/* What `tallyho profile -e wall-time` adds to a program's time at the default rate. It runs itself,
 * with the name of a workload, as the program. */
#include "timing.h"

#include <pthread.h>
#include <stdbool.h>
#include <string.h>
#include <unistd.h>

enum { RUNS = 7, IDLE_THREADS = 200, MOST_THREADS = 1024 };

static void compute(long turns) {
    double number = 1;
    for (long i = 0; i < turns; i++) {
        char text[32];
        snprintf(text, sizeof text, "%.12g", number + 0.37 * (double)(i % 1000));
        number = strtod(text, NULL) / 2;
    }
}

static void *compute_long(void *unused) {
    compute(500000);
    return unused;
}

static void *idle(void *unused) {
    pause();
    return unused;
}

/* No CPU is left for tallyho. */
static void all_cpus(void) {
    pthread_t threads[MOST_THREADS];
    long count = sysconf(_SC_NPROCESSORS_ONLN);
    count = count < MOST_THREADS ? count : MOST_THREADS;
    for (long i = 0; i < count; i++)
        pthread_create(&threads[i], NULL, compute_long, NULL);
    for (long i = 0; i < count; i++)
        pthread_join(threads[i], NULL);
}

static void beside_idle_threads(void) {
    pthread_t thread;
    for (int i = 0; i < IDLE_THREADS; i++)
        pthread_create(&thread, NULL, idle, NULL);
    compute_long(NULL);
}

static void naps(void) {
    for (int i = 0; i < 500; i++) {
        compute(300);
        usleep(200);
    }
}

/* The worst case: nothing but context switches. */
static void ping_pong(void) {
    int there[2], back[2];
    char byte = 0;
    if (pipe(there) != 0 || pipe(back) != 0)
        exit(1);
    bool is_child = fork() == 0;
    for (int i = 0; i < 10000; i++)
        if (write(is_child ? back[1] : there[1], &byte, 1) != 1 ||
            read(is_child ? there[0] : back[0], &byte, 1) != 1)
            exit(1);
    if (is_child)
        _exit(0);
}

static const struct {
    const char *name;
    void (*run)(void);
} workloads[] = {{"computing on every CPU", all_cpus},
                 {"computing beside 200 idle threads", beside_idle_threads},
                 {"computing between naps of 200 us", naps},
                 {"two processes passing a byte", ping_pong}};

/* As the program timed itself. */
static double run_ns(const char *tool, const char *self, const char *name) {
    char command[4400], line[32];
    snprintf(command, sizeof command, "%s '%s' '%s' 2>/dev/null", tool, self, name);
    FILE *output = popen(command, "re"); /* NOLINT(cert-env33-c) */
    if (!output || !fgets(line, sizeof line, output) || pclose(output) != 0) {
        printf("  skipped: `%s` does not run on this machine\n", tool);
        exit(0);
    }
    return strtod(line, NULL);
}

/* The machine's noise only ever adds time, so the least of each is compared. */
static void compare_workload(const char *self, const char *name) {
    double alone[RUNS], profiled[RUNS];
    for (int i = 0; i < RUNS; i++) {
        alone[i] = run_ns("", self, name);
        profiled[i] = run_ns("tallyho profile -e wall-time --", self, name);
    }
    qsort(alone, RUNS, sizeof *alone, ascending);
    qsort(profiled, RUNS, sizeof *profiled, ascending);
    show(name, (struct comparison){profiled[0], alone[0], profiled[0] / alone[0]}, 1.05);
}

int main(int argc, char **argv) {
    for (size_t i = 0; i < sizeof workloads / sizeof *workloads; i++) {
        if (argc == 1) {
            compare_workload(argv[0], workloads[i].name);
        } else if (strcmp(argv[1], workloads[i].name) == 0) {
            double start_ns = now_ns();
            workloads[i].run();
            printf("%.0f\n", now_ns() - start_ns);
        }
    }
    return 0;
}
