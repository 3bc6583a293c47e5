#include "report/spelling.h"

#include "base/shortage.h"
#include "base/text.h"

#include <stdlib.h>
#include <string.h>

void th_put_name(const char *text, const char *separators, FILE *stream) {
    const char *figures = text + strlen(text);
    while (figures > text && strchr("0123456789. ", figures[-1]))
        figures--;
    for (const char *at = text; *at;) {
        char letter[5] = "";
        size_t length = th_utf8_length(at) ?: 1;
        if (strchr(separators, *at) || (*at == ' ' && (at == text || at >= figures)))
            fprintf(stream, "\\x%02x", (unsigned)*at);
        else
            th_put_visible(memcpy(letter, at, length), stream);
        at += length;
    }
}

char *th_spell_name(const char *text, const char *separators) {
    char *spelled = NULL;
    size_t length;
    FILE *stream = th_memory_stream(&spelled, &length);
    if (!stream)
        return NULL;
    th_put_name(text, separators, stream);
    fclose(stream);
    return spelled;
}
