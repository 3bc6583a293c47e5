#include "profile/skid.h"

#include "profile/stacks.h"
#include "symbols/predecessors.h"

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
void th_profile_undo_skid(struct th_profile *profile, enum th_track track, uint32_t kernel) {
    struct th_predecessors known = {.modules = profile->modules};
    struct th_rows nodes = profile->code->nodes;
    *profile->code = (struct th_stacks){.nodes = ROWS_OF(struct th_node)};
    for (uint32_t i = 0; i < nodes.count; i++) {
        const struct th_node *node = th_row(&nodes, i);
        for (enum th_track own = 0; own < TRACKS; own++) {
            if (node->samples[own] == 0)
                continue;
            struct th_place frames[MAX_STACK_DEPTH];
            size_t depth = stack_of(&nodes, i, frames);
            if (own == track)
                step_back(&known, frames, depth, kernel);
            th_profile_add(profile, own, frames, depth, node->samples[own]);
        }
    }
    th_rows_free(&nodes);
    th_predecessors_free(&known);
}
