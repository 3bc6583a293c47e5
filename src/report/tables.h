/* A result as tables for people. */
#pragma once

#include "results/profile/view.h"
#include "results/sheet.h"

int th_tables_print(json_t *result, const struct th_profile_view *view, struct th_sheet *sheet);
