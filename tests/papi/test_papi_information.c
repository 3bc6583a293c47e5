/* What PAPI's calls say of events, threads, the machine and the process. */
#include "support/papi_watching.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdbool.h>
#include <time.h>

static int initialised = 1;
static char zeroed[1 << 16];

static bool is_between(const void *address, const void *start, const void *end) {
    return (uintptr_t)address >= (uintptr_t)start && (uintptr_t)address < (uintptr_t)end;
}

/* Returns how many there are that count. */
static int check_each(int code) {
    int available = 0, set = PAPI_NULL;
    assert_papi(PAPI_create_eventset(&set));
    for (int step = PAPI_ENUM_FIRST; PAPI_enum_event(&code, step) == PAPI_OK;
         step = PAPI_ENUM_EVENTS) {
        PAPI_event_info_t info;
        char name[PAPI_MAX_STR_LEN];
        int again;
        assert_papi(PAPI_get_event_info(code, &info));
        assert_papi(PAPI_event_code_to_name(code, name));
        assert_string_equal(name, info.symbol);
        assert_papi(PAPI_event_name_to_code(name, &again));
        assert_int_equal(again, code);
        assert_true(*info.long_descr);
        if (IS_NATIVE(code) && available == 100)
            break;
        bool counts = PAPI_query_event(code) == PAPI_OK;
        assert_int_equal(PAPI_add_event(set, code), counts ? PAPI_OK : PAPI_ENOEVNT);
        assert_int_equal(info.count, counts && IS_PRESET(code));
        assert_true(counts ? PAPI_start(set) == PAPI_OK && PAPI_stop(set, NULL) == PAPI_OK
                           : *info.note != '\0');
        assert_papi(PAPI_cleanup_eventset(set));
        available += counts;
    }
    return available;
}

PAPI_TEST(an_event_is_available_only_if_it_starts) {
    need_plain_threads();
    assert_int_equal(check_each(PAPI_PRESET_MASK), PAPI_get_component_info(0)->num_preset_events);
    assert_true(check_each(PAPI_NATIVE_MASK) >= 8);
}

PAPI_TEST(a_model_says_so_in_its_description) {
    PAPI_event_info_t info;
    int set = PAPI_NULL;
    assert_papi(PAPI_get_event_info(add_event(&set, "PAPI_L2_DCM"), &info));
    assert_contains(info.long_descr, "(modelled)");
    assert_contains(info.short_descr, "(modelled)");
    assert_papi(PAPI_get_event_info(PAPI_TOT_INS, &info));
    assert_lacks(info.long_descr, "(");
}

PAPI_TEST(names_are_taken_as_people_write_them) {
    static const char *const clocks[] = {"perf::TASK-CLOCK", "perf::PERF_COUNT_SW_TASK_CLOCK",
                                         "perf_event:::task-clock", "cpu-time"};
    PAPI_event_info_t info;
    int code;
    assert_papi(PAPI_event_name_to_code(" papi_tot_ins\r\n", &code));
    assert_int_equal(code, PAPI_TOT_INS);
    for (size_t i = 0; i < sizeof clocks / sizeof *clocks; i++) {
        assert_papi(PAPI_event_name_to_code(clocks[i], &code));
        assert_papi(PAPI_get_event_info(code, &info));
        assert_string_equal(info.symbol, clocks[i]);
        assert_string_equal(info.units, "ns");
    }
    memset(zeroed, 'A', sizeof zeroed);
    assert_int_equal(PAPI_event_name_to_code(zeroed, &code), PAPI_ENOEVNT);
    assert_int_equal(PAPI_event_name_to_code("", &code), PAPI_ENOEVNT);
    assert_int_equal(PAPI_event_name_to_code("@ipc", &code), PAPI_ENOEVNT);
}

PAPI_TEST(later_versions_lose_only_the_calls_that_differ) {
    int code = PAPI_PRESET_MASK, later = PAPI_VERSION_NUMBER(7, 2, 0, 0);
    assert_int_equal(PAPI_library_init(later), later);
    assert_papi(PAPI_enum_event(&code, PAPI_ENUM_EVENTS));
    assert_int_equal(PAPI_enum_event(&code, PAPI_PRESET_ENUM_AVAIL), PAPI_ENOSUPP);
    assert_null(PAPI_get_component_info(0));
}

PAPI_TEST(timers_agree_with_the_systems) {
    long long outer = system_ns(CLOCK_MONOTONIC), real = PAPI_get_real_nsec();
    usleep(50000);
    real = PAPI_get_real_nsec() - real;
    assert_between(real, 49e6, 1.01 * (double)(system_ns(CLOCK_MONOTONIC) - outer));
    long long before = system_ns(CLOCK_THREAD_CPUTIME_ID), used = PAPI_get_virt_usec();
    assert_in_range(used, before / 1000, system_ns(CLOCK_THREAD_CPUTIME_ID) / 1000);
    assert_between((double)PAPI_get_virt_cyc() / (double)PAPI_get_virt_nsec(), 0.01, 10);
}

PAPI_TEST(the_machine_and_the_process_are_as_the_system_says) {
    const PAPI_hw_info_t *hardware = PAPI_get_hardware_info();
    assert_int_equal(hardware->totalcpus, sysconf(_SC_NPROCESSORS_ONLN));
    if (hardware->mem_hierarchy.levels > 0 && sysconf(_SC_LEVEL1_DCACHE_LINESIZE) > 0)
        assert_int_equal(hardware->mem_hierarchy.level[0].cache[0].line_size,
                         sysconf(_SC_LEVEL1_DCACHE_LINESIZE));

    const PAPI_address_map_t *map = &PAPI_get_executable_info()->address_info;
    assert_string_equal(map->name, "test_papi_information");
    assert_true(is_between((void *)is_between, map->text_start, map->text_end));
    assert_true(is_between(&initialised, map->data_start, map->data_end));
    assert_true(is_between(zeroed, map->bss_start, map->bss_end));

    Dl_info library;
    int holders = 0;
    void *function = dlsym(RTLD_NEXT, "PAPI_read");
    const PAPI_shlib_info_t *all = PAPI_get_shared_lib_info();
    assert_true(dladdr(function, &library));
    for (map = all->map; map < all->map + all->count; map++)
        holders += is_between(function, map->text_start, map->text_end) &&
                   strcmp(map->name, library.dli_fname) == 0;
    assert_int_equal(holders, 1);

    enum { KIB = 32 * 1024 };
    PAPI_dmem_info_t before, after;
    assert_papi(PAPI_get_dmem_info(&before));
    memset(fresh_pages(KIB * 1024UL / (size_t)getpagesize()), 1, KIB * 1024UL);
    assert_papi(PAPI_get_dmem_info(&after));
    assert_true(after.resident - before.resident >= KIB - KIB / 10);
    assert_true(after.heap - before.heap >= KIB);
    assert_int_equal(after.pagesize, getpagesize());
}

enum { THREADS = 4, ROUNDS = 10000 };
static pthread_barrier_t step;
static int guarded;
static pthread_t slots[THREADS];

static void *register_and_add(void *own) {
    *(pthread_t *)own = pthread_self();
    PAPI_set_thr_specific(PAPI_USR1_TLS, own);
    for (int i = 0; i < ROUNDS; i++) {
        PAPI_lock(PAPI_USR1_LOCK);
        guarded++;
        PAPI_unlock(PAPI_USR1_LOCK);
    }
    pthread_barrier_wait(&step);
    pthread_barrier_wait(&step);
    return NULL;
}

PAPI_TEST(threads_are_listed_while_they_live) {
    pthread_t threads[THREADS];
    unsigned long ids[THREADS + 1];
    void *pointers[THREADS + 1];
    assert_papi(PAPI_thread_init(pthread_self));
    pthread_barrier_init(&step, NULL, THREADS + 1);
    for (int i = 0; i < THREADS; i++)
        assert_int_equal(pthread_create(&threads[i], NULL, register_and_add, &slots[i]), 0);
    pthread_barrier_wait(&step);
    PAPI_all_thr_spec_t all = {THREADS + 1, ids, pointers};
    assert_papi(PAPI_get_thr_specific(PAPI_USR1_TLS | PAPI_TLS_ALL_THREADS, (void **)&all));
    pthread_barrier_wait(&step);
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    assert_int_equal(guarded, THREADS * ROUNDS);
    assert_int_equal(all.num, THREADS + 1);
    assert_int_equal(ids[0], PAPI_thread_id());
    for (int i = 1; i <= THREADS; i++)
        assert_int_equal(*(pthread_t *)pointers[i], ids[i]);
    assert_papi(PAPI_list_threads(NULL, &all.num));
    assert_int_equal(all.num, 1);
    assert_int_equal(PAPI_lock(PAPI_NUM_LOCK), PAPI_EINVAL);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        papi_test(an_event_is_available_only_if_it_starts),
        papi_test(a_model_says_so_in_its_description),
        papi_test(names_are_taken_as_people_write_them),
        papi_test(later_versions_lose_only_the_calls_that_differ),
        papi_test(timers_agree_with_the_systems),
        papi_test(the_machine_and_the_process_are_as_the_system_says),
        papi_test(threads_are_listed_while_they_live),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
