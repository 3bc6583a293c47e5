/* The parts of two exact profiles: functions, inlined functions, inclusive counts and lines. */
#pragma once

#include "diff/match.h"

static inline bool th_are_exact(const struct th_subject_pair *subjects) {
    const struct th_profile *old = th_profile_of(subjects->in[OLD]);
    const struct th_profile *new = th_profile_of(subjects->in[NEW]);
    return old && new && old->events.count > 0 && new->events.count > 0;
}

/* Adds to `pairs`, kind by kind, from the largest change down. Each pair has both sides, since what
 * did not run counted 0. Only the lines that changed are there. The parts are in `scratch`, and
 * their names, figures and events in `arena`. */
int th_match_exact_parts(struct th_arena *arena, struct th_arena *scratch,
                         const struct th_subject_pair *subjects, struct th_part_pairs *pairs,
                         struct th_texts *shared_events);
