#include "bench/batch.h"

#include "base/error.h"
#include "base/rows.h"
#include "bench/stamp.h"
#include "count/sources/meter.h"

#include <stdlib.h>

#define BATCH_NS NS_PER_MS

enum { EMPTY_BATCHES = 5 };

/* In assembly, so that each call adds the same four instructions in any build, and a batch of no
 * calls runs the very instructions that are around any other. */
void th_call_many(tallyho_bench_function *call, void *data, uint64_t calls);
// clang-format off
__asm__(".pushsection .text\n"
        ".globl th_call_many; .hidden th_call_many; .type th_call_many, %function\n"
        ".balign 64\n"
        "th_call_many: .cfi_startproc\n"
#ifdef __x86_64__
        "   push %rbx; .cfi_def_cfa_offset 16; .cfi_offset %rbx, -16\n"
        "   push %r12; .cfi_def_cfa_offset 24; .cfi_offset %r12, -24\n"
        "   push %r13; .cfi_def_cfa_offset 32; .cfi_offset %r13, -32\n"
        "   mov %rdi, %rbx; mov %rsi, %r12; mov %rdx, %r13\n"
        "   jmp 2f\n"
        "1: mov %r12, %rdi\n"
        "   call *%rbx\n"
        "2: sub $1, %r13\n"
        "   jnc 1b\n"
        "   pop %r13; .cfi_def_cfa_offset 24\n"
        "   pop %r12; .cfi_def_cfa_offset 16\n"
        "   pop %rbx; .cfi_def_cfa_offset 8\n"
#else
        "   stp x30, x19, [sp, #-32]!; .cfi_def_cfa_offset 32\n"
        "   .cfi_offset x30, -32; .cfi_offset x19, -24\n"
        "   stp x20, x21, [sp, #16]; .cfi_offset x20, -16; .cfi_offset x21, -8\n"
        "   mov x19, x0; mov x20, x1; mov x21, x2\n"
        "   b 2f\n"
        "1: mov x0, x20\n"
        "   blr x19\n"
        "2: subs x21, x21, #1\n"
        "   b.hs 1b\n"
        "   ldp x20, x21, [sp, #16]\n"
        "   ldp x30, x19, [sp], #32; .cfi_def_cfa_offset 0\n"
        "   .cfi_restore x30; .cfi_restore x19; .cfi_restore x20; .cfi_restore x21\n"
#endif
        "   ret; .cfi_endproc\n"
        ".size th_call_many, . - th_call_many\n"
        ".popsection");
// clang-format on

static void set_up(const struct th_function *function) {
    if (function->setup)
        function->setup(function->data);
}

ALWAYS_INLINE int call(const struct th_function *function, uint64_t calls) {
    if (function->loop)
        return function->loop(function->data, calls);
    th_call_many(function->call, function->data, calls);
    return 0;
}

/* Twice, since a first call may do more than the rest, and any may be preempted. */
int th_batch_calibrate(struct th_function *function) {
    int status = 0;
    function->calls = 1;
    for (int long_ones = 0; long_ones < 2 && status == 0;) {
        uint64_t start_ns = th_system_ns(CLOCK_MONOTONIC);
        status = call(function, function->calls);
        long_ones = th_system_ns(CLOCK_MONOTONIC) - start_ns >= BATCH_NS ? long_ones + 1 : 0;
        function->calls *= long_ones ? 1 : 2;
    }
    return status;
}

struct batch {
    const struct th_function *function;
    const struct th_pass *pass;
    struct th_meter meter;
    uint64_t *words; /* two readings */
    uint64_t wall_ns;
};

static struct th_stamp stamp_if_timed(const struct batch *batch) {
    return batch->pass->kind == PASS_TIMED ? th_stamp_now() : (struct th_stamp){0};
}

static __attribute__((noinline)) int measure(struct batch *batch, uint64_t calls,
                                             struct th_count *counts) {
    const struct th_layout *layout = batch->meter.layout;
    uint64_t *first = batch->words, *last = first + layout->word_count;
    __asm__ volatile("" : "+r"(calls)); /* no copy of this function may be made for 0 */
    int status = th_meter_read(&batch->meter, first);
    struct th_stamp start = stamp_if_timed(batch);
    int call_status = call(batch->function, calls);
    struct th_stamp end = stamp_if_timed(batch);
    status = th_meter_read(&batch->meter, last) ?: status ?: call_status;
    th_stamp_put(start, &batch->pass->events, layout, first);
    th_stamp_put(end, &batch->pass->events, layout, last);
    th_words_subtract(layout, last, last, first);
    th_layout_counts(layout, last, counts);
    batch->wall_ns = end.ns - start.ns;
    return status;
}

static int ascending(const void *a, const void *b) {
    return th_compare(*(const uint64_t *)a, *(const uint64_t *)b);
}

/* The empty batches come just before, so they also bring our own code back into cold caches. */
static int measure_net(struct batch *batch, struct th_count *counts) {
    size_t total = batch->pass->events.count;
    uint64_t empty[MAX_EVENTS][EMPTY_BATCHES];
    int status = 0;
    for (size_t turn = 0; turn < EMPTY_BATCHES && status == 0; turn++) {
        status = measure(batch, 0, counts);
        for (size_t i = 0; i < total; i++)
            empty[i][turn] = counts[i].value;
    }
    status = status ?: measure(batch, batch->function->calls, counts);
    for (size_t i = 0; i < total && status == 0; i++) {
        qsort(empty[i], EMPTY_BATCHES, sizeof **empty, ascending);
        if (!counts[i].is_level)
            counts[i].value -= MIN(counts[i].value, empty[i][EMPTY_BATCHES / 2]);
    }
    th_counts_withhold(counts, status == 0 ? total : 0);
    return status;
}

static struct th_run_noise noise_so_far(void) {
    struct rusage usage = {0};
    getrusage(RUSAGE_THREAD, &usage);
    return (struct th_run_noise){0, (uint64_t)usage.ru_nivcsw, th_noise_migrations(0)};
}

static struct th_run_noise noise_since(struct th_run_noise before, uint64_t wall_ns) {
    struct th_run_noise now = noise_so_far();
    bool is_known = MAX(now.migrations, before.migrations) != TALLYHO_UNAVAILABLE;
    return (struct th_run_noise){wall_ns, now.preemptions - before.preemptions,
                                 is_known ? now.migrations - before.migrations
                                          : TALLYHO_UNAVAILABLE};
}

/* Other figures are still good when the function has done what cannot be translated. */
static void give_up(const struct th_pass *pass, struct th_count *counts) {
    for (size_t i = 0; i < pass->events.count; i++)
        counts[i] = (struct th_count){pass->events.each[i].name, tallyho_error(),
                                      ORIGIN_UNAVAILABLE, .unit = pass->events.each[i].unit};
}

static int run_metered(struct batch *batch, tallyho_conditions *conditions,
                       struct th_run_outcome *run) {
    const struct th_function *function = batch->function;
    bool is_translated = batch->pass->kind == PASS_TRANSLATED;
    if (is_translated) { /* the models start empty, where the real caches have had a warm-up */
        set_up(function);
        call(function, function->calls);
    }
    set_up(function);
    int status = conditions ? tallyho_conditions_prepare(conditions) : 0;
    if (status < 0)
        return status;
    struct th_count counts[MAX_EVENTS];
    struct th_run_noise before = is_translated ? (struct th_run_noise){0} : noise_so_far();
    status = measure_net(batch, counts);
    if (status < 0 && !(is_translated && status == -ENODATA))
        return status;
    if (status < 0)
        give_up(batch->pass, counts);
    if (!is_translated)
        run->noise = noise_since(before, batch->wall_ns);
    run->figures.counts = th_figures_of(run->arena, counts, batch->pass->events.count);
    run->figures.calls = th_whole(function->calls);
    return 0;
}

/* A meter lasts for one run, since it holds the PMU, or keeps the thread translated. */
int th_batch_run(const struct th_function *function, const struct th_pass *pass,
                 tallyho_conditions *conditions, struct th_result *result,
                 struct th_run_outcome *run) {
    struct batch batch = {.function = function, .pass = pass};
    int status = th_meter_open(&batch.meter, &pass->events,
                               &(struct th_target){.kind = TARGET_THREAD}, &pass->options);
    if (status < 0)
        return status;
    th_result_set_model(result, &batch.meter.layout->geometry);
    batch.words = calloc(2 * batch.meter.layout->word_count + 1, sizeof *batch.words);
    status = batch.words ? run_metered(&batch, conditions, run) : FAIL_MEMORY();
    free(batch.words);
    th_meter_close(&batch.meter);
    return status;
}
