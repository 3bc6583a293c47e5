/* From where a signal found a thread, back to the program's own state.
 *
 * In an arena, the last state at or before the address says which registers to restore and what is
 * yet to be counted. In runtime.S, the order of the labels says the same. */
#include "x86/recover.h"

#include "core/cache.h"
#include "core/waits.h"
#include "x86/checks.h"
#include "x86/decode.h"
#include "x86/emit.h"
#include "x86/heap.h"
#include "x86/irregular.h"
#include "x86/links.h"
#include "x86/runtime.h"

static greg_t *ucontext_register(ucontext_t *ucontext, enum reg reg) {
    static const uint8_t places[REGISTERS] = {REG_RAX, REG_RCX, REG_RDX, REG_RBX, REG_RSP, REG_RBP,
                                              REG_RSI, REG_RDI, REG_R8,  REG_R9,  REG_R10, REG_R11,
                                              REG_R12, REG_R13, REG_R14, REG_R15};
    return &ucontext->uc_mcontext.gregs[places[reg]];
}

static greg_t with_saved_flags(greg_t flags, uint64_t saved) {
    enum { FROM_LAHF = 0xd5, OVERFLOW_BIT = 11 };
    return (flags & ~(greg_t)(FROM_LAHF | 1 << OVERFLOW_BIT)) |
           (greg_t)((saved >> 8 & FROM_LAHF) | (saved & 1) << OVERFLOW_BIT);
}

static void settle_counts(struct thread *thread, const struct situation *state, tr_event_set wanted,
                          uint64_t rcx) {
    for (; wanted; wanted &= wanted - 1)
        count_event(thread, tr_first_event(wanted),
                    (uint64_t)state->owed.of[tr_first_event(wanted)]);
    uint64_t elements = thread->amount - (state->flags & STATE_REPEATS ? rcx : 0);
    for (enum tr_event event = 0; event < TR_WEIGHED_EVENTS; event++)
        count_event(thread, event,
                    elements * (uint64_t)state_weights(state->per_element)->of[event]);
}

static void settle_buffer(struct thread *thread, const struct situation *state,
                          ucontext_t *ucontext) {
    for (size_t i = 0; i < LENGTH(thread->buffer_spills); i++)
        if (borrowed_register(state->buffer, i) != RSP)
            *ucontext_register(ucontext, borrowed_register(state->buffer, i)) =
                (greg_t)thread->buffer_spills[i];
    thread->cursor += state->buffer.words;
    thread->steps_left = (uint8_t)state->steps_left;
    if (state->flags & STATE_LOGS_REPEATS) {
        thread->cursor[-2] = (uint64_t)*ucontext_register(ucontext, RSI);
        thread->cursor[-1] = (uint64_t)*ucontext_register(ucontext, RDI);
    }
}

static uint64_t recover_in_arena(struct thread *thread, ucontext_t *ucontext,
                                 const struct arena *arena, uint64_t address) {
    if (address >= (uint64_t)arena->stubs)
        return stub_target((const uint8_t *)(address - address % STUB_BYTES));
    const struct situation found = state_at(arena, address), *state = &found;
    for (size_t i = 0; i < LENGTH(state->spilled); i++)
        if (state->spilled[i] != NO_REGISTER)
            *ucontext_register(ucontext, (enum reg)state->spilled[i]) = (greg_t)thread->spills[i];
    if (state->flags & STATE_VECTORS_SPILLED)
        vectors_recover(thread, ucontext->uc_mcontext.fpregs);
    settle_buffer(thread, state, ucontext);
    thread->notes.has_run_irregular |= (state->flags & STATE_RAN_IRREGULAR) != 0;
    *ucontext_register(ucontext, RSP) += state->stack_bytes;
    greg_t *flags = &ucontext->uc_mcontext.gregs[REG_EFL];
    if (state->flags & STATE_FLAGS_SAVED)
        *flags = with_saved_flags(*flags, thread->saved_flags);
    settle_counts(thread, state, arena->wanted, (uint64_t)*ucontext_register(ucontext, RCX));
    return state->flags & STATE_PC_IN_THREAD ? thread->pc : state->pc;
}

/* A system call that is to be restarted has been wound back by the kernel to before it was made. */
static uint64_t recover_in_runtime(struct thread *thread, ucontext_t *ucontext, const char *at) {
    greg_t *rcx = ucontext_register(ucontext, RCX);
    if (at < runtime_lookup) {
        *rcx = (greg_t)thread->pc + SYSCALL_BYTES;
        *ucontext_register(ucontext, R11) = ucontext->uc_mcontext.gregs[REG_EFL];
        bool counts = at >= runtime_syscall_made && !is_uncounted(thread->pc);
        count_event(thread, TR_SYSCALLS, counts && at < runtime_syscall_half_counted);
        count_event(thread, TR_INSTRUCTIONS, counts && at < runtime_syscall_counted);
        return thread->pc + (at >= runtime_syscall_made ? SYSCALL_BYTES : 0);
    }
    if (at >= runtime_lookup_spilled && at < runtime_fall_back)
        *rcx = (greg_t)thread->spills[0];
    for (enum reg reg = RAX; at >= runtime_registers_saved && reg < REGISTERS; reg++)
        if (reg != RSP)
            *ucontext_register(ucontext, reg) = (greg_t)thread->cpu.registers[reg];
    return thread->pc;
}

static uint64_t recover_in_heap_return(struct thread *thread, ucontext_t *ucontext,
                                       const char *at) {
    heap_return_settle(thread, at);
    if (at >= heap_return_spilled)
        *ucontext_register(ucontext, R11) = (greg_t)thread->spills[1];
    if (at == heap_return_pushed)
        *ucontext_register(ucontext, RSP) += sizeof(uint64_t);
    return recover_in_runtime(thread, ucontext, runtime_miss);
}

/* A ucontext has spare words, which the kernel neither writes nor reads. In them we keep
 * the pc with its UNCOUNTED_BIT, and the frame, since the handler may make uncounted calls too. */
enum { KEPT_PC, KEPT_FRAME };

static void set_uncounted_aside(const struct thread *thread, ucontext_t *ucontext) {
    greg_t *rip = &ucontext->uc_mcontext.gregs[REG_RIP];
    ucontext->uc_mcontext.__reserved1[KEPT_PC] = (uint64_t)*rip;
    ucontext->uc_mcontext.__reserved1[KEPT_FRAME] = thread->uncounted_frame;
    *rip = (greg_t)real_address((uint64_t)*rip);
}

void recover_return(struct thread *thread, const ucontext_t *ucontext) {
    uint64_t kept_pc = ucontext->uc_mcontext.__reserved1[KEPT_PC];
    thread->pc = (uint64_t)ucontext->uc_mcontext.gregs[REG_RIP];
    if (kept_pc != thread->pc + UNCOUNTED_BIT)
        return;
    thread->pc = kept_pc;
    thread->uncounted_frame = ucontext->uc_mcontext.__reserved1[KEPT_FRAME];
}

static void settle_irregular(struct thread *thread, ucontext_t *ucontext) {
    uint64_t registers[REGISTERS];
    for (enum reg reg = RAX; reg < REGISTERS; reg++)
        registers[reg] = (uint64_t)*ucontext_register(ucontext, reg);
    irregular_finish(thread, registers, (uint64_t *)&ucontext->uc_mcontext.gregs[REG_EFL]);
    for (enum reg reg = RAX; reg < REGISTERS; reg++)
        *ucontext_register(ucontext, reg) = (greg_t)registers[reg];
    if (!thread->notes.awaits_answer)
        return;
    /* Only a nop has run, so it is taken back, and answered after the handler. */
    thread->notes.awaits_answer = false;
    ucontext_set_pc(ucontext, (const void *)thread->notes.irregular.pc);
    count_event(thread, TR_INSTRUCTIONS, is_uncounted(thread->notes.irregular.pc) ? 0 : UINT64_MAX);
}

static void settle_wait(struct thread *thread, ucontext_t *ucontext) {
    if (!thread->wait.after)
        return;
    *ucontext_register(ucontext, syscall_argument_register(thread->wait.index)) =
        (greg_t)thread->wait.argument;
    waits_end(thread, ucontext_pc(ucontext), ucontext_result(ucontext));
}

/* An instruction that the thread has yet to note is in the block that it is running. */
static void settle_x87(const struct thread *thread, fpregset_t saved) {
    if (!saved || x87_fix_pointer(thread, &saved->rip, sizeof saved->rip))
        return;
    const struct arena *arena = cache_arena_of(saved->rip);
    if (arena)
        saved->rip = real_address(state_at(arena, saved->rip).pc);
}

/* Anywhere else the thread is at an address that we sent it to in order to fault. */
void recover(struct thread *thread, ucontext_t *ucontext) {
    ASSERT(engine_is_locked());
    ASSERT(is_running_as(thread));
    greg_t *rip = &ucontext->uc_mcontext.gregs[REG_RIP];
    const char *at = (const char *)*rip;
    const struct arena *arena = cache_arena_of((uint64_t)at);
    if (arena)
        *rip = (greg_t)recover_in_arena(thread, ucontext, arena, (uint64_t)at);
    else if (at == (const char *)cache_table_jump)
        *rip = (greg_t)recover_in_runtime(thread, ucontext, runtime_miss);
    else if (at >= runtime_syscall && at < runtime_end)
        *rip = (greg_t)recover_in_runtime(thread, ucontext, at);
    else if (at >= heap_return && at < heap_return_end)
        *rip = (greg_t)recover_in_heap_return(thread, ucontext, at);
    settle_irregular(thread, ucontext);
    settle_wait(thread, ucontext);
    settle_x87(thread, ucontext->uc_mcontext.fpregs);
    set_uncounted_aside(thread, ucontext);
    if (thread->awaits_fault && *rip == (greg_t)real_address(thread->pc))
        __atomic_sub_fetch(&engine.control->awaited_faults, 1, __ATOMIC_SEQ_CST);
    thread->awaits_fault = false;
    thread->is_in_syscall = false;
}

void ucontext_enter_handler(struct thread *thread, uint64_t handler, int number, void *info,
                            ucontext_t *ucontext) {
    enum { FLAG_TRAP = 1 << 8, FLAG_DIRECTION = 1 << 10, FLAG_RESUME = 1 << 16 };
    for (enum reg reg = RAX; reg < REGISTERS; reg++)
        thread->cpu.registers[reg] = (uint64_t)*ucontext_register(ucontext, reg);
    thread->cpu.registers[RAX] = 0;
    thread->cpu.registers[RDI] = (uint64_t)number;
    thread->cpu.registers[RSI] = (uint64_t)info;
    thread->cpu.registers[RDX] = (uint64_t)ucontext;
    thread->cpu.registers[RSP] = (uint64_t)ucontext - sizeof(uint64_t);
    thread->cpu.flags = (uint64_t)ucontext->uc_mcontext.gregs[REG_EFL] &
                        ~(uint64_t)(FLAG_TRAP | FLAG_DIRECTION | FLAG_RESUME);
    memset(thread->cpu.vectors, 0, sizeof thread->cpu.vectors);
    thread->pc = handler;
}

static bool is_in_interrupted_call(const ucontext_t *ucontext) {
    return ucontext_pc(ucontext) == (uint64_t)runtime_syscall_made &&
           ucontext_result(ucontext) == -EINTR;
}

const uint64_t *ucontext_waiting_mask(const struct thread *thread, const ucontext_t *ucontext) {
    const greg_t *registers = ucontext->uc_mcontext.gregs;
    if (!is_in_interrupted_call(ucontext))
        return NULL;
    switch (thread->last_call) {
    case SYS_rt_sigsuspend:
        return (const uint64_t *)registers[REG_RDI];
    case SYS_ppoll:
        return (const uint64_t *)registers[REG_R10];
    case SYS_epoll_pwait:
    case SYS_epoll_pwait2:
        return (const uint64_t *)registers[REG_R8];
    case SYS_pselect6:
        return registers[REG_R9] ? *(const uint64_t *const *)registers[REG_R9] : NULL;
    default:
        return NULL;
    }
}

void ucontext_restart_call(const struct thread *thread, ucontext_t *ucontext) {
    if (is_in_interrupted_call(ucontext)) {
        ucontext->uc_mcontext.gregs[REG_RIP] -= SYSCALL_BYTES;
        ucontext->uc_mcontext.gregs[REG_RAX] = thread->last_call;
    }
}
