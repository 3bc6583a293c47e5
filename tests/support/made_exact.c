#include "support/made_exact.h"

#include "profile/view.h"
#include "report/report.h"
#include "support/testing.h"

#include <stdlib.h>

void made_exact_open(struct made_exact *exact, const char *const *names, size_t count,
                     const char *events) {
    *exact = (struct made_exact){.profile = {.part_count = 1, .has_inclusive = true}};
    made_open(&exact->made, names, count);
    assert_int_equal(th_events_add(&exact->events, events, false), 0);
    size_t width = exact->profile.event_count = exact->events.count;
    assert_in_range(width, 1, MADE_MOST_EVENTS);
    for (size_t i = 0; i < width; i++) {
        const struct th_event *event = &exact->events.each[i];
        enum th_origin origin = strstr(event->name, "miss") ? ORIGIN_MODELLED : ORIGIN_TRANSLATED;
        exact->profile.counts[i] = (struct th_count){event->name, "", origin, .unit = event->unit};
    }
    struct th_profile_facts *facts = &exact->made.profile.facts;
    *facts = (struct th_profile_facts){.origin = exact->profile.counts->origin,
                                       .unit = exact->profile.counts->unit,
                                       .period = 1,
                                       .attribution = ATTRIBUTION_EXACT};
    snprintf(facts->event, sizeof facts->event, "%s", exact->events.each->name);
    size_t bytes = width * sizeof(uint64_t);
    exact->part.addresses.row_bytes = sizeof(struct th_exact_address) + bytes;
    exact->part.calls.row_bytes = sizeof(struct th_exact_call) + 2 * bytes;
    exact->part.threads.row_bytes = sizeof(struct th_exact_thread) + bytes;
    exact->profile.parts = &exact->part;
    made_exact_thread(exact, 100, 100, "main");
}

void made_exact_close(struct made_exact *exact) {
    th_rows_free(&exact->part.addresses);
    th_rows_free(&exact->part.calls);
    th_rows_free(&exact->part.threads);
    th_events_free(&exact->events);
    made_close(&exact->made);
}

void made_exact_thread(struct made_exact *exact, pid_t pid, pid_t tid, const char *name) {
    struct th_rows *threads = &exact->part.threads;
    exact->thread = th_rows_enter(threads, (struct th_key){threads->count, 0});
    struct th_exact_thread *thread = th_row(threads, exact->thread);
    thread->pid = pid;
    thread->tid = tid;
    snprintf(thread->name, sizeof thread->name, "%s", name);
    exact->depth = 0;
}

static uint32_t enter(struct made_exact *exact, struct th_place place) {
    return th_rows_enter(&exact->part.addresses, (struct th_key){place.module, place.address});
}

static struct th_place place_here(struct made_exact *exact, unsigned offset) {
    return made_place(&exact->made, exact->stack[exact->depth - 1].function, offset);
}

void made_exact_call(struct made_exact *exact, unsigned offset, uint32_t callee) {
    assert_true(exact->depth < MADE_DEEPEST);
    struct th_place site = exact->depth ? place_here(exact, offset) : (struct th_place){0};
    struct th_place entry = made_place(&exact->made, callee, 0);
    struct th_key key = {exact->depth ? enter(exact, site) : NO_ROW, enter(exact, entry)};
    uint32_t index = th_rows_enter(&exact->part.calls, key);
    struct th_exact_call *call = th_row(&exact->part.calls, index);
    call->has_site = exact->depth > 0;
    call->site = site;
    call->callee = entry;
    call->calls++;
    exact->stack[exact->depth++] = (struct made_frame){callee, index};
}

void made_exact_return(struct made_exact *exact) {
    assert_true(exact->depth-- > 0);
}

static void add_to_call(struct made_exact *exact, size_t level, const uint64_t *values) {
    const struct made_frame *stack = exact->stack;
    bool is_nested = false;
    for (size_t outer = 0; outer < level; outer++) {
        if (stack[outer].function != stack[level].function)
            continue;
        if (outer > 0 && stack[outer - 1].function == stack[level - 1].function)
            return;
        is_nested = true;
    }
    struct th_exact_call *call = th_row(&exact->part.calls, stack[level].call);
    for (size_t i = 0; i < exact->profile.event_count; i++)
        *(is_nested ? &call->values[i].nested : &call->values[i].outermost) += values[i];
}

void made_exact_run(struct made_exact *exact, unsigned offset, enum tr_operation operation,
                    const uint64_t *values) {
    uint32_t index = enter(exact, place_here(exact, offset));
    struct th_exact_address *address = th_row(&exact->part.addresses, index);
    struct th_exact_thread *thread = th_row(&exact->part.threads, exact->thread);
    address->runs += values[0];
    address->operation = operation;
    for (size_t i = 0; i < exact->profile.event_count; i++) {
        address->values[i] += values[i];
        thread->values[i] += values[i];
        exact->profile.counts[i].value += values[i];
    }
    for (size_t level = 0; level < exact->depth; level++)
        add_to_call(exact, level, values);
}

static void open_result(struct th_result *result, struct made_exact *exact,
                        const struct th_report_options *view, bool is_saved) {
    static char word[] = "./made";
    const struct th_exact_profile *profile = &exact->profile;
    th_result_open(result, (char *[]){word, NULL});
    result->counts = th_figures_of(&result->arena, profile->counts, profile->event_count);
    assert_int_equal(
        th_profile_add_exact(result, &exact->made.profile, profile, &exact->part, view, is_saved),
        0);
}

void made_exact_save(struct made_exact *exact, const char *path) {
    struct th_result result;
    open_result(&result, exact, &(struct th_report_options){0}, true);
    assert_int_equal(th_result_save(&result, path, TALLYHO_FORMAT_JSON), 0);
    th_result_close(&result);
}

char *made_exact_show(struct made_exact *exact, struct th_report_options view) {
    struct th_result result;
    view.view_profile = th_view_profile;
    open_result(&result, exact, &view, false);
    return show_and_close(&result, &view);
}
