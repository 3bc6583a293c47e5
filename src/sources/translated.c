/* The source that counts exactly, by translating the program. */
#include "sources/translated.h"

#include "base/error.h"
#include "base/text.h"
#include "sources/source.h"
#include "translator.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#define BIT(event) (1U << (event))

static const struct {
    const char *portable;
    uint32_t parts;
} definitions[] = {
    {"instructions", BIT(TR_INSTRUCTIONS)},
    {"branches", BIT(TR_BRANCHES)},
    {"branches-conditional", BIT(TR_BRANCHES_CONDITIONAL)},
    {"branches-taken", BIT(TR_BRANCHES_TAKEN)},
    {"loads", BIT(TR_LOADS)},
    {"stores", BIT(TR_STORES)},
    {"load-bytes", BIT(TR_LOAD_BYTES)},
    {"store-bytes", BIT(TR_STORE_BYTES)},
    {"flops", BIT(TR_FLOPS_HALF) | BIT(TR_FLOPS_SINGLE) | BIT(TR_FLOPS_DOUBLE)},
    {"flops-single", BIT(TR_FLOPS_SINGLE)},
    {"flops-double", BIT(TR_FLOPS_DOUBLE)},
};

struct translated {
    struct th_source base;
    struct th_layout *layout;
    struct tr_command *command; /* NULL for a thread */
    pthread_t thread;
    unsigned stay; /* the thread's, when the source was opened; 0 once it is of no use */
    size_t first_word, word_count;
    uint32_t parts[MAX_EVENTS]; /* of each word */
};

/* Counts the times that this thread has begun to be translated. If it had to stop, the counters of
 * a later stay say nothing of the time between. */
static FAST_THREAD_LOCAL unsigned current_stay = 1;

static uint32_t parts_of(const struct th_event *event) {
    for (size_t i = 0; event->portable && !(event->modes & MODE_KERNEL) && i < LENGTH(definitions);
         i++)
        if (strcmp(event->portable, definitions[i].portable) == 0)
            return definitions[i].parts;
    return 0;
}

bool th_translator_counts(const struct th_event *event) {
    return parts_of(event) != 0;
}

static int read_settings(const struct th_plan *plan, struct tr_settings *settings) {
    enum { LEAST_KIB = 256, MOST_KIB = 1 << 20 };
    *settings = (struct tr_settings){0};
    for (size_t i = 0; i < plan->layout->event_count; i++)
        settings->wanted |= parts_of(&plan->events[i]);
    const char *text = th_setting("TALLYHO_CODE_CACHE_KIB");
    uint64_t kib = 0;
    if (text && (!th_parse_number(text, &kib) || kib < LEAST_KIB || kib > MOST_KIB))
        return FAIL(EINVAL, "TALLYHO_CODE_CACHE_KIB must be a number from %d to %d, not \"%s\"",
                    LEAST_KIB, MOST_KIB, text);
    settings->cache_bytes = (uint32_t)kib * 1024;
    return 0;
}

static const char *begin(struct translated *source, const struct th_target *target,
                         const struct tr_settings *settings) {
    if (target->kind == TARGET_PROCESS)
        return "a process that is already running cannot be translated; start it under `tallyho "
               "stat`";
    if (target->kind == TARGET_COMMAND)
        return th_translator_prepare(&source->command, settings, target->pid, target->program);
    source->thread = pthread_self();
    source->stay = current_stay += !tr_own_seat();
    return th_translator_hold(settings);
}

static void claim(struct translated *source, struct th_plan *plan) {
    struct th_layout *layout = source->layout = plan->layout;
    source->first_word = layout->word_count;
    for (size_t i = 0; i < layout->event_count; i++) {
        struct th_formula *formula = &layout->formulas[i];
        if (!th_translator_counts(&plan->events[i]))
            continue;
        source->parts[source->word_count++] = parts_of(&plan->events[i]);
        formula->origin = ORIGIN_TRANSLATED;
        formula->note[0] = '\0';
        formula->terms[0] = (struct th_term){(uint16_t)layout->word_count++, NO_WORD, 1};
        formula->term_count = 1;
    }
}

static int open_translated(struct th_plan *plan, struct th_source **result) {
    struct tr_settings settings;
    int status = read_settings(plan, &settings);
    if (status < 0 || !settings.wanted)
        return status;
    struct translated *source = calloc(1, sizeof *source);
    if (!source)
        return FAIL_MEMORY();
    const char *obstacle = begin(source, &plan->target, &settings);
    if (obstacle) {
        snprintf(plan->translator_note, sizeof plan->translator_note, "%s", obstacle);
        free(source);
        return 0;
    }
    claim(source, plan);
    *result = &source->base;
    return 0;
}

static void launch(struct th_source *base) {
    th_translator_launch(((struct translated *)base)->command);
}

/* A command's other figures are still good when some of it has run natively. */
static void give_up_counts(struct th_layout *layout, const char *reason) {
    for (struct th_formula *at = layout->formulas; at < layout->formulas + layout->event_count;
         at++) {
        if (at->origin == ORIGIN_TRANSLATED) {
            at->origin = ORIGIN_UNAVAILABLE;
            at->term_count = 0;
            snprintf(at->note, sizeof at->note, "%s", reason);
        }
    }
}

static int read_command(const struct translated *source, uint64_t *words) {
    uint64_t totals[TR_EVENTS] = {0};
    const char *loss = th_translator_totals(source->command, totals);
    if (loss)
        give_up_counts(source->layout, loss);
    for (size_t i = 0; i < source->word_count; i++) {
        words[i] = 0;
        for (uint32_t parts = source->parts[i]; parts; parts &= parts - 1)
            words[i] += totals[__builtin_ctz(parts)];
    }
    return 0;
}

static int read_translated(struct th_source *base, uint64_t *words) {
    const struct translated *source = (const struct translated *)base;
    words += source->first_word;
    if (source->command)
        return read_command(source, words);
    const struct tr_seat *seat = tr_own_seat();
    if (!seat || source->stay != current_stay)
        return FAIL(ENODATA, "cannot read the counters: %s", th_translator_own_loss());
    for (size_t i = 0; i < source->word_count; i++) {
        uint64_t total = 0;
        for (uint32_t parts = source->parts[i]; parts; parts &= parts - 1)
            total += tr_plain_total(seat, (enum tr_event)__builtin_ctz(parts));
        words[i] = total;
    }
    return 0;
}

static int after_fork(struct th_source *base, bool resume) {
    if (!resume)
        ((struct translated *)base)->stay = 0;
    return 0;
}

/* Only a thread itself can end its translation. */
static void close_translated(struct th_source *base) {
    struct translated *source = (struct translated *)base;
    if (source->command)
        th_translator_close(source->command);
    else if (pthread_equal(source->thread, pthread_self()) && source->stay == current_stay)
        tr_ask(TR_RELEASE, 0);
}

const struct th_source_type th_translated_source = {
    .name = "translator",
    .open = open_translated,
    .launch = launch,
    .read = read_translated,
    .after_fork = after_fork,
    .close = close_translated,
};
