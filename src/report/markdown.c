/* A backslash stops markup. It does not stop an e-mail address, a mention, an issue's number, an
 * emoji or a formula, which GitHub finds in the text after parsing. Only code is spared there, so
 * a word that could be one of those becomes a code span. */
#include "report/drawing.h"

#include "base/text.h"

#include <string.h>

#define DIGITS "0123456789"
#define LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"

/* Markup stays outside spans, where it is escaped. A bar would end a table's cell even inside. */
#define WORD_ENDS " \\`*[]|~<>&"

static bool is_emoji(const char *at) {
    size_t length = *at == ':' ? strspn(at + 1, LETTERS DIGITS "_+-") : 0;
    return length > 0 && at[1 + length] == ':';
}

/* One of a commit, an issue or a security advisory. */
static bool is_reference(const char *at) {
    size_t length = strspn(at, LETTERS DIGITS);
    if (length >= 7 && strspn(at, DIGITS "abcdefABCDEF") == length && strspn(at, DIGITS) < length)
        return true;
    return th_starts_with(at, "gh-") || th_starts_with(at, "cve-") || th_starts_with(at, "ghsa-");
}

static bool could_come_alive(const char *word, size_t length) {
    for (const char *at = word; at < word + length; at++) {
        bool starts_run = at == word || !strchr(LETTERS DIGITS, at[-1]);
        if (strchr("@#$", *at) || th_starts_with(at, "://") || th_starts_with(at, "www.") ||
            is_emoji(at) || (starts_run && is_reference(at)))
            return true;
    }
    return false;
}

static void put_escaped(const char *text, size_t length, FILE *stream) {
    for (const char *at = text; at < text + length; at++) {
        if (*at == '<' || *at == '>' || *at == '&')
            fputs(*at == '<' ? "&lt;" : *at == '>' ? "&gt;" : "&amp;", stream);
        else
            fprintf(stream, "%s%c", strchr("\\`*_[]|~", *at) ? "\\" : "", *at);
    }
}

void th_put_markdown(const char *text, FILE *stream) {
    for (; *text == ' '; text++)
        fputs("&nbsp;", stream);
    for (size_t length; *text; text += length) {
        length = strcspn(text, WORD_ENDS) ?: 1;
        if (could_come_alive(text, length))
            fprintf(stream, "`%.*s`", (int)length, text);
        else
            put_escaped(text, length, stream);
    }
}

void th_put_markdown_line(const char *text, FILE *stream) {
    size_t digits = strspn(text, DIGITS);
    const char *mark = text + digits;
    bool is_block = digits ? *mark && strchr(".)", *mark) && (!mark[1] || mark[1] == ' ')
                           : *mark && strchr("-+", *mark);
    if (is_block && !could_come_alive(text, strcspn(text, WORD_ENDS))) {
        fprintf(stream, "%.*s\\%c", (int)digits, text, *mark);
        text = mark + 1;
        for (; *text == ' '; text++)
            fputc(' ', stream);
    }
    th_put_markdown(text, stream);
}
