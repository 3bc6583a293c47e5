/* Prints which of three pieces of unused work were done, as page faults show. It is both C and C++.
 * With UNGUARDED defined, an optimiser removes them all. */
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <tallyho.h>

#ifdef UNGUARDED
#undef TALLYHO_KEEP
#undef TALLYHO_HIDE
#define TALLYHO_KEEP(value) (void)(value)
#define TALLYHO_HIDE(variable) (void)0
#endif

enum { STRIDE = 4 << 20, PLACES = 16 }; /* further apart than a huge page */

struct pair {
    long sum;
    double half;
};

static long faults(void) {
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    return usage.ru_minflt;
}

static struct pair add_up(const char *bytes) {
    struct pair pair = {0, 0};
    for (size_t i = 0; i < PLACES; i++)
        pair.sum += bytes[i * STRIDE];
    pair.half = (double)pair.sum / 2;
    return pair;
}

int main(void) {
    const size_t size = (size_t)PLACES * STRIDE;
    const char *fresh = (char *)mmap(NULL, size, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    long before = faults();
    TALLYHO_KEEP(add_up(fresh));
    int has_value = faults() - before >= PLACES;

    before = faults();
    char *buffer = (char *)malloc(size);
    for (size_t i = 0; buffer && i < PLACES; i++)
        buffer[i * STRIDE] = 1;
    TALLYHO_KEEP(buffer);
    free(buffer);
    int has_stores = faults() - before >= PLACES;

    int input = 6;
    TALLYHO_HIDE(input);
    printf("value %d, stores %d, input %d\n", has_value, has_stores, !__builtin_constant_p(input));
    return 0;
}
