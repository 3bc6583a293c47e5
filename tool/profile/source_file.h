/* Reading the source files that debug information names. They may be anything, or not be there. */
#pragma once

#include "base/common.h"

#include <jansson.h>
#include <time.h>

struct th_source_file {
    const char *obstacle; /* why it has no lines, or NULL */
    time_t changed;
    char *bytes;
    uint32_t *starts; /* of each line */
    uint32_t line_count;
};

void th_source_file_open(struct th_source_file *file, const char *path);
void th_source_file_close(struct th_source_file *file);

/* A line, counted from 1, as UTF-8 with spaces for tabs. A very long one is cut. */
json_t *th_source_file_line(const struct th_source_file *file, uint32_t line);
