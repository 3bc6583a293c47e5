/* Merging the results of many ranks, in the working folder. Every rank's file is a copy of one that
 * the library saved, with its own rank in it. */
#include "workloads.h"

#include <string.h>
#include <sys/stat.h>
#include <tallyho.h>

enum { REGIONS = 100, FEW = 1000, MANY = 10000, MOST_MB = 256 };

static size_t make_result(char **text) {
    for (int i = 0; i < 10 * REGIONS; i++) {
        char name[32];
        snprintf(name, sizeof name, "region-%d", i % REGIONS);
        tallyho_region_begin(name);
        tallyho_region_end(name);
    }
    size_t length = 0;
    FILE *stream = open_memstream(text, &length);
    if (!stream || tallyho_regions_write(stream, TALLYHO_FORMAT_JSON) < 0 || fclose(stream) != 0)
        exit(1);
    return length;
}

static void write_ranks(const char *folder, int ranks, const char *result) {
    mkdir(folder, 0777);
    for (int rank = 0; rank < ranks; rank++) {
        char path[64];
        snprintf(path, sizeof path, "%s/run.%d.json", folder, rank);
        FILE *file = fopen(path, "we");
        if (!file ||
            fprintf(file, "{\"job\": {\"rank\": %d, \"size\": %d},%s", rank, ranks, result + 1) <
                0 ||
            fclose(file) != 0) {
            perror(path);
            exit(1);
        }
    }
}

static struct cost merge(const char *folder) {
    return run(native, WORDS("tallyho", "report", "--format", "json", folder));
}

static void show_cost(int ranks, struct cost cost) {
    printf("  %5d ranks  %8.2f s of CPU time  %6.2f ms a rank  %6.1f MB  target %d MB: %s\n", ranks,
           cost.cpu_ms / 1e3, cost.cpu_ms / ranks, cost.resident_mb, MOST_MB,
           cost.resident_mb < MOST_MB ? "met" : "MISSED");
}

int main(void) {
    char *result;
    printf("  Each file has %d regions in %zu KB.\n", REGIONS, make_result(&result) / 1000);
    write_ranks("few", FEW, result);
    write_ranks("many", MANY, result);
    free(result);

    /* The small job runs on both sides of the large one, since the machine's speed may drift. */
    struct cost few = merge("few"), many = merge("many");
    few.cpu_ms = (few.cpu_ms + merge("few").cpu_ms) / 2;
    show_cost(FEW, few);
    show_cost(MANY, many);
    struct comparison per_rank = {many.cpu_ms * 1e6 / MANY, few.cpu_ms * 1e6 / FEW, 0};
    per_rank.ratio = per_rank.ns / per_rank.peer_ns;
    show("one rank of 10,000", per_rank, 1.2);
    return 0;
}
