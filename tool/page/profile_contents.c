#include "profile_contents.h"

#include "base/error.h"
#include "report/profile/function_names.h"
#include "report/profile/listing.h"
#include "report/profile/named_stacks.h"
#include "result/document.h"

#include <stdlib.h>

struct list {
    json_t *rows;
    bool has_failed;
};

static void copy_member(json_t *to, const json_t *from, const char *key) {
    if (json_object_get(from, key))
        json_object_set(to, key, json_object_get(from, key));
}

static void set_place(json_t *row, uint32_t file, uint32_t line) {
    if (file == NO_ROW)
        return;
    th_json_set(row, "file_index", th_json_number(file));
    th_json_set(row, "line", th_json_number(line));
}

static void add_row(const struct th_profile_data *data, const struct th_listed *listed,
                    void *context) {
    struct list *list = context;
    json_t *row = json_pack("{sosOso}", "name", th_json_text(listed->name), "inlined",
                            json_boolean(listed->kind == LISTED_INLINED), "samples",
                            th_json_number(listed->samples.best));
    if (json_array_append_new(list->rows, row) != 0) {
        list->has_failed = true;
        return;
    }
    if (listed->module)
        th_json_set(row, "module", th_json_text(listed->module));
    if (data->has_plain && listed->function)
        th_json_set(row, "plain_samples", th_json_number(listed->samples.plain));
    copy_member(row, listed->data, "bytes");
    if (listed->line) {
        set_place(row, listed->line->file, listed->line->line);
    } else if (listed->function && listed->kind == LISTED_ROW) {
        if (data->has_inclusive)
            th_json_set(row, "inclusive_samples", th_json_number(listed->function->inclusive));
        copy_member(row, listed->function->json, "source");
        copy_member(row, listed->function->json, "notes");
        copy_member(row, listed->function->json, "ranks");
    }
}

static int add_list(const struct th_profile_data *data, enum th_by by, const char *key,
                    json_t *shown) {
    if (th_listing_obstacle(data, by))
        return 0;
    struct list list = {.rows = json_array()};
    if (json_object_set_new(shown, key, list.rows) != 0)
        return FAIL_MEMORY();
    struct th_report_options view = {.by = by, .top = ALL_ROWS};
    return th_listing_each(data, &view, add_row, &list) ?: list.has_failed ? FAIL_MEMORY() : 0;
}

static json_t *short_names(const json_t *names) {
    json_auto_t *list = json_array();
    for (size_t i = 0; i < json_array_size(names); i++) {
        const char *name = json_string_value(json_array_get(names, i));
        if (json_array_append_new(list, th_json_text(th_short_name(name).text)) != 0)
            return NULL;
    }
    return json_incref(list);
}

/* Frame 0 is the whole profile, and every other comes after its caller. */
static json_t *frames_of(const struct th_rows *rows, uint64_t *totals) {
    for (uint32_t i = rows->count; i > 0; i--) {
        const struct th_named_stack *stack = th_row(rows, i - 1);
        totals[i] += stack->samples;
        totals[(uint32_t)(stack->key.high + 1)] += totals[i]; /* NO_ROW wraps round to 0 */
    }
    json_auto_t *callers = json_array(), *names = json_array();
    json_auto_t *own = json_array(), *all = json_array();
    for (uint32_t i = 0; i <= rows->count; i++) {
        static const struct th_named_stack root = {.key = {NO_ROW, 0}};
        const struct th_named_stack *stack = i > 0 ? th_row(rows, i - 1) : &root;
        if (json_array_append_new(callers, th_json_number((uint32_t)(stack->key.high + 1))) != 0 ||
            json_array_append_new(names, th_json_number(stack->key.low)) != 0 ||
            json_array_append_new(own, th_json_number(stack->samples)) != 0 ||
            json_array_append_new(all, th_json_number(totals[i])) != 0)
            return NULL;
    }
    return json_pack("{sOsOsOsO}", "caller", callers, "name", names, "own", own, "total", all);
}

static int add_frames(const struct th_profile_data *data, json_t *shown) {
    struct th_named_stacks stacks;
    int status = th_named_stacks_open(&stacks, data);
    uint64_t *totals = calloc((size_t)stacks.rows.count + 1, sizeof *totals);
    json_t *frames = status == 0 && totals ? frames_of(&stacks.rows, totals) : NULL;
    free(totals);
    th_named_stacks_free(&stacks);
    json_auto_t *names = json_copy(data->labels.list) ?: json_array();
    bool is_added = json_object_set_new(shown, "frames", frames) == 0 &&
                    json_object_set(frames, "names", names) == 0 &&
                    json_object_set_new(frames, "short_names", short_names(names)) == 0;
    return is_added ? 0 : FAIL_MEMORY();
}

int profile_contents(json_t *section, json_t *shown) {
    static const char *const facts[] = {
        "event",       "source",    "unit",       "period", "samples", "lost", "plain_samples",
        "attribution", "throttled", "cut_stacks", "method", "note",    "files"};
    for (size_t i = 0; i < LENGTH(facts); i++)
        copy_member(shown, section, facts[i]);
    struct th_profile_data data;
    int status = th_profile_data_open(&data, section) ?: add_frames(&data, shown);
    status = status ?: add_list(&data, BY_FUNCTION, "functions", shown);
    status = status ?: add_list(&data, BY_LINE, "lines", shown);
    status = status ?: add_list(&data, BY_DATA, "data", shown);
    th_json_set(shown, "has_stacks", json_boolean(data.has_stacks));
    th_profile_data_free(&data);
    return status;
}
