/* Sets or looks at state of the processor that translation could disturb, and checks that it is as
 * the architecture says. With a second argument it does so while a translated set is open. */
#include "scenarios.h"

#ifdef __x86_64__
#include <signal.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <tallyho.h>
#include <ucontext.h>

enum { TRAP_FLAG = 1 << 8, DIRECTION_FLAG = 1 << 10, ALIGNMENT_FLAG = 1 << 18 };

#define ASSEMBLY(text) __asm__(".text\n.intel_syntax noprefix\n" text "\n.att_syntax\n")

static void handle(int number, void (*handler)(int, siginfo_t *, void *)) {
    sigaction(number, &(struct sigaction){.sa_sigaction = handler, .sa_flags = SA_SIGINFO}, NULL);
}

static greg_t *registers_in(void *context) {
    return ((ucontext_t *)context)->uc_mcontext.gregs;
}

static void *generate(const char *code, size_t bytes) {
    void *page =
        mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(page != MAP_FAILED);
    return memcpy(page, code, bytes);
}

/* Makes the translator throw all its code away. */
static void make_own_code_writable(void) {
    void *page = (void *)((uintptr_t)handle & ~(uintptr_t)4095);
    CHECK(mprotect(page, 4096, PROT_READ | PROT_WRITE | PROT_EXEC) == 0);
}

/* With `flags` set: calls, jumps and returns of each kind until they are hot, a system call, a
 * gather if rdx says so, a trap, and one misaligned load. Returns the flags. */
uint64_t run_with_flags(uint64_t flags, void *generated, uint64_t gathers);
extern const char misaligned_load[];
ASSEMBLY("run_with_flags: pushfq; pushfq; or [rsp], rdi; popfq; mov r8d, 500000\n"
         "1: call 3f; lea rax, [rip + 2f]; jmp rax\n"
         "2: lea rax, [rip + 3f]; call rax; dec r8d; jnz 1b\n"
         "   call rsi; mov eax, 110; syscall; test edx, edx; jz 4f\n"
         "   vpxor xmm1, xmm1, xmm1\n"
         "   .rept 4; vpcmpeqd ymm2, ymm2, ymm2; vpgatherdd ymm0, [rsp + ymm1], ymm2; .endr\n"
         "   vzeroupper\n"
         "4: int3\n"
         "misaligned_load: mov eax, [rsp + 1]; pushfq; pop rax; popfq\n"
         "3: ret");

/* These handlers are in assembly, since a compiler may make misaligned accesses. The second skips
 * the load. */
void note_flags(int number, siginfo_t *info, void *context);
void note_fault(int number, siginfo_t *info, void *context);
uint64_t flags_in_handler, fault_pc;
_Static_assert(offsetof(ucontext_t, uc_mcontext.gregs[REG_RIP]) == 168, "where rip is");
ASSEMBLY("note_flags: pushfq; pop qword ptr [rip + flags_in_handler]; ret\n"
         "note_fault: mov rax, [rdx + 168]; mov [rip + fault_pc], rax\n"
         "   add qword ptr [rdx + 168], 4; ret");

static uint64_t flags_after_running_with(uint64_t flags) {
    handle(SIGTRAP, note_flags);
    handle(SIGBUS, note_fault);
    return run_with_flags(flags, generate("\x90\xc3", 2), !!__builtin_cpu_supports("avx2"));
}

static void alignment_check(void) {
    CHECK(flags_after_running_with(ALIGNMENT_FLAG) & ALIGNMENT_FLAG);
    CHECK(flags_in_handler & ALIGNMENT_FLAG);
    CHECK(fault_pc == (uintptr_t)misaligned_load);
}

static void direction(void) {
    CHECK(flags_after_running_with(DIRECTION_FLAG) & DIRECTION_FLAG);
    CHECK(!(flags_in_handler & DIRECTION_FLAG));
}

/* Any arithmetic of the translator's would raise an exception, or leave its mark. */
static void rounding_and_exceptions(void) {
    const uint32_t unmasked_upward_flushing = 0xc040;
    const uint16_t unmasked_single_downward = 0x0440;
    uint16_t control, status;
    __builtin_ia32_ldmxcsr(unmasked_upward_flushing);
    __asm__ volatile("fninit; fldcw %0" : : "m"(unmasked_single_downward));
    flags_after_running_with(0);
    __asm__ volatile("fnstcw %0; fnstsw %1; fninit" : "=m"(control), "=m"(status));
    uint32_t vector_control = __builtin_ia32_stmxcsr();
    __builtin_ia32_ldmxcsr(0x1f80);
    CHECK(vector_control == unmasked_upward_flushing);
    CHECK(control == unmasked_single_downward && status == 0);
}

static uint64_t steps[8];
static size_t step_count;

static void note_step(int number, siginfo_t *info, void *context) {
    CHECK(number == SIGTRAP && info->si_addr == (void *)registers_in(context)[REG_RIP]);
    steps[step_count++] = (uintptr_t)info->si_addr;
    if (step_count == 3)
        registers_in(context)[REG_EFL] &= ~TRAP_FLAG;
}

static void start_stepping(int number, siginfo_t *info, void *context) {
    CHECK(number == SIGILL && info);
    registers_in(context)[REG_RIP] += 2;
    registers_in(context)[REG_EFL] |= TRAP_FLAG;
}

/* Three instructions of one byte follow the setting of the flag. */
void step_after_popf(void), step_after_handler(void);
extern const char after_popf[], after_handler[];
ASSEMBLY("step_after_popf: pushfq; or dword ptr [rsp], 256; popfq; jmp after_popf\n"
         "after_popf: nop; nop; nop; ret\n"
         "step_after_handler: ud2\n"
         "after_handler: nop; nop; nop; ret");

static void check_steps(void (*run)(void), const char *first) {
    handle(SIGTRAP, note_step);
    handle(SIGILL, start_stepping);
    run();
    CHECK(step_count == 3);
    for (size_t i = 0; i < step_count; i++)
        CHECK(steps[i] == (uintptr_t)first + i);
}

static void steps_from_popf(void) {
    check_steps(step_after_popf, after_popf);
}

static void steps_from_handler(void) {
    check_steps(step_after_handler, after_handler + 1);
}

/* The first leaves an exception pending, without which AMD's processors soon forget the pointers.
 * The second goes straight on to an x87 instruction that raises it. */
void divide_by_zero(void), divide_and_fault(void);
extern const char division[], division_before_fault[];
const float zero = 0;
const uint16_t traps_division = 0x037b;
ASSEMBLY("divide_by_zero: fninit; fldcw [rip + traps_division]; fld1\n"
         "division: fdiv dword ptr [rip + zero]; fnstsw ax; ret\n"
         "divide_and_fault: fninit; fldcw [rip + traps_division]; fld1\n"
         "division_before_fault: fdiv dword ptr [rip + zero]; fld1; ret");

static _Alignas(64) uint8_t image[1024];

static bool has(size_t offset, const void *pointer, size_t bytes) {
    return memcmp(image + offset, &pointer, bytes) == 0;
}

#define SAVE(instruction)                                                                          \
    (memset(image, 0, sizeof image), divide_by_zero(), ({                                          \
         __asm__ volatile(instruction " %0; fninit" : "+m"(image) : "a"(1), "d"(0));               \
     }))

static void check_images(void) {
    SAVE("fnstenv");
    CHECK(has(12, division, 4) && has(20, &zero, 4));
    SAVE("fnsave");
    CHECK(has(12, division, 4) && has(20, &zero, 4));
    SAVE("data16 fnstenv");
    CHECK(has(6, division, 2) && has(10, &zero, 2));
    SAVE("fxsave");
    CHECK(has(8, division, 4) && has(16, &zero, 4));
    SAVE("fxsave64");
    CHECK(has(8, division, 8) && has(16, &zero, 8));
    if (!__builtin_cpu_supports("avx2"))
        return;
    SAVE("xsave64");
    CHECK(has(8, division, 8) && has(16, &zero, 8));
    SAVE("xsaveopt");
    CHECK(has(8, division, 4) && has(16, &zero, 4));
}

static void check_last_division(void) {
    __asm__ volatile("fxsave64 %0; fninit" : "=m"(image));
    CHECK(has(8, division, 8));
}

static struct _libc_fpstate saved_for_handler;

static void note_x87_state(int number, siginfo_t *info, void *context) {
    CHECK(number == SIGFPE && info->si_code == FPE_FLTDIV);
    fpregset_t saved = ((ucontext_t *)context)->uc_mcontext.fpregs;
    saved_for_handler = *saved;
    saved->swd = 0;
}

static void check_signal_frames(void) {
    handle(SIGFPE, note_x87_state);
    divide_by_zero();
    __asm__ volatile("fwait; fninit" : : : "memory");
    CHECK(saved_for_handler.rip == (uintptr_t)division);
    CHECK(saved_for_handler.rdp == (uintptr_t)&zero);
    divide_and_fault();
    __asm__ volatile("fninit" : : : "memory");
    CHECK(saved_for_handler.rip == (uintptr_t)division_before_fault);
}

/* A pointer that the program has loaded is its own affair. */
static void check_loaded_pointer(void) {
    SAVE("fxsave64");
    memcpy(image + 8, &(uint64_t){0x123456789a}, sizeof(uint64_t));
    __asm__ volatile("fxrstor64 %0; fxsave64 %0; fninit" : "+m"(image));
    CHECK(has(8, (void *)0x123456789a, 8));
}

static void x87_pointers(void) {
    check_images();
    check_signal_frames();
    check_loaded_pointer();
    divide_by_zero();
    make_own_code_writable();
    check_last_division();
    divide_by_zero();
    long child = syscall(SYS_fork);
    check_last_division();
    int status = 0;
    if (child == 0)
        _exit(0);
    CHECK(wait(&status) == child && status == 0);
}

/* Use of gs sends a thread native. */
static void x87_pointer_when_going_native(void) {
    divide_by_zero();
    __asm__ volatile("cmpl $0, %%gs:(%0)" : : "r"(&zero) : "cc");
    check_last_division();
}

void try_transaction(void);
ASSEMBLY("try_transaction: xbegin 1f; xend; 1: xabort 1; ret");

static void end_on_illegal(int number, siginfo_t *info, void *context) {
    CHECK(number == SIGILL && info->si_addr == (void *)try_transaction);
    CHECK(registers_in(context)[REG_RIP] == (greg_t)try_transaction);
    _exit(SIGILL);
}

static void transaction(void) {
    handle(SIGILL, end_on_illegal);
    try_transaction();
}

int main(int argc, char **argv) {
    static const struct scenario scenarios[] = {{"alignment", alignment_check},
                                                {"direction", direction},
                                                {"rounding", rounding_and_exceptions},
                                                {"popf-steps", steps_from_popf},
                                                {"handler-steps", steps_from_handler},
                                                {"x87", x87_pointers},
                                                {"x87-native", x87_pointer_when_going_native},
                                                {"transaction", transaction},
                                                {0}};
    tallyho_counters *counters = NULL;
    tallyho_counters_options options = {.size = sizeof options,
                                        .translate = TALLYHO_TRANSLATE_ALWAYS};
    CHECK(argc < 3 || tallyho_counters_open(&counters, argv[2], &options) == 0);
    play(scenarios, argc, argv);
    tallyho_counters_close(counters);
    return 0;
}
#else
int main(void) {
    return 77;
}
#endif
