#include "state.h"

static struct tr_weights interned[UINT8_MAX + 1];
static size_t interned_count = 1;

uint8_t state_intern(const struct tr_weights *weights) {
    size_t number = 0;
    while (number < interned_count && memcmp(&interned[number], weights, sizeof *weights) != 0)
        number++;
    if (number == interned_count && number < LENGTH(interned))
        interned[interned_count++] = *weights;
    return (uint8_t)number;
}

const struct tr_weights *state_weights(uint8_t number) {
    return &interned[number];
}
