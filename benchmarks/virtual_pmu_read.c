/* The cost of reading an event of `tallyho pmu`, beside the kernel's cost for a software event. The
 * peer is timed by a first, native run, which hands its figure on as the argument of the second. */
#include "timing.h"

#include <linux/perf_event.h>
#include <stdbool.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { READS = 2000, MOST_REGISTER_NS = 100 };

static int event;
static int register_number;

static int open_event(uint32_t type, uint64_t config, uint64_t format) {
    struct perf_event_attr attributes = {.type = type,
                                         .size = sizeof attributes,
                                         .config = config,
                                         .read_format = format,
                                         .exclude_kernel = 1};
    return event = (int)syscall(SYS_perf_event_open, &attributes, 0, -1, -1, 0);
}

static void read_event(long count) {
    uint64_t words[3];
    for (long i = 0; i < count; i++)
        if (read(event, words, sizeof words) <= 0)
            exit(1);
}

static void read_register(long count) {
#ifdef __x86_64__
    for (long i = 0; i < count; i++)
        __asm__ volatile("rdpmc" : : "c"(register_number) : "rax", "rdx");
#else
    (void)count;
#endif
}

static double typical_ns(work *run) {
    double ns[ROUNDS];
    for (int i = 0; i < ROUNDS; i++)
        ns[i] = time_one(run, READS);
    return median(ns);
}

static void show_event(const char *name, uint64_t config, double peer_ns) {
    const uint64_t formats[] = {0, PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING};
    char label[64];
    for (int i = 0; i < 2; i++) {
        close(event);
        open_event(PERF_TYPE_HARDWARE, config, formats[i]);
        double ns = typical_ns(read_event);
        snprintf(label, sizeof label, "read() of %s%s", name, i ? ", with its times" : "");
        show(label, (struct comparison){ns, peer_ns, ns / peer_ns}, 2);
    }
    struct perf_event_mmap_page *page = mmap(NULL, 4096, PROT_READ, MAP_SHARED, event, 0);
    register_number = (int)page->index - 1;
    double ns = typical_ns(read_register);
    printf("  rdpmc of %-35s %12.1f ns  target %d: %s\n", name, ns, MOST_REGISTER_NS,
           ns <= MOST_REGISTER_NS ? "met" : "MISSED");
    munmap(page, 4096);
}

int main(int argc, char **argv) {
    if (argc == 1) {
        bool is_open = open_event(PERF_TYPE_SOFTWARE, PERF_COUNT_SW_TASK_CLOCK, 0) >= 0;
        printf("%f\n", is_open ? typical_ns(read_event) : __builtin_nan(""));
        return 0;
    }
    event = -1;
    show_event("instructions", PERF_COUNT_HW_INSTRUCTIONS, strtod(argv[1], NULL));
    show_event("cycles", PERF_COUNT_HW_CPU_CYCLES, strtod(argv[1], NULL));
    return 0;
}
