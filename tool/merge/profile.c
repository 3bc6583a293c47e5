#include "merge/profile.h"

#include "base/error.h"
#include "base/text.h"
#include "merge/common_fields.h"
#include "result/document.h"

#include <stdlib.h>
#include <string.h>

const char *const th_list_keys[] = {"modules", "functions", "lines", "addresses", "data"};

/* One rank's profile on its way in, with the merged index of each of its rows. */
struct visit {
    struct th_merged_profile *profile;
    json_t *section;
    uint32_t *indexes[LIST_COUNT];
    bool has_failed;
};

static json_t *list_of(const struct visit *visit, enum th_list list) {
    return json_object_get(visit->section, th_list_keys[list]);
}

static uint32_t checked(struct visit *visit, uint32_t index) {
    visit->has_failed |= index == NO_ROW;
    return index;
}

/* A number for the text, which this takes over. */
static uint32_t identity(struct visit *visit, json_t *text) {
    uint32_t index =
        text ? th_strings_enter(&visit->profile->identities, json_string_value(text)) : NO_ROW;
    json_decref(text);
    return checked(visit, index);
}

static uint32_t file_of(struct visit *visit, const json_t *item) {
    const json_t *index = json_object_get(item, "file_index");
    const json_t *path =
        json_array_get(json_object_get(visit->section, "files"), th_json_whole(index));
    return index ? checked(visit, th_strings_enter(&visit->profile->files, json_string_value(path)))
                 : NO_ROW;
}

static uint32_t enter(struct visit *visit, enum th_list list, size_t position);

static uint32_t link_of(struct visit *visit, const json_t *item, const char *key,
                        enum th_list list) {
    const json_t *index = json_object_get(item, key);
    return index ? enter(visit, list, th_json_whole(index)) : NO_ROW;
}

/* Hosts may keep one program under different paths. */
static void identify_module(struct visit *visit, const json_t *item, struct th_merged_row *row) {
    const char *build_id = th_json_get_text(item, "build_id");
    row->key.low =
        identity(visit, json_sprintf("%s", *build_id ? build_id : th_json_get_text(item, "path")));
    row->key.high = *build_id != '\0';
}

/* Generated code is at other addresses in each rank, so only its name tells what it is. */
static bool is_in_file(const struct visit *visit, const json_t *function) {
    const json_t *index = json_object_get(function, "module_index");
    const json_t *module = json_array_get(list_of(visit, LIST_MODULES), th_json_whole(index));
    return !index || *th_json_get_text(module, "path") != '[';
}

static void identify_function(struct visit *visit, const json_t *item, struct th_merged_row *row) {
    row->above = link_of(visit, item, "module_index", LIST_MODULES);
    row->file = file_of(visit, item);
    json_t *text =
        json_sprintf("%s %s", is_in_file(visit, item) ? th_json_get_text(item, "address") : "",
                     th_json_get_text(item, "name"));
    uint32_t module =
        row->above == NO_ROW ? identity(visit, json_string(th_json_get_text(item, "module"))) : 0;
    row->key = (struct th_key){th_pair(row->above, module), identity(visit, text)};
}

static void identify_line(struct visit *visit, const json_t *item, struct th_merged_row *row) {
    row->above = link_of(visit, item, "function_index", LIST_FUNCTIONS);
    row->caller = link_of(visit, item, "caller_index", LIST_LINES);
    row->file = file_of(visit, item);
    json_t *text = json_sprintf("%ju %s", (uintmax_t)th_json_get_whole(item, "line"),
                                th_json_get_text(item, "inlined"));
    row->key = (struct th_key){th_pair(row->above, row->caller),
                               th_pair(row->file, identity(visit, text))};
}

static void identify_address(struct visit *visit, const json_t *item, struct th_merged_row *row) {
    row->above = link_of(visit, item, "line_index", LIST_LINES);
    row->key.high = row->above;
    th_parse_number(th_json_get_text(item, "address"), &row->key.low);
}

static void identify_data(struct visit *visit, const json_t *item, struct th_merged_row *row) {
    row->key.high = identity(visit, json_string(th_json_get_text(item, "module")));
    row->key.low = identity(visit, json_sprintf("%s %s", th_json_get_text(item, "address"),
                                                th_json_get_text(item, "name")));
}

static const struct {
    void (*identify)(struct visit *visit, const json_t *item, struct th_merged_row *row);
    const char *fields[6];
} kinds[LIST_COUNT] = {
    [LIST_MODULES] = {identify_module, {"name", "path", "build_id"}},
    [LIST_FUNCTIONS] = {identify_function, {"name", "module", "address", "line", "notes"}},
    [LIST_LINES] = {identify_line, {"line", "inlined"}},
    [LIST_ADDRESSES] = {identify_address, {"address"}},
    [LIST_DATA] = {identify_data, {"name", "module", "address", "bytes"}},
};

static struct th_tracks samples_of(const json_t *item) {
    return (struct th_tracks){th_json_get_whole(item, "samples"),
                              th_json_get_whole(item, "plain_samples")};
}

/* Adds the rank's row, once, after those that it links to. Returns its merged index. */
static uint32_t enter(struct visit *visit, enum th_list list, size_t position) {
    if (visit->has_failed || visit->indexes[list][position] != NO_ROW)
        return visit->indexes[list][position];
    const json_t *item = json_array_get(list_of(visit, list), position);
    struct th_merged_row found = {.above = NO_ROW, .file = NO_ROW, .caller = NO_ROW};
    kinds[list].identify(visit, item, &found);
    uint32_t index = checked(visit, th_rows_enter(&visit->profile->lists[list], found.key));
    if (visit->has_failed)
        return NO_ROW;
    struct th_merged_row *row = th_row(&visit->profile->lists[list], index);
    if (!row->fields) {
        *row = found;
        row->fields = th_pick_fields(item, kinds[list].fields);
    }
    uint64_t samples = th_json_get_whole(item, "samples");
    th_tracks_add(&row->samples, samples_of(item));
    row->in_this_rank += samples;
    row->inclusive += MAX(th_json_get_whole(item, "inclusive_samples"), samples);
    return visit->indexes[list][position] = index;
}

/* Each rank has the source around its own samples. */
static void add_excerpt(struct visit *visit, uint32_t function, const json_t *excerpt) {
    uint32_t file = file_of(visit, excerpt), first = (uint32_t)th_json_get_whole(excerpt, "line");
    const json_t *lines = json_object_get(excerpt, "text");
    for (uint32_t i = 0; i < json_array_size(lines); i++) {
        struct th_key key = {function, th_pair(file, first + i)};
        uint32_t index = checked(visit, th_rows_enter(&visit->profile->source, key));
        if (index == NO_ROW)
            return;
        struct th_source_line *line = th_row(&visit->profile->source, index);
        line->text = line->text ?: json_incref(json_array_get(lines, i));
    }
}

static void finish_functions(struct visit *visit, uint32_t rank) {
    size_t position;
    json_t *item;
    json_array_foreach (list_of(visit, LIST_FUNCTIONS), position, item) {
        uint32_t index = visit->indexes[LIST_FUNCTIONS][position];
        struct th_merged_row *row = th_row(&visit->profile->lists[LIST_FUNCTIONS], index);
        if (row->in_this_rank > 0)
            th_spread_add(&row->spread, (long double)row->in_this_rank, rank);
        row->in_this_rank = 0;
        json_t *assembly = json_object_get(item, "assembly"),
               *source = json_object_get(item, "source");
        if (json_array_size(assembly) > json_array_size(json_object_get(row->fields, "assembly")))
            json_object_set(row->fields, "assembly", assembly);
        for (size_t i = 0; i < json_array_size(source); i++)
            add_excerpt(visit, index, json_array_get(source, i));
    }
}

static void add_stacks(struct visit *visit, const json_t *stacks) {
    const json_t *callers = json_object_get(stacks, "caller_index");
    const json_t *addresses = json_object_get(stacks, "address_index");
    const json_t *samples = json_object_get(stacks, "samples");
    uint32_t *indexes = calloc(json_array_size(callers) + 1, sizeof *indexes);
    visit->has_failed |= !indexes;
    for (size_t i = 0; indexes && !visit->has_failed && i < json_array_size(callers); i++) {
        const json_t *caller = json_array_get(callers, i);
        struct th_key key = {
            json_is_null(caller) ? NO_ROW : indexes[th_json_whole(caller)],
            visit->indexes[LIST_ADDRESSES][th_json_whole(json_array_get(addresses, i))]};
        indexes[i] = checked(visit, th_rows_enter(&visit->profile->nodes, key));
        if (indexes[i] != NO_ROW)
            ((struct th_merged_node *)th_row(&visit->profile->nodes, indexes[i]))->samples +=
                th_json_whole(json_array_get(samples, i));
    }
    free(indexes);
}

static int add_rows(struct visit *visit, uint32_t rank) {
    for (enum th_list list = 0; list < LIST_COUNT && !visit->has_failed; list++) {
        size_t count = json_array_size(list_of(visit, list)),
               bytes = (count + 1) * sizeof(uint32_t);
        if (!(visit->indexes[list] = malloc(bytes)))
            return FAIL_MEMORY();
        memset(visit->indexes[list], 0xff, bytes);
        for (size_t i = 0; i < count; i++)
            enter(visit, list, i);
    }
    if (!visit->has_failed) {
        finish_functions(visit, rank);
        add_stacks(visit, json_object_get(visit->section, "stacks"));
    }
    return visit->has_failed ? FAIL_MEMORY() : 0;
}

/* A sample must stand for the same thing in every rank. */
static json_t *find_clash(struct th_merged_profile *profile, const json_t *section, uint32_t rank) {
    static const char *const keys[] = {"event", "source", "unit", "period", NULL};
    if (!profile->first) {
        profile->first = th_pick_fields(section, keys);
        profile->first_rank = rank;
    }
    for (const char *const *key = keys; *key; key++) {
        const json_t *first = json_object_get(profile->first, *key),
                     *own = json_object_get(section, *key);
        if (strcmp(th_json_get_text(profile->first, *key), th_json_get_text(section, *key)) != 0 ||
            th_json_whole(first) != th_json_whole(own))
            return json_sprintf("ranks %u and %u differ in its %s; profile all ranks with one -e, "
                                "--period and --translate",
                                profile->first_rank, rank, *key);
    }
    struct th_tracks samples = samples_of(section);
    if (samples.best > INT64_MAX - profile->samples.best ||
        samples.plain > INT64_MAX - profile->samples.plain)
        return json_string("its samples are too many to count");
    return NULL;
}

int th_merged_profile_add(struct th_merged_profile *profile, json_t *section, uint32_t rank) {
    profile->ranks++;
    profile->clash = profile->clash ?: find_clash(profile, section, rank);
    if (profile->clash)
        return 0;
    th_keep_common(&profile->common, section,
                   (const char *const[]){"attribution", "method", "note", NULL});
    th_tracks_add(&profile->samples, samples_of(section));
    profile->lost += th_json_exact(json_object_get(section, "lost"));
    profile->throttled += th_json_exact(json_object_get(section, "throttled"));
    profile->cut_stacks += th_json_exact(json_object_get(section, "cut_stacks"));
    profile->with_plain += json_object_get(section, "plain_samples") != NULL;
    profile->with_stacks += json_object_get(section, "stacks") != NULL;
    profile->with_inclusive +=
        json_object_get(section, "cut_stacks") || json_object_get(section, "stacks");
    struct visit visit = {.profile = profile, .section = section};
    int status = add_rows(&visit, rank);
    for (enum th_list list = 0; list < LIST_COUNT; list++)
        free(visit.indexes[list]);
    return status;
}

void th_merged_profile_open(struct th_merged_profile *profile) {
    *profile = (struct th_merged_profile){.nodes = ROWS_OF(struct th_merged_node),
                                          .source = ROWS_OF(struct th_source_line)};
    for (enum th_list list = 0; list < LIST_COUNT; list++)
        profile->lists[list] = ROWS_OF(struct th_merged_row);
}

void th_merged_profile_close(struct th_merged_profile *profile) {
    for (struct th_rows *rows = profile->lists; rows < profile->lists + LIST_COUNT; rows++) {
        for (uint32_t i = 0; i < rows->count; i++)
            json_decref(((struct th_merged_row *)th_row(rows, i))->fields);
        th_rows_free(rows);
    }
    for (uint32_t i = 0; i < profile->source.count; i++)
        json_decref(((struct th_source_line *)th_row(&profile->source, i))->text);
    th_rows_free(&profile->nodes);
    th_rows_free(&profile->source);
    th_strings_free(&profile->files);
    th_strings_free(&profile->identities);
    json_decref(profile->first);
    json_decref(profile->common);
    json_decref(profile->clash);
}
