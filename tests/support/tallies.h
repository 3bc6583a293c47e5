/* For programs that end their output with a tally of their own flops, as in programs/tally.h. */
#pragma once

#include "support/model.h"
#include "support/shell.h"
#include "support/translation.h"

#include <stdlib.h>

/* Shell text to go before a command. Each way counts flops into r.json. */
#define TIMED "timeout -k 5 $((120 * ${LENGTH_FACTOR:-1})) "
#define TRANSLATED " --translate always --cache-model " GEOMETRY " -o r.json -- "
#define COUNTED "tallyho stat -e flops,flops-single,flops-double,instructions" TRANSLATED
#define MODELLED                                                                                   \
    "tallyho stat -e flops,flops-single,flops-double,instructions,load-stalls,fetch-stalls,"       \
    "branch-misses" TRANSLATED
#define EXACT "tallyho profile --exact -e flops,flops-single,flops-double,instructions" TRANSLATED
#define PROFILED "tallyho profile -e flops --period 1009 -g" TRANSLATED

/* Shell text for the folder of the programs that tests compile or interpret. */
#define SOURCES "\"$(dirname \"$(command -v tallyho)\")\"/../tests/runtimes/"

/* Skips a test that takes long, or starts a compiler, in all stages of `./dev test` but one. */
void need_plain_stage(void);

/* The same, and also where there is no such command. */
void need_program(const char *name);

/* How many times longer than usual the tests run: their program's argument, or 1. */
extern int length_factor;
void read_length_factor(int argc, char **argv);

const char *last_line(const char *text);

/* From r.json. It fails the test, with the reason, if there is none. */
double count_of(const char *event);

void assert_reason_has(const char *event, const char *cause);

/* Runs a command natively and then behind `way`. Both must exit with `status`, and print the same.
 */
struct outcome same_as_native(int status, const char *way, const char *command);

/* Runs a line of shell, which must succeed, and whose count of flops must be its tally. */
#define assert_tallied(...) assert_tally_of(shell_expecting(0, __VA_ARGS__))
void assert_tally_of(struct outcome outcome);
