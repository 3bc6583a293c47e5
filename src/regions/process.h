/* What a process knows of regions: their names, and the threads that have them. */
#pragma once

#include "base/common.h"
#include "regions/thread.h"

/* ---- Names ----
 * Gives each region name a small number, which stays good across fork. */

struct th_name {
    uint64_t hash;
    uint32_t id; /* from 1 */
    uint32_t length;
    char text[];
};

/* NULL for a name that has no number yet. Takes no lock. */
const struct th_name *th_name_find(const char *text);

/* Finds or adds it, under th_regions_lock(). NULL without memory. */
const struct th_name *th_name_add(const char *text);

/* ---- Threads ----
 * Which threads have regions: their arrival, their end, and fork. */

/* The calling thread's state; never NULL. It is th_no_thread before the first probe, and
 * th_busy_thread while the library is at work, when probes in code that it calls do nothing. */
extern FAST_THREAD_LOCAL struct th_thread *th_self __attribute__((visibility("hidden")));
extern struct th_thread th_no_thread, th_busy_thread;

static inline bool th_thread_is_real(const struct th_thread *thread) {
    return thread != &th_no_thread && thread != &th_busy_thread;
}

/* Brackets the library's own work, which also must not change errno or be cancelled. */
struct th_own_work {
    struct th_thread *thread;
    int saved_errno, cancel_state;
};
struct th_own_work th_own_work_begin(void);
void th_own_work_end(const struct th_own_work *work);

/* NULL before the first region, also in a forked child. */
struct th_process_log *th_process_log(void);

/* Marks the log's times, if any thread has been translated by now. */
void th_process_note_translation(void);

/* Starts the log if need be. Returns 1 if it did, else 0 or -errno. */
int th_process_start(void);

/* Once it has started: has report.c settle where the regions will be saved. */
void th_report_prepare(void);

int th_process_add_events(const char *list);

/* Whether they were among the events named, though every region has them anyway. */
bool th_process_asks_for_ticks(void);

/* State for the calling thread, which ends with it. NULL without memory. */
struct th_thread *th_process_add_thread(void);

/* State that no report lists, and giving it up. */
struct th_thread *th_process_scratch_thread(void);
void th_process_drop_scratch_thread(struct th_thread *thread);

/* In a forked child, a region that was open at the fork is the parent's to count. If region `id` is
 * one of those, this forgets it and those inside it, and returns true. */
bool th_process_end_inherited(uint32_t id);
bool th_process_has_inherited(void);
