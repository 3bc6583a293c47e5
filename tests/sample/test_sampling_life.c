/* Samplers amid callbacks, threads and fork. */
#include "support/samplers.h"
#include "support/translation.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdbool.h>
#include <sys/mman.h>
#include <unistd.h>

static const struct work ten_pages = {.pages = 10};

static int open_descriptors(void) {
    int count = 0;
    DIR *folder = opendir("/proc/self/fd");
    while (folder && readdir(folder))
        count++;
    if (folder)
        closedir(folder);
    return count;
}

/* ---- Callbacks */

static void fault_again(tallyho_sampler *sampler, const tallyho_sample *sample, void *page) {
    (void)sampler;
    (void)sample;
    madvise(page, getpagesize(), MADV_DONTNEED);
    touch_pages(page, 1);
}

TEST(a_callbacks_own_events_are_not_sampled) {
    uint64_t samples[2] = {0};
    char *page = map_fresh_pages(1);
    tallyho_sampler *onlooker = sample_faults(samples);
    tallyho_sampler *sampler = call_on_faults(fault_again, page);
    work_three_to_one(ten_pages);
    tallyho_sampler_close(sampler);
    tallyho_sampler_close(onlooker);
    assert_int_equal(samples[0], 30);
    unmap_pages(page, 1);
}

struct quitter {
    int calls, open_status;
};

static void close_at_third_call(tallyho_sampler *sampler, const tallyho_sample *sample,
                                void *user_data) {
    (void)sample;
    struct quitter *quitter = user_data;
    tallyho_sampler *other;
    if (++quitter->calls < 3)
        return;
    quitter->open_status = tallyho_sampler_open(&other, "cpu-time", NULL);
    tallyho_sampler_close(sampler);
}

TEST(a_callback_may_close_its_sampler) {
    int descriptors = open_descriptors();
    uint64_t samples[2] = {0};
    struct quitter quitter = {0};
    tallyho_sampler *onlooker = sample_faults(samples);
    call_on_faults(close_at_third_call, &quitter);
    work_three_to_one(ten_pages);
    work_three_to_one(ten_pages);
    tallyho_sampler_close(onlooker);
    assert_int_equal(quitter.calls, 3);
    assert_int_equal(quitter.open_status, -EDEADLK);
    assert_int_equal(samples[1], 20);
    assert_int_equal(open_descriptors(), descriptors);
}

static void stop_at_once(tallyho_sampler *sampler, const tallyho_sample *sample, void *total) {
    count_samples(sampler, sample, total);
    tallyho_sampler_stop(sampler);
}

TEST(a_callback_may_stop_its_sampler) {
    uint64_t total = 0;
    tallyho_sampler *sampler = call_on_faults(stop_at_once, &total);
    assert_ok(tallyho_sampler_stop(sampler));
    for (int round = 0; round < 2; round++) {
        uint64_t before = total;
        assert_ok(tallyho_sampler_start(sampler));
        work_three_to_one(ten_pages);
        uint64_t at_stop = total;
        work_three_to_one(ten_pages);
        assert_true(at_stop > before && total == at_stop);
    }
    tallyho_sampler_close(sampler);
}

/* ---- Threads and processes */

static void *sample_and_end(void *shared_samples) {
    tallyho_sampler *sampler = sample_faults(shared_samples);
    for (int round = 0; round < 50; round++)
        work_three_to_one(ten_pages);
    mask_signal(SIG_BLOCK, SIGURG); /* these wait for the end of the thread */
    work_three_to_one(ten_pages);
    return sampler;
}

TEST(threads_share_buckets_and_may_end_without_closing) {
    enum { THREADS = 6 };
    int descriptors = open_descriptors();
    uint64_t samples[2] = {0};
    tallyho_sampler_close(sample_faults(samples));
    pthread_t threads[THREADS];
    void *samplers[THREADS];
    for (int i = 0; i < THREADS; i++)
        assert_int_equal(pthread_create(&threads[i], NULL, sample_and_end, samples), 0);
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], &samplers[i]);
    assert_int_equal(open_descriptors(), descriptors);
    assert_int_equal(samples[0], THREADS * 51 * 30);
    for (int i = 0; i < THREADS; i++) {
        tallyho_sampler_info info = sampler_info(samplers[i]);
        assert_int_equal(info.samples - info.outside, 51 * 40);
        assert_int_equal(tallyho_sampler_start(samplers[i]), -EPERM);
        tallyho_sampler_close(samplers[i]);
    }
}

struct handover {
    tallyho_sampler *sampler;
    uint64_t total, total_at_close;
    int stop_status;
    bool is_closed;
};

static void *close_it(void *user_data) {
    struct handover *handover = user_data;
    handover->stop_status = tallyho_sampler_stop(handover->sampler);
    tallyho_sampler_close(handover->sampler);
    handover->total_at_close = __atomic_load_n(&handover->total, __ATOMIC_RELAXED);
    __atomic_store_n(&handover->is_closed, true, __ATOMIC_RELEASE);
    return NULL;
}

TEST(another_thread_may_close_it_amid_callbacks) {
    for (int round = 0; round < 100; round++) {
        struct handover handover = {0};
        handover.sampler = call_on_faults(count_samples, &handover.total);
        pthread_t closer;
        assert_int_equal(pthread_create(&closer, NULL, close_it, &handover), 0);
        while (!__atomic_load_n(&handover.is_closed, __ATOMIC_ACQUIRE))
            work_three_to_one(ten_pages);
        work_three_to_one(ten_pages);
        pthread_join(closer, NULL);
        assert_int_equal(handover.stop_status, -EPERM);
        assert_int_equal(handover.total, handover.total_at_close);
    }
}

static void use_inherited_and_own(void *inherited) {
    uint64_t samples[2] = {0}, before = sampler_info(inherited).samples;
    tallyho_sampler *own = sample_faults(samples);
    work_three_to_one(ten_pages);
    assert_int_equal(sampler_info(inherited).samples, before);
    assert_int_equal(tallyho_sampler_stop(inherited), -EPERM);
    tallyho_sampler_close(inherited);
    work_three_to_one(ten_pages);
    tallyho_sampler_close(own);
    assert_int_equal(samples[1], 20);
}

TEST(a_forked_child_leaves_the_parents_sampler_alone) {
    uint64_t samples[2] = {0};
    tallyho_sampler *sampler = sample_faults(samples);
    in_child(use_inherited_and_own, sampler);
    work_three_to_one(ten_pages);
    tallyho_sampler_close(sampler);
    assert_int_equal(samples[1], 10);
}

static void reuse_the_descriptors(void *unused) {
    (void)unused;
    enum { LOWEST = 256, COUNT = 8 };
    uint64_t samples[2] = {0};
    tallyho_sampler *sampler = sample_faults(samples);
    for (int number = LOWEST; number < LOWEST + COUNT; number++)
        dup2(STDERR_FILENO, number);
    assert_int_equal(tallyho_sampler_stop(sampler), -EBADF);
    assert_contains(tallyho_error(), "the program has closed its descriptor");
    tallyho_sampler_close(sampler);
    for (int number = LOWEST; number < LOWEST + COUNT; number++)
        assert_true(fcntl(number, F_GETFD) >= 0);
}

TEST(files_that_take_our_numbers_stay_open) {
    tallyho_sampler_close(sample_faults((uint64_t[2]){0}));
    in_child(reuse_the_descriptors, NULL);
}

static void start_too_many(void *unused) {
    (void)unused;
    uint64_t samples = 0;
    tallyho_sampler_options options = {
        .callback = count_samples, .user_data = &samples, .translate = TALLYHO_TRANSLATE_ALWAYS};
    tallyho_sampler *samplers[8];
    for (size_t i = 0; i < 8; i++)
        samplers[i] = open_sampler("branches", options);
    assert_sampler_refused("branches", options, ENOSPC, "as many translated samplers as it can");
    for (size_t i = 0; i < 8; i++)
        tallyho_sampler_close(samplers[i]);
}

TEST(a_ninth_translated_sampler_is_refused) {
    need_translator();
    in_child(start_too_many, NULL);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_callbacks_own_events_are_not_sampled),
        cmocka_unit_test(a_callback_may_close_its_sampler),
        cmocka_unit_test(a_callback_may_stop_its_sampler),
        cmocka_unit_test(threads_share_buckets_and_may_end_without_closing),
        cmocka_unit_test(another_thread_may_close_it_amid_callbacks),
        cmocka_unit_test(a_forked_child_leaves_the_parents_sampler_alone),
        cmocka_unit_test(files_that_take_our_numbers_stay_open),
        cmocka_unit_test(a_ninth_translated_sampler_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
