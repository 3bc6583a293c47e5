/* Making a result, and putting counts into it. A call that runs out of memory leaves something out
 * and notes a shortage (shortage.h), and the writers then refuse the result. */
#pragma once

#include "machine/caches.h"
#include "result/types.h"

#include <sys/types.h>

enum { RESULT_VERSION = 1 };

/* Starts a result that describes only the machine and the command, whose words end with NULL.
 * `command` may be NULL. */
void th_result_open(struct th_result *result, char *const *command);

/* The same, with the command line of a running process, which may be our own. */
void th_result_open_for(struct th_result *result, pid_t pid);

/* A zeroed result may be closed too. */
void th_result_close(struct th_result *result);

/* Sets its cache_model, unless the geometry is zero or it has one. */
void th_result_set_model(struct th_result *result, const struct tr_geometry *geometry);

/* Adds to its warnings, unless it is there already. */
PRINTF(2) void th_result_warn(struct th_result *result, const char *format, ...);

/* As in "SIGKILL". */
const char *th_signal_name(struct th_arena *arena, int number);

/* The rate of the result's ticks, or 0. */
double th_result_clock_hz(const struct th_result *result);

/* Whether ticks at these rates cannot be compared. A rate of 0 is not known, and differs from none.
 */
bool th_clocks_differ(double first_hz, double other_hz);

/* Equal for equal caches; for equal cores and memory too. `model` may be NULL. They need the C
 * locale. */
const char *th_model_key(struct th_arena *arena, const struct th_cache_model *model);
const char *th_core_key(struct th_arena *arena, const struct th_cache_model *model);

/* Prints a command line, quoted as a shell needs it. */
void th_put_words(struct th_texts words, FILE *stream);

/* ---- Figures ---- */

struct th_figure th_figure_of_count(struct th_arena *arena, const struct th_count *count);
struct th_figure th_figure_of_ratio(const struct th_metric *metric, const struct th_ratio *ratio);

/* A figure for each count. The list is there even if it is empty. */
struct th_figures th_figures_of(struct th_arena *arena, const struct th_count *counts,
                                size_t total);

/* Each metric that the counts give. The list is absent if there is none. */
struct th_figures th_metrics_of(struct th_arena *arena, const struct th_count *counts,
                                size_t total);

/* The same from figures, which may be fractions or pass 2^64. Unless `uses_costs`, the translator's
 * part of each is taken as not known. */
struct th_figures th_metrics_of_figures(struct th_arena *arena, struct th_figures figures,
                                        bool uses_costs);

/* One value, described as the column is. */
struct th_figure th_figure_in(const struct th_series_column *column, struct th_number value);

/* The first replaces the figure of the same name, or else adds this one. The second leaves the list
 * absent if it is then empty. Both copy a borrowed list before they change it. */
void th_figures_set(struct th_arena *arena, struct th_figures *figures, struct th_figure figure);
void th_figures_remove(struct th_arena *arena, struct th_figures *figures, const char *name);

/* The value of the figure with this name, which is absent if the figure is. */
struct th_number th_value_in(struct th_figures figures, const char *name);

/* The same, or 0 if it is not known. */
static inline double th_real_in(struct th_figures figures, const char *name) {
    return th_real_of(th_value_in(figures, name));
}

/* The share of the time that it was counted. */
static inline double th_coverage_of(const struct th_figure *figure) {
    return th_is_known(figure->coverage) ? MIN(th_real_of(figure->coverage), 1) : 1;
}

/* Whether two figures are the same kind of number: in source, unit and translation. */
bool th_figures_alike(const struct th_figure *a, const struct th_figure *b);

/* Whether an event's figure depends on the model of the caches, as the branch predictor does not.
 */
bool th_uses_cache_model(const char *event, enum th_origin source);
bool th_uses_core_model(const char *event, enum th_origin source);

/* Whether it is one of the metrics that come from the machine's peak, and not from counts. */
bool th_is_peak_metric(const char *name);
