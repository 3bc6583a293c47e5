/* The x86 side of the virtual PMU: rdpmc, what cpuid tells libpfm4, and the registers in a sample.
 *
 * The two instructions are emulated (x86/fixed_cpu.h), so they are counted like any other, and
 * their thread needs no lock to go on. rdpmc gets its result only after the models have replayed.
 */
#include "x86/pmu.h"

#include "pmu/pmu.h"
#include "x86/batches.h"

#include <asm/perf_regs.h>
#include <cpuid.h>

void pmu_study(struct instruction *instruction) {
    bool is_rdpmc = has_bytes(instruction, (const uint8_t[]){0x0f, 0x33}, 2);
    bool is_cpuid = has_bytes(instruction, (const uint8_t[]){0x0f, 0xa2}, 2);
    if (is_rdpmc || is_cpuid) /* whether it is emulated depends on what the process has mapped */
        draft_refuse();
    if (is_rdpmc && pmu_has_registers())
        instruction->irregular = IRREGULAR_RDPMC;
    if (is_cpuid && pmu_cpu_signature_at(instruction->pc))
        instruction->irregular = IRREGULAR_CPUID;
}

void pmu_answer(struct thread *thread) {
    enum { FIXED = 1 << 30 };
    uint64_t *registers = thread->cpu.registers;
    uint32_t number = (uint32_t)registers[RCX];
    uint64_t value =
        number & FIXED ? pmu_fixed_register(thread, number - FIXED) : pmu_register(thread, number);
    registers[RAX] = (uint32_t)value;
    registers[RDX] = value >> 32;
    thread->notes.awaits_answer = false;
}

void pmu_identify(uint64_t pc, uint64_t *registers) {
    enum { SIGNATURE_LEAF = 1 };
    uint32_t leaf = (uint32_t)registers[RAX], a, b, c, d;
    __cpuid_count(leaf, (uint32_t)registers[RCX], a, b, c, d);
    registers[RAX] = (leaf == SIGNATURE_LEAF ? pmu_cpu_signature_at(pc) : 0) ?: a;
    registers[RBX] = b;
    registers[RCX] = c;
    registers[RDX] = d;
}

uint64_t sampled_register(const struct thread *thread, unsigned number) {
    enum { USER_CODE = 0x33, USER_DATA = 0x2b };
    static const enum reg first[] = {RAX, RBX, RCX, RDX, RSI, RDI, RBP, RSP};
    if (number < LENGTH(first))
        return thread->cpu.registers[first[number]];
    if (number >= PERF_REG_X86_R8 && number <= PERF_REG_X86_R15)
        return thread->cpu.registers[R8 + number - PERF_REG_X86_R8];
    return number == PERF_REG_X86_IP      ? real_address(thread->pc)
           : number == PERF_REG_X86_FLAGS ? thread->cpu.flags
           : number == PERF_REG_X86_CS    ? USER_CODE
                                          : USER_DATA;
}
