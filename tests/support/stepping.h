/* Counts a command's instructions by single-stepping it with ptrace. x86-64 only. */
#pragma once

/* Skips the test where address randomisation cannot be turned off. */
void need_fixed_addresses(void);

/* `words` end with NULL, and run through no shell, which would add to
 * the environment. Their children count too, but they may have no threads. Unless `first_signal` is
 * 0, what comes before that signal is left out. */
double stepped_instructions(const char *const *words, int first_signal);

/* What `tallyho stat` counts for the same command, in the same environment. */
double translated_instructions(const char *const *words);

/* The count and the output under `tallyho stat` must be the same as when it is stepped. */
void assert_counted_as_stepped(const char *const *words);
