/* usage: probe_scenes regions | sets EVENTS | signals | lazy MODULE | mixed 0|1
 *
 * Calls the library with a known amount of work in between. */
#ifdef __x86_64__
#include "call_steps.h"

#include <dlfcn.h>
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <tallyho.h>

#define BEGIN(name) STEP(tallyho_region_begin, AT(name))
#define END(name) STEP(tallyho_region_end, AT(name))

enum { ROUNDS = 20000, MOST_EVENTS = 8 };

static struct step script[4 * ROUNDS + 8];
static size_t length;

static void add(struct step step) {
    script[length++] = step;
}

/* Each call is the first of its kind. */
static void regions(void) {
    static tallyho_site site, same_site;
    run_steps((struct step[]){
        BEGIN("outer"),
        STEP(tallyho_region_begin_at, AT(&site), AT("empty")),
        STEP(tallyho_region_end_at, AT(&same_site), AT("empty")),
        BEGIN("recursive"),
        BEGIN("recursive"),
        STEP(tallyho_region_work, 0, 8),
        STEP(tallyho_region_work_as, 0, 8, TALLYHO_PRECISION_SINGLE, 2),
        END("recursive"),
        END("recursive"),
        BEGIN("reports"),
        STEP(tallyho_regions_save, AT("so-far.json")),
        STEP(tallyho_regions_write, AT(stdout), TALLYHO_FORMAT_TABLE),
        STEP(tallyho_caches_pollute, 1 << 16),
        END("reports"),
        BEGIN("clock"),
        STEP(tallyho_clock_ns, 0),
        STEP(tallyho_clock_ticks, 0),
        END("clock"),
        END("outer"),
        {0},
    });
}

static void print_values(const char *name, const uint64_t *values, size_t count) {
    printf("%s", name);
    for (size_t i = 0; i < count; i++)
        printf(" %" PRIu64, values[i]);
    putchar('\n');
}

static void sets(const char *events) {
    static uint64_t first[MOST_EVENTS], difference[MOST_EVENTS], reset[MOST_EVENTS],
        stopped[MOST_EVENTS], sample[MOST_EVENTS];
    tallyho_counters_options options = {sizeof options, .translate = TALLYHO_TRANSLATE_ALWAYS};
    tallyho_series *series;
    struct step opening[] = {{0}, STEP(tallyho_counters_read, 0, AT(first)), {0}};
    opening[0] = STEP(tallyho_counters_open, AT(opening[1].arguments), AT(events), AT(&options));
    run_steps(opening);
    tallyho_counters *set = (tallyho_counters *)opening[1].arguments[0];
    if (tallyho_series_open(&series, "steps", set, 1) != 0)
        exit(1);
    run_steps((struct step[]){
        STEP(tallyho_counters_difference, AT(set), AT(difference)),
        STEP(tallyho_counters_reset, AT(set)),
        STEP(tallyho_counters_size, AT(set)),
        STEP(tallyho_counters_difference, AT(set), AT(difference)),
        STEP(tallyho_counters_read, AT(set), AT(reset)),
        STEP(tallyho_counters_stop, AT(set)),
        STEP(tallyho_counters_start, AT(set)),
        STEP(tallyho_counters_read, AT(set), AT(stopped)),
        STEP(tallyho_series_skip, AT(series)),
        STEP(tallyho_series_sample, AT(series)),
        {0},
    });
    tallyho_series_get(series, 0, sample);
    size_t count = tallyho_counters_size(set);
    print_values("first", first, count);
    print_values("difference", difference, count);
    print_values("reset", reset, count);
    print_values("stopped", stopped, count);
    print_values("sample", sample, count);
    tallyho_series_close(series);
    tallyho_counters_close(set);
}

static void add_rounds(void) {
    for (int i = 0; i < ROUNDS; i++) {
        add(BEGIN("inner"));
        add(STEP(tallyho_region_work, 0, 8));
        add(STEP(tallyho_clock_ns, 0));
        add(END("inner"));
    }
}

/* Nearly all of the time is the library's, so that is where the signals arrive. */
static void signals(void) {
    static const struct itimerval often = {{0, 500}, {0, 500}}, never;
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = count_signal}, NULL);
    add(BEGIN("outer"));
    add(STEP(raw_system_call, SYS_setitimer, ITIMER_REAL, AT(&often)));
    add_rounds();
    add(STEP(raw_system_call, SYS_setitimer, ITIMER_REAL, AT(&never)));
    add(END("outer"));
    run_steps(script);
    printf("%ld\n", signal_count);
}

static void lazy(const char *path) {
    void *module = dlopen(path, RTLD_LAZY);
    void (*probes)(void) = module ? (void (*)(void))dlsym(module, "lazy_probes") : NULL;
    if (!probes)
        exit(1);
    probes();
}

/* Runs the same instructions whether it calls the library or only returns. */
static void mixed(int calls_library) {
    add_rounds();
    for (size_t i = 0; i < length; i++) {
        void *volatile choices[] = {(void *)just_return, script[i].function};
        script[i].function = choices[calls_library];
    }
    run_steps(script);
}

int main(int argc, char **argv) {
    const char *scene = argc > 1 ? argv[1] : "";
    if (strcmp(scene, "regions") == 0)
        regions();
    else if (strcmp(scene, "sets") == 0 && argc == 3)
        sets(argv[2]);
    else if (strcmp(scene, "signals") == 0)
        signals();
    else if (strcmp(scene, "lazy") == 0 && argc == 3)
        lazy(argv[2]);
    else if (strcmp(scene, "mixed") == 0 && argc == 3)
        mixed(argv[2][0] & 1);
    else
        return 2;
    return 0;
}
#else
int main(void) {
    return 2;
}
#endif
