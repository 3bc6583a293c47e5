/* The control segment: what the engine, which runs inside the measured program, shares with its
 * host, the library in the same process, or `tallyho stat` outside it.
 *
 * All of a command's processes can write to the shared part, those in a sandbox too. So it holds
 * only counts: nothing there is an address, and whoever takes an index from it checks that. The
 * rest, at the start of the control segment and of each context, is private memory of each
 * process. */
#pragma once

#include "repeatable.h"
#include "sampling.h"

#include <linux/filter.h>
#include <sys/stat.h>

/* Why some code ran natively, so that the counts are not whole. */
enum tr_loss {
    TR_NOTHING_LOST,
    TR_UNKNOWN_INSTRUCTION,
    TR_USES_GS,
    TR_SANDBOXED,
    TR_TRACED,
    TR_PRIVILEGED,
    TR_NOT_64_BIT,
    TR_CANNOT_TRACE,
    TR_CANNOT_ENTER,
    TR_NO_INJECTOR,
    TR_NO_MEMORY,
    TR_TOO_MANY_THREADS,
    TR_ADDRESS_CLASH,
    TR_SHADOW_STACK,
    TR_ESCAPED,
    TR_RESTARTABLE,
    TR_CANNOT_FIND_CODE,
    TR_FORKED_MIDWAY,
    TR_KILLED_MIDWAY,
    TR_UNREADABLE_CODE,
    TR_CHANGED_UNSEEN,
    TR_CALLS_VSYSCALL,
    TR_LOSSES
};

/* A thread's counters come in two kinds. Each event has TR_STRIPES plain ones, so that successive
 * additions need not wait for each other. The rest count the runs of blocks of one class, so that
 * one increment stands for all of a block's events. */
enum {
    TR_STRIPES = 16,
    TR_CLASSES = 3624,
    TR_MAX_CONTEXTS = 4096,
};

/* Its lanes fill two vectors. Those that are no event's are 0. */
struct tr_weights {
    int16_t of[16];
};
_Static_assert(TR_WEIGHED_EVENTS <= 16, "each has a lane");

/* What translation adds to the program's code, counted so that its time can be estimated. */
enum tr_overhead {
    TR_UPDATES,    /* of counters */
    TR_OPERATIONS, /* all other added instructions */
    TR_LOOP_TURNS, /* of short loops that update the same counter each time round */
    TR_OVERHEADS
};

/* Each of its runs is one update. An exact profile has classes of single instructions instead. */
struct tr_class {
    struct tr_weights weights;
    uint8_t stripe, is_loop_turn;
    uint16_t operations;
    uint16_t operation; /* the instruction's enum tr_operation */
};

/* A thread asks the injector, a process of the host's, to see it through exec. */
enum tr_exec_stage { TR_EXEC_IDLE, TR_EXEC_ASKED, TR_EXEC_READY, TR_EXEC_FAILED };

struct tr_exec_request {
    uint32_t stage;
    int32_t id;           /* in the thread's own PID namespace */
    uint64_t signal_mask; /* for the new program */
    uint64_t seed;        /* likewise, in a repeatable run */
    uint32_t filters;     /* likewise */
};

/* A thread context, which the thread's gs register points at. When the thread ends the next one
 * takes it, and adds to the same counters. */
struct tr_context {
    /* Private. */
    _Alignas(TR_PAGE_BYTES) char thread[2048]; /* the engine's own */
    uint32_t is_in_use;                        /* by a thread that has this memory */
    uint32_t filters;                          /* a bit for each that its thread is under */
    struct tr_exec_request exec;

    /* Shared. */
    _Alignas(TR_PAGE_BYTES) int32_t asker; /* its thread's id, until the injector answers; or 0 */
    uint64_t paused_at[TR_WEIGHED_EVENTS]; /* the totals when the last pause began */
    int32_t owner;         /* a process id; 0 if free, negative if the id is not known */
    uint32_t next_node;    /* the first tree node that it has taken and not used */
    uint64_t until_sample; /* events, or 0 before it has had any */
    uint32_t open_buffers; /* of its thread, and of those before it that were killed */
    uint64_t pause_edges;  /* starts and ends of pauses, so it is odd during one */
    uint32_t notices;      /* see core/writers.h */
    uint32_t will_look;    /* at them, before its thread runs more of the program */
    int32_t thread_id;     /* in its own PID namespace, or 0 */
    /* A load from the thread would wait for a store to the same offset in this page. */
    _Alignas(1024) uint64_t plain[TR_WEIGHED_EVENTS][TR_STRIPES];
    uint64_t modelled[TR_EVENTS - TR_WEIGHED_EVENTS];
    uint64_t overhead[TR_OVERHEADS][TR_STRIPES];
    uint64_t engine_ticks, stalled_ticks; /* of the time-stamp counter; see core/overhead.h */
    uint64_t processes;                   /* that have started here, by fork or exec */
    uint64_t runs[TR_CLASSES];
};

/* The seccomp filters that a process's threads have installed or inherited under translation. */
enum { TR_MAX_FILTERS = 32 };
struct tr_filters {
    uint32_t count;
    uint32_t inherited; /* a bit for each that its first thread is under */
    int32_t kept_file;  /* the control segment's, if they leave no way to get it; or 0 */
    uint16_t starts[TR_MAX_FILTERS + 1]; /* in `steps` */
    struct sock_filter steps[BPF_MAXINSNS];
};

/* A process that has gone native. */
enum { TR_MAX_NATIVE_PROCESSES = 256, TR_CANARY = 0x746c6862 };
struct tr_native_process {
    uint32_t loss;
    int32_t id; /* in its own PID namespace */
    char name[16];
};

/* Where xsave puts each component of the processor's state. The host asks the processor, since a
 * program can make cpuid fault. */
enum { TR_XSAVE_COMPONENTS = 32 };
struct tr_xsave_layout {
    uint64_t enabled;
    struct tr_xsave_component {
        uint16_t offset, bytes;
        bool is_aligned; /* to a line, in a compacted area */
    } components[TR_XSAVE_COMPONENTS];
};

struct tr_range {
    uint64_t start, end;
};

/* The code that the kernel has mapped at exec, for a process that cannot read /proc. */
struct tr_first_code {
    struct tr_range read_only[6];
    bool has_more;
};

/* The files that the command has opened for writing, and those that it has run code from. */
enum { TR_FILE_MARKS = 8192, TR_FILE_OPENINGS = 256 };
struct tr_files {
    uint32_t has_noted_inherited;        /* the descriptors that it inherited have been noted */
    uint32_t opening_count;              /* of files that are of both kinds */
    uint64_t openings[TR_FILE_OPENINGS]; /* the last: each count, above half an inode number */
    struct tr_file_marks {
        uint64_t written, mapped; /* words of two Bloom filters */
    } marks[TR_FILE_MARKS];
};

/* Our share of what the kernel accounts to a command. See core/overhead.h. */
struct tr_footprint {
    uint64_t faults, switches;
    uint64_t peak_bytes; /* of the largest process, without us */
    uint64_t settled;    /* the processes, as contexts count them, that these cover */
};

/* Files that a command sees in place of the machine's. See core/substitutes.c. */
struct tr_substitutes {
    char folder[32]; /* that has each at its whole path; or "" */
    char tops[512];  /* the files and whole folders, each ending with a zero, and then "" */
};

/* The folder of translations that are kept between runs. See core/kept.c. */
enum { TR_KEPT_NAME_BYTES = 17 }; /* of a file there, with its zero */
struct tr_kept {
    uint64_t most_bytes; /* 0 if none are kept */
    uint64_t build;      /* a hash of the engine, Zydis and the CPU */
    uint64_t device, inode;
    uint32_t owner;
    char folder[460];
};

static inline bool tr_is_private(const struct stat *status, uint32_t owner) {
    return status->st_uid == owner && !(status->st_mode & (S_IRWXG | S_IRWXO));
}

static inline bool tr_is_kept_folder(const struct tr_kept *kept, const struct stat *status) {
    return status->st_dev == kept->device && status->st_ino == kept->inode &&
           tr_is_private(status, kept->owner);
}

/* Why a process's allocations cannot be counted. */
enum tr_heap_loss { TR_HEAP_FOUND, TR_HEAP_NOT_FOUND, TR_HEAP_OF_GO, TR_HEAP_UNREADABLE };

/* What a command's processes have told of their heaps. See models/heap.c. */
struct tr_heap {
    uint64_t peak_bytes;                 /* of the largest */
    uint64_t followed_bytes;             /* allocated, and taken into account for that */
    struct tr_native_process first_loss; /* with an enum tr_heap_loss */
};

struct tr_control {
    /* Private. */
    tr_event_set wanted;  /* the events to count */
    uint32_t cache_bytes; /* the code cache is flushed past this */
    int32_t injector;     /* 0 when the host is the library */
    int32_t process;      /* the host's id for the process that last called exec */
    char name[17];        /* of the program that it called; a thread may have one of its own */
    uint64_t pid_namespace;
    char path[48];          /* by which a process with the host's rights can open this */
    uint64_t device, inode; /* of that file */
    struct tr_xsave_layout xsave;
    struct tr_first_code first_code;
    struct tr_substitutes substitutes;
    struct tr_kept kept;
    struct tr_machine machine;

    struct tr_valgrind valgrind;
    struct tr_geometry geometry;
    struct tr_sampling sampling; /* for the calling-context tree; or its period is 0 */
    struct tr_exact exact;
    uint32_t wants_stacks, tree_nodes, context_limit;
    uint32_t pmu_pages;        /* for the rings of a virtual PMU, or 0 if there is none */
    struct tr_filters filters; /* late, so that a copy can end with the steps in use */
    struct tr_question question;

    /* Shared. The first is a robust futex, which the kernel marks when the injector dies. */
    _Alignas(TR_PAGE_BYTES) uint32_t injector_life;
    uint32_t requests;            /* a futex that counts them */
    uint32_t is_closed;           /* the host has gone, so new programs run natively */
    uint32_t is_untimed;          /* a thread has been denied the time-stamp counter */
    uint32_t has_ignored_request; /* for Callgrind or Cachegrind */

    uint32_t canary; /* TR_CANARY, unless a process has written all over the control segment */
    uint32_t native_count; /* it may overshoot its limit */
    struct tr_native_process native_processes[TR_MAX_NATIVE_PROCESSES];
    int32_t awaited_faults; /* of threads that were sent to an address that should not run */

    uint32_t class_count, context_count; /* in use; either may overshoot its limit */
    uint16_t class_table[4 * 4096];      /* a hash table of class numbers plus one */
    struct tr_class classes[TR_CLASSES];
    struct tr_files files;
    struct tr_footprint footprint;
    uint64_t kept_bytes; /* that the command has added to the kept translations */
    struct tr_machine_state machine_state;
    struct tr_modules modules;
    struct tr_heap heap;
    struct tr_context contexts[];
};

/* With another /proc, or after the host has gone, `path` could lead to any file. */
static inline bool tr_is_control_file(const struct tr_control *control, const struct stat *file) {
    return file->st_dev == control->device && file->st_ino == control->inode;
}

#define TR_PRIVATE_BYTES offsetof(struct tr_control, injector_life)

/* A command's process maps contexts only as they come into use, since all of them would take much
 * of a limited address space. So the calling-context tree is a mapping of its own, on the page
 * after the last context. */
enum { TR_CONTEXTS_AT_ONCE = 16 };

static inline size_t tr_contexts_end(size_t contexts) {
    return sizeof(struct tr_control) + contexts * sizeof(struct tr_context);
}

static inline size_t tr_control_bytes(size_t context_limit, size_t tree_nodes) {
    return tr_contexts_end(context_limit) +
           (tree_nodes ? sizeof(struct tr_call_tree) + tree_nodes * sizeof(struct tr_node) : 0);
}

static inline struct tr_call_tree *tr_call_tree_of(struct tr_control *control,
                                                   size_t context_limit) {
    return (struct tr_call_tree *)((char *)control + tr_contexts_end(context_limit));
}

static inline uint32_t tr_node_limit(const struct tr_control *control) {
    return control->exact.is_on ? control->tree_nodes / 2 : control->tree_nodes;
}

static inline size_t tr_contexts_in_use(const struct tr_control *control, size_t context_limit) {
    size_t count = __atomic_load_n(&control->context_count, __ATOMIC_RELAXED);
    return count < context_limit ? count : context_limit;
}

/* A command's processes have the engine's image at this address, and then the control segment.
 * Sanitizers and language runtimes leave it free. */
#define TR_IMAGE_ADDRESS UINT64_C(0x550000000000)
enum { TR_IMAGE_BYTES = 5 << 20 };
#define TR_CONTROL_ADDRESS (TR_IMAGE_ADDRESS + TR_IMAGE_BYTES)

enum tr_request {
    TR_HOLD,    /* counts these events too, on plain counters only */
    TR_RELEASE, /* undoes a hold; after the last, a thread that the library entered goes native */
    TR_PAUSE,   /* what runs from here... */
    TR_RESUME,  /* ...to here is not counted */

    /* The rest are for a thread that is held. */
    TR_HOLD_MODEL, /* takes a struct tr_model */
    TR_RELEASE_MODEL,
    TR_SNAPSHOT, /* writes the total of each event, all as of one moment, to this array */
    TR_FLUSH_CACHES,
    TR_POLLUTE_CACHES, /* with so many bytes */
    TR_START_SAMPLING, /* into this struct tr_sample_queue */
    TR_STOP_SAMPLING,
    TR_HOLD_HEAP, /* these three take the same struct tr_heap_gauge */
    TR_READ_HEAP,
    TR_RELEASE_HEAP,

    /* These are for a process that is translated as a command. */
    TR_READ_SIBLING, /* fills in this struct tr_sibling */
    TR_SWEEP_ALL,    /* does as this struct tr_sweep says to the caches of every thread */
    TR_SWAP_MODELS,  /* with the process's spare ones, so that a later thread can take these up */

    TR_UNCOUNT, /* calls into this struct tr_range, and all that they call, are not counted */
    TR_CHECK_HANDLERS, /* the thread goes native if the kernel has a handler that we have not seen
                        */
};

/* A thread of the asker's process. The asker sets the id, and zeroes the rest. */
struct tr_sibling {
    int32_t id;
    bool is_found;
    bool has_pmu;        /* the command has a virtual one */
    tr_event_set wanted; /* the events that the command is counted for, or 0 if it is no command */
    struct tr_geometry geometry;
    uint64_t totals[TR_EVENTS]; /* since it started */
};

struct tr_sweep {
    bool flushes;
    uint64_t pollute_bytes;
};

/* For a thread that counts heap events. The asker sets `wanted`, and zeroes the rest. The last
 * three are only for TR_PEAK_HEAP, and are of the live blocks that the thread has allocated while
 * it has had any gauge. */
struct tr_heap_gauge {
    tr_event_set wanted;
    enum tr_heap_loss loss;
    uint32_t number;      /* 0 if the thread has too many */
    uint64_t high, level; /* in bytes: the most since the last reading, and now */
};

struct tr_model {
    tr_event_set wanted;
    struct tr_geometry geometry; /* a thread that has a model keeps it, and writes its own here */
};

/* Modules that stay loaded, so that their code need not be checked for changes. */
enum { TR_MAX_FIXED = 64 };

/* For the library's way in. */
struct tr_entry {
    struct tr_control *control;
    tr_event_set wanted;
    bool has_other_threads, has_fsgsbase;
    int64_t rseq_offset; /* of each thread's struct rseq from its fs base; or 0 */
    size_t fixed_count;
    struct tr_range fixed[TR_MAX_FIXED];
};

/* The image exports two functions.
 *
 * `tr_start` is where the injector sends a new program, with its stack as the kernel made it and
 * all signals blocked: rdi is the entry point and rsi the signal mask. The control segment is
 * mapped.
 *
 * `tr_enter` returns to its caller under translation, with TR_NOTHING_LOST, or else natively. */
typedef enum tr_loss tr_enter_function(const struct tr_entry *entry);

/* --- Totals ----------------------------------------------------------------------------------- */

/* Adding up a thread context's counters. */

/* The context's thread may be running, so each counter is read just once. */
static inline uint64_t tr_peek(const uint64_t *counter) {
    return __atomic_load_n(counter, __ATOMIC_RELAXED);
}

static inline uint64_t tr_plain_total(const struct tr_context *context, enum tr_event event) {
    uint64_t total = 0;
#pragma GCC unroll 16
    for (size_t stripe = 0; stripe < TR_STRIPES; stripe++)
        total += tr_peek(&context->plain[event][stripe]);
    return total;
}

/* All but what its classes have counted. */
static inline uint64_t tr_own_total(const struct tr_context *context, enum tr_event event) {
    return event < TR_WEIGHED_EVENTS ? tr_plain_total(context, event)
                                     : tr_peek(&context->modelled[event - TR_WEIGHED_EVENTS]);
}

/* With what has been counted so far in a pause. */
static inline void tr_read_context(const struct tr_control *control,
                                   const struct tr_context *context, uint64_t totals[TR_EVENTS]) {
    for (enum tr_event event = 0; event < TR_EVENTS; event++)
        totals[event] = tr_own_total(context, event);
    for (size_t class = 0; class < TR_CLASSES && class < control->class_count; class ++) {
        uint64_t runs = tr_peek(&context->runs[class]);
        for (size_t event = 0; runs && event < TR_WEIGHED_EVENTS; event++)
            totals[event] += runs * (uint64_t)control->classes[class].weights.of[event];
    }
}

/* A pause's counts are taken back only at its end, which may never come. So if the read met one,
 * the totals at its start stand in. */
static inline void tr_add_context(const struct tr_control *control,
                                  const struct tr_context *context, uint64_t totals[TR_EVENTS]) {
    uint64_t own[TR_EVENTS], edges = __atomic_load_n(&context->pause_edges, __ATOMIC_ACQUIRE);
    tr_read_context(control, context, own);
    __atomic_signal_fence(__ATOMIC_SEQ_CST); /* x86-64 keeps loads in order */
    bool met_pause = edges % 2 || edges != __atomic_load_n(&context->pause_edges, __ATOMIC_ACQUIRE);
    for (enum tr_event event = 0; event < TR_EVENTS; event++)
        totals[event] += met_pause && event < TR_WEIGHED_EVENTS
                             ? tr_peek(&context->paused_at[event])
                             : own[event];
}

/* What translation has cost some threads. Start it at zero. */
struct tr_cost {
    uint64_t updates, operations;
    uint64_t loop_turns[TR_STRIPES]; /* by loop, roughly */
    uint64_t engine_ticks, stalled_ticks, processes;
};

/* All but what its classes have counted. */
static inline void tr_add_own_cost(const struct tr_context *context, struct tr_cost *cost) {
    for (size_t stripe = 0; stripe < TR_STRIPES; stripe++) {
        cost->updates += tr_peek(&context->overhead[TR_UPDATES][stripe]);
        cost->operations += tr_peek(&context->overhead[TR_OPERATIONS][stripe]);
        cost->loop_turns[stripe] += tr_peek(&context->overhead[TR_LOOP_TURNS][stripe]);
    }
    cost->engine_ticks += tr_peek(&context->engine_ticks);
    cost->stalled_ticks += tr_peek(&context->stalled_ticks);
    cost->processes += tr_peek(&context->processes);
}

static inline void tr_add_class_cost(const struct tr_control *control,
                                     const struct tr_context *context, struct tr_cost *cost) {
    for (size_t class = 0; class < TR_CLASSES && class < control->class_count; class ++) {
        uint64_t runs = tr_peek(&context->runs[class]);
        cost->updates += runs;
        cost->operations += runs * control->classes[class].operations;
        cost->loop_turns[class % TR_STRIPES] += runs * control->classes[class].is_loop_turn;
    }
}

static inline void tr_add_cost(const struct tr_control *control, const struct tr_context *context,
                               struct tr_cost *cost) {
    tr_add_own_cost(context, cost);
    tr_add_class_cost(control, context, cost);
}
