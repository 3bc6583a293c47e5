#include "report/command_text.h"

#include <string.h>

static void put_word(const char *word, FILE *stream) {
    static const char harmless[] =
        "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+=.,/:@%";
    if (*word && !word[strspn(word, harmless)]) {
        fputs(word, stream);
        return;
    }
    fputc('\'', stream);
    for (; *word; word++)
        if (*word == '\'')
            fputs("'\\''", stream);
        else
            fputc(*word, stream);
    fputc('\'', stream);
}

void th_put_command(const json_t *words, FILE *stream) {
    for (size_t i = 0; i < json_array_size(words); i++) {
        fputs(i > 0 ? " " : "", stream);
        put_word(json_string_value(json_array_get(words, i)), stream);
    }
}
