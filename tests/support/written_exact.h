/* Exact profiles of instructions in one source file, written out as JSON from a list of lines. */
#pragma once

#include "support/shell.h"
#include "support/testing.h"

#pragma GCC diagnostic ignored "-Wmissing-field-initializers" /* most lines have only a few */

struct written_line {
    const char *function; /* NULL ends the list */
    int number, count;
    const char *text;    /* or NULL */
    const char *inlined; /* the function whose line it is, inlined at the line before; or NULL */
    const char *callee;  /* which it calls once, and nothing else does; or NULL */
};

static inline json_t *written_counts(int count) {
    return json_pack("{s{siss}}", "instructions", "value", count, "source", "translated");
}

static inline int written_cost(const struct written_line *lines, const char *function,
                               bool is_inclusive) {
    int cost = 0;
    for (const struct written_line *line = lines; line->function; line++)
        if (!function || strcmp(line->function, function) == 0)
            cost += line->count +
                    (is_inclusive && line->callee ? written_cost(lines, line->callee, true) : 0);
    return cost;
}

static inline int written_function(json_t *functions, const struct written_line *lines,
                                   const char *name) {
    size_t i = 0;
    while (i < json_array_size(functions) &&
           strcmp(text_at(json_array_get(functions, i), "name"), name) != 0)
        i++;
    int own = written_cost(lines, name, false);
    if (i == json_array_size(functions))
        json_array_append_new(
            functions, json_pack("{sssssisisosos[]}", "name", name, "module", "app", "samples", own,
                                 "calls", 1, "counts", written_counts(own), "inclusive",
                                 written_counts(written_cost(lines, name, true)), "source"));
    return (int)i;
}

static inline void write_exact(const char *path, const char *file,
                               const struct written_line *lines) {
    int total = written_cost(lines, NULL, false), holder = 0;
    json_t *functions = json_array(), *rows = json_array(), *addresses = json_array(),
           *calls = json_array();
    for (int i = 0; lines[i].function; i++) {
        const struct written_line *line = &lines[i];
        int function = written_function(functions, lines, line->function);
        holder = line->inlined ? holder : i;
        json_array_append_new(rows, json_pack("{sisisisisoss*so*}", "function_index", function,
                                              "file_index", 0, "line", line->number, "samples",
                                              line->count, "counts", written_counts(line->count),
                                              "inlined", line->inlined, "caller_index",
                                              line->inlined ? json_integer(holder) : NULL));
        json_array_append_new(addresses, json_pack("{sosisis[i]}", "address",
                                                   json_sprintf("0x%x", i), "line_index", i,
                                                   "samples", line->count, "values", line->count));
        if (line->text)
            json_array_append_new(
                at(json_array_get(functions, (size_t)function), "source"),
                json_pack("{sisis[s]}", "file_index", 0, "line", line->number, "text", line->text));
        if (line->callee)
            json_array_append_new(
                calls, json_pack("{sisisis[i]}", "address_index", i, "function_index",
                                 written_function(functions, lines, line->callee), "calls", 1,
                                 "values", written_cost(lines, line->callee, true)));
    }
    json_auto_t *result = json_pack("{sisos{sss[s]sssisis[s]sosososo}}", "tallyho", 1, "counts",
                                    written_counts(total), "profile", "event", "instructions",
                                    "events", "instructions", "source", "translated", "period", 1,
                                    "samples", total, "files", file, "functions", functions,
                                    "lines", rows, "addresses", addresses, "calls", calls);
    assert_int_equal(json_dump_file(result, path, 0), 0);
}

#define WRITE_EXACT(path, file, ...)                                                               \
    write_exact(path, file, (struct written_line[]){__VA_ARGS__, {0}})
