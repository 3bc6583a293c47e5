/* Times a piece of work against a peer. They take turns, so that both see the same machine. */
#pragma once

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

/* Does `count` operations. */
typedef void work(long count);

struct comparison {
    double ns, peer_ns, ratio; /* medians over the rounds; times are for one operation */
};

static inline double now_ns(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec * 1e9 + (double)now.tv_nsec;
}

static inline double time_one(work *run, long count) {
    double start_ns = now_ns();
    run(count);
    return (now_ns() - start_ns) / (double)count;
}

static inline int ascending(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

enum { ROUNDS = 101 };

static inline double median(double *values) {
    qsort(values, ROUNDS, sizeof *values, ascending);
    return values[ROUNDS / 2];
}

static inline struct comparison compare(work *run, work *peer, long count) {
    double ns[ROUNDS], peer_ns[ROUNDS], ratios[ROUNDS];
    run(count);
    peer(count);
    for (int i = 0; i < ROUNDS; i++) {
        peer_ns[i] = time_one(peer, count);
        ns[i] = time_one(run, count);
        ratios[i] = ns[i] / peer_ns[i];
    }
    return (struct comparison){median(ns), median(peer_ns), median(ratios)};
}

/* `target` is the highest ratio that we accept, or 0 for none. */
static inline void show(const char *name, struct comparison result, double target) {
    printf("  %-44s %12.1f ns  peer %12.1f ns  ratio %6.2f", name, result.ns, result.peer_ns,
           result.ratio);
    if (target > 0)
        printf("  target %.2f: %s", target, result.ratio <= target ? "met" : "MISSED");
    printf("\n");
}

/* What any timed region must pay: two reads of the counter, as tallyho makes them. */
static inline void read_counter_twice(long count) {
    for (long i = 0; i < count; i++) {
#ifdef __x86_64__
        __asm__ volatile("rdtsc\n\trdtsc" : : : "rax", "rdx");
#else
        __asm__ volatile(".rept 2\n\tisb\n\tmrs x0, cntvct_el0\n\t.endr" : : : "x0");
#endif
    }
}
