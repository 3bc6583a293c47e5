/* A build of CPython: how to know one, and how it lays out its objects. */
#pragma once

#include "python/dispatch.h"

/* Offsets in bytes. */
struct th_python_layout {
    uint16_t thread_frame; /* of its current frame, or of the C frame that has that */
    uint16_t thread_id, thread_chunk;
    uint16_t frame_previous, frame_code, frame_instruction, frame_owner;
    uint16_t code_file, code_name, code_lines, code_first_line, code_bytecode;
    uint16_t ascii_text;
};

/* Those that all versions share, and the most that any of the others may be. */
enum { OBJECT_TYPE = 8, OBJECT_SIZE = 16, LARGEST_OFFSET = 376 };

struct th_python_build {
    const char *obstacle; /* why its frames cannot be read, or NULL */
    unsigned minor;       /* of its version */
    struct th_python_layout layout;
    uint64_t code_type; /* the address of PyCode_Type, as linked */
    struct th_loop *loop;
};

/* Whether a program or library has the name of an interpreter. */
bool th_python_is_named(const char *path);

/* False if the module is no CPython, or the thread's process, which has it at `bias`, has gone. */
bool th_python_build_open(struct th_python_build *build, struct th_modules *modules,
                          uint32_t module, pid_t thread, uint64_t bias);

/* Guesses whether a command, or else a process, runs Python. */
bool th_python_is_likely(char *const *command, pid_t process);
