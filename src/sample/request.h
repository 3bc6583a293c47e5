/* What is to be sampled, what is known of the run afterwards, and the back ends that sample. */
#pragma once

#include "base/text.h"
#include "count/events/count.h"
#include "count/events/event.h"
#include "events.h"

#include <signal.h>
#include <tallyho.h>

/* ---- Requests ----
 * What is to be sampled, and how. */

struct th_sampling_request {
    struct th_event event;
    uint64_t period; /* 0 for the sampler's own default */
    bool wants_stacks;
    bool wants_plain; /* instead of the most precise attribution */
    bool wants_both;
    bool shows_interpreter; /* its C functions, and not the Python ones that they run */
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

static inline const char *th_attribution_name(enum th_attribution attribution) {
    static const char *const names[] = {[ATTRIBUTION_PLAIN] = "plain",
                                        [ATTRIBUTION_PRECISE] = "precise",
                                        [ATTRIBUTION_EXACT] = "exact"};
    return names[attribution];
}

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
#define FACTS_NOTE(facts, ...) th_note_add((facts)->note, sizeof(facts)->note, __VA_ARGS__)

/* ---- Back ends ----
 * The interface of what samples the calling thread, and tells it by a signal. */

struct th_overflow_sample {
    uint64_t address;
    uint64_t data_address; /* or 0 */
    uint64_t count;        /* so many samples fell here in a row */
};

/* The start of a type's own state. */
struct th_overflow {
    const struct th_overflow_type *type;
};

/* All but `open` and `close` are async-signal-safe. All are for the thread that opened it, except
 * that any may close it. */
struct th_overflow_type {
    /* It starts off disabled. Fails with the cause and the remedy. */
    int (*open)(const struct th_sampling_request *request, int signal_number,
                struct th_profile_facts *facts, struct th_overflow **overflow);

    /* Once it is disabled, all its samples are ready for `next`. */
    int (*enable)(struct th_overflow *overflow, bool enabled);

    /* Takes the oldest sample, and keeps `lost` and `throttled` in the facts up to date. False when
     * there is none. */
    bool (*next)(struct th_overflow *overflow, struct th_overflow_sample *sample);

    /* Brings `coverage` in the facts up to date, which takes system calls. May be NULL. */
    void (*find_coverage)(struct th_overflow *overflow);

    /* Frees it too. With `is_inherited` this is a forked child, and the parent's goes on. */
    void (*close)(struct th_overflow *overflow, bool is_inherited);
};

extern const struct th_overflow_type th_perf_overflow, th_translated_overflow;
