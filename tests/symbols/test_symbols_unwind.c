/* Stacks that signals interrupt, against backtrace(3). */
#include "support/shell.h"
#include "support/symbols.h"
#include "support/testing.h"
#include "symbols/unwind.h"

#include <alloca.h>
#include <dlfcn.h>
#include <execinfo.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#define APART __attribute__((noinline))
#define NO_TAIL_CALL() __asm__ volatile("")

enum { MOST_SAMPLES = 600, MOST_FRAMES = 64, STACK_WORDS = 4096 };

static struct sample {
    struct th_stack_copy copy;
    uint64_t stack[STACK_WORDS];
    void *trace[MOST_FRAMES];
    int depth;
} samples[MOST_SAMPLES];

static volatile int sample_count;
static volatile bool wants_trace;
static uint64_t stack_top;

static uint64_t copy_registers(const mcontext_t *context, struct th_stack_copy *copy) {
#if defined(__x86_64__)
    static const int order[] = {REG_RAX, REG_RDX, REG_RCX, REG_RBX, REG_RSI, REG_RDI,
                                REG_RBP, REG_RSP, REG_R8,  REG_R9,  REG_R10, REG_R11,
                                REG_R12, REG_R13, REG_R14, REG_R15};
    for (size_t i = 0; i < LENGTH(order); i++)
        copy->registers[i] = context->gregs[order[i]];
    copy->pc = context->gregs[REG_RIP];
    return context->gregs[REG_RSP];
#else
    memcpy(copy->registers, context->regs, sizeof context->regs);
    copy->pc = context->pc;
    return copy->registers[31] = context->sp;
#endif
}

__attribute__((no_sanitize_address)) static void take_sample(int signal, siginfo_t *info,
                                                             void *context) {
    (void)signal, (void)info;
    if (sample_count == MOST_SAMPLES)
        return;
    struct sample *sample = &samples[sample_count++];
    uint64_t bottom = copy_registers(&((ucontext_t *)context)->uc_mcontext, &sample->copy);
    sample->copy.bytes = sample->stack;
    sample->copy.length = MIN(sizeof sample->stack, stack_top - bottom);
    for (size_t i = 0; i < sample->copy.length / 8; i++)
        sample->stack[i] = ((volatile uint64_t *)bottom)[i];

    sample->depth = wants_trace ? backtrace(sample->trace, MOST_FRAMES) : 0;
}

static void start_sampling(bool with_traces) {
#if defined(__SANITIZE_THREAD__)
    skip_because("ThreadSanitizer delays signals");
#endif
    pthread_attr_t attributes;
    void *stack;
    size_t size;
    pthread_getattr_np(pthread_self(), &attributes);
    pthread_attr_getstack(&attributes, &stack, &size);
    pthread_attr_destroy(&attributes);
    stack_top = (uintptr_t)stack + size;
    backtrace(&stack, 1); /* loads its library, which a handler may not */
    sample_count = 0;
    wants_trace = with_traces;
    struct sigaction action = {.sa_sigaction = take_sample, .sa_flags = SA_SIGINFO | SA_RESTART};
    sigaction(SIGPROF, &action, NULL);
    sigaction(SIGTRAP, &action, NULL);
}

static int compare(const void *a, const void *b) {
    return strcmp(a, b);
}

/* backtrace() goes astray in such a frame's epilogue if the caller keeps a frame pointer. */
#ifdef TALLYHO_SANITIZED
#define OVERALIGNED
#else
#define OVERALIGNED _Alignas(64)
#endif

#if defined(__aarch64__)
#define SIGNS_ITS_RETURN __attribute__((target("branch-protection=pac-ret")))
#else
#define SIGNS_ITS_RETURN
#endif

/* Its frame is aligned and of varying size, which takes expressions to describe. */
APART SIGNS_ITS_RETURN static void sort_words(size_t count) {
    OVERALIGNED struct timespec now;
    char(*words)[2] = alloca(count * sizeof *words);
    clock_gettime(CLOCK_MONOTONIC, &now);
    for (size_t i = 0; i < count; i++)
        memcpy(words[i], i % 2 ? "a" : "b", 2);
    qsort(words, count, sizeof *words, compare);
    NO_TAIL_CALL();
}

static volatile size_t word_count = 3;

static void sort_until_done(int signal) {
    (void)signal;
    while (sample_count < MOST_SAMPLES / 2)
        sort_words(word_count);
}

/* backtrace() starts in the handler, and gives return addresses. It stops at a stub that
 * has no tables, so it may be the shorter. */
static void check_against_trace(const struct sample *sample) {
    struct th_place frames[MOST_FRAMES];
    bool is_cut;
    size_t count = th_unwind(space, &sample->copy, frames, MOST_FRAMES, &is_cut), first = 0;
    while (first < MOST_FRAMES && (uintptr_t)sample->trace[first] != sample->copy.pc)
        first++;
    struct th_place last = frames[count - 1];
    if (is_cut)
        fail_msg("cut after %zu frames, at %#lx in %s", count, last.address,
                 th_module_path(modules, last.module));
    assert_string_equal(name_at(last.module, last.address), "_start");
    assert_true(first < (size_t)sample->depth && sample->depth - first <= count);
    size_t exact = 0;
    for (size_t i = 0; first + i < (size_t)sample->depth; i++) {
        struct th_place expected = th_space_place(space, (uintptr_t)sample->trace[first + i]);
        assert_int_equal(frames[i].module, expected.module);
        assert_in_range(expected.address - frames[i].address, 0, i > 0);
        exact += expected.address == frames[i].address;
    }
    /* A signal adds two frames that made no call. */
    assert_true(exact == 1 || exact == 3);
}

static void check_samples(void) {
    map_self();
    assert_true(sample_count > 100);
    for (int i = 0; i < sample_count; i++)
        check_against_trace(&samples[i]);
}

static void unwinds_through_libraries_and_a_signal_handler(void **state) {
    (void)state;
    start_sampling(true);
    timer_t timer;
    struct sigevent event = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGPROF};
    assert_int_equal(timer_create(CLOCK_MONOTONIC, &event, &timer), 0);
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = sort_until_done}, NULL);
    sort_words(word_count);
    timer_settime(timer, 0, &(struct itimerspec){{0, 1000000}, {0, 1000000}}, NULL);
    raise(SIGUSR1);
    timer_delete(timer);
    check_samples();
}

#if defined(__x86_64__) && !defined(TALLYHO_SANITIZED)
#define CAN_STEP
static void toggle_stepping(int signal, siginfo_t *info, void *context) {
    (void)signal, (void)info;
    ((ucontext_t *)context)->uc_mcontext.gregs[REG_EFL] ^= 0x100;
}
#endif

/* With the trap flag, so through prologues, epilogues, stubs and the vDSO. */
static void unwinds_from_every_instruction(void **state) {
    (void)state;
#ifdef CAN_STEP
    start_sampling(true);
    sort_words(word_count);
    sigaction(SIGUSR2, &(struct sigaction){.sa_sigaction = toggle_stepping, .sa_flags = SA_SIGINFO},
              NULL);
    raise(SIGUSR2);
    sort_words(word_count);
    raise(SIGUSR2);
    check_samples();
#else
    skip_because("this steps by the trap flag of x86-64, without sanitizers");
#endif
}

APART static void sample_here(void) {
    raise(SIGPROF);
    NO_TAIL_CALL();
}

/* The first sample's functions, from sample_here() outwards. */
static const char *callers(bool *is_cut) {
    static char text[4096];
    struct th_place frames[MOST_FRAMES];
    map_self();
    size_t count = th_unwind(space, &samples[0].copy, frames, MOST_FRAMES, is_cut), used = 0;
    for (size_t i = 0; i < count; i++) {
        const char *name = name_at(frames[i].module, frames[i].address);
        used += snprintf(text + used, sizeof text - used, "%s;",
                         *name ? name : th_module_path(modules, frames[i].module));
    }
    assert_contains(text, "sample_here;");
    return strstr(text, "sample_here;");
}

static void a_short_copy_gives_the_start_of_the_stack(void **state) {
    (void)state;
    start_sampling(false);
    sample_here();
    map_self();
    struct th_place whole[MOST_FRAMES], part[MOST_FRAMES];
    struct th_stack_copy copy = samples[0].copy;
    bool is_cut;
    size_t depth = th_unwind(space, &copy, whole, MOST_FRAMES, &is_cut);
    for (size_t room = 0; room <= depth; room++) {
        assert_int_equal(th_unwind(space, &copy, part, room, &is_cut), room);
        assert_int_equal(is_cut, room < depth);
    }
    for (copy.length = 0; copy.length < samples[0].copy.length; copy.length += 4) {
        size_t count = th_unwind(space, &copy, part, MOST_FRAMES, &is_cut);
        assert_in_range(count, 1, depth);
        assert_int_equal(is_cut, count < depth);
        for (size_t i = 0; i < count; i++)
            assert_int_equal(part[i].address, whole[i].address);
    }
}

typedef void relay(void (*)(void));

APART static void call_through(relay *function) {
    volatile char *room = alloca(word_count); /* so it has a frame pointer */
    *room = 0;
    function(sample_here);
    NO_TAIL_CALL();
}

static const char *callers_through_code(const void *code, size_t size, bool *is_cut) {
    start_sampling(false);
    char *page =
        mmap(NULL, size, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    assert_true(page != MAP_FAILED);
    memcpy(page, code, size);
    __builtin___clear_cache(page, page + size);
    call_through((relay *)page);
    const char *text = callers(is_cut);
    munmap(page, size);
    return text;
}

static void follows_the_frame_pointer_through_generated_code(void **state) {
    (void)state;
#if defined(__x86_64__)
    /* push %rbp; mov %rsp, %rbp; call *%rdi; pop %rbp; ret */
    static const uint8_t code[] = {0x55, 0x48, 0x89, 0xe5, 0xff, 0xd7, 0x5d, 0xc3};
#else
    /* stp x29, x30, [sp, #-48]!; mov x29, sp; blr x0; ldp x29, x30, [sp], #48; ret */
    static const uint32_t code[] = {0xa9bd7bfd, 0x910003fd, 0xd63f0000, 0xa8c37bfd, 0xd65f03c0};
#endif
    bool is_cut;
    const char *text = callers_through_code(code, sizeof code, &is_cut);
    assert_contains(text, "sample_here;[anon];call_through;callers_through_code");
    assert_false(is_cut);
}

/* The frame pointer is still that of call_through(), so following it would leave that out. */
static void stops_at_generated_code_without_one(void **state) {
    (void)state;
#if defined(__x86_64__)
    /* push %rax; call *%rdi; pop %rax; ret */
    static const uint8_t code[] = {0x50, 0xff, 0xd7, 0x58, 0xc3};
#else
    /* str x30, [sp, #-16]!; blr x0; ldr x30, [sp], #16; ret */
    static const uint32_t code[] = {0xf81f0ffe, 0xd63f0000, 0xf84107fe, 0xd65f03c0};
#endif
    bool is_cut;
    assert_string_equal(callers_through_code(code, sizeof code, &is_cut), "sample_here;[anon];");
    assert_true(is_cut);
}

static void falls_back_on_debug_frame(void **state) {
    (void)state;
    need_compiler();
    start_sampling(false);
    write_text("relay.c", "int relay(void (*f)(void)) { f(); return 1; }\n");
    shell_expecting(0, "gcc -O2 -g -fomit-frame-pointer -fno-asynchronous-unwind-tables "
                       "-fno-unwind-tables -shared -fPIC relay.c -o whole.so && "
                       "objcopy --only-keep-debug whole.so relay.debug && "
                       "objcopy --strip-all --add-gnu-debuglink=relay.debug whole.so relay.so");
    void *library = dlopen("./relay.so", RTLD_NOW);
    assert_non_null(library);
    call_through((relay *)dlsym(library, "relay"));
    bool is_cut;
    const char *text = callers(&is_cut);
    assert_contains(text, "sample_here;relay;call_through;falls_back_on_debug_frame;");
    assert_false(is_cut);
    dlclose(library);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        symbols_test(unwinds_through_libraries_and_a_signal_handler),
        symbols_test(unwinds_from_every_instruction),
        symbols_test(a_short_copy_gives_the_start_of_the_stack),
        symbols_test(follows_the_frame_pointer_through_generated_code),
        symbols_test(stops_at_generated_code_without_one),
        symbols_test(falls_back_on_debug_frame),
    };
    return cmocka_run_group_tests(tests, enter_scratch, leave_scratch);
}
