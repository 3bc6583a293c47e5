/* Whether this is a moment at which measuring the peak disturbs nothing. */
#pragma once

#include "regions/snapshot.h"

/* The enum th_measurer to measure as, or -EBUSY with the cause and the remedy. */
int th_choose_measurer(const struct th_snapshot *snapshot);
