#include "regions/call_limit.h"

#include "base/error.h"
#include "base/text.h"

#include <locale.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

static bool is_among(const char *word, const char *const *words) {
    while (*words && !th_same_name(word, *words))
        words++;
    return *words;
}

static bool is_digit(char letter) {
    return letter >= '0' && letter <= '9';
}

/* Only a mark before three digits groups them: 1,5M is not 15M. */
static void drop_group_marks(char *text) {
    char *kept = text;
    for (const char *at = text; *at; at++)
        if (!((*at == ',' || *at == '_') && at > text && strspn(at + 1, "0123456789") == 3))
            *kept++ = *at;
    *kept = '\0';
}

/* Negative if it is no number. */
static double amount_of(char *text) {
    drop_group_marks(text);
    locale_t plain = is_digit(*text) ? newlocale(LC_ALL_MASK, "C", (locale_t)0) : (locale_t)0;
    if (!plain)
        return -1;
    char *unit;
    double amount = strtod_l(text, &unit, plain);
    freelocale(plain);
    unit = th_trim(unit);
    if (th_same_name(unit, "k") || th_same_name(unit, "m"))
        return round(amount * (th_same_name(unit, "k") ? 1e3 : 1e6));
    return *unit || amount != floor(amount) ? -1 : amount;
}

/* A log of one call is of no use, and people write 1 to turn a thing on. */
int th_call_limit_parse(const char *what, const char *text, uint32_t *limit) {
    char copy[64];
    snprintf(copy, sizeof copy, "%s", strlen(text) < sizeof copy ? text : "");
    char *word = th_trim(copy);
    double amount =
        is_among(word, (const char *const[]){"1", "on", "yes", "true", NULL}) ? USUAL_CALL_LIMIT
        : is_among(word, (const char *const[]){"off", "no", "false", NULL})   ? 0
                                                                              : amount_of(word);
    if (amount < 0)
        return FAIL(EINVAL,
                    "%s needs the number of calls to log on each thread, such as 100k, or else on "
                    "or off, and not \"%.64s\"",
                    what, text);
    if (amount > MOST_LOGGED_CALLS)
        return FAIL(ERANGE, "%s can log at most %dM calls, and not \"%s\"", what,
                    MOST_LOGGED_CALLS / 1000000, text);
    *limit = (uint32_t)amount;
    return 0;
}
