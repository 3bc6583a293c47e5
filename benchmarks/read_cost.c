/* The instructions in one read of a hardware counter, the kernel's included. */
#include "read_cost.h"

#include <tallyho.h>

#define READ(value) tallyho_counters_read(counters, value)

static void measure(const char *name, tallyho_read_method method, uint64_t target) {
    tallyho_counters *counters;
    tallyho_counters_options options = {
        .size = sizeof options, .translate = TALLYHO_TRANSLATE_NEVER, .read_method = method};
    if (tallyho_counters_open(&counters, "instructions:uk", &options) < 0) {
        printf("  skipped %s: %s\n", name, tallyho_error());
        return;
    }
    uint64_t least = 0;
    LEAST_BETWEEN_READS(least, uint64_t, READ)
    show_instructions(name, least, target);
    tallyho_counters_close(counters);
}

int main(void) {
    measure("tallyho_counters_read", TALLYHO_READ_DEFAULT, 40);
    measure("tallyho_counters_read by read(2)", TALLYHO_READ_SYSCALL, 0);
    return 0;
}
