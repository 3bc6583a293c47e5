/* Words as people type them, and text that is safe to show. Nothing here follows the locale. */
#pragma once

#include "base/common.h"

#include <locale.h>
#include <stdio.h>

/* Lower case, with '-' for '_'. */
char th_fold(char letter);

/* Whether two names differ only in letter case, or in '_' for '-'. */
FOR_PAPI bool th_same_name(const char *a, const char *b);

/* The same, for the start of `text`. */
FOR_PAPI bool th_starts_with(const char *text, const char *prefix);

/* Letter for letter. */
bool th_ends_with(const char *text, const char *end);

/* Cuts white space off both ends, in place. */
FOR_PAPI char *th_trim(char *text);

/* A whole decimal or 0x number, and nothing else. */
FOR_PAPI bool th_parse_number(const char *text, uint64_t *number);

/* The same, or a size in powers of 1024 such as "32K", "1.25 MiB" or "2gb". */
bool th_parse_size(const char *text, uint64_t *bytes);

/* Finds, among the names offered, the one nearest to a mistyped one. */
struct th_nearest {
    const char *typed;
    char best[128];
    size_t distance;
};
void th_nearest_offer(struct th_nearest *nearest, const char *name);

/* Whether it is near enough to be what was meant. */
bool th_nearest_is_close(const struct th_nearest *nearest);

/* The index of `word` in `choices`, which ends with NULL. `what` names the setting in the error. */
int th_choose(const char *what, const char *word, const char *const *choices);

/* Adds a clause to the text in a buffer, after "; " if it is not the first. What does not fit is
 * cut. */
PRINTF(3) void th_note_add(char *note, size_t size, const char *format, ...);

/* The bytes in the character at `text`, or 0 if it is not valid UTF-8. */
FOR_PAPI size_t th_utf8_length(const char *text);

/* Whether two texts are the same. Either may be NULL, which is the same as "". */
static inline bool th_same_text(const char *a, const char *b) {
    return a == b || __builtin_strcmp(a ?: "", b ?: "") == 0;
}

/* Whether it is all printable ASCII. */
bool th_is_plain(const char *text);

/* Writes `text` with all that would steer a terminal, or is not UTF-8, spelled out as in \x1b. */
void th_put_visible(const char *text, FILE *stream);

enum { LONGEST_SPELLING = 12 };

/* Copies the character at *text, or its spelling, to `to`. Moves *text past it, and returns the end
 * of the copy, which has no NUL. */
char *th_copy_visible(char *to, const char **text);

/* The terminal columns that UTF-8 `text` takes. */
size_t th_text_width(const char *text);

/* Writes "tallyho: ", the message and a newline on stderr. It needs no memory. */
FOR_PAPI PRINTF(1) void th_complain(const char *format, ...);

/* The value of one of our environment variables. NULL when it is empty, and in a setuid program. */
FOR_PAPI const char *th_setting(const char *name);

/* The program may have a locale of its own, with a decimal comma. Between these two, the calling
 * thread has the C locale. */
locale_t th_c_locale_enter(void);
void th_c_locale_leave(locale_t before);
