/* A result as tables for people. */
#pragma once

#include "results/sheet.h"

void th_tables_print(json_t *result, struct th_sheet *sheet);
