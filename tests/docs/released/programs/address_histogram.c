/* Finds where the cache misses are, or else where the time goes. Every Nth event adds one to a
 * bucket for the code address, with plain and precise attribution side by side. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <tallyho.h>

enum { N = 1024, ROUNDS = 4, PLAIN = 0, PRECISE = 1 };

static volatile int matrix[N][N];

static __attribute__((noinline)) void by_rows(void) {
    for (int i = 0; i < N; i++)
        for (int j = 0; j < N; j++)
            matrix[i][j]++;
}

static __attribute__((noinline)) void by_columns(void) {
    for (int j = 0; j < N; j++)
        for (int i = 0; i < N; i++)
            matrix[i][j]++;
}

static double time_work_ms(void) {
    uint64_t start_ns = tallyho_clock_ns();
    for (int round = 0; round < ROUNDS; round++) {
        by_rows();
        by_columns();
    }
    return (double)(tallyho_clock_ns() - start_ns) / 1e6;
}

struct profile {
    tallyho_range code; /* with a 32-bit bucket for each byte */
    tallyho_sampler *sampler;
    tallyho_sampler_info info;
};

static int open_profile(struct profile *profile, const char *event,
                        tallyho_attribution attribution) {
    tallyho_range *code = &profile->code;
    tallyho_range_of_program(code);
    code->buffer_bytes = tallyho_range_buffer_bytes(code, 32);
    code->buckets = code->buckets ? code->buckets : calloc(1, code->buffer_bytes);
    tallyho_sampler_options options = {
        .size = sizeof options, .ranges = code, .range_count = 1, .attribution = attribution};
    return tallyho_sampler_open(&profile->sampler, event, &options);
}

static void finish(struct profile *profile) {
    tallyho_sampler_info *info = &profile->info;
    info->size = sizeof *info;
    if (!profile->sampler)
        return;
    tallyho_sampler_stop(profile->sampler);
    tallyho_sampler_describe(profile->sampler, info);
    printf("%s (%s), %s, period %" PRIu64 ": %" PRIu64 " samples, %" PRIu64 " lost\n", info->name,
           info->source, info->attribution, info->period, info->samples, info->lost);
}

/* The addresses that have at least 2% in either profile, named after the nearer function. */
static void print_table(const struct profile profiles[2]) {
    printf("\n%-18s %8s %8s\n", "address", "plain", "precise");
    const tallyho_range *code = &profiles[PLAIN].code;
    for (uintptr_t address = code->start; address < code->end; address++) {
        uint32_t samples[2];
        int is_hot = 0;
        for (int i = 0; i < 2; i++) {
            samples[i] = ((uint32_t *)profiles[i].code.buckets)[address - code->start];
            is_hot |= samples[i] > profiles[i].info.samples / 50;
        }
        if (!is_hot)
            continue;
        uintptr_t rows = address - (uintptr_t)by_rows, columns = address - (uintptr_t)by_columns;
        printf("%10s+0x%-5" PRIxPTR " %8" PRIu32, rows < columns ? "by_rows" : "by_columns",
               rows < columns ? rows : columns, samples[PLAIN]);
        if (profiles[PRECISE].sampler)
            printf(" %8" PRIu32 "\n", samples[PRECISE]);
        else
            printf(" %8s\n", "-");
    }
}

int main(void) {
    by_rows(); /* pages the matrix in */
    double unprofiled_ms = time_work_ms();

    static struct profile profiles[2];
    const char *event = "l1d-misses";
    if (open_profile(&profiles[PLAIN], event, TALLYHO_ATTRIBUTION_PLAIN) < 0) {
        printf("%s\n", tallyho_error());
        event = "cpu-time";
        if (open_profile(&profiles[PLAIN], event, TALLYHO_ATTRIBUTION_PLAIN) < 0) {
            fprintf(stderr, "address_histogram: %s\n", tallyho_error());
            return 1;
        }
    }
    if (open_profile(&profiles[PRECISE], event, TALLYHO_ATTRIBUTION_PRECISE) < 0)
        printf("%s\n", tallyho_error());

    double profiled_ms = time_work_ms();
    finish(&profiles[PLAIN]);
    finish(&profiles[PRECISE]);
    printf("%.1f ms, and %.1f ms unprofiled\n", profiled_ms, unprofiled_ms);
    print_table(profiles);
    if (strcmp(profiles[PLAIN].info.attribution, "exact") == 0)
        printf(
            "\nThe columns agree to a sample, as this source is exact. On a PMU, plain ones land\n"
            "some instructions after the one that missed.\n");
    for (int i = 0; i < 2; i++) {
        tallyho_sampler_close(profiles[i].sampler);
        free(profiles[i].code.buckets);
    }
    return 0;
}
