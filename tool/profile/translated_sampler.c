/* The sampler of `tallyho profile` that uses the translator. The engine adds its samples up in a
 * calling-context tree, which is read once, at the end. */
#include "base/error.h"
#include "profile/sampler.h"
#include "profile/translated_spaces.h"
#include "sample/translated.h"

#include <stdlib.h>
#include <string.h>

struct translated_sampler {
    struct th_sampler base;
    struct th_recording *recording;
    struct th_translated_plan plan;
    struct tr_command *command;
    struct th_translated_spaces spaces;
    char note[sizeof(struct th_profile_facts){0}.note];
};

struct reading {
    const struct tr_call_tree *tree;
    size_t node_count;
    struct th_recording *recording;
    struct th_translated_spaces *spaces;
    /* What has been worked out for each node. */
    struct known_line {
        struct th_place place;
        bool has_place;
    } * known;
};

static int open_sampler(const struct th_sampling_request *request, const struct th_target *target,
                        struct th_recording *recording, struct th_sampler **sampler) {
    if (target->kind != TARGET_COMMAND)
        return FAIL(
            EOPNOTSUPP,
            "cannot sample %s: it needs translation here, and a process that is already running "
            "cannot be translated; start it under `tallyho profile`, or "
            "sample cpu-time",
            request->event.name);
    struct translated_sampler *self = calloc(1, sizeof *self);
    if (!self)
        return FAIL_MEMORY();
    /* The tree can take every miss, but not the stack of each. */
    int status = th_translated_plan(&self->plan, request, request->wants_stacks ? 101 : 1);
    const char *obstacle = status < 0 ? NULL
                                      : th_translator_prepare(&self->command, &self->plan.settings,
                                                              target->pid, target->program);
    if (status < 0 || obstacle) {
        free(self);
        return status
                   ?: FAIL(EOPNOTSUPP, "cannot sample %s: no hardware samples it here, and %s",
                           request->event.name, obstacle);
    }
    if (target->command)
        target->command->translation = self->command;
    th_translated_facts(&self->plan, request, &recording->facts);
    self->base =
        (struct th_sampler){.type = &th_translated_sampler, .descriptor = -1, .due_ns = UINT64_MAX};
    self->recording = recording;
    th_translated_spaces_start(&self->spaces, self->command, recording->modules, NULL);
    *sampler = &self->base;
    return 0;
}

static void launch(struct th_sampler *sampler) {
    th_translator_launch(((struct translated_sampler *)sampler)->command);
}

static struct th_place place_of(const struct reading *reading, size_t number) {
    const struct tr_node *node = &reading->tree->nodes[number];
    struct known_line *known = &reading->known[number];
    if (!known->has_place)
        known->place =
            th_translated_place(reading->spaces, reading->tree, reading->node_count, node);
    known->has_place = true;
    return known->place;
}

/* Returns its depth. Leaves `*number` at the first node that it has left out, or 0. */
static size_t stack_of(const struct reading *reading, size_t *number,
                       struct th_place frames[MAX_STACK_DEPTH]) {
    size_t depth = 0;
    for (; *number && *number < reading->node_count && depth < MAX_STACK_DEPTH;
         *number = reading->tree->nodes[*number].caller)
        frames[depth++] = place_of(reading, *number);
    return depth;
}

static void add_heap(const struct reading *reading, size_t site, uint64_t samples) {
    struct th_place calls[MAX_STACK_DEPTH];
    size_t depth = stack_of(reading, &site, calls);
    if (depth)
        th_recording_add_heap(reading->recording, calls, depth, samples);
}

static void add_stack(const struct reading *reading, size_t number, uint64_t samples) {
    struct th_place frames[MAX_STACK_DEPTH];
    size_t depth = stack_of(reading, &number, frames);
    reading->recording->facts.cut_stacks += number ? samples : 0;
    th_recording_add(reading->recording, TRACK_BEST, frames, depth, samples);
}

static void add_thread(const struct reading *reading, size_t number, uint64_t samples) {
    struct tr_node node = reading->tree->nodes[number];
    struct th_sampled_thread thread = {
        {number, 0}, (pid_t)(node.address >> 32), (pid_t)node.address, .samples = samples};
    if (node.area <= TR_TEXT_BYTES - sizeof thread.name)
        memcpy(thread.name, reading->tree->text + node.area, sizeof thread.name);
    th_recording_add_thread(reading->recording, thread);
}

/* Returns all the samples of code. */
static uint64_t read_nodes(const struct reading *reading) {
    uint64_t total = 0;
    for (size_t number = 1; number < reading->node_count; number++) {
        const struct tr_node *node = &reading->tree->nodes[number];
        uint64_t samples = LOAD(node->value);
        total += node->kind == TR_NODE_CODE ? samples : 0;
        if (samples && node->kind == TR_NODE_CODE && reading->known)
            add_stack(reading, number, samples);
        else if (samples && node->kind == TR_NODE_CODE)
            reading->recording->facts.lost += samples;
        else if (node->kind == TR_NODE_SAMPLED_THREAD)
            add_thread(reading, number, samples);
        else if (samples && node->kind == TR_NODE_DATA && reading->known)
            th_recording_add_data(reading->recording, place_of(reading, number), samples);
        else if (samples && node->kind == TR_NODE_HEAP && reading->known)
            add_heap(reading, node->address, samples);
    }
    return total;
}

/* Returns the samples that were taken, with those that were lost. */
static uint64_t read_call_tree(struct translated_sampler *self) {
    struct th_profile_facts *facts = &self->recording->facts;
    struct reading reading = {.recording = self->recording, .spaces = &self->spaces};
    th_translated_spaces_stop(&self->spaces);
    reading.tree = th_translator_call_tree(self->command, &reading.node_count);
    reading.node_count = MIN(reading.node_count, (size_t)reading.tree->last_batch + TR_NODE_BATCH);
    reading.known = calloc(reading.node_count, sizeof *reading.known);
    uint64_t taken = read_nodes(&reading) + reading.tree->lost;
    free(reading.known);

    facts->lost += reading.tree->lost;
    facts->cut_stacks += reading.tree->cut_stacks;
    if (reading.tree->lost)
        FACTS_NOTE(facts, "there were too many different stacks to keep; use a longer period");
    if (reading.tree->lost_data)
        FACTS_NOTE(facts, "the data addresses of %ju samples did not fit; use a longer period",
                   (uintmax_t)reading.tree->lost_data);
    return taken;
}

/* With a period of 1, the count shows how many were still in the traces of killed threads. */
static void note_unreplayed(struct translated_sampler *self, uint64_t count, uint64_t taken) {
    struct th_profile_facts *facts = &self->recording->facts;
    uint64_t lost = facts->period == 1 && count > taken ? count - taken : 0;
    facts->lost += lost;
    if (lost || th_translator_open_buffers(self->command))
        FACTS_NOTE(facts, "a thread that is killed as it runs loses its last samples");
}

static struct th_count finish(struct th_sampler *sampler) {
    struct translated_sampler *self = (struct translated_sampler *)sampler;
    const struct th_profile_facts *facts = &self->recording->facts;
    uint64_t totals[TR_EVENTS] = {0};
    const char *loss = th_translator_totals(self->command, totals);
    uint64_t taken = read_call_tree(self), followed;
    bool is_of_heap = self->plan.definition->sum.plus & TR_HEAP_EVENTS;
    loss = loss ?: is_of_heap ? th_translator_heap(self->command, &followed) : NULL;
    th_definition_note(self->plan.definition, &facts->geometry, self->note, sizeof self->note);
    if (!loss) {
        uint64_t count = tr_sum_of(self->plan.definition->sum, totals);
        note_unreplayed(self, count, taken);
        return (struct th_count){facts->event, self->note, facts->origin, facts->unit,
                                 .value = count};
    }
    snprintf(self->note, sizeof self->note, "%s", loss);
    FACTS_NOTE(&self->recording->facts, "it is incomplete: %s", loss);
    return (struct th_count){facts->event,
                             self->note,
                             ORIGIN_UNAVAILABLE,
                             facts->unit,
                             .value = tr_sum_of(self->plan.definition->sum, totals),
                             .is_partial = !is_of_heap};
}

static void close_sampler(struct th_sampler *sampler) {
    struct translated_sampler *self = (struct translated_sampler *)sampler;
    th_translated_spaces_free(&self->spaces);
    th_translator_close(self->command);
    free(sampler);
}

const struct th_sampler_type th_translated_sampler = {
    .open = open_sampler, .launch = launch, .finish = finish, .close = close_sampler};
