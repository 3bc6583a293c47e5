/* The objects of a running CPython, read from outside. It does not stop for us, so whatever is read
 * may be torn or freed, and is checked. */
#pragma once

#include "python/build.h"
#include "symbols/ranges.h"

/* A code object, as long as the same one is at its address. */
struct th_code {
    struct th_key key; /* its address */
    uint64_t serial;   /* is new when the address has another */
    uint64_t identity; /* a hash of what does not change in it */
    uint64_t round;    /* in which it was last checked */
    uint32_t rounds, changes;
    bool is_valid, is_generator, is_function;
    struct th_place function;
    uint32_t first_line, units; /* of bytecode */
    uint32_t *lines;            /* of each unit */
};

/* Start it at zero, but for the first four. The caller keeps the next two up to date. */
struct th_python_memory {
    const struct th_python_build *build;
    struct th_modules *modules;
    uint64_t bias;
    pid_t pid;
    pid_t tid;
    uint64_t round; /* what was checked in this one is not read again */

    struct th_rows codes;
    struct th_ranges bytecode; /* to the addresses of code objects, as offsets */
    uint64_t serials;
};

void th_python_memory_clear(struct th_python_memory *memory);

/* The code object that has the instruction, or NULL. It lasts until the next call of any of these.
 */
const struct th_code *th_code_holding(struct th_python_memory *memory, uint64_t instruction);

struct th_python_frame {
    uint64_t address, code, instruction;
    bool is_entry; /* C code called it, so it has a frame of the loop to itself and its callees */
    /* Only th_frame_name() fills these in. */
    bool is_generator;
    uint64_t serial;
    struct th_place function;
    uint32_t line;
};

/* False if the frame has no code object. */
bool th_frame_name(struct th_python_memory *memory, struct th_python_frame *frame);

/* Whether its code object is still the one that th_frame_name() found. */
bool th_frame_has_same_code(const struct th_python_memory *memory,
                            const struct th_python_frame *frame);

/* The address of the code that is running in a frame, or last did. */
uint64_t th_frame_code(const struct th_python_memory *memory, uint64_t frame);

/* Writes a thread's frames from the outermost in, and returns how many; or 0 if they do not fit or
 * make no sense. */
size_t th_thread_frames(const struct th_python_memory *memory, uint64_t state,
                        struct th_python_frame *frames, size_t room);

/* The id that a thread's state has for it, which may be that of another namespace or of before a
 * fork; or 0. `owns_frame` tells whether the frame is on that thread's stack of them. */
uint64_t th_thread_id(const struct th_python_memory *memory, uint64_t state, uint64_t frame,
                      bool *owns_frame);
