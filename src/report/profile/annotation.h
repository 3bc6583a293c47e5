/* A function's source and assembly, with the samples of each line and instruction. */
#pragma once

#include "report/options.h"
#include "report/sheet.h"
#include "result/profile/data.h"

/* A saved result holds this much source and assembly, besides that of the chosen function. */
enum { CODE_BUDGET_MIB = 1 };

/* A view by line has only the source, and one by address only the assembly. */
int th_annotation_print(const struct th_profile_data *data, uint32_t function,
                        const struct th_report_options *view, struct th_sheet *sheet);
