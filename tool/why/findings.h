/* Puts into words what most of a joined result's time went to. */
#pragma once

#include "result/types.h"

/* Adds to `why` its findings, from the largest down. The result must have its verdicts. */
int th_why_add_findings(struct th_result *result);
