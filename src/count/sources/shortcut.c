#include "count/sources/shortcut.h"

#ifdef __aarch64__
/* One stub for each counter register: event counters 0 to 30, the cycle counter, and Armv9.4's
 * instruction counter, by number since older assemblers lack its name. Each is
 *
 *     bti c
 *     mrs x16, REGISTER
 *     ret
 */
__asm__(
    ".macro register_stub name\n"
    "    hint #34\n"
    "    mrs x16, \\name\n"
    "    ret\n"
    ".endm\n"
    ".pushsection .text\n"
    ".balign 4\n"
    ".globl th_register_stubs\n"
    ".hidden th_register_stubs\n"
    "th_register_stubs:\n"
    ".irp n, 0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17,18,19,20,21,22,23,24,25,26,27,28,29,30\n"
    "    register_stub pmevcntr\\n\\()_el0\n"
    ".endr\n"
    "    register_stub pmccntr_el0\n"
    "    register_stub s3_3_c9_c4_0\n"
    ".popsection\n");
#endif
