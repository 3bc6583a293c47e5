/* Numbers for strings, from 0 in the order that they were met. */
#pragma once

#include "base/rows.h"

#include <jansson.h>

/* Start it at zero. */
struct th_names {
    json_t *list, *indexes;
};

/* The string's number, or NO_ROW without memory. It may hold any bytes. */
uint32_t th_names_enter(struct th_names *names, const char *text);

const char *th_name(const struct th_names *names, uint32_t index);
void th_names_free(struct th_names *names);
