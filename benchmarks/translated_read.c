/* The cost of reading a translated set, against clock_gettime() run natively. */
#include "timing.h"

#include <regex.h>
#include <tallyho.h>

enum { READS = 200000 };

static tallyho_counters *counters;

static void read_set(long count) {
    uint64_t values[2];
    for (long i = 0; i < count; i++)
        tallyho_counters_read(counters, values);
}

static void read_clock(long count) {
    for (long i = 0; i < count; i++)
        now_ns();
}

static double typical_ns(work *run) {
    double ns[ROUNDS];
    for (int i = 0; i < ROUNDS; i++)
        ns[i] = time_one(run, READS / ROUNDS);
    return median(ns);
}

/* Some thousands of blocks of the C library. */
static void run_much_code(void) {
    regex_t pattern;
    char text[64];
    snprintf(text, sizeof text, "%a %Lg %zx", 1.5, 2.5L, sizeof text);
    if (regcomp(&pattern, "^(0x[0-9a-f.]+p.[0-9]) ([[:digit:]]+)\\.\\2*",
                REG_EXTENDED | REG_ICASE) == 0) {
        (void)regexec(&pattern, text, 0, NULL, 0);
        regfree(&pattern);
    }
}

int main(void) {
    double peer_ns = typical_ns(read_clock);
    tallyho_counters_options options = {.size = sizeof options,
                                        .translate = TALLYHO_TRANSLATE_ALWAYS};
    if (tallyho_counters_open(&counters, "instructions,flops", &options) < 0) {
        printf("  skipped: %s\n", tallyho_error());
        return 0;
    }
    double ns = typical_ns(read_set);
    show("a read of instructions and flops", (struct comparison){ns, peer_ns, ns / peer_ns}, 10);
    run_much_code();
    ns = typical_ns(read_set);
    show("the same, after much other code", (struct comparison){ns, peer_ns, ns / peer_ns}, 10);
    tallyho_counters_close(counters);
    return 0;
}
