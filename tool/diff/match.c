#include "diff/match.h"

#include "diff/parts.h"
#include "result/document.h"

#include <stdlib.h>
#include <string.h>

/* What two subjects may have in common, from the surest to the least sure. */
enum likeness {
    SAME_NAME_AND_COMMAND,
    SAME_NAME,
    SAME_COMMAND,
    SAME_BUT_FOR_FOLDERS,
    SAME_ARGUMENTS,
    SAME_PLACE,
    LIKENESSES
};

static json_t *words_of(const json_t *subject, enum likeness likeness) {
    json_t *words = json_array(), *word;
    size_t i;
    json_array_foreach (json_object_get(subject, "command"), i, word) {
        const char *text = json_string_value(word);
        if (likeness == SAME_BUT_FOR_FOLDERS || likeness == SAME_ARGUMENTS)
            text = basename(text);
        if (i > 0 || likeness != SAME_ARGUMENTS)
            json_array_append_new(words, json_string(text));
    }
    if (json_array_size(words) > 0)
        return words;
    json_decref(words);
    return NULL;
}

/* What must be equal, or NULL if the subject has no such thing. */
static json_t *feature_of(const json_t *subject, size_t place, enum likeness likeness) {
    json_t *name = json_object_get(subject, "label") ?: json_object_get(subject, "function");
    switch (likeness) {
    case SAME_NAME_AND_COMMAND:
        return json_pack("[O?, o?, b]", name, words_of(subject, likeness),
                         th_is_benchmark(subject));
    case SAME_NAME:
        return json_incref(name);
    case SAME_COMMAND:
    case SAME_BUT_FOR_FOLDERS:
        return words_of(subject, likeness);
    case SAME_ARGUMENTS:
        return name ? NULL : words_of(subject, likeness);
    case SAME_PLACE:
    case LIKENESSES:
        break;
    }
    return name ? NULL : th_json_number(place);
}

/* For the caller to free, or NULL. The points of a sweep match only if their parameters do. */
static char *key_of(const json_t *subject, size_t place, enum likeness likeness) {
    json_auto_t *key = json_pack("[o, O?]", feature_of(subject, place, likeness),
                                 json_object_get(subject, "parameters"));
    return key ? json_dumps(key, JSON_SORT_KEYS) : NULL;
}

/* The places of the subjects that are still free, in lists by their keys. */
static json_t *group(const json_t *subjects, const json_t *partners, enum likeness likeness) {
    json_t *groups = json_object();
    for (size_t i = 0; i < json_array_size(subjects); i++) {
        if (!json_is_null(json_array_get(partners, i)))
            continue;
        char *key = key_of(json_array_get(subjects, i), i, likeness);
        if (key)
            th_json_append(groups, key, th_json_number(i));
        free(key);
    }
    return groups;
}

struct side {
    const json_t *subjects;
    json_t *partners; /* for each subject, its partner or null */
};

static void join(struct side old, size_t i, struct side new, size_t j) {
    json_array_set(old.partners, i, json_array_get(new.subjects, j));
    json_array_set(new.partners, j, json_array_get(old.subjects, i));
}

/* Several with one key are matched in their order, but only if both sides have as many: otherwise
 * it would be a guess which one was added or removed. */
static void match_by(struct side old, struct side new, enum likeness likeness) {
    json_auto_t *old_groups = group(old.subjects, old.partners, likeness);
    json_auto_t *new_groups = group(new.subjects, new.partners, likeness);
    const char *key;
    json_t *places;
    json_object_foreach (old_groups, key, places) {
        const json_t *others = json_object_get(new_groups, key);
        if (json_array_size(others) == json_array_size(places))
            for (size_t i = 0; i < json_array_size(places); i++)
                join(old, th_json_whole(json_array_get(places, i)), new,
                     th_json_whole(json_array_get(others, i)));
    }
}

static json_t *no_partners(const json_t *subjects) {
    json_t *partners = json_array();
    for (size_t i = 0; i < json_array_size(subjects); i++)
        json_array_append_new(partners, json_null());
    return partners;
}

json_t *th_subjects_match(const json_t *old, const json_t *new) {
    json_auto_t *old_partners = no_partners(old), *new_partners = no_partners(new);
    struct side before = {old, old_partners}, after = {new, new_partners};
    bool are_as_many = json_array_size(old) == json_array_size(new);
    if (are_as_many && json_array_size(old) == 1)
        join(before, 0, after, 0);
    for (enum likeness likeness = 0; likeness < LIKENESSES; likeness++)
        if (likeness != SAME_PLACE || are_as_many)
            match_by(before, after, likeness);

    json_t *pairs = json_array(), *partner;
    size_t i;
    json_array_foreach (old_partners, i, partner)
        json_array_append_new(pairs, json_pack("{s:O, s:O*}", "old", json_array_get(old, i), "new",
                                               json_is_null(partner) ? NULL : partner));
    json_array_foreach (new_partners, i, partner)
        if (json_is_null(partner))
            json_array_append_new(pairs, json_pack("{s:O}", "new", json_array_get(new, i)));
    return pairs;
}
