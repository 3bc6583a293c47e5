#include "high/rates.h"

#include "library.h"
#include "machine/clock.h"
#include "markers.h"

#include <papi.h>
#include <pthread.h>
#include <string.h>

/* ---- A thread's set ---- */

static _Thread_local struct th_papi_own_set this_threads_set;
static _Thread_local unsigned generation; /* of the library, when the set was made */
static pthread_key_t end_key;

static unsigned long thread_id(void) {
    return (unsigned long)pthread_self();
}

int th_papi_own_init(void) {
    int status = PAPI_is_initialized() ? PAPI_OK : PAPI_library_init(PAPI_VER_CURRENT);
    if (status < 0)
        return status;
    return PAPI_is_initialized() & PAPI_THREAD_LEVEL_INITED ? PAPI_OK : PAPI_thread_init(thread_id);
}

struct th_papi_own_set th_papi_own_set(void) {
    if (UNLIKELY(generation != th_papi_generation()))
        this_threads_set.user = USER_NONE;
    return this_threads_set;
}

static void destroy(int handle) {
    PAPI_cleanup_eventset(handle);
    PAPI_destroy_eventset(&handle);
}

int th_papi_own_stop(long long *values) {
    if (th_papi_own_set().user == USER_NONE)
        return PAPI_ENOTRUN;
    this_threads_set.user = USER_NONE;
    int status = PAPI_stop(this_threads_set.handle, values);
    destroy(this_threads_set.handle);
    return status;
}

static void at_thread_end(void *unused) {
    (void)unused;
    th_papi_own_stop(NULL);
}

static void watch_threads(void) {
    pthread_key_create(&end_key, at_thread_end);
}

int th_papi_multiplex(int handle) {
    return PAPI_multiplex_init()
               ?: PAPI_assign_eventset_component(handle, 0) ?: PAPI_set_multiplex(handle);
}

static int fill(int handle, const int *events, int count, bool is_multiplexed) {
    int status = is_multiplexed ? th_papi_multiplex(handle) : PAPI_OK;
    for (int i = 0; i < count && status == PAPI_OK; i++)
        status = PAPI_add_event(handle, events[i]);
    return status;
}

int th_papi_own_start(enum th_papi_user user, const int *events, int count, bool is_multiplexed) {
    static pthread_once_t watching = PTHREAD_ONCE_INIT;
    pthread_once(&watching, watch_threads);
    pthread_setspecific(end_key, &this_threads_set);

    int handle = PAPI_NULL;
    int status = th_papi_own_init() ?: PAPI_create_eventset(&handle);
    if (status != PAPI_OK)
        return status;
    if ((status = fill(handle, events, count, is_multiplexed)) == PAPI_OK) {
        th_papi_own_stop(NULL);
        status = PAPI_start(handle);
    }
    if (status != PAPI_OK) {
        destroy(handle);
        return status;
    }
    this_threads_set = (struct th_papi_own_set){user, handle};
    generation = th_papi_generation();
    return PAPI_OK;
}

/* ---- The public calls ----
 * The rate calls, and the simplified calls that PAPI 6 removed. */

enum { MOST_EVENTS = 3 };

struct reading {
    long long real_ns, process_ns, counts[MOST_EVENTS];
};

/* What a rate call works from. All are zero at the first call. */
struct lap {
    struct reading since_first, since_last;
};

static _Thread_local struct {
    int code;
    bool has_cycles; /* second, beside a translated event whose rate is wanted */
    struct reading first, last;
} rate;

static int take(struct reading *reading) {
    *reading = (struct reading){0};
    int status = PAPI_read(th_papi_own_set().handle, reading->counts);
    reading->real_ns = PAPI_get_real_nsec();
    reading->process_ns = rate.has_cycles
                              ? (long long)((double)reading->counts[1] / th_clock_core_ghz())
                              : PAPI_get_virt_nsec();
    return status;
}

static struct reading less(struct reading later, const struct reading *earlier) {
    later.real_ns -= earlier->real_ns;
    later.process_ns -= earlier->process_ns;
    for (int i = 0; i < MOST_EVENTS; i++)
        later.counts[i] -= earlier->counts[i];
    return later;
}

/* The timers include the cost of translation, and cycles do not. */
static int start(enum th_papi_user user, const int *events, int count) {
    int status = th_papi_own_start(user, events, count, false);
    rate.has_cycles = status == PAPI_OK && count == 1 && tr_own_context() &&
                      th_papi_own_start(user, (int[]){*events, PAPI_TOT_CYC}, 2, false) == PAPI_OK;
    return status;
}

/* Starts counting, or says what has been counted. Another kind of rate starts afresh. */
static int take_lap(enum th_papi_user user, const int *events, int count, struct lap *lap) {
    enum th_papi_user current = th_papi_own_set().user;
    if (current == USER_COUNTERS)
        return PAPI_EINVAL;
    bool is_first = current != user || rate.code != events[0];
    struct reading now;
    int status = (is_first ? start(user, events, count) : PAPI_OK) ?: take(&now);
    if (status != PAPI_OK)
        return status;
    if (is_first)
        rate.first = rate.last = now;
    *lap = (struct lap){less(now, &rate.first), less(now, &rate.last)};
    rate.code = events[0];
    rate.last = now;
    return PAPI_OK;
}

static float ratio(long long amount, double base) {
    return base > 0 ? (float)((double)amount / base) : 0;
}

static void give_times(const struct reading *reading, float *real_time, float *cpu_time) {
    *real_time = ratio(reading->real_ns, NS_PER_SECOND);
    *cpu_time = ratio(reading->process_ns, NS_PER_SECOND);
}

/* The removed calls give totals since the first call. The rate is always since the last. */
static int millions_a_second(enum th_papi_user user, int code, bool wants_totals, float *real_time,
                             float *cpu_time, long long *count, float *millions) {
    if (!real_time || !cpu_time || !count || !millions)
        return PAPI_EINVAL;
    struct lap lap;
    int status = take_lap(user, &code, 1, &lap);
    if (status != PAPI_OK)
        return status;
    const struct reading *shown = wants_totals ? &lap.since_first : &lap.since_last;
    give_times(shown, real_time, cpu_time);
    *count = shown->counts[0];
    *millions = ratio(lap.since_last.counts[0], (double)lap.since_last.process_ns / NS_PER_US);
    return PAPI_OK;
}

int PAPI_flips_rate(int code, float *real_time, float *cpu_time, long long *instructions,
                    float *mflips) {
    if (code != PAPI_FP_INS && code != PAPI_VEC_SP && code != PAPI_VEC_DP)
        return PAPI_ENOEVNT;
    return millions_a_second(USER_FLIPS, code, false, real_time, cpu_time, instructions, mflips);
}

int PAPI_flops_rate(int code, float *real_time, float *cpu_time, long long *operations,
                    float *mflops) {
    if (code != PAPI_FP_OPS && code != PAPI_SP_OPS && code != PAPI_DP_OPS)
        return PAPI_ENOEVNT;
    return millions_a_second(USER_FLOPS, code, false, real_time, cpu_time, operations, mflops);
}

int PAPI_flips(float *real_time, float *cpu_time, long long *instructions, float *mflips) {
    return millions_a_second(USER_FLIPS, PAPI_FP_INS, true, real_time, cpu_time, instructions,
                             mflips);
}

int PAPI_flops(float *real_time, float *cpu_time, long long *operations, float *mflops) {
    return millions_a_second(USER_FLOPS, PAPI_FP_OPS, true, real_time, cpu_time, operations,
                             mflops);
}

int PAPI_ipc(float *real_time, float *cpu_time, long long *instructions, float *ipc) {
    if (!real_time || !cpu_time || !instructions || !ipc)
        return PAPI_EINVAL;
    struct lap lap;
    int status = take_lap(USER_IPC, (const int[]){PAPI_TOT_INS, PAPI_TOT_CYC}, 2, &lap);
    if (status != PAPI_OK)
        return status;
    give_times(&lap.since_last, real_time, cpu_time);
    *instructions = lap.since_last.counts[0];
    *ipc = ratio(*instructions, (double)lap.since_last.counts[1]);
    return PAPI_OK;
}

/* A set holds an event once, and the caller's may be one of the two kinds of cycles. */
static int place_of(int code, int *events, int *count) {
    for (int i = 0; i < *count; i++)
        if (events[i] == code)
            return i;
    events[*count] = code;
    return (*count)++;
}

int PAPI_epc(int code, float *real_time, float *cpu_time, long long *reference_cycles,
             long long *core_cycles, long long *events, float *epc) {
    if (!real_time || !cpu_time || !reference_cycles || !core_cycles || !events || !epc)
        return PAPI_EINVAL;
    static _Thread_local bool has_reference;
    if (th_papi_own_set().user != USER_EPC)
        has_reference = th_papi_own_init() == PAPI_OK && PAPI_query_event(PAPI_REF_CYC) == PAPI_OK;
    int codes[MOST_EVENTS] = {code ?: PAPI_TOT_INS}, count = 1;
    int core_at = place_of(PAPI_TOT_CYC, codes, &count);
    int reference_at = has_reference ? place_of(PAPI_REF_CYC, codes, &count) : -1;
    struct lap lap;
    int status = take_lap(USER_EPC, codes, count, &lap);
    if (status != PAPI_OK)
        return status;
    give_times(&lap.since_last, real_time, cpu_time);
    *events = lap.since_last.counts[0];
    *core_cycles = lap.since_last.counts[core_at];
    *reference_cycles = has_reference ? lap.since_last.counts[reference_at] : 0;
    *epc = ratio(*events, (double)*core_cycles);
    return PAPI_OK;
}

static bool is_rate(enum th_papi_user user) {
    return user >= USER_FLIPS;
}

int PAPI_rate_stop(void) {
    return is_rate(th_papi_own_set().user) ? th_papi_own_stop(NULL) : PAPI_ENOEVNT;
}

int PAPI_num_counters(void) {
    return th_papi_own_init() ?: PAPI_num_cmp_hwctrs(0);
}

int PAPI_start_counters(int *codes, int count) {
    enum th_papi_user user = th_papi_own_set().user;
    if (!codes || count <= 0 || user == USER_COUNTERS || is_rate(user))
        return PAPI_EINVAL;
    return th_papi_own_start(USER_COUNTERS, codes, count, false);
}

static int check_room(const long long *values, int count) {
    struct th_papi_own_set own = th_papi_own_set();
    if (own.user != USER_COUNTERS)
        return PAPI_ENOTRUN;
    return values && count >= PAPI_num_events(own.handle) ? PAPI_OK : PAPI_EINVAL;
}

int PAPI_accum_counters(long long *values, int count) {
    return check_room(values, count) ?: PAPI_accum(th_papi_own_set().handle, values);
}

/* Like accumulating, it sets the counters to zero. */
int PAPI_read_counters(long long *values, int count) {
    int status = check_room(values, count), handle = th_papi_own_set().handle;
    if (status != PAPI_OK)
        return status;
    memset(values, 0, (size_t)PAPI_num_events(handle) * sizeof *values);
    return PAPI_accum(handle, values);
}

/* It is also how PAPI_flops and its kin were stopped. */
int PAPI_stop_counters(long long *values, int count) {
    if (is_rate(th_papi_own_set().user))
        return th_papi_own_stop(NULL);
    return check_room(values, count) ?: th_papi_own_stop(values);
}
