/* Trying each portable event on work of known count, for `tallyho doctor`. */
#pragma once

#include "report/view.h"

struct problem {
    const char *cause; /* and after a semicolon, the remedy */
    const char *what;  /* the checks and events that it affects */
};

struct examination {
    struct th_view view;
    struct th_table *table; /* that is being filled */
    struct LIST_OF(struct problem) problems;
};

void doctor_note_problem(struct examination *examination, const char *what, const char *cause);

/* Adds a table of the trials. Returns false if a count was wrong. */
bool doctor_try_events(struct examination *examination);
