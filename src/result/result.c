#include "result/result.h"

#include "base/rank.h"
#include "base/shortage.h"
#include "base/text.h"
#include "count/events/cores.h"
#include "machine/core_model.h"
#include "machine/cpu.h"
#include "result/json_write.h"

#include <float.h>
#include <stdlib.h>
#include <string.h>
#include <sys/utsname.h>
#include <tallyho.h>
#include <time.h>
#include <unistd.h>

_Static_assert(LDBL_MANT_DIG >= 64, "a long double must hold a count");

static void describe_machine(struct th_arena *arena, struct th_machine *machine) {
    struct utsname system = {0};
    uname(&system);
    char cpu[64];
    th_cpu_name(cpu, sizeof cpu);
    struct th_cpu_id id;
    th_cpu_identify(0, &id);
    const struct th_core *core = th_core_find(&id);
    *machine = (struct th_machine){.cpu = th_text(arena, cpu),
                                   .core = core ? th_text(arena, th_core_name(core)) : NULL,
                                   .architecture = th_text(arena, system.machine),
                                   .cpus = th_number(sysconf(_SC_NPROCESSORS_ONLN)),
                                   .pmu = th_flag(th_pmus()->count > 0),
                                   .kernel = th_text(arena, system.release),
                                   .host = th_text(arena, system.nodename),
                                   .clock = tallyho_clock_name(),
                                   .clock_hz = th_whole(tallyho_clock_rate_hz())};
}

static void describe_job(struct th_arena *arena, const struct th_rank *place, struct th_job *job) {
    *job = (struct th_job){.rank = th_whole(place->rank),
                           .size = place->size ? th_whole(place->size) : NO_NUMBER,
                           .launcher = place->launcher,
                           .id = *place->job_id ? th_text(arena, place->job_id) : NULL,
                           .started_at = th_number(place->started_at),
                           .ended_at = th_number(time(NULL)),
                           .forked = th_is_forked_child()};
}

void th_result_open(struct th_result *result, char *const *command) {
    *result = (struct th_result){.tallyho = th_whole(RESULT_VERSION), .version = tallyho_version()};
    struct th_arena *arena = &result->arena;
    if (TH_NEW(arena, result->machine))
        describe_machine(arena, result->machine);
    if (th_rank() && TH_NEW(arena, result->job))
        describe_job(arena, th_rank(), result->job);
    for (; command && *command; command++)
        TH_APPEND(arena, result->command, th_text(arena, *command));
}

void th_result_open_for(struct th_result *result, pid_t pid) {
    th_result_open(result, NULL);
    result->pid = th_number(pid);
    /* Our own process's entry is empty once its first thread has ended. */
    char path[32] = "/proc/thread-self/cmdline", *word = NULL;
    if (pid != getpid())
        snprintf(path, sizeof path, "/proc/%d/cmdline", pid);
    FILE *words = fopen(path, "re");
    if (!words) {
        th_shortage_note(errno);
        return;
    }
    for (size_t size = 0; getdelim(&word, &size, '\0', words) > 0;)
        TH_APPEND(&result->arena, result->command, th_text(&result->arena, word));
    if (!feof(words))
        th_shortage_note(errno);
    free(word);
    fclose(words);
}

void th_result_close(struct th_result *result) {
    th_arena_free(&result->arena);
    *result = (struct th_result){0};
}

static struct th_model_level *
describe_level(struct th_arena *arena, const struct tr_geometry *geometry, enum tr_level which) {
    struct th_model_level *level = th_arena_take(arena, sizeof *level);
    if (!level)
        return NULL;
    level->ways = geometry->of[which].ways;
    if (which == TR_DTLB)
        level->entries = th_whole(geometry->of[which].lines);
    else
        level->bytes = th_whole((uint64_t)geometry->of[which].lines * TR_LINE_BYTES);
    return level;
}

static struct th_number bytes_per_cycle(unsigned cycles_per_10_lines) {
    return th_real(10.0 * TR_LINE_BYTES / MAX(cycles_per_10_lines, 1));
}

static struct th_core_model *describe_core(struct th_arena *arena,
                                           const struct tr_geometry *geometry) {
    const struct tr_memory_speed *memory = &geometry->core.memory;
    const char *name = th_core_model_name(&geometry->core);
    struct th_core_model *core = name ? th_arena_take(arena, sizeof *core) : NULL;
    if (core)
        *core = (struct th_core_model){
            .name = th_text(arena, name),
            .measured = th_flag(geometry->core.is_measured),
            .llc_bytes = th_whole((uint64_t)(memory->llc_lines ?: geometry->of[TR_LLC].lines) *
                                  TR_LINE_BYTES),
            .llc_latency = th_whole(memory->llc_latency),
            .memory_latency = th_whole(memory->memory_latency),
            .walk_latency = th_whole(memory->walk_latency),
            .sharing_latency = th_whole(memory->sharing_latency),
            .llc_bytes_per_cycle = bytes_per_cycle(memory->llc_cycles_per_10_lines),
            .memory_bytes_per_cycle = bytes_per_cycle(memory->memory_cycles_per_10_lines)};
    return core;
}

void th_result_set_model(struct th_result *result, const struct tr_geometry *geometry) {
    struct th_arena *arena = &result->arena;
    if (result->cache_model && !result->cache_model->core)
        result->cache_model->core = describe_core(arena, geometry);
    if (!geometry->of[TR_L1D].lines || result->cache_model || !TH_NEW(arena, result->cache_model))
        return;
    struct th_cache_model *model = result->cache_model;
    *model = (struct th_cache_model){.geometry = th_text(arena, th_geometry_text(geometry).text),
                                     .line_bytes = th_whole(TR_LINE_BYTES),
                                     .page_bytes = th_whole(TR_PAGE_BYTES),
                                     .l1d = describe_level(arena, geometry, TR_L1D),
                                     .l1i = describe_level(arena, geometry, TR_L1I),
                                     .l2 = describe_level(arena, geometry, TR_L2),
                                     .llc = describe_level(arena, geometry, TR_LLC),
                                     .dtlb = describe_level(arena, geometry, TR_DTLB),
                                     .core = describe_core(arena, geometry)};
}

void th_result_warn(struct th_result *result, const char *format, ...) {
    char text[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    if (!TH_FIND(result->warnings, text))
        TH_APPEND(&result->arena, result->warnings, th_text(&result->arena, text));
}

const char *th_signal_name(struct th_arena *arena, int number) {
    const char *name = sigabbrev_np(number);
    return name ? th_format(arena, "SIG%s", name) : th_format(arena, "signal %d", number);
}

double th_result_clock_hz(const struct th_result *result) {
    return result->machine ? th_real_of(result->machine->clock_hz) : 0;
}

/* A rate is measured, so it is never quite the same twice. */
bool th_clocks_differ(double first_hz, double other_hz) {
    return first_hz > 0 && other_hz > 0 && fabs(other_hz - first_hz) > first_hz / 200;
}

static void put_model(const void *model, FILE *stream) {
    th_json_put_record(&th_cache_model_shape, model, stream);
}

const char *th_model_key(struct th_arena *arena, const struct th_cache_model *model) {
    struct th_cache_model caches = model ? *model : (struct th_cache_model){0};
    caches.stall_cycles = NULL;
    caches.core = NULL;
    return model ? th_printed(arena, put_model, &caches) : NULL;
}

const char *th_core_key(struct th_arena *arena, const struct th_cache_model *model) {
    return model ? th_printed(arena, put_model, model) : NULL;
}

/* ---- Commands ---- */

static void put_word(const char *word, FILE *stream) {
    static const char harmless[] =
        "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+=.,/:@%";
    if (*word && !word[strspn(word, harmless)]) {
        fputs(word, stream);
        return;
    }
    fputc('\'', stream);
    for (; *word; word++)
        if (*word == '\'')
            fputs("'\\''", stream);
        else
            fputc(*word, stream);
    fputc('\'', stream);
}

void th_put_words(struct th_texts words, FILE *stream) {
    FOR_EACH (word, words) {
        fputs(word > words.at ? " " : "", stream);
        put_word(*word, stream);
    }
}

/* ---- Figures ---- */

static struct th_figure known_figure(const char *name, struct th_number value, const char *unit,
                                     const struct th_ratio *marks) {
    return (struct th_figure){.name = name,
                              .value = value,
                              .source = marks->origin,
                              .unit = *unit ? unit : NULL,
                              .coverage =
                                  marks->coverage < 1 ? th_real(marks->coverage) : NO_NUMBER,
                              .under_translation = marks->is_under_translation};
}

struct th_figure th_figure_of_count(struct th_arena *arena, const struct th_count *count) {
    const char *name = th_text(arena, count->name), *unit = th_unit_name(count->unit);
    const char *note = count->note && *count->note ? th_text(arena, count->note) : NULL;
    if (count->origin == ORIGIN_UNAVAILABLE)
        return (struct th_figure){.name = name,
                                  .value = NULL_NUMBER,
                                  .source = ORIGIN_UNAVAILABLE,
                                  .unit = *unit ? unit : NULL,
                                  .reason = note,
                                  .partial =
                                      count->is_partial ? th_whole(count->value) : NO_NUMBER};
    struct th_ratio marks = {0, count->origin, th_count_coverage(count),
                             count->is_under_translation};
    struct th_figure figure = known_figure(name, th_whole(count->value), unit, &marks);
    figure.note = note;
    if (count->is_under_translation && count->has_own_cost) {
        figure.translation_cost = th_whole(count->own_cost);
        figure.doubt = th_whole(count->doubt);
    }
    return figure;
}

struct th_figure th_figure_of_ratio(const struct th_metric *metric, const struct th_ratio *ratio) {
    return known_figure(metric->name, th_real(ratio->value), metric->unit, ratio);
}

void th_figures_set(struct th_arena *arena, struct th_figures *figures, struct th_figure figure) {
    if (!TH_RESERVE(arena, *figures, 0))
        return;
    struct th_figure *place = TH_FIND(*figures, figure.name) ?: TH_ADD(arena, *figures);
    if (place)
        *place = figure;
}

void th_figures_remove(struct th_arena *arena, struct th_figures *figures, const char *name) {
    struct th_figure *figure = TH_RESERVE(arena, *figures, 0) ? TH_FIND(*figures, name) : NULL;
    if (figure)
        memmove(figure, figure + 1,
                (size_t)(figures->at + --figures->count - figure) * sizeof *figure);
    if (figures->count == 0)
        *figures = (struct th_figures){0};
}

struct th_figures th_figures_of(struct th_arena *arena, const struct th_count *counts,
                                size_t total) {
    struct th_figures figures = {0};
    TH_RESERVE(arena, figures, total);
    for (size_t i = 0; i < total; i++)
        th_figures_set(arena, &figures, th_figure_of_count(arena, &counts[i]));
    return figures;
}

struct th_figures th_metrics_of(struct th_arena *arena, const struct th_count *counts,
                                size_t total) {
    struct th_figures figures = {0};
    struct th_ratio ratio;
    for (const struct th_metric *metric = th_metrics; metric->name; metric++)
        if (th_metric_evaluate(metric, counts, total, &ratio))
            TH_APPEND(arena, figures, th_figure_of_ratio(metric, &ratio));
    return figures;
}

static uint64_t shifted(struct th_number number, int bits) {
    return (uint64_t)MIN(ldexpl(th_exact_of(number), bits), UINT64_MAX);
}

/* Metrics take whole counts. Since each is a ratio, it does no harm to scale all the figures by one
 * power of two, so that the greatest just fits. */
struct th_figures th_metrics_of_figures(struct th_arena *arena, struct th_figures figures,
                                        bool uses_costs) {
    enum { FULL_NS = 1000000000 };
    struct th_count *counts = th_needed(calloc(figures.count + 1, sizeof *counts));
    if (!counts)
        return (struct th_figures){0};
    long double greatest = 1;
    FOR_EACH (figure, figures)
        greatest = MAX(greatest, MAX(th_exact_of(figure->value), th_exact_of(figure->doubt)));
    int bits = 63 - ilogbl(greatest);
    FOR_EACH (figure, figures) {
        counts[figure - figures.at] = (struct th_count){
            .name = figure->name,
            .origin = th_is_known(figure->value) ? figure->source : ORIGIN_UNAVAILABLE,
            .is_under_translation = figure->under_translation,
            .has_own_cost = uses_costs && th_is_known(figure->doubt),
            .own_cost = shifted(figure->translation_cost, bits),
            .doubt = shifted(figure->doubt, bits),
            .value = shifted(figure->value, bits),
            .enabled_ns = FULL_NS,
            .running_ns = (uint64_t)llround(th_coverage_of(figure) * FULL_NS)};
    }
    struct th_figures metrics = th_metrics_of(arena, counts, figures.count);
    free(counts);
    return metrics;
}

struct th_figure th_figure_in(const struct th_series_column *column, struct th_number value) {
    return (struct th_figure){column->name,
                              column->unit,
                              column->reason,
                              column->note,
                              value,
                              column->coverage,
                              .under_translation = column->under_translation,
                              .source = column->source};
}

struct th_number th_value_in(struct th_figures figures, const char *name) {
    const struct th_figure *figure = TH_FIND(figures, name);
    return figure ? figure->value : NO_NUMBER;
}

bool th_figures_alike(const struct th_figure *a, const struct th_figure *b) {
    return a->source == b->source && th_same_text(a->unit, b->unit) &&
           a->under_translation == b->under_translation;
}

bool th_uses_cache_model(const char *event, enum th_origin source) {
    return source == ORIGIN_MODELLED && !th_starts_with(event, "branch");
}

bool th_uses_core_model(const char *event, enum th_origin source) {
    return source == ORIGIN_MODELLED &&
           (strstr(event, "cycle") || strstr(event, "stall") ||
            th_starts_with(event, "line-fills") || th_starts_with(event, "memory-bytes") ||
            th_starts_with(event, "ipc"));
}

bool th_is_peak_metric(const char *name) {
    return th_same_text(name, "peak-gflops") || th_same_text(name, "percent-of-peak") ||
           th_same_text(name, "ridge");
}
