/* How a thread first comes under translation. runtime.S calls these, and x86/runtime.h
 * declares them.
 *
 * A command's first thread arrives with the stack that the kernel made, and a thread of the
 * library's with the registers that a call preserves. Either gets a context, has gs pointed at it,
 * and goes to the dispatcher on the engine's stack. */
#include "core/cache.h"
#include "core/dispatch.h"
#include "core/jit.h"
#include "core/mappings.h"
#include "core/overhead.h"
#include "core/repeatable.h"
#include "core/requests.h"
#include "core/sandbox.h"
#include "core/signals.h"
#include "core/syscalls.h"
#include "exec.h"
#include "models/analysis.h"
#include "models/heap.h"
#include "models/rows.h"
#include "pmu/pmu.h"
#include "x86/decode.h"
#include "x86/native.h"
#include "x86/runtime.h"

#include <asm/hwcap2.h>
#include <asm/prctl.h>
#include <elf.h>
#include <signal.h>
#include <sys/mman.h>

enum { FLAGS_AT_START = 0x202 };

static _Noreturn void run_first(struct thread *thread, void *unused) {
    (void)unused;
    if (is_repeatable())
        repeatable_start(thread);
    dispatch(thread, false);
}

/* Returns NULL, having noted the loss, or a thread that needs only its registers. */
static struct thread *admit(int32_t process, uint64_t signal_mask) {
    if (!cache_set_up()) {
        tr_note_loss(engine.control, TR_NO_MEMORY, NULL);
        return NULL;
    }
    struct thread *thread = thread_new(process);
    if (!thread)
        return NULL;
    syscalls_set_up();
    actions_take_over(engine.actions);
    thread_set_self(thread);
    siblings_join(thread);
    thread->signal_mask = signal_mask;
    thread->cpu.flags = FLAGS_AT_START;
    return thread;
}

/* The stack has argc, the arguments, the environment and then the auxiliary vector. */
static uint64_t auxiliary_value(const uint64_t *stack, uint64_t type) {
    for (stack += 1 + *stack + 1; *stack++;)
        continue;
    while (stack[0] != AT_NULL && stack[0] != type)
        stack += 2;
    return stack[1];
}

void engine_start(uint64_t entry, uint64_t signal_mask, uint64_t *stack) {
    engine.control = (struct tr_control *)TR_CONTROL_ADDRESS;
    engine_lock();
    footprint_start();
    size_t control_bytes =
        tr_control_bytes(engine.control->context_limit, engine.control->tree_nodes);
    KERNEL(madvise, engine.control, control_bytes, MADV_DONTDUMP);
    engine.wanted = engine.control->wanted & TR_WEIGHED;
    mode_update();
    limits_read();
    if (engine.control->exact.separates)
        parts_note_command((const char *const *)stack + 1);
    engine.uses_classes = true;
    engine.counts_overhead = !engine.control->tree_nodes;
    decoder_set_up(auxiliary_value(stack, AT_HWCAP2) & HWCAP2_FSGSBASE);
    struct thread *thread = admit(engine.control->process, signal_mask);
    if (thread) {
        sandbox_inherit(thread);
        heap_start();
        thread->pc = entry;
        context_of(thread)->processes++;
        thread->cpu.registers[RSP] = (uint64_t)stack;
        if (engine.control->pmu_pages)
            pmu_start(thread);
        runtime_call_on_stack(thread, NULL, run_first);
    }
    cache_take_down(); /* the program may need the room */
    KERNEL(rt_sigprocmask, SIG_SETMASK, &signal_mask, NULL, MASK_BYTES);
}

static enum tr_loss obstacle_to_entering(void) {
    uint64_t gs = 0, shadow_stack = 0;
    if (engine.is_released)
        return TR_SANDBOXED;
    KERNEL(arch_prctl, ARCH_GET_GS, &gs);
    __asm__ volatile("rdsspq %0" : "+r"(shadow_stack)); /* does nothing without one */
    return gs ? TR_USES_GS : shadow_stack ? TR_SHADOW_STACK : TR_NOTHING_LOST;
}

/* Code may have changed in any way while no thread was watching. */
static void reset_for_entry(const struct tr_entry *entry) {
    engine.control = entry->control;
    runtime_masks_on_entry = true; /* native threads may have set up anything */
    decoder_set_up(entry->has_fsgsbase);
    rseq_set_up(entry->rseq_offset);
    if (engine.threads)
        return;
    cache_flush();
    mappings_forget((struct tr_range){0, UINT64_MAX});
    pages_remove(pages_in((struct tr_range){0, UINT64_MAX}));
    heap_reset();
    engine.wanted = 0;
    engine.counts_overhead = false;
    engine.mode = (struct mode){0};
    engine.has_native_threads = entry->has_other_threads;
    engine.fixed_count = entry->fixed_count;
    memcpy(engine.fixed, entry->fixed, sizeof engine.fixed);
}

enum tr_loss engine_enter(const struct tr_entry *entry, const uint64_t *callee_saved) {
    static const enum reg saved[] = {RBX, RBP, R12, R13, R14, R15};
    uint64_t all = UINT64_MAX, signal_mask = 0;
    enum tr_loss obstacle = obstacle_to_entering();
    if (obstacle)
        return obstacle;
    /* A native thread forks without the lock, and its holder does not exist in the child. */
    int32_t process = (int32_t)KERNEL(getpid, 0);
    if (engine_is_locked() && __atomic_load_n(&engine.process, __ATOMIC_SEQ_CST) != process)
        return TR_FORKED_MIDWAY;
    __atomic_store_n(&engine.process, process, __ATOMIC_SEQ_CST);
    KERNEL(rt_sigprocmask, SIG_SETMASK, &all, &signal_mask, MASK_BYTES);
    engine_lock();
    reset_for_entry(entry);
    struct thread *thread = admit(process, signal_mask);
    if (thread) {
        for (size_t i = 0; i < LENGTH(saved); i++)
            thread->cpu.registers[saved[i]] = callee_saved[i];
        thread->pc = callee_saved[LENGTH(saved)];
        thread->cpu.registers[RSP] = (uint64_t)&callee_saved[LENGTH(saved) + 1];
        thread->cpu.registers[RAX] = TR_NOTHING_LOST;
        hold(thread, entry->wanted);
        runtime_call_on_stack(thread, NULL, run_first);
    }
    engine_unlock();
    KERNEL(rt_sigprocmask, SIG_SETMASK, &signal_mask, NULL, MASK_BYTES);
    return TR_NO_MEMORY;
}
