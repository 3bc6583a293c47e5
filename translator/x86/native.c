/* What the library's threads need in order to run beside native ones.
 *
 * Native threads' calls of sigaction() are diverted to the engine by a patch of the C library.
 * Restartable sequences are recognised by the instructions that start them, and their thread goes
 * native. */
#include "x86/native.h"

#include "core/signals.h"
#include "x86/runtime.h"

#include <linux/rseq.h>
#include <signal.h>
#include <sys/mman.h>

/* --- The patch of sigaction() ----------------------------------------------------------------- */

static const uint8_t original[] = {SIGACTION_MOVE_BYTES};

static uint64_t site;           /* 0 if it is not as we expect */
static const uint8_t *far_jump; /* a jump to the entry, within reach of the site */
static bool is_patched;

/* For runtime.S. */
void sigaction_entry(void);
long sigaction_for_native_thread(long number, const struct action *given, struct action *old);
uint64_t sigaction_return;

/* Threads that are running the code must see all of the change or none. */
static bool is_in_one_line(uint64_t address) {
    return address % TR_LINE_BYTES + sizeof original <= TR_LINE_BYTES;
}

void sigaction_patch_note_call(uint64_t pc) {
    uint64_t move = real_address(pc) - sizeof original;
    if (!sigaction_return && is_in_library()) {
        sigaction_return = real_address(pc) + SYSCALL_BYTES;
        if (is_in_one_line(move) && memcmp((const void *)move, original, sizeof original) == 0)
            site = move;
    }
    sigaction_patch_update();
}

/*     jmp [rip]
 *     (the entry's address)
 *
 * Far from the site there is most likely a gap. */
static const uint8_t *make_far_jump(void) {
    enum { STEP = 16 << 20, STEPS = 100 };
    uint64_t entry = (uint64_t)sigaction_entry, near = site - site % STEP;
    uint8_t *page = NULL;
    for (uint64_t away = (uint64_t)STEPS * STEP; !page && away; away -= STEP)
        page = map_pages(near > away ? near - away : near + away, PAGE_BYTES,
                         PROT_READ | PROT_WRITE | PROT_EXEC);
    if (page) {
        memcpy(page, (const uint8_t[]){0xff, 0x25, 0, 0, 0, 0}, 6);
        memcpy(page + 6, &entry, sizeof entry);
    }
    return page;
}

static bool write_site(const uint8_t bytes[sizeof original]) {
    uint64_t page = site - site % PAGE_BYTES, word;
    uint64_t start = MIN(site, (site | (TR_LINE_BYTES - 1)) + 1 - sizeof word);
    if (KERNEL(mprotect, page, PAGE_BYTES, PROT_READ | PROT_WRITE | PROT_EXEC) != 0)
        return false;
    memcpy(&word, (const void *)start, sizeof word);
    memcpy((char *)&word + (site - start), bytes, sizeof original);
    __asm__ volatile("movq %1, %0" : "=m"(*(uint8_t(*)[8])start) : "r"(word) : "memory");
    KERNEL(mprotect, page, PAGE_BYTES, PROT_READ | PROT_EXEC);
    return true;
}

static bool write_jump(void) {
    uint8_t jump[sizeof original] = {0xe9};
    if (!(far_jump = far_jump ?: make_far_jump()))
        return false;
    int32_t offset = (int32_t)((uint64_t)far_jump - site - sizeof jump);
    memcpy(jump + 1, &offset, sizeof offset);
    return write_site(jump);
}

void sigaction_patch_update(void) {
    bool is_needed = engine.threads && engine.has_native_threads && !engine.is_released;
    if (!site || is_needed == is_patched)
        return;
    is_patched = is_needed ? write_jump() : !write_site(original);
    if (is_patched)
        actions_take_over(engine.actions); /* those that came before the jump */
}

bool sigaction_patch_is_at(uint64_t address) {
    return is_patched && address == site;
}

void sigaction_patch_hide(struct instruction *jump) {
    jump->kind = KIND_PLAIN;
    jump->weights = (struct tr_weights){.of[TR_INSTRUCTIONS] = 1};
    jump->registers_used = 1U << RAX;
    jump->is_sigaction_patch = true;
}

/* A child of fork or vfork has handlers of its own, and may have no thread to release the lock. It
 * starts with ours. */
static long change_in_kernel(long number, const struct action *given, struct action *old) {
    long status = KERNEL(rt_sigaction, number, given, old, MASK_BYTES);
    if (status == 0 && old && old->handler == (uint64_t)runtime_signal)
        *old = engine.actions[(int)number];
    return status;
}

/* The arguments are the C library's own copies. */
long sigaction_for_native_thread(long number, const struct action *given, struct action *old) {
    if (!__atomic_load_n(&engine.threads, __ATOMIC_RELAXED) || KERNEL(getpid, 0) != engine.process)
        return change_in_kernel(number, given, old);
    uint64_t all = UINT64_MAX, mask = 0;
    KERNEL(rt_sigprocmask, SIG_SETMASK, &all, &mask, MASK_BYTES);
    engine_lock();
    long status = engine.threads && !engine.is_released
                      ? actions_replace(engine.actions, (int)number, given, old)
                      : change_in_kernel(number, given, old);
    engine_unlock();
    KERNEL(rt_sigprocmask, SIG_SETMASK, &mask, NULL, MASK_BYTES);
    return status;
}

/* --- Restartable sequences -------------------------------------------------------------------- */

enum { SIGNATURE_BYTES = 4, NEAR_BYTES = 256 };

static int64_t area_offset;

void rseq_set_up(int64_t offset) {
    area_offset = offset;
}

/* The constant that a mov or a lea gives, or 0. */
static uint64_t constant_of(const struct instruction *instruction) {
    enum { LONG_MOVE_BYTES = 10 };
    if (instruction->is_lea)
        return instruction->is_rip_relative ? instruction->target : 0;
    bool is_to_register = (instruction->opcode & ~7) == MOVE_TO_REGISTER;
    size_t bytes = is_to_register && instruction->length == LONG_MOVE_BYTES ? 8 : 4;
    uint64_t constant = 0;
    if ((is_to_register || instruction->opcode == MOVE_TO_OPERAND) && instruction->length > bytes)
        memcpy(&constant, instruction->bytes + instruction->length - bytes, bytes);
    return constant;
}

/* NULL unless the kernel could take it for one. */
static const struct rseq_cs *descriptor_at(uint64_t address) {
    enum { LOWEST = 1 << 16, KNOWN_FLAGS = 7, LONGEST = 1 << 16 };
    const struct rseq_cs *found = (const struct rseq_cs *)address;
    if (address < LOWEST || address % sizeof *found || !is_readable(address, sizeof *found))
        return NULL;
    bool is_fit = found->version == 0 && found->flags <= KNOWN_FLAGS &&
                  found->post_commit_offset - 1 < LONGEST &&
                  found->abort_ip - found->start_ip >= found->post_commit_offset &&
                  fits_32_bits((int64_t)(found->abort_ip - found->start_ip));
    return is_fit ? found : NULL;
}

/* A program that registers a thread itself may choose another. */
static bool is_usual_signature(uint64_t address) {
    uint32_t word;
    __builtin_memcpy(&word, (const void *)address, sizeof word);
    return word == 0x53053053;
}

static bool takes_descriptor(const struct instruction *instruction) {
    const struct rseq_cs *sequence = descriptor_at(constant_of(instruction));
    if (!sequence)
        return false;
    uint64_t signature = sequence->abort_ip - SIGNATURE_BYTES;
    return sequence->start_ip - real_address(instruction->pc) < NEAR_BYTES ||
           (is_readable(signature, SIGNATURE_BYTES) && is_usual_signature(signature));
}

static bool stores_before_signature(const struct instruction *instruction, uint64_t limit) {
    if (instruction->opcode != MOVE_FROM_REGISTER || !instruction->writes_memory ||
        instruction->registers_used & 1U << RSP)
        return false;
    uint64_t start = real_address(end_of(instruction));
    uint64_t bytes = MIN(limit - end_of(instruction), NEAR_BYTES);
    for (uint64_t offset = 0; offset + SIGNATURE_BYTES <= bytes; offset++)
        if (is_usual_signature(start + offset))
            return true;
    return false;
}

bool rseq_is_started_by(const struct instruction *instruction, uint64_t limit) {
    return instruction->kind == KIND_PLAIN &&
           (takes_descriptor(instruction) || stores_before_signature(instruction, limit));
}

bool rseq_abort_if_begun(struct thread *thread) {
    if (!area_offset)
        return false;
    const struct rseq *area =
        (const struct rseq *)(program_thread_pointer() + (uint64_t)area_offset);
    const struct rseq_cs *sequence =
        descriptor_at(__atomic_load_n(&area->rseq_cs, __ATOMIC_RELAXED));
    if (sequence && real_address(thread->pc) - sequence->start_ip < sequence->post_commit_offset)
        thread->pc = sequence->abort_ip;
    return sequence;
}
