/* Where the machine code of CPython's interpreter loop keeps its two main variables: the address of
 * the bytecode instruction that it is running, and that of the Python frame. A sample has the
 * registers and the C stack, so with these it tells for itself which Python code it is in. */
#pragma once

#include "symbols/rule.h"

enum th_loop_variable { LOOP_INSTRUCTION, LOOP_FRAME, LOOP_VARIABLES };

struct th_loop_source {
    struct th_modules *modules;
    struct th_image *image;
    struct th_place start; /* of _PyEval_EvalFrameDefault */
    uint64_t bias;         /* of the image in a process, where its relocations have been applied */
    pid_t thread;          /* of that process */
    int32_t instruction_offset; /* in a frame, of its copy of the instruction's address */
};

struct th_loop;

/* NULL if the loop does not jump through a table from one opcode's handler to the next. */
struct th_loop *th_loop_analyse(const struct th_loop_source *source);
void th_loop_free(struct th_loop *loop);

/* For an address as linked. */
bool th_loop_holds(const struct th_loop *loop, uint64_t address);

/* Gives the variables of a frame of the loop, with 0 for one that it does not have just then.
 * `address` is the frame's pc as linked. */
void th_loop_read(const struct th_loop *loop, uint64_t address,
                  const struct th_registers *registers, const struct th_stack_copy *copy,
                  uint64_t values[LOOP_VARIABLES]);
