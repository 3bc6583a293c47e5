#include "regions/sizes.h"

#include "regions/figures.h"

#include <assert.h>
#include <stdlib.h>
#include <string.h>

size_t th_routine_length(const char *name) {
    const char *mark = strstr(name, SIZE_MARK);
    return mark && strlen(mark) == SIZE_SUFFIX_LENGTH ? (size_t)(mark - name) : 0;
}

struct th_size_range th_size_range_of(const char *name) {
    assert(th_routine_length(name) > 0);
    unsigned long class = strtoul(name + th_routine_length(name) + sizeof SIZE_MARK - 1, NULL, 10);
    uint64_t from = class ? UINT64_C(1) << (MIN(class, SIZE_CLASSES - 1) - 1) : 0;
    return (struct th_size_range){from, from ? 2 * from - 1 : 0};
}

static const char *routine_of(struct th_arena *arena, const char *name) {
    return th_format(arena, "%.*s", (int)th_routine_length(name), name);
}

/* ---- Adding a thread's size classes together ---- */

static const uint64_t *sum_words(struct th_arena *arena, struct th_parts classes,
                                 bool is_inclusive) {
    const struct th_layout *layout = classes.at->thread->layout;
    uint64_t *sums = th_arena_take(arena, layout->word_count * sizeof *sums);
    if (!sums)
        return classes.at->inclusive.words;
    FOR_EACH (part, classes) {
        const uint64_t *words = th_side_of(part, is_inclusive)->words;
        for (size_t i = 0; i < layout->word_count; i++)
            sums[i] = th_word_is_peak(layout, i) ? MAX(sums[i], words[i]) : sums[i] + words[i];
    }
    return sums;
}

static struct th_side sum_side(struct th_arena *arena, struct th_parts classes, bool is_inclusive) {
    struct th_side side = {0};
    struct th_declared *declared = th_arena_take(arena, sizeof *declared);
    if (declared)
        *declared = th_parts_declared(classes, is_inclusive);
    side.declared = declared;
    side.ticks = th_parts_ticks(classes, is_inclusive);
    if (classes.at->inclusive.words)
        side.words = sum_words(arena, classes, is_inclusive);
    return side;
}

static struct th_part sum_classes(struct th_arena *arena, struct th_parts classes) {
    struct th_part sum = {.name = routine_of(arena, classes.at->name),
                          .parent = th_parts_parent(classes),
                          .thread = classes.at->thread,
                          .order = classes.at->order,
                          .shortest = UINT64_MAX,
                          .inclusive = sum_side(arena, classes, true),
                          .exclusive = sum_side(arena, classes, false),
                          .classes = classes};
    FOR_EACH (part, classes) {
        sum.threads = MAX(sum.threads, part->threads);
        sum.finished += part->finished;
        sum.open += part->open;
        sum.stray_ends += part->stray_ends;
        sum.cut_short += part->cut_short;
        sum.shortest = part->finished ? MIN(sum.shortest, part->shortest) : sum.shortest;
        sum.longest = MAX(sum.longest, part->longest);
        FOR_EACH (bucket, part->buckets)
            TH_APPEND(arena, sum.buckets, *bucket);
    }
    return sum;
}

static int by_thread_and_name(const void *a, const void *b) {
    const struct th_part *x = a, *y = b;
    return th_compare((uintptr_t)x->thread, (uintptr_t)y->thread) ?: strcmp(x->name, y->name);
}

static bool belong_together(const struct th_part *a, const struct th_part *b) {
    return a->thread == b->thread &&
           strncmp(a->name, b->name, th_routine_length(a->name) + sizeof SIZE_MARK - 1) == 0;
}

/* ---- Routines in place of their classes ---- */

/* A program's own region around dgemm may well be called that. One row for both would count the
 * time twice. */
static const char *shown_name(struct th_arena *arena, const char *name,
                              const struct th_text_index *routines) {
    if (name && th_routine_length(name))
        return routine_of(arena, name);
    if (name && th_text_index_find(routines, name) != NO_ROW)
        return th_format(arena, "%s (region)", name);
    return name;
}

void th_sizes_gather(struct th_snapshot *snapshot) {
    struct th_arena *arena = &snapshot->arena;
    struct th_text_index routines = {0};
    struct th_parts classes = {0};
    uint32_t kept = 0;
    FOR_EACH (part, snapshot->parts) {
        if (th_routine_length(part->name)) {
            th_text_index_enter(&routines, routine_of(arena, part->name));
            TH_APPEND(arena, classes, *part);
        } else {
            snapshot->parts.at[kept++] = *part;
        }
    }
    snapshot->parts.count = kept;
    FOR_EACH (part, snapshot->parts) {
        part->name = shown_name(arena, part->name, &routines);
        part->parent = shown_name(arena, part->parent, &routines);
    }
    FOR_EACH (part, classes)
        part->parent = shown_name(arena, part->parent, &routines);
    th_text_index_free(&routines);

    th_parts_sort(classes, by_thread_and_name);
    while (classes.count > 0)
        TH_APPEND(arena, snapshot->parts,
                  sum_classes(arena, th_parts_take(&classes, belong_together)));
}
