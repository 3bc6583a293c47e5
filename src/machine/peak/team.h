/* Reads memory from every allowed core at once, since they share the way to it. */
#pragma once

#include "machine/peak/allowed_cores.h"
#include "machine/peak/rates.h"

/* Starts a thread for each core. Gives no rate if they cannot all run, or there is only one. */
void th_team_run(const struct th_allowed_cores *allowed, struct th_rates *rates);
