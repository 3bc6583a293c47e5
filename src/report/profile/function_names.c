#include "report/profile/function_names.h"

#include "base/text.h"

#include <string.h>

enum { LONG_NAME = 72 };

/* The parenthesis that opens the function's arguments, or NULL. */
static char *find_arguments(char *name) {
    char *at = strrchr(name, ')');
    if (!at || strstr(at, "::"))
        return NULL;
    for (size_t depth = 0; at > name; at--) {
        depth += *at == ')';
        if (*at == '(' && --depth == 0)
            return at;
    }
    return NULL;
}

void th_cut_arguments(char *name) {
    static const char *const clones[] = {".cold",  ".constprop", ".isra",
                                         ".llvm.", ".lto_priv",  ".part"};
    char *end = find_arguments(name);
    if (end)
        *end = '\0';
    for (size_t i = 0; i < LENGTH(clones); i++)
        if ((end = strstr(name, clones[i])))
            *end = '\0';
}

/* The length of the template arguments or ABI tag that start at `at`, or 0. Rust's "<T as Trait>"
 * follows no name, and is not arguments. */
static size_t bracket_length(const char *name, const char *at) {
    if (th_starts_with(at, "[abi:") && strchr(at, ']'))
        return strcspn(at, "]") + 1;
    if (*at != '<' || at == name || strchr(" :(", at[-1]))
        return 0;
    size_t depth = 0;
    for (const char *end = at; *end; end++) {
        depth += *end == '<';
        if (*end == '>' && end[-1] != '-' && --depth == 0)
            return (size_t)(end + 1 - at);
    }
    return 0;
}

/* Puts `mark` in place of all template arguments that are longer than it. */
static void replace_templates(char *name, const char *mark) {
    char *kept = name;
    for (const char *at = name; *at;) {
        size_t length = 1, dropped = bracket_length(name, at);
        if (strncmp(at, "operator<", strlen("operator<")) == 0)
            length = strlen("operator") + strspn(at + strlen("operator"), "<=>");
        if (dropped > strlen(mark)) {
            kept = mempcpy(kept, mark, *at == '<' ? strlen(mark) : 0);
            at += dropped;
        } else {
            kept = (char *)memmove(kept, at, length) + length;
            at += length;
        }
    }
    *kept = '\0';
}

void th_cut_templates(char *name) {
    replace_templates(name, "");
}

struct th_short_name th_short_name(const char *name) {
    struct th_short_name brief;
    if ((size_t)snprintf(brief.text, sizeof brief.text, "%s", name) >= sizeof brief.text)
        memcpy(brief.text + sizeof brief.text - sizeof "...", "...", sizeof "...");
    if (strlen(brief.text) > LONG_NAME)
        replace_templates(brief.text, "<...>");
    char *arguments = strlen(brief.text) > LONG_NAME ? find_arguments(brief.text) : NULL;
    const char *rest = strrchr(brief.text, ')');
    if (arguments && rest - arguments > (ptrdiff_t)strlen("(...")) {
        memmove(arguments + strlen("(..."), rest, strlen(rest) + 1);
        memset(arguments + 1, '.', strlen("..."));
    }
    return brief;
}
