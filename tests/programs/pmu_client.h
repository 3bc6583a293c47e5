/* For programs that call perf_event_open() themselves, and check what it does. They expect the same
 * of a real driver and of `tallyho pmu`. Each scene runs in a process of its own. */
#pragma once

#include "../support/spin.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/perf_event.h>
#include <poll.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

enum { TURNS = 200000, WORK = TURNS * SPIN_INSTRUCTIONS, PAGE = 4096 };

/* The most that the calls around some work may add, and that starting a task or program may. */
enum { CALLS = 5000, TASK = 100000, PROGRAM = WORK / 2 };

#define CHECK_BETWEEN(value, least, most) check(__LINE__, #value, (long long)(value), least, most)
#define CHECK_EQUAL(value, expected) check_equal(__LINE__, #value, (long long)(value), expected)
#define CHECK(condition) CHECK_EQUAL(!!(condition), true)
#define CHECK_ERROR(call, error) CHECK_EQUAL((long)(call) == -1 ? errno : 0, error)
#define CHECK_WORK(count, times, extra) CHECK_BETWEEN(count, (times)*WORK, (times)*WORK + (extra))

static bool has_failed;

static inline void check(int line, const char *what, long long value, long long least,
                         long long most) {
    if (value >= least && value <= most)
        return;
    printf("  line %d: %s is %lld, not from %lld to %lld\n", line, what, value, least, most);
    fflush(stdout);
    has_failed = true;
}

static inline void check_equal(int line, const char *what, long long value, long long expected) {
    check(line, what, value, expected, expected);
}

#if __has_attribute(noclone) /* a copy would have another name */
__attribute__((noclone))
#endif
static __attribute__((noinline, unused)) void
work(uint64_t times) {
    spin(times * TURNS);
}

#define EVENT(kind, number, ...)                                                                   \
    (&(struct perf_event_attr){.type = (kind),                                                     \
                               .size = sizeof(struct perf_event_attr),                             \
                               .config = (number),                                                 \
                               .exclude_kernel = 1,                                                \
                               .exclude_hv = 1,                                                    \
                               __VA_ARGS__})
#define INSTRUCTIONS(...) EVENT(PERF_TYPE_HARDWARE, PERF_COUNT_HW_INSTRUCTIONS, __VA_ARGS__)
#define CYCLES(...) EVENT(PERF_TYPE_HARDWARE, PERF_COUNT_HW_CPU_CYCLES, __VA_ARGS__)
#define FAULTS(...) EVENT(PERF_TYPE_SOFTWARE, PERF_COUNT_SW_PAGE_FAULTS, __VA_ARGS__)

static inline int try_open(struct perf_event_attr *attributes, pid_t task, int cpu, int leader,
                           unsigned long flags) {
    return (int)syscall(SYS_perf_event_open, attributes, task, cpu, leader, flags);
}

static inline int open_for(struct perf_event_attr *attributes, pid_t task, int leader) {
    int descriptor = try_open(attributes, task, -1, leader, 0);
    if (descriptor < 0) {
        printf("  perf_event_open: %s\n", strerror(errno));
        exit(1);
    }
    return descriptor;
}

static inline int open_own(struct perf_event_attr *attributes) {
    return open_for(attributes, 0, -1);
}

static inline uint64_t count_of(int descriptor) {
    uint64_t words[8] = {0};
    CHECK(read(descriptor, words, sizeof words) > 0);
    return words[0];
}

static inline void control(int descriptor, unsigned long request) {
    CHECK_EQUAL(ioctl(descriptor, request, 0), 0);
}

static inline uint64_t id_of(int descriptor) {
    uint64_t id = 0;
    CHECK_EQUAL(ioctl(descriptor, PERF_EVENT_IOC_ID, &id), 0);
    return id;
}

static inline struct perf_event_mmap_page *map(int descriptor, size_t ring_pages) {
    void *page =
        mmap(NULL, (1 + ring_pages) * PAGE, PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, 0);
    if (page == MAP_FAILED) {
        printf("  mmap: %s\n", strerror(errno));
        exit(1);
    }
    return page;
}

static inline void await(pid_t child) {
    int status = -1;
    CHECK_EQUAL(waitpid(child, &status, 0), child);
    CHECK_EQUAL(status, 0);
}

/* A pipe that one task waits at until another lets it through. */
struct gate {
    int ends[2];
};

static inline struct gate gate_new(void) {
    struct gate gate;
    CHECK_EQUAL(pipe(gate.ends), 0);
    return gate;
}

static inline void gate_pass(struct gate gate) {
    CHECK_EQUAL(read(gate.ends[0], &(char){0}, 1), 1);
}

static inline void gate_open(struct gate gate) {
    CHECK_EQUAL(write(gate.ends[1], "", 1), 1);
}

static inline _Noreturn void exec_self(const char *scene) {
    execl("/proc/self/exe", "pmu_client", "-", scene, NULL);
    _exit(127);
}

struct scene {
    const char *name;
    void (*run)(void);
};

#define SCENE(name)                                                                                \
    { #name, name }

/* Runs the scenes that are named, or all. After "-" it runs one of `parts` in this process. */
static inline int run_scenes(int argc, char **argv, const struct scene *scenes,
                             const struct scene *parts) {
    for (; argc == 3 && strcmp(argv[1], "-") == 0 && parts->name; parts++) {
        if (strcmp(parts->name, argv[2]) == 0) {
            parts->run();
            return has_failed;
        }
    }
    int failures = 0;
    for (; scenes->name; scenes++) {
        bool is_chosen = argc == 1;
        for (int i = 1; i < argc; i++)
            is_chosen |= strcmp(argv[i], scenes->name) == 0;
        if (!is_chosen)
            continue;
        fflush(stdout);
        pid_t child = fork();
        int status = 0;
        if (child == 0) {
            alarm(60);
            scenes->run();
            exit(has_failed);
        }
        waitpid(child, &status, 0);
        printf("%s: %s\n", scenes->name, status ? "FAILED" : "ok");
        failures += status != 0;
    }
    return failures != 0;
}
