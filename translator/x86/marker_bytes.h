/* Translated code talks to the engine through nops that have "tlh1" for an offset. Assembly
 * includes this too. */
#pragma once

/* Makes the enum tr_request in rdi, with its argument in rsi. */
#define TR_MARKER_BYTES 0x0f, 0x1f, 0x84, 0x00, 0x74, 0x6c, 0x68, 0x31

/* Puts the thread's context in rax, as quickly as any load. */
#define TR_CONTEXT_MARKER_BYTES 0x66, TR_MARKER_BYTES

/* In uncounted code: the next indirect branch goes to the program, which is counted. */
#define TR_LEAVE_MARKER_BYTES 0x2e, TR_MARKER_BYTES
