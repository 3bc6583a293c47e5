/* What a check or an accept found, for people. It needs the C locale. */
#pragma once

#include "baseline/file.h"

/* Of one command. */
struct th_baseline_verdict {
    const struct th_baseline_command *command;
    enum th_outcome outcome;
    const char *failure;   /* why it was not measured, or NULL */
    struct th_summary now; /* the whole one, unless there is a failure */
    struct th_diff diff;   /* zeroed if it had no figures to be compared with */
};
struct th_baseline_verdicts LIST_OF(struct th_baseline_verdict);

struct th_baseline_style {
    bool is_accepted;
    bool ends_with_totals; /* for a terminal, which is read from the bottom */
    const char *accept;    /* the command that accepts figures into this file */
};

/* Fails as th_view_check() does. */
int th_view_baseline(struct th_view *view, const struct th_baseline *baseline,
                     struct th_baseline_verdicts verdicts, struct th_baseline_style style);

/* Says on stderr which commands did not pass, and why. */
void th_baseline_complain(struct th_baseline_verdicts verdicts);
