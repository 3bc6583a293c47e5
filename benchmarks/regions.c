/* The cost of a timed region, begin and end, against two bare reads of the time-stamp counter. */
#include "timing.h"

#include <pthread.h>
#include <tallyho.h>
#include <unistd.h>

enum { PAIRS = 100000, MANY = 10000 };
#define TARGET 1.3
#define TARGET_IN_TURN 1.5

static void one_region(long count) {
    for (long i = 0; i < count; i++) {
        TALLYHO_BEGIN("one");
        TALLYHO_END("one");
    }
}

static void one_scope(long count) {
    for (long i = 0; i < count; i++) {
        TALLYHO_SCOPE("scope");
    }
}

static char names[MANY][24];

static void run_time_name(long count) {
    for (long i = 0; i < count; i++) {
        TALLYHO_BEGIN(names[MANY / 2]);
        TALLYHO_END(names[MANY / 2]);
    }
}

/* The calls that the macros make, without 10,000 copies of their text. */
static void many_in_turn(long count) {
    static tallyho_site begins[MANY], ends[MANY];
    for (long round = 0; round < count / MANY; round++) {
        for (int i = 0; i < MANY; i++) {
            tallyho_region_begin_at(&begins[i], names[i]);
            tallyho_region_end_at(&ends[i], names[i]);
        }
    }
}

static int neighbour_stops;

static void *be_neighbour(void *unused) {
    while (!__atomic_load_n(&neighbour_stops, __ATOMIC_RELAXED))
        one_region(1000);
    return unused;
}

static struct comparison beside_a_neighbour(void) {
    pthread_t neighbour;
    pthread_create(&neighbour, NULL, be_neighbour, NULL);
    struct comparison result = compare(one_region, read_counter_twice, PAIRS);
    __atomic_store_n(&neighbour_stops, 1, __ATOMIC_RELAXED);
    pthread_join(neighbour, NULL);
    return result;
}

static long resident_bytes(void) {
    char line[128] = "", *second = line;
    FILE *sizes = fopen("/proc/self/statm", "r");
    if (sizes && fgets(line, sizeof line, sizes))
        strtol(line, &second, 10);
    if (sizes)
        fclose(sizes);
    return strtol(second, NULL, 10) * getpagesize();
}

int main(void) {
    for (int i = 0; i < MANY; i++)
        snprintf(names[i], sizeof names[i], "region-%d", i);
    show("one region", compare(one_region, read_counter_twice, PAIRS), TARGET);
    show("TALLYHO_SCOPE", compare(one_scope, read_counter_twice, PAIRS), TARGET);
    show("2 threads in the same region", beside_a_neighbour(), TARGET);

    long before = resident_bytes();
    struct comparison in_turn = compare(many_in_turn, read_counter_twice, PAIRS);
    long with_many = resident_bytes();
    show("one region among 10,000", compare(one_region, read_counter_twice, PAIRS), TARGET);
    show("each of 10,000 regions in turn", in_turn, TARGET_IN_TURN);
    show("a name made at run time", compare(run_time_name, read_counter_twice, PAIRS), 0);

    long before_calls = resident_bytes();
    one_region(50000000);
    printf("  memory: %ld bytes for each region, and %ld more after 50 million calls\n",
           (with_many - before) / MANY, resident_bytes() - before_calls);
    return 0;
}
