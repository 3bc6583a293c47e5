/* Samples of one event, added up by stack and by data address. Its memory follows the number of
 * different ones. */
#pragma once

#include "events.h"
#include "events/count.h"
#include "symbols/modules.h"

enum { MAX_STACK_DEPTH = 256 };

/* How near to the instruction that caused the event a sample's address is. */
enum th_attribution {
    ATTRIBUTION_PLAIN,   /* where the interrupt arrived, which may be well past it */
    ATTRIBUTION_PRECISE, /* the hardware recorded it */
    ATTRIBUTION_EXACT,   /* the translator, or a fault */
};

/* Samples that were taken side by side: the best there are, and plain ones to compare with them. */
enum th_track { TRACK_BEST, TRACK_PLAIN, TRACKS };

/* What the sampler says of its samples. */
struct th_profile_facts {
    char event[EVENT_NAME_SIZE];
    enum th_origin origin;
    enum th_unit unit;
    uint64_t period;
    struct tr_geometry geometry;     /* of the cache model, or zero */
    enum th_attribution attribution; /* of TRACK_BEST */
    char method[96];                 /* in words, as in "PEBS, precise_ip 2" */
    char note[400];                  /* what else to know, or "" */
    bool has_plain_track, has_stacks;
    uint64_t lost;       /* samples */
    uint64_t throttled;  /* times that the kernel held sampling back */
    uint64_t cut_stacks; /* samples whose outer frames are missing */
};

/* Adds a sentence to the facts' note. */
PRINTF(2) void th_facts_note(struct th_profile_facts *facts, const char *format, ...);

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

/* For the data addresses of TRACK_BEST. All of a mapping that has no symbols shares one entry. */
void th_profile_add_data(struct th_profile *profile, struct th_place data, uint64_t samples);
