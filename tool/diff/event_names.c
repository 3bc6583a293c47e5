#include "diff/event_names.h"

#include "base/error.h"
#include "diff/obstacles.h"
#include "result/document.h"

#include <stdio.h>
#include <string.h>

#define USER_MODE ":u"

static size_t length_without_mode(const char *name) {
    const char *mode = strrchr(name, ':');
    return mode && strcmp(mode, USER_MODE) == 0 ? (size_t)(mode - name) : strlen(name);
}

void th_other_spelling(const char *name, char other[EVENT_NAME_SIZE]) {
    size_t length = length_without_mode(name);
    snprintf(other, EVENT_NAME_SIZE, "%.*s%s", (int)length, name, name[length] ? "" : USER_MODE);
}

bool th_counts_user_mode(const json_t *figure) {
    const char *source = th_json_get_text(figure, "source");
    return strcmp(source, th_origin_name(ORIGIN_KERNEL)) != 0 &&
           strcmp(source, th_origin_name(ORIGIN_CLOCK)) != 0;
}

/* The members of a subject that have "counts", or are lists of what has. */
static const char *const holders[] = {"regions", "regions_total", "series", "runs"};

/* Adds a figure for each event of a subject, a holder or a list of holders. */
static void gather(const json_t *owner, json_t *events) {
    json_object_update(events, json_object_get(owner, "counts"));
    for (size_t i = 0; i < json_array_size(owner); i++)
        gather(json_array_get(owner, i), events);
    for (size_t i = 0; json_is_object(owner) && i < LENGTH(holders); i++)
        gather(json_object_get(owner, holders[i]), events);
}

static json_t *events_of(const json_t *subject) {
    json_t *events = json_object(), *profile = json_object_get(subject, "profile");
    gather(subject, events);
    if (profile)
        json_object_set(events, th_json_get_text(profile, "event"), profile);
    return events;
}

/* The names in `own` that must lose their ":u", each with the name that is left. */
static json_t *renamings(json_t *own, const json_t *other) {
    json_t *found = json_object(), *figure;
    const char *name;
    json_object_foreach (own, name, figure) {
        char plain[EVENT_NAME_SIZE];
        th_other_spelling(name, plain);
        const json_t *partner = json_object_get(other, plain);
        if (name[length_without_mode(name)] && partner && !json_object_get(other, name) &&
            !json_object_get(own, plain) && th_counts_user_mode(figure) &&
            th_counts_user_mode(partner) && !th_is_fixed_rate_estimate(partner))
            json_object_set_new(found, name, json_string(plain));
    }
    return found;
}

static json_t *renamed(json_t *owner, const json_t *names);

static bool rename_members(json_t *owner, const json_t *names) {
    json_auto_t *counts = json_object();
    const char *name;
    json_t *member;
    bool is_whole = counts;
    json_object_foreach (json_object_get(owner, "counts"), name, member)
        is_whole &= !json_object_set(
            counts, json_string_value(json_object_get(names, name)) ?: name, member);
    is_whole &= !json_object_set(owner, "counts", counts);
    for (size_t i = 0; i < LENGTH(holders); i++)
        if ((member = json_object_get(owner, holders[i])))
            is_whole &= !json_object_set_new(owner, holders[i], renamed(member, names));
    return is_whole;
}

/* A copy of a holder or a list of them. NULL without memory. */
static json_t *renamed(json_t *owner, const json_t *names) {
    json_auto_t *copy = json_copy(owner);
    bool is_whole = !json_is_object(copy) || rename_members(copy, names);
    for (size_t i = 0; is_whole && i < json_array_size(copy); i++)
        is_whole = !json_array_set_new(copy, i, renamed(json_array_get(owner, i), names));
    return is_whole ? json_incref(copy) : NULL;
}

static int spell_like(json_t *subject, json_t *own, const json_t *other) {
    json_auto_t *names = renamings(own, other);
    if (names && json_object_size(names) == 0)
        return 0;
    json_t *profile = json_object_get(subject, "profile");
    json_t *sampled = json_object_get(names, th_json_get_text(profile, "event"));
    if (sampled && (json_object_set_new(subject, "profile", json_copy(profile)) != 0 ||
                    json_object_set(json_object_get(subject, "profile"), "event", sampled) != 0))
        return FAIL_MEMORY();
    return names && rename_members(subject, names) ? 0 : FAIL_MEMORY();
}

int th_spell_events_alike(json_t *old, json_t *new) {
    json_auto_t *before = events_of(old), *after = events_of(new);
    if (!before || !after)
        return FAIL_MEMORY();
    return spell_like(old, before, after) ?: spell_like(new, after, before);
}
