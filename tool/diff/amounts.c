#include "diff/amounts.h"

#include "result/document.h"

#include <math.h>

/* digits * 2^exponent */
struct product {
    __uint128_t digits;
    int exponent;
};

/* With a factor below 2^61, the digits stay below 2^125. */
static struct product times(const json_t *number, uint64_t factor) {
    struct product product;
    uint64_t digits = (uint64_t)ldexpl(frexpl(th_json_exact(number), &product.exponent), 64);
    product.digits = (__uint128_t)digits * factor;
    return product;
}

/* Stops early only when its digits are already the greater. */
static void lower_exponent(struct product *product, int exponent) {
    for (; product->exponent > exponent && !(product->digits >> 126); product->exponent--)
        product->digits <<= 1;
}

static uint64_t hundred_percent(struct th_limit limit) {
    uint64_t whole = 100;
    for (unsigned i = 0; i < limit.decimals; i++)
        whole *= 10;
    return whole;
}

bool th_is_over(const json_t *old, const json_t *new, struct th_limit limit) {
    uint64_t whole = hundred_percent(limit);
    struct product allowed = times(old, whole + limit.digits), found = times(new, whole);
    lower_exponent(&allowed, found.exponent);
    lower_exponent(&found, allowed.exponent);
    return found.digits > allowed.digits;
}

double th_limit_percent(struct th_limit limit) {
    return 100 * (double)limit.digits / (double)hundred_percent(limit);
}
