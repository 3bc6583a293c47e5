/* Reads instructions and cycles every few thousand iterations of a matrix multiply, into a series,
 * to watch the instructions per cycle recover after the caches were polluted.
 *
 *     hot_loop [RESULT_FILE]
 */
#include <stdlib.h>
#include <tallyho.h>

enum { N = 96, COLUMNS_PER_SAMPLE = 32, SAMPLES = 24, POLLUTION_BYTES = 64 << 20, LINE_BYTES = 64 };

static double a[N][N], b[N][N], c[N][N];

/* Pushes the matrices out of the caches. */
static void pollute(volatile char *memory) {
    for (size_t i = 0; i < POLLUTION_BYTES; i += LINE_BYTES)
        memory[i]++;
}

static void multiply(tallyho_series *series) {
    for (int i = 0; i < N; i++) {
        for (int j = 0; j < N; j++) {
            for (int k = 0; k < N; k++)
                c[i][j] += a[i][k] * b[k][j];
            if ((j + 1) % COLUMNS_PER_SAMPLE == 0 && tallyho_series_length(series) < SAMPLES)
                tallyho_series_sample(series);
        }
    }
}

static int measure(tallyho_series *series, const char *path) {
    char *memory = calloc(1, POLLUTION_BYTES);
    if (memory)
        pollute(memory);
    tallyho_series_skip(series); /* the pollution is not part of the first sample */
    multiply(series);
    free(memory);

    printf("c[0][0] = %g\n", c[0][0]);
    int status = tallyho_series_write(series, stdout, TALLYHO_FORMAT_TABLE);
    return status == 0 && path ? tallyho_series_save(series, path) : status;
}

int main(int argc, char **argv) {
    for (int i = 0; i < N; i++)
        for (int j = 0; j < N; j++)
            a[i][j] = b[i][j] = c[i][j] = i + j;

    /* On a machine that cannot count instructions, the table says why and has the rest. */
    tallyho_counters_options options = {.size = sizeof options, .allow_unavailable = 1};
    tallyho_counters *counters = NULL;
    tallyho_series *series = NULL;
    int status = tallyho_counters_open(&counters, "instructions,cycles,ticks", &options);
    if (status == 0)
        status = tallyho_series_open(&series, "multiply", counters, SAMPLES);
    if (status == 0)
        status = measure(series, argc > 1 ? argv[1] : NULL);
    if (status < 0)
        fprintf(stderr, "hot_loop: %s\n", tallyho_error());
    tallyho_series_close(series);
    tallyho_counters_close(counters);
    return status < 0;
}
