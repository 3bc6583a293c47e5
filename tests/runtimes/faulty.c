/* Has a race for the thread sanitizer to find, and a leak for the address sanitizer. */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

static void *volatile last;

static void *leak(void *unused) {
    for (int i = 0; i < 10; i++)
        last = malloc(100);
    return unused;
}

int main(void) {
    pthread_t thread;
    pthread_create(&thread, NULL, leak, NULL);
    leak(NULL);
    pthread_join(thread, NULL);
    puts("done");
    return fflush(stdout);
}
