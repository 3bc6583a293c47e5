/* The fixed randomness of a repeatable run.
 *
 * Each thread has a stream of its own, from SplitMix64. Its seed follows from its parent's, and
 * from how many tasks the parent had started. So a stream does not depend on how threads
 * interleave, and processes that run side by side do not choose the same temporary names. */
#include "core/randomness.h"

#include "core/layout.h"
#include "core/syscalls.h"
#include "x86/fixed_cpu.h"
#include "x86/runtime.h"

#include <sys/uio.h>

#define GOLDEN_GAMMA UINT64_C(0x9e3779b97f4a7c15)

static uint64_t mix(uint64_t word) {
    word = (word ^ word >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
    word = (word ^ word >> 27) * UINT64_C(0x94d049bb133111eb);
    return word ^ word >> 31;
}

uint64_t randomness_next(struct thread *thread) {
    return mix(thread->random.seed + ++thread->random.draws * GOLDEN_GAMMA);
}

uint64_t randomness_branch(struct thread *thread) {
    return mix(thread->random.seed - ++thread->random.branches * GOLDEN_GAMMA);
}

static void fill(struct thread *thread, char *to, size_t bytes) {
    for (size_t at = 0; at < bytes; at += sizeof(uint64_t)) {
        uint64_t word = randomness_next(thread);
        memcpy(to + at, &word, MIN(sizeof word, bytes - at));
    }
}

/* --- The random devices ----------------------------------------------------------------------- */

static bool is_random_device(int descriptor) {
    enum { RANDOM = 0x108, URANDOM = 0x109 }; /* major 1, minors 8 and 9 */
    struct stat file = {0};
    return stat_descriptor(descriptor, &file) && S_ISCHR(file.st_mode) &&
           (file.st_rdev == RANDOM || file.st_rdev == URANDOM);
}

static bool may_have_device;

void randomness_watch_reads(void) {
    may_have_device = true;
    syscalls_watch(SYS_read);
    syscalls_watch(SYS_pread64);
    syscalls_watch(SYS_readv);
    syscalls_watch(SYS_preadv);
    syscalls_watch(SYS_preadv2);
}

void randomness_start(struct thread *thread) {
    enum { REDIRECTED_DESCRIPTORS = 10 }; /* as far as any shell can */
    thread->random.seed = engine.control->machine.seed;
    syscalls_watch(SYS_getrandom);
    syscalls_watch(SYS_getpid);
    for (int descriptor = 0; descriptor < REDIRECTED_DESCRIPTORS; descriptor++)
        if (is_random_device(descriptor))
            randomness_watch_reads();
}

/* The kernel reads first, so the buffers are known to be good as far as its result. */
static long read_fixed(struct thread *thread, const struct iovec *parts, size_t count) {
    engine_unlock();
    long result = forward_syscall(thread);
    for (size_t left = (size_t)MAX(result, 0); left > 0 && count > 0; parts++, count--) {
        size_t bytes = MIN(left, parts->iov_len);
        fill(thread, parts->iov_base, bytes);
        left -= bytes;
    }
    engine_lock();
    return result;
}

/* --- The date as a seed ----------------------------------------------------------------------- */

/* A date that goes nowhere but to the C library's generator can safely be a fixed one. The function
 * may be yet to be bound, so it is known by the relocation of its slot in the program. */

/* The loader may have added the bias already. */
static uint64_t dynamic_value(int64_t tag, bool is_address) {
    uint64_t bias = layout_program.bias;
    for (const Elf64_Phdr *segment = layout_program.first; segment < layout_program.end; segment++)
        for (const Elf64_Dyn *at = (const Elf64_Dyn *)(bias + segment->p_vaddr);
             segment->p_type == PT_DYNAMIC && at->d_tag != DT_NULL; at++)
            if (at->d_tag == tag)
                return at->d_un.d_val + (is_address && at->d_un.d_val < bias ? bias : 0);
    return 0;
}

static bool is_seeders_slot(uint64_t slot, int64_t table_tag, int64_t size_tag) {
    const Elf64_Sym *symbols = (const Elf64_Sym *)dynamic_value(DT_SYMTAB, true);
    const char *names = (const char *)dynamic_value(DT_STRTAB, true);
    const Elf64_Rela *at = (const Elf64_Rela *)dynamic_value(table_tag, true);
    for (size_t left = dynamic_value(size_tag, false) / sizeof *at; symbols && names && at && left;
         left--, at++) {
        if (layout_program.bias + at->r_offset != slot)
            continue;
        const char *name = names + symbols[ELF64_R_SYM(at->r_info)].st_name;
        return is_same_text(name, "srand") || is_same_text(name, "srandom") ||
               is_same_text(name, "srand48");
    }
    return false;
}

bool randomness_is_seeded_by(const struct thread *thread) {
    uint64_t slot = fixed_cpu_slot_given_result(thread);
    return slot && (is_seeders_slot(slot, DT_JMPREL, DT_PLTRELSZ) ||
                    is_seeders_slot(slot, DT_RELA, DT_RELASZ));
}

/* --- Seeds with the date and the process's id stirred in -------------------------------------- */

/* Ruby seeds its hash tables from getrandom(), XORs the date's nanoseconds and seconds into the
 * first two words, and then its id into the third. Neither the date nor the id can safely be faked.
 * So if it asks for its id with just that date in those words, the same XORs are made here, and
 * cancel its own. */

static void note_seed(struct thread *thread, uint64_t address, long bytes) {
    struct stirred_seed *seed = &thread->random.stirred;
    *seed = (struct stirred_seed){0};
    if (bytes >= (long)(3 * sizeof(uint32_t)) && address % sizeof(uint32_t) == 0) {
        seed->address = address;
        memcpy(seed->words, (const void *)address, sizeof seed->words);
    }
}

void randomness_note_date(struct thread *thread, struct timespec date) {
    thread->random.stirred.date[0] = (uint32_t)date.tv_nsec;
    thread->random.stirred.date[1] = (uint32_t)date.tv_sec;
}

static void unstir_seed(struct thread *thread) {
    struct stirred_seed seed = thread->random.stirred;
    uint32_t *words = (uint32_t *)seed.address;
    thread->random.stirred.address = 0;
    if (!words || !seed.date[1] || !is_readable(seed.address, 3 * sizeof *words) ||
        words[0] != (seed.words[0] ^ seed.date[0]) || words[1] != (seed.words[1] ^ seed.date[1]))
        return;
    memcpy(words, seed.words, sizeof seed.words);
    words[2] ^= (uint32_t)KERNEL(getpid, 0);
}

bool randomness_serve(struct thread *thread, long *result) {
    const struct syscall call = syscall_in(&thread->cpu);
    switch (call.number) {
    case SYS_getrandom:
        *result = read_fixed(thread, &(struct iovec){(void *)call.args[0], call.args[1]}, 1);
        note_seed(thread, call.args[0], *result);
        return true;
    case SYS_getpid:
        unstir_seed(thread);
        return false;
    case SYS_read:
    case SYS_pread64:
    case SYS_readv:
    case SYS_preadv:
    case SYS_preadv2:
        if (!may_have_device || !is_random_device((int)call.args[0]))
            return false;
        *result = call.number != SYS_read && call.number != SYS_pread64
                      ? read_fixed(thread, (const struct iovec *)call.args[1], call.args[2])
                      : read_fixed(thread, &(struct iovec){(void *)call.args[1], call.args[2]}, 1);
        return true;
    default:
        return false;
    }
}
