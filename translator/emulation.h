/* How far the engine stands in for Valgrind. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum { TR_PATTERN_BYTES = 1024 };

/* Zero is for not at all. */
struct tr_valgrind {
    bool is_emulated;      /* events are as Callgrind defines them, and RUNNING_ON_VALGRIND is 1 */
    uint32_t time_unit_ns; /* of the times of system calls */
    /* A program that the command starts runs natively if its path or an argument matches one of
     * these. They are lists with commas, in which * and ? are wildcards. */
    char native_paths[TR_PATTERN_BYTES], native_arguments[TR_PATTERN_BYTES];
};
