/* A result's regions as tables for people: their times, and then their counts. */
#pragma once

#include "report/sheet.h"

void th_region_tables_print(json_t *result, struct th_sheet *sheet);
