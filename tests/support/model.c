#include "support/model.h"

#include <sys/mman.h>

enum { MOST_FIGURES = 64 };

tallyho_counters *open_modelled(const char *events, const char *geometry) {
    tallyho_counters *counters, *instructions = open_translated("instructions");
    tallyho_counters_options options = {
        .size = sizeof options, .translate = TALLYHO_TRANSLATE_ALWAYS, .cache_model = geometry};
    assert_ok(tallyho_counters_open(&counters, events, &options));
    tallyho_counters_close(instructions);
    return counters;
}

char *model_memory(void) {
    static char *memory;
    if (!memory)
        memory = mmap((void *)0x30000000, MODEL_MEMORY_BYTES, PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0);
    assert_true(memory != MAP_FAILED);
    return memory;
}

COLD_CODE(no_work, "");

static void measure(tallyho_counters *counters, const struct cold_run *run, uint64_t *counts) {
    static uint64_t before[MOST_FIGURES], after[MOST_FIGURES];
    char *memory = model_memory();
    tr_ask(TR_FLUSH_CACHES, 0);
    int status = tallyho_counters_read(counters, before);
    run->code(TR_FLUSH_CACHES, memory, run->a, run->b, run->c);
    assert_ok(status | tallyho_counters_read(counters, after));
    for (size_t i = 0; i < MOST_FIGURES; i++)
        counts[i] = after[i] - before[i];
}

/* Called through a pointer, so that all measurements run the very same code. */
static void (*volatile measurer)(tallyho_counters *, const struct cold_run *, uint64_t *) = measure;

void count_cold(struct cold_run run, const char *events, uint64_t *counts) {
    uint64_t with[MOST_FIGURES], without[MOST_FIGURES];
    tallyho_counters *counters = open_modelled(events, run.geometry);
    cold_code *work = run.code;
    run.code = no_work;
    measurer(counters, &run, without);
    measurer(counters, &run, without);
    run.code = work;
    measurer(counters, &run, with);
    for (size_t i = 0; i < tallyho_counters_size(counters); i++)
        counts[i] = with[i] - without[i];
    tallyho_counters_close(counters);
}

void assert_figures_at(struct cold_run run, const struct figure *figures, int line) {
    char events[2048] = "";
    uint64_t together[MOST_FIGURES] = {0}, alone = 0;
    for (const struct figure *at = figures; at->event; at++)
        sprintf(events + strlen(events), "%s%s", at == figures ? "" : ",", at->event);
    count_cold(run, events, together);
    for (size_t i = 0; figures[i].event; i++) {
        count_cold(run, figures[i].event, &alone);
        if (together[i] != figures[i].value || alone != figures[i].value)
            fail_msg("line %d: %s is %jd, or %jd alone, and not %ju", line, figures[i].event,
                     (intmax_t)together[i], (intmax_t)alone, (uintmax_t)figures[i].value);
    }
}
