/* Reads memory from every allowed core at once, since they share the way to it. */
#pragma once

#include "machine/peak/allowance.h"
#include "machine/peak/rates.h"

/* Starts a thread for each core. Gives no rate if they cannot all run, or there is only one. */
void th_team_run(const struct th_allowance *allowance, struct th_rates *rates);
