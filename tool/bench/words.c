#include "bench/words.h"

#include "base/error.h"

#include <stdlib.h>
#include <string.h>

#define BLANKS " \t\r\n"
#define NAME_LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_"

int th_words_add(struct th_words *words, char *word) {
    char **each = word ? reallocarray(words->each, words->count + 2, sizeof *each) : NULL;
    if (!each) {
        free(word);
        return FAIL_MEMORY();
    }
    each[words->count++] = word;
    each[words->count] = NULL;
    words->each = each;
    return 0;
}

void th_words_free(struct th_words *words) {
    for (size_t i = 0; i < words->count; i++)
        free(words->each[i]);
    free(words->each);
    *words = (struct th_words){0};
}

static int fail_syntax(const char *text, const char *what, const char *remedy) {
    return FAIL(EINVAL, "commands start without a shell, and \"%.200s\" has %s; add --shell%s",
                text, what, remedy);
}

static bool is_one_of(char letter, const char *letters) {
    return letter && strchr(letters, letter);
}

/* What a shell would make of the character at `at`, or NULL if it would leave it as it is. */
static const char *syntax_at(const char *at, char quote, bool starts_word) {
    if (quote == '\'')
        return NULL;
    if (*at == '`' || (*at == '$' && is_one_of(at[1], NAME_LETTERS "{(?$!#@*-")))
        return "a variable or a substitution";
    if (quote)
        return NULL;
    if (*at == '|')
        return "a pipe";
    if (is_one_of(*at, "<>"))
        return "a redirection";
    if (is_one_of(*at, ";&()"))
        return "a list of commands";
    if (is_one_of(*at, "*?"))
        return "a wildcard";
    if (*at == '~' && starts_word)
        return "a ~ for the home folder";
    return *at == '#' && starts_word ? "a comment" : NULL;
}

/* The bytes of a backslash that joins two lines, or 0. */
static size_t continuation_length(const char *at) {
    return strncmp(at, "\\\n", 2) == 0 ? 2 : strncmp(at, "\\\r\n", 3) == 0 ? 3 : 0;
}

/* Copies the word at *rest, and moves past it. */
static int take_word(const char *text, const char **rest, char *word) {
    const char *at = *rest, *syntax;
    char quote = 0;
    for (; *at && (quote || !is_one_of(*at, BLANKS)); at++) {
        if (*at == quote)
            quote = 0;
        else if (!quote && is_one_of(*at, "'\""))
            quote = *at;
        else if (quote != '\'' && continuation_length(at))
            at += continuation_length(at) - 1;
        else if (*at == '\\' && (quote ? quote == '"' && is_one_of(at[1], "$`\"\\") : at[1] != 0))
            *word++ = *++at;
        else if ((syntax = syntax_at(at, quote, at == *rest)))
            return fail_syntax(text, syntax, ", or put plain text in single quotes");
        else
            *word++ = *at;
    }
    *word = '\0';
    *rest = at;
    return quote ? FAIL(EINVAL, "the command \"%.200s\" lacks a closing %c", text, quote) : 0;
}

static const char *skip_blanks(const char *at, bool *ends_line) {
    for (;; at += continuation_length(at) ?: 1) {
        if (!is_one_of(*at, BLANKS) && !continuation_length(at))
            return at;
        *ends_line |= *at == '\n';
    }
}

int th_words_split(struct th_words *words, const char *text) {
    bool ends_line = false;
    const char *at = skip_blanks(text, &ends_line);
    size_t name_length = strspn(at, NAME_LETTERS);
    if (!*at)
        return FAIL(EINVAL, "a command is empty");
    if (name_length > 0 && at[name_length] == '=')
        return fail_syntax(text, "the setting of a variable", ", or put `env` before it");
    char *word = malloc(strlen(at) + 1);
    int status = word ? 0 : FAIL_MEMORY();
    for (ends_line = false; status == 0 && *at; at = skip_blanks(at, &ends_line))
        status = ends_line ? fail_syntax(text, "several lines", "")
                           : take_word(text, &at, word) ?: th_words_add(words, strdup(word));
    free(word);
    return status;
}

bool th_word_is_shell(const char *word) {
    static const char *const shells[] = {"sh", "ash", "bash", "dash", "ksh", "zsh"};
    for (size_t i = 0; i < LENGTH(shells) && !strpbrk(word, BLANKS); i++)
        if (strcmp(basename(word), shells[i]) == 0)
            return true;
    return false;
}
