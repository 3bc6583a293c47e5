/* What a benchmark in a JVM shows besides its statistics: each run, and the JVM's own threads. */
#pragma once

#include "report/sheet.h"

/* Prints nothing for any other benchmark. */
void th_jvm_tables_print(const json_t *benchmark, struct th_sheet *sheet);
