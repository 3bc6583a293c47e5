/* A result's job and spreads, as lines for CSV. */
#pragma once

#include <jansson.h>

struct th_rank_line {
    const char *section, *name, *event;
    const json_t *rank, *value;
    const json_t *figure; /* which has its unit and source, or NULL */
};

void th_rank_lines_each(const json_t *result, void (*visit)(const struct th_rank_line *, void *),
                        void *context);
