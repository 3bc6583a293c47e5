/* What CI runs, under `tallyho stat --translate always`: short runs of large programs, and whole
 * jobs. Each is timed with no kept translations, and again with those that it has left. The
 * arguments are tallyho's sources, the folder of the Java classes, and a folder of Go code. */
#include "workloads.h"

/* `benchmarks/run` makes this folder XDG_CACHE_HOME. */
static void forget_translations(void) {
    run(native, WORDS("rm", "-rf", "cache"));
}

/* Without a target, the ratio stands alone. */
static void show_ratio(const char *name, const char *when, double native_ms, double our_ms,
                       double target) {
    printf("  %-32s %-6s %7.1f ms %8.2f", name, when, native_ms, our_ms / native_ms);
    if (target > 0)
        judge(our_ms / native_ms, target);
    else
        printf("\n");
}

static void show_job(const char *name, const char *const *command, bool is_short) {
    struct cost peer = no_cost, first = no_cost, again = no_cost;
    for (int i = 0; i < (is_short ? 10 : 3); i++) {
        forget_translations();
        peer = least(peer, run(native, command));
        first = least(first, run(translated, command));
        again = least(again, run(translated, command));
    }
    show_ratio(name, "first", peer.cpu_ms, first.cpu_ms, is_short ? 3.5 : 0);
    show_ratio("", "again", peer.cpu_ms, again.cpu_ms, is_short ? 2 : 0);
}

static void link_or_exit(const char *target, const char *name) {
    if (symlink(target, name) != 0) {
        perror(name);
        exit(1);
    }
}

int main(int argc, char **argv) {
    if (argc != 4)
        return 2;
    set_up_workloads();
    link_or_exit(argv[1], "tallyho");
    printf("  %-39s %10s %8s\n", "CPU time", "native", "tallyho");
    show_job("python3 -m this", WORDS("/usr/bin/python3", "-m", "this"), true);
    show_job("cc -O2 -c, 8 lines",
             WORDS("cc", "-O2", "-Itallyho/include", "-c", "tallyho/src/base/version.c"), true);
    show_job("Java's hello-world", WORDS("java", "-cp", argv[2], "Hello"), true);
    show_job("make -j2, 10 files of C",
             WORDS("make", "-j2", "-B", "VPATH=tallyho/src/base",
                   "CFLAGS=-O2 -D_GNU_SOURCE -Itallyho/include -Itallyho/src -Itallyho/translator",
                   "arena.o", "error.o", "files.o", "library.o", "output.o", "process.o", "rank.o",
                   "rows.o", "shortage.o", "text.o"),
             false);
    show_job("four of Python's own test files",
             WORDS("/usr/bin/python3", "-m", "test", "test_csv", "test_difflib", "test_fractions",
                   "test_textwrap"),
             false);
    show_job("gofmt -l, Go's net/http", WORDS("gofmt", "-l", argv[3]), false);
    show_job("zstd -9 -T2, 18 MB", WORDS("zstd", "-9", "-T2", "-c", "large.txt"), false);
    return 0;
}
