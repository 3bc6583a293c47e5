/* Takes each argument as a step, and prints the result of any PAPI call that fails:
 *
 *     +NAME begins a region     ?NAME reads it     -NAME ends it     stop
 *     pages=N touches N pages   spin=N runs N instructions           cd=FOLDER
 *     fork, thread: the steps that follow are also taken there, first
 *     low: counts with a low-level set      shutdown                 run=COMMAND */
#include "../support/spin.h"

#include <papi.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

__attribute__((no_sanitize("address", "thread"))) static void touch_pages(size_t count) {
    size_t bytes = count * (size_t)getpagesize();
    char *pages = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    madvise(pages, bytes, MADV_NOHUGEPAGE);
    for (size_t at = 0; at < bytes; at += (size_t)getpagesize())
        ((volatile char *)pages)[at] = 1;
}

static int count_low(void) {
    int set = PAPI_NULL;
    return PAPI_create_eventset(&set)
               ?: PAPI_add_named_event(set, "perf::TASK-CLOCK")
               ?: PAPI_start(set) ?: PAPI_stop(set, NULL);
}

static void *take_steps(void *steps) {
    for (char **at = steps; *at; at++) {
        const char *step = *at;
        int status = PAPI_OK;
        pthread_t thread;
        if (*step == '+')
            status = PAPI_hl_region_begin(step + 1);
        else if (*step == '?')
            status = PAPI_hl_read(step + 1);
        else if (*step == '-')
            status = PAPI_hl_region_end(step + 1);
        else if (strcmp(step, "stop") == 0)
            status = PAPI_hl_stop();
        else if (strcmp(step, "low") == 0)
            status = count_low();
        else if (strcmp(step, "shutdown") == 0)
            PAPI_shutdown();
        else if (strncmp(step, "pages=", 6) == 0)
            touch_pages(strtoul(step + 6, NULL, 10));
        else if (strncmp(step, "spin=", 5) == 0)
            spin(strtoul(step + 5, NULL, 10) / SPIN_INSTRUCTIONS);
        else if (strncmp(step, "run=", 4) == 0)
            status = system(step + 4); // NOLINT(cert-env33-c)
        else if (strncmp(step, "cd=", 3) == 0)
            status = chdir(step + 3);
        else if (strcmp(step, "fork") == 0 && fork() > 0)
            wait(NULL);
        else if (strcmp(step, "thread") == 0)
            status =
                pthread_create(&thread, NULL, take_steps, at + 1) ?: pthread_join(thread, NULL);
        if (status != PAPI_OK)
            printf("%s: %d\n", step, status);
    }
    return NULL;
}

int main(int argc, char **argv) {
    (void)argc;
    take_steps(argv + 1);
    return 0;
}
