#include "profile/names.h"

#include "base/error.h"
#include "base/text.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

/* ---- Shorter forms ---- */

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

/* In place: "f(int) const [clone .cold]" becomes "f", as does C's "f.part.0". */
static void cut_arguments(char *name) {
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
    bool follows_operator = at - name >= 2 && at[-2] == '<'; /* as in "operator< <char>" */
    if (*at != '<' || at == name || (strchr(" :(", at[-1]) && !follows_operator))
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

/* Drops template arguments and ABI tags. */
static void cut_templates(char *name) {
    replace_templates(name, "");
}

static void replace_arguments(char *name) {
    char *arguments = find_arguments(name);
    const char *rest = strrchr(name, ')');
    if (arguments && rest - arguments > (ptrdiff_t)strlen("(...")) {
        memmove(arguments + strlen("(..."), rest, strlen(rest) + 1);
        memset(arguments + 1, '.', strlen("..."));
    }
}

/* Drops the outermost namespace or class, and gives whether there was one. */
static bool cut_scope(char *name) {
    int depth = 0;
    for (const char *at = name; *at; at++) {
        depth += (strchr("<({[", *at) != NULL) - (strchr(">)}]", *at) != NULL);
        if (depth == 0 && at[0] == ':' && at[1] == ':') {
            memmove(name, at + 2, strlen(at + 2) + 1);
            return true;
        }
    }
    return false;
}

/* Of "f [libm.so.6+0x8bf0]" it is the address that sets the function apart. Without one, the
 * module's name keeps what room the function's leaves. */
static void cut_module(char *name, size_t bytes) {
    enum { FEWEST_LETTERS = 4 };
    char *module = strrchr(name, '[');
    if (!module || module == name || module[-1] != ' ' || !th_ends_with(++module, "]"))
        return;
    const char *address = strstr(module, "+0x");
    size_t others = (size_t)(module - name) + strlen("...]");
    size_t kept = MAX(bytes - MIN(bytes, others), FEWEST_LETTERS);
    while (kept > 0 && kept < strlen(module) && th_utf8_length(module + kept) == 0)
        kept--;
    if (address)
        memmove(module, address, strlen(address) + 1);
    else if (kept + strlen("...]") < strlen(module))
        stpcpy(module + kept, "...]");
}

static struct th_short_name abbreviated(const char *name, size_t bytes) {
    struct th_short_name brief;
    if ((size_t)snprintf(brief.text, sizeof brief.text, "%s", name) >= sizeof brief.text)
        memcpy(brief.text + sizeof brief.text - sizeof "...", "...", sizeof "...");
    if (strlen(brief.text) > bytes)
        replace_templates(brief.text, "<...>");
    if (strlen(brief.text) > bytes)
        replace_arguments(brief.text);
    return brief;
}

struct th_short_name th_short_name(const char *name) {
    return abbreviated(name, LONG_NAME);
}

struct th_short_name th_name_within(const char *name, size_t bytes) {
    struct th_short_name brief = abbreviated(name, bytes);
    char *arguments = find_arguments(brief.text);
    if (strlen(brief.text) > bytes && arguments)
        *arguments = '\0';
    if (strlen(brief.text) > bytes)
        cut_templates(brief.text);
    if (strlen(brief.text) > bytes)
        cut_module(brief.text, bytes);
    while (strlen(brief.text) > bytes && cut_scope(brief.text))
        continue;
    return brief;
}

size_t th_name_length(const char *text) {
    bool has_mark = th_ends_with(text, INLINED_MARK) || th_ends_with(text, FRAMES_MARK);
    const char *open = has_mark ? strrchr(text, '(') : NULL;
    return open && open > text ? (size_t)(open - 1 - text) : strlen(text);
}

void th_name_abridge(char *text, size_t length, size_t bytes) {
    char *rest = text + length, first = *rest;
    size_t rest_bytes = strlen(rest);
    *rest = '\0';
    struct th_short_name brief = th_name_within(text, bytes - MIN(bytes, rest_bytes));
    *rest = first;
    memmove(mempcpy(text, brief.text, strlen(brief.text)), rest, rest_bytes + 1);
}

bool th_is_loader(const char *module_name) {
    return th_starts_with(module_name, "ld-") && strstr(module_name, ".so");
}

/* ---- Spelling ---- */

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

/* ---- Choosing a function ---- */

enum { LONGEST_NAME = 4096 };

/* From the strictest to the loosest. */
enum likeness { SAME, AS_SHOWN, NO_ARGUMENTS, NO_TEMPLATES, NO_SCOPE, CUT_DOWN, UNLIKE };

static bool is_same_but_spaces(const char *a, const char *b) {
    for (;; a++, b++) {
        a += strspn(a, " ");
        b += strspn(b, " ");
        if (*a != *b || !*a)
            return *a == *b;
    }
}

/* Whether `name` is `typed` behind a scope or a return type. */
static bool ends_with_word(const char *name, const char *typed) {
    size_t length = strlen(name), tail = strlen(typed);
    return length > tail && strcmp(name + length - tail, typed) == 0 &&
           strchr(": *&", name[length - tail - 1]);
}

/* Whether `typed` is `name` with "..." for its middle, as in a table that had no room for it. */
static bool lacks_middle(const char *name, const char *typed) {
    size_t length = strlen(name);
    for (const char *dots = typed; (dots = strstr(dots, "...")); dots++) {
        size_t head = (size_t)(dots - typed), tail = strlen(dots + 3);
        if (head + tail <= length && strncmp(name, typed, head) == 0 &&
            strcmp(name + length - tail, dots + 3) == 0)
            return true;
    }
    return false;
}

static enum likeness compare(const char *name, const char *typed) {
    if (strcmp(name, typed) == 0)
        return SAME;
    /* A table shows the longest form that it has room for. */
    struct th_short_name shown = th_short_name(name);
    if (is_same_but_spaces(name, typed) || is_same_but_spaces(shown.text, typed) ||
        is_same_but_spaces(abbreviated(shown.text, strlen(typed)).text, typed))
        return AS_SHOWN;
    char cut[LONGEST_NAME];
    snprintf(cut, sizeof cut, "%s", name);
    cut_arguments(cut);
    if (is_same_but_spaces(cut, typed))
        return NO_ARGUMENTS;
    bool is_scoped = ends_with_word(name, typed) || ends_with_word(cut, typed);
    cut_templates(cut);
    if (is_same_but_spaces(cut, typed))
        return NO_TEMPLATES;
    if (is_scoped || ends_with_word(cut, typed))
        return NO_SCOPE;
    bool is_cut_down = strcmp(th_name_within(shown.text, strlen(typed)).text, typed) == 0;
    return is_cut_down || lacks_middle(th_name_within(shown.text, 0).text, typed) ? CUT_DOWN
                                                                                  : UNLIKE;
}

struct place_name {
    char text[320];
};

static struct place_name place_of(const struct th_function_row *function) {
    struct place_name place;
    snprintf(place.text, sizeof place.text, "%.255s+0x%" PRIx64, function->module_name,
             function->address);
    return place;
}

/* Lower is better. Any function of the name comes before those that it was inlined into. */
static unsigned rate(const struct th_profile_data *data, const struct th_function_row *function,
                     const char *typed) {
    if (strcmp(th_profile_label(data, function->label), typed) == 0 ||
        th_same_name(place_of(function).text, typed))
        return SAME;
    unsigned own = compare(function->record->name, typed), inlined = UNLIKE;
    if (own != UNLIKE)
        return own;
    for (uint32_t i = function->first_line; i != NO_ROW; i = data->lines[i].next) {
        const struct th_line_row *line = &data->lines[i];
        if (line->caller != NO_ROW && th_tracks_any(function->samples)) {
            unsigned rating = compare(th_profile_label(data, line->label), typed);
            inlined = MIN(inlined, rating);
        }
    }
    return UNLIKE + inlined;
}

static int fail_unknown(const struct th_profile_data *data, const char *typed) {
    struct th_nearest nearest = {.typed = typed};
    for (uint32_t i = 0; i < data->function_count; i++) {
        char name[LONGEST_NAME];
        snprintf(name, sizeof name, "%s", data->functions[i].record->name);
        cut_arguments(name);
        th_nearest_offer(&nearest, name);
    }
    const char *lack = data->events ? "no function" : "no samples in a function";
    if (th_nearest_is_close(&nearest))
        return FAIL(ENOENT, "the profile has %s \"%.200s\"; the nearest is \"%s\"", lack, typed,
                    nearest.best);
    if (!data->events && !data->has_stacks)
        return FAIL(ENOENT,
                    "no sample fell in a function \"%.200s\" itself; if its time is in "
                    "what it calls, `tallyho profile -g` shows that, and `--top all` lists the "
                    "functions that have samples",
                    typed);
    return FAIL(ENOENT, "the profile has %s \"%.200s\"; `--top all` lists them", lack, typed);
}

/* What to type for just this function, and what it is. */
static void describe(const struct th_profile_data *data, const struct th_function_row *function,
                     char *text, size_t size) {
    const char *file = basename(th_profile_file(data, function->file));
    if (th_is_known(function->record->address))
        snprintf(text, size, "%.100s (%.100s%s%.40s)", place_of(function).text,
                 th_short_name(function->record->name).text, *file ? " in " : "", file);
    else
        snprintf(text, size, "\"%.200s\"", th_profile_label(data, function->label));
}

static int fail_ambiguous(const struct th_profile_data *data, const char *typed,
                          const unsigned *ratings, unsigned best, size_t count) {
    char list[400] = "", candidate[256];
    size_t listed = 0, used = 0;
    for (uint32_t i = 0; i < data->function_count; i++) {
        if (ratings[i] != best)
            continue;
        describe(data, &data->functions[i], candidate, sizeof candidate);
        if (used + strlen(candidate) + 2 >= sizeof list)
            break;
        used += (size_t)snprintf(list + used, sizeof list - used, "%s%s", listed++ ? ", " : "",
                                 candidate);
    }
    return FAIL(ENOENT, "\"%.60s\" %s %zu functions; give one of %s%s", typed,
                best < UNLIKE ? "may mean" : "was inlined into", count, list,
                listed < count ? ", ..." : "");
}

int th_choose_function(const struct th_profile_data *data, const char *typed, uint32_t *function) {
    unsigned *ratings = calloc((size_t)data->function_count + 1, sizeof *ratings),
             best = 2 * UNLIKE;
    if (!ratings)
        return FAIL_MEMORY();
    size_t count = 0;
    for (uint32_t i = 0; i < data->function_count; i++) {
        ratings[i] = rate(data, &data->functions[i], typed);
        if (ratings[i] < best) {
            best = ratings[i];
            *function = i;
            count = 0;
        }
        count += ratings[i] == best;
    }
    int status = 0;
    if (best == 2 * UNLIKE)
        status = fail_unknown(data, typed);
    else if (count > 1)
        status = fail_ambiguous(data, typed, ratings, best, count);
    free(ratings);
    return status;
}
