/* One process's address space, which turns its addresses into places. */
#pragma once

#include "symbols/area.h"
#include "symbols/modules.h"

#include <sys/types.h>

struct th_space;

/* Both give NULL without memory. `pid` finds the process's perf map file. */
struct th_space *th_space_new(struct th_modules *modules, pid_t pid);
struct th_space *th_space_fork(const struct th_space *parent, pid_t pid);
void th_space_free(struct th_space *space);

/* Takes the place of whatever it overlaps. */
int th_space_map(struct th_space *space, const struct th_area *area);

/* The same for each line of `text`, which is as /proc/PID/maps has it. */
int th_space_map_text(struct th_space *space, const char *text);

/* Any address has a place, in "[unknown]" if need be. A module's .bss counts as the module's. */
struct th_place th_space_place(struct th_space *space, uint64_t address);

/* Whether there can be code at the address, as far as the mappings tell. */
bool th_space_has_code(struct th_space *space, uint64_t address);

struct th_modules *th_space_modules(const struct th_space *space);
