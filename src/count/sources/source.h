/* What a source of counts measures, and the interface that it implements. */
#pragma once

#include "base/process.h"
#include "count/sources/layout.h"
#include "machine/caches.h"
#include "machine/processes.h"

#include <tallyho.h>

/* ---- Targets ----
 * What is being measured. */

enum th_target_kind {
    TARGET_THREAD,    /* the calling thread */
    TARGET_COMMAND,   /* our child, from its exec on, with all that it starts */
    TARGET_PROCESS,   /* a process that is already running, with all below it */
    TARGET_TASK,      /* one thread of any process, by its id */
    TARGET_TASK_TREE, /* the same, or the calling thread for 0, with all that it starts from now */
};

static inline bool th_target_is_task(enum th_target_kind kind) {
    return kind == TARGET_TASK || kind == TARGET_TASK_TREE;
}

/* A command that is our child, with its orphans. Whoever waits for it keeps this up to date, and
 * frees `other_children`. */
struct th_command {
    pid_t pid;
    bool has_ended;
    struct th_exit ending;
    bool has_processes;                   /* some of them have started and not been reaped */
    struct rusage reaped;                 /* of those that have ended */
    struct rusage before_exec;            /* the part of that which is not the program's */
    struct th_ids other_children;         /* that we had before the command */
    const struct tr_command *translation; /* set by whoever translates it; or NULL */

    /* These two are set by the source of resource usage. Whoever waits must poll the first. */
    struct th_unreaped *unreaped; /* or NULL */
    uint64_t unreaped_cpu_ns;
};

/* Takes note of the processes that have ended, without waiting. Returns whether the command has. */
bool th_command_reap(struct th_command *command);

struct th_target {
    enum th_target_kind kind;
    pid_t pid;
    /* For a command. */
    struct th_command *command;
    const char *program;
    bool is_only_asked_about; /* the layout is wanted, and the meter will never be read */
    bool is_timed;            /* its owner times it too, and makes rates of its counts */
    bool is_sibling;          /* a task is a thread of this process */
};

static inline struct th_target th_command_target(struct th_command *command, const char *program) {
    return (struct th_target){
        .kind = TARGET_COMMAND, .pid = command->pid, .command = command, .program = program};
}

/* Whether only perf_event can tell its CPU time, faults and switches. */
static inline bool th_target_lacks_usage(const struct th_target *target) {
    return th_target_is_task(target->kind) && !target->is_sibling;
}

/* ---- Shortcuts ----
 * A count that can be read straight from a hardware register, for as long as a sequence number
 * stays as it is. */

struct th_shortcut {
    const volatile uint32_t *lock;
    uintptr_t selector;   /* from th_register_selector() */
    uint64_t unused_bits; /* 64 less the register's width */
    uint64_t offset;
    uint32_t sequence;
};

#ifdef __x86_64__
static inline uintptr_t th_register_selector(uint32_t number) {
    return number;
}

ALWAYS_INLINE uint64_t th_register_read(uintptr_t selector) {
    uint64_t low, high;
    __asm__ volatile("rdpmc" : "=a"(low), "=d"(high) : "c"(selector) : "memory");
    return high << 32 | low;
}
#else
/* `mrs` has the register in its opcode, so source.c has a stub for each. */
enum { REGISTER_STUB_BYTES = 12 };
extern const char th_register_stubs[] __attribute__((visibility("hidden")));

static inline uintptr_t th_register_selector(uint32_t number) {
    return (uintptr_t)th_register_stubs + (uintptr_t)number * REGISTER_STUB_BYTES;
}

/* The stubs keep every register but x16 and x30. */
ALWAYS_INLINE uint64_t th_register_read(uintptr_t selector) {
    register uint64_t value __asm__("x16");
    __asm__ volatile("blr %1" : "=r"(value) : "r"(selector) : "x30", "memory");
    return value;
}
#endif

/* False when the kernel has touched the counter since the shortcut was made. The first check keeps
 * us from a register that is no longer ours, and the second from a value that is not. */
ALWAYS_INLINE bool th_shortcut_read(const struct th_shortcut *shortcut, uint64_t *value) {
    const struct th_shortcut copy = *shortcut; /* lets the compiler load the fields in pairs */
    if (UNLIKELY(*copy.lock != copy.sequence))
        return false;
    /* The kernel starts a counter below zero, so it is a signed number of the register's width. */
    uint64_t raised = th_register_read(copy.selector) << copy.unused_bits;
    *value = copy.offset + (uint64_t)((int64_t)raised >> copy.unused_bits);
    return LIKELY(*copy.lock == copy.sequence);
}

/* ---- Sources ----
 * The interface that every source of counts implements. */

/* What is wanted, and how much of it the sources asked so far have taken on. */
struct th_plan {
    struct th_target target;
    tallyho_read_method read_method;
    struct th_model_choice model;
    struct th_event *events; /* one for each formula */
    struct th_layout *layout;
    char translator_note[NOTE_SIZE]; /* why the translator, if it was asked, took nothing on */
};

/* The start of a source's own state. It is freed with free(). */
struct th_source {
    const struct th_source_type *type;
};

struct th_source_type {
    const char *name;

    /* Takes on the unclaimed events that it can count: adds words to the layout and fills in their
     * formulas. It may leave a note on those that it cannot. *source stays NULL if it took none. */
    int (*open)(struct th_plan *plan, struct th_source **source);

    /* Fills in its own among the layout's words. Must not allocate or lock for a thread. */
    int (*read)(struct th_source *source, uint64_t *words);

    /* The rest may be NULL. */

    /* A command has been told to call exec. */
    void (*launch)(struct th_source *source);

    /* Gives up or takes back scarce resources. Its words may go on growing regardless. */
    int (*enable)(struct th_source *source, bool enabled);

    /* In a forked child: drops what was the parent's and, if `resume`, counts the calling thread.
     * Its words may start afresh. */
    int (*after_fork)(struct th_source *source, bool resume);

    /* A quicker way to one of its words, good while none of its time is missed. */
    bool (*shortcut)(struct th_source *source, size_t word, struct th_shortcut *shortcut);

    void (*dump)(struct th_source *source, FILE *stream);
    void (*close)(struct th_source *source);
};

extern const struct th_source_type th_translated_source, th_virtual_pmu_source, th_hardware_source,
    th_software_source, th_clock_source, th_usage_source, th_thread_times_source,
    th_self_translation_source;

static inline bool th_plan_wants(const struct th_plan *plan, size_t event) {
    return plan->layout->formulas[event].origin == ORIGIN_UNAVAILABLE;
}

bool th_is_cycles(const struct th_event *event);
enum th_span th_span_of(const struct th_event *event);

/* Whether it counts the faults of memory that is touched for the first time. */
static inline bool th_is_faults(enum th_quantity quantity) {
    return quantity == QUANTITY_PAGE_FAULTS || quantity == QUANTITY_MINOR_FAULTS;
}

/* For a source whose events are plain quantities: takes on those from `first` to `last`. Sets
 * words[quantity] to the word that each has, or NO_WORD. Returns whether it took any. */
bool th_plan_claim_quantities(struct th_plan *plan, enum th_quantity first, enum th_quantity last,
                              enum th_origin origin, uint16_t words[QUANTITY_COUNT]);
