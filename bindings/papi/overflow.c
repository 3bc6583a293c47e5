#include "overflow.h"

#include "base/common.h"
#include "base/text.h"
#include "codes.h"
#include "library.h"

#include <errno.h>
#include <papi.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <ucontext.h>

/* ---- Histograms ----
 * The histograms of PAPI_profil and PAPI_sprofil. */

struct th_papi_buckets {
    int flags;
    uint64_t random;
    int count;
    PAPI_sprofil_t ranges[];
};

enum {
    SCALE_SHIFT = 17,
    HEAVIEST = 255,
    KNOWN_FLAGS = PAPI_PROFIL_RANDOM | PAPI_PROFIL_WEIGHTED | PAPI_PROFIL_COMPRESS |
                  PAPI_PROFIL_BUCKETS | PAPI_PROFIL_FORCE_SW | PAPI_PROFIL_DATA_EAR |
                  PAPI_PROFIL_INST_EAR,
};

static size_t bucket_bytes(int flags) {
    return flags & PAPI_PROFIL_BUCKET_64 ? 8 : flags & PAPI_PROFIL_BUCKET_32 ? 4 : 2;
}

static int check_range(const PAPI_sprofil_t *range, int flags) {
    if (!range->pr_base || (uintptr_t)range->pr_base % bucket_bytes(flags) != 0)
        return th_papi_fail_because(PAPI_EINVAL,
                                    "a profile needs a buffer, aligned for its buckets");
    if (range->pr_scale != 1 << SCALE_SHIFT && (range->pr_scale < 2 || range->pr_scale > 65536))
        return th_papi_fail_because(PAPI_EINVAL, "the scale is %u; give 2 to 65536, or 131072",
                                    range->pr_scale);
    return PAPI_OK;
}

/* Checks and copies the caller's ranges. The result is for free(). A failure is reported. */
static int buckets_open(struct th_papi_buckets **buckets, const PAPI_sprofil_t *ranges, int count,
                        int flags) {
    if (!ranges || count < 1)
        return th_papi_fail_because(PAPI_EINVAL, "a profile needs at least one range");
    if (flags & ~KNOWN_FLAGS || __builtin_popcount(flags & PAPI_PROFIL_BUCKETS) > 1)
        return th_papi_fail_because(PAPI_EINVAL, "give PAPI_PROFIL_ flags, with one bucket size");
    for (int i = 0; i < count; i++)
        if (check_range(&ranges[i], flags) != PAPI_OK)
            return PAPI_EINVAL;
    size_t bytes = (size_t)count * sizeof *ranges;
    if (!(*buckets = malloc(sizeof **buckets + bytes)))
        return th_papi_fail(PAPI_ENOMEM);
    **buckets = (struct th_papi_buckets){.flags = flags, .count = count};
    memcpy((*buckets)->ranges, ranges, bytes);
    return PAPI_OK;
}

/* In the range that starts nearest below the address, or NULL if that does not reach it. */
static void *find_bucket(const struct th_papi_buckets *buckets, uintptr_t address) {
    const PAPI_sprofil_t *best = NULL;
    for (const PAPI_sprofil_t *at = buckets->ranges; at < buckets->ranges + buckets->count; at++)
        if ((uintptr_t)at->pr_off <= address &&
            (!best || (uintptr_t)at->pr_off > (uintptr_t)best->pr_off))
            best = at;
    if (!best)
        return NULL;
    /* The range for everything else. By custom its size is given as 1, whatever a bucket's. */
    if (!best->pr_off && best->pr_scale == 2)
        return best->pr_size ? best->pr_base : NULL;
    size_t bytes = bucket_bytes(buckets->flags);
    unsigned __int128 index =
        (unsigned __int128)(address - (uintptr_t)best->pr_off) * best->pr_scale >> SCALE_SHIFT;
    return index < best->pr_size / bytes ? (char *)best->pr_base + (size_t)index * bytes : NULL;
}

/* SplitMix64. */
static uint64_t next_random(struct th_papi_buckets *buckets) {
    uint64_t mixed = buckets->random += UINT64_C(0x9e3779b97f4a7c15);
    mixed = (mixed ^ mixed >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
    mixed = (mixed ^ mixed >> 27) * UINT64_C(0x94d049bb133111eb);
    return mixed ^ mixed >> 31;
}

/* What a bucket that holds `value` is to hold. A full one stays full. */
static uint64_t raised(struct th_papi_buckets *buckets, uint64_t value, uint64_t full,
                       uint64_t samples, uint64_t weight) {
    for (; samples > 0 && value < full; samples--) {
        if (buckets->flags & PAPI_PROFIL_RANDOM && next_random(buckets) % 4 == 0)
            continue;
        if (buckets->flags & PAPI_PROFIL_COMPRESS && (next_random(buckets) & full) < value)
            continue;
        value += MIN(weight, full - value);
    }
    return value;
}

#define RAISE(type)                                                                                \
    for (type old = LOAD(*(type *)bucket); !__atomic_compare_exchange_n(                           \
             (type *)bucket, &old, (type)raised(buckets, old, (type)UINT64_MAX, samples, weight),  \
             true, __ATOMIC_RELAXED, __ATOMIC_RELAXED);)                                           \
    continue

/* Adds `samples` at one address. `excess` is how far the count had passed the threshold, as a share
 * of it. Async-signal-safe, and threads may share the caller's buffers. */
static void buckets_add(struct th_papi_buckets *buckets, uintptr_t address, uint64_t samples,
                        double excess) {
    void *bucket = find_bucket(buckets, address);
    if (!bucket)
        return;
    uint64_t weight = 1;
    if (buckets->flags & PAPI_PROFIL_WEIGHTED)
        weight = MAX((uint64_t)(MIN(excess, 1) * HEAVIEST), 1);
    if (buckets->flags & PAPI_PROFIL_BUCKET_64)
        RAISE(uint64_t);
    else if (buckets->flags & PAPI_PROFIL_BUCKET_32)
        RAISE(uint32_t);
    else
        RAISE(uint16_t);
}

/* ---- Watches ----
 * A watch samples one event of a set, for an overflow handler or a histogram. */

struct th_papi_watch {
    /* What is asked. */
    int place, threshold;
    bool is_by_timer, is_precise, is_by_data_address;
    PAPI_overflow_handler_t handler;
    struct th_papi_buckets *buckets; /* in place of a handler; the watch owns it */

    /* The watch's own. */
    int handle;
    tallyho_sampler *sampler;
    char event[PAPI_EVENT_NAME_SIZE]; /* that the sampler has */
    bool is_running;
    long long deadline; /* by timer: the count at which the next overflow is due */
};

/* The watch whose handler is being called. The handler may close it, which clears this. */
static _Thread_local struct th_papi_watch *calling;

/* One sample may stand for several overflows. */
static void call_handler(struct th_papi_watch *watch, uintptr_t address, uint64_t count,
                         void *context) {
    for (calling = watch; count > 0 && calling && watch->is_running; count--)
        watch->handler(watch->handle, (void *)address, (long long)(1ULL << watch->place), context);
    calling = NULL;
}

/* Handlers read their context without a check, so a sample that had to wait gets one too. */
COLD static void call_with_made_context(struct th_papi_watch *watch, uintptr_t address,
                                        uint64_t count) {
    ucontext_t context = {0};
    getcontext(&context);
#ifdef __x86_64__
    context.uc_mcontext.gregs[REG_RIP] = (greg_t)address;
#else
    context.uc_mcontext.pc = address;
#endif
    call_handler(watch, address, count, &context);
}

static void overflow(struct th_papi_watch *watch, const tallyho_sample *sample, uint64_t count,
                     double excess) {
    if (watch->buckets)
        buckets_add(watch->buckets,
                    watch->is_by_data_address ? sample->data_address : sample->address, count,
                    excess);
    else if (sample->context)
        call_handler(watch, sample->address, count, sample->context);
    else
        call_with_made_context(watch, sample->address, count);
}

static void on_sample(tallyho_sampler *sampler, const tallyho_sample *sample, void *watch) {
    (void)sampler;
    overflow(watch, sample, sample->count, 0);
}

/* However often the threshold was passed since the last tick, that is one overflow. */
static void on_tick(tallyho_sampler *sampler, const tallyho_sample *sample, void *user_data) {
    (void)sampler;
    struct th_papi_watch *watch = user_data;
    long long values[PAPI_SET_EVENTS];
    if (!watch->is_running || PAPI_read(watch->handle, values) != PAPI_OK)
        return;
    long long excess = values[watch->place] - watch->deadline;
    if (excess < 0)
        return;
    watch->deadline += (excess / watch->threshold + 1) * watch->threshold;
    overflow(watch, sample, 1, (double)excess / watch->threshold);
}

/* A sampler sees only its own thread, in user mode. The timer can watch any count. */
static int name_event(const struct th_papi_watch *watch, const struct th_papi_spec *spec,
                      char *name) {
    if (watch->is_by_timer) {
        snprintf(name, PAPI_EVENT_NAME_SIZE, "cpu-time");
        return PAPI_OK;
    }
    if (spec->attached || spec->inherits || spec->domain & PAPI_DOM_KERNEL)
        return th_papi_fail_because(PAPI_ENOSUPP, "only the calling thread's user-mode events can "
                                                  "be sampled; give the FORCE_SW flag");
    int status = th_papi_event_name(spec->codes[watch->place], spec->domain, name);
    return status == PAPI_OK ? PAPI_OK : th_papi_fail(status);
}

static int open_sampler(struct th_papi_watch *watch, const char *event) {
    tallyho_sampler_options options = {
        .size = sizeof options,
        .period = (uint64_t)(watch->is_by_timer ? th_papi_timer().ns : watch->threshold),
        .signal_number = watch->is_by_timer ? th_papi_timer().itimer_sig : 0,
        .callback = watch->is_by_timer ? on_tick : on_sample,
        .user_data = watch,
        .by_data_address = watch->is_by_data_address,
        .attribution = watch->is_precise ? TALLYHO_ATTRIBUTION_PRECISE : TALLYHO_ATTRIBUTION_BEST,
        .start_stopped = true,
    };
    tallyho_sampler *sampler;
    int status = tallyho_sampler_open(&sampler, event, &options);
    if (status == -EBUSY) { /* the program handles that signal itself */
        options.signal_number = SIGWINCH;
        status = tallyho_sampler_open(&sampler, event, &options);
    }
    if (status == -EOPNOTSUPP)
        return th_papi_fail_because(PAPI_ENOSUPP, "%s", tallyho_error());
    if (status < 0)
        return th_papi_status(status);
    tallyho_sampler_close(watch->sampler);
    watch->sampler = sampler;
    snprintf(watch->event, sizeof watch->event, "%s", event);
    return PAPI_OK;
}

/* The set's counters put the thread as it will be while they run, translated or not. That decides
 * where samples come from, and only a translated thread sees the true handlers of other such. */
static int open_as_if_running(struct th_papi_watch *watch, const struct th_papi_spec *spec,
                              const char *event) {
    tallyho_counters *counters = NULL;
    int status = th_papi_open(spec, &counters) ?: open_sampler(watch, event);
    tallyho_counters_close(counters);
    return status;
}

static void watch_close(struct th_papi_watch *watch);

/* Failures are reported. Opening takes over `asked->buckets`, even if it fails.
 * The sampler is opened now, so that a refusal comes at once and a handler can restart its set. */
static int watch_open(struct th_papi_watch **watch, const struct th_papi_set *set,
                      const struct th_papi_watch *asked) {
    struct th_papi_watch *opened = malloc(sizeof *opened);
    if (!opened) {
        free(asked->buckets);
        return th_papi_fail(PAPI_ENOMEM);
    }
    *opened = *asked;
    opened->handle = set->handle;
    char event[PAPI_EVENT_NAME_SIZE];
    int status =
        name_event(opened, &set->spec, event) ?: open_as_if_running(opened, &set->spec, event);
    if (status == PAPI_OK)
        *watch = opened;
    else
        watch_close(opened);
    return status;
}

/* Since the sampler was opened, the set may have been changed, or gone to another thread. */
static int watch_start(struct th_papi_watch *watch, const struct th_papi_set *set) {
    char event[PAPI_EVENT_NAME_SIZE];
    int status = name_event(watch, &set->spec, event);
    if (status != PAPI_OK)
        return status;
    watch->deadline = watch->threshold;
    watch->is_running = true;
    if (strcmp(event, watch->event) == 0 && tallyho_sampler_start(watch->sampler) == 0)
        return PAPI_OK;
    return open_sampler(watch, event) ?: th_papi_status(tallyho_sampler_start(watch->sampler));
}

/* PAPI has no call that could say so. A stray one, at a stop, is not worth a message. */
static void tell_of_losses(const struct th_papi_watch *watch) {
    static bool has_told;
    tallyho_sampler_info info = {.size = sizeof info};
    if (calling || watch->is_by_timer || tallyho_sampler_describe(watch->sampler, &info) < 0)
        return;
    bool has_lost = info.lost > 1 + info.samples / 100;
    if ((has_lost || info.throttled) && !__atomic_exchange_n(&has_told, true, __ATOMIC_RELAXED))
        th_complain("overflows of %s were lost, because %s; raise the threshold", info.name,
                    has_lost ? "their signal was blocked or late" : "the kernel throttled them");
}

/* Hands over all samples that are waiting. */
static void watch_stop(struct th_papi_watch *watch) {
    if (watch->is_by_timer) /* a late tick has no count to look at */
        watch->is_running = false;
    tallyho_sampler_stop(watch->sampler);
    watch->is_running = false;
    tell_of_losses(watch);
}

/* NULL is fine. */
static void watch_close(struct th_papi_watch *watch) {
    if (!watch)
        return;
    STORE(watch->is_running, false);
    tallyho_sampler_close(watch->sampler);
    if (calling == watch)
        calling = NULL;
    free(watch->buckets);
    free(watch);
}

/* ---- The public calls ---- */

struct th_papi_overflows {
    struct th_papi_watch *watches[PAPI_SET_EVENTS]; /* by the event's place, or NULL */
};

static struct th_papi_watch *watch_at(const struct th_papi_set *set, int place) {
    return set->overflows ? set->overflows->watches[place] : NULL;
}

int th_papi_overflow_start(struct th_papi_set *set) {
    for (int i = 0; i < set->spec.count; i++) {
        int status = watch_at(set, i) ? watch_start(watch_at(set, i), set) : PAPI_OK;
        if (status != PAPI_OK) {
            th_papi_overflow_stop(set);
            return status;
        }
    }
    return PAPI_OK;
}

void th_papi_overflow_stop(struct th_papi_set *set) {
    for (int i = 0; i < set->spec.count; i++)
        if (watch_at(set, i))
            watch_stop(watch_at(set, i));
}

/* A sampler keeps its own distance to the next sample. The timer goes by the set's counts. */
void th_papi_overflow_reset(struct th_papi_set *set) {
    for (int i = 0; set->overflows && i < set->spec.count; i++)
        if (watch_at(set, i))
            watch_at(set, i)->deadline = watch_at(set, i)->threshold;
}

static void replace(struct th_papi_set *set, int place, struct th_papi_watch *watch) {
    watch_close(set->overflows->watches[place]);
    set->overflows->watches[place] = watch;
}

void th_papi_overflow_remove(struct th_papi_set *set, int place) {
    if (!set->overflows)
        return;
    replace(set, place, NULL);
    struct th_papi_watch **watches = set->overflows->watches;
    for (int i = place; i + 1 < PAPI_SET_EVENTS; i++) {
        if ((watches[i] = watches[i + 1]))
            watches[i]->place = i;
        watches[i + 1] = NULL;
    }
}

void th_papi_overflow_cleanup(struct th_papi_set *set) {
    for (int i = 0; set->overflows && i < PAPI_SET_EVENTS; i++)
        replace(set, i, NULL);
    free(set->overflows);
    set->overflows = NULL;
}

int th_papi_overflow_state(const struct th_papi_set *set) {
    int state = 0;
    for (int i = 0; i < set->spec.count; i++)
        if (watch_at(set, i))
            state |= PAPI_OVERFLOWING | (watch_at(set, i)->buckets ? PAPI_PROFILING : 0);
    return state;
}

/* Fills in the event's place, and checks that `asked` can be had there. */
static int check(const struct th_papi_set *set, int code, struct th_papi_watch *asked) {
    if (!set)
        return th_papi_fail(PAPI_ENOEVST);
    if (set->is_running)
        return th_papi_fail(PAPI_EISRUN);
    if ((asked->place = th_papi_set_place(set, code)) < 0)
        return th_papi_fail_because(PAPI_ENOEVNT, "add the event to the set first");
    if (asked->threshold < 0)
        return th_papi_fail_because(PAPI_EINVAL, "the threshold is negative");
    for (int i = 0; i < set->spec.count && asked->threshold > 0; i++)
        if (i != asked->place && watch_at(set, i) &&
            watch_at(set, i)->is_by_timer != asked->is_by_timer)
            return th_papi_fail_because(PAPI_ECNFLCT, "give FORCE_SW for all of a set or for none");
    return PAPI_OK;
}

static int turn_off(struct th_papi_set *set, int place) {
    if (!watch_at(set, place))
        return th_papi_fail_because(PAPI_EINVAL, "the event has no threshold to turn off");
    replace(set, place, NULL);
    return PAPI_OK;
}

/* After a failure, what the event had before stays. */
static int turn_on(struct th_papi_set *set, const struct th_papi_watch *asked) {
    struct th_papi_watch *watch;
    int status = watch_open(&watch, set, asked);
    if (status != PAPI_OK)
        return status;
    if (!set->overflows && !(set->overflows = calloc(1, sizeof *set->overflows))) {
        watch_close(watch);
        return th_papi_fail(PAPI_ENOMEM);
    }
    replace(set, asked->place, watch);
    return PAPI_OK;
}

int PAPI_overflow(int set, int code, int threshold, int flags, PAPI_overflow_handler_t handler) {
    struct th_papi_set *found = th_papi_set_find(set);
    struct th_papi_watch asked = {
        .threshold = threshold, .is_by_timer = flags & PAPI_OVERFLOW_FORCE_SW, .handler = handler};
    int status = check(found, code, &asked);
    if (status != PAPI_OK || threshold == 0)
        return status ?: turn_off(found, asked.place);
    if (!handler)
        return th_papi_fail_because(PAPI_EINVAL, "the handler is NULL");
    return turn_on(found, &asked);
}

int PAPI_sprofil(PAPI_sprofil_t *ranges, int count, int set, int code, int threshold, int flags) {
    struct th_papi_set *found = th_papi_set_find(set);
    struct th_papi_watch asked = {
        .threshold = threshold,
        .is_by_timer = flags & PAPI_PROFIL_FORCE_SW,
        .is_precise = flags & (PAPI_PROFIL_INST_EAR | PAPI_PROFIL_DATA_EAR),
        .is_by_data_address = flags & PAPI_PROFIL_DATA_EAR,
    };
    int status = check(found, code, &asked);
    if (status != PAPI_OK || threshold == 0)
        return status ?: turn_off(found, asked.place);
    if (asked.is_precise &&
        (asked.is_by_timer || (flags & PAPI_PROFIL_INST_EAR && flags & PAPI_PROFIL_DATA_EAR)))
        return th_papi_fail_because(PAPI_EINVAL, "give one of INST_EAR, DATA_EAR and FORCE_SW");
    return buckets_open(&asked.buckets, ranges, count, flags) ?: turn_on(found, &asked);
}

int PAPI_profil(void *buckets, unsigned bytes, vptr_t start, unsigned scale, int set, int code,
                int threshold, int flags) {
    PAPI_sprofil_t range = {buckets, bytes, start, scale};
    return PAPI_sprofil(&range, 1, set, code, threshold, flags);
}

/* Bit N of a vector is the event at place N. */
int PAPI_get_overflow_event_index(int set, long long vector, int *places, int *count) {
    if (vector == 0 || !places || !count || *count < 1)
        return th_papi_fail(PAPI_EINVAL);
    const struct th_papi_set *found = th_papi_set_find(set);
    if (!found || found->spec.count == 0)
        return th_papi_fail(found ? PAPI_EINVAL : PAPI_ENOEVST);
    int given = 0;
    for (int i = 0; i < found->spec.count && given < *count; i++)
        if ((unsigned long long)vector >> i & 1)
            places[given++] = i;
    *count = given;
    return PAPI_OK;
}
