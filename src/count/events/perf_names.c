#include "base/text.h"
#include "count/events/names.h"

#include <linux/perf_event.h>
#include <stdlib.h>
#include <string.h>

static const struct {
    const char *name, *synonym;
    uint32_t type;
    uint64_t config;
} generics[] = {
    {"cache-references", NULL, PERF_TYPE_HARDWARE, PERF_COUNT_HW_CACHE_REFERENCES},
    {"cache-misses", NULL, PERF_TYPE_HARDWARE, PERF_COUNT_HW_CACHE_MISSES},
    {"bus-cycles", NULL, PERF_TYPE_HARDWARE, PERF_COUNT_HW_BUS_CYCLES},
    {"ref-cycles", "PAPI_REF_CYC", PERF_TYPE_HARDWARE, PERF_COUNT_HW_REF_CPU_CYCLES},
    {"stalled-cycles-frontend", "idle-cycles-frontend", PERF_TYPE_HARDWARE,
     PERF_COUNT_HW_STALLED_CYCLES_FRONTEND},
    {"stalled-cycles-backend", "idle-cycles-backend", PERF_TYPE_HARDWARE,
     PERF_COUNT_HW_STALLED_CYCLES_BACKEND},
    {"cpu-migrations", "migrations", PERF_TYPE_SOFTWARE, PERF_COUNT_SW_CPU_MIGRATIONS},
    {"alignment-faults", NULL, PERF_TYPE_SOFTWARE, PERF_COUNT_SW_ALIGNMENT_FAULTS},
    {"emulation-faults", NULL, PERF_TYPE_SOFTWARE, PERF_COUNT_SW_EMULATION_FAULTS},
};

/* In the order of the kernel's numbers for them. */
static const char *const caches[] = {"L1-dcache", "L1-icache", "LLC", "dTLB",
                                     "iTLB",      "branch",    "node"};
static const char *const outcomes[][2] = {
    {"loads", "load-misses"}, {"stores", "store-misses"}, {"prefetches", "prefetch-misses"}};

enum { OUTCOMES = 2 * LENGTH(outcomes), NAMES = LENGTH(generics) + LENGTH(caches) * OUTCOMES };

static void name_number(size_t number, struct th_event *event) {
    if (number < LENGTH(generics)) {
        snprintf(event->name, sizeof event->name, "%s", generics[number].name);
        event->code = (struct th_perf_code){true, generics[number].type, {generics[number].config}};
        return;
    }
    number -= LENGTH(generics);
    size_t cache = number / OUTCOMES, operation = number % OUTCOMES / 2, miss = number % 2;
    snprintf(event->name, sizeof event->name, "%s-%s", caches[cache], outcomes[operation][miss]);
    event->code =
        (struct th_perf_code){true, PERF_TYPE_HW_CACHE, {cache | operation << 8 | miss << 16}};
}

static bool find_raw(const char *name, struct th_event *event) {
    if (th_fold(*name) != 'r')
        return false;
    const char *digits = name + (name[1] == '0' && th_fold(name[2]) == 'x' ? 3 : 1);
    size_t length = strspn(digits, "0123456789abcdefABCDEF");
    if (length == 0 || length > 16 || digits[length])
        return false;
    for (size_t i = 0; name[i]; i++)
        event->name[i] = th_fold(name[i]);
    event->code = (struct th_perf_code){true, PERF_TYPE_RAW, {strtoull(digits, NULL, 16)}};
    return true;
}

int th_perf_name_find(const char *name, struct th_event *event) {
    for (size_t i = 0; i < NAMES; i++) {
        struct th_event candidate = {0};
        name_number(i, &candidate);
        const char *synonym = i < LENGTH(generics) ? generics[i].synonym : NULL;
        if (th_same_name(name, candidate.name) || (synonym && th_same_name(name, synonym))) {
            *event = candidate;
            return 1;
        }
    }
    return find_raw(name, event);
}

void th_perf_names_each(th_name_visitor *visit, void *context) {
    for (size_t i = 0; i < NAMES; i++) {
        struct th_event event;
        name_number(i, &event);
        bool software = event.code.type == PERF_TYPE_SOFTWARE;
        visit(event.name, software ? "perf's software event" : "perf's generic event", context);
    }
}
