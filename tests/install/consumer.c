/* A user's program, built against the installed library in each way that a user might. */
#include <stdio.h>
#include <tallyho.h>

int main(void) {
    tallyho_counters *counters;
    uint64_t faults;

    TALLYHO_BEGIN("consumer");
    if (tallyho_counters_open(&counters, "page-faults", NULL) < 0 ||
        tallyho_counters_read(counters, &faults) < 0) {
        fprintf(stderr, "%s\n", tallyho_error());
        return 1;
    }
    tallyho_counters_close(counters);
    TALLYHO_END("consumer");

    /* JSON, so that a static link needs the library's own dependencies. */
    if (tallyho_regions_write(stdout, TALLYHO_FORMAT_JSON) < 0) {
        fprintf(stderr, "%s\n", tallyho_error());
        return 1;
    }
    return 0;
}
