/* A runtime's own instruments: a mark-and-sweep collector that times each pause from the cycle
 * counter, and reads the level 2 cache's hits and accesses around it. */
#include <inttypes.h>
#include <stdbool.h>
#include <string.h>
#include <tallyho.h>

enum { HEAP_CELLS = 1 << 18, LISTS = 64, COLLECTIONS = 6 };
enum { L2_HITS, L2_ACCESSES, EVENTS };

static struct cell {
    struct cell *next;
    bool is_marked;
} heap[HEAP_CELLS], *roots[LISTS], *free_cells;

/* Returns the cells that are still in use. */
static size_t collect(void) {
    for (size_t i = 0; i < LISTS; i++)
        for (struct cell *cell = roots[i]; cell; cell = cell->next)
            cell->is_marked = true;
    size_t live = 0;
    for (struct cell *cell = heap; cell < heap + HEAP_CELLS; cell++) {
        live += cell->is_marked;
        if (!cell->is_marked) {
            cell->next = free_cells;
            free_cells = cell;
        }
        cell->is_marked = false;
    }
    return live;
}

/* The program being run: it grows lists, and now and then drops one, until the heap is full. */
static void mutate(void) {
    static uint32_t random = 1;
    while (free_cells) {
        random = random * 1664525 + 1013904223;
        struct cell *cell = free_cells, **root = &roots[(random >> 8) % LISTS];
        free_cells = cell->next;
        cell->next = random >> 22 == 0 ? NULL : *root;
        *root = cell;
    }
}

static void print_count(uint64_t count) {
    if (count == TALLYHO_UNAVAILABLE)
        printf("  %11s", "-");
    else
        printf("  %11" PRIu64, count);
}

static int collect_and_measure(tallyho_counters *counters, int number) {
    uint64_t counts[EVENTS];
    int status = tallyho_counters_difference(counters, counts); /* drops the mutator's counts */
    uint64_t start = tallyho_clock_ticks();
    size_t live = collect();
    uint64_t pause_ticks = tallyho_clock_ticks() - start;
    if (status < 0 || (status = tallyho_counters_difference(counters, counts)) < 0)
        return status;

    printf("%10d  %10zu  %10.1f", number, live,
           (double)tallyho_clock_ticks_to_ns(pause_ticks) / 1000);
    print_count(counts[L2_HITS]);
    print_count(counts[L2_ACCESSES]);
    printf("\n");
    return 0;
}

static void print_sources(tallyho_counters *counters) {
    tallyho_event_info info = {.size = sizeof info};
    bool is_slowed = tallyho_counters_describe(counters, L2_HITS, &info) == 0 &&
                     strcmp(info.source, "modelled") == 0;
    printf("\npause: %s clock%s\n", tallyho_clock_name(),
           is_slowed ? ", slowed by the model; TALLYHO_TRANSLATE=never gives native times" : "");
    for (size_t i = 0; i < EVENTS && tallyho_counters_describe(counters, i, &info) == 0; i++)
        printf("%s: %s%s%s\n", info.name, info.source, *info.note ? ", " : "", info.note);
}

int main(void) {
    tallyho_counters_options options = {.size = sizeof options, .allow_unavailable = 1};
    tallyho_counters *counters;
    int status = tallyho_counters_open(&counters, "l2-hits,l2-accesses", &options);

    collect(); /* fills the free list */
    printf("collection  live cells  pause (us)      L2 hits  L2 accesses\n");
    for (int number = 1; number <= COLLECTIONS && status == 0; number++) {
        mutate();
        status = collect_and_measure(counters, number);
    }
    if (status == 0)
        print_sources(counters);
    else
        fprintf(stderr, "garbage_collector: %s\n", tallyho_error());
    tallyho_counters_close(counters);
    return status < 0;
}
