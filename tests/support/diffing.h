/* Small results for `tallyho diff`, written with ' for ". */
#pragma once

#include "support/shell.h"
#include "support/testing.h"

#define FIGURE(event, value, source, more)                                                         \
    "'" event "': {'value': " #value ", 'source': '" source "'" more "}"
#define WORK(value) "'counts': {" FIGURE("instructions", value, "translated", "") "}"
#define REGION(name, value) "{'name': '" name "', 'calls': 1, " WORK(value) "}"
#define BENCHMARK(words, value) "{'command': [" words "], " WORK(value) "}"
#define FUNCTION(name, module, samples)                                                            \
    "{'name': '" name "', 'module': '" module "', 'samples': " #samples "}"
#define PROFILE(period, samples, functions)                                                        \
    "'profile': {'event': 'instructions', 'period': " #period ", 'samples': " #samples             \
    ", 'lost': 0, 'functions': [" functions "]}"

static inline void write_result(const char *path, const char *fields) {
    char text[8192];
    snprintf(text, sizeof text, "{'tallyho': 1%s%s}", *fields ? ", " : "", fields);
    for (char *quote = text; (quote = strchr(quote, '\''));)
        *quote = '"';
    write_file(path, text, strlen(text));
}

static inline void write_results(const char *old, const char *new) {
    write_result("old.json", old);
    write_result("new.json", new);
}

/* Gives what was said on stderr. */
static inline const char *gate(int status, const char *gates) {
    return shell_expecting(status, "tallyho diff --fail-over '%s' old.json new.json", gates).err;
}

static inline const char *diff_table(const char *options) {
    return squeezed(shell_expecting(0, "tallyho diff %s old.json new.json", options).out);
}
