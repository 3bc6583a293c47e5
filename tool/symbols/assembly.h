/* Instructions as text, by Zydis on x86-64 and by Capstone on arm64; and where each leads. */
#pragma once

#include "symbols/image.h"

enum th_flow_kind {
    /* These go on to the next instruction. */
    FLOW_PLAIN, /* a call too */
    FLOW_NOP,
    FLOW_SYSTEM_CALL,
    FLOW_RESUMABLE, /* an interrupt can come in its middle, as for `rep movsb` */
    FLOW_BRANCH,    /* or to its target */
    /* These do not. */
    FLOW_JUMP,
    FLOW_INDIRECT_JUMP,
    FLOW_END, /* a return or a trap */
};

struct th_flow {
    enum th_flow_kind kind;
    uint32_t length;
    uint64_t target; /* of a branch or a jump; else a fixed address that it uses, or 0 */
};

/* For the instruction at the start of `code`. False if it is not one, or there is no decoder. */
bool th_assembly_flow(int machine, const uint8_t *code, size_t length, uint64_t address,
                      struct th_flow *flow);

/* A register by its DWARF number, plus an offset; or the memory at that address. */
struct th_operand {
    int8_t base; /* or -1 */
    bool is_memory;
    int32_t offset;
};

/* What an instruction of x86-64 does to the general registers and to memory. */
struct th_effect {
    struct th_flow flow;
    bool is_copy; /* of 64 bits, and nothing else */
    struct th_operand to, from;
    uint32_t stored_bytes; /* at `to` */
    uint16_t written;      /* a bit for each register, with all that a callee may change */
    int8_t pushed_bytes;   /* `written` leaves that change to the stack pointer out */
    bool is_call;
};

/* False as for th_assembly_flow(), and on other machines. */
bool th_assembly_effect(const struct th_image *image, uint64_t address, struct th_effect *effect);
