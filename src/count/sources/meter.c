#include "count/sources/meter.h"

#include "base/error.h"
#include "base/text.h"
#include "base/uncounted.h"
#include "count/sources/plan.h"
#include "machine/clock.h"

#include <stdlib.h>

const char *const th_translate_names[] = {"auto", "always", "never", NULL};

int th_translate_parse(const char *what, const char *word, tallyho_translate *translate) {
    int choice = th_choose(what, word, th_translate_names);
    if (choice < 0)
        return choice;
    *translate = (tallyho_translate)(TALLYHO_TRANSLATE_AUTO + choice);
    return 0;
}

int th_translate_settle(tallyho_translate *translate) {
    const char *setting = th_setting("TALLYHO_TRANSLATE");
    if (*translate > TALLYHO_TRANSLATE_NEVER)
        return FAIL(EINVAL, "%u is no value for the translate option", (unsigned)*translate);
    if (!*translate && setting)
        return th_translate_parse("TALLYHO_TRANSLATE", setting, translate);
    return 0;
}

static int settle_read_method(tallyho_read_method *method) {
    const char *setting = th_setting("TALLYHO_READ");
    if (*method > TALLYHO_READ_SYSCALL)
        return FAIL(EINVAL, "%u is no value for the read_method option", (unsigned)*method);
    if (*method || !setting)
        return 0;
    int choice =
        th_choose("TALLYHO_READ", setting, (const char *const[]){"auto", "user", "syscall", NULL});
    *method = (tallyho_read_method)MAX(choice, 0);
    return MIN(choice, 0);
}

UNCOUNTED int th_meter_open(struct th_meter *meter, const struct th_events *events,
                            const struct th_target *target,
                            const tallyho_counters_options *options) {
    *meter = (struct th_meter){0};
    tallyho_counters_options settled = options ? *options : (tallyho_counters_options){0};
    int status =
        th_clock_check_setting() ?: th_translate_settle(&settled.translate) ?: settle_read_method(&settled.read_method);
    if (status < 0)
        return status;
    status = th_plan_meter(meter, events, target, &settled);
    if (status < 0)
        th_meter_close(meter);
    return status;
}

void th_meter_launch(const struct th_meter *meter) {
    for (size_t i = 0; i < meter->source_count; i++)
        if (meter->sources[i]->type->launch)
            meter->sources[i]->type->launch(meter->sources[i]);
}

void th_meter_close(struct th_meter *meter) {
    for (size_t i = 0; i < meter->source_count; i++) {
        struct th_source *source = meter->sources[i];
        if (source->type->close)
            source->type->close(source);
        free(source);
    }
    free(meter->layout);
    *meter = (struct th_meter){0};
}

static __attribute__((noinline)) int read_each(const struct th_meter *meter, uint64_t *words) {
    int status = 0;
    for (size_t i = 0; i < meter->source_count && status == 0; i++)
        status = meter->sources[i]->type->read(meter->sources[i], words);
    return status;
}

/* A lone source is reached by a jump, with no frame to set up. */
UNCOUNTED int th_meter_read(const struct th_meter *meter, uint64_t *words) {
    if (meter->source_count == 1)
        return meter->sources[0]->type->read(meter->sources[0], words);
    return read_each(meter, words);
}

int th_meter_enable(const struct th_meter *meter, bool enabled) {
    int status = 0;
    for (size_t i = 0; i < meter->source_count && status == 0; i++)
        if (meter->sources[i]->type->enable)
            status = meter->sources[i]->type->enable(meter->sources[i], enabled);
    return status;
}

int th_meter_after_fork(const struct th_meter *meter, bool resume) {
    int status = 0;
    for (size_t i = 0; i < meter->source_count; i++)
        if (meter->sources[i]->type->after_fork)
            status = meter->sources[i]->type->after_fork(meter->sources[i], resume) ?: status;
    return status;
}

bool th_meter_shortcut(const struct th_meter *meter, size_t word, struct th_shortcut *shortcut) {
    for (size_t i = 0; i < meter->source_count; i++) {
        struct th_source *source = meter->sources[i];
        if (source->type->shortcut && source->type->shortcut(source, word, shortcut))
            return true;
    }
    return false;
}

void th_meter_dump(const struct th_meter *meter, FILE *stream) {
    for (size_t i = 0; i < meter->source_count; i++) {
        fprintf(stream, "source: %s\n", meter->sources[i]->type->name);
        if (meter->sources[i]->type->dump)
            meter->sources[i]->type->dump(meter->sources[i], stream);
    }
}
