/* Ranges, scales and buckets. Page faults by data address put samples exactly where a test wants.
 */
#include "sample/histogram.h"
#include "support/samplers.h"
#include "support/shell.h"

#include <errno.h>
#include <unistd.h>

enum { PAGES = 12 };

/* Sets the ranges' addresses, which are given in pages, and has each page of PAGES fault once. */
static tallyho_sampler_info fault_each_page(tallyho_range *ranges, size_t count, unsigned bits) {
    char *memory = map_fresh_pages(PAGES);
    for (size_t i = 0; i < count; i++) {
        ranges[i].start = (uintptr_t)memory + ranges[i].start * getpagesize();
        ranges[i].end = (uintptr_t)memory + ranges[i].end * getpagesize();
    }
    tallyho_sampler *sampler = open_sampler(
        "page-faults",
        (tallyho_sampler_options){
            .ranges = ranges, .range_count = count, .bucket_bits = bits, .by_data_address = 1});
    touch_pages(memory, PAGES);
    tallyho_sampler_info info = finish_sampler(sampler);
    unmap_pages(memory, PAGES);
    return info;
}

TEST(each_range_has_its_own_scale) {
    uint32_t page = getpagesize(), by_page[3] = {0}, by_threes[3] = {0}, two_in_three[4] = {0};
    tallyho_range ranges[] = {
        {8, 12, 2, 3 * page, two_in_three, sizeof two_in_three},
        {0, 2, 0, page, by_page, sizeof by_page},
        {2, 7, 1, 3 * page, by_threes, sizeof by_threes},
    };
    tallyho_sampler_info info = fault_each_page(ranges, 3, 0);
    assert_memory_equal(by_page, ((uint32_t[]){1, 1, 0}), sizeof by_page);
    assert_memory_equal(by_threes, ((uint32_t[]){3, 2, 0}), sizeof by_threes);
    assert_memory_equal(two_in_three, ((uint32_t[]){2, 1, 1, 0}), sizeof two_in_three);
    assert_true(info.outside >= 1); /* page 7 */
    assert_int_equal(info.samples - info.outside, 11);
}

/* Six samples go to each of two buckets, of which the first has room for two. */
#define ASSERT_SATURATES(type, most)                                                               \
    do {                                                                                           \
        type buckets[] = {(most)-2, 5, 0}, expected[] = {most, 11, 0};                             \
        tallyho_range range = {0, PAGES, 1, 6 * getpagesize(), buckets, sizeof buckets};           \
        assert_int_equal(fault_each_page(&range, 1, 8 * sizeof(type)).saturated, 4);               \
        assert_memory_equal(buckets, expected, sizeof buckets);                                    \
    } while (0)

TEST(full_buckets_stay_full_and_are_reported) {
    ASSERT_SATURATES(uint16_t, UINT16_MAX);
    ASSERT_SATURATES(uint32_t, UINT32_MAX);
    ASSERT_SATURATES(uint64_t, UINT64_MAX);
}

static struct th_buckets histogram_of(const tallyho_range *range) {
    struct th_buckets histogram;
    assert_ok(th_buckets_open(
        &histogram,
        &(tallyho_sampler_options){.ranges = range, .range_count = 1, .bucket_bits = 16}));
    return histogram;
}

TEST(a_batch_fills_what_room_there_is) {
    uint16_t bucket = 1;
    struct th_buckets histogram = histogram_of(&(tallyho_range){100, 101, 0, 0, &bucket, 2});
    th_buckets_add(&histogram, 100, 1 << 16);
    th_buckets_add(&histogram, 99, 10);
    th_buckets_add(&histogram, 101, 20);
    assert_int_equal(bucket, UINT16_MAX);
    assert_int_equal(histogram.saturated, 2);
    assert_int_equal(histogram.outside, 30);
    th_buckets_close(&histogram);
}

/* The expected bucket is that of PAPI_profil, which for even addresses is also profil(3)'s. */
TEST(profil_scales_give_its_buckets) {
    enum { START = 0x401000, BYTES = 5000 };
    static const uint32_t scales[] = {2, 3, 1000, 0x4000, 0xffff, 0x10000, 0x20000};
    for (size_t i = 0; i < sizeof scales / sizeof *scales; i++) {
        uint16_t buckets[BYTES] = {0}, expected[BYTES] = {0};
        tallyho_range range = {START, START + BYTES, scales[i], 131072, buckets, 0};
        range.buffer_bytes = tallyho_range_buffer_bytes(&range, 16);
        struct th_buckets histogram = histogram_of(&range);
        for (uint64_t offset = 0; offset < BYTES; offset++) {
            th_buckets_add(&histogram, START + offset, 1);
            expected[offset * scales[i] >> 17]++;
        }
        assert_memory_equal(buckets, expected, sizeof buckets);
        assert_int_equal(range.buffer_bytes, 2 * ((((BYTES - 1) * scales[i]) >> 17) + 1));
        th_buckets_close(&histogram);
    }
}

TEST(buffer_sizes_cover_the_last_address) {
    assert_int_equal(tallyho_range_buffer_bytes(&(tallyho_range){.start = 7, .end = 17}, 0), 40);
    tallyho_range range = {.end = 128, .scale_bytes = 64};
    assert_int_equal(tallyho_range_buffer_bytes(&range, 16), 4);
    range.end++;
    assert_int_equal(tallyho_range_buffer_bytes(&range, 64), 24);
    range = (tallyho_range){.end = UINTPTR_MAX, .scale_buckets = 1 << 20, .scale_bytes = 1U << 31};
    assert_int_equal(tallyho_range_buffer_bytes(&range, 16), UINT64_C(1) << 54);

    assert_int_equal(tallyho_range_buffer_bytes(&range, 8), 0);
    assert_contains(tallyho_error(), "16, 32 or 64");
    assert_int_equal(tallyho_range_buffer_bytes(&(tallyho_range){.end = UINTPTR_MAX}, 16), 0);
    assert_contains(tallyho_error(), "too many buckets");
    assert_int_equal(tallyho_range_buffer_bytes(NULL, 16), 0);
}

static void assert_ranges_refused(const tallyho_range *ranges, size_t count, const char *reason) {
    tallyho_sampler_options options = {
        .callback = count_samples, .ranges = ranges, .range_count = count};
    assert_sampler_refused("cpu-time", options, EINVAL, reason);
}

TEST(bad_ranges_are_refused) {
    uint32_t buckets[17];
    const tallyho_range good = {0x10, 0x20, 0, 0, buckets, 64};
    assert_ranges_refused(&good, 0, "set both");
    assert_ranges_refused(NULL, 1, "set both");
    assert_ranges_refused(&good, SIZE_MAX, "too many");
    assert_ranges_refused(&(tallyho_range){0x10, 0x10, 0, 0, buckets, 64}, 1, "is empty");
    assert_ranges_refused(&(tallyho_range){0x20, 0x10, 0, 0, buckets, 64}, 1, "is empty");
    assert_ranges_refused(&(tallyho_range){0x10, 0x20, 0, 0, buckets, 63}, 1,
                          "64 bytes and has 63");
    assert_ranges_refused(&(tallyho_range){0x10, 0x20, 0, 0, NULL, 64}, 1, "64 bytes and has 0");
    assert_ranges_refused(&(tallyho_range){0x10, 0x20, 0, 0, (char *)buckets + 2, 64}, 1, "align");
    assert_ranges_refused(&(tallyho_range){0x10, 0x20, 2, 0, buckets, 64}, 1, "scale_buckets (2)");
    assert_ranges_refused((tallyho_range[]){{0x1f, 0x21, 0, 0, buckets, 64}, good}, 2,
                          "0x10 to 0x20 overlaps the range from 0x1f to 0x21");
}

static void assert_finds_its_code(const char *program) {
    if (shell("command -v %s", program).status != 0)
        skip_because("this build cannot link a program that way");
    assert_string_equal(shell_expecting(0, "%s", program).out, "as the kernel has it\n");
}

TEST(a_position_independent_program_finds_its_code) {
    assert_finds_its_code("own_code");
}

TEST(a_program_at_a_fixed_address_finds_its_code) {
    assert_finds_its_code("own_code-no-pie");
}

TEST(a_static_program_finds_its_code) {
    assert_finds_its_code("own_code-static");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_range_has_its_own_scale),
        cmocka_unit_test(full_buckets_stay_full_and_are_reported),
        cmocka_unit_test(a_batch_fills_what_room_there_is),
        cmocka_unit_test(profil_scales_give_its_buckets),
        cmocka_unit_test(buffer_sizes_cover_the_last_address),
        cmocka_unit_test(bad_ranges_are_refused),
        cmocka_unit_test(a_position_independent_program_finds_its_code),
        cmocka_unit_test(a_program_at_a_fixed_address_finds_its_code),
        cmocka_unit_test(a_static_program_finds_its_code),
    };
    return cmocka_run_group_tests(tests, enter_plain_scratch, leave_scratch);
}
