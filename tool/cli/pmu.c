/* tallyho pmu */
#include "base/error.h"
#include "base/output.h"
#include "cli.h"
#include "machine/clock.h"
#include "pmu/offer.h"
#include "repeatable.h"
#include "report/report.h"
#include "setup/setup.h"
#include "subject.h"

#include <string.h>
#include <unistd.h>

enum { CYCLES_DEFAULT = -1, CYCLES_ESTIMATED, CYCLES_MODELLED };

static struct {
    struct subject_options subject;
    int cycles;
} given = {.cycles = CYCLES_DEFAULT};

/* ---- The summary ----
 * The program takes its counts for the hardware's, so only this says where they came from. */

static void put_event(struct th_table *table, const char *name, const char *meaning,
                      const char *source, const char *note) {
    th_table_row(table, ROW(EVERYWHERE));
    th_put(table, COLUMN("event", EVERYWHERE), th_text_cell(name));
    th_put(table, COLUMN("counted as", EVERYWHERE),
           th_text_cell(meaning && strcmp(name, meaning) != 0 ? meaning : NULL));
    th_put(table, COLUMN("source", EVERYWHERE), th_with_note(th_text_cell(source), note));
}

static void put_used(struct th_table *table, const struct th_pmu_offer *offer, size_t number) {
    const struct tr_pmu_code *code = &offer->shared.codes[number];
    const struct th_pmu_event *event = &offer->events[number];
    enum th_origin origin = ORIGIN_ESTIMATED;
    char name[EVENT_NAME_SIZE], note[NOTE_SIZE] = "";
    th_pmu_code_name(code->type, code->config, name);
    if (event->definition) {
        origin = th_definition_origin(event->definition);
        th_definition_note(event->definition, &offer->settings.geometry, note, sizeof note);
    } else if (code->source == TR_PMU_TIME) {
        origin = ORIGIN_KERNEL;
        snprintf(name, sizeof name, "%s", event->name);
        snprintf(note, sizeof note, "CPU time, with that of translation");
    } else {
        uint32_t rate = code->source == TR_PMU_CYCLES ? offer->shared.rates.cycles_per_ns
                                                      : offer->shared.rates.ticks_per_ns;
        snprintf(note, sizeof note,
                 "user time, less the cost of translation, at the measured %.0f MHz; it may be far "
                 "from a native run's, above all beside a model",
                 rate * 1000.0 / (1 << TR_RATE_BITS));
    }
    put_event(table, name, event->name, th_origin_name(origin), *note ? note : NULL);
}

static void put_refusals(struct th_view *view, const struct tr_pmu_uses *uses) {
    char names[TR_PMU_REFUSALS * 32] = "", name[EVENT_NAME_SIZE];
    for (size_t i = 0; i < MIN(uses->refusal_count, TR_PMU_REFUSALS); i++) {
        th_pmu_code_name(uses->refusals[i].type, uses->refusals[i].config, name);
        size_t used = strlen(names);
        snprintf(names + used, sizeof names - used, "%s%s", i ? ", " : "", name);
    }
    if (*names)
        th_view_note(view, EVERYWHERE, "not supported", "%s%s", names,
                     uses->refusal_count > TR_PMU_REFUSALS ? ", and more" : "");
}

/* perf tries a whole CPU only to see what the kernel knows, so that is news only if it gave up. */
static void put_warnings(struct th_view *view, const struct tr_pmu_uses *uses, bool has_any,
                         const char *loss) {
    const char *const warnings[] = {
        uses->has_kernel_samples ? "the kernel has sampled a software event, at addresses in "
                                   "translated code; sample a hardware event instead"
                                 : NULL,
        uses->has_asked_for_cpus && !has_any
            ? "an event for a whole CPU was refused, since only the "
              "command's own threads are counted"
            : NULL,
        uses->has_asked_for_strangers ? "an event for a process outside the command was refused; "
                                        "start that under the same `tallyho pmu`"
                                      : NULL,
        uses->is_full ? "the command had more events or threads than there is room for" : NULL,
    };
    for (size_t i = 0; i < LENGTH(warnings); i++)
        if (warnings[i])
            th_view_note(view, EVERYWHERE, "warning", "%s", warnings[i]);
    if (loss)
        th_view_note(view, EVERYWHERE, "warning",
                     "%s. It had no PMU, and events that followed it could not be read", loss);
}

static void show_summary(const struct th_pmu_offer *offer, const struct tr_command *translation) {
    const struct tr_pmu_uses uses = *th_translator_pmu_uses(translation);
    struct th_view view = {.medium = IN_BRIEF};
    uint64_t totals[TR_EVENTS];
    bool has_any = false, has_raw = false;
    th_view_mark(&view, EVERYWHERE, BLOCK_HEADING, "tallyho pmu: no event was the hardware's");
    struct th_table *table = th_view_table(&view, EVERYWHERE, "events");
    for (size_t i = 0; i < offer->shared.code_count; i++) {
        if (!uses.of[i] || offer->shared.codes[i].source == TR_PMU_NOTHING)
            continue;
        put_used(table, offer, i);
        has_any = true;
        has_raw |= offer->shared.codes[i].type == PERF_TYPE_RAW;
    }
    th_view_mark(&view, EVERYWHERE, BLOCK_FOOTNOTES, NULL);
    th_view_note(&view, EVERYWHERE, NULL, "%s%s",
                 has_any ? "Kernel mode was not counted." : "No hardware event was opened.",
                 uses.has_kernel_events
                     ? " Software events and times are the kernel's, and include "
                       "the work of translation."
                     : "");
    if (has_raw && offer->libpfm_core)
        th_view_note(&view, EVERYWHERE, NULL,
                     "libpfm4 does not know this CPU, so programs that use it were told of %s.",
                     offer->libpfm_core);
    put_refusals(&view, &uses);
    put_warnings(&view, &uses, has_any, th_translator_totals(translation, totals));
    th_output_send(stderr, "\n", 1);
    if ((th_view_check(&view) ?: th_views_write(&view, 1, TALLYHO_FORMAT_TABLE, NULL, stderr)) < 0)
        complain(0);
    th_view_close(&view);
}

/* ---- Running the command */

struct run {
    struct subject subject;
    struct th_pmu_offer offer;
    struct tr_command *translation;
};

static int prepare(struct run *run, struct th_model_choice *model) {
    struct subject *subject = &run->subject;
    struct th_events clock = {0};
    int status = th_events_add(&clock, "wall-time", false)
                     ?: subject_open(subject, &clock, NULL)
                     ?: th_pmu_offer_make(&run->offer, model, given.cycles == CYCLES_MODELLED);
    th_events_free(&clock);
    if (status)
        return status;
    const char *obstacle = th_translator_prepare(&run->translation, &run->offer.settings,
                                                 subject->child.pid, subject->words[0]);
    subject->command.translation = run->translation;
    subject->meter.layout->is_under_translation = true;
    return obstacle ? FAIL(EOPNOTSUPP, "cannot give the command a PMU: %s", obstacle) : 0;
}

static void launch(void *translation) {
    th_translator_launch(translation);
}

/* Polling takes a twentieth of a CPU at most, however many threads there are. */
static int follow(struct run *run) {
    enum { LEAST_WAIT_NS = 10 * NS_PER_MS, WAIT_FACTOR = 20 };
    int status = subject_start(&run->subject, launch, run->translation);
    if (status != 0)
        return status;
    for (uint64_t wait_ns = LEAST_WAIT_NS;
         !watch_wait(&run->subject.watch, th_system_ns(CLOCK_MONOTONIC) + wait_ns, -1);) {
        uint64_t start_ns = th_system_ns(CLOCK_THREAD_CPUTIME_ID);
        th_translator_pmu_poll(run->translation);
        wait_ns = WAIT_FACTOR * (th_system_ns(CLOCK_THREAD_CPUTIME_ID) - start_ns);
        wait_ns = MAX(wait_ns, LEAST_WAIT_NS);
    }
    show_summary(&run->offer, run->translation);
    return subject_exit_status(&run->subject);
}

static int run_translated(char **words, struct th_model_choice *model) {
    static struct run run;
    run.subject = (struct subject){.words = words, .aslr = given.subject.aslr};
    int status = prepare(&run, model) < 0 ? complain(STATUS_OWN_FAILURE) : follow(&run);
    th_translator_close(run.translation);
    subject_close(&run.subject);
    th_pmu_offer_close(&run.offer);
    return status;
}

static bool is_left_alone(const struct th_model_choice *model) {
    tallyho_translate translate = given.subject.translate;
    return translate == TALLYHO_TRANSLATE_NEVER ||
           (translate != TALLYHO_TRANSLATE_ALWAYS && !model->is_chosen &&
            given.cycles != CYCLES_MODELLED && th_pmu_is_real());
}

static int pmu_main(int argc, char **argv) {
    struct th_model_choice model = {0};
    int status = options_parse(&pmu_subcommand, argc, argv);
    if (status != CARRY_ON)
        return status;
    if (optind == argc) {
        th_complain("pmu needs a command to run, as in `tallyho pmu -- perf stat ls`");
        return STATUS_OWN_FAILURE;
    }
    if (th_translate_settle(&given.subject.translate) < 0 ||
        th_cache_model_choose(&model, "--cache-model", subject_cache_model(&given.subject)) < 0)
        return complain(STATUS_OWN_FAILURE);
    if (given.cycles == CYCLES_DEFAULT && (model.geometry.core.design || th_setup_is_repeatable()))
        given.cycles = CYCLES_MODELLED;
    if (!is_left_alone(&model))
        return run_translated(argv + optind, &model);
    if (given.subject.aslr == ASLR_OFF)
        th_exec_fix_addresses();
    execvpe(argv[optind], argv + optind, th_setup_environment(argv[optind]) ?: environ);
    return complain_of_exec(argv[optind], errno);
}

static const struct cli_option option_table[] = {
    {.like = &translate_option,
     .to = &given.subject.translate,
     .help = "answer by translating the command: auto (where the machine has no PMU that works; "
             "the default), always or never",
     .details = "A command that is not translated is simply run, and has no summary."},
    {"cycles", 0, "SOURCE", .choices = CHOICES("estimated", "modelled"), .take = take_choice,
     .to = &given.cycles,
     .help = "what cycles are: estimated (from time; the default) or modelled, which is slower",
     .details = "They are modelled by default with `--core` or `--repeatable`."},
    {.like = &cache_model_option, .to = &given.subject.cache_model},
    {.like = &core_option, .to = &given.subject.cache_model},
    {.like = &aslr_option, .to = &given.subject.aslr},
    REPEATABLE_OPTIONS(&given.subject),
    {0},
};

const struct subcommand pmu_subcommand = {
    .name = "pmu",
    .summary = "give a PMU to a program that has its own counter code, such as perf",
    .usage = "[OPTIONS] [--] COMMAND...",
    .about = "Runs a command and all that it starts as if the machine had a PMU. Their calls of\n"
             "perf_event_open() for hardware events are answered from exact counts and models. At "
             "the end,\n"
             "a summary on stderr gives each event's source. Exits with the command's status.\n",
    .epilogue = "Examples:\n"
                "  tallyho pmu -- perf stat -e instructions,cache-misses ./solver\n"
                "  tallyho pmu -- perf record -e instructions ./solver\n"
                "  tallyho pmu -- ./app\n",
    .options = option_table,
    .operands = VALUE_COMMAND,
    .ends_at_operand = true,
    .runs_a_program = true,
    .run = pmu_main,
};
