/* Results of ranks that tests make up. JSON is written with ' for ". */
#pragma once

#include "support/shell.h"
#include "support/testing.h"

#define REPORT "timeout 60 tallyho report"

/* For a format: the time is a %d, and so on. */
#define TIME(value) "'wall-time': {'value': " value ", 'source': 'clock', 'unit': 'ns'}"
#define FIGURE(name, value, source) "'" name "': {'value': " value ", 'source': '" source "'}"

static inline void start_job(void) {
    shell_expecting(0, "rm -rf runs; mkdir runs");
}

__attribute__((format(printf, 2, 3))) static inline void save_made(const char *path,
                                                                   const char *format, ...) {
    char text[8192];
    va_list arguments;
    va_start(arguments, format);
    int length = vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    assert_in_range(length, 0, sizeof text - 1);
    for (char *quote = text; (quote = strchr(quote, '\''));)
        *quote = '"';
    write_file(path, text, (size_t)length);
}

/* Saves runs/RANK.json, with these fields besides its job. */
#define save_rank(rank, size, format, ...)                                                         \
    do {                                                                                           \
        char path_[32];                                                                            \
        snprintf(path_, sizeof path_, "runs/%d.json", rank);                                       \
        save_made(path_, "{'tallyho': 1, 'job': {'rank': %d, 'size': %d, 'id': 'a'}, " format "}", \
                  rank, size, ##__VA_ARGS__);                                                      \
    } while (0)

/* The merged result, which must also read back. */
static inline json_t *merged(const char *paths) {
    shell_expecting(0, REPORT " -f json -o job.json %s && " REPORT " -v job.json >table", paths);
    return load_result("job.json");
}

/* The verbose tables of the latest merge, squeezed. */
static inline const char *merged_table(void) {
    return squeezed(shell("tr '\\n' ' ' <table").out);
}
