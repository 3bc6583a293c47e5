/* The threads that the library knows. */
#pragma once

#include <papi.h>
#include <stdbool.h>
#include <sys/queue.h>

struct th_papi_thread {
    TAILQ_ENTRY(th_papi_thread) link;
    bool is_known;
    bool runs_a_set; /* of those that count the thread itself */
    int lingering;   /* 1 + the handle of a stopped set that keeps it translated, or 0 */
    unsigned long id;
    void *pointers[PAPI_NUM_TLS];
};

/* The calling thread, which this makes known. */
struct th_papi_thread *th_papi_thread(void);

/* In a forked child, with the lock held. */
void th_papi_threads_forget_others(void);

void th_papi_threads_end(void);
