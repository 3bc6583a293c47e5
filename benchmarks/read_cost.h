/* Finds the instructions in one read from the very counter that is read. */
#pragma once

#include <stdint.h>
#include <stdio.h>

/* Between two reads in a row lies exactly one whole call, its arguments included. The least of many
 * leaves out interrupts. `read` is a statement that reads into its argument's address. */
#define LEAST_BETWEEN_READS(least, type, read)                                                     \
    for (int attempt = 0; attempt < 1000; attempt++) {                                             \
        type first = 0, second = 0;                                                                \
        read(&first);                                                                              \
        read(&second);                                                                             \
        if (attempt == 0 || (uint64_t)(second - first) < (least))                                  \
            (least) = (uint64_t)(second - first);                                                  \
    }

static inline void show_instructions(const char *name, uint64_t instructions, uint64_t target) {
    printf("  %-44s %6llu instructions", name, (unsigned long long)instructions);
    if (target > 0)
        printf("  target %llu: %s", (unsigned long long)target,
               instructions <= target ? "met" : "MISSED");
    printf("\n");
}
