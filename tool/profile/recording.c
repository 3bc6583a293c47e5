#include "profile/recording.h"

#include "base/error.h"
#include "profile/heap_sites.h"
#include "symbols/modules.h"

#include <stdlib.h>
#include <string.h>

/* ---- Recordings ---- */

struct heap_site {
    struct th_key key; /* its module, and a hash of its name */
    struct th_place call;
};

int th_recording_open(struct th_recording *recording) {
    *recording = (struct th_recording){.modules = th_modules_new(),
                                       .threads = ROWS_OF(struct th_sampled_thread),
                                       .code.nodes = ROWS_OF(struct th_node),
                                       .data.nodes = ROWS_OF(struct th_node),
                                       .heap_sites = ROWS_OF(struct heap_site)};
    return recording->modules ? 0 : FAIL_MEMORY();
}

void th_recording_close(struct th_recording *recording) {
    if (recording->modules)
        th_modules_free(recording->modules);
    th_rows_free(&recording->threads);
    th_rows_free(&recording->code.nodes);
    th_rows_free(&recording->data.nodes);
    th_rows_free(&recording->heap_sites);
    *recording = (struct th_recording){0};
}

/* The node of the innermost frame, or NULL without memory. */
static struct th_node *enter(struct th_stacks *stacks, const struct th_place *frames,
                             size_t depth) {
    uint32_t node = NO_ROW;
    for (size_t level = 0; level < depth; level++) {
        struct th_place place = frames[depth - 1 - level];
        struct th_key key = {th_pair(node, place.module), place.address};
        if (level >= stacks->last_depth ||
            memcmp(th_row(&stacks->nodes, stacks->last[level]), &key, sizeof key) != 0) {
            if ((node = th_rows_enter(&stacks->nodes, key)) == NO_ROW)
                return NULL;
            stacks->last[level] = node;
            stacks->last_depth = level + 1;
        }
        node = stacks->last[level];
    }
    return depth > 0 ? th_row(&stacks->nodes, node) : NULL;
}

void th_recording_add(struct th_recording *recording, enum th_track track,
                      const struct th_place *frames, size_t depth, uint64_t samples) {
    if (samples == 0)
        return;
    /* Plain samples are compared only by where they landed. */
    size_t kept = MIN(depth, track == TRACK_BEST ? MAX_STACK_DEPTH : 1);
    struct th_node *node = enter(&recording->code, frames, kept);
    if (!node) {
        recording->facts.lost += samples;
        return;
    }
    node->samples[track] += samples;
    if (track == TRACK_BEST && kept < depth)
        recording->facts.cut_stacks += samples;
}

void th_recording_add_thread(struct th_recording *recording, struct th_sampled_thread thread) {
    uint32_t index = thread.samples ? th_rows_enter(&recording->threads, thread.key) : NO_ROW;
    if (index == NO_ROW)
        return;
    struct th_sampled_thread *row = th_row(&recording->threads, index);
    thread.samples += row->samples;
    thread.waiting_samples += row->waiting_samples;
    *row = thread;
}

/* One entry for each variable, so that a sweep of a large array takes no memory. What finds no
 * memory shows as samples without a data address. */
void th_recording_add_data(struct th_recording *recording, struct th_place data, uint64_t samples) {
    struct th_symbol symbol;
    bool is_named = th_module_path(recording->modules, data.module)[0] != '[' &&
                    th_symbol_at(recording->modules, data, &symbol);
    if (is_named)
        data.address = symbol.start;
    else
        data = (struct th_place){th_module_by_path_alone(recording->modules, data.module),
                                 NO_VARIABLE};
    struct th_node *node = samples ? enter(&recording->data, &data, 1) : NULL;
    if (node)
        node->samples[TRACK_BEST] += samples;
}

/* A line that has been inlined or unrolled has many calls, which share one entry. */
void th_recording_add_heap(struct th_recording *recording, const struct th_place *calls,
                           size_t depth, uint64_t samples) {
    char name[HEAP_SITE_BYTES];
    struct th_place call = th_heap_site_choose(recording->modules, calls, depth);
    th_heap_site_name(recording->modules, call, name);
    struct heap_site *site =
        th_row_enter(&recording->heap_sites, (struct th_key){call.module, th_hash_text(name)});
    if (!site)
        return;
    site->call = site->call.address ? site->call : call;
    const struct th_place frames[] = {site->call, {.address = NO_VARIABLE}};
    struct th_node *node = enter(&recording->data, frames, LENGTH(frames));
    if (node)
        node->samples[TRACK_BEST] += samples;
}

/* ---- Skid ---- */

static size_t stack_of(const struct th_rows *nodes, uint32_t index, struct th_place *frames) {
    size_t depth = 0;
    for (; index != NO_ROW; index = th_node_caller(th_row(nodes, index)))
        frames[depth++] = th_node_place(th_row(nodes, index));
    return depth;
}

/* A fault enters the kernel at its own instruction, and a system call just after it. */
static void step_back(struct th_predecessors *known, struct th_place *frames, size_t depth,
                      uint32_t kernel) {
    size_t user = frames[0].module == kernel;
    struct th_predecessor before;
    if (user < depth && th_predecessor_of(known, frames[user], &before) &&
        (user == 0 || before.is_system_call))
        frames[user] = before.place;
}

/* The tree is built anew, so that it keeps no node that has lost all its samples. */
void th_recording_undo_skid(struct th_recording *recording, enum th_track track, uint32_t kernel) {
    struct th_predecessors known = {.modules = recording->modules};
    struct th_rows nodes = recording->code.nodes;
    recording->code = (struct th_stacks){.nodes = ROWS_OF(struct th_node)};
    for (uint32_t i = 0; i < nodes.count; i++) {
        const struct th_node *node = th_row(&nodes, i);
        for (enum th_track own = 0; own < TRACKS; own++) {
            if (node->samples[own] == 0)
                continue;
            struct th_place frames[MAX_STACK_DEPTH];
            size_t depth = stack_of(&nodes, i, frames);
            if (own == track)
                step_back(&known, frames, depth, kernel);
            th_recording_add(recording, own, frames, depth, node->samples[own]);
        }
    }
    th_rows_free(&nodes);
    th_predecessors_free(&known);
}
