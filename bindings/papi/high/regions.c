/* The high-level region calls. */
#include "base/text.h"
#include "high/folder.h"
#include "high/own_set.h"
#include "high/report.h"

#include <papi.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

static struct th_papi_settings settings;
static int set_up_status;

static pthread_mutex_t logs_lock = PTHREAD_MUTEX_INITIALIZER;
static struct th_papi_log *logs, **logs_end = &logs;
static _Thread_local struct th_papi_log *own_log;

static void lock_logs(void) {
    pthread_mutex_lock(&logs_lock);
}

static void unlock_logs(void) {
    pthread_mutex_unlock(&logs_lock);
}

/* The parent reports what came before the fork. */
static void after_fork_in_child(void) {
    logs = own_log = NULL;
    logs_end = &logs;
    unlock_logs();
}

static void report(void) {
    th_papi_own_stop(NULL); /* so that the writing is not translated */
    lock_logs();
    if (logs)
        th_papi_report(&settings, logs);
    unlock_logs();
}

static void set_up(void) {
    set_up_status = th_papi_own_init() ?: th_papi_settings_read(&settings);
    if (set_up_status != PAPI_OK)
        th_complain("PAPI's regions cannot be counted: %s", PAPI_strerror(set_up_status));
    if (set_up_status != PAPI_OK || settings.is_off)
        return;
    PAPI_get_real_cyc(); /* the first call measures their rate */
    th_papi_report_prepare();
    th_papi_folder_prepare();
    pthread_atfork(lock_logs, unlock_logs, after_fork_in_child);
    atexit(report);
}

static int open_log(void) {
    if (!(own_log = calloc(1, sizeof *own_log)))
        return PAPI_ENOMEM;
    own_log->end = &own_log->first;
    lock_logs();
    *logs_end = own_log;
    logs_end = &own_log->next;
    unlock_logs();
    return PAPI_OK;
}

COLD static int start_counting(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, set_up);
    if (set_up_status != PAPI_OK || settings.is_off)
        return set_up_status ?: PAPI_EMISC;
    if (!own_log && open_log() != PAPI_OK)
        return PAPI_ENOMEM;
    own_log->innermost = NULL; /* regions that were open when counting stopped can never end */
    return th_papi_own_start(USER_REGIONS, settings.codes, settings.count, settings.is_multiplexed);
}

static bool is_counting(void) {
    return own_log && th_papi_own_set().user == USER_REGIONS;
}

static size_t row_bytes(void) {
    return (size_t)(ROW_EVENTS + settings.count) * sizeof(long long);
}

static void read_clocks(long long *row) {
    row[ROW_CYCLES] = PAPI_get_real_cyc();
    row[ROW_REAL_NS] = PAPI_get_real_nsec();
}

static struct th_papi_region *new_region(struct th_papi_log *log, const char *name) {
    size_t name_bytes = strlen(name) + 1;
    struct th_papi_region *region = malloc(sizeof *region + row_bytes() + name_bytes);
    if (!region)
        return NULL;
    *region = (struct th_papi_region){
        .outer = log->innermost,
        .id = log->count++,
        .parent_id = log->innermost ? log->innermost->id : -1,
        .reads_end = &region->reads,
        .name = memcpy((char *)region->row + row_bytes(), name, name_bytes),
    };
    PUBLISH(*log->end, region);
    log->end = &region->next;
    return region;
}

/* The counters are read last here and first at the end, so hardware counts little of ours. */
int PAPI_hl_region_begin(const char *region) {
    if (!region)
        return PAPI_EINVAL;
    int status = LIKELY(is_counting()) ? PAPI_OK : start_counting();
    if (status != PAPI_OK)
        return status;
    struct th_papi_region *begun = new_region(own_log, region);
    if (!begun)
        return PAPI_ENOMEM;
    read_clocks(begun->row);
    status = PAPI_read(th_papi_own_set().handle, begun->row + ROW_EVENTS);
    if (status == PAPI_OK)
        own_log->innermost = begun;
    return status;
}

/* Fills `row` with the figures so far of the innermost open region called `name`, and finds the
 * link that leads to it. */
static int measure(const char *name, long long *row, struct th_papi_region ***link) {
    if (!is_counting())
        return own_log ? PAPI_ENOTRUN : PAPI_EMISC;
    int status = PAPI_read(th_papi_own_set().handle, row + ROW_EVENTS);
    read_clocks(row);
    if (status != PAPI_OK || !name)
        return status ?: PAPI_EINVAL;
    struct th_papi_region **at = &own_log->innermost;
    while (*at && strcmp((*at)->name, name) != 0)
        at = &(*at)->outer;
    if (!*at) {
        if (settings.is_verbose)
            th_complain("no region \"%s\" is open on this thread; begin it first", name);
        return PAPI_EINVAL;
    }
    for (int i = 0; i < ROW_EVENTS + settings.count; i++)
        if (i < ROW_EVENTS || !settings.events[i - ROW_EVENTS].is_instant)
            row[i] -= (*at)->row[i];
    *link = at;
    return PAPI_OK;
}

int PAPI_hl_read(const char *region) {
    long long row[ROW_EVENTS + REGION_MOST_EVENTS];
    struct th_papi_region **link;
    int status = measure(region, row, &link);
    if (status != PAPI_OK)
        return status;
    struct th_papi_read *read = malloc(sizeof *read + row_bytes());
    if (!read)
        return PAPI_ENOMEM;
    read->next = NULL;
    memcpy(read->row, row, row_bytes());
    *(*link)->reads_end = read;
    (*link)->reads_end = &read->next;
    return PAPI_OK;
}

int PAPI_hl_region_end(const char *region) {
    long long row[ROW_EVENTS + REGION_MOST_EVENTS];
    struct th_papi_region **link;
    int status = measure(region, row, &link);
    if (status != PAPI_OK)
        return status;
    struct th_papi_region *ended = *link;
    *link = ended->outer;
    memcpy(ended->row, row, row_bytes());
    PUBLISH(ended->has_ended, true);
    return PAPI_OK;
}

int PAPI_hl_stop(void) {
    return th_papi_own_set().user == USER_REGIONS ? th_papi_own_stop(NULL) : PAPI_ENOEVNT;
}
