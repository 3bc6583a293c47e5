/* Numbers for strings, from 0 in the order that they were met. */
#pragma once

#include "base/rows.h"

#include <jansson.h>

/* Start it at zero. */
struct th_strings {
    json_t *list, *indexes;
};

/* The string's number, or NO_ROW without memory. It may hold any bytes. */
uint32_t th_strings_enter(struct th_strings *strings, const char *text);

const char *th_string_at(const struct th_strings *strings, uint32_t index);
void th_strings_free(struct th_strings *strings);
