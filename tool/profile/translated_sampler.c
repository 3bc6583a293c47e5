/* Samples a command by translating it. The engine adds its samples up in a ledger, which is read
 * once, at the end. */
#include "base/error.h"
#include "profile/sampler.h"
#include "profile/translated_spaces.h"
#include "sample/translated.h"

#include <stdlib.h>

struct translated_sampler {
    struct th_sampler base;
    struct th_profile *profile;
    struct th_translated_plan plan;
    struct tr_command *command;
    struct th_translated_spaces spaces;
    char note[sizeof(struct th_profile_facts){0}.note];
};

struct reading {
    const struct tr_ledger *ledger;
    size_t line_count;
    struct th_profile *profile;
    struct th_translated_spaces *spaces;
    /* What has been worked out for each line. */
    struct known_line {
        struct th_place place;
        bool has_place;
    } * known;
};

static int open_sampler(const struct th_sampling_request *request, const struct th_target *target,
                        struct th_profile *profile, struct th_sampler **sampler) {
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
    /* The ledger can take every miss, but not the stack of each. */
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
    if (target->family)
        target->family->translation = self->command;
    th_translated_facts(&self->plan, request, &profile->facts);
    self->base =
        (struct th_sampler){.type = &th_translated_sampler, .descriptor = -1, .due_ns = UINT64_MAX};
    self->profile = profile;
    th_translated_spaces_start(&self->spaces, self->command, profile->modules);
    *sampler = &self->base;
    return 0;
}

static void launch(struct th_sampler *sampler) {
    th_translator_launch(((struct translated_sampler *)sampler)->command);
}

static struct th_place place_of(const struct reading *reading, size_t number) {
    const struct tr_line *line = &reading->ledger->lines[number];
    struct known_line *known = &reading->known[number];
    if (!known->has_place)
        known->place =
            th_translated_place(reading->spaces, reading->ledger, reading->line_count, line);
    known->has_place = true;
    return known->place;
}

static void add_stack(const struct reading *reading, size_t number, uint64_t samples) {
    struct th_place frames[MAX_STACK_DEPTH];
    size_t depth = 0;
    for (; number && number < reading->line_count && depth < LENGTH(frames);
         number = reading->ledger->lines[number].caller)
        frames[depth++] = place_of(reading, number);
    reading->profile->facts.cut_stacks += number ? samples : 0;
    th_profile_add(reading->profile, TRACK_BEST, frames, depth, samples);
}

/* Returns all the samples of code. */
static uint64_t read_lines(const struct reading *reading) {
    uint64_t total = 0;
    for (size_t number = 1; number < reading->line_count; number++) {
        const struct tr_line *line = &reading->ledger->lines[number];
        uint64_t samples = LOAD(line->value);
        total += line->kind == TR_LINE_CODE ? samples : 0;
        if (samples && line->kind == TR_LINE_CODE && reading->known)
            add_stack(reading, number, samples);
        else if (samples && line->kind == TR_LINE_CODE)
            reading->profile->facts.lost += samples;
        else if (samples && line->kind == TR_LINE_DATA && reading->known)
            th_profile_add_data(reading->profile, place_of(reading, number), samples);
    }
    return total;
}

/* Returns the samples that were taken, with those that were lost. */
static uint64_t read_ledger(struct translated_sampler *self) {
    struct th_profile_facts *facts = &self->profile->facts;
    struct reading reading = {.profile = self->profile, .spaces = &self->spaces};
    th_translated_spaces_stop(&self->spaces);
    reading.ledger = th_translator_ledger(self->command, &reading.line_count);
    reading.line_count =
        MIN(reading.line_count, (size_t)reading.ledger->last_batch + TR_LINE_BATCH);
    reading.known = calloc(reading.line_count, sizeof *reading.known);
    uint64_t taken = read_lines(&reading) + reading.ledger->lost;
    free(reading.known);

    facts->lost += reading.ledger->lost;
    facts->cut_stacks += reading.ledger->cut_stacks;
    if (reading.ledger->lost)
        th_facts_note(facts, "there were too many different stacks to keep; use a longer period");
    if (reading.ledger->lost_data)
        th_facts_note(facts, "the data addresses of %ju samples did not fit; use a longer period",
                      (uintmax_t)reading.ledger->lost_data);
    return taken;
}

/* With a period of 1, the count shows how many were still in the traces of killed threads. */
static void note_unreplayed(struct translated_sampler *self, uint64_t count, uint64_t taken) {
    struct th_profile_facts *facts = &self->profile->facts;
    uint64_t lost = facts->period == 1 && count > taken ? count - taken : 0;
    facts->lost += lost;
    if (lost || th_translator_open_traces(self->command))
        th_facts_note(facts, "a thread that is killed as it runs loses its last samples");
}

static struct th_count finish(struct th_sampler *sampler) {
    struct translated_sampler *self = (struct translated_sampler *)sampler;
    const struct th_profile_facts *facts = &self->profile->facts;
    uint64_t totals[TR_EVENTS] = {0};
    const char *loss = th_translator_totals(self->command, totals);
    uint64_t taken = read_ledger(self);
    th_definition_note(self->plan.definition, &facts->geometry, self->note, sizeof self->note);
    if (!loss) {
        uint64_t count = tr_sum_of(self->plan.definition->sum, totals);
        note_unreplayed(self, count, taken);
        return (struct th_count){facts->event, self->note, facts->origin, facts->unit,
                                 .value = count};
    }
    snprintf(self->note, sizeof self->note, "%s", loss);
    th_facts_note(&self->profile->facts, "it is incomplete: %s", loss);
    return (struct th_count){facts->event,
                             self->note,
                             ORIGIN_UNAVAILABLE,
                             facts->unit,
                             .value = tr_sum_of(self->plan.definition->sum, totals),
                             .is_partial = true};
}

static void close_sampler(struct th_sampler *sampler) {
    struct translated_sampler *self = (struct translated_sampler *)sampler;
    th_translated_spaces_free(&self->spaces);
    th_translator_close(self->command);
    free(sampler);
}

const struct th_sampler_type th_translated_sampler = {
    .open = open_sampler, .launch = launch, .finish = finish, .close = close_sampler};
