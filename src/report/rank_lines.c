#include "report/rank_lines.h"

#include "result/document.h"

#include <string.h>

struct visitor {
    void (*visit)(const struct th_rank_line *, void *);
    void *context;
};

static void put(const struct visitor *visitor, struct th_rank_line line) {
    if (line.value)
        visitor->visit(&line, visitor->context);
}

/* The figure's note is about its merged value, and an imbalance has no unit. */
static void put_spread(const struct visitor *visitor, struct th_rank_line line,
                       const json_t *spread, json_t *figure) {
    static const struct {
        const char *key, *rank_key;
    } parts[] = {{"sum", NULL},
                 {"min", "min_rank"},
                 {"mean", NULL},
                 {"max", "max_rank"},
                 {"imbalance", NULL}};
    json_auto_t *plain = json_copy(figure);
    json_object_del(plain, "note");
    for (size_t i = 0; i < LENGTH(parts); i++) {
        char section[64];
        snprintf(section, sizeof section, "%s-%s", line.section, parts[i].key);
        if (strcmp(parts[i].key, "imbalance") == 0)
            json_object_del(plain, "unit");
        const json_t *rank = parts[i].rank_key ? json_object_get(spread, parts[i].rank_key) : NULL;
        put(visitor, (struct th_rank_line){section, line.name, line.event, rank,
                                           json_object_get(spread, parts[i].key), plain});
    }
}

static void put_spreads(const struct visitor *visitor, const char *section, const json_t *row,
                        const char *key) {
    struct th_rank_line line = {.section = section, .name = th_json_get_text(row, "name")};
    json_t *spread;
    json_object_foreach (json_object_get(json_object_get(row, "ranks"), key), line.event, spread)
        put_spread(visitor, line, spread, json_object_get(json_object_get(row, key), line.event));
}

static void put_row(const struct visitor *visitor, const char *section, const json_t *row) {
    const json_t *ranks = json_object_get(row, "ranks");
    struct th_rank_line line = {section, th_json_get_text(row, "name"), "ranks",
                                .value = json_object_get(ranks, "count")};
    put(visitor, line);
    line.event = "calls";
    put_spread(visitor, line, json_object_get(ranks, "calls"), NULL);
    put_spreads(visitor, section, row, "counts");
}

void th_rank_lines_each(const json_t *result, void (*visit)(const struct th_rank_line *, void *),
                        void *context) {
    struct visitor visitor = {visit, context};
    if (!json_object_get(result, "ranks"))
        return;
    size_t i;
    json_t *region;
    json_array_foreach (json_object_get(result, "regions"), i, region) {
        put_row(&visitor, "region-ranks", region);
        put_spreads(&visitor, "region-exclusive-ranks", region, "exclusive");
    }
    put_row(&visitor, "regions-total-ranks", json_object_get(result, "regions_total"));
}
