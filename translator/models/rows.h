/* Where a thread counts for an exact profile: rows of words in the calling-context tree, laid out
 * as sampling.h says. Each belongs to one thread context and one part, so it is added to without a
 * lock, and outlives a process that is killed. */
#pragma once

#include "models/blocks.h"

/* A row is known by its first word. One that finds no room gets the words at NOWHERE, which nobody
 * reads. 0 is for none yet. */
enum { NOWHERE = 1 };

struct rows {
    struct tr_context *context;
    uint64_t *words;
    size_t event_count;
    uint32_t thread_number; /* in its process */
    uint32_t part;          /* its node */
    uint32_t dumps;         /* of its process, when it took that part */
    uint32_t next_word, end_word;
};

/* For a new thread, and again in the child of a fork. */
void rows_open(struct rows *rows, struct tr_context *context);

/* Whether the process has gone on to another part, which rows_open() would take. */
bool rows_are_stale(const struct rows *rows);

/* These find or add one. `home` is the function that a block without a name runs in, or NULL. */
uint32_t rows_for_runs(struct rows *rows, struct logged_block *block, struct function *home);
uint32_t rows_for_steps(struct rows *rows, struct logged_block *block);
uint32_t rows_for_costs(struct rows *rows, struct logged_block *block);
uint32_t rows_for_calls(struct rows *rows, struct logged_block *site, struct function *callee);
struct tr_thread_row *rows_for_thread(struct rows *rows);

/* Ends the process's part. Without a label, that is thrown away. `cause` may be NULL. Call it under
 * the lock. */
void parts_end(struct rows *rows, const char *label, size_t length, struct function *cause);

/* As a program starts; and as its process calls exec, or finds that the call has failed. */
void parts_note_command(const char *const *arguments);
void parts_note_exec(bool is_under_way);

/* In the child of a fork. */
void parts_inherit(void);
