/* Thread contexts, the state of the engine as a whole, and the lock that guards it. */
#pragma once

#include "core/support.h"

#include <stdbool.h>

/* --- The lock --------------------------------------------------------------------------------- */

/* Guards all that the engine's threads share. No handler runs while a thread is in the engine. */

/* If its holder has been killed, the caller gets it, and the engine is abandoned. */
void engine_lock(void);
void engine_unlock(void);
bool engine_is_locked(void);

/* Call it under the lock, with 1 before another process starts to share our memory, and with -1
 * once that has gone. */
void lock_count_sharers(int change);

/* --- Thread contexts -------------------------------------------------------------------------- */

/* tallyho's own code in the measured program, which is translated without counting or logging.
 *
 * The library says where its public functions are. A thread that arrives there notes its stack
 * pointer, and runs uncounted until it returns or jumps above that. So what those functions call,
 * in the C library for instance, is uncounted too, and has a second translation. That one goes by
 * the program's address with UNCOUNTED_BIT added, in blocks, links, lookup entries, states and the
 * thread's pc alike. */
#define UNCOUNTED_BIT (UINT64_C(1) << 47)

static inline bool is_uncounted(uint64_t pc) {
    return pc / UNCOUNTED_BIT == 1;
}

static inline uint64_t real_address(uint64_t pc) {
    return is_uncounted(pc) ? pc - UNCOUNTED_BIT : pc;
}

enum { SIGNALS = 65, MASK_BYTES = 8, STACK_BYTES = 64 << 10 };

enum { BUDGETS = 4, EXPIRED_IN_TRACE = 0x80 };

/* A cursor with no room after it, which brings its thread to the engine. */
#define NO_ROOM ((uint64_t *)UINT64_MAX)

/* The instrumentation mode: what translated code logs to the event buffer, besides counting. */
enum {
    LOGS_DATA = 1,
    LOGS_FETCHES = 2,
    LOGS_BRANCHES = 4,
    LOGS_SITES = 8, /* which instruction each entry is from */
    LOGS_CALLS = 16,
    LOGS_BLOCKS = 32,    /* see models/blocks.h */
    LOGS_AMOUNTS = 64,   /* of instructions whose counts depend on their data */
    LOGS_FOR_CORE = 128, /* prefetches too, and blocks get their operations */
    LOGS_ANY = 255,
    COUNTS_DOWN = 256,
    LOGS_ALL_DATA = 512,    /* with LOGS_DATA: even accesses whose addresses follow from others' */
    LOGS_STRADDLES = 1024,  /* and even those that can only hit */
    SAMPLES_HEAP = 1 << 16, /* from the heap log */
};

struct mode {
    uint32_t flags;
    tr_event_set sampled; /* the events whose weights are logged */
};

/* The outermost call of an allocator that a thread is in. See models/heap.c. */
struct heap_call {
    uint64_t frame; /* the complement of the stack pointer at its start, or NO_HEAP_CALL */
    uint64_t return_pc, bytes;
    const uint64_t *result_at;    /* where it is to put the block; NULL if it returns that */
    uint64_t resize_key, resized; /* the frame again and the old block, if it resizes one; or 0 */
    uint64_t function;            /* its start, in an exact profile */
};

/* As if of a call above all stacks, which no return can leave. */
#define NO_HEAP_CALL (UINT64_C(1) << 63)

/* As the kernel has it. */
struct action {
    uint64_t handler, flags, restorer, mask;
};

/* These three are for a repeatable run. See randomness.c, clocks.c and waits.c. */
struct thread_random {
    uint64_t seed, draws, branches;
    struct stirred_seed {
        uint64_t address; /* of the bytes that it last had from getrandom(), or 0 */
        uint32_t words[2], date[2];
    } stirred;
};

struct thread_clock {
    uint64_t first_instructions, reads;
    uint64_t cpu_ns, now_ns; /* as of its last look */
    uint64_t close_reads;    /* that came soon after another */
    uint64_t looked_ticks;
    struct clock_window {
        uint64_t real_ns, now_ns, busy_ns; /* at its start */
    } window;
};

struct timed_wait {
    uint64_t after;    /* the address after its system call, while it is open; or 0 */
    uint64_t argument; /* as the program gave it */
    uint8_t index;     /* of that */
    int16_t timed_out; /* the result that says so */
    uint64_t length_ns, real_start_ns;
    struct timespec real_deadline;
};

/* See core/turns.c. */
struct thread_turn {
    uint64_t job_start; /* its instructions when it last slept */
    uint32_t overruns;  /* the times that another has given up waiting for it */
    bool is_pending;    /* it is to come to the gate */
    bool is_at_gate, may_sleep, yields, is_seen_asleep;
    bool is_released; /* its time-out is due, but the kernel's has yet to come */
    uint64_t futex, arrival;
    uint64_t deadline_ns, real_end_ns; /* of a time-out that is not yet due; or 0 */
};

/* What a thread keeps for the virtual PMU (pmu/pmu.h). */
struct pmu_thread {
    struct pmu_ticket {
        uint32_t task, serial; /* the second is 0 if it has no task */
        bool is_thread;
    } ticket;
    uint32_t version; /* of its task, as it last heeded that */
    struct pmu_ids {
        int32_t process, thread;
    } parent;
    bool has_overflows, is_early, has_waited; /* see pmu_announce() */
    bool has_read_core;
};

/* What a context has counted in classes, for a thread that runs no more code that does. */
struct class_totals {
    bool is_kept;
    uint64_t of[TR_WEIGHED_EVENTS];
    struct tr_cost cost;
};

/* A translated thread. own_thread() finds it, at the start of its context in the control segment.
 * Translated code reaches its fields by their offsets, so they must stay where they are. */
struct thread {
    /* Used by translated code. */
    uint64_t pc; /* the program's own, whenever the thread is between blocks */
    uint64_t spills[2];
    uint64_t amount;      /* of an instruction whose counts depend on its data */
    uint64_t saved_flags; /* while added code changes them */
    uint64_t stack_guard; /* where the decoder looks for one */
    struct thread *self;
    const void *dispatch, *lookup, *syscall, *table_jump;

    /* Used on the way into and out of the engine. */
    const void *destination;
    char *stack_top;
    uint64_t signal_mask;
    uint32_t reason, is_in_syscall;
    uint32_t failed_fragment;    /* whose check has sent it there, or 0 */
    volatile uint32_t is_masked; /* all signals are blocked, and signal_mask is the program's */
    struct cpu_state cpu;

    /* Used by translated code that logs or counts down. */
    uint64_t *cursor; /* where its next entry goes */
    uint64_t buffer_spills[2];
    uint64_t thread_pointer; /* the program's */
    /* The instructions in the block that found its budget spent, with EXPIRED_IN_TRACE; or 0. */
    uint8_t expired;
    int64_t budgets[BUDGETS];

    uint32_t last_call;       /* the number of the system call that it is in, or made last */
    uint64_t uncounted_frame; /* the stack pointer with which it last entered uncounted code */
    const void *on_notice;    /* takes the place of `table_jump` while it has one */

    /* Used by translated code that watches allocators. */
    struct heap_call heap_call;
    struct heap_record *heap_cursor, *heap_log_end;

    /* Used by traces that leave their context. */
    const void *fall_back;
    uint32_t fall_backs; /* for its probe */

    /* Used on the way from one lookup entry to the next. */
    uint32_t hops;
    const void *hop, *next_hop;

    /* Written by translated code for a few instructions. */
    struct instruction_notes notes;
    union wide_spill wide;

    struct thread *next;
    struct action *actions; /* the program's, by signal; shared as the kernel's are */
    uint64_t generation;    /* of the newest code that it has been sent to */
    uint64_t entered_at;    /* read_ticks(), while the engine is being timed; or 0 */
    uint32_t holds, pauses;
    uint64_t snapshot_pc, snapshot_generation; /* where and when it last asked for one */
    uint64_t after_opening; /* the address after its call that may open a file for writing, or 0 */
    bool awaits_fault;
    uint8_t steps_left;   /* of the last block that it logged, when a signal has cut that short */
    uint32_t is_stopped;  /* a futex: another thread is about to end this one */
    uint64_t clone_flags; /* that made it */
    struct mode mode;     /* that its own models and samplers need */
    struct analysis *analysis; /* NULL until it needs one */
    struct thread_random random;
    struct thread_clock clock;
    struct timed_wait wait;
    struct thread_turn turn;
    struct heap_thread *heap; /* NULL until it needs one */
    struct pmu_thread pmu;
    struct class_totals classes;
};

/* The state of the engine as a whole. */
extern struct engine {
    struct tr_control *control;
    struct tr_pmu *pmu; /* or NULL */
    struct thread *threads;
    struct action actions[SIGNALS];
    tr_event_set wanted; /* of the weighed events */
    struct mode mode;
    int32_t process; /* differs from the real id after a fork by a native thread */
    bool uses_classes, counts_overhead;
    bool skips_classes;      /* but makes traces as if it used them */
    bool has_native_threads; /* whose changes to memory we do not see */
    bool checks_all_code;
    bool takes_turns;   /* see core/turns.c */
    bool patches_files; /* so all code is taken to be generated */
    bool is_abandoned;  /* every thread goes native when it next comes to the engine */
    bool is_released;   /* for good: see release_others() */
    size_t fixed_count;
    struct tr_range fixed[TR_MAX_FIXED];
} engine;

static inline bool is_in_library(void) {
    return engine.control->injector == 0;
}

/* Unlike a child that only shares its memory, as after vfork. */
static inline bool is_in_commands_process(const struct thread *thread) {
    return !is_in_library() && thread->actions == engine.actions;
}

/* Gives the host the reason, and has every thread go native when it next comes to the engine. */
void abandon_engine(enum tr_loss loss);

static inline bool is_exact_profile(void) {
    return engine.control->exact.is_on;
}

/* One in place of Callgrind does not while it is stopped. */
static inline bool follows_functions(void) {
    return is_exact_profile() && engine.mode.flags & LOGS_BLOCKS;
}

static inline bool logs_only_blocks(void) {
    return (engine.mode.flags & ~LOGS_AMOUNTS) == LOGS_BLOCKS;
}

/* For the totals of the caches and the predictor, whose entries need no instruction's name. */
static inline bool logs_only_for_totals(void) {
    const uint32_t needed =
        LOGS_DATA | LOGS_ALL_DATA | LOGS_STRADDLES | LOGS_FETCHES | LOGS_BRANCHES;
    return engine.mode.flags && !(engine.mode.flags & ~needed);
}

/* A trace's entry can stand for the part that has run, even with the core's accesses after it. */
static inline bool logs_traces(void) {
    return logs_only_blocks() || (logs_only_for_totals() && engine.uses_classes) ||
           (engine.mode.flags & ~LOGS_AMOUNTS) == (LOGS_BLOCKS | LOGS_DATA | LOGS_FOR_CORE);
}

/* A thread that reads its own counts needs each block counted at the same place every time, and
 * code that logs any other event has no way to leave it early. Each sample of a countdown
 * costs more among traces. */
static inline bool makes_traces(void) {
    enum { SHORTEST_PERIOD = 50000 };
    return engine.uses_classes && (!engine.mode.flags || logs_traces() ||
                                   (engine.mode.flags == COUNTS_DOWN &&
                                    engine.control->sampling.period >= SHORTEST_PERIOD));
}

static inline bool logs_all_blocks(void) {
    return engine.mode.flags & LOGS_ANY & ~(uint32_t)LOGS_CALLS;
}

/* Whether a command's thread has logs that would be lost if it were killed, as in its sleep. */
static inline bool must_catch_up_to_end(void) {
    return !is_in_library() && (logs_all_blocks() || engine.mode.flags & SAMPLES_HEAP ||
                                engine.control->wanted & TR_BIT(TR_PEAK_HEAP));
}

static inline struct tr_context *context_of(struct thread *thread) {
    return (struct tr_context *)thread;
}

/* Whether the caller is that thread, and is on the stack that the engine has for it. */
static inline bool is_running_as(const struct thread *thread) {
    return thread == own_thread() &&
           (uint64_t)thread->stack_top - (uint64_t)__builtin_frame_address(0) < STACK_BYTES;
}

static inline void count_event(struct thread *thread, enum tr_event event, uint64_t amount) {
    context_of(thread)->plain[event][0] += amount;
}

static inline uint64_t signal_bit(int number) {
    return UINT64_C(1) << (number - 1);
}

/* Blocks all signals until the calling thread leaves the engine. Its signal_mask is then the
 * program's. */
void mask_signals(void);

/* Whether the program's memory can be read there, without faulting if it cannot. */
bool is_readable(uint64_t address, size_t bytes);

/* Copies a few whole words to the program's memory. False if that cannot be written. */
bool write_program(uint64_t address, const void *from, size_t bytes);

/* Begins a pause, or ends it and takes what was counted meanwhile back off the plain counters. */
void context_change_pause(struct tr_context *context);

/* Fills in thread->classes, for the calling thread, after the flush that ended them. Adding them up
 * takes a microsecond. */
void classes_keep_totals(struct thread *thread);

/* The rest are called under the lock. */

/* A listed thread with a context and a stack, and otherwise zero. NULL after noting the
 * loss. */
struct thread *thread_new(int32_t owner);

/* Maps the contexts that are in use. Returns how many of them there is memory for. */
size_t contexts_in_reach(void);

/* False if the context is not, or no longer, owned by `from`. */
bool context_pass(struct tr_context *context, int32_t from, int32_t to);

/* Unlists it. The context stays taken until the caller clears its owner, and the stack is used
 * again only after that, so a thread can do this for itself. */
void thread_retire(struct thread *thread);

/* Whether another thread has yet to end or go native. With `is_awake`, one that is in a system call
 * does not count. */
bool threads_any_other(const struct thread *self, bool is_awake);

/* In the child of a fork, where no other thread exists. */
void threads_forget_others(struct thread *survivor);
