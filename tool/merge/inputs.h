/* The files that were named, which of them are the ranks of one job, and why others are not. */
#pragma once

#include "result/types.h"

/* Those after INPUT_USED are why a file is left out. */
enum th_fate {
    INPUT_USED,
    INPUT_DAMAGED,
    INPUT_REPEATED,
    INPUT_OTHER_JOB,
    INPUT_NOT_A_RANK,
    FATE_COUNT
};

struct th_input {
    const char *path;
    size_t operand; /* the number of the file or folder that was named */
    enum th_fate fate;
    struct th_result *held; /* its result, if that is kept */
    const char *error;      /* why it is damaged */
    int status;             /* and with what code */
    uint32_t job;           /* an index into `jobs`, or NO_ROW if it is no rank */
    uint32_t rank;
    uint64_t ended_at;
    bool is_in_folder, is_forked, is_merged, is_added;
    const struct th_input *rival; /* the file that was used in place of a repeated one */
};

/* Start it at zero. */
struct th_inputs {
    struct th_arena arena;
    struct LIST_OF(struct th_input) each;
    size_t folders;
    struct th_text_index jobs; /* each in words */
};

/* Adds a file, or the results in a folder. */
int th_inputs_add(struct th_inputs *inputs, const char *path, size_t operand);

/* Notes which rank of which job the result is, if any. */
int th_input_identify(struct th_inputs *inputs, struct th_input *input,
                      const struct th_result *result);

/* Settles the fate of each rank's file. */
int th_inputs_choose(struct th_inputs *inputs);

size_t th_inputs_count(const struct th_inputs *inputs, enum th_fate fate);

/* After that choice: whether what was named is to be shown side by side. So it is with folders that
 * are not parts of one job, a folder beside files that are no ranks, and files of which no two add
 * up. */
bool th_inputs_are_separate_runs(const struct th_inputs *inputs, size_t operands);

/* Warns of the files that were left out for this reason, and lists them if the result is merged. */
void th_inputs_report_left_out(const struct th_inputs *inputs, enum th_fate fate,
                               struct th_result *result);

/* Closes the results that are held too. */
void th_inputs_free(struct th_inputs *inputs);
