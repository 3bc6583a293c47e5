#include "report/benchmarks/lines.h"

#include "base/error.h"
#include "report/benchmarks/names.h"
#include "result/benchmarks/summary.h"
#include "result/document.h"

/* Where lines go, and what they are of. */
struct place {
    void (*put)(const struct th_benchmark_line *line, void *context);
    void *context;
    size_t number; /* of the benchmark, or 0 */
    const char *section, *name;
    const json_t *run;
};

static void put_line(const struct place *place, const char *part, const char *event,
                     const json_t *value, const json_t *figure) {
    json_auto_t *section = json_sprintf("%s%s%s", place->section, *part ? "-" : "", part);
    json_auto_t *name = place->number ? json_sprintf("%zu: %s", place->number, place->name)
                                      : json_string(place->name);
    if (value && section && name)
        place->put(&(struct th_benchmark_line){json_string_value(section), json_string_value(name),
                                               event, place->run, value, figure},
                   place->context);
}

static void put_figures(const struct place *place, const char *part, json_t *figures) {
    const char *event;
    json_t *figure;
    json_object_foreach (figures, event, figure)
        put_line(place, part, event, json_object_get(figure, "value"), figure);
}

static void put_statistics(const struct place *place, const json_t *owner) {
    static const char *const amounts[] = {"min", "q1", "q3", "max", "mad"};
    json_t *counts = json_object_get(owner, "counts"), *item;
    const char *event;
    json_object_foreach (json_object_get(owner, "statistics"), event, item) {
        for (size_t i = 0; i < LENGTH(amounts); i++)
            put_line(place, amounts[i], event, json_object_get(item, amounts[i]),
                     json_object_get(counts, event));
        put_line(place, "runs", event, json_object_get(item, "runs"), NULL);
        put_line(place, "outliers", event, json_object_get(item, "outliers"), NULL);
    }
}

static void put_summary(const struct place *place, const json_t *owner) {
    json_t *counts = json_object_get(owner, "counts"), *item;
    const char *event;
    put_line(place, "", "calls", json_object_get(owner, "calls"), NULL);
    put_figures(place, "", counts);
    put_figures(place, "", json_object_get(owner, "metrics"));
    put_statistics(place, owner);
    json_object_foreach (json_object_get(owner, "comparison"), event, item) {
        json_auto_t *figure =
            json_pack("{s:s, s:s}", "note", th_json_get_text(item, "verdict"), "source",
                      th_json_get_text(json_object_get(counts, event), "source"));
        put_line(place, "ratio", event, json_object_get(item, "ratio"), figure);
        put_line(place, "ratio-low", event, json_object_get(item, "low"), figure);
        put_line(place, "ratio-high", event, json_object_get(item, "high"), figure);
    }
}

static void put_run(const struct place *place, const json_t *run) {
    put_line(place, "run", "round", json_object_get(run, "round"), NULL);
    put_line(place, "run", "calls", json_object_get(run, "calls"), NULL);
    put_figures(place, "run", json_object_get(run, "counts"));
}

static void put_with_regions(struct place place, const json_t *owner,
                             void (*put)(const struct place *, const json_t *)) {
    put(&place, owner);
    place.section = "benchmark-region";
    size_t i;
    json_t *region;
    json_array_foreach (json_object_get(owner, "regions"), i, region) {
        place.name = th_json_get_text(region, "name");
        put(&place, region);
    }
}

static void put_benchmark(struct place place, const json_t *benchmark) {
    json_auto_t *name = th_benchmark_name(benchmark);
    place.name = json_string_value(name) ?: "";
    put_with_regions(place, benchmark, put_summary);
    size_t i;
    json_t *run;
    json_array_foreach (json_object_get(benchmark, "runs"), i, run) {
        json_auto_t *number = th_json_number(i);
        place.run = number;
        put_with_regions(place, run, put_run);
    }
}

int th_benchmark_lines_each(const json_t *result,
                            void (*put)(const struct th_benchmark_line *line, void *context),
                            void *context) {
    json_auto_t *benchmarks = th_benchmarks_completed(result);
    json_t *item;
    size_t i;
    json_array_foreach (json_object_get(result, "regions"), i, item)
        put_statistics(
            &(struct place){put, context, 0, "region", th_json_get_text(item, "name"), NULL}, item);
    json_array_foreach (benchmarks, i, item)
        put_benchmark((struct place){put, context, i + 1, "benchmark", NULL, NULL}, item);
    const char *key;
    json_object_foreach (json_object_get(result, "conditions"), key, item) {
        json_auto_t *figure = json_pack("{s:o}", "note", th_setting_text(item));
        put(&(struct th_benchmark_line){"condition", key, "", NULL, item, figure}, context);
    }
    return benchmarks ? 0 : FAIL_MEMORY();
}
