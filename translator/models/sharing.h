/* What the modelled cores of a process know together: its pages, and who has written which line. */
#pragma once

#include "models/moments.h"

/* --- Pages ------------------------------------------------------------------------------------ */

enum { HUGE_PAGE_BYTES = 2 << 20, HUGE_MARKS = 1 << 16, USED_MARKS = 1 << 20 };
enum { WRITTEN_LINE_BITS = 13 };

/* A thread that has lately written a line. Its writes are counted by its own epochs. */
struct writer {
    uint32_t thread; /* plus one; or 0 */
    uint32_t epoch;
    uint32_t writes, earlier_writes; /* in that epoch, and in the one before */
    uint64_t pc : 56, offset : 8;    /* of its last write, and in the line */
};

/* Threads change all this without a lock. A lost update costs a little accuracy, and no more. */
struct commons {
    struct written_line {
        _Alignas(64) uint64_t line;
        uint64_t readers; /* a bit for each thread that has its latest content, modulo 64 */
        struct writer writers[2];
    } lines[1 << WRITTEN_LINE_BITS];
    struct sharer {
        uint32_t epoch;
        bool is_running;
    } threads[TR_MAX_CONTEXTS];
    uint32_t thread_count;
    /* Bits by the low part of a page's number. */
    uint8_t huge[HUGE_MARKS / 8], used[USED_MARKS / 8];
};

/* NULL without memory. Its pages cost nothing until they are used. */
struct commons *commons_get(void);

INLINE bool is_in_huge_page(const struct commons *commons, uint64_t address) {
    uint64_t mark = address / HUGE_PAGE_BYTES % HUGE_MARKS;
    return commons->huge[mark / 8] >> mark % 8 & 1;
}

/* Returns whether this is its first use. */
INLINE bool use_page_first(struct commons *commons, uint64_t page) {
    uint64_t mark = (page + (page / USED_MARKS) * 40503) % USED_MARKS;
    if (commons->used[mark / 8] >> mark % 8 & 1)
        return false;
    commons->used[mark / 8] |= (uint8_t)(1 << mark % 8);
    return true;
}

/* Asks the kernel which mappings have huge pages, or with `as_asked`, which the program wanted them
 * for. Takes the lock. */
void commons_find_huge_pages(struct commons *commons, bool as_asked);

/* --- Lines ------------------------------------------------------------------------------------ */

/* A thread's epoch is this many modelled instructions. */
enum { EPOCH_INSTRUCTIONS = 1 << 14 };

/* What another thread has done to a line. */
struct rival {
    uint64_t pc, address; /* of its last write */
    uint32_t writes;      /* in an epoch, if it is still running and writing; or 0 */
    bool has_written;     /* since this thread last used the line */
};

/* An instruction that has had to wait for a line, which a rival keeps writing. */
struct contention {
    uint64_t pc, address, count;
    struct rival rival;
};

/* Adds it to an exact profile. Takes the lock. */
void contention_report(const struct contention *contention);

/* Notes a use of a line by a thread. */
struct rival commons_use_line(struct commons *commons, uint32_t thread, uint64_t address,
                              bool is_write, uint64_t pc);
