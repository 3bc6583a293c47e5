#include "diff/gates.h"

#include "base/error.h"
#include "base/shortage.h"
#include "base/text.h"

#include <string.h>

enum { MOST_LIMIT_DECIMALS = 9 };

/* ---- Limits ----
 * The arithmetic loses no digit of a 64-bit count. */

/* digits * 2^exponent */
struct product {
    __uint128_t digits;
    int exponent;
};

/* With a factor below 2^61, the digits stay below 2^125. */
static struct product times(struct th_number number, uint64_t factor) {
    struct product product;
    uint64_t digits = (uint64_t)ldexpl(frexpl(th_exact_of(number), &product.exponent), 64);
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

bool th_is_over(struct th_number old, struct th_number new, struct th_limit limit) {
    uint64_t whole = hundred_percent(limit);
    struct product allowed = times(old, whole + limit.digits), found = times(new, whole);
    lower_exponent(&allowed, found.exponent);
    lower_exponent(&found, allowed.exponent);
    return found.digits > allowed.digits;
}

bool th_gate_is_over(const struct th_gate *gate, struct th_number old, struct th_number new) {
    return th_is_over(old, new, gate->limit) &&
           th_exact_of(new) - th_exact_of(old) > (long double)gate->floor;
}

double th_limit_percent(struct th_limit limit) {
    return 100 * (double)limit.digits / (double)hundred_percent(limit);
}

/* ---- Reading gates ---- */

#define BLANKS " \t\r\n"
#define EXAMPLE "as in instructions=1% or wall-time@solve=2.5%"

static const char *skip_blanks(const char *text) {
    return text + strspn(text, BLANKS);
}

/* Reads what may follow a limit, as in "floor 5000" or "floor 5e3". Returns its end, or NULL. */
static const char *read_floor(const char *text, uint64_t *floor) {
    *floor = 0;
    if (!th_starts_with(text, "floor"))
        return text;
    text = skip_blanks(text + strlen("floor"));
    text = skip_blanks(text + (*text == '='));
    char *end;
    long double amount = strtold(text, &end);
    if (*text < '0' || *text > '9' || !(amount < 0x1p64L))
        return NULL;
    *floor = (uint64_t)amount;
    return skip_blanks(end);
}

/* Reads a limit that runs up to a comma or the end. Returns that place, or NULL if it is no limit.
 * Sets *is_too_long if its digits do not fit. */
static const char *read_limit(const char *text, struct th_gate *gate, bool *is_too_long) {
    struct th_limit *limit = &gate->limit;
    text = skip_blanks(text);
    text += *text == '+';
    size_t whole = strspn(text, "0123456789");
    const char *fraction = text + whole + (text[whole] == '.');
    size_t decimals = strspn(fraction, "0123456789");
    const char *end = skip_blanks(fraction + decimals);
    end = read_floor(skip_blanks(end + (*end == '%')), &gate->floor);
    if (whole + decimals == 0 || !end || (*end && *end != ','))
        return NULL;
    while (decimals > 0 && fraction[decimals - 1] == '0')
        decimals--;
    *is_too_long = whole > 9 || decimals > MOST_LIMIT_DECIMALS;
    *limit = (struct th_limit){0, (unsigned)decimals};
    for (size_t i = 0; !*is_too_long && i < whole + decimals; i++)
        limit->digits =
            limit->digits * 10 + (uint64_t)((i < whole ? text[i] : fraction[i - whole]) - '0');
    return end;
}

/* An event ends at '=' or '@', but not within the slashes of PMU/TERMS/. */
static size_t event_length(const char *text) {
    size_t length = 0;
    for (bool in_terms = false; text[length]; length++) {
        in_terms ^= text[length] == '/';
        if (!in_terms && strchr("=@,", text[length]))
            break;
    }
    return length;
}

struct span {
    const char *start, *end;
};

/* Bytes that are not UTF-8 are spelled out, as they are in a saved result. */
static void put_trimmed(const void *subject, FILE *stream) {
    const struct span *span = subject;
    const char *at = skip_blanks(span->start), *end = span->end;
    while (end > at && strchr(BLANKS, end[-1]))
        end--;
    for (size_t length; at < end; at += length ?: 1) {
        if ((length = th_utf8_length(at)))
            fwrite(at, 1, length, stream);
        else
            fprintf(stream, "\\x%02x", (unsigned char)*at);
    }
}

static const char *keep_text(struct th_gates *gates, const char *start, const char *end) {
    return th_printed(&gates->arena, put_trimmed, &(struct span){start, end});
}

static int fail_form(const char *what, const char *text) {
    if (strcasestr(text, "floor"))
        return FAIL(EINVAL,
                    "a floor follows the limit, as a plain number in the event's unit, as in "
                    "'instructions=1%% floor 10000'; not \"%.80s\"",
                    text);
    if (*text >= '0' && *text <= '9')
        return FAIL(EINVAL, "%s has \"%.80s\" with no event; a limit's decimal mark is a point, %s",
                    what, text, EXAMPLE);
    return FAIL(EINVAL, "%s takes one event, '=' and a rise of 0%% or more, %s; not \"%.80s\"",
                what, EXAMPLE, text);
}

/* Adds the first gate of *list, and moves past it. A place may hold commas and '=', as the names of
 * C++ functions do, so it runs up to the first '=' that a limit follows. */
static int add_gate(struct th_gates *gates, const char *what, const char **list) {
    const char *text = *list, *event_end = text + event_length(text), *sign = event_end;
    struct th_gate gate = {0};
    bool is_too_long = false, has_place = *event_end == '@';
    *list = NULL;
    if (*sign == '=')
        *list = read_limit(sign + 1, &gate, &is_too_long);
    while (has_place && !*list && (sign = strchr(sign + 1, '=')))
        *list = read_limit(sign + 1, &gate, &is_too_long);
    if (!*list || event_end == text || (has_place && skip_blanks(event_end + 1) == sign))
        return fail_form(what, text);
    if (is_too_long)
        return FAIL(ERANGE, "the limit in \"%.80s\" has over 9 digits on one side of its point",
                    text);

    gate.event = keep_text(gates, text, event_end);
    gate.place = has_place ? keep_text(gates, event_end + 1, sign) : NULL;
    TH_APPEND(&gates->arena, gates->each, gate);
    return th_shortage_check();
}

int th_gates_add(struct th_gates *gates, const char *what, const char *list) {
    size_t before = gates->each.count;
    while (*(list += strspn(list, "," BLANKS))) {
        int status = add_gate(gates, what, &list);
        if (status < 0)
            return status;
    }
    return gates->each.count > before ? 0 : fail_form(what, "");
}

void th_gates_free(struct th_gates *gates) {
    th_arena_free(&gates->arena);
    *gates = (struct th_gates){0};
}
