/* What follows from the counts of a joined result by arithmetic alone. */
#pragma once

#include "result/types.h"

/* Gives the whole run and each function its cause and its metrics, and each hot function with flops
 * its place under the roofline. That may measure the machine's peak. */
void th_why_add_verdicts(struct th_result *result);
