#include "base/output_name.h"

#include "base/error.h"
#include "base/output.h"
#include "base/rank.h"

#include <stdarg.h>
#include <string.h>
#include <sys/utsname.h>
#include <unistd.h>

struct name {
    char *text;
    size_t length; /* PATH_MAX once it is too long */
    bool has_rank, has_pid;
};

PRINTF(2) static void put(struct name *name, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    int length = vsnprintf(name->text + name->length, PATH_MAX - name->length, format, arguments);
    va_end(arguments);
    name->length = MIN(name->length + (size_t)length, PATH_MAX);
}

static void put_placeholder(struct name *name, char letter) {
    struct utsname system;
    name->has_rank |= letter == 'r';
    name->has_pid |= letter == 'p';
    if (letter == 'r')
        put(name, "%u", th_rank() ? th_rank()->rank : 0);
    else if (letter == 'p')
        put(name, "%d", getpid());
    else if (letter == 'h')
        put(name, "%s", uname(&system) == 0 ? system.nodename : "");
    else
        put(name, "%%");
}

/* Any other % stands for itself. */
static void put_expanded(struct name *name, const char *text, const char *end) {
    for (; text < end; text++) {
        if (text[0] == '%' && text + 1 < end && strchr("rhp%", text[1]))
            put_placeholder(name, *++text);
        else
            put(name, "%c", *text);
    }
}

static const char *extension_of(const char *pattern) {
    const char *file = basename(pattern), *dot = strrchr(file, '.');
    return dot && dot > file ? dot : file + strlen(file);
}

int th_output_name(const char *pattern, const char *folder, char path[PATH_MAX]) {
    const char *extension = extension_of(pattern), *end = pattern + strlen(pattern);
    struct name name = {.text = path};
    *path = '\0';
    if (*folder && *pattern != '/' && strcmp(pattern, "-") != 0)
        put(&name, "%s/", folder);
    put_expanded(&name, pattern, extension);
    size_t stem_length = name.length;
    put_expanded(&name, extension, end);

    bool needs_rank = th_rank() && th_rank()->size != 1 && !name.has_rank;
    bool needs_pid = th_is_forked_child() && !name.has_pid;
    if ((needs_rank || needs_pid) && th_output_is_replaced(path)) {
        name.length = stem_length;
        if (needs_rank)
            put(&name, ".%u", th_rank()->rank);
        if (needs_pid)
            put(&name, ".%d", getpid());
        put_expanded(&name, extension, end);
    }
    if (name.length < PATH_MAX)
        return 0;
    *path = '\0';
    return FAIL(ENAMETOOLONG, "cannot write \"%.200s...\": %s", pattern,
                th_error_words(ENAMETOOLONG));
}
