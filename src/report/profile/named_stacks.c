#include "report/profile/named_stacks.h"

#include "base/error.h"
#include "result/profile/calls.h"

#include <stdlib.h>

/* Enters a frame for the line's function, and one for each level of inlining in it. */
static uint32_t enter(struct th_rows *rows, const struct th_profile_data *data, uint32_t caller,
                      uint32_t line) {
    uint32_t outer = data->lines[line].caller;
    if (outer != NO_ROW && (caller = enter(rows, data, caller, outer)) == NO_ROW)
        return NO_ROW;
    return th_rows_enter(rows, (struct th_key){caller, data->lines[line].label});
}

int th_named_stacks_open(struct th_named_stacks *stacks, const struct th_profile_data *data) {
    *stacks = (struct th_named_stacks){
        .rows = ROWS_OF(struct th_named_stack),
        .labels = calloc(MAX_READ_DEPTH * MAX_INLINED_DEPTH, sizeof *stacks->labels)};
    uint32_t *named = calloc((size_t)data->node_count + 1, sizeof *named);
    int status = named && stacks->labels ? 0 : FAIL_MEMORY();
    for (uint32_t i = 0; status == 0 && i < data->node_count; i++) {
        const struct th_node_row *node = &data->nodes[i];
        named[i] = enter(&stacks->rows, data, node->caller == NO_ROW ? NO_ROW : named[node->caller],
                         data->addresses[node->address].line);
        if (named[i] == NO_ROW)
            status = FAIL_MEMORY();
        else
            ((struct th_named_stack *)th_row(&stacks->rows, named[i]))->samples += node->samples;
    }
    free(named);
    return status;
}

void th_named_stacks_free(struct th_named_stacks *stacks) {
    th_rows_free(&stacks->rows);
    free(stacks->labels);
}

size_t th_named_stack_labels(struct th_named_stacks *stacks, uint32_t row) {
    size_t depth = 0;
    while (row != NO_ROW) {
        const struct th_named_stack *stack = th_row(&stacks->rows, row);
        stacks->labels[depth++] = (uint32_t)stack->key.low;
        row = (uint32_t)stack->key.high;
    }
    return depth;
}
