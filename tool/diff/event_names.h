/* One event under two names. A core's event counts user mode unless it is asked otherwise, so
 * perf's "cycles:u" is plain "cycles" here. The kernel's own events count both modes. */
#pragma once

#include "count/events/event.h"

#include <jansson.h>

/* The name with ":u" if it has no modifier, and without it if it has that one. */
void th_other_spelling(const char *name, char other[EVENT_NAME_SIZE]);

/* Whether the figure's event means the same with ":u" and without. */
bool th_counts_user_mode(const json_t *figure);

/* Where one subject has an event only with ":u" and the other only without, drops the ":u". It
 * replaces the subjects' members, and changes nothing in the results that they share them with. */
int th_spell_events_alike(json_t *old, json_t *new);
