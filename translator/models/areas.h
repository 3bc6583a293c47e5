/* The mappings that samples have fallen in. */
#pragma once

#include "core/thread.h"

/* --- Areas ------------------------------------------------------------------------------------ */

/* The mappings that samples have fallen in. The host is shown each that may have names, while the
 * process waits. In case it cannot look, what /proc says of each is also written in the
 * calling-context tree. */

struct area {
    struct tr_range range;
    uint32_t node;    /* in the calling-context tree; 0 if nothing is known of it */
    bool has_symbols; /* it may have, so that the addresses in it are worth keeping apart */
    bool is_generated;
};

/* Takes the lock. */
struct area area_at(struct tr_context *context, uint64_t address);

/* Call these under the lock. */
struct area area_find(struct tr_context *context, uint64_t address);
void areas_forget(struct tr_range changed);

/* Shows the host a file that has just been mapped as code, which the program may delete at once. */
void areas_show_file(struct tr_context *context, int descriptor, uint64_t address);

/* In the child of a fork, whose generated code is its own from here on. */
void areas_after_fork(void);

/* Whether any sample has fallen in generated code. */
bool areas_have_generated(void);

/* Counts the changes to mappings, but for new ones of data. */
uint32_t areas_changes(void);

/* Changes whenever an address may have come to mean other code. */
uint32_t areas_epoch(void);
