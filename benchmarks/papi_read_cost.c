/* The instructions in one PAPI_read, measured as read_cost.c measures a set's. It links PAPI, the
 * peer, and gets ours under `tallyho papi`. */
#include "read_cost.h"

#include <papi.h>
#include <string.h>

#define READ(value) PAPI_read(events, value)

int main(void) {
    int events = PAPI_NULL;
    if (PAPI_library_init(PAPI_VER_CURRENT) != PAPI_VER_CURRENT ||
        PAPI_set_domain(PAPI_DOM_USER | PAPI_DOM_KERNEL) != PAPI_OK ||
        PAPI_create_eventset(&events) != PAPI_OK ||
        PAPI_add_event(events, PAPI_TOT_INS) != PAPI_OK || PAPI_start(events) != PAPI_OK) {
        printf("  skipped PAPI_read: PAPI cannot count instructions here\n");
        return 0;
    }
    uint64_t least = 0;
    LEAST_BETWEEN_READS(least, long long, READ)
    if (strstr(PAPI_get_component_info(0)->description, "tallyho")) {
        show_instructions("PAPI_read of tallyho", least, 80);
        return 0;
    }
    char name[32];
    snprintf(name, sizeof name, "PAPI_read of PAPI %d.%d", PAPI_VERSION_MAJOR(PAPI_VERSION),
             PAPI_VERSION_MINOR(PAPI_VERSION));
    show_instructions(name, least, 0);
    return 0;
}
