/* The times of a benchmark in hyperfine's export formats, for the scripts and services that read
 * those. They have means and standard deviations, where our own results have medians. */
#pragma once

#include "bench/commands.h"

enum th_hyperfine_format { HYPERFINE_JSON, HYPERFINE_CSV, HYPERFINE_MARKDOWN, HYPERFINE_FORMATS };

enum th_time_unit { TIME_UNIT_AUTO = -1, TIME_UNIT_US, TIME_UNIT_MS, TIME_UNIT_S };

/* What the runs must count besides `wall-time`, for JSON and CSV. */
#define HYPERFINE_EVENTS "user-time,system-time"

/* Saves the benchmarks that have runs. Only Markdown follows `unit`. */
int th_hyperfine_save(const struct th_commands *commands, enum th_hyperfine_format format,
                      enum th_time_unit unit, const char *path);
