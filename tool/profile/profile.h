/* Samples of one event, added up by stack and by data address. Its memory follows the number of
 * different ones. */
#pragma once

#include "sample/facts.h"
#include "symbols/modules.h"

enum { MAX_STACK_DEPTH = 256 };

/* Samples that were taken side by side: the best there are, and plain ones to compare with them. */
enum th_track { TRACK_BEST, TRACK_PLAIN, TRACKS };

struct th_stacks;

struct th_profile {
    struct th_profile_facts facts;
    struct th_modules *modules;
    struct th_stacks *code, *data;
};

int th_profile_open(struct th_profile *profile);

/* A zeroed one is fine. */
void th_profile_close(struct th_profile *profile);

/* `frames` starts with the instruction, and goes on with the last byte of each call that led there.
 * Samples for which there is no memory count as lost. */
void th_profile_add(struct th_profile *profile, enum th_track track, const struct th_place *frames,
                    size_t depth, uint64_t samples);

/* For the data addresses of TRACK_BEST. What is in no variable shares an entry for its mapping's
 * name. */
void th_profile_add_data(struct th_profile *profile, struct th_place data, uint64_t samples);
