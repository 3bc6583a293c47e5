#include "support/translation.h"

#include "support/shell.h"

static int open_set(tallyho_counters **counters, const char *events) {
    tallyho_counters_options options = {.size = sizeof options,
                                        .translate = TALLYHO_TRANSLATE_ALWAYS};
    return tallyho_counters_open(counters, events, &options);
}

void need_translator(void) {
#ifdef __x86_64__
    tallyho_counters *counters;
    if (open_set(&counters, "instructions") == 0) {
        tallyho_counters_close(counters);
        return;
    }
    if (!strstr(tallyho_error(), "built without Zydis"))
        fail_msg("%s", tallyho_error());
    skip_because("this build has no translator");
#else
    skip_because("translation is x86-64 only");
#endif
}

void need_translated_commands(void) {
    need_translator();
#ifdef TALLYHO_SANITIZED
    skip_because("a sanitizer's runtime makes programs differ from run to run");
#endif
    const char *table = shell("tallyho stat --translate always -e instructions -- true").err;
    if (strstr(table, "ptrace"))
        skip_because("this machine denies ptrace");
}

tallyho_counters *open_translated(const char *events) {
    need_translator();
#ifdef __SANITIZE_THREAD__
    skip_because("the thread sanitizer's own work differs from one read to the next");
#endif
    tallyho_counters *counters;
    if (open_set(&counters, events) < 0)
        fail_msg("%s", tallyho_error());
    return counters;
}
