/* The setup that commands run in: their environment and, in a repeatable run, their machine. There
 * is one for the whole of tallyho's run. A result records it, since it may move counts as much as a
 * change to the program does. */
#pragma once

#include "count/sources/layout.h"
#include "result/result.h"
#include "translator.h"

/* ---- Choosing it ---- */

/* Takes NAME or NAME=VALUE, as --env does. The text must last. */
int th_setup_add_variable(const char *text);

/* Every command that is translated from now on sees the fixed machine, with this level of x86-64.
 * `date_s` is 0 for the real date. */
int th_setup_fix_machine(unsigned level, uint64_t date_s);

bool th_setup_is_repeatable(void);

/* ---- Using it ---- */

/* Fails if the run is to be repeatable, and nothing will be translated. `layout` may be NULL. */
int th_setup_check(bool translates, const struct th_layout *layout);

/* The environment for a command, or NULL for our own. It lasts until the next call. */
char *const *th_setup_environment(const char *program);

/* Adds it to the result of a command that has ended, or to that of several runs after each.
 * `translation` may be NULL. */
void th_setup_record(struct th_result *result, const struct tr_command *translation);

/* For a command that has our own standard streams. */
void th_setup_record_streams(struct th_result *result);
