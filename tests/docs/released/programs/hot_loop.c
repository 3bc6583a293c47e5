/* Reads counters every few thousand iterations of a matrix multiply, into a series, to watch the
 * misses fall and the instructions per cycle recover after the caches were polluted.
 * Other processes, given by id or name, can be paused meanwhile.
 *
 *     hot_loop [--pause PIDS] [RESULT_FILE]
 */
#include <string.h>
#include <tallyho.h>

enum { N = 96, COLUMNS_PER_SAMPLE = 32, SAMPLES = 24, POLLUTED_ROW = 4, POLLUTION_BYTES = 8 << 20 };

static double a[N][N], b[N][N], c[N][N];

static void multiply_row(int i, tallyho_series *series) {
    for (int j = 0; j < N; j++) {
        for (int k = 0; k < N; k++)
            c[i][j] += a[i][k] * b[k][j];
        if ((j + 1) % COLUMNS_PER_SAMPLE == 0 && tallyho_series_length(series) < SAMPLES)
            tallyho_series_sample(series);
    }
}

/* The first samples start from empty caches, and those of one later row from polluted ones. */
static int multiply(tallyho_series *series) {
    int status = 0;
    for (int i = 0; i < N && status == 0; i++) {
        if (i == 0 || i == POLLUTED_ROW) {
            status = i == 0 ? tallyho_caches_flush() : tallyho_caches_pollute(POLLUTION_BYTES);
            tallyho_series_skip(series); /* that is not part of the next sample */
        }
        multiply_row(i, series);
    }
    return status;
}

static int print(const tallyho_series *series, const char *path) {
    printf("c[0][0] = %g\n", c[0][0]);
    int status = tallyho_series_write(series, stdout, TALLYHO_FORMAT_TABLE);
    return status == 0 && path ? tallyho_series_save(series, path) : status;
}

static int measure(tallyho_counters **counters, tallyho_series **series) {
    for (int i = 0; i < N; i++)
        for (int j = 0; j < N; j++)
            a[i][j] = b[i][j] = c[i][j] = i + j;

    /* On a machine that cannot count one of these, the table says why and has the rest. */
    tallyho_counters_options options = {.size = sizeof options, .allow_unavailable = 1};
    int status = tallyho_counters_open(counters, "instructions,cycles,l2-misses,ticks", &options);
    if (status == 0)
        status = tallyho_series_open(series, "multiply", *counters, SAMPLES);
    return status == 0 ? multiply(*series) : status;
}

int main(int argc, char **argv) {
    tallyho_conditions_options wanted = {.size = sizeof wanted};
    if (argc > 1 && strcmp(argv[1], "--pause") == 0) {
        wanted.pause = argc > 2 ? argv[2] : "";
        argc -= 2;
        argv += 2;
    }

    tallyho_conditions *conditions = NULL;
    tallyho_counters *counters = NULL;
    tallyho_series *series = NULL;
    int status = tallyho_conditions_enter(&conditions, &wanted);
    if (status == 0)
        status = measure(&counters, &series);
    tallyho_conditions_leave(conditions); /* they would also resume if we crashed */
    if (status == 0)
        status = print(series, argc > 1 ? argv[1] : NULL);
    if (status < 0)
        fprintf(stderr, "hot_loop: %s\n", tallyho_error());
    tallyho_series_close(series);
    tallyho_counters_close(counters);
    return status < 0;
}
