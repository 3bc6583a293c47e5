#include "rseq.h"

#include "decoder.h"

#include <linux/rseq.h>

enum { SIGNATURE_BYTES = 4, NEAR_BYTES = 256 };

static int64_t area_offset;

void rseq_set_up(int64_t offset) {
    area_offset = offset;
}

/* The constant that a mov or a lea gives, or 0. */
static uint64_t constant_of(const struct instruction *instruction) {
    enum { MOVE_TO_REGISTER = 0xb8, MOVE_TO_OPERAND = 0xc7, LONG_MOVE_BYTES = 10 };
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
    enum { MOVE_FROM_REGISTER = 0x89 };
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
    return is_in_library() && instruction->kind == KIND_PLAIN &&
           (takes_descriptor(instruction) || stores_before_signature(instruction, limit));
}

bool rseq_abort_if_begun(struct thread *thread) {
    if (!area_offset)
        return false;
    const struct rseq *area = (const struct rseq *)(program_fs_base() + (uint64_t)area_offset);
    const struct rseq_cs *sequence =
        descriptor_at(__atomic_load_n(&area->rseq_cs, __ATOMIC_RELAXED));
    if (sequence && real_address(thread->pc) - sequence->start_ip < sequence->post_commit_offset)
        thread->pc = sequence->abort_ip;
    return sequence;
}
