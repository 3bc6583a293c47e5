/* A result as tables for people. */
#pragma once

#include "report/profile/view.h"
#include "report/sheet.h"

int th_tables_print(json_t *result, const struct th_profile_options *view, struct th_sheet *sheet);
