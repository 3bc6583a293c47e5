/* Samples beside the code that they are in: the cells that every table of a profile has, and a
 * function's source and assembly. */
#pragma once

#include "profile/data.h"
#include "report/options.h"
#include "report/view.h"

/* A saved result holds this much source and assembly, besides that of the chosen function. */
enum { CODE_BUDGET_MIB = 1 };

/* The columns of samples, for people. Shares are of `total`, and cells without samples are blank.
 */
void th_put_samples(struct th_table *table, struct th_tracks samples, struct th_tracks total);

/* As in "solver.c:12". It is empty for NULL, or a line without a file. */
struct th_cell th_line_cell(struct th_view *view, const struct th_profile_data *data,
                            const struct th_line_row *line);

/* "-" if it is not known. */
struct th_cell th_address_cell(struct th_view *view, uint64_t address, bool is_known);

/* By line it has only the source, and by address only the assembly. */
int th_view_annotation(struct th_view *view, const struct th_profile_data *data, uint32_t function,
                       const struct th_report_options *options);
