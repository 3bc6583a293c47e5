/* The table of each routine's calls by problem size. */
#pragma once

#include "report/sheet.h"

void th_size_tables_print(const json_t *result, struct th_sheet *sheet);
