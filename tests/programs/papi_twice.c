/* Runs a set of the named events twice, inside a translated set of tallyho's own. */
#include <papi.h>
#include <tallyho.h>

int main(int argc, char **argv) {
    int set = PAPI_NULL;
    tallyho_counters *own;
    uint64_t all = 0;
    long long values[8] = {0};
    if (argc > 8 || tallyho_counters_open(&own, "instructions", NULL) < 0 ||
        PAPI_library_init(PAPI_VER_CURRENT) < 0 || PAPI_set_debug(PAPI_VERB_ESTOP) < 0)
        return 1;
    PAPI_create_eventset(&set);
    for (int i = 1; i < argc; i++)
        PAPI_add_named_event(set, argv[i]);
    for (int run = 0; run < 2; run++) {
        PAPI_start(set);
        PAPI_stop(set, values);
    }
    int status = tallyho_counters_read(own, &all);
    tallyho_counters_close(own);
    PAPI_shutdown();
    return status < 0 || all <= (uint64_t)values[0];
}
