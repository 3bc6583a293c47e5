/* Registers, system calls and protection keys, as x86-64 Linux has them.
 *
 * Programs keep their thread's data behind fs and leave gs alone, so we take gs for the thread
 * context. A program that asks for gs goes native. */
#include "x86/machine.h"

#include "x86/irregular.h"

#include <asm/prctl.h>
#include <cpuid.h>
#include <linux/prctl.h>

/* --- Registers -------------------------------------------------------------------------------- */

/* Assembly and emitted code reach these through x86/offsets.h. */
#define IS_AT(field, offset) _Static_assert(offsetof(struct thread, field) == (offset), #field)
IS_AT(pc, AT_PC);
IS_AT(spills[0], AT_SPILL);
IS_AT(spills[1], AT_SPILL_2);
IS_AT(amount, AT_AMOUNT);
IS_AT(saved_flags, AT_SAVED_FLAGS);
IS_AT(stack_guard, 0x28);
IS_AT(self, AT_SELF);
IS_AT(dispatch, AT_DISPATCH);
IS_AT(lookup, AT_LOOKUP);
IS_AT(syscall, AT_SYSCALL);
IS_AT(table_jump, AT_TABLE_JUMP);
IS_AT(destination, AT_DESTINATION);
IS_AT(stack_top, AT_STACK);
IS_AT(signal_mask, AT_SIGNAL_MASK);
IS_AT(reason, AT_REASON);
IS_AT(is_in_syscall, AT_IN_SYSCALL);
IS_AT(failed_fragment, AT_FAILED_FRAGMENT);
IS_AT(is_masked, AT_IS_MASKED);
IS_AT(cpu.flags, AT_FLAGS);
IS_AT(cpu.registers, AT_REGISTERS);
IS_AT(cpu.vectors, AT_VECTORS);
IS_AT(cursor, AT_CURSOR);
IS_AT(buffer_spills, AT_BUFFER_SPILLS);
IS_AT(thread_pointer, AT_THREAD_POINTER);
IS_AT(expired, AT_EXPIRED);
IS_AT(budgets, AT_BUDGETS);
IS_AT(last_call, AT_LAST_CALL);
IS_AT(uncounted_frame, AT_UNCOUNTED_FRAME);
IS_AT(hops, AT_HOPS);
IS_AT(hop, AT_HOP);
IS_AT(next_hop, AT_NEXT_HOP);
IS_AT(on_notice, AT_ON_NOTICE);
IS_AT(fall_back, AT_FALL_BACK);
IS_AT(fall_backs, AT_FALL_BACKS);
_Static_assert(sizeof(struct thread) <= offsetof(struct tr_context, is_in_use),
               "a thread fits in its context");
_Static_assert(offsetof(struct tr_context, is_in_use) == AT_IN_USE, "is_in_use");
_Static_assert(offsetof(struct tr_context, owner) == AT_OWNER, "owner");
_Static_assert(offsetof(struct tr_context, notices) == AT_NOTICES, "notices");
_Static_assert(offsetof(struct tr_context, will_look) == AT_WILL_LOOK, "will_look");
_Static_assert(offsetof(struct tr_context, plain) == AT_COUNTERS, "counters");
_Static_assert(offsetof(struct tr_context, plain[TR_SYSCALLS]) == AT_SYSCALL_COUNTER, "syscalls");

struct thread *thread_find_self(void) {
    uint64_t base = 0;
    KERNEL(arch_prctl, ARCH_GET_GS, &base);
    return base - (uint64_t)engine.control->contexts <
                   engine.control->context_limit * sizeof(struct tr_context)
               ? (struct thread *)base
               : NULL;
}

void thread_set_self(struct thread *thread) {
    KERNEL(arch_prctl, ARCH_SET_GS, thread);
}

bool irregular_catch_up(struct thread *thread) {
    return irregular_finish(thread, thread->cpu.registers, &thread->cpu.flags);
}

struct native_frame {
    uint64_t signal_mask, registers[REGISTERS], flags, pc;
    char red_zone[128];
};

struct native_frame *native_frame_make(const struct thread *thread) {
    x87_fix_fpu(thread);
    struct native_frame *frame = (struct native_frame *)thread->cpu.registers[RSP] - 1;
    frame->signal_mask = thread->signal_mask;
    memcpy(frame->registers, thread->cpu.registers, sizeof frame->registers);
    frame->flags = thread->cpu.flags;
    frame->pc = real_address(thread->pc);
    return frame;
}

void machine_inherit(struct thread *child, const struct thread *parent) {
    child->cpu = parent->cpu;
    child->notes.last_x87 = parent->notes.last_x87;
}

/* --- System calls ----------------------------------------------------------------------------- */

void syscall_finish(struct thread *thread, long result) {
    thread->pc += SYSCALL_BYTES;
    thread->cpu.registers[RAX] = (uint64_t)result;
    thread->cpu.registers[RCX] = thread->pc;
    thread->cpu.registers[R11] = thread->cpu.flags;
}

enum tr_loss machine_obstacle_in(const struct syscall *call) {
    int request = (int)call->args[0];
    return request == ARCH_SET_GS || request == ARCH_GET_GS ? TR_USES_GS : TR_NOTHING_LOST;
}

/* A shadow stack would not accept our returns. */
bool machine_refuses(const struct syscall *call) {
    enum { ARCH_SHADOW_STACK_ENABLE = 0x5001 };
    return (int)call->args[0] == ARCH_SHADOW_STACK_ENABLE;
}

void machine_note_syscall(struct thread *thread, const struct syscall *call) {
    if (call->number == SYS_arch_prctl && call->args[0] == ARCH_SET_FS)
        thread->thread_pointer = call->args[1];
    if (call->number == SYS_prctl && (int)call->args[0] == PR_SET_TSC &&
        (int)call->args[1] != PR_TSC_ENABLE)
        __atomic_store_n(&engine.control->is_untimed, true, __ATOMIC_RELAXED);
}

/* --- Protection keys -------------------------------------------------------------------------- */

#define ALL_DENIALS UINT32_C(0x55555554) /* but for the default key, which our memory has */

/* A hypervisor takes long over cpuid. */
bool keys_exist(void) {
    static enum { UNKNOWN, NO, YES } answer;
    unsigned a = 0, b = 0, c = 0, d = 0;
    if (answer == UNKNOWN)
        answer = __get_cpuid_count(7, 0, &a, &b, &c, &d) && c & bit_OSPKE ? YES : NO;
    return answer == YES;
}

static bool is_readable_under(uint32_t denials, uint64_t address) {
    uint32_t own;
    mask_signals();
    __asm__ volatile("rdpkru" : "=a"(own) : "c"(0) : "rdx");
    __asm__ volatile("wrpkru" : : "a"(denials), "c"(0), "d"(0) : "memory");
    bool is_allowed = is_readable(address, 1);
    __asm__ volatile("wrpkru" : : "a"(own), "c"(0), "d"(0) : "memory");
    return is_allowed;
}

/* The kernel heeds the register too. Only /proc/self/smaps would tell us the key outright. */
uint32_t keys_denial_for(uint64_t address) {
    if (is_readable_under(ALL_DENIALS, address))
        return 0;
    uint32_t denial = 1 << 2;
    while (denial && is_readable_under(denial, address))
        denial <<= 2;
    return denial;
}

bool keys_deny(uint64_t address) {
    return keys_exist() && is_readable_under(0, address);
}
