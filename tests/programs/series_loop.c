/* Fills a series and overflows it, and says what the loop allocated, wrote and faulted in. */
#include "scenarios.h"

#include <sys/resource.h>
#include <tallyho.h>

enum { CAPACITY = 100000 }; /* about a thousand pages */

static long allocations;

#ifndef TALLYHO_SANITIZED
void *__libc_malloc(size_t size);
void *__libc_calloc(size_t nmemb, size_t size);
void *__libc_realloc(void *ptr, size_t size);

void *malloc(size_t size) {
    allocations++;
    return __libc_malloc(size);
}

void *calloc(size_t nmemb, size_t size) {
    allocations++;
    return __libc_calloc(nmemb, size);
}

void *realloc(void *ptr, size_t size) {
    allocations++;
    return __libc_realloc(ptr, size);
}
#endif

/* 0 throughout on a kernel that does not count them. */
static long writes(void) {
    long count = 0;
    FILE *file = fopen("/proc/self/io", "re");
    if (!file)
        return 0;
    for (char line[64]; fgets(line, sizeof line, file);)
        sscanf(line, "syscw: %ld", &count);
    fclose(file);
    return count;
}

static long faults(void) {
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    return usage.ru_minflt;
}

int main(void) {
    tallyho_counters *counters;
    tallyho_series *series;
    CHECK(tallyho_counters_open(&counters, "ticks,wall-time,cpu-time,page-faults", NULL) == 0);
    long allocations_before = allocations;
    CHECK(tallyho_series_open(&series, "loop", counters, CAPACITY) == 0);
    CHECK(allocations > allocations_before); /* so the library's calls do come here */

    long writes_before = writes(), faults_before = faults();
    allocations = 0;
    for (int i = 0; i < CAPACITY + 10; i++)
        tallyho_series_sample(series);
    long allocated = allocations, faulted = faults() - faults_before;
    printf("%ld allocations, %ld writes, %s faults\n", allocated, writes() - writes_before,
           faulted < 50 ? "few" : "many");
    CHECK(tallyho_series_length(series) == CAPACITY);
    tallyho_series_close(series);
    tallyho_counters_close(counters);
    return 0;
}
