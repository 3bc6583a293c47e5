/* PAPI's high-level regions, and their report. */
#include "base/common.h"
#include "base/error.h"
#include "base/output.h"
#include "base/rank.h"
#include "base/shortage.h"
#include "base/text.h"
#include "high/rates.h"

#include <limits.h>
#include <papi.h>
#include <pthread.h>
#include <stddef.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

/* ---- Settings ----
 * What the environment asks of the high-level regions. */

enum { REGION_MOST_EVENTS = 64 };

struct th_papi_settings {
    bool is_off, is_verbose, is_multiplexed, wants_report;
    int count;
    int codes[REGION_MOST_EVENTS];
    struct th_papi_region_event {
        char *name, *note;
        bool is_instant; /* its value is the count at the region's end, not the difference */
    } events[REGION_MOST_EVENTS];
};

static bool is_set(const char *name) {
    const char *value = th_setting(name);
    return value && strcmp(value, "0") != 0;
}

/* `trial` is a set of the events so far, which shows whether one more fits. */
static int add(struct th_papi_settings *settings, int trial, const char *name, bool is_instant) {
    int code;
    int status = PAPI_event_name_to_code(name, &code);
    if (status != PAPI_OK)
        return status;
    for (int i = 0; i < settings->count; i++)
        if (settings->codes[i] == code)
            return PAPI_OK;
    if (settings->count == REGION_MOST_EVENTS)
        return PAPI_ECOUNT;
    PAPI_event_info_t info;
    if ((status = PAPI_get_event_info(code, &info) ?: PAPI_add_event(trial, code)) != PAPI_OK)
        return status;
    /* The output script knows a preset only by its own spelling. */
    struct th_papi_region_event event = {strdup(code & PAPI_PRESET_MASK ? info.symbol : name),
                                         strdup(info.note), is_instant};
    settings->events[settings->count] = event;
    if (!event.name || !event.note)
        return PAPI_ENOMEM;
    settings->codes[settings->count++] = code;
    return PAPI_OK;
}

/* Cuts "=instant" or "=delta" off. Any other "=" belongs to a native event's name. */
static bool cut_type(char *name) {
    char *equals = strrchr(name, '=');
    const char *type = equals ? equals + 1 + strspn(equals + 1, " \t") : "";
    bool is_instant = strcasecmp(type, "instant") == 0;
    if (equals && (is_instant || strcasecmp(type, "delta") == 0))
        *equals = '\0';
    return is_instant;
}

static int add_listed(struct th_papi_settings *settings, int trial, const char *list) {
    char *copy = strdup(list), *rest = copy;
    if (!copy)
        return PAPI_ENOMEM;
    for (char *name; (name = strsep(&rest, ","));) {
        name = th_trim(name);
        bool is_instant = cut_type(name);
        int status = *name ? add(settings, trial, th_trim(name), is_instant) : PAPI_OK;
        if (status != PAPI_OK)
            th_complain("PAPI_EVENTS: \"%s\" is left out: %s; %s", name, PAPI_strerror(status),
                        status == PAPI_ECNFLCT ? "set PAPI_MULTIPLEX=1"
                                               : "papi_avail lists what can be counted");
    }
    free(copy);
    return PAPI_OK;
}

static void add_defaults(struct th_papi_settings *settings, int trial) {
    /* The first of a row, or else the other two. */
    static const char *const rows[][3] = {{"perf::TASK-CLOCK"},
                                          {"PAPI_TOT_INS"},
                                          {"PAPI_TOT_CYC"},
                                          {"PAPI_FP_INS", "PAPI_VEC_SP", "PAPI_VEC_DP"},
                                          {"PAPI_FP_OPS", "PAPI_SP_OPS", "PAPI_DP_OPS"}};
    for (size_t row = 0; row < LENGTH(rows); row++)
        if (add(settings, trial, rows[row][0], false) != PAPI_OK)
            for (size_t i = 1; i < LENGTH(rows[row]) && rows[row][i]; i++)
                add(settings, trial, rows[row][i], false);
}

static int choose_events(struct th_papi_settings *settings, int trial, const char *list) {
    int status = settings->is_multiplexed ? th_papi_multiplex(trial) : PAPI_OK;
    if (status == PAPI_OK && list)
        status = add_listed(settings, trial, list);
    if (status != PAPI_OK)
        return status;
    if (settings->count == 0)
        add_defaults(settings, trial);
    for (int i = 0; i < settings->count && settings->is_verbose; i++)
        th_complain("PAPI's regions count %s", settings->events[i].name);
    return settings->count > 0 ? PAPI_OK : PAPI_ENOEVNT;
}

/* Reads the environment, and keeps the events that can be counted together. The library must have
 * been started. */
static int settings_read(struct th_papi_settings *settings) {
    const char *list = th_setting("PAPI_EVENTS");
    *settings = (struct th_papi_settings){.is_off = list && strcasecmp(list, "NONE") == 0,
                                          .is_verbose = is_set("PAPI_HL_VERBOSE"),
                                          .is_multiplexed = is_set("PAPI_MULTIPLEX"),
                                          .wants_report = is_set("PAPI_REPORT")};
    if (settings->is_off)
        return PAPI_OK;
    int trial = PAPI_NULL;
    int status = PAPI_create_eventset(&trial) ?: choose_events(settings, trial, list);
    PAPI_cleanup_eventset(trial);
    PAPI_destroy_eventset(&trial);
    return status;
}

/* ---- The output folder ----
 * The folder papi_hl_output, which has a file for each process of a run. */

static char folder[2 * PATH_MAX], file[sizeof folder + 64];
static struct timespec started;

/* By the clock that stamps files. */
__attribute__((constructor)) static void note_start(void) {
    clock_gettime(CLOCK_REALTIME_COARSE, &started);
}

/* Whether a file has that name already. */
static bool name_file(uint64_t number) {
    snprintf(file, sizeof file, "%s/rank_%06ju.json", folder, (uintmax_t)number);
    return access(file, F_OK) == 0;
}

/* A folder that has changed since this process started is that of the run's other processes. */
static bool is_from_earlier_run(const struct stat *status) {
    if (th_rank() && name_file(th_rank()->rank))
        return true;
    return status->st_mtim.tv_sec != started.tv_sec ? status->st_mtim.tv_sec < started.tv_sec
                                                    : status->st_mtim.tv_nsec <= started.tv_nsec;
}

/* rename() refuses to replace a folder with anything in it. If another rank has moved this one
 * first, or it cannot be moved, files are only added to what is there. */
static void move_aside(time_t changed) {
    char stamp[32], aside[sizeof folder + 64];
    strftime(stamp, sizeof stamp, "%Y%m%d-%H%M%S", localtime_r(&changed, &(struct tm){0}));
    snprintf(aside, sizeof aside, "%s-%s", folder, stamp);
    for (int i = 2; rename(folder, aside) != 0 && (errno == ENOTEMPTY || errno == EEXIST); i++)
        snprintf(aside, sizeof aside, "%s-%s-%d", folder, stamp, i);
}

/* Settles where it is, and moves an earlier run's folder aside.
 * The path is made absolute, since the program may change its directory before it ends. */
static void folder_prepare(void) {
    const char *parent = th_setting("PAPI_OUTPUT_DIRECTORY") ?: ".";
    char here[PATH_MAX];
    if (parent[0] == '/' || !getcwd(here, sizeof here))
        snprintf(folder, sizeof folder, "%s/papi_hl_output", parent);
    else
        snprintf(folder, sizeof folder, "%s/%s/papi_hl_output", here, parent);
    struct stat status;
    if (stat(folder, &status) == 0 && S_ISDIR(status.st_mode) && is_from_earlier_run(&status))
        move_aside(status.st_mtim.tv_sec);
}

/* A failure shows when the file is saved. */
static void make_folders(void) {
    for (char *slash = folder; (slash = strchr(slash + 1, '/'));) {
        *slash = '\0';
        mkdir(folder, 0777);
        *slash = '/';
    }
    mkdir(folder, 0777);
}

/* Saves this process's file, and never in place of another. Gives its path, or NULL after saying
 * what went wrong. */
static const char *folder_save(const char *bytes, size_t length) {
    make_folders();
    if (!th_rank() || name_file(th_rank()->rank))
        for (uint64_t number = (uint64_t)getpid(); name_file(number);)
            number += 1 << 22; /* past any process id */
    int status = th_output_save(file, bytes, length);
    if (status == 0)
        return file;
    th_complain("cannot save %s: %s; set PAPI_OUTPUT_DIRECTORY to a folder that can be written",
                file, th_error_words(-status));
    return NULL;
}

/* ---- The log ----
 * What the high-level regions record: every pass through a region, for each thread.
 *
 * Only a log's own thread writes it, but the report may read it at any moment. So lists only grow,
 * and a region is read only once it has ended. */

/* A row of values is these, and then the events. */
enum { ROW_CYCLES, ROW_REAL_NS, ROW_EVENTS };

struct th_papi_read {
    struct th_papi_read *next;
    long long row[];
};

struct th_papi_region {
    struct th_papi_region *next;  /* in the order begun */
    struct th_papi_region *outer; /* while it is open, the next open one */
    long long id, parent_id;
    struct th_papi_read *reads, **reads_end;
    const char *name;
    bool has_ended;
    long long row[]; /* at its beginning, and then its figures */
};

struct th_papi_log {
    struct th_papi_log *next;
    struct th_papi_region *first, **end, *innermost;
    long long count;
};

/* ---- The report ----
 * The regions' JSON, as papi_hl_output_writer reads it. */

/* A run may have millions of regions, so the text is written directly and not from a tree. Every
 * number is a string, as in PAPI's files. */

static PAPI_hw_info_t machine;

/* Notes the facts about the machine, since the library may be shut down before the report. */
static void report_prepare(void) {
    const PAPI_hw_info_t *info = PAPI_get_hardware_info();
    if (info)
        machine = *info;
}

/* All that is not printable ASCII is escaped, so that no locale or terminal can misread it. A byte
 * that is not UTF-8 is spelled out, as in \xff. */
static void put_string(const char *text, FILE *stream) {
    fputc('"', stream);
    while (*text) {
        size_t length = th_utf8_length(text);
        unsigned point = (unsigned char)*text++;
        if (length > 1)
            point &= 0xffU >> (length + 1);
        for (size_t i = 1; i < length; i++)
            point = point << 6 | (*text++ & 0x3f);

        if (length == 0)
            fprintf(stream, "\\\\x%02x", point);
        else if (point > 0xffff)
            fprintf(stream, "\\u%04x\\u%04x", 0xd7c0 + (point >> 10), 0xdc00 + (point & 0x3ff));
        else if (point < ' ' || point > '~' || point == '"' || point == '\\')
            fprintf(stream, "\\u%04x", point);
        else
            fputc((int)point, stream);
    }
    fputc('"', stream);
}

static void put_definitions(const struct th_papi_settings *settings, FILE *stream) {
    for (int i = 0; i < settings->count; i++) {
        const struct th_papi_region_event *event = &settings->events[i];
        fputs(i ? ",\n    " : "\n    ", stream);
        put_string(event->name, stream);
        /* The script adds up only the events of a component with this name. */
        fprintf(stream, ":{\n      \"component\":\"perf_event\",\n      \"type\":\"%s\"",
                event->is_instant ? "instant" : "delta");
        if (*event->note) {
            fputs(",\n      \"note\":", stream);
            put_string(event->note, stream);
        }
        fputs("\n    }", stream);
    }
}

static void put_figure(const char *name, const struct th_papi_region *region, int column,
                       FILE *stream) {
    fputs(",\n          ", stream);
    put_string(name, stream);
    if (!region->reads) {
        fprintf(stream, ":\"%lld\"", region->row[column]);
        return;
    }
    fprintf(stream, ":{\n            \"region_value\":\"%lld\"", region->row[column]);
    size_t number = 0;
    for (const struct th_papi_read *read = region->reads; read; read = read->next)
        fprintf(stream, ",\n            \"read_%zu\":\"%lld\"", ++number, read->row[column]);
    fputs("\n          }", stream);
}

static void put_region(const struct th_papi_settings *settings, const struct th_papi_region *region,
                       FILE *stream) {
    fprintf(stream, "\n        \"%lld\":{\n          \"name\":", region->id);
    put_string(region->name, stream);
    fprintf(stream, ",\n          \"parent_region_id\":\"%lld\"", region->parent_id);
    put_figure("cycles", region, ROW_CYCLES, stream);
    put_figure("real_time_nsec", region, ROW_REAL_NS, stream);
    for (int i = 0; i < settings->count; i++)
        put_figure(settings->events[i].name, region, ROW_EVENTS + i, stream);
    fputs("\n        }", stream);
}

static void put_regions(const struct th_papi_settings *settings, const struct th_papi_log *log,
                        FILE *stream) {
    const char *separator = "", *unended = NULL;
    size_t unended_count = 0;
    for (const struct th_papi_region *at = ACQUIRE(log->first); at; at = ACQUIRE(at->next)) {
        if (ACQUIRE(at->has_ended)) {
            fputs(separator, stream);
            put_region(settings, at, stream);
            separator = ",";
        } else if (unended_count++ == 0) {
            unended = at->name;
        }
    }
    if (unended)
        th_complain("PAPI's report leaves out regions that never ended: \"%s\" and %zu more; "
                    "call PAPI_hl_region_end on the thread that began each",
                    unended, unended_count - 1);
}

static void put_report(const struct th_papi_settings *settings, const struct th_papi_log *logs,
                       FILE *stream) {
    fprintf(stream, "{\n  \"papi_version\":\"%d.%d.%d.%d\",\n  \"cpu_info\":",
            PAPI_VERSION_MAJOR(PAPI_VERSION), PAPI_VERSION_MINOR(PAPI_VERSION),
            PAPI_VERSION_REVISION(PAPI_VERSION), PAPI_VERSION_INCREMENT(PAPI_VERSION));
    put_string(machine.model_string, stream);
    fprintf(stream, ",\n  \"max_cpu_rate_mhz\":\"%d\",\n  \"min_cpu_rate_mhz\":\"%d\",\n",
            machine.cpu_max_mhz, machine.cpu_min_mhz);
    fputs("  \"event_definitions\":{", stream);
    put_definitions(settings, stream);
    fputs("\n  },\n  \"threads\":{", stream);
    size_t number = 0;
    for (const struct th_papi_log *log = logs; log; log = log->next) {
        fprintf(stream, "\n    \"%zu\":{\n      \"regions\":{", number++);
        put_regions(settings, log, stream);
        fprintf(stream, "\n      }\n    }%s", log->next ? "," : "");
    }
    fputs("\n  }\n}\n", stream);
}

/* Saves the report. It is printed if that is asked for, or if it cannot be saved. */
static void write_report(const struct th_papi_settings *settings, const struct th_papi_log *logs) {
    char *text = NULL;
    size_t length;
    FILE *stream = th_memory_stream(&text, &length);
    if (stream)
        put_report(settings, logs, stream);
    if (!stream || fclose(stream) != 0) {
        th_complain("cannot write PAPI's report: out of memory");
    } else {
        const char *path = folder_save(text, length);
        if (path && settings->is_verbose)
            th_complain("PAPI's regions are saved in %s", path);
        int status = settings->wants_report || !path
                         ? th_output_send(settings->wants_report ? stdout : stderr, text, length)
                         : 0;
        if (status < 0)
            th_complain("cannot print PAPI's report: %s", th_error_words(-status));
    }
    free(text);
}

/* ---- The public calls ---- */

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
        write_report(&settings, logs);
    unlock_logs();
}

static void set_up(void) {
    set_up_status = th_papi_own_init() ?: settings_read(&settings);
    if (set_up_status != PAPI_OK)
        th_complain("PAPI's regions cannot be counted: %s", PAPI_strerror(set_up_status));
    if (set_up_status != PAPI_OK || settings.is_off)
        return;
    PAPI_get_real_cyc(); /* the first call measures their rate */
    report_prepare();
    folder_prepare();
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
