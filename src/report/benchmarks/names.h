/* Benchmarks and their conditions in words. Each call gives a new string, or NULL. */
#pragma once

#include <jansson.h>

/* The plain names are those of result/benchmarks.h, which replaces this. */
#define th_benchmark_name th_tree_benchmark_name

/* Its label, function or command, and then any parameters, as in "./sort big.txt (threads=2)". */
json_t *th_benchmark_name(const json_t *benchmark);

/* Conditions or parameters, as in "cold, cpus=2 3". What is false or null is left out. */
json_t *th_settings_text(const json_t *settings);

/* One setting's value, with the items of a list apart by spaces. */
json_t *th_setting_text(const json_t *value);
