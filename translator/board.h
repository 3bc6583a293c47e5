/* What the engine, which runs inside the measured program, shares with its host: the library in
 * the same process, or `tallyho stat` outside it. */
#pragma once

#include "sampling.h"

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
    TR_NO_MEMORY,
    TR_TOO_MANY_THREADS,
    TR_ADDRESS_CLASH,
    TR_SHADOW_STACK,
    TR_ESCAPED,
    TR_RAN_DATA,
    TR_FORKED_MIDWAY,
    TR_KILLED_MIDWAY,
    TR_LOSSES
};

/* A thread's counters come in two kinds. Each event has TR_STRIPES plain ones, so that successive
 * additions need not wait for each other. The rest count the runs of blocks of one class, so that
 * one increment stands for all of a block's events. */
enum {
    TR_STRIPES = 16,
    TR_CLASSES = 3624,
    TR_MAX_SEATS = 4096,
};

struct tr_weights {
    int16_t of[TR_WEIGHED_EVENTS];
};

struct tr_class {
    struct tr_weights weights;
    uint16_t stripe;
};

/* A thread's place. When the thread ends the next one takes it, and adds to the same counters. */
struct tr_seat {
    _Alignas(64) char thread[1984 - TR_WEIGHED_EVENTS * sizeof(uint64_t)]; /* the engine's own */
    uint64_t paused_at[TR_WEIGHED_EVENTS]; /* the totals when the last pause began */
    int32_t owner;         /* a process id; 0 if free, negative if the id is not known */
    uint32_t next_line;    /* the first of the ledger's that it has taken and not used */
    uint64_t until_sample; /* events, or 0 before it has had any */
    uint64_t pause_edges;  /* starts and ends of pauses, so it is odd during one */
    _Alignas(64) uint64_t plain[TR_WEIGHED_EVENTS][TR_STRIPES];
    uint64_t modelled[TR_EVENTS - TR_WEIGHED_EVENTS];
    uint64_t runs[TR_CLASSES];
};

/* One thread at a time asks the usher, a process of the host's, to see it through exec. */
enum tr_exec_stage { TR_EXEC_IDLE, TR_EXEC_ASKED, TR_EXEC_READY, TR_EXEC_FAILED };

struct tr_exec_request {
    int32_t asker; /* a thread id, or 0; whoever sets it owns the rest */
    uint32_t stage;
    uint64_t signal_mask; /* for the new program */
};

struct tr_board {
    uint32_t wanted;      /* a bit for each event to count */
    uint32_t cache_bytes; /* the code cache is flushed past this */
    int32_t usher;        /* 0 when the host is the library */
    uint32_t usher_life;  /* a robust futex, which the kernel marks when the usher dies */
    uint32_t is_closed;   /* the host has gone, so new programs run natively */
    uint64_t pid_namespace;

    struct tr_geometry geometry;
    struct tr_sampling sampling; /* for the ledger, which follows the seats; or its period is 0 */
    uint32_t wants_stacks, ledger_lines;

    uint32_t loss;
    char loser[16]; /* the name of the program that it befell */
    struct tr_exec_request exec;
    int32_t awaited_faults; /* of threads that were sent to an address that should not run */

    uint32_t seat_limit;
    uint32_t class_count, seat_count; /* in use; either may overshoot its limit */
    uint16_t class_table[4 * 4096];   /* a hash table of class numbers plus one */
    struct tr_class classes[TR_CLASSES];
    struct tr_seat seats[];
};

/* A command's process maps seats only as they come into use, since all of them would take much of a
 * limited address space. So the ledger is a mapping of its own, on the page after the last seat. */
enum { TR_SEATS_AT_ONCE = 16 };

static inline size_t tr_seats_end(size_t seats) {
    return (sizeof(struct tr_board) + seats * sizeof(struct tr_seat) + 4095) & ~(size_t)4095;
}

static inline size_t tr_board_bytes(size_t seat_limit, size_t ledger_lines) {
    return tr_seats_end(seat_limit) +
           (ledger_lines ? sizeof(struct tr_ledger) + ledger_lines * sizeof(struct tr_line) : 0);
}

static inline struct tr_ledger *tr_ledger_of(struct tr_board *board, size_t seat_limit) {
    return (struct tr_ledger *)((char *)board + tr_seats_end(seat_limit));
}

static inline size_t tr_seats_in_use(const struct tr_board *board, size_t seat_limit) {
    size_t count = __atomic_load_n(&board->seat_count, __ATOMIC_RELAXED);
    return count < seat_limit ? count : seat_limit;
}

/* The file that `tallyho stat` prepares has the engine's image, linked for this address, and then
 * the board. Sanitizers and language runtimes leave the address free. */
#define TR_IMAGE_ADDRESS UINT64_C(0x550000000000)
enum { TR_IMAGE_BYTES = 4 << 20 };

/* Translated code talks to the engine through three nops that have "tlh1" for an offset. The first
 * makes the request in rdi, with its argument in rsi. The second puts the thread's seat in rax, as
 * quickly as any load. After the third, uncounted code's next indirect branch is to the program. */
#define TR_MARKER_BYTES 0x0f, 0x1f, 0x84, 0x00, 0x74, 0x6c, 0x68, 0x31
#define TR_SEAT_MARKER_BYTES 0x66, TR_MARKER_BYTES
#define TR_LEAVE_MARKER_BYTES 0x2e, TR_MARKER_BYTES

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
    TR_START_SAMPLING, /* into this struct tr_inbox */
    TR_STOP_SAMPLING,

    /* These are for a process that is translated as a command. */
    TR_READ_SIBLING, /* fills in this struct tr_sibling */
    TR_SWEEP_ALL,    /* does as this struct tr_sweep says to the caches of every thread */
    TR_SWAP_MODELS,  /* with the process's spare ones, so that a later thread can take these up */

    TR_UNCOUNT, /* calls into this struct tr_range, and all that they call, are not counted */
};

/* A thread of the asker's process. The asker sets the id, and zeroes the rest. */
struct tr_sibling {
    int32_t id;
    bool is_found;
    uint32_t wanted; /* the events that the command is counted for, or 0 if it is no command */
    struct tr_geometry geometry;
    uint64_t totals[TR_EVENTS]; /* since it started */
};

struct tr_sweep {
    bool flushes;
    uint64_t pollute_bytes;
};

struct tr_model {
    uint32_t wanted;
    struct tr_geometry geometry; /* a thread that has a model keeps it, and writes its own here */
};

/* Modules that stay loaded, so that their code need not be checked for changes. */
enum { TR_MAX_FIXED = 64 };
struct tr_range {
    uint64_t start, end;
};

/* For the library's way in. */
struct tr_entry {
    struct tr_board *board;
    uint32_t wanted;
    bool has_other_threads, has_fsgsbase;
    size_t fixed_count;
    struct tr_range fixed[TR_MAX_FIXED];
};

/* The image exports two functions.
 *
 * `tr_start` is where the usher sends a new program, with its stack as the kernel made it and all
 * signals blocked: rdi is the entry point and rsi the signal mask. The board is mapped.
 *
 * `tr_enter` returns to its caller under translation, with TR_NOTHING_LOST, or else natively. */
typedef enum tr_loss tr_enter_function(const struct tr_entry *entry);
