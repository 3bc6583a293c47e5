/* What is to be sampled, and what is known of the run afterwards. */
#pragma once

#include "count/events/count.h"
#include "count/events/event.h"
#include "events.h"

#include <tallyho.h>

/* ---- Requests ----
 * What is to be sampled, and how. */

struct th_sampling_request {
    struct th_event event;
    uint64_t period; /* 0 for the sampler's own default */
    bool wants_stacks;
    bool wants_plain; /* instead of the most precise attribution */
    bool wants_both;
    bool needs_precise, needs_data_addresses; /* so hardware without them is of no use */
    tallyho_translate translate;
    const char *cache_model; /* as the user typed it, or NULL */
};

/* Whether the translator should sample it. Otherwise it is left to perf_event. */
bool th_sampling_needs_translator(const struct th_sampling_request *request);

/* ---- Facts ----
 * What is known of a run of samples, apart from where they fell. */

/* How near to the instruction that caused the event a sample's address is. */
enum th_attribution {
    ATTRIBUTION_PLAIN,   /* where the interrupt arrived, which may be well past it */
    ATTRIBUTION_PRECISE, /* the hardware recorded it */
    ATTRIBUTION_EXACT,   /* the translator, or a fault */
};

const char *th_attribution_name(enum th_attribution attribution);

struct th_profile_facts {
    char event[EVENT_NAME_SIZE];
    enum th_origin origin;
    enum th_unit unit;
    uint64_t period;
    struct tr_geometry geometry;     /* of the cache model, or zero */
    enum th_attribution attribution; /* of TRACK_BEST */
    char method[96];                 /* in words, as in "PEBS, precise_ip 2" */
    char note[400];                  /* what else to know, or "" */
    bool has_plain_track, has_stacks, has_data_addresses;
    uint64_t lost;       /* samples */
    uint64_t throttled;  /* times that the kernel held sampling back */
    uint64_t cut_stacks; /* samples whose outer frames are missing */
    double coverage; /* of a thread's own sampler: the share of its time that it had a counter */
};

/* Adds a sentence to the facts' note. */
PRINTF(2) void th_facts_note(struct th_profile_facts *facts, const char *format, ...);
