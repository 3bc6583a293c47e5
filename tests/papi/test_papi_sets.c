/* PAPI's event sets, against loops of known length and the kernel's own accounting. */
#include "markers.h"
#include "support/papi_watching.h"
#include "support/sets.h"

#include <pthread.h>
#include <signal.h>

enum { MILLION = 1000000, OVERHEAD = 20000, PAGES = 1000 };

#define assert_millions(value, millions)                                                           \
    assert_between(value, (millions)*MILLION, (millions)*MILLION + 3 * OVERHEAD)

static int set_of(const char *name) {
    int set = PAPI_NULL;
    add_event(&set, name);
    return set;
}

static int bound_set(void) {
    int set = PAPI_NULL;
    assert_papi(PAPI_create_eventset(&set));
    assert_papi(PAPI_assign_eventset_component(set, 0));
    return set;
}

static long long count_of(int set) {
    long long value = -1;
    assert_papi(PAPI_read(set, &value));
    return value;
}

static void fault(size_t pages) {
    touch(fresh_pages(pages), pages, (size_t)getpagesize());
}

PAPI_TEST(counts_follow_each_call) {
    int set = set_of("PAPI_TOT_INS");
    long long sum = 7LL * MILLION, written = 50LL * MILLION, cycles = 0, last;
    assert_int_equal(count_of(set), 0);
    assert_papi(PAPI_start(set));
    spin_instructions(MILLION);
    assert_millions(count_of(set), 1);
    spin_instructions(MILLION);
    assert_papi(PAPI_accum(set, &sum));
    assert_millions(sum, 9);
    spin_instructions(MILLION);
    assert_papi(PAPI_read_ts(set, &last, &cycles));
    assert_millions(last, 1);
    assert_in_range(cycles, 1, PAPI_get_real_cyc());
    assert_papi(PAPI_write(set, &written));
    spin_instructions(MILLION);
    assert_millions(count_of(set), 51);
    assert_papi(PAPI_reset(set));
    spin_instructions(MILLION);
    assert_papi(PAPI_stop(set, &last));
    assert_millions(last, 1);

    spin_instructions(MILLION);
    assert_int_equal(count_of(set), last);
    assert_papi(PAPI_start(set));
    assert_papi(PAPI_stop(set, &last));
    assert_millions(last, 0);
}

PAPI_TEST(presets_keep_their_meanings) {
#ifdef __x86_64__
    static const struct {
        const char *name;
        long long each_turn;
    } presets[] = {
        {"PAPI_TOT_INS", 10}, {"PAPI_FP_INS", 2}, {"PAPI_FP_OPS", 5},  {"PAPI_BR_CN", 2},
        {"PAPI_BR_TKN", 1},   {"PAPI_BR_NTK", 1}, {"PAPI_BR_UCN", 1},  {"PAPI_LST_INS", 3},
        {"PAPI_L1_DCR", 2},   {"PAPI_L1_DCW", 1}, {"PAPI_L1_TCA", 13}, {"PAPI_L1_TCR", 12},
        {"PAPI_L1_TCH", 13},  {"PAPI_BR_PRC", 2}, {"PAPI_L1_TCM", 0},  {"PAPI_L2_DCA", 0}};
    /* Those that need no model are read in another way when they are alone. */
    for (size_t count = 8; count <= 16; count += 8) {
        int set = PAPI_NULL;
        /* The last turn does not branch back, and a cold predictor gets the first few wrong. */
        long long values[16], turns = MILLION + 10, word = 0;
        for (size_t i = 0; i < count; i++)
            add_event(&set, presets[i].name);
        assert_papi(PAPI_start(set));
        __asm__ volatile("xorps %%xmm0, %%xmm0\n"
                         "1: mulps %%xmm0, %%xmm0; addsd %%xmm0, %%xmm0\n"
                         "mov %1, %%rax; mov %1, %%rax; mov %%rax, %1\n"
                         "test %0, %0; jz 2f; jmp 2f\n"
                         "2: dec %0; jnz 1b"
                         : "+r"(turns), "+m"(word)
                         :
                         : "cc", "rax", "xmm0");
        assert_papi(PAPI_stop(set, values));
        for (size_t i = 0; i < count; i++)
            assert_millions(values[i], presets[i].each_turn);
    }
#else
    skip_because("translation is x86-64 only");
#endif
}

PAPI_TEST(outer_caches_tell_loads_stores_and_code_apart) {
    enum { LINE = 64, LINES = 1 << 17 };
    static const char *const names[] = {"PAPI_L2_LDM", "PAPI_L2_STM", "PAPI_L2_DCM",
                                        "PAPI_L2_ICM", "PAPI_L3_DCR", "PAPI_L3_DCW"};
    int set = PAPI_NULL;
    long long values[6];
    char *memory = fresh_pages(3UL * LINES * LINE / (size_t)getpagesize());
    for (size_t i = 0; i < 6; i++)
        add_event(&set, names[i]);
#ifdef TALLYHO_SANITIZED
    skip_because("a sanitizer adds accesses of its own");
#endif
    assert_papi(PAPI_start(set));
    touch(memory, 2UL * LINES, LINE);
    for (size_t i = 2UL * LINES; i < 3UL * LINES; i++)
        ((volatile char *)memory)[i * LINE] = 1;
    assert_papi(PAPI_stop(set, values));
    static const int shares[] = {2, 1, 3, 0, 2, 1};
    for (size_t i = 0; i < 6; i++)
        assert_between(values[i], shares[i] * LINES, shares[i] * LINES + 1000);
}

PAPI_TEST(translation_lasts_from_start_to_stop) {
    int set = set_of("PAPI_FP_INS"), other = set_of("page-faults");
    assert_null(tr_own_context());
    assert_papi(PAPI_start(set));
    assert_non_null(tr_own_context());
    assert_papi(PAPI_stop(set, NULL));
    assert_null(tr_own_context());

    /* It may linger after these, but not into another set's run. */
    add_event(&set, "PAPI_TOT_INS");
    for (int i = 0; i < 40; i++) {
        long long values[2];
        assert_papi(PAPI_start(set));
        spin_instructions(MILLION);
        assert_papi(PAPI_stop(set, values));
        assert_millions(values[1], 1);
        spin_instructions(MILLION);
    }
    assert_papi(PAPI_start(other));
    assert_null(tr_own_context());
}

PAPI_TEST(misuse_gets_papis_errors) {
    int set = PAPI_NULL, taken = 3, code, count = 1, listed = 0, status;
    long long value;
    assert_int_equal(PAPI_create_eventset(&taken), PAPI_EINVAL);
    assert_int_equal(PAPI_read(-1, &value), PAPI_ENOEVST);
    assert_int_equal(PAPI_start(INT_MAX), PAPI_ENOEVST);
    assert_papi(PAPI_create_eventset(&set));
    assert_int_equal(PAPI_start(set), PAPI_EINVAL);
    assert_int_equal(PAPI_set_multiplex(set), PAPI_ENOCMP);
    assert_int_equal(PAPI_add_event(set, PAPI_CA_SNP), PAPI_ENOEVNT);
    assert_int_equal(PAPI_add_event(set, PAPI_NATIVE_MASK | 99999), PAPI_ENOEVNT);
    assert_int_equal(PAPI_add_named_event(set, "cs,faults"), PAPI_ENOEVNT);
    assert_int_equal(PAPI_add_named_event(set, "max-rss"), PAPI_ENOEVNT);
    assert_papi(PAPI_event_name_to_code("perf::PAGE-FAULTS", &code));
    assert_int_equal(PAPI_add_events(set, (int[]){code, PAPI_CA_SNP}, 2), 1);
    assert_int_equal(PAPI_add_event(set, code), PAPI_ECNFLCT);
    assert_papi(PAPI_list_events(set, &listed, &count));
    assert_int_equal(listed, code);
    assert_int_equal(PAPI_set_granularity(PAPI_GRN_SYS), PAPI_ECMP);
    assert_int_equal(PAPI_set_domain(PAPI_DOM_SUPERVISOR), PAPI_ENOSUPP);
    assert_int_equal(PAPI_set_opt(PAPI_CPU_ATTACH, &(PAPI_option_t){.cpu = {set, 0}}), PAPI_ECMP);
    assert_int_equal(PAPI_stop(set, NULL), PAPI_ENOTRUN);

    int other = set_of("cpu-time");
    assert_papi(PAPI_set_multiplex(set));
    assert_papi(PAPI_start(set));
    assert_papi(PAPI_state(set, &status));
    assert_int_equal(status, PAPI_RUNNING | PAPI_MULTIPLEXING);
    assert_int_equal(PAPI_start(other), PAPI_EISRUN);
    assert_int_equal(PAPI_remove_event(set, code), PAPI_EISRUN);
    assert_int_equal(PAPI_read(set, NULL), PAPI_EINVAL);
    assert_papi(PAPI_stop(set, NULL));
    assert_int_equal(PAPI_destroy_eventset(&set), PAPI_EINVAL);
    assert_papi(PAPI_cleanup_eventset(set));
    assert_papi(PAPI_destroy_eventset(&set));
    assert_int_equal(set, PAPI_NULL);
    PAPI_shutdown();
    assert_int_equal(PAPI_start(other), PAPI_ENOEVST);
    assert_int_equal(PAPI_create_eventset(&set), PAPI_ENOINIT);
    assert_int_equal(PAPI_library_init(PAPI_VERSION_NUMBER(5, 7, 0, 0)), PAPI_EINVAL);
}

PAPI_TEST(translation_does_not_claim_what_it_cannot_see) {
    int set = set_of("PAPI_FP_INS");
    PAPI_option_t kernel = {.domain = {.eventset = set, .domain = PAPI_DOM_ALL}};
    assert_int_equal(PAPI_set_opt(PAPI_DOMAIN, &kernel), PAPI_ECMP);
    assert_int_equal(PAPI_set_opt(PAPI_INHERIT, &(PAPI_option_t){.inherit = {set, 1}}), PAPI_ECMP);
    assert_int_equal(PAPI_attach(set, (unsigned long)getppid()), PAPI_ECMP);
    assert_papi(PAPI_get_opt(PAPI_DOMAIN, &kernel));
    assert_int_equal(kernel.domain.domain, PAPI_DOM_USER);
    assert_papi(PAPI_start(set));
}

static void fault_in_child(void *pages) {
    fault((size_t)pages);
}

PAPI_TEST(only_an_inheriting_set_counts_children) {
    for (int inherits = 0; inherits <= 1; inherits++) {
        int set = bound_set();
        long long faults;
        assert_papi(PAPI_set_opt(PAPI_INHERIT, &(PAPI_option_t){.inherit = {set, inherits}}));
        add_event(&set, "page-faults");
        assert_papi(PAPI_start(set));
        in_child(fault_in_child, (void *)(10UL * PAGES));
        assert_papi(PAPI_stop(set, &faults));
        assert_between(faults, inherits * 10 * PAGES, inherits * 10 * PAGES + 3 * PAGES);
    }
}

static struct {
    pthread_barrier_t step;
    pid_t id;
    int set, stop_status;
} worker;

static void *fault_when_told(void *unused) {
    worker.id = gettid();
    pthread_barrier_wait(&worker.step);
    pthread_barrier_wait(&worker.step);
    worker.stop_status = PAPI_stop(worker.set, NULL);
    fault(PAGES);
    return unused;
}

PAPI_TEST(an_attached_set_counts_that_thread_alone) {
    pthread_t thread;
    long long faults;
    int set = worker.set = bound_set(), own = set_of("page-faults");
    assert_papi(PAPI_attach(set, (unsigned long)gettid()));
    add_event(&set, "page-faults");
    assert_papi(PAPI_detach(set));
    assert_int_equal(PAPI_attach(set, INT_MAX), PAPI_EINVAL);

    pthread_barrier_init(&worker.step, NULL, 2);
    assert_int_equal(pthread_create(&thread, NULL, fault_when_told, NULL), 0);
    pthread_barrier_wait(&worker.step);
    assert_papi(PAPI_attach(set, (unsigned long)worker.id));
    assert_papi(PAPI_start(set));
    assert_papi(PAPI_start(own));
    fault(5UL * PAGES);
    pthread_barrier_wait(&worker.step);
    pthread_join(thread, NULL);
    assert_papi(PAPI_stop(set, &faults));
    assert_between(faults, PAGES, 2 * PAGES);
    assert_between(count_of(own), 5 * PAGES, 6 * PAGES);
    assert_int_equal(worker.stop_status, PAPI_EPERM);
}

static void count_afresh(void *unused) {
    (void)unused;
    assert_int_equal(PAPI_library_init(PAPI_VER_CURRENT), PAPI_VER_CURRENT);
    int set = set_of("PAPI_TOT_INS");
    assert_papi(PAPI_start(set));
    spin_instructions(MILLION);
    assert_millions(count_of(set), 1);
}

PAPI_TEST(a_forked_child_may_start_afresh) {
    int set = set_of("PAPI_TOT_INS");
    assert_papi(PAPI_start(set));
    in_child(count_afresh, NULL);
    assert_papi(PAPI_stop(set, NULL));
}

static void ignore(int set, void *address, long long vector, void *context) {
    (void)set, (void)address, (void)vector, (void)context;
}

static void *overflow_natively(void *status) {
    int set = PAPI_NULL;
    *(int *)status = PAPI_create_eventset(&set)
                         ?: PAPI_add_event(set, PAPI_FP_INS)
                         ?: PAPI_overflow(set, PAPI_FP_INS, MILLION, 0, ignore)
                         ?: PAPI_cleanup_eventset(set);
    return NULL;
}

static void *overflow_when_told(void *status) {
    pthread_barrier_wait(&worker.step);
    return overflow_natively(status);
}

/* The kernel then has the translator's handlers, which are not the program's own. */
PAPI_TEST(a_native_thread_may_overflow_beside_a_translated_one) {
    pthread_t thread;
    int set = set_of("PAPI_FP_INS"), status = PAPI_EBUG;
    pthread_barrier_init(&worker.step, NULL, 2);
    assert_int_equal(pthread_create(&thread, NULL, overflow_when_told, &status), 0);
    assert_papi(PAPI_overflow(set, PAPI_FP_INS, MILLION, 0, ignore));
    assert_papi(PAPI_start(set));
    pthread_barrier_wait(&worker.step);
    pthread_join(thread, NULL);
    assert_papi(status);
    assert_ptr_equal(signal(SIGWINCH, SIG_DFL), SIG_DFL); /* the second choice was not needed */
}

int main(void) {
    const struct CMUnitTest tests[] = {
        papi_test(counts_follow_each_call),
        papi_test(presets_keep_their_meanings),
        papi_test(outer_caches_tell_loads_stores_and_code_apart),
        papi_test(translation_lasts_from_start_to_stop),
        papi_test(misuse_gets_papis_errors),
        papi_test(translation_does_not_claim_what_it_cannot_see),
        papi_test(only_an_inheriting_set_counts_children),
        papi_test(an_attached_set_counts_that_thread_alone),
        papi_test(a_forked_child_may_start_afresh),
        papi_test(a_native_thread_may_overflow_beside_a_translated_one),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
