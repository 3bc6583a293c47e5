#include "merge/profile_section.h"

#include "base/error.h"
#include "result/document.h"

#include <stdlib.h>

struct writer {
    const struct th_merged_profile *profile;
    json_t *section;
    uint32_t *positions[LIST_COUNT]; /* where each merged row is in its list */
};

static int by_samples(const void *first, const void *second) {
    const struct th_merged_row *a = first, *b = second;
    return th_compare(b->samples.best, a->samples.best) ?: th_compare(b->inclusive, a->inclusive);
}

static void set_samples(const struct th_merged_profile *profile, json_t *object,
                        struct th_tracks samples, bool has_plain) {
    json_object_set_new(object, "samples", th_json_number(samples.best));
    if (has_plain && profile->with_plain == profile->ranks)
        json_object_set_new(object, "plain_samples", th_json_number(samples.plain));
}

static void set_link(json_t *object, const char *key, const uint32_t *positions, uint32_t index) {
    if (index != NO_ROW)
        json_object_set_new(object, key, th_json_number(positions ? positions[index] : index));
}

static void fill_function(const struct th_merged_profile *profile,
                          const struct th_merged_row *row) {
    if (profile->with_inclusive == profile->ranks) /* generated namesakes may share a stack */
        json_object_set_new(row->fields, "inclusive_samples",
                            th_json_number(MIN(row->inclusive, profile->samples.best)));
    if (row->spread.count > 0)
        json_object_set_new(row->fields, "ranks",
                            json_pack("{s:o, s:o}", "count", th_json_number(row->spread.count),
                                      "samples", th_spread_json(&row->spread, profile->ranks)));
}

static json_t *fill_row(const struct writer *writer, enum th_list list,
                        const struct th_merged_row *row) {
    static const char *const links[LIST_COUNT] = {[LIST_FUNCTIONS] = "module_index",
                                                  [LIST_LINES] = "function_index",
                                                  [LIST_ADDRESSES] = "line_index"};
    set_samples(writer->profile, row->fields, row->samples, list != LIST_DATA);
    if (links[list])
        set_link(row->fields, links[list], writer->positions[list - 1], row->above);
    set_link(row->fields, "file_index", NULL, row->file);
    set_link(row->fields, "caller_index", writer->positions[list], row->caller);
    if (list == LIST_FUNCTIONS)
        fill_function(writer->profile, row);
    return row->fields;
}

static int write_list(struct writer *writer, enum th_list list) {
    const struct th_rows *rows = &writer->profile->lists[list];
    uint32_t *order = th_rows_order(rows, by_samples);
    uint32_t *positions = writer->positions[list] =
        calloc((size_t)rows->count + 1, sizeof *positions);
    bool is_whole = order && positions;
    for (uint32_t i = 0; is_whole && i < rows->count; i++)
        positions[order[i]] = i;
    for (uint32_t i = 0; is_whole && i < rows->count; i++)
        is_whole = th_json_append(writer->section, th_list_keys[list],
                                  json_incref(fill_row(writer, list, th_row(rows, order[i]))));
    free(order);
    return is_whole ? 0 : FAIL_MEMORY();
}

/* Lines that follow each other make one excerpt. */
static int write_source(const struct th_merged_profile *profile) {
    uint32_t *order = th_rows_order(&profile->source, th_compare_keys);
    if (!order)
        return FAIL_MEMORY();
    const struct th_source_line *before = NULL;
    json_t *excerpt = NULL;
    for (uint32_t i = 0; i < profile->source.count; i++) {
        const struct th_source_line *line = th_row(&profile->source, order[i]);
        if (!before || before->key.high != line->key.high || before->key.low + 1 != line->key.low) {
            const struct th_merged_row *function =
                th_row(&profile->lists[LIST_FUNCTIONS], (uint32_t)line->key.high);
            excerpt = json_pack("{s:o, s:o}", "file_index", th_json_number(line->key.low >> 32),
                                "line", th_json_number((uint32_t)line->key.low));
            excerpt = th_json_append(function->fields, "source", excerpt) ? excerpt : NULL;
        }
        th_json_append(excerpt, "text", json_incref(line->text));
        before = line;
    }
    free(order);
    return 0;
}

static int write_stacks(const struct writer *writer) {
    const struct th_rows *nodes = &writer->profile->nodes;
    json_t *stacks = json_pack("{s:[], s:[], s:[]}", "caller_index", "address_index", "samples");
    bool is_whole = json_object_set_new(writer->section, "stacks", stacks) == 0;
    for (uint32_t i = 0; is_whole && i < nodes->count; i++) {
        const struct th_merged_node *node = th_row(nodes, i);
        is_whole =
            th_json_append(stacks, "caller_index",
                           node->key.high == NO_ROW ? json_null()
                                                    : th_json_number(node->key.high)) &&
            th_json_append(stacks, "address_index",
                           th_json_number(writer->positions[LIST_ADDRESSES][node->key.low])) &&
            th_json_append(stacks, "samples", th_json_number(node->samples));
    }
    return is_whole ? 0 : FAIL_MEMORY();
}

static json_t *start_section(const struct th_merged_profile *profile) {
    json_t *section = json_copy(profile->first);
    json_object_update(section, profile->common);
    set_samples(profile, section, profile->samples, true);
    json_object_set_new(section, "lost", th_json_long_amount(profile->lost));
    json_object_set_new(section, "throttled", th_json_long_amount(profile->throttled));
    if (profile->with_inclusive == profile->ranks)
        json_object_set_new(section, "cut_stacks", th_json_long_amount(profile->cut_stacks));
    json_object_set(section, "files", profile->files.list);
    return section;
}

static void warn_of_gaps(const struct th_merged_profile *profile, uint32_t ranks, json_t *result) {
    if (profile->ranks < ranks)
        th_document_warn(result, "the profile is that of only %u of %u ranks", profile->ranks,
                         ranks);
    if (profile->with_stacks > 0 && profile->with_stacks < profile->ranks)
        th_document_warn(result, "the profile has no stacks, since only %u of %u ranks had them",
                         profile->with_stacks, profile->ranks);
}

int th_merged_profile_write(const struct th_merged_profile *profile, uint32_t ranks,
                            json_t *result) {
    if (profile->clash)
        th_document_warn(result, "the profile is left out: %s", json_string_value(profile->clash));
    if (profile->clash || profile->ranks == 0)
        return 0;
    warn_of_gaps(profile, ranks, result);
    struct writer writer = {profile, start_section(profile), {0}};
    int status = json_object_set_new(result, "profile", writer.section) == 0 ? 0 : FAIL_MEMORY();
    for (enum th_list list = 0; status == 0 && list < LIST_COUNT; list++)
        status = write_list(&writer, list);
    status = status ?: write_source(profile);
    if (status == 0 && profile->with_stacks == profile->ranks)
        status = write_stacks(&writer);
    for (enum th_list list = 0; list < LIST_COUNT; list++)
        free(writer.positions[list]);
    return status;
}
