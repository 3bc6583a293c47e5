/* The instructions by which a program would learn of the real CPU in a repeatable run.
 *
 * cpuid, xgetbv, and those that read the clock or random bits are irregular (x86/irregular.h). So
 * they are counted and logged with their block, but a nop runs in their place, and the engine then
 * writes their results. */
#include "x86/fixed_cpu.h"

#include "core/clocks.h"
#include "core/randomness.h"
#include "core/repeatable.h"
#include "x86/pmu.h"

static const uint32_t *leaf_values(uint32_t leaf, uint32_t subleaf) {
    static const uint32_t zeros[4];
    const struct tr_machine *machine = &engine.control->machine;
    for (const struct tr_cpuid_leaf *at = machine->leaves;
         at < machine->leaves + machine->leaf_count; at++)
        if (at->leaf == leaf && (!at->has_subleaves || at->subleaf == subleaf))
            return at->values;
    return zeros;
}

uint64_t fixed_cpu_capabilities(void) {
    return leaf_values(1, 0)[3];
}

/* --- Decoding and emitting -------------------------------------------------------------------- */

static enum irregular_kind emulated_kind(ZydisMnemonic mnemonic) {
    switch (mnemonic) {
    case ZYDIS_MNEMONIC_CPUID:
        return IRREGULAR_CPUID;
    case ZYDIS_MNEMONIC_XGETBV:
        return IRREGULAR_XGETBV;
    case ZYDIS_MNEMONIC_RDTSC:
        return IRREGULAR_RDTSC;
    case ZYDIS_MNEMONIC_RDTSCP:
        return IRREGULAR_RDTSCP;
    case ZYDIS_MNEMONIC_RDPID:
        return IRREGULAR_RDPID;
    case ZYDIS_MNEMONIC_RDRAND:
    case ZYDIS_MNEMONIC_RDSEED:
        return IRREGULAR_RDRAND;
    default:
        return REGULAR;
    }
}

static bool moves_state(const ZydisDecodedInstruction *decoded) {
    return (decoded->meta.category == ZYDIS_CATEGORY_XSAVE ||
            decoded->meta.category == ZYDIS_CATEGORY_XSAVEOPT) &&
           decoded->mnemonic != ZYDIS_MNEMONIC_XGETBV && decoded->mnemonic != ZYDIS_MNEMONIC_XSETBV;
}

/* Without AVX the program is told of no xsave at all. */
void fixed_cpu_study(struct instruction *instruction, const ZydisDecodedInstruction *decoded,
                     const ZydisDecodedOperand *operands) {
    enum { AVX_STATE = 4 };
    if (!engine.control->machine.leaf_count)
        return;
    /* In place of Valgrind, only the CPU is another. */
    enum irregular_kind kind = emulated_kind(decoded->mnemonic);
    if (kind && (is_repeatable() || kind == IRREGULAR_CPUID || kind == IRREGULAR_XGETBV))
        instruction->irregular = kind;
    instruction->masks_components =
        engine.control->machine.xcr0 & AVX_STATE && moves_state(decoded) &&
        operands[0].mem.base != ZYDIS_REGISTER_RAX && operands[0].mem.index != ZYDIS_REGISTER_RAX;
}

/* The program has made room only for the components that it was told of. This is an `and` that
 * leaves the flags alone:
 *
 *     spill rax
 *     mov dword gs:[amount], XCR0
 *     pext eax, eax, gs:[amount]
 *     pdep eax, eax, gs:[amount]
 */
void fixed_cpu_emit_mask(struct emitter *emitter) {
    enum { PEXT = 0x7a, PDEP = 0x7b }; /* the last byte of VEX */
    emit_spill(emitter, 1, RAX);
    emit_store_constant(emitter, AT_AMOUNT, &engine.control->machine.xcr0, sizeof(uint32_t));
    for (int operation = PEXT; operation <= PDEP; operation++) {
        EMIT(emitter, 0x65, 0xc4, 0xe2, (uint8_t)operation, 0xf5, 0x04, 0x25);
        emit_32(emitter, AT_AMOUNT);
    }
}

/* --- Results ---------------------------------------------------------------------------------- */

static void set_pair(uint64_t *registers, uint64_t value) {
    registers[RAX] = (uint32_t)value;
    registers[RDX] = value >> 32;
}

static void identify(uint64_t *registers) {
    const uint32_t *values = leaf_values((uint32_t)registers[RAX], (uint32_t)registers[RCX]);
    registers[RAX] = values[0];
    registers[RBX] = values[1];
    registers[RCX] = values[2];
    registers[RDX] = values[3];
}

static void draw(struct thread *thread, uint64_t *registers, uint64_t *flags) {
    enum { ARITHMETIC_FLAGS = 0x8d5, CARRY = 1 };
    const struct irregular *irregular = &thread->notes.irregular;
    uint64_t *to = &registers[irregular->destination], word = randomness_next(thread);
    if (irregular->width_bytes == sizeof(uint32_t))
        *to = 0;
    memcpy(to, &word, irregular->width_bytes);
    *flags = (*flags & ~(uint64_t)ARITHMETIC_FLAGS) | CARRY;
}

void fixed_cpu_finish(struct thread *thread, uint64_t *registers, uint64_t *flags) {
    const struct irregular *irregular = &thread->notes.irregular;
    switch (irregular->kind) {
    case IRREGULAR_CPUID:
        if (engine.control->machine.leaf_count)
            identify(registers);
        else
            pmu_identify(irregular->pc, registers);
        break;
    case IRREGULAR_XGETBV:
        set_pair(registers, engine.control->machine.xcr0);
        break;
    case IRREGULAR_RDTSCP:
        registers[RCX] = 0;
        set_pair(registers, clocks_ticks(thread));
        break;
    case IRREGULAR_RDTSC:
        set_pair(registers, clocks_ticks(thread));
        break;
    case IRREGULAR_RDPID:
        registers[irregular->destination] = 0;
        break;
    default:
        ASSERT(irregular->kind == IRREGULAR_RDRAND);
        draw(thread, registers, flags);
    }
}

/* --- Where a result goes ---------------------------------------------------------------------- */

/* Moves past these bytes, if they are next. */
#define SKIP(code, ...) skip(code, (const uint8_t[]){__VA_ARGS__}, sizeof((uint8_t[]){__VA_ARGS__}))

static bool skip(uint64_t *code, const uint8_t *bytes, size_t count) {
    bool is_next = *code && memcmp((const void *)*code, bytes, count) == 0;
    *code += is_next ? count : 0;
    return is_next;
}

static uint64_t target_of_field(uint64_t field) {
    int32_t distance;
    memcpy(&distance, (const void *)field, sizeof distance);
    return field + sizeof distance + (uint64_t)distance;
}

/*     mov edi, eax           ; or rdi and rax
 *     call [SLOT]            ; or a stub of the linkage table, with `jmp [SLOT]`
 */
uint64_t fixed_cpu_slot_given_result(const struct thread *thread) {
    enum { LOOKED_AT_BYTES = 16, REX_W = 0x48, BND = 0xf2 };
    uint64_t top = stack_pointer_in(&thread->cpu);
    uint64_t code = is_readable(top, sizeof code) ? *(const uint64_t *)top : 0;
    if (!is_readable(code, LOOKED_AT_BYTES))
        return 0;
    SKIP(&code, REX_W);
    if (!SKIP(&code, 0x89, 0xc7))
        return 0;
    if (SKIP(&code, 0xff, 0x15))
        return target_of_field(code);
    if (!SKIP(&code, 0xe8) || !is_readable(code = target_of_field(code), LOOKED_AT_BYTES))
        return 0;
    SKIP(&code, 0xf3, 0x0f, 0x1e, 0xfa); /* endbr64 */
    SKIP(&code, BND);
    return SKIP(&code, 0xff, 0x25) ? target_of_field(code) : 0;
}
