/* For programs that play one of several scenarios, named by their first argument. */
#pragma once

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define CHECK(condition) check(condition, #condition, __LINE__)

static inline void check(int holds, const char *condition, int line) {
    if (holds)
        return;
    dprintf(STDERR_FILENO, "line %d: %s does not hold\n", line, condition);
    _exit(99);
}

struct scenario {
    const char *name; /* NULL ends the list */
    void (*play)(void);
};

static inline int play(const struct scenario *scenarios, int argc, char **argv) {
    while (scenarios->name && (argc < 2 || strcmp(scenarios->name, argv[1]) != 0))
        scenarios++;
    CHECK(scenarios->name != NULL);
    scenarios->play();
    return 0;
}

/* Memory that takes one page fault for each page touched. */
static inline char *fresh_pages(size_t count) {
    size_t bytes = count * (size_t)getpagesize();
    void *pages = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(pages != MAP_FAILED);
    madvise(pages, bytes, MADV_NOHUGEPAGE);
    return (char *)pages;
}

/* Unseen by sanitizers, whose shadow memory would take faults too. */
__attribute__((no_sanitize("address", "thread", "undefined"), noinline, unused)) static void
touch(volatile char *pages, size_t count) {
    size_t page_bytes = (size_t)getpagesize();
    for (size_t i = 0; i < count; i++)
        pages[i * page_bytes] = 1;
}
