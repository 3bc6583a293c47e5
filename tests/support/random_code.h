/* Seeded random x86-64 functions, which always end, and a way to run them from a known state. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { RANDOM_CODE_BYTES = 8192, RANDOM_DATA_BYTES = 4096 };

/* All that the code can change. */
struct machine_state {
    uint64_t registers[16], flags;
    uint8_t data[RANDOM_DATA_BYTES];
};

struct random_code {
    uint8_t *code, *data; /* the data is within reach of the code's rip-relative operands */
    unsigned start;       /* picks the registers that a run starts with */
    bool is_unruly;       /* its indirect branches and its returns go where the flags say */
    bool starts_instruction[RANDOM_CODE_BYTES];
};

/* Writable code makes the translator check it before each run. Far data lies where the translation
 * of the code cannot reach it directly. */
void random_code_make(struct random_code *program, uint64_t seed, bool is_writable,
                      bool has_far_data);

/* Puts other code in its place, which must be writable. Half of all seeds cross a page's end. */
void random_code_write(struct random_code *program, uint64_t seed);
void random_code_free(struct random_code *program);

/* With `is_stepped`, the trap flag is set while it runs. */
void random_code_run(const struct random_code *program, bool is_stepped,
                     struct machine_state *state);

/* From now on, counts the instructions of the program that stepped runs execute. */
void random_code_count_steps(const struct random_code *program);
uint64_t random_code_steps(void);

/* Has SIGALRM come again and again, or with 0 no more. */
void random_code_set_alarms(long interval_us);
