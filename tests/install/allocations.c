/* Counts the calls of malloc() in a whole program, its libraries included. */
#include <stdlib.h>

void *__libc_malloc(size_t bytes);
long allocations(void);

static _Atomic long count;

void *malloc(size_t size) {
    count++;
    return __libc_malloc(size);
}

long allocations(void) {
    return count;
}
