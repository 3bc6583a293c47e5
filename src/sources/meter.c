#include "sources/meter.h"

#include "base/error.h"
#include "base/text.h"
#include "events/catalog.h"
#include "machine/clock.h"

#include <stdlib.h>
#include <string.h>

int th_translate_parse(const char *what, const char *word, tallyho_translate *translate) {
    int choice = th_choose(what, word, (const char *const[]){"auto", "always", "never", NULL});
    if (choice < 0)
        return choice;
    *translate = (tallyho_translate)(TALLYHO_TRANSLATE_AUTO + choice);
    return 0;
}

static int check_translate(tallyho_translate translate) {
    const char *setting = th_setting("TALLYHO_TRANSLATE");
    if (!translate && setting && th_translate_parse("TALLYHO_TRANSLATE", setting, &translate) < 0)
        return -EINVAL;
    if (translate > TALLYHO_TRANSLATE_NEVER)
        return FAIL(EINVAL, "%u is no value for the translate option", (unsigned)translate);
    if (translate == TALLYHO_TRANSLATE_ALWAYS)
        return FAIL(EOPNOTSUPP, "cannot translate always: this version of tallyho has no "
                                "translator; choose auto or never");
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

static struct th_layout *blank_layout(const struct th_events *events) {
    struct th_layout *layout = calloc(1, th_layout_size(events->count));
    if (!layout)
        return NULL;
    layout->event_count = (uint32_t)events->count;
    layout->level_word = NO_WORD;
    for (size_t i = 0; i < events->count; i++) {
        const struct th_event *event = &events->each[i];
        struct th_formula *formula = &layout->formulas[i];
        snprintf(formula->name, sizeof formula->name, "%s", event->name);
        snprintf(formula->note, sizeof formula->note, "%s", event->note ? event->note : "");
        formula->origin = ORIGIN_UNAVAILABLE;
        formula->unit = (uint8_t)event->unit;
    }
    return layout;
}

static int ask(struct th_meter *meter, struct th_plan *plan, const struct th_source_type *type) {
    struct th_source *source = NULL;
    int status = type->open(plan, &source);
    if (source) {
        source->type = type;
        meter->sources[meter->source_count++] = source;
    }
    return status;
}

/* Cycles that no hardware counts are measured as CPU time, and multiplied by the clock rate. This
 * writes the note for them to `note`. */
static void ask_cpu_time_for_cycles(struct th_plan *plan, char *note) {
    const struct th_portable *cpu_time = th_portable_find("cpu-time");
    for (size_t i = 0; i < plan->layout->event_count; i++) {
        struct th_event *event = &plan->events[i];
        struct th_formula *formula = &plan->layout->formulas[i];
        if (!th_plan_wants(plan, i) || event->modes & MODE_KERNEL || !event->portable ||
            strcmp(event->portable, "cycles") != 0)
            continue;
        event->quantity = event->modes ? QUANTITY_USER_TIME : QUANTITY_CPU_TIME;
        event->code = event->modes ? (struct th_perf_code){0} : cpu_time->code;
        formula->factor = th_clock_core_ghz();
        snprintf(note, NOTE_SIZE, "CPU time at %u MHz, because %s",
                 (unsigned)(formula->factor * 1000), formula->note);
    }
}

static void label_estimates(struct th_layout *layout, const char *note) {
    for (size_t i = 0; i < layout->event_count; i++) {
        struct th_formula *formula = &layout->formulas[i];
        if (formula->factor == 0 || formula->origin == ORIGIN_UNAVAILABLE)
            continue;
        formula->origin = ORIGIN_ESTIMATED;
        snprintf(formula->note, sizeof formula->note, "%s", note);
    }
}

/* Each source gets what those before it could not count. They are read in this order too. */
static int share_out(struct th_meter *meter, struct th_plan *plan) {
    static const struct th_source_type *const after_hardware[] = {
        &th_clock_source, &th_software_source, &th_usage_source};
    char estimate_note[NOTE_SIZE] = "";
    int status = ask(meter, plan, &th_hardware_source);
    ask_cpu_time_for_cycles(plan, estimate_note);
    for (size_t i = 0; i < LENGTH(after_hardware) && status == 0; i++)
        status = ask(meter, plan, after_hardware[i]);
    label_estimates(plan->layout, estimate_note);
    return status;
}

int th_meter_open(struct th_meter *meter, const struct th_events *events,
                  const struct th_target *target, const tallyho_counters_options *options) {
    *meter = (struct th_meter){0};
    struct th_plan plan = {.target = *target, .read_method = options ? options->read_method : 0};
    int status = check_translate(options ? options->translate : TALLYHO_TRANSLATE_DEFAULT);
    if (status < 0 || (status = settle_read_method(&plan.read_method)) < 0)
        return status;

    meter->layout = plan.layout = blank_layout(events);
    plan.events = calloc(events->count, sizeof *plan.events);
    if (plan.layout && plan.events) {
        memcpy(plan.events, events->each, events->count * sizeof *plan.events);
        status = share_out(meter, &plan);
    } else {
        status = FAIL_MEMORY();
    }
    free(plan.events);
    if (status < 0)
        th_meter_close(meter);
    return status;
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
int th_meter_read(const struct th_meter *meter, uint64_t *words) {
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
