/* Sets of CPUs, by the kernel's numbers. */
#pragma once

#include "base/common.h"

#include <sched.h>

enum { MAX_CPUS = 8192 }; /* the most that Linux can be built for */

struct th_cpus {
    cpu_set_t sets[MAX_CPUS / CPU_SETSIZE];
};

static inline bool th_cpus_have(const struct th_cpus *cpus, int cpu) {
    return CPU_ISSET_S(cpu, sizeof *cpus, cpus->sets);
}

static inline void th_cpus_add(struct th_cpus *cpus, int cpu) {
    CPU_SET_S(cpu, sizeof *cpus, cpus->sets);
}

static inline int th_cpus_count(const struct th_cpus *cpus) {
    return CPU_COUNT_S(sizeof *cpus, cpus->sets);
}

/* The first one above `cpu`, or -1. */
int th_cpus_next(const struct th_cpus *cpus, int cpu);

// NOLINTNEXTLINE(bugprone-macro-parentheses): `cpu` is a name to declare
#define FOR_EACH_CPU(cpu, cpus) for (int cpu = -1; ((cpu) = th_cpus_next(cpus, cpu)) >= 0;)

/* Reads a list such as "0-3,8", "0 2" or "0-7:2". */
int th_cpus_parse(const char *list, struct th_cpus *cpus);

/* As in "0-3,8". What does not fit is left out. */
struct th_cpus_text {
    char text[128];
};
struct th_cpus_text th_cpus_text(const struct th_cpus *cpus);

/* A thread's affinity; 0 is the calling thread. These give 0 or -errno, without words. */
int th_cpus_of_thread(pid_t thread, struct th_cpus *cpus);
int th_cpus_bind(pid_t thread, const struct th_cpus *cpus);

/* Returns once the calling thread runs on that CPU, to which it is then bound. */
int th_cpus_move_to(int cpu);
