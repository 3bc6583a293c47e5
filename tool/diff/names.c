#include "diff/names.h"

#include "base/shortage.h"
#include "base/text.h"

#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>

/* ---- Functions ---- */

#define DIGITS "0123456789"
#define HEX DIGITS "abcdef"
#define CLONE " [clone " /* the C++ demangler puts each suffix in one of these */

static bool is_at_boundary(const char *at) {
    return !*at || strchr(".]@ ", *at);
}

/* Each of these gives the length of what starts at `at`, or 0. */

/* As in ".12". */
static size_t number_length(const char *at) {
    size_t digits = *at == '.' ? strspn(at + 1, DIGITS) : 0;
    return digits > 0 && is_at_boundary(at + 1 + digits) ? 1 + digits : 0;
}

/* GCC's, LLVM's and BOLT's marks for a copy or a piece of a function, or for a local one. Go and
 * Java have dots in their names, so a word counts only with its number, or at the end of a name.
 * OpenMP's regions, coroutines' parts and versions for a CPU are left as functions of their own. */
static size_t suffix_length(const char *at) {
    static const char *const numbered[] = {
        ".llvm",   ".lto_priv", ".constprop",  ".isra",        ".part",    ".cold", ".clone",
        ".__uniq", ".__part",   ".localalias", ".specialized", ".content", ".org",  ".warm"};
    static const char *const bare[] = {".cold",    ".localalias", ".argprom", ".argelim",
                                       ".retelim", ".cfi",        ".lto_priv"};
    for (size_t i = 0; i < LENGTH(numbered); i++) {
        size_t length = strlen(numbered[i]), number;
        if (!th_starts_with(at, numbered[i]) || !number_length(at + length))
            continue;
        while ((number = number_length(at + length)))
            length += number;
        return length;
    }
    for (size_t i = 0; i < LENGTH(bare); i++) {
        const char *end = th_starts_with(at, bare[i]) ? at + strlen(bare[i]) : NULL;
        if (end && (!*end || *end == ']' || number_length(end) || suffix_length(end)))
            return (size_t)(end - at);
    }
    return 0;
}

static size_t clone_length(const char *at) {
    if (!th_starts_with(at, CLONE))
        return 0;
    const char *end = at + strlen(CLONE);
    for (size_t length; (length = suffix_length(end) ?: number_length(end));)
        end += length;
    return *end == ']' ? (size_t)(end + 1 - at) : 0;
}

static size_t hash_length(const char *at) {
    static const struct {
        const char *before, *after;
        size_t fewest, most; /* hexadecimal digits */
    } hashes[] = {
        {"::h", "", 16, 16},   /* Rust's of a function */
        {"[", "]", 14, 16},    /* Rust's of a crate */
        {".llvm.", "", 8, 16}, /* older LLVM's of a module */
        {"$", "", 32, 32},     /* LLVM's, under control-flow integrity */
        {".", "", 32, 32},     /* the same */
        {"/0x", "", 8, 16},    /* the address of a hidden class in a JVM, such as a lambda's */
        {".0x", "", 8, 16},
    };
    for (size_t i = 0; i < LENGTH(hashes); i++) {
        if (!th_starts_with(at, hashes[i].before))
            continue;
        const char *start = at + strlen(hashes[i].before);
        size_t digits = strspn(start, HEX "ABCDEF");
        if (digits >= hashes[i].fewest && digits <= hashes[i].most &&
            th_starts_with(start + digits, hashes[i].after))
            return (size_t)(start - at) + digits + strlen(hashes[i].after);
    }
    return 0;
}

/* A number that only keeps two names apart, after `kept`: in C's "f.12", Clang's ".omp_outlined..3"
 * and a JVM's "A$$Lambda$14". In Go's "main.f.func1.2" it tells which closure this is. */
static size_t serial_length(const char *kept, const char *at) {
    if (*at == '$' && th_ends_with(kept, "$$Lambda"))
        return strspn(at + 1, DIGITS) ? 1 + strspn(at + 1, DIGITS) : 0;
    size_t length = number_length(at);
    return length && (!strpbrk(kept, ". ") || strstr(kept, "omp_outlined")) ? length : 0;
}

const char *th_function_stem(struct th_arena *arena, const char *name) {
    char *stem = th_needed(calloc(strlen(name) + 1, 1)), *end = stem;
    for (const char *at = name; stem && *at;) {
        size_t length = 0;
        if (at > name && strchr(" .:[$/", *at))
            length = clone_length(at)
                         ?: suffix_length(at) ?: hash_length(at) ?: serial_length(stem, at);
        if (length == 0)
            *end++ = *at;
        at += length ?: 1;
    }
    const char *kept = th_text(arena, stem) ?: "";
    free(stem);
    return kept;
}

/* ---- Modules ---- */

const char *th_module_stem(struct th_arena *arena, const char *path) {
    const char *name = basename(path), *version = strstr(name, ".so.");
    return th_format(arena, "%.*s", version ? (int)(version + strlen(".so") - name) : INT32_MAX,
                     name);
}

/* ---- Events ---- */

#define USER_MODE ":u"

bool th_names_user_mode(const char *event) {
    return th_ends_with(event, USER_MODE);
}

const char *th_other_spelling(struct th_arena *arena, const char *event) {
    return th_names_user_mode(event)
               ? th_format(arena, "%.*s", (int)(strlen(event) - strlen(USER_MODE)), event)
               : th_format(arena, "%s" USER_MODE, event);
}

bool th_is_fixed_rate_estimate(const struct th_figure *figure) {
    return figure && figure->source == ORIGIN_ESTIMATED &&
           fnmatch("CPU time at [0-9]*", figure->note ?: "", 0) == 0;
}
