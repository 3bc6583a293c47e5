/* Event names in every vocabulary. Expected codes are those of perf_event_open(2). */
#include "count/events/catalog.h"
#include "count/events/count.h"
#include "count/sources/definitions.h"
#include "result/result.h"
#include "support/sets.h"

#include <errno.h>
#include <linux/perf_event.h>
#include <pthread.h>
#include <unistd.h>

static struct th_event parse_one(const char *name) {
    struct th_events events = {0};
    assert_ok(th_events_add(&events, name, true));
    assert_int_equal(events.count, 1);
    struct th_event event = events.count ? events.each[0] : (struct th_event){0};
    th_events_free(&events);
    return event;
}

static void assert_names(const char *list, const char *expected) {
    struct th_events events = {0};
    char names[512] = "";
    assert_ok(th_events_add(&events, list, true));
    for (size_t i = 0, used = 0; i < events.count; i++, used = strlen(names))
        snprintf(names + used, sizeof names - used, "%s%s", i ? " " : "", events.each[i].name);
    th_events_free(&events);
    assert_string_equal(names, expected);
}

static void assert_code(const char *name, uint32_t type, uint64_t config) {
    struct th_event event = parse_one(name);
    assert_true(event.code.exists);
    assert_int_equal(event.code.type, type);
    assert_int_equal(event.code.config[0], config);
}

static void assert_refused(const char *list, int code, const char *words) {
    struct th_events events = {0};
    int status = th_events_add(&events, list, true);
    th_events_free(&events);
    assert_int_equal(status, -code);
    assert_contains(tallyho_error(), words);
}

static void need_libpfm(void) {
    struct th_events events = {0};
    int status = th_events_add(&events, "PERF_COUNT_SW_PAGE_FAULTS", true);
    th_events_free(&events);
    if (status < 0)
        skip_because("libpfm4 is missing, or finds no perf_event here");
}

TEST(spelling_makes_no_difference) {
    assert_names(" Branch_Misses ,\tL1D-MISSES,,wall_time\r\n",
                 "branch-misses l1d-misses wall-time");
    assert_names("{cycles,instructions},ticks", "cycles instructions ticks");
}

TEST(perf_and_papi_names_mean_portable_events) {
    assert_names("cpu-cycles,branch-instructions,task-clock,faults,cs,duration_time",
                 "cycles branches cpu-time page-faults context-switches wall-time");
    assert_names("PAPI_TOT_INS,papi_tot_cyc,PAPI-FP-OPS,PAPI_L2_TCM,PAPI_LD_INS",
                 "instructions cycles flops l2-misses loads");
    for (const struct th_alias *alias = th_aliases; alias->name; alias++)
        assert_names(alias->name, alias->portable);
}

TEST(a_preset_with_no_counterpart_is_known_but_unavailable) {
    assert_unavailable("papi_vec_sp", "cannot count PAPI_VEC_SP: no portable event");
}

TEST(generic_and_raw_names_have_the_kernels_codes) {
    assert_code("instructions", PERF_TYPE_HARDWARE, 1);
    assert_code("cache-misses", PERF_TYPE_HARDWARE, 3);
    assert_code("idle-cycles-backend", PERF_TYPE_HARDWARE, 8);
    assert_code("migrations", PERF_TYPE_SOFTWARE, 4);
    assert_code("L1-dcache-load-misses", PERF_TYPE_HW_CACHE, 0x10000);
    assert_code("llc_stores", PERF_TYPE_HW_CACHE, 0x102);
    assert_code("iTLB-load-misses", PERF_TYPE_HW_CACHE, 0x10004);
    assert_code("node-prefetch-misses", PERF_TYPE_HW_CACHE, 0x10206);
    assert_code("R01C7", PERF_TYPE_RAW, 0x1c7);
    assert_code("r0xffffffffffffffff", PERF_TYPE_RAW, UINT64_MAX);
    assert_refused("r10000000000000000", ENOENT, "unknown event");
}

TEST(sysfs_names_are_looked_up) {
    assert_unavailable("no_such_pmu/event=1,umask=2/", "no PMU of that name");
    assert_refused("software/config=1", EINVAL, "PMU/TERMS/");
    if (access("/sys/bus/event_source/devices/software", F_OK) != 0)
        skip_because("sysfs lists no PMUs here");
    assert_code("software/config=0x5,config1=2/", PERF_TYPE_SOFTWARE, 5);
    assert_int_equal(parse_one("software/config=2/k").modes, MODE_KERNEL);
    assert_refused("software/colour=1/", ENOENT, "no event or field \"colour\"");
    assert_refused("software/config=lots/", EINVAL, "\"lots\" is no value");
}

TEST(modifiers_choose_the_modes) {
    assert_names("cycles:U,r11:k,cycles:ku,cycles:u:k", "cycles:u r11:k cycles:uk cycles:uk");
    assert_int_equal(parse_one("cycles").modes, 0);
    assert_int_equal(parse_one("cycles:ku").modes, MODE_USER | MODE_KERNEL);
    assert_refused("wall-time:u", EINVAL, "takes no :u or :k");
    assert_refused("{cycles,instructions}:u", EINVAL, "after each event");
}

TEST(libpfm_names_take_modifiers_too) {
    need_libpfm();
    assert_code("perf::perf_count_sw_page_faults", PERF_TYPE_SOFTWARE, 2);
    assert_code("PERF_COUNT_HW_CACHE_L1D:READ:MISS:u", PERF_TYPE_HW_CACHE, 0x10000);
    assert_int_equal(parse_one("PERF_COUNT_HW_CACHE_L1D:k:READ:MISS").modes, MODE_KERNEL);
    assert_int_equal(parse_one("PERF_COUNT_HW_INSTRUCTIONS:u=1:k=1").modes, 3);
    assert_false(parse_one("PERF_COUNT_HW_INSTRUCTIONS").for_one_pmu);
}

static void *parse_often(void *wrong) {
    for (int i = 0; i < 50; i++) {
        struct th_events events = {0};
        *(int *)wrong += th_events_add(&events, "PERF_COUNT_HW_CACHE_LL:WRITE:MISS", true) < 0 ||
                         events.each[0].code.config[0] != 0x10102;
        th_events_free(&events);
    }
    return NULL;
}

TEST(threads_may_look_up_libpfm_names_at_once) {
    need_libpfm();
    pthread_t threads[4];
    int wrong[4] = {0};
    for (size_t i = 0; i < 4; i++)
        assert_int_equal(pthread_create(&threads[i], NULL, parse_often, &wrong[i]), 0);
    for (size_t i = 0; i < 4; i++)
        pthread_join(threads[i], NULL);
    assert_int_equal(wrong[0] + wrong[1] + wrong[2] + wrong[3], 0);
}

TEST(an_unknown_name_gets_the_nearest_real_one) {
    assert_refused("cycles,instrucions", ENOENT,
                   "\"instrucions\"; the nearest is \"instructions\"");
    assert_refused("PAPI_TOT_INZ", ENOENT, "the nearest is \"PAPI_TOT_INS\"");
    assert_refused("cache-mises", ENOENT, "the nearest is \"cache-misses\"");
    assert_refused("ipc", ENOENT, "the nearest is \"@ipc\"");
    assert_refused("@dcach", ENOENT, "unknown group \"@dcach\"; the nearest is \"@dcache\"");
}

TEST(a_tracepoint_is_called_one) {
    assert_refused("sched:sched_switch", ENOENT, "is a kernel tracepoint");
    assert_refused("syscalls:sys_enter_read:k", ENOENT, "is a kernel tracepoint");
}

TEST(a_group_adds_only_what_is_not_there_yet) {
    assert_names("cycles,@IPC,@load_stalls,cycles", "cycles instructions load-stalls cycles");
}

/* But for the one that splits a count into its parts. */
TEST(every_group_brings_a_metric) {
    for (const struct th_group *group = th_groups; group->name; group++) {
        struct th_events events = {0};
        struct th_count counts[MAX_EVENTS];
        assert_ok(th_events_add(&events, group->name, false));
        assert_in_range(events.count, 2, LENGTH(counts));
        for (size_t i = 0; i < events.count; i++)
            counts[i] = (struct th_count){.name = events.each[i].name};
        bool has_metric = false;
        for (const struct th_metric *metric = th_metrics; metric->name; metric++)
            has_metric |= th_metric_applies(metric, counts, events.count);
        th_events_free(&events);
        assert_true(has_metric || strcmp(group->name, "@why") == 0);
    }
}

TEST(limits_are_stated) {
    char list[3 * (MAX_EVENTS + 1) + 1] = "";
    for (size_t i = 0; i <= MAX_EVENTS; i++)
        snprintf(list + 3 * i, 4, "cs,");
    assert_refused(list, E2BIG, "more than 128 events");
    tallyho_counters *counters = open_set(list + 3);
    assert_int_equal(tallyho_counters_size(counters), 128);
    tallyho_counters_close(counters);

    memset(list, 'x', sizeof list - 1);
    assert_refused(list, ENAMETOOLONG, "is longer than");
    assert_refused(" , ", EINVAL, "is empty");
}

/* A saved result has only the names. */
static void a_name_tells_which_model_its_figure_rests_on(void **state) {
    (void)state;
    size_t modelled = 0;
    for (size_t i = 0; th_portables[i].name; i++) {
        struct th_event event = parse_one(th_portables[i].name);
        const struct th_definition *definition =
            th_definition_of(&event) ?: th_definition_beside_core(&event);
        if (!definition || !definition->model)
            continue;
        modelled++;
        if (th_uses_core_model(event.name, ORIGIN_MODELLED) != (definition->model == MODEL_CORE) ||
            th_uses_cache_model(event.name, ORIGIN_MODELLED) ==
                (definition->model == MODEL_BRANCHES))
            fail_msg("%s is taken for another model's", event.name);
    }
    assert_true(modelled > 50);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(spelling_makes_no_difference),
        cmocka_unit_test(perf_and_papi_names_mean_portable_events),
        cmocka_unit_test(a_preset_with_no_counterpart_is_known_but_unavailable),
        cmocka_unit_test(generic_and_raw_names_have_the_kernels_codes),
        cmocka_unit_test(sysfs_names_are_looked_up),
        cmocka_unit_test(modifiers_choose_the_modes),
        cmocka_unit_test(libpfm_names_take_modifiers_too),
        cmocka_unit_test(threads_may_look_up_libpfm_names_at_once),
        cmocka_unit_test(an_unknown_name_gets_the_nearest_real_one),
        cmocka_unit_test(a_tracepoint_is_called_one),
        cmocka_unit_test(a_group_adds_only_what_is_not_there_yet),
        cmocka_unit_test(every_group_brings_a_metric),
        cmocka_unit_test(limits_are_stated),
        cmocka_unit_test(a_name_tells_which_model_its_figure_rests_on),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
