#include "watch.h"

#include "base/text.h"
#include "codes.h"
#include "errors.h"
#include "library.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <ucontext.h>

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
        th_papi_buckets_add(watch->buckets,
                            watch->is_by_data_address ? sample->data_address : sample->address,
                            count, excess);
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

/* The sampler is opened now, so that a refusal comes at once and a handler can restart its set. */
int th_papi_watch_open(struct th_papi_watch **watch, const struct th_papi_set *set,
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
        th_papi_watch_close(opened);
    return status;
}

/* Since the sampler was opened, the set may have been changed, or gone to another thread. */
int th_papi_watch_start(struct th_papi_watch *watch, const struct th_papi_set *set) {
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

void th_papi_watch_stop(struct th_papi_watch *watch) {
    if (watch->is_by_timer) /* a late tick has no count to look at */
        watch->is_running = false;
    tallyho_sampler_stop(watch->sampler);
    watch->is_running = false;
    tell_of_losses(watch);
}

void th_papi_watch_close(struct th_papi_watch *watch) {
    if (!watch)
        return;
    STORE(watch->is_running, false);
    tallyho_sampler_close(watch->sampler);
    if (calling == watch)
        calling = NULL;
    free(watch->buckets);
    free(watch);
}
