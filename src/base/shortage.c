#include "base/shortage.h"

#include "base/error.h"

#include <stdio_ext.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>

static __thread int noted;

bool th_shortage_note(int error) {
    bool is_shortage = error == ENOMEM || error == EMFILE || error == ENFILE;
    if (is_shortage && noted != ENOMEM)
        noted = error;
    return is_shortage;
}

void *th_needed(void *made) {
    if (!made)
        th_shortage_note(ENOMEM);
    return made;
}

int th_shortage(void) {
    return noted;
}

void th_shortage_forget(void) {
    noted = 0;
}

static bool is_limited(int resource) {
    struct rlimit limit;
    return getrlimit(resource, &limit) == 0 && limit.rlim_cur != RLIM_INFINITY;
}

bool th_memory_is_limited(void) {
    return is_limited(RLIMIT_AS) || is_limited(RLIMIT_DATA);
}

int th_memory_check(void) {
    if (noted == ENOMEM)
        return FAIL(ENOMEM, "out of memory%s",
                    is_limited(RLIMIT_AS)     ? "; raise `ulimit -v`"
                    : is_limited(RLIMIT_DATA) ? "; raise `ulimit -d`"
                                              : "");
    return 0;
}

int th_shortage_check(void) {
    if (noted && noted != ENOMEM)
        return FAIL(noted, "the result is incomplete: %s%s", th_error_words(noted),
                    noted == EMFILE ? "; raise `ulimit -n`" : "");
    return th_memory_check();
}

struct memory_stream {
    char *bytes; /* NULL once it could not grow */
    size_t used, room;
    char **text;
    size_t *length;
};

/* After a failure it goes on taking text, and drops it, so that the writer gets to its end fast. */
static ssize_t append(void *cookie, const char *bytes, size_t length) {
    struct memory_stream *self = cookie;
    if (self->bytes && self->used + length >= self->room) {
        self->room = MAX(self->room + self->room / 2, self->used + length + 1);
        char *larger = realloc(self->bytes, self->room);
        if (!larger)
            free(self->bytes);
        self->bytes = larger;
    }
    if (self->bytes) {
        memcpy(self->bytes + self->used, bytes, length);
        self->used += length;
    }
    return (ssize_t)length;
}

static int hand_over(void *cookie) {
    struct memory_stream *self = cookie;
    char *text = *self->text = th_needed(self->bytes);
    if (text) {
        text[self->used] = '\0';
        *self->length = self->used;
    }
    free(self);
    return text ? 0 : EOF;
}

FILE *th_memory_stream(char **text, size_t *length) {
    enum { FIRST_ROOM = 64 };
    *text = NULL;
    *length = 0;
    struct memory_stream *self = malloc(sizeof *self);
    cookie_io_functions_t functions = {.write = append, .close = hand_over};
    FILE *stream = th_needed(self ? fopencookie(self, "w", functions) : NULL);
    if (!stream) {
        free(self);
        return NULL;
    }
    *self = (struct memory_stream){malloc(FIRST_ROOM), 0, FIRST_ROOM, text, length};
    __fsetlocking(stream, FSETLOCKING_BYCALLER);
    return stream;
}
