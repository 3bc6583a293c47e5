/* A result's benchmarks, as tables. */
#pragma once

#include "report/sheet.h"

int th_benchmark_tables_print(const json_t *result, struct th_sheet *sheet);
