/* The fixed machine that a command sees in a repeatable run, as the host describes it to the
 * engine. docs/repeatable.md says what is fixed, and core/repeatable.c how. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Results record this. Raise it with any change to what a program sees, since counts then move. */
enum { TR_MACHINE_VERSION = 1 };

enum { TR_INSTRUCTIONS_PER_NS = 4, TR_TICKS_PER_NS = 2 };
#define TR_MEMORY_BYTES (UINT64_C(8) << 30)
#define TR_FREE_BYTES (UINT64_C(6) << 30)

/* Times from here on are dates, and earlier ones are of the monotonic clock. It is in 1973. */
enum { TR_EARLIEST_DATE_S = 100000000 };

struct tr_cpuid_leaf {
    uint32_t leaf, subleaf;
    bool has_subleaves;
    uint32_t values[4]; /* eax, ebx, ecx and edx */
};

/* In the private part of the control segment. */
struct tr_machine {
    uint32_t level; /* of x86-64, from 2 to 4; or 0 if the run is not repeatable */
    uint32_t leaf_count;
    struct tr_cpuid_leaf leaves[24]; /* any other is all zeros */
    uint64_t xcr0;
    uint64_t seed; /* of the first thread of the program that is starting */
    uint64_t first_date_s;
    bool has_chosen_date;
};

/* In the shared part. */
struct tr_machine_state {
    uint64_t now_ns;      /* since the start: the latest that any thread has reached */
    uint64_t date_skip_s; /* by which the date has been put forward */
    bool has_run_threads, has_moving_addresses;
};

/* The files that a command has run code from. */
enum { TR_MAX_MODULES = 1024, TR_MODULE_PATH_BYTES = 256 };
struct tr_modules {
    uint32_t count; /* it may overshoot its limit */
    uint64_t inodes[TR_MAX_MODULES];
    char paths[TR_MAX_MODULES][TR_MODULE_PATH_BYTES];
};
