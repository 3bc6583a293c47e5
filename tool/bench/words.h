/* From a command as it was typed to the words that start it. */
#pragma once

#include "base/common.h"

/* A list that ends with NULL, and owns its words. Start it at zero. */
struct th_words {
    char **each;
    size_t count;
};

/* Takes over `word`, which is NULL if there was no memory for it. */
int th_words_add(struct th_words *words, char *word);

/* Adds the words of `text`, with quotes and backslashes as in sh. Fails on anything else that a
 * shell would act on, such as a pipe or a variable. */
int th_words_split(struct th_words *words, const char *text);

void th_words_free(struct th_words *words);

/* Whether it is the name or path of sh, or of a well-known shell like it. */
bool th_word_is_shell(const char *word);
