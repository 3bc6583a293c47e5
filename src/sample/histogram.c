#include "sample/histogram.h"

#include "base/error.h"

#include <inttypes.h>
#include <link.h>
#include <stdlib.h>

/* ---- Histograms ---- */

#define RANGE_FORMAT "the range from %#" PRIxPTR " to %#" PRIxPTR

enum { DEFAULT_BUCKET_BITS = 32, MAX_RANGES = 1 << 20 };

static int bucket_bytes_for(unsigned bits) {
    if (bits != 0 && bits != 16 && bits != 32 && bits != 64)
        return FAIL(EINVAL, "a bucket cannot have %u bits; choose 16, 32 or 64", bits);
    return (int)(bits ?: DEFAULT_BUCKET_BITS) / 8;
}

static tallyho_range with_defaults(tallyho_range range) {
    range.scale_buckets = range.scale_buckets ?: 1;
    range.scale_bytes = range.scale_bytes ?: 1;
    return range;
}

static size_t bucket_of(const tallyho_range *range, uintptr_t address) {
    return (size_t)((__uint128_t)(address - range->start) * range->scale_buckets /
                    range->scale_bytes);
}

static int measure(const tallyho_range *range, unsigned bucket_bytes, size_t *bytes) {
    if (range->end <= range->start)
        return FAIL(EINVAL, RANGE_FORMAT " is empty; its end must be above its start", range->start,
                    range->end);
    if (range->scale_buckets > range->scale_bytes)
        return FAIL(EINVAL,
                    RANGE_FORMAT " has more than one bucket for each address; "
                                 "make scale_buckets (%u) no more than scale_bytes (%u)",
                    range->start, range->end, range->scale_buckets, range->scale_bytes);
    if (__builtin_mul_overflow(bucket_of(range, range->end - 1) + 1, bucket_bytes, bytes))
        return FAIL(EINVAL, RANGE_FORMAT " has too many buckets for any buffer; raise scale_bytes",
                    range->start, range->end);
    return 0;
}

size_t tallyho_range_buffer_bytes(const tallyho_range *range, unsigned bucket_bits) {
    int bucket_bytes = range ? bucket_bytes_for(bucket_bits) : FAIL(EINVAL, "the range is NULL");
    if (bucket_bytes < 0)
        return 0;
    tallyho_range settled = with_defaults(*range);
    size_t bytes;
    return measure(&settled, bucket_bytes, &bytes) == 0 ? bytes : 0;
}

static int check_range(const tallyho_range *range, unsigned bucket_bytes) {
    size_t needed;
    int status = measure(range, bucket_bytes, &needed);
    if (status < 0)
        return status;
    size_t given = range->buckets ? range->buffer_bytes : 0;
    if (given < needed)
        return FAIL(EINVAL,
                    RANGE_FORMAT " needs a buffer of %zu bytes and has %zu; "
                                 "size it with tallyho_range_buffer_bytes()",
                    range->start, range->end, needed, given);
    if ((uintptr_t)range->buckets % bucket_bytes != 0)
        return FAIL(EINVAL, RANGE_FORMAT " has a misaligned buffer; align it to %u bytes",
                    range->start, range->end, bucket_bytes);
    return 0;
}

static int check_ranges(const struct th_buckets *histogram) {
    for (size_t i = 0; i < histogram->range_count; i++) {
        const tallyho_range *range = &histogram->ranges[i];
        int status = check_range(range, histogram->bucket_bytes);
        if (status < 0)
            return status;
        if (i > 0 && range->start < range[-1].end)
            return FAIL(EINVAL, RANGE_FORMAT " overlaps " RANGE_FORMAT "; shorten one of them",
                        range[-1].start, range[-1].end, range->start, range->end);
    }
    return 0;
}

static int compare_starts(const void *left, const void *right) {
    const tallyho_range *a = left, *b = right;
    return (a->start > b->start) - (a->start < b->start);
}

int th_buckets_open(struct th_buckets *histogram, const tallyho_sampler_options *options) {
    *histogram = (struct th_buckets){0};
    size_t count = options->range_count;
    int bucket_bytes = bucket_bytes_for(options->bucket_bits);
    if (bucket_bytes < 0)
        return bucket_bytes;
    if (!options->ranges != !count)
        return FAIL(EINVAL, "the options have only one of ranges and range_count; set both");
    if (count > MAX_RANGES)
        return FAIL(EINVAL, "%zu ranges are too many; join them into at most %d", count,
                    MAX_RANGES);
    if (count == 0)
        return 0;

    tallyho_range *ranges = calloc(count, sizeof *ranges);
    if (!ranges)
        return FAIL_MEMORY();
    for (size_t i = 0; i < count; i++)
        ranges[i] = with_defaults(options->ranges[i]);
    qsort(ranges, count, sizeof *ranges, compare_starts);
    histogram->ranges = ranges;
    histogram->range_count = count;
    histogram->bucket_bytes = bucket_bytes;
    return check_ranges(histogram);
}

void th_buckets_close(struct th_buckets *histogram) {
    free(histogram->ranges);
}

/* Not bsearch(), which is not promised to be async-signal-safe. */
static const tallyho_range *find_range(const struct th_buckets *histogram, uintptr_t address) {
    for (size_t low = 0, high = histogram->range_count; low < high;) {
        size_t middle = (low + high) / 2;
        const tallyho_range *range = &histogram->ranges[middle];
        if (address < range->start)
            high = middle;
        else if (address >= range->end)
            low = middle + 1;
        else
            return range;
    }
    return NULL;
}

/* Adds as many of the samples as fit, and gives their number. */
#define FILL(type, buckets, index, samples)                                                        \
    ({                                                                                             \
        __auto_type bucket_ = (type *)(buckets) + (index);                                         \
        type before_ = LOAD(*bucket_), added_;                                                     \
        do                                                                                         \
            added_ = (type)MIN(samples, (type)~before_);                                           \
        while (!__atomic_compare_exchange_n(bucket_, &before_, (type)(before_ + added_), true,     \
                                            __ATOMIC_RELAXED, __ATOMIC_RELAXED));                  \
        added_;                                                                                    \
    })

static uint64_t fill(void *buckets, unsigned bucket_bytes, size_t index, uint64_t samples) {
    if (bucket_bytes == sizeof(uint16_t))
        return FILL(uint16_t, buckets, index, samples);
    if (bucket_bytes == sizeof(uint32_t))
        return FILL(uint32_t, buckets, index, samples);
    return FILL(uint64_t, buckets, index, samples);
}

void th_buckets_add(struct th_buckets *histogram, uintptr_t address, uint64_t samples) {
    const tallyho_range *range = find_range(histogram, address);
    if (!range) {
        ADD(histogram->outside, histogram->range_count ? samples : 0);
        return;
    }
    size_t index = bucket_of(range, address);
    uint64_t added = fill(range->buckets, histogram->bucket_bytes, index, samples);
    ADD(histogram->saturated, samples - added);
}

/* ---- The program's range ----
 * Where the main program's code is. */

static int take_code_segments(struct dl_phdr_info *object, size_t size, void *result) {
    (void)size;
    tallyho_range *range = result;
    for (size_t i = 0; i < object->dlpi_phnum; i++) {
        const ElfW(Phdr) *segment = &object->dlpi_phdr[i];
        if (segment->p_type != PT_LOAD || !(segment->p_flags & PF_X))
            continue;
        uintptr_t start = object->dlpi_addr + segment->p_vaddr;
        range->start = MIN(range->start, start);
        range->end = MAX(range->end, start + segment->p_memsz);
    }
    return 1; /* the first object is the main program */
}

int tallyho_range_of_program(tallyho_range *range) {
    if (!range)
        return FAIL(EINVAL, "the range is NULL");
    range->start = UINTPTR_MAX;
    range->end = 0;
    dl_iterate_phdr(take_code_segments, range);
    return 0;
}
