/* Part of the seam: reading the program's instructions.
 *
 * Outside x86/, a struct instruction is known by its pc, target, bytes, length, kind and weights,
 * and by whether it is indirect, irregular or writes memory. */
#pragma once

#include "core/thread.h"

/* --- Running the decoder ---------------------------------------------------------------------- */

/* Zydis reads a stack guard through the thread pointer, which is the program's and may point
 * nowhere. The first of these returns what the second puts back. */
uint64_t decoder_begin(struct thread *thread);
void decoder_end(uint64_t thread_pointer);

uint64_t program_thread_pointer(void);

/* Says whether the kernel lets us change fs without a system call. */
void decoder_set_up(bool has_fsgsbase);

/* --- Instructions ----------------------------------------------------------------------------- */

/* What the translator needs to know of one of the program's instructions. */

enum __attribute__((packed)) kind {
    KIND_PLAIN,
    KIND_TRAP, /* plain, but what follows it is seldom code */
    KIND_CONDITIONAL,
    KIND_LOOP, /* conditional on rcx, with only a short form */
    KIND_JUMP,
    KIND_CALL,
    KIND_RETURN,
    KIND_SYSCALL,
    /* These are never copied. The engine deals with them when the program gets there. */
    KIND_MARKER,
    KIND_CUT_OFF, /* it runs into memory that is not executable */
    KIND_UNKNOWN,
    KIND_USES_GS,
    KIND_RESTARTABLE, /* it leads to a restartable sequence */
};

/* The arithmetic flags that an instruction sets without reading any. */
enum __attribute__((packed)) kills { KILLS_NONE, KILLS_ALL_BUT_CARRY, KILLS_ALL };

/* Where the number of elements comes from, when it depends on data. */
enum __attribute__((packed)) amount {
    AMOUNT_NONE,
    AMOUNT_REPEATS,
    AMOUNT_MASK_REGISTER,
    AMOUNT_MASK_VECTOR,
    AMOUNT_MASK_MMX,
};

enum { ENTER_LEVELS = 32 }; /* the level is taken modulo this */

/* Bits of the REX prefix, and the register field of the ModRM byte. */
enum { REX_B = 1, REX_X = 2, REX_R = 4, MODRM_REG = 0x38 };

struct instruction {
    uint64_t pc;
    uint64_t target; /* of a direct branch, or the address of a rip-relative operand */
    uint8_t bytes[16], length;
    enum kind kind;
    enum tr_operation operation;
    bool is_indirect, is_rip_relative, writes_memory;
    bool asks_for_context, leaves_uncounted; /* it is that marker */
    bool is_sigaction_patch;
    bool sets_x87_pointer, pops_flags;
    bool begins_transaction; /* and so is a jump to its fallback */
    enum irregular_kind irregular;
    bool masks_components; /* see x86/fixed_cpu.h */
    bool is_lea;           /* of 64 bits */
    uint8_t opcode, modrm_offset;
    uint8_t rex; /* with the bits of VEX and EVEX in the same places */
    bool uses_fs, has_short_addresses;
    uint16_t released_bytes; /* by a return */
    uint16_t registers_used, registers_written;
    struct {
        int8_t base, index; /* or NO_REGISTER */
        uint8_t scale;      /* or 0 for an instruction that has none such */
    } store;                /* a plain one, to the address in its ModRM byte */

    enum kills kills;
    bool reads_flags, uses_flags; /* the second, in any way */
    int8_t dead_register; /* that it overwrites without reading, and cannot fault before it has */

    struct tr_weights weights;
    enum amount amount;
    struct tr_weights weights_each; /* for each element */
    uint8_t mask, lanes, lane_bytes;
};

/* Reads no further than `limit`. Call it between decoder_begin() and decoder_end(). */
void decode(struct instruction *instruction, uint64_t pc, uint64_t limit);

static inline uint64_t end_of(const struct instruction *instruction) {
    return instruction->pc + instruction->length;
}

/* Stands for the first instruction of uncounted code, as a jump to its other translation. */
static inline bool enters_uncounted(const struct instruction *instruction) {
    return instruction->kind == KIND_JUMP && !instruction->is_indirect &&
           instruction->target == instruction->pc + UNCOUNTED_BIT;
}

/* What a conditional branch adds to TR_BRANCHES_TAKEN if it is. */
static inline int16_t weight_if_taken(const struct instruction *branch) {
    return branch->weights.of[TR_BRANCHES_CONDITIONAL];
}

static inline int condition_of(const struct instruction *branch) {
    return branch->opcode & 0xf;
}

static inline bool has_bytes(const struct instruction *instruction, const uint8_t *bytes,
                             size_t count) {
    return instruction->length == count && memcmp(instruction->bytes, bytes, count) == 0;
}

typedef int16_t weight_lanes __attribute__((vector_size(16), aligned(2), may_alias));

static inline void weights_add(struct tr_weights *to, const struct tr_weights *more, int sign) {
    for (size_t i = 0; i < TR_WEIGHED_EVENTS; i++)
        ASSERT(to->of[i] + sign * more->of[i] == (int16_t)(to->of[i] + sign * more->of[i]));
    weight_lanes *sums = (weight_lanes *)to->of;
    const weight_lanes *terms = (const weight_lanes *)more->of;
    sums[0] += terms[0] * (int16_t)sign;
    sums[1] += terms[1] * (int16_t)sign;
}

static inline bool weights_are_equal(const struct tr_weights *one, const struct tr_weights *other) {
    const weight_lanes *ones = (const weight_lanes *)one->of,
                       *others = (const weight_lanes *)other->of;
    word_pair difference = (word_pair)((ones[0] ^ others[0]) | (ones[1] ^ others[1]));
    return !(difference[0] | difference[1]);
}

/* cpuid and serialize, after which a thread must see what others have done to its code. */
static inline bool serializes(const struct instruction *instruction) {
    return has_bytes(instruction, (const uint8_t[]){0x0f, 0xa2}, 2) ||
           has_bytes(instruction, (const uint8_t[]){0x0f, 0x01, 0xe8}, 3);
}

/* What a thread loses that cannot go on for an instruction of this kind. */
static inline enum tr_loss loss_for(enum kind kind) {
    return kind == KIND_USES_GS       ? TR_USES_GS
           : kind == KIND_RESTARTABLE ? TR_RESTARTABLE
                                      : TR_UNKNOWN_INSTRUCTION;
}

/* A direct call of an entry in the procedure linkage table becomes a call through that entry's
 * pointer, which weighs as both. Any other is left alone. It decodes, no further than `limit`. */
void skip_linkage_table(struct instruction *call, uint64_t limit);

/* --- Heads ------------------------------------------------------------------------------------ */

/* Most of a block is instructions that need nothing but copying. Those that it starts with are its
 * head, and take a fraction of the time, as all that is worked out of each is its length. */

enum { HEAD_INSTRUCTIONS = 32 };

struct head {
    uint64_t pc;
    size_t count;
    /* A bit for each instruction. By the second, it may kill some flags or a register. */
    uint32_t kill_flags, may_make_room;
    uint16_t offsets[HEAD_INSTRUCTIONS + 1];             /* the last is of its end */
    const struct instruction *models[HEAD_INSTRUCTIONS]; /* each with other operands */
    uint8_t bytes[(HEAD_INSTRUCTIONS + 1) * LONGEST_INSTRUCTION + 1];
};

/* Sets the weights to the head's, and returns where it ends. None of it may be uncounted. */
uint64_t head_read(struct head *head, struct tr_weights *weights, uint64_t pc, uint64_t limit);

/* All of one of its instructions. */
void head_decode(struct instruction *instruction, const struct head *head, size_t index);

/* --- Stores in code that may change ----------------------------------------------------------- */

/* Code that may change may do so to its very next instruction, so a check covers it only up to a
 * store. But most stores go to an address that follows from the registers at the block's start. The
 * check can test that address instead, and so cover what comes after. */

/* No store is further than half of this from its address, and a block is shorter than the rest. */
enum { STORE_REACH = 256 << 10, STORE_ADDRESSES = 4 };

struct stores {
    size_t count;
    struct address addresses[STORE_ADDRESSES];
    int8_t origins[REGISTERS]; /* the register whose first value each has, or NO_REGISTER */
};

void stores_begin(struct stores *stores);

/* Takes a block's instructions in order, and no more than a hundred of them. */
void stores_follow(struct stores *stores, const struct instruction *instruction);

/* Adds the address of a store that is to be followed next. False if it cannot be told. */
bool stores_add(struct stores *stores, const struct instruction *store);
