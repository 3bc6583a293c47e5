/* A run may have millions of regions, so the text is written directly and not from a tree. Every
 * number is a string, as in PAPI's files. */
#include "high/report.h"

#include "base/error.h"
#include "base/output.h"
#include "base/shortage.h"
#include "base/text.h"
#include "high/folder.h"

#include <papi.h>
#include <stdlib.h>

static PAPI_hw_info_t machine;

void th_papi_report_prepare(void) {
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

void th_papi_report(const struct th_papi_settings *settings, const struct th_papi_log *logs) {
    char *text = NULL;
    size_t length;
    FILE *stream = th_memory_stream(&text, &length);
    if (stream)
        put_report(settings, logs, stream);
    if (!stream || fclose(stream) != 0) {
        th_complain("cannot write PAPI's report: out of memory");
    } else {
        const char *path = th_papi_folder_save(text, length);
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
