/* A PAPI program, built against the installed package. */
#include <papi.h>

int main(void) {
    int set = PAPI_NULL;
    long long cpu_ns = 0;
    if (PAPI_library_init(PAPI_VER_CURRENT) != PAPI_VER_CURRENT ||
        PAPI_create_eventset(&set) != PAPI_OK || PAPI_add_named_event(set, "cpu-time") != PAPI_OK ||
        PAPI_start(set) != PAPI_OK)
        return 1;
    for (long long start = PAPI_get_virt_usec(); PAPI_get_virt_usec() < start + 1001;)
        continue;
    return PAPI_stop(set, &cpu_ns) != PAPI_OK || cpu_ns < 1000000;
}
