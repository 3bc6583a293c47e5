/* A result's profile as tables for people. */
#pragma once

#include "report/options.h"
#include "report/sheet.h"

/* Fails with -ENOENT if the function to annotate is unknown or ambiguous. */
int th_profile_tables_print(json_t *result, const struct th_report_options *view,
                            struct th_sheet *sheet);
