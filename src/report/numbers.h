/* Numbers for people to read. Call these in the C locale. */
#pragma once

#include <jansson.h>
#include <stdint.h>

struct th_digits {
    char digits[48];
    char unit[16];
};

/* A JSON number in the given unit, rescaled to suit: "1,234,567", "12.35" "ms", "3.2" "MiB".
 * Anything that is not a number gives "-". */
struct th_digits th_number_format(const json_t *value, const char *unit);

/* Digits and unit as one string, padded so that a column of them lines up. */
struct th_sheet_number {
    char text[80];
};
struct th_sheet_number th_sheet_number(const json_t *value, const char *unit);
struct th_sheet_number th_sheet_whole(uint64_t number);
