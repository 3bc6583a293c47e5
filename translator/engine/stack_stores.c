#include "stack_stores.h"

/* A hundred steps, one offset and the block's own length stay within the reach. */
enum { LONGEST_STEP = 1024, LONGEST_OFFSET = STACK_REACH / 2 };

/* An instruction with any other prefix is none of those that we look for. */
static const uint8_t *after_rex(const struct instruction *instruction) {
    return instruction->bytes + ((instruction->bytes[0] & 0xf0) == 0x40);
}

static bool is_at_most(const uint8_t *field, int32_t limit) {
    int32_t value;
    __builtin_memcpy(&value, field, sizeof value);
    return value >= -limit && value <= limit;
}

static bool is_push(const uint8_t *code) {
    return (code[0] & 0xf8) == 0x50 || code[0] == 0x68 || code[0] == 0x6a ||
           (code[0] == 0xff && (code[1] & MODRM_REG) == 6 << 3);
}

/* add rsp, STEP     or     sub rsp, STEP */
static bool is_step(const uint8_t *bytes) {
    return bytes[0] == 0x48 && (bytes[2] == 0xc4 || bytes[2] == 0xec) &&
           (bytes[1] == 0x83 || (bytes[1] == 0x81 && is_at_most(bytes + 3, LONGEST_STEP)));
}

/* mov rbp, rsp */
static bool starts_frame(const struct instruction *instruction) {
    return has_bytes(instruction, (const uint8_t[]){0x48, 0x89, 0xe5}, 3) ||
           has_bytes(instruction, (const uint8_t[]){0x48, 0x8b, 0xec}, 3);
}

/* mov [rsp + OFFSET], SOURCE     or     mov [rbp + OFFSET], SOURCE */
static uint16_t base_of_move(const struct stack_stores *stores,
                             const struct instruction *instruction) {
    enum { NO_OFFSET, SHORT_OFFSET, LONG_OFFSET, ONLY_RSP = 0x24 };
    const uint8_t *code = after_rex(instruction);
    unsigned mode = code[1] >> 6, base = code[1] & 7;
    if ((code[0] != 0x89 && code[0] != 0xc7) || !instruction->writes_memory ||
        instruction->rex & (REX_B | REX_X) ||
        (mode == LONG_OFFSET && !is_at_most(code + 2 + (base == RSP), LONGEST_OFFSET)))
        return 0;
    if (base == RSP && code[2] == ONLY_RSP)
        return stores->rsp;
    return base == RBP && mode != NO_OFFSET ? stores->rbp : 0;
}

void stack_stores_follow(struct stack_stores *stores, const struct instruction *instruction) {
    bool pushes = is_push(after_rex(instruction));
    stores->last_base = pushes ? stores->rsp : base_of_move(stores, instruction);
    if (instruction->registers_written & 1U << RBP)
        stores->rbp = starts_frame(instruction) ? stores->rsp : 0;
    if (instruction->registers_written & 1U << RSP && !pushes && !is_step(instruction->bytes))
        stores->rsp = 0;
}
