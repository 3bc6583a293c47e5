#include "report/profile/choose_function.h"

#include "base/error.h"
#include "base/text.h"
#include "report/profile/function_names.h"
#include "result/document.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum { LONGEST_NAME = 4096 };

/* From the strictest to the loosest. */
enum likeness { SAME, AS_SHOWN, NO_ARGUMENTS, NO_TEMPLATES, NO_SCOPE, UNLIKE };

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

static enum likeness compare(const char *name, const char *typed) {
    if (strcmp(name, typed) == 0)
        return SAME;
    if (is_same_but_spaces(name, typed) || is_same_but_spaces(th_short_name(name).text, typed))
        return AS_SHOWN;
    char cut[LONGEST_NAME];
    snprintf(cut, sizeof cut, "%s", name);
    th_cut_arguments(cut);
    if (is_same_but_spaces(cut, typed))
        return NO_ARGUMENTS;
    bool is_scoped = ends_with_word(name, typed) || ends_with_word(cut, typed);
    th_cut_templates(cut);
    if (is_same_but_spaces(cut, typed))
        return NO_TEMPLATES;
    return is_scoped || ends_with_word(cut, typed) ? NO_SCOPE : UNLIKE;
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
    unsigned own = compare(th_json_get_text(function->json, "name"), typed), inlined = UNLIKE;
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
        snprintf(name, sizeof name, "%s", th_json_get_text(data->functions[i].json, "name"));
        th_cut_arguments(name);
        th_nearest_offer(&nearest, name);
    }
    return FAIL(ENOENT,
                "the profile has no samples in a function \"%.200s\"; the nearest is \"%s\"", typed,
                nearest.best);
}

/* What to type for just this function, and what it is. */
static void describe(const struct th_profile_data *data, const struct th_function_row *function,
                     char *text, size_t size) {
    const char *file = basename(th_profile_file(data, function->file));
    if (json_object_get(function->json, "address"))
        snprintf(text, size, "%.100s (%.100s%s%.40s)", place_of(function).text,
                 th_short_name(th_json_get_text(function->json, "name")).text, *file ? " in " : "",
                 file);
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
