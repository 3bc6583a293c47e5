#include "regions/sizes.h"

#include "regions/figures.h"
#include "regions/section.h"
#include "regions/size_names.h"
#include "regions/timeline_section.h"
#include "result/document.h"

#include <stdlib.h>
#include <string.h>

static const char *joined(struct th_snapshot *snapshot, const char *text, size_t length,
                          const char *more) {
    char *copy = th_snapshot_allocate(snapshot, length + strlen(more) + 1);
    if (copy)
        stpcpy(mempcpy(copy, text, length), more);
    return copy;
}

/* ---- Adding a thread's size classes together ---- */

static const uint64_t *sum_words(struct th_snapshot *snapshot, const struct th_part *parts,
                                 size_t count, bool is_inclusive) {
    const struct th_layout *layout = parts->thread->layout;
    uint64_t *sums = th_snapshot_allocate(snapshot, layout->word_count * sizeof *sums);
    for (const struct th_part *part = parts; sums && part < parts + count; part++) {
        const uint64_t *words = is_inclusive ? part->inclusive.words : part->exclusive.words;
        for (size_t i = 0; i < layout->word_count; i++)
            sums[i] = i == layout->level_word ? MAX(sums[i], words[i]) : sums[i] + words[i];
    }
    return sums ?: parts->inclusive.words;
}

static struct th_side sum_side(struct th_snapshot *snapshot, const struct th_part *parts,
                               size_t count, bool is_inclusive) {
    struct th_region_counts figures;
    th_figures_sum(&figures, parts, count, is_inclusive);
    struct th_side side = {.declared = figures.declared};
    for (const struct th_part *part = parts; part < parts + count; part++)
        side.ticks += is_inclusive ? part->inclusive.ticks : part->exclusive.ticks;
    if (parts->inclusive.words)
        side.words = sum_words(snapshot, parts, count, is_inclusive);
    return side;
}

static const struct th_histogram *sum_histograms(struct th_snapshot *snapshot,
                                                 const struct th_part *parts, size_t count) {
    uint64_t buckets[BUCKET_COUNT] = {0};
    for (const struct th_part *part = parts; part < parts + count; part++)
        th_part_add_buckets(part, buckets);
    uint32_t low = 0, end = BUCKET_COUNT;
    while (low < end && !buckets[low])
        low++;
    while (low < end && !buckets[end - 1])
        end--;
    size_t bytes = (end - low) * sizeof *buckets;
    struct th_histogram *sum = th_snapshot_allocate(snapshot, sizeof *sum + bytes);
    if (sum) {
        *sum = (struct th_histogram){low, end - low};
        memcpy(sum->buckets, buckets + low, bytes);
    }
    return sum;
}

static struct th_part sum_parts(struct th_snapshot *snapshot, const struct th_part *parts,
                                size_t count) {
    struct th_part sum = {.name = joined(snapshot, parts->name, th_routine_length(parts->name), ""),
                          .parent = parts->parent,
                          .thread = parts->thread,
                          .order = parts->order,
                          .shortest = UINT64_MAX,
                          .inclusive = sum_side(snapshot, parts, count, true),
                          .exclusive = sum_side(snapshot, parts, count, false),
                          .histogram = sum_histograms(snapshot, parts, count),
                          .latest_bucket = NO_BUCKET};
    for (const struct th_part *part = parts; part < parts + count; part++) {
        if (sum.parent && (!part->parent || strcmp(part->parent, sum.parent) != 0))
            sum.parent = NULL;
        sum.threads = MAX(sum.threads, part->threads);
        sum.finished += part->finished;
        sum.open += part->open;
        sum.stray_ends += part->stray_ends;
        sum.cut_short += part->cut_short;
        sum.shortest = part->finished ? MIN(sum.shortest, part->shortest) : sum.shortest;
        sum.longest = MAX(sum.longest, part->longest);
    }
    return sum;
}

static int by_thread_and_name(const void *a, const void *b) {
    const struct th_part *x = a, *y = b;
    uintptr_t first = (uintptr_t)x->thread, second = (uintptr_t)y->thread;
    return (first > second) - (first < second) ?: strcmp(x->name, y->name);
}

static bool belong_together(const struct th_part *a, const struct th_part *b) {
    return a->thread == b->thread &&
           strncmp(a->name, b->name, th_routine_length(a->name) + sizeof SIZE_MARK - 1) == 0;
}

/* The snapshot has room, since the classes were taken out of it. */
static void add_routines(struct th_snapshot *snapshot, struct th_part *classes, size_t count) {
    qsort(classes, count, sizeof *classes, by_thread_and_name);
    for (size_t first = 0, end = 0; first < count; first = end) {
        while (end < count && belong_together(&classes[first], &classes[end]))
            end++;
        struct th_part sum = sum_parts(snapshot, classes + first, end - first);
        if (sum.name)
            snapshot->parts[snapshot->count++] = sum;
    }
}

/* ---- The result ---- */

/* A program's own region around dgemm may well be called that. One row for both would count the
 * time twice. */
static const char *own_name(struct th_snapshot *snapshot, const char *name, json_t *routines) {
    if (name && th_routine_length(name))
        return joined(snapshot, name, th_routine_length(name), "");
    if (name && json_object_get(routines, name))
        return joined(snapshot, name, strlen(name), " (region)") ?: name;
    return name;
}

/* Moves them to `classes`, and gives each routine an empty list in `routines`. */
static size_t take_classes(struct th_snapshot *snapshot, struct th_part *classes,
                           json_t *routines) {
    size_t kept = 0, taken = 0;
    for (size_t i = 0; i < snapshot->count; i++) {
        const struct th_part *part = &snapshot->parts[i];
        const char *routine =
            th_routine_length(part->name) ? own_name(snapshot, part->name, NULL) : NULL;
        if (routine && json_object_set_new(routines, routine, json_array()) == 0)
            classes[taken++] = *part;
        else
            snapshot->parts[kept++] = *part;
    }
    snapshot->count = kept;
    for (struct th_part *part = snapshot->parts; part < snapshot->parts + kept; part++) {
        part->name = own_name(snapshot, part->name, routines);
        part->parent = own_name(snapshot, part->parent, routines);
    }
    for (struct th_part *part = classes; part < classes + taken; part++)
        part->parent = own_name(snapshot, part->parent, routines);
    return taken;
}

static double ticks_of(const json_t *row) {
    const json_t *ticks = json_object_get(json_object_get(row, "counts"), "ticks");
    return json_number_value(json_object_get(ticks, "value"));
}

static json_t *size_object(json_t *row, struct th_size_range range, double total_ticks) {
    static const char *const unwanted[] = {
        "name", "parent", "threads", "share", "inclusive_share", "exclusive", "call_histogram"};
    json_t *size = json_pack("{s:o, s:o, s:f}", "from", th_json_number(range.from), "to",
                             th_json_number(range.to), "share",
                             total_ticks > 0 ? MIN(ticks_of(row) / total_ticks, 1) : 0);
    for (size_t i = 0; i < LENGTH(unwanted); i++)
        json_object_del(row, unwanted[i]);
    json_object_update(size, row);
    return size;
}

/* Each list goes from the smallest size up. */
static void file_size(json_t *routines, json_t *row, double total_ticks) {
    char name[256];
    snprintf(name, sizeof name, "%s", th_json_get_text(row, "name"));
    size_t length = th_routine_length(name), at = 0;
    if (!length)
        return;
    struct th_size_range range = th_size_range_of(name);
    name[length] = '\0';
    json_t *sizes = json_object_get(routines, name), *size = size_object(row, range, total_ticks);
    while (at < json_array_size(sizes) &&
           th_json_get_whole(json_array_get(sizes, at), "to") < th_json_get_whole(size, "to"))
        at++;
    json_array_insert_new(sizes, at, size);
}

/* The classes get the figures of any region by being made the regions of another result. */
static void add_sizes(json_t *result, struct th_snapshot *classes, json_t *routines) {
    json_auto_t *other = json_object();
    json_object_set(other, "machine", json_object_get(result, "machine"));
    th_regions_add_to(other, classes);
    size_t i;
    json_t *row;
    json_array_foreach (json_object_get(other, "regions"), i, row)
        file_size(routines, row, ticks_of(json_object_get(result, "regions_total")));
    json_array_foreach (json_object_get(result, "regions"), i, row)
        json_object_set(row, "sizes", json_object_get(routines, th_json_get_text(row, "name")));
}

static bool has_classes(const struct th_snapshot *snapshot) {
    for (size_t i = 0; i < snapshot->count; i++)
        if (th_routine_length(snapshot->parts[i].name))
            return true;
    return false;
}

void th_sizes_add_to(json_t *result, struct th_snapshot *snapshot) {
    struct th_snapshot classes = {.is_detail = true};
    json_auto_t *routines = NULL;
    if (has_classes(snapshot))
        classes.parts = th_snapshot_allocate(snapshot, snapshot->count * sizeof *classes.parts);
    if (classes.parts) {
        routines = json_object();
        classes.count = take_classes(snapshot, classes.parts, routines);
        add_routines(snapshot, classes.parts, classes.count);
    }
    th_regions_add_to(result, snapshot);
    if (classes.count > 0)
        add_sizes(result, &classes, routines);
    th_timeline_add_to(result, snapshot);
}
