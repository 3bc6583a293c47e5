#include "machine/peak/team.h"

#include "machine/clock.h"
#include "machine/peak/trials.h"

#include <pthread.h>
#include <signal.h>
#include <stdlib.h>

enum { MOST_ROUNDS = 24 };
#define TEAM_NS (60 * NS_PER_MS)
#define MIB ((size_t)1 << 20)

struct team {
    unsigned size;
    size_t bytes_each;
    uint64_t deadline;
    unsigned arrivals, last_round;
    bool has_failed;
};

struct member {
    struct team *team;
    pthread_t thread;
    int cpu;
    uint64_t start_ns[MOST_ROUNDS], end_ns[MOST_ROUNDS];
};

/* Waking from a sleep would take as long as a round. */
static bool meet(struct team *team, unsigned *meetings) {
    unsigned all = ++*meetings * team->size;
    __atomic_add_fetch(&team->arrivals, 1, __ATOMIC_ACQ_REL);
    while (ACQUIRE(team->arrivals) < all && !LOAD(team->has_failed))
        continue;
    return !LOAD(team->has_failed);
}

static void *take_part(void *argument) {
    struct member *member = argument;
    struct team *team = member->team;
    const struct th_kernel *kernel = th_kernel_widest();
    struct th_buffer buffer = {0};
    if (th_cpus_move_to(member->cpu) < 0 || th_buffer_open(&buffer, team->bytes_each) < 0)
        STORE(team->has_failed, true);
    unsigned meetings = 0;
    for (unsigned round = 0; meet(team, &meetings) && round <= LOAD(team->last_round); round++) {
        th_evict(buffer.start, buffer.bytes);
        meet(team, &meetings);
        member->start_ns[round] = th_system_ns(CLOCK_MONOTONIC_RAW);
        kernel->read(buffer.start, buffer.bytes);
        member->end_ns[round] = th_system_ns(CLOCK_MONOTONIC_RAW);
        if (member->end_ns[round] > team->deadline && round > 0)
            STORE(team->last_round, round);
    }
    th_buffer_close(&buffer);
    return NULL;
}

/* From the first start to the last end, so that members who took turns do not seem to overlap. */
static double best_round(const struct team *team, const struct member *members) {
    double best = 0;
    for (unsigned round = 0; round <= team->last_round; round++) {
        uint64_t start = UINT64_MAX, end = 0;
        for (unsigned i = 0; i < team->size; i++) {
            start = MIN(start, members[i].start_ns[round]);
            end = MAX(end, members[i].end_ns[round]);
        }
        best = MAX(best, (double)team->bytes_each * team->size / (double)MAX(end - start, 1));
    }
    return best;
}

/* With every signal blocked, so that they take none that are meant for the caller. */
static unsigned start_members(struct team *team, struct member *members,
                              const struct th_cpus *cores) {
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    unsigned started = 0;
    FOR_EACH_CPU (cpu, cores) {
        struct member *member = &members[started];
        *member = (struct member){.team = team, .cpu = cpu};
        if (pthread_create(&member->thread, NULL, take_part, member) != 0) {
            STORE(team->has_failed, true);
            break;
        }
        started++;
    }
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return started;
}

void th_team_run(const struct th_allowed_cores *allowed, struct th_rates *rates) {
    unsigned size = (unsigned)th_cpus_count(&allowed->cores);
    struct member *members = size > 1 ? calloc(size, sizeof *members) : NULL;
    if (!members)
        return;
    struct team team = {.size = size,
                        .bytes_each = MIN(MAX(128 / size, 2), 16) * MIB,
                        .deadline = th_system_ns(CLOCK_MONOTONIC_RAW) + TEAM_NS,
                        .last_round = MOST_ROUNDS - 1};
    for (unsigned i = start_members(&team, members, &allowed->cores); i-- > 0;)
        pthread_join(members[i].thread, NULL);
    /* Well under one core's rate, they never all ran at once, and the figure says nothing. */
    double gbs = team.has_failed ? 0 : best_round(&team, members);
    rates->tried_cores = size;
    if (gbs > 0.95 * rates->read_gbs[LEVEL_MEMORY]) {
        rates->team_cores = size;
        rates->team_gbs = MAX(gbs, rates->read_gbs[LEVEL_MEMORY]);
    }
    free(members);
}
