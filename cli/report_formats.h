/* The formats that `tallyho report` writes. */
#pragma once

#include "results/profile/view.h"

#include <jansson.h>

struct report {
    const struct report_format *format;
    const char *output;
    struct th_profile_view view;
    bool has_view;
    json_t *results;    /* an array */
    char *const *names; /* where each of them came from */
};

/* How much of a view of a profile a format follows. */
enum format_view { VIEW_NONE, VIEW_LISTS, VIEW_ANNOTATION };

struct report_format {
    const char *name;
    int most_results;   /* 0 for any number */
    const char *needs;  /* a section that each result must have */
    const char *remedy; /* how to get that section */
    enum format_view view;
    bool is_binary;
    bool keeps_ranks_apart;
    bool is_lossless; /* so it may replace the file that it was read from */
    int (*save)(const struct report *report);
    int variant; /* for a save function that writes several formats */
};

#define REPORT_FORMAT_HELP                                                                         \
    "  -f, --format FORMAT   table (the default), json, csv, markdown or html; for a profile,\n"   \
    "                        also folded, pprof or callgrind; for a timeline or a series, trace\n"

int report_format_choose(struct report *report, const char *name);

/* Whether the format, the options and the output suit `count` results, before any is read. */
int report_check(const struct report *report, int count);

/* Whether the result from `name` has what the format and the options need. */
int report_check_result(const struct report *report, const json_t *result, const char *name);

/* Prints each on stderr. */
void report_warn(const json_t *warnings);
