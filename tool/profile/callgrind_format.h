/* Version 1 of Callgrind's format, for callgrind_annotate and KCachegrind. */
#pragma once

#include "profile/data.h"

/* A column of costs. */
struct th_callgrind_event {
    const char *name;      /* letters and digits, starting with a letter */
    const char *long_name; /* for an "event:" line, or NULL */
    uint32_t index;        /* in an exact profile's events */
};

/* Zeroed, it asks for what `tallyho report` writes. Texts may hold any bytes. */
struct th_callgrind_style {
    const char *creator;    /* in place of "tallyho VERSION" */
    struct th_texts header; /* lines after that, such as "pid: 12" or "desc: ..."; "" is blank */
    /* Of an exact profile, in the order wanted. By default they are all that it has. */
    struct LIST_OF(struct th_callgrind_event) events;
    bool continues_file;       /* a later part, which lacks the lines up to "creator:" */
    bool has_totals;           /* it ends with a "totals:" line */
    bool omits_instructions;   /* as --dump-instr=no */
    bool omits_lines;          /* as --dump-line=no; instructions are then written */
    bool compresses_positions; /* as --compress-pos=yes */
    bool repeats_names;        /* as --compress-strings=no */
    bool merges_namesakes;     /* a function has its bare name, even if another has the same */
    bool omits_root;           /* no "[all stacks]" calls the functions that nothing else called */
};

/* Writes one part. For a sampled profile, samples times period must fit in 63 bits. */
int th_callgrind_print(const struct th_profile_data *data, const struct th_callgrind_style *style,
                       FILE *stream);
