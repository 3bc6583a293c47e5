/* Where things are behind gs, for assembly and for emitted code. x86/machine.c holds these to the
 * structs. */
#pragma once

#define AT_PC 0
#define AT_SPILL 8
#define AT_SPILL_2 16
#define AT_AMOUNT 24
#define AT_SAVED_FLAGS 32
#define AT_SELF 48
#define AT_DISPATCH 56
#define AT_LOOKUP 64
#define AT_SYSCALL 72
#define AT_TABLE_JUMP 80
#define AT_DESTINATION 88
#define AT_STACK 96
#define AT_SIGNAL_MASK 104
#define AT_REASON 112
#define AT_IN_SYSCALL 116
#define AT_FAILED_FRAGMENT 120
#define AT_IS_MASKED 124
#define AT_FLAGS 128
#define AT_REGISTERS 136
#define AT_VECTORS 272
#define AT_CURSOR 528
#define AT_BUFFER_SPILLS 536
#define AT_THREAD_POINTER 552
#define AT_EXPIRED 560
#define AT_BUDGETS 568
#define AT_LAST_CALL 600
#define AT_UNCOUNTED_FRAME 608
#define AT_ON_NOTICE 616
#define AT_HEAP_FRAME 624
#define AT_HEAP_RETURN_PC 632
#define AT_HEAP_BYTES 640
#define AT_HEAP_RESULT_AT 648
#define AT_HEAP_RESIZE_KEY 656
#define AT_HEAP_FUNCTION 672
#define AT_HEAP_CURSOR 680
#define AT_HEAP_LOG_END 688
#define AT_FALL_BACK 696
#define AT_FALL_BACKS 704
#define AT_HOPS 708
#define AT_HOP 712
#define AT_NEXT_HOP 720
#define AT_IN_USE 2048
#define AT_OWNER 4224
#define AT_NOTICES 4256
#define AT_WILL_LOOK 4260
#define AT_COUNTERS 5120
#define AT_SYSCALL_COUNTER 6912
#define AT_ALLOCATIONS 7040

/* What a command's engine keeps to itself: the image, the control segment, and the memory that it
 * takes. */
#define OWN_RANGE_START 0x550000000000
#define OWN_RANGE_END 0x554200000000

/* Why a thread has come to the engine. */
#define REASON_DISPATCH 0 /* for the code at its pc */
#define REASON_MISS 1     /* the same, after an indirect branch */
#define REASON_SYSCALL 2  /* its pc is at a system call that the engine must see */
#define REASON_PROBE 3    /* see core/recording.h */
