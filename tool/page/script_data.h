/* JSON that is safe inside a <script> element, and that JavaScript reads without loss. */
#pragma once

#include <jansson.h>

/* Strings and keys have their control characters spelled out, as in a table. An integer that a
 * double cannot hold becomes a string of its digits. */
int script_data_print(json_t *value, FILE *stream);
