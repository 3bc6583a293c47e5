#include "support/samplers.h"

#include "support/spin.h"

#include <errno.h>
#include <signal.h>
#include <sys/mman.h>
#include <unistd.h>

enum { LINE_BYTES = 64 };

/* Within one page. A sanitizer's shadow memory would add faults and misses of its own. */
#define IN_SECTION(name)                                                                           \
    __attribute__((noinline, aligned(1024), section(name),                                         \
                   no_sanitize("address", "thread", "undefined")))

#define SPIN_AND_READ(turns, memory, reads, stride)                                                \
    do {                                                                                           \
        if (turns)                                                                                 \
            spin(turns);                                                                           \
        for (size_t i = 0; i < (reads); i++)                                                       \
            (void)((const volatile char *)(memory))[i * (stride)];                                 \
    } while (0)

extern const char __start_sampled_first[], __stop_sampled_first[];
extern const char __start_sampled_second[], __stop_sampled_second[];

IN_SECTION("sampled_first")
static void first(uint64_t turns, const char *memory, size_t reads, size_t stride) {
    SPIN_AND_READ(turns, memory, reads, stride);
}

IN_SECTION("sampled_second")
static void second(uint64_t turns, const char *memory, size_t reads, size_t stride) {
    SPIN_AND_READ(turns, memory, reads, stride);
}

static char *map(size_t bytes, int flags) {
    char *memory =
        mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | flags, -1, 0);
    assert_ptr_not_equal(memory, MAP_FAILED);
    madvise(memory, bytes, MADV_NOHUGEPAGE);
    return memory;
}

char *map_fresh_pages(size_t pages) {
    return map(pages * getpagesize(), 0);
}

void unmap_pages(char *memory, size_t pages) {
    munmap(memory, pages * getpagesize());
}

void touch_pages(const char *memory, size_t pages) {
    first(0, memory, pages, getpagesize());
}

static void read_three_to_one(size_t reads, size_t stride, int flags) {
    if (reads == 0)
        return;
    size_t bytes = 4 * reads * stride;
    char *memory = map(bytes, flags);
    first(0, memory, 3 * reads, stride);
    second(0, memory + 3 * reads * stride, reads, stride);
    munmap(memory, bytes);
}

void work_three_to_one(struct work share) {
    first(3 * share.turns, NULL, 0, 0);
    second(share.turns, NULL, 0, 0);
    read_three_to_one(share.pages, getpagesize(), 0);
    read_three_to_one(share.lines, LINE_BYTES, MAP_POPULATE);
    usleep(0); /* ThreadSanitizer holds signals back until a call such as this */
}

static tallyho_range in_one_bucket(const char *start, const char *end, uint64_t *samples) {
    return (tallyho_range){.start = (uintptr_t)start,
                           .end = (uintptr_t)end,
                           .scale_bytes = UINT32_MAX,
                           .buckets = samples,
                           .buffer_bytes = sizeof *samples};
}

void range_both_functions(tallyho_range ranges[2], uint64_t samples[2]) {
    ranges[0] = in_one_bucket(__start_sampled_first, __stop_sampled_first, &samples[0]);
    ranges[1] = in_one_bucket(__start_sampled_second, __stop_sampled_second, &samples[1]);
}

tallyho_sampler *open_sampler(const char *event, tallyho_sampler_options options) {
    work_three_to_one((struct work){0}); /* so that the code itself does not fault later */
    tallyho_sampler *sampler;
    options.size = sizeof options;
    int status = tallyho_sampler_open(&sampler, event, &options);
    if (status == -EOPNOTSUPP)
        skip_for_known_cause(tallyho_error(), PERF_DENIED, NO_TRANSLATOR, "hardware counters (PMU)",
                             "the kernel cannot count this event");
    assert_ok(status);
    return sampler;
}

tallyho_sampler *sample_both_functions(const char *event, tallyho_sampler_options options,
                                       uint64_t samples[2]) {
    tallyho_range ranges[2];
    range_both_functions(ranges, samples);
    options.ranges = ranges;
    options.range_count = 2;
    options.bucket_bits = 64;
    return open_sampler(event, options);
}

tallyho_sampler *sample_faults(uint64_t samples[2]) {
    return sample_both_functions("page-faults", (tallyho_sampler_options){0}, samples);
}

tallyho_sampler *call_on_faults(tallyho_sample_callback *callback, void *user_data) {
    return open_sampler("page-faults",
                        (tallyho_sampler_options){.callback = callback, .user_data = user_data});
}

tallyho_sampler_info sampler_info(const tallyho_sampler *sampler) {
    tallyho_sampler_info info = {.size = sizeof info};
    assert_ok(tallyho_sampler_describe(sampler, &info));
    return info;
}

tallyho_sampler_info finish_sampler(tallyho_sampler *sampler) {
    assert_ok(tallyho_sampler_stop(sampler));
    tallyho_sampler_info info = sampler_info(sampler);
    tallyho_sampler_close(sampler);
    return info;
}

void assert_sampler_refused(const char *event, tallyho_sampler_options options, int code,
                            const char *reason) {
    tallyho_sampler *sampler;
    options.size = sizeof options;
    assert_int_equal(tallyho_sampler_open(&sampler, event, &options), -code);
    assert_null(sampler);
    assert_contains(tallyho_error(), reason);
}

void count_samples(tallyho_sampler *sampler, const tallyho_sample *sample, void *total) {
    (void)sampler;
    __atomic_fetch_add((uint64_t *)total, sample->count, __ATOMIC_RELAXED);
}

void mask_signal(int how, int signal_number) {
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, signal_number);
    pthread_sigmask(how, &set, NULL);
}
