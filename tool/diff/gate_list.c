#include "diff/gate_list.h"

#include "base/error.h"
#include "base/text.h"
#include "result/document.h"

#include <stdlib.h>
#include <string.h>

#define BLANKS " \t\r\n"
#define EXAMPLE "as in instructions=1% or wall-time@solve=2.5%"

static const char *skip_blanks(const char *text) {
    return text + strspn(text, BLANKS);
}

/* Reads a limit that runs up to a comma or the end. Returns that place, or NULL if it is no limit.
 * Sets *is_too_long if its digits do not fit. */
static const char *read_limit(const char *text, struct th_limit *limit, bool *is_too_long) {
    text = skip_blanks(text);
    text += *text == '+';
    size_t whole = strspn(text, "0123456789");
    const char *fraction = text + whole + (text[whole] == '.');
    size_t decimals = strspn(fraction, "0123456789");
    const char *end = skip_blanks(fraction + decimals);
    end = skip_blanks(end + (*end == '%'));
    if (whole + decimals == 0 || (*end && *end != ','))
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

/* Bytes that are not UTF-8 are spelled out, as they are in a result. NULL without memory. */
static const char *keep_text(struct th_gates *gates, const char *start, const char *end) {
    char *copy = strndup(start, (size_t)(end - start));
    json_t *text = copy ? th_json_text(th_trim(copy)) : NULL;
    free(copy);
    gates->texts = gates->texts ?: json_array();
    return json_array_append_new(gates->texts, text) == 0 ? json_string_value(text) : NULL;
}

static int fail_form(const char *text) {
    if (*text >= '0' && *text <= '9')
        return FAIL(EINVAL,
                    "--fail-over has \"%.80s\" with no event; a limit's decimal mark is a "
                    "point, %s",
                    text, EXAMPLE);
    return FAIL(EINVAL,
                "--fail-over takes one event, '=' and a rise of 0%% or more, %s; not "
                "\"%.80s\"",
                EXAMPLE, text);
}

/* Adds the first gate of *list, and moves past it. A place may hold commas and '=', as the names of
 * C++ functions do, so it runs up to the first '=' that a limit follows. */
static int add_gate(struct th_gates *gates, const char **list) {
    const char *text = *list, *event_end = text + event_length(text), *sign = event_end;
    struct th_limit limit = {0};
    bool is_too_long = false, has_place = *event_end == '@';
    *list = NULL;
    if (*sign == '=')
        *list = read_limit(sign + 1, &limit, &is_too_long);
    while (has_place && !*list && (sign = strchr(sign + 1, '=')))
        *list = read_limit(sign + 1, &limit, &is_too_long);
    if (!*list || event_end == text || (has_place && skip_blanks(event_end + 1) == sign))
        return fail_form(text);
    if (is_too_long)
        return FAIL(ERANGE, "the limit in \"%.80s\" has over 9 digits on one side of its point",
                    text);

    struct th_gate *each = reallocarray(gates->each, gates->count + 1, sizeof *each);
    if (!each)
        return FAIL_MEMORY();
    gates->each = each;
    struct th_gate *gate = &each[gates->count++];
    *gate = (struct th_gate){keep_text(gates, text, event_end),
                             has_place ? keep_text(gates, event_end + 1, sign) : NULL, limit};
    return gate->event && (gate->place || !has_place) ? 0 : FAIL_MEMORY();
}

int th_gates_add(struct th_gates *gates, const char *list) {
    size_t before = gates->count;
    while (*(list += strspn(list, "," BLANKS))) {
        int status = add_gate(gates, &list);
        if (status < 0)
            return status;
    }
    return gates->count > before ? 0 : fail_form("");
}

void th_gates_free(struct th_gates *gates) {
    json_decref(gates->texts);
    free(gates->each);
    *gates = (struct th_gates){0};
}
