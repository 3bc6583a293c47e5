#include "diff/match.h"

#include "base/shortage.h"
#include "base/text.h"
#include "diff/names.h"
#include "result/result.h"

#include <stdlib.h>
#include <string.h>

/* ---- Pairing two lists by keys ---- */

struct entry {
    const char *key; /* NULL matches nothing */
    bool has_partner;
    uint32_t partner;
    uint32_t next; /* in the new list, the next one with the same key */
};
struct entries LIST_OF(struct entry);

struct namesakes {
    uint32_t count[SIDES], first_new;
};

static void join(struct entries lists[SIDES], uint32_t old, uint32_t new) {
    lists[OLD].at[old].partner = new;
    lists[NEW].at[new].partner = old;
    lists[OLD].at[old].has_partner = lists[NEW].at[new].has_partner = true;
}

/* Joins free entries that have the same key, in their order. With `needs_as_many`, only if both
 * lists have as many with that key: otherwise it is a guess which one was added or removed. */
static void join_by_key(struct entries lists[SIDES], bool needs_as_many) {
    struct th_text_index keys = {0};
    struct namesakes *by_key =
        th_needed(calloc((size_t)lists[OLD].count + lists[NEW].count + 1, sizeof *by_key));
    for (enum th_side side = OLD; by_key && side < SIDES; side++) {
        for (uint32_t i = lists[side].count; i-- > 0;) {
            struct entry *entry = &lists[side].at[i];
            uint32_t key =
                entry->key && !entry->has_partner ? th_text_index_enter(&keys, entry->key) : NO_ROW;
            if (key == NO_ROW)
                continue;
            struct namesakes *all = &by_key[key];
            entry->next = all->count[NEW] > 0 ? all->first_new : NO_ROW;
            all->first_new = side == NEW ? i : NO_ROW;
            all->count[side]++;
        }
    }
    for (uint32_t i = 0; by_key && i < lists[OLD].count; i++) {
        const struct entry *entry = &lists[OLD].at[i];
        uint32_t key =
            entry->key && !entry->has_partner ? th_text_index_find(&keys, entry->key) : NO_ROW;
        struct namesakes *all = key == NO_ROW ? NULL : &by_key[key];
        if (!all || all->first_new == NO_ROW ||
            (needs_as_many && all->count[OLD] != all->count[NEW]))
            continue;
        join(lists, i, all->first_new);
        all->first_new = lists[NEW].at[all->first_new].next;
    }
    th_text_index_free(&keys);
    free(by_key);
}

struct places {
    uint32_t in[SIDES]; /* NO_ROW for the side that lacks it */
};
struct pairing LIST_OF(struct places);

/* Each old entry with its partner, and then the new ones that have none. */
static struct pairing pairing_of(struct th_arena *arena, const struct entries lists[SIDES]) {
    struct pairing pairs = {0};
    for (uint32_t i = 0; i < lists[OLD].count; i++)
        TH_APPEND(arena, pairs,
                  {{i, lists[OLD].at[i].has_partner ? lists[OLD].at[i].partner : NO_ROW}});
    for (uint32_t i = 0; i < lists[NEW].count; i++)
        if (!lists[NEW].at[i].has_partner)
            TH_APPEND(arena, pairs, {{NO_ROW, i}});
    return pairs;
}

/* ---- One event under two names ---- */

struct event_use {
    struct th_figure latest; /* only its source and note */
    const char *new_name;    /* or NULL */
};

/* The events of a subject. */
struct events {
    struct th_arena *arena;
    struct th_text_index names;
    struct LIST_OF(struct event_use) uses; /* in the order of the names */
    bool is_renaming;
};

static struct event_use *find_use(const struct events *events, const char *name) {
    uint32_t index = th_text_index_find(&events->names, name);
    return index < events->uses.count ? &events->uses.at[index] : NULL;
}

/* Records the event, or else gives it its new name. */
static void visit(struct events *events, const char **name, enum th_origin source,
                  const char *note) {
    if (th_text_index_enter(&events->names, *name) == events->uses.count)
        TH_ADD(events->arena, events->uses);
    struct event_use *use = find_use(events, *name);
    if (use && events->is_renaming)
        *name = use->new_name ?: *name;
    else if (use)
        use->latest = (struct th_figure){.source = source, .note = note};
}

static void visit_counts(struct events *events, struct th_figures counts,
                         struct th_regions regions) {
    FOR_EACH (figure, counts)
        visit(events, &figure->name, figure->source, figure->note);
    FOR_EACH (region, regions)
        visit_counts(events, region->counts, (struct th_regions){0});
}

static void visit_subject(struct events *events, const struct th_subject *subject) {
    const struct th_result *result = subject->result ?: &(struct th_result){0};
    visit_counts(events, subject->own.counts, subject->own.regions);
    if (result->regions_total)
        visit_counts(events, result->regions_total->counts, (struct th_regions){0});
    FOR_EACH (series, result->series)
        FOR_EACH (column, series->counts)
            visit(events, &column->name, column->source, column->note);
    FOR_EACH (run, subject->own.runs)
        visit_counts(events, run->counts, run->regions);
    if (result->profile)
        visit(events, &result->profile->event, result->profile->source, result->profile->note);
}

/* Gives a new name to each event that `own` has only with ":u", and `other` only without. */
static void choose_names(struct th_arena *arena, struct events *own, const struct events *other) {
    for (uint32_t i = 0; i < own->uses.count; i++) {
        const char *name = own->names.at[i];
        if (!th_names_user_mode(name) || find_use(other, name))
            continue;
        const char *plain = th_other_spelling(arena, name);
        const struct event_use *partner = find_use(other, plain);
        if (partner && !find_use(own, plain) && th_counts_user_mode(&own->uses.at[i].latest) &&
            th_counts_user_mode(&partner->latest) && !th_is_fixed_rate_estimate(&partner->latest)) {
            own->uses.at[i].new_name = plain;
            own->is_renaming = true;
        }
    }
}

static struct th_subject subject_of_result(const struct th_result *result) {
    return (struct th_subject){{.command = result->command,
                                .counts = result->counts,
                                .metrics = result->metrics,
                                .statistics = result->statistics,
                                .regions = result->regions,
                                .runs = result->runs},
                               result};
}

/* It renames in a copy, since a page also shows the results as they are. */
static void rename_events(struct th_arena *arena, struct events *events,
                          struct th_subject *subject) {
    const void *copy = subject->result ? th_record_copy(arena, &th_result_shape, subject->result)
                                       : th_record_copy(arena, &th_benchmark_shape, &subject->own);
    if (!copy)
        return;
    *subject = subject->result ? subject_of_result(copy)
                               : (struct th_subject){.own = *(const struct th_benchmark *)copy};
    visit_subject(events, subject);
}

static void spell_events_alike(struct th_arena *arena, struct th_subject *const subjects[SIDES]) {
    struct th_arena scratch = {0};
    struct events events[SIDES] = {{.arena = &scratch}, {.arena = &scratch}};
    for (enum th_side side = OLD; side < SIDES; side++)
        visit_subject(&events[side], subjects[side]);
    for (enum th_side side = OLD; side < SIDES; side++) {
        choose_names(arena, &events[side], &events[!side]);
        if (events[side].is_renaming)
            rename_events(arena, &events[side], subjects[side]);
    }
    for (enum th_side side = OLD; side < SIDES; side++)
        th_text_index_free(&events[side].names);
    th_arena_free(&scratch);
}

/* ---- Subjects ---- */

struct subjects LIST_OF(struct th_subject);

static struct subjects subjects_of(struct th_arena *arena, const struct th_result *result) {
    struct subjects subjects = {0};
    struct th_benchmarks benchmarks = th_benchmarks_completed(arena, result->benchmarks);
    FOR_EACH (benchmark, benchmarks)
        TH_APPEND(arena, subjects, {.own = *benchmark});
    if (subjects.count == 0 || result->counts.count || result->regions.count ||
        result->series.count || result->profile)
        TH_APPEND(arena, subjects, subject_of_result(result));
    return subjects;
}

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

static void put_word(const char *word, FILE *key) {
    fprintf(key, "%zu:%s", strlen(word), word);
}

/* Gives whether the subject has such a feature. */
static bool put_feature(const struct th_subject *subject, size_t place, enum likeness likeness,
                        FILE *key) {
    const char *name = subject->own.label ?: subject->own.function;
    struct th_texts words = subject->own.command;
    if (likeness == SAME_PLACE) {
        fprintf(key, "%zu", place);
        return !name;
    }
    if (name && likeness <= SAME_NAME)
        put_word(name, key);
    if (likeness == SAME_NAME)
        return name;
    fputc(likeness == SAME_NAME_AND_COMMAND && subject->result ? 'r' : 'b', key);
    size_t first = likeness == SAME_ARGUMENTS;
    for (size_t i = first; i < words.count; i++)
        put_word(likeness >= SAME_BUT_FOR_FOLDERS ? basename(words.at[i]) : words.at[i], key);
    return likeness == SAME_NAME_AND_COMMAND ||
           (words.count > first && !(name && likeness == SAME_ARGUMENTS));
}

/* The points of a sweep match only if their parameters do, in whatever order. */
static void put_parameters(struct th_arena *arena, struct th_parameters given, FILE *key) {
    struct th_parameters sorted = {given.at, given.count, 0};
    if (!given.at || !TH_RESERVE(arena, sorted, given.count + 1))
        return;
    TH_SORT(sorted, th_compare_names);
    fputc('(', key);
    FOR_EACH (parameter, sorted) {
        put_word(parameter->name, key);
        put_word(parameter->value, key);
    }
}

static const char *key_of(struct th_arena *arena, const struct th_subject *subject, size_t place,
                          enum likeness likeness) {
    char *text;
    size_t length;
    FILE *stream = th_memory_stream(&text, &length);
    if (!stream)
        return NULL;
    bool has_feature = put_feature(subject, place, likeness, stream);
    put_parameters(arena, subject->own.parameters, stream);
    fclose(stream);
    const char *key = has_feature ? th_text(arena, text) : NULL;
    free(text);
    return key;
}

static struct pairing pair_subjects(struct th_arena *scratch,
                                    const struct subjects subjects[SIDES]) {
    struct entries entries[SIDES] = {0};
    for (enum th_side side = OLD; side < SIDES; side++)
        for (size_t i = 0; i < subjects[side].count; i++)
            TH_ADD(scratch, entries[side]);
    bool are_as_many = entries[OLD].count == entries[NEW].count;
    if (are_as_many && entries[OLD].count == 1)
        join(entries, 0, 0);
    for (enum likeness likeness = 0; likeness < (are_as_many ? LIKENESSES : SAME_PLACE);
         likeness++) {
        for (enum th_side side = OLD; side < SIDES; side++)
            for (size_t i = 0; i < entries[side].count; i++)
                entries[side].at[i].key = key_of(scratch, &subjects[side].at[i], i, likeness);
        join_by_key(entries, true);
    }
    return pairing_of(scratch, entries);
}

struct th_subject_pairs th_match_subjects(struct th_arena *arena, const struct th_result *old,
                                          const struct th_result *new) {
    struct th_arena scratch = {0};
    struct subjects subjects[SIDES] = {subjects_of(arena, old), subjects_of(arena, new)};
    struct pairing pairing = pair_subjects(&scratch, subjects);
    struct th_subject_pairs pairs = {0};
    FOR_EACH (places, pairing) {
        struct th_subject *both[SIDES];
        for (enum th_side side = OLD; side < SIDES; side++)
            both[side] = places->in[side] == NO_ROW ? NULL : &subjects[side].at[places->in[side]];
        if (both[OLD] && both[NEW])
            spell_events_alike(arena, both);
        TH_APPEND(arena, pairs, {{both[OLD], both[NEW]}});
    }
    th_arena_free(&scratch);
    return pairs;
}

/* ---- Parts ---- */

/* The parts of one subject, as they are gathered. */
struct gathering {
    struct th_arena *arena, *scratch;
    bool with_functions;
    struct LIST_OF(struct th_part) parts;
    struct entries entries; /* one for each part */
};

/* The part stays where it is until the next is added. NULL without memory. */
static struct th_part *add_part(struct gathering *gathering, enum th_part_kind kind,
                                const char *name, const char *key) {
    struct th_part *part = TH_ADD(gathering->scratch, gathering->parts);
    if (!part)
        return NULL;
    *part = (struct th_part){.kind = kind, .name = name};
    TH_APPEND(gathering->scratch, gathering->entries,
              {.key = key ?: th_format(gathering->scratch, "%d %s", (int)kind, name ?: "")});
    return part;
}

struct th_diff_figure *th_find_figure(struct th_diff_figures figures, const char *name) {
    FOR_EACH (figure, figures)
        if (th_same_text(figure->figure->name, name))
            return figure;
    return NULL;
}

/* A figure replaces an earlier one of its name, such as a region's calls. */
static void borrow(struct th_arena *arena, struct th_diff_figures *to, struct th_figures figures,
                   const char *incomplete) {
    uint32_t earlier = to->count;
    TH_RESERVE(arena, *to, earlier + figures.count);
    FOR_EACH (figure, figures) {
        struct th_diff_figure *place =
            th_find_figure((struct th_diff_figures){to->at, earlier, 0}, figure->name)
                ?: TH_ADD(arena, *to);
        if (place)
            *place = (struct th_diff_figure){figure, .incomplete = incomplete};
    }
}

const struct th_figure *th_kept_figure(struct th_arena *arena, struct th_figure figure) {
    static const struct th_figure lost = {.name = "", .source = ORIGIN_UNAVAILABLE};
    struct th_figure *copy;
    return TH_NEW(arena, copy) ? memcpy(copy, &figure, sizeof figure) : &lost;
}

struct th_diff_figure th_sampled_figure(struct th_arena *arena, const struct th_profile *profile,
                                        long double samples) {
    struct th_figure figure = {.name = profile->event,
                               .value = th_number(samples * (long double)profile->period),
                               .source = profile->source,
                               .unit = profile->unit,
                               .note = profile->source == ORIGIN_ESTIMATED ? profile->note : NULL};
    return (struct th_diff_figure){th_kept_figure(arena, figure), .samples = th_number(samples),
                                   .period = th_whole(profile->period)};
}

static void add_total(struct gathering *gathering, const struct th_subject *subject) {
    struct th_arena *arena = gathering->arena;
    const struct th_profile *profile = th_profile_of(subject);
    struct th_part *part = add_part(gathering, PART_TOTAL, NULL, NULL);
    if (!part)
        return;
    borrow(arena, &part->counts, subject->own.counts, NULL);
    borrow(arena, &part->metrics, subject->own.metrics, NULL);
    if (profile && !th_find_figure(part->counts, profile->event))
        TH_APPEND(arena, part->counts,
                  th_sampled_figure(arena, profile,
                                    (long double)profile->samples + th_exact_of(profile->lost)));
}

static void add_region(struct gathering *gathering, const struct th_region *region) {
    struct th_arena *arena = gathering->arena;
    struct th_part *part = add_part(gathering, PART_REGION, region->name, NULL);
    if (!part || !TH_RESERVE(arena, part->counts, region->counts.count + 1))
        return;
    TH_APPEND(
        arena, part->counts,
        {.figure = th_kept_figure(arena, (struct th_figure){"calls", .value = region->calls})});
    borrow(arena, &part->counts, region->counts,
           th_real_of(region->open) > 0 ? "a call of the region had not ended" : NULL);
}

/* It is unavailable if any sample is. */
static struct th_figure total_of(const struct th_series_column *column) {
    bool is_peak = th_event_is_peak(column->name), is_known = column->values.count > 0;
    long double total = 0;
    FOR_EACH (value, column->values) {
        is_known &= th_is_known(*value);
        total = is_peak ? MAX(total, th_exact_of(*value)) : total + th_exact_of(*value);
    }
    struct th_figure figure = th_figure_in(column, is_known ? th_number(total) : NULL_NUMBER);
    figure.unknown = column->unknown;
    if (!is_known && !figure.reason)
        figure.reason = "the series lacks some of its values";
    return figure;
}

static void add_series(struct gathering *gathering, const struct th_series *series) {
    struct th_figures totals = {0};
    FOR_EACH (column, series->counts)
        TH_APPEND(gathering->arena, totals, total_of(column));
    struct th_part *part = add_part(gathering, PART_SERIES, series->name ?: "", NULL);
    if (part)
        borrow(gathering->arena, &part->counts, totals,
               th_real_of(series->dropped) > 0 ? "the series was full, and dropped samples" : NULL);
}

static void add_to_function(struct th_arena *arena, struct th_part *part,
                            const struct th_profile *profile,
                            const struct th_profile_function *function) {
    struct th_diff_figure *figure = part->counts.at ?: TH_ADD(arena, part->counts);
    if (figure)
        *figure = th_sampled_figure(arena, profile,
                                    th_samples_of(figure) + (long double)function->samples);
    if (strcmp(part->name, function->name) != 0)
        part->name = th_function_stem(arena, function->name);
    part->module = function->module ?: part->module;
}

/* Two builds of a program may have different file names, so a module tells functions apart only if
 * both profiles have it. Namesakes within a module are added up: their addresses do not last. So
 * are the copies and pieces that a compiler makes of a function. */
static void add_functions(struct gathering *gathering, const struct th_profile *profile,
                          const struct th_profile *other) {
    struct th_text_index other_modules = {0}, keys = {0};
    for (size_t i = 0; other && i < other->functions.count; i++)
        th_text_index_enter(&other_modules, other->functions.at[i].module ?: "");
    size_t first = gathering->parts.count;
    FOR_EACH (function, profile->functions) {
        if (function->samples == 0) /* it is only a caller */
            continue;
        const char *module = function->module ?: "";
        module = th_text_index_find(&other_modules, module) == NO_ROW ? "" : module;
        const char *key = th_format(gathering->scratch, "function %zu %s%s", strlen(module), module,
                                    th_function_stem(gathering->scratch, function->name));
        size_t place = first + th_text_index_enter(&keys, key);
        if (place == gathering->parts.count)
            add_part(gathering, PART_FUNCTION, function->name, key);
        if (place < gathering->parts.count)
            add_to_function(gathering->arena, &gathering->parts.at[place], profile, function);
    }
    th_text_index_free(&other_modules);
    th_text_index_free(&keys);
}

static void gather(struct gathering *gathering, const struct th_subject *subject,
                   const struct th_subject *other) {
    const struct th_result *result = subject->result ?: &(struct th_result){0};
    add_total(gathering, subject);
    FOR_EACH (region, subject->own.regions)
        add_region(gathering, region);
    if (result->regions_total && other && other->result && other->result->regions_total) {
        struct th_part *part = add_part(gathering, PART_REGIONS_TOTAL, NULL, NULL);
        if (part)
            borrow(gathering->arena, &part->counts, result->regions_total->counts, NULL);
    }
    FOR_EACH (series, result->series)
        add_series(gathering, series);
    if (result->profile && gathering->with_functions)
        add_functions(gathering, result->profile, th_profile_of(other));
}

struct th_part_pairs th_match_parts(struct th_arena *arena, struct th_arena *scratch,
                                    const struct th_subject_pair *subjects, bool with_functions) {
    struct gathering sides[SIDES];
    for (enum th_side side = OLD; side < SIDES; side++) {
        sides[side] = (struct gathering){arena, scratch, .with_functions = with_functions};
        if (subjects->in[side])
            gather(&sides[side], subjects->in[side], subjects->in[!side]);
    }
    struct entries entries[SIDES] = {sides[OLD].entries, sides[NEW].entries};
    join_by_key(entries, false);
    struct pairing pairing = pairing_of(scratch, entries);
    struct th_part_pairs pairs = {0};
    FOR_EACH (places, pairing)
        TH_APPEND(scratch, pairs,
                  {{places->in[OLD] == NO_ROW ? NULL : &sides[OLD].parts.at[places->in[OLD]],
                    places->in[NEW] == NO_ROW ? NULL : &sides[NEW].parts.at[places->in[NEW]]}});
    return pairs;
}
