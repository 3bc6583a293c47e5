/* Folded stacks, as flame graphs take them: "main;solve;step 120". */
#include "base/error.h"
#include "report/profile/exporters.h"
#include "report/profile/named_stacks.h"
#include "report/spelling.h"

#include <inttypes.h>
#include <stdlib.h>

static void print_stacks(struct th_named_stacks *stacks, char *const *names, FILE *stream) {
    for (uint32_t i = 0; i < stacks->rows.count; i++) {
        const struct th_named_stack *stack = th_row(&stacks->rows, i);
        if (stack->samples == 0)
            continue;
        for (size_t depth = th_named_stack_labels(stacks, i); depth-- > 0;) {
            fputs_unlocked(names[stacks->labels[depth]], stream);
            fputc_unlocked(depth > 0 ? ';' : ' ', stream);
        }
        fprintf(stream, "%" PRIu64 "\n", stack->samples);
    }
}

int th_folded_print(const struct th_profile_data *data, FILE *stream) {
    size_t count = json_array_size(data->labels.list);
    char **names = calloc(count + 1, sizeof *names);
    if (!names)
        return FAIL_MEMORY();
    struct th_named_stacks stacks;
    int status = th_named_stacks_open(&stacks, data);
    for (uint32_t i = 0; status == 0 && i < count; i++)
        if (!(names[i] = th_spell_name(th_profile_label(data, i), ";")))
            status = FAIL_MEMORY();
    if (status == 0)
        print_stacks(&stacks, names, stream);
    for (size_t i = 0; i < count; i++)
        free(names[i]);
    free(names);
    th_named_stacks_free(&stacks);
    return status;
}
