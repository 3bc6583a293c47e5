/* A result's benchmarks and conditions, one number at a time, for CSV. */
#pragma once

#include <jansson.h>

struct th_benchmark_line {
    const char *section, *name, *event;
    const json_t *run; /* its number, or NULL */
    const json_t *value;
    const json_t *figure; /* with the unit, source and note; or NULL */
};

int th_benchmark_lines_each(const json_t *result,
                            void (*put)(const struct th_benchmark_line *line, void *context),
                            void *context);
