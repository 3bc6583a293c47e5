/* A result as JSON. It is all ASCII, so that no name can steer the terminal that shows the file. */
#pragma once

#include <jansson.h>

void th_json_print(json_t *result, FILE *stream);

/* The text, for the caller to free, in at most `limit` bytes. To fit, a profile gives up its
 * stacks, then its addresses and then its lines, with a warning in the text. */
int th_json_fit(json_t *result, size_t limit, char **text, size_t *length);
