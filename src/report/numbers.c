#include "report/numbers.h"

#include "result/document.h"

#include <string.h>

static void group_digits(const char *plain, struct th_digits *number) {
    size_t whole = strspn(plain, "0123456789"), used = 0;
    for (size_t i = 0; plain[i] && used + 2 < sizeof number->digits; i++) {
        if (i > 0 && i < whole && (whole - i) % 3 == 0)
            number->digits[used++] = ',';
        number->digits[used++] = plain[i];
    }
    number->digits[used] = '\0';
}

/* About four significant digits. */
static void put_real(double value, struct th_digits *number) {
    char plain[32];
    if (value >= 1e21 || (value > 0 && value < 0.001))
        snprintf(plain, sizeof plain, "%.2e", value);
    else
        snprintf(plain, sizeof plain, "%.*f",
                 (value < 999.95) + (value < 99.995) + (value < 9.9995), value);
    group_digits(plain, number);
}

static void put_as_it_is(const json_t *value, struct th_digits *number) {
    char plain[32];
    snprintf(plain, sizeof plain, "%lld", json_integer_value(value));
    if (json_is_integer(value))
        group_digits(plain, number);
    else
        put_real(json_real_value(value), number);
}

/* `units` go up by `step`, and end with NULL. */
static void put_rescaled(const json_t *value, double step, const char *const *units,
                         struct th_digits *number) {
    double amount = json_number_value(value);
    size_t unit = 0;
    for (; amount >= step - 0.05 && units[unit + 1]; unit++)
        amount /= step;
    if (unit == 0)
        put_as_it_is(value, number);
    else
        put_real(amount, number);
    snprintf(number->unit, sizeof number->unit, "%s", units[unit]);
}

struct th_digits th_number_format(const json_t *value, const char *unit) {
    static const char *const times[] = {"ns", "us", "ms", "s", NULL};
    static const char *const sizes[] = {"B", "KiB", "MiB", "GiB", "TiB", "PiB", NULL};
    struct th_digits number = {"-", ""};
    if (!json_is_number(value))
        return number;
    /* The unit may come from a file, and must not be cut inside a character. */
    snprintf(number.unit, sizeof number.unit, "%s", strlen(unit) < sizeof number.unit ? unit : "?");
    if (strcmp(unit, "ns") == 0)
        put_rescaled(value, 1000, times, &number);
    else if (strcmp(unit, "bytes") == 0)
        put_rescaled(value, 1024, sizes, &number);
    else if (strcmp(unit, "%") == 0)
        snprintf(number.digits, sizeof number.digits, "%.1f", json_number_value(value));
    else
        put_as_it_is(value, &number);
    return number;
}

struct th_sheet_number th_sheet_number(const json_t *value, const char *unit) {
    struct th_digits number = th_number_format(value, unit);
    int width = strcmp(unit, "ns") == 0 ? 2 : strcmp(unit, "bytes") == 0 ? 3 : 0;
    struct th_sheet_number joined;
    if (*number.unit && strcmp(number.unit, "%") != 0)
        snprintf(joined.text, sizeof joined.text, "%s %-*s", number.digits, width, number.unit);
    else
        snprintf(joined.text, sizeof joined.text, "%s%s", number.digits, number.unit);
    return joined;
}

struct th_sheet_number th_sheet_whole(uint64_t number) {
    json_auto_t *value = th_json_number(number);
    return th_sheet_number(value, "");
}
