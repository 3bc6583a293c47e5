#include "regions/store.h"

#include "base/text.h"
#include "regions/call_limit.h"
#include "regions/shared_store.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

static struct th_arena arena;
static struct th_shared_store shared;
static bool is_shared; /* all of it, so far */

void *th_store_allocate(size_t bytes) {
    void *piece = th_arena_take(&arena, bytes, CACHE_LINE);
    if (!piece) {
        STORE(is_shared, is_shared && th_shared_store_grow(&shared, &arena, bytes));
        if (is_shared || th_arena_grow(&arena, bytes))
            piece = th_arena_take(&arena, bytes, CACHE_LINE);
    }
    /* It is zero already. This takes its page faults now, before the region starts. */
    return piece ? memset(piece, 0, bytes) : NULL;
}

/* What `tallyho stat` was asked for comes before the variable. */
static uint32_t call_limit(void) {
    uint32_t limit = shared.header ? shared.header->call_limit : PROGRAMS_OWN_LIMIT;
    if (limit != PROGRAMS_OWN_LIMIT)
        return MIN(limit, MOST_LOGGED_CALLS);
    const char *setting = th_setting("TALLYHO_TRACE");
    limit = 0;
    if (setting && th_call_limit_parse("TALLYHO_TRACE", setting, &limit) < 0)
        th_complain("no timeline is kept: %s", tallyho_error());
    return limit;
}

struct th_process_log *th_store_open(void) {
    arena = (struct th_arena){0};
    is_shared = th_shared_store_join(&shared);
    struct th_process_log *log = th_store_allocate(sizeof *log);
    if (!log)
        return NULL;
    log->pid = (uint32_t)getpid();
    log->call_limit = call_limit();
    snprintf(log->program, sizeof log->program, "%s", program_invocation_short_name);
    return log;
}

bool th_store_is_watched(void) {
    return LOAD(is_shared) && !LOAD(shared.header->is_closed);
}

const char *th_store_wanted_events(void) {
    return shared.header ? shared.header->events : "";
}

tallyho_counters_options th_store_options(void) {
    const struct th_shared_header *header = shared.header;
    return (tallyho_counters_options){
        .translate = header ? (tallyho_translate)header->translate : TALLYHO_TRANSLATE_DEFAULT,
        .cache_model = header && *header->cache_model ? header->cache_model : NULL};
}
