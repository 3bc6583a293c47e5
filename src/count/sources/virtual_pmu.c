/* The source that counts another task, or a task and its children, inside a command of `tallyho
 * pmu`. Its engines follow tasks as a kernel would, so each event is a descriptor of theirs. */
#include "virtual_pmu.h"

#include "base/error.h"
#include "count/sources/definitions.h"
#include "count/sources/perf/kernel.h"
#include "count/sources/source.h"

#include <stdlib.h>

struct followed {
    struct th_source base;
    size_t first_word, count;
    int descriptors[MAX_EVENTS];
};

static struct perf_event_attr attributes_for(const struct th_definition *definition,
                                             const struct th_target *target) {
    return (struct perf_event_attr){.type = definition ? TR_PMU_SUM_TYPE : PERF_TYPE_HARDWARE,
                                    .size = sizeof(struct perf_event_attr),
                                    .config = definition ? definition->sum.plus
                                                         : PERF_COUNT_HW_CPU_CYCLES,
                                    .config1 = definition ? definition->sum.minus : 0,
                                    .inherit = target->kind == TARGET_TASK_TREE,
                                    .exclude_kernel = true};
}

static void claim(struct th_layout *layout, size_t event, const struct th_definition *definition) {
    struct th_formula *formula = &layout->formulas[event];
    formula->origin = (uint8_t)(definition ? th_definition_origin(definition) : ORIGIN_ESTIMATED);
    if (definition)
        th_definition_note(definition, &layout->geometry, formula->note, sizeof formula->note);
    else
        snprintf(formula->note, sizeof formula->note, "the cycles of `tallyho pmu`");
    formula->terms[0] = (struct th_term){(uint16_t)layout->word_count++, NO_WORD, 1};
    formula->term_count = 1;
}

/* A task outside the command is left to the other sources. */
static int open_followed(struct th_plan *plan, struct th_source **result) {
    struct tr_sibling command = {0};
    if (th_target_is_task(plan->target.kind))
        tr_ask(TR_READ_SIBLING, (uintptr_t)&command);
    if (!command.has_pmu)
        return 0;
    struct followed *source = calloc(1, sizeof *source);
    if (!source)
        return FAIL_MEMORY();
    source->first_word = plan->layout->word_count;
    plan->layout->geometry = command.geometry;
    for (size_t i = 0; i < plan->layout->event_count; i++) {
        const struct th_event *event = &plan->events[i];
        const struct th_definition *definition = th_definition_of(event);
        if (!definition && !(th_is_cycles(event) && th_span_of(event) == SPAN_USER))
            continue;
        struct perf_event_attr attributes = attributes_for(definition, &plan->target);
        int descriptor = th_perf_open(&attributes, plan->target.pid, -1);
        if (descriptor < 0)
            continue;
        source->descriptors[source->count++] = descriptor;
        claim(plan->layout, i, definition);
    }
    if (source->count)
        *result = &source->base;
    else
        free(source);
    return 0;
}

static int read_followed(struct th_source *base, uint64_t *words) {
    const struct followed *source = (const struct followed *)base;
    for (size_t i = 0; i < source->count; i++)
        if (th_perf_read(source->descriptors[i], &words[source->first_word + i], sizeof *words) <=
            0)
            return FAIL(ENODATA, "cannot read the counters: a task has run without translation");
    return 0;
}

static void close_followed(struct th_source *base) {
    const struct followed *source = (const struct followed *)base;
    for (size_t i = 0; i < source->count; i++)
        th_perf_close(source->descriptors[i]);
}

const struct th_source_type th_virtual_pmu_source = {
    .name = "virtual PMU",
    .open = open_followed,
    .read = read_followed,
    .close = close_followed,
};
