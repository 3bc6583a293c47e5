/* Samples beside the code that they are in: the cells that every table of a profile has, and a
 * function's source and assembly. */
#pragma once

#include "profile/columns.h"

/* A saved result holds this much source and assembly, besides that of the chosen function. */
enum { CODE_BUDGET_MIB = 1 };

/* As in "solver.c:12". It is empty for NULL, or a line without a file. */
struct th_cell th_line_cell(struct th_view *view, const struct th_profile_data *data,
                            const struct th_line_row *line);

/* "-" if it is not known. */
struct th_cell th_address_cell(struct th_view *view, uint64_t address, bool is_known);

/* By line it has only the source, by address only the assembly, and by caller or operation only the
 * function's own row. */
int th_view_annotation(struct th_view *view, struct th_columns *columns, uint32_t function,
                       const struct th_report_options *options);
