/* One process's address space, which turns its addresses into places. */
#pragma once

#include "symbols/mapped.h"
#include "symbols/modules.h"

#include <sys/types.h>

struct th_space;

/* These give NULL without memory. Times are on CLOCK_MONOTONIC. */

/* Who a space belongs to. All but `pid` may be 0. */
struct th_owner {
    pid_t pid, parent;
    uint64_t born_ns;    /* a perf map file from before this is not its own */
    bool generates_code; /* or may, even if its mappings do not show it */
};

/* For a new program. */
struct th_space *th_space_new(struct th_modules *modules, struct th_owner owner);

/* For a child that was forked at that time. */
struct th_space *th_space_fork(struct th_space *parent, pid_t pid, uint64_t time_ns);

/* An empty one of the same process, which shares the names of its generated code. */
struct th_space *th_space_beside(struct th_space *other);

void th_space_free(struct th_space *space);

/* Takes the place of whatever it overlaps. Call it soon, so that the file is still to be had. */
int th_space_map(struct th_space *space, const struct th_area *area);

/* The same for each line of `text`, which is as /proc/PID/maps has it. */
int th_space_map_text(struct th_space *space, const char *text);

/* Looks for code of a file that the process has moved to other memory, at the same address. */
void th_space_find_copies(struct th_space *space);

/* Some names are to be had only while the process lives, or depend on when they are seen: those of
 * generated code, and of those copies. This looks for them, and returns how soon it should look
 * again, or 0 if the mappings have no such code. */
uint64_t th_space_watch(struct th_space *space);

/* Later places are as of this time, and not as of the end. Returns a time that gives the same
 * places, and stays the same until an address gets another name. */
uint64_t th_space_set_time(struct th_space *space, uint64_t time_ns);

/* Any address has a place, in "[unknown]" if need be. A module's .bss counts as the module's. */
struct th_place th_space_place(struct th_space *space, uint64_t address);

/* Whether the address is in memory that the process's perf map may name. */
bool th_space_is_generated(struct th_space *space, uint64_t address);

/* Whether there can be code at the address, as far as the mappings tell. */
bool th_space_has_code(struct th_space *space, uint64_t address);

struct th_modules *th_space_modules(const struct th_space *space);
