/* Reads files in Callgrind's format, with no code of the product's. */
#pragma once

#include "support/shell.h"
#include "support/tallies.h"

#include <ctype.h>
#include <stdbool.h>

static inline void need_scenes(void) {
    need_plain_stage();
    if (shell("callgrind_scenes ask").status == 77)
        skip_because("Valgrind's headers were not there when the tests were built");
}

static inline void add_cost(json_t *profile, const char *function, const char *event, double cost) {
    if (!json_object_get(profile, function))
        json_object_set_new(profile, function, json_object());
    json_t *costs = json_object_get(profile, function);
    json_object_set_new(costs, event,
                        json_real(json_number_value(json_object_get(costs, event)) + cost));
}

/* Callgrind marks recursion as in "f'2", and versions as in "f@@GLIBC_2.2.5". */
static inline const char *function_named(json_t *numbered, char *text) {
    text[strcspn(text, "'@")] = '\0';
    if (text[0] != '(' || !isdigit((unsigned char)text[1]))
        return text;
    char *number = strsep(&text, " ");
    if (text)
        json_object_set_new(numbered, number, json_string(text));
    return json_string_value(json_object_get(numbered, number));
}

static inline void add_line_of_costs(json_t *profile, const char *function, const char *prefix,
                                     const char *events, char *numbers) {
    char *names = strdupa(events), key[64];
    for (char *name; (name = strsep(&names, " "));) {
        snprintf(key, sizeof key, "%s%s", prefix, name);
        add_cost(profile, function, key, strtod(numbers, &numbers));
    }
}

/* For each function, the sum over all parts of "calls", of each event such as "Ir", and of the same
 * in the calls to it, as "inclusive Ir". "totals" and "summary" are functions too. */
static inline json_t *load_profile(const char *path) {
    json_t *profile = json_object(), *numbered = json_object();
    char *text = read_file(path), *rest = text;
    const char *events = "", *function = NULL, *callee = NULL;
    size_t positions = 1;
    for (char *line; (line = strsep(&rest, "\n"));) {
        if (strncmp(line, "events: ", 8) == 0) {
            events = line + 8;
        } else if (strncmp(line, "positions:", 10) == 0) {
            positions = occurrences(line, " ");
        } else if (strncmp(line, "totals:", 7) == 0 || strncmp(line, "summary:", 8) == 0) {
            const char *key = strsep(&line, ":");
            add_line_of_costs(profile, key, "", events, line);
        } else if (strncmp(line, "fn=", 3) == 0) {
            function = function_named(numbered, line + 3);
        } else if (strncmp(line, "cfn=", 4) == 0) {
            callee = function_named(numbered, line + 4);
        } else if (strncmp(line, "calls=", 6) == 0) {
            add_cost(profile, callee, "calls", strtod(line + 6, NULL));
        } else if (*line && strchr("0123456789+-*", *line)) {
            for (size_t i = 0; i < positions; i++)
                line += strcspn(line + 1, " ") + 1;
            add_line_of_costs(profile, callee ?: function, callee ? "inclusive " : "", events,
                              line);
            callee = NULL;
        }
    }
    free(text);
    json_decref(numbered);
    return profile;
}

static inline double cost_in(json_t *profile, const char *function, const char *event) {
    return json_number_value(json_object_get(json_object_get(profile, function), event));
}

static inline double cost_of(const char *path, const char *function, const char *event) {
    json_t *profile = load_profile(path);
    double cost = cost_in(profile, function, event);
    json_decref(profile);
    return cost;
}

/* How often each of the three loops of callgrind_scenes was counted, by their instructions. */
#define assert_loops(path, one, two, three)                                                        \
    do {                                                                                           \
        assert_near(cost_of(path, "part_one", "Ir"), (one)*1000, 0);                               \
        assert_near(cost_of(path, "part_two", "Ir"), (two)*2000, 0);                               \
        assert_near(cost_of(path, "part_three", "Ir"), (three)*3000, 0);                           \
    } while (0)
