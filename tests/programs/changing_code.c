/* Makes code hot, changes it in some way, and checks that the new code runs. See tally.h: the size
 * is the runs that make code hot. The scene may also be "all", or "steady" for those that take the
 * same instructions on every run. Each is played in every kind of memory. */
#ifdef __x86_64__
#include "tally.h"

#include <setjmp.h>
#include <sys/uio.h>

enum { FEW = 3 };

static enum { WRITABLE, TOGGLED, DUAL, STACK, KINDS } kind;
static uint8_t *code, *writable; /* one page, which may have two addresses */

static void begin_change(void) {
    CHECK(kind != TOGGLED || mprotect(code, PAGE, PROT_READ | PROT_WRITE) == 0);
}

static void end_change(void) {
    CHECK(kind != TOGGLED || mprotect(code, PAGE, PROT_READ | PROT_EXEC) == 0);
}

/* For changes to code that is running. */
static void allow_changes(void) {
    CHECK(kind != TOGGLED || mprotect(code, PAGE, RWX) == 0);
}

static void store(uint32_t version) {
    begin_change();
    write_adder(writable, version);
    end_change();
}

static void heat(void) {
    store(NARROW);
    run_expecting(code, size, NARROW);
}

static void change_with(void (*change)(uint32_t version)) {
    heat();
    change(WIDE);
    run_expecting(code, size, WIDE);
    change(NOPS);
    run_expecting(code, FEW, NOPS);
}

static void by_store(void) {
    change_with(store);
}

static void read_in(uint32_t version) {
    int ends[2];
    struct iovec parts[] = {{writable, 1}, {writable + 1, 3}};
    CHECK(pipe(ends) == 0 && write(ends[1], &version, 4) == 4);
    begin_change();
    CHECK((version == WIDE ? read(ends[0], writable, 4) : readv(ends[0], parts, 2)) == 4);
    end_change();
    close(ends[0]);
    close(ends[1]);
}

static void by_read(void) {
    change_with(read_in);
}

static void *store_with_signals_blocked(void *version) {
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, NULL);
    store(*(uint32_t *)version);
    return NULL;
}

static void store_from_thread(uint32_t version) {
    pthread_join(start_thread(store_with_signals_blocked, &version), NULL);
}

static void by_thread(void) {
    change_with(store_from_thread);
}

static void on_request(int number) {
    store(number == SIGUSR1 ? WIDE : NOPS);
}

static void store_from_handler(uint32_t version) {
    int number = version == WIDE ? SIGUSR1 : SIGUSR2;
    struct sigaction action = {.sa_handler = on_request};
    sigfillset(&action.sa_mask);
    sigaction(number, &action, NULL);
    raise(number);
}

static void by_handler(void) {
    change_with(store_from_handler);
}

static void widen(void) {
    store(WIDE);
    run_expecting(code, size, WIDE);
}

/* Only shared memory shows the parent its child's change. */
static void by_child(void) {
    heat();
    pid_t child = fork();
    if (child == 0)
        _exit(counted((void *)widen) != NULL);
    await_success(child);
    run_expecting(code, FEW, kind == DUAL ? WIDE : NARROW);
}

/* Code to copy. Its arguments are two `lanes` and then whole numbers or pointers. */
#define TEMPLATE(name, text)                                                                       \
    extern const uint8_t name[], name##_site[], name##_end[];                                      \
    __asm__(".pushsection .rodata\n.intel_syntax noprefix\n" #name ":\n" text "\n" #name           \
            "_end:\n.att_syntax\n.popsection")

/* Returns where its site can be written. */
#define INSTALL(name) (install(name, (size_t)(name##_end - (name))) + (name##_site - (name)))

static uint8_t *install(const uint8_t *bytes, size_t count) {
    allow_changes();
    return memcpy(writable, bytes, count);
}

TEMPLATE(next, "mov [rdi], esi; next_site: addsd xmm0, xmm1; ret");

static void into_next_instruction(void) {
    uint8_t *site = INSTALL(next);
    lanes (*run)(lanes, lanes, void *, uint32_t) = (void *)code, sum = {0, 0};
    uint32_t elsewhere;
    for (long i = 0; i < size; i++)
        sum = run(sum, ONES, &elsewhere, WIDE);
    for (long i = 0; i < FEW; i++)
        sum = run(run(sum, ONES, site, WIDE), ONES, site, NOPS);
    tally_expecting(sum, size + FEW, FEW);
}

/* Each stores esi at rdi, in a way that one check of a whole path has to allow for. */
TEMPLATE(indexed, "xor eax, eax; jmp 1f; int3; 1: cmp eax, 1; je 2f; mov [rdi + 4 * rdx - 8], esi;"
                  "indexed_site: addsd xmm0, xmm1; 2: ret");
TEMPLATE(derived, "lea rax, [rdi + 0x1000000]; mov rcx, rax; mov [rcx - 0x1000000], esi;"
                  "derived_site: addsd xmm0, xmm1; ret");
TEMPLATE(copied, "mov rax, rdi; mov [rsp - 8], esi; mov [rax], esi;"
                 "copied_site: addsd xmm0, xmm1; ret");
TEMPLATE(pushed, "mov rax, rsp; mov ecx, 0x90909090; shl rcx, 32; mov esi, esi; or rsi, rcx;"
                 "lea rsp, [rdi + 8]; mov [rax - 8], esi; push rsi; mov rsp, rax;"
                 "pushed_site: addsd xmm0, xmm1; nop; nop; nop; nop; ret");

static void change_ahead(uint8_t *site) {
    lanes (*run)(lanes, lanes, void *, uint32_t, long) = (void *)code, sum = {0, 0};
    static uint64_t elsewhere;
    for (long i = 0; i < size / 4; i++)
        sum = run(sum, ONES, &elsewhere, WIDE, 2);
    for (long i = 0; i < 4 * FEW; i++)
        sum = run(run(sum, ONES, site, WIDE, 2), ONES, site, NOPS, 2);
    tally_expecting(sum, size / 4 + 4L * FEW, 4L * FEW);
    CHECK(mprotect(code, PAGE, PROT_READ) == 0 && mprotect(code, PAGE, RWX) == 0);
}

static void further_along_a_path(void) {
    change_ahead(INSTALL(indexed));
    change_ahead(INSTALL(derived));
    change_ahead(INSTALL(copied));
    change_ahead(INSTALL(pushed));
}

/* The site's first version overwrites the flags, and its second reads them. */
TEMPLATE(flags, "cmp edi, 1; jmp 1f; flags_site: add eax, eax; nop; ret; 1: jmp flags_site");

static void into_reading_flags(void) {
    uint8_t *site = INSTALL(flags);
    bool (*run)(int) = (void *)code;
    for (long i = 0; i < size / 4; i++)
        run(1);
    for (int version = 0; version < 4; version++) {
        memcpy(site, "\x01\xc0\x90", 3);
        run(1);
        memcpy(site, version % 2 ? "\x0f\x90\xc0" : "\x0f\x94\xc0", 3); /* seto, sete */
        CHECK(run(version % 2 ? INT32_MIN : 1));
    }
}

/* A loop that is long enough for its check to borrow these registers. It returns k7 + zmm31. */
TEMPLATE(vectors,
         "kmovq k7, rsi; vpbroadcastq zmm31, rsi; 1: .fill 20, 4, 0x00401f0f; dec rdi; jnz 1b;"
         "kmovq rax, k7; vextracti32x4 xmm0, zmm31, 3; vpextrq rcx, xmm0, 1; add rax, rcx;"
         "vectors_site: ret");

static void on_alarm(int number) {
    (void)number;
}

static void amid_signals(void) {
    const uint64_t pattern = 0x1234567890abcdef;
    if (!__builtin_cpu_supports("avx512bw"))
        return;
    (void)INSTALL(vectors);
    signal(SIGALRM, on_alarm);
    ualarm(100, 100);
    CHECK(((uint64_t(*)(long, uint64_t))code)(size / 4 + 1, pattern) == 2 * pattern);
    ualarm(0, 0);
}

/* Stores to [rdi] until its third turn from the end, and from then on to [rcx]. */
TEMPLATE(own_loop, "own_loop_site: addsd xmm0, xmm1; cmp rdx, 3; cmove rdi, rcx; mov [rdi], esi;"
                   "dec rdx; jnz own_loop; ret");

static void into_own_loop(void) {
    uint8_t *site = INSTALL(own_loop);
    lanes (*run)(lanes, lanes, void *, uint32_t, long, void *) = (void *)code;
    uint32_t elsewhere;
    tally_expecting(run((lanes){0, 0}, ONES, &elsewhere, WIDE, size + 3, site), size + 3, 2);
}

/* Only a change to its jump's offset ends it. */
TEMPLATE(endless, "addsd xmm0, xmm1; inc qword ptr [rdi]; jmp endless; endless_site: ret");

static volatile long turns;

static void *end_loop(void *after_jump) {
    while (turns < size)
        sched_yield();
    ((volatile uint8_t *)after_jump)[-1] = 0;
    return NULL;
}

static void while_spinning(void) {
    turns = 0;
    pthread_t thread = start_thread(end_loop, INSTALL(endless));
    lanes sum = ((lanes(*)(lanes, lanes, volatile long *))code)((lanes){0, 0}, ONES, &turns);
    pthread_join(thread, NULL);
    tally_expecting(sum, turns, 0);
}

/* As a runtime keeps an inline cache's data beside its code. */
static void beside_data(void) {
    heat();
    allow_changes();
    for (long i = 0; i < size / 16; i++) {
        *(volatile long *)(writable + 8) = i;
        run_expecting(code, 1, NARROW);
    }
    widen();
}

static sigjmp_buf escape;
static siginfo_t fault;
static greg_t fault_pc;

static void on_fault(int number, siginfo_t *info, void *context) {
    fault = *info;
    fault_pc = ((ucontext_t *)context)->uc_mcontext.gregs[REG_RIP];
    siglongjmp(escape, number);
}

static void expect_fault(void (*attempt)(void), int cause) {
    sigaction(SIGSEGV, &(struct sigaction){.sa_sigaction = on_fault, .sa_flags = SA_SIGINFO}, NULL);
    if (!sigsetjmp(escape, true)) {
        attempt();
        check(false, "the fault", __LINE__);
    }
    signal(SIGSEGV, SIG_DFL);
    CHECK(fault.si_code == cause && fault.si_addr == code);
}

static void try_to_run(void) {
    ((adder *)code)(ONES, ONES);
}

static void try_to_write(void) {
    write_adder(code, WIDE);
}

static void losing_rights(void) {
    heat();
    CHECK(mprotect(code, PAGE, PROT_READ | PROT_WRITE) == 0);
    expect_fault(try_to_run, SEGV_ACCERR);
    CHECK(fault_pc == (greg_t)code);
    CHECK(mprotect(code, PAGE, PROT_READ | PROT_EXEC) == 0);
    run_expecting(code, size, NARROW);
    expect_fault(try_to_write, SEGV_ACCERR);
    CHECK(mprotect(code, PAGE, RWX) == 0);
    widen();
}

static void by_mapping(void) {
    if (kind == STACK)
        return;
    heat();
    CHECK(munmap(code, PAGE) == 0);
    expect_fault(try_to_run, SEGV_MAPERR);
    CHECK(mmap(code, PAGE, RWX, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0) == code);
    write_adder(code, WIDE);
    run_expecting(code, size, WIDE);

    void *other = map(PAGE, RWX, MAP_PRIVATE, -1);
    write_adder(other, NARROW);
    run_expecting(other, size, NARROW);
    CHECK(mremap(other, PAGE, PAGE, MREMAP_MAYMOVE | MREMAP_FIXED, code) == code);
    run_expecting(code, FEW, NARROW);
    write_adder(code, NOPS);
    run_expecting(code, FEW, NOPS);
}

/* The stack's page is used as a stack again afterwards. */
static __attribute__((noinline)) void play_on_stack(void (*scene)(void)) {
    _Alignas(PAGE) uint8_t page[PAGE];
    CHECK(mprotect(page, PAGE, RWX | PROT_GROWSDOWN) == 0);
    code = writable = page;
    scene();
    code = writable = NULL;
}

static void play_in_mapping(void (*scene)(void)) {
    int file = kind == DUAL ? memfd_create("code", MFD_CLOEXEC) : -1;
    CHECK(kind != DUAL || ftruncate(file, PAGE) == 0);
    code = map(PAGE, kind == WRITABLE ? RWX : PROT_READ | PROT_EXEC,
               kind == DUAL ? MAP_SHARED : MAP_PRIVATE, file);
    writable = kind == DUAL ? map(PAGE, PROT_READ | PROT_WRITE, MAP_SHARED, file) : code;
    scene();
    munmap(code, PAGE);
    if (kind == DUAL)
        CHECK(munmap(writable, PAGE) == 0 && close(file) == 0);
}

static const char *wanted;

static void play_wanted(void) {
    static const struct scenario scenes[] = {{"store", by_store},
                                             {"read", by_read},
                                             {"handler", by_handler},
                                             {"next", into_next_instruction},
                                             {"path", further_along_a_path},
                                             {"flags", into_reading_flags},
                                             {"loop", into_own_loop},
                                             {"data", beside_data},
                                             {"map", by_mapping},
                                             {"rights", losing_rights},
                                             {"child", by_child},
                                             {"thread", by_thread},
                                             {"spin", while_spinning},
                                             {"signals", amid_signals}};
    enum { STEADY = 10 };
    for (size_t i = 0; i < sizeof scenes / sizeof *scenes; i++) {
        if (strcmp(wanted, scenes[i].name) != 0 && strcmp(wanted, "all") != 0 &&
            (i >= STEADY || strcmp(wanted, "steady") != 0))
            continue;
        for (kind = 0; kind < KINDS; kind++)
            (kind == STACK ? play_on_stack : play_in_mapping)(scenes[i].play);
    }
}

int main(int argc, char **argv) {
    start_tally(argc, argv);
    wanted = argv[1];
    raise(SIGURG); /* tells a single-stepper where to begin */
    counted((void *)play_wanted);
    return print_tally();
}
#else
int main(void) {
    return 0;
}
#endif
