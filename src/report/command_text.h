/* A command's words as one line. */
#pragma once

#include <jansson.h>

/* Quoted as a shell would need them, so that the line can be pasted. `words` may be NULL. */
void th_put_command(const json_t *words, FILE *stream);
