/* The code that counts.
 *
 * A block's weights become a tally: one increment of its class's counter, or else an addition for
 * each event. The tally is emitted where the program is about to overwrite the flags or a register,
 * and spills only if there is no such place.
 *
 * Under `stat`, blocks of equal weights form a class, so one increment counts all their events. A
 * thread that reads its own counts has a plain counter for each event, which is quick to read. */
#include "x86/counting.h"

#include "core/repeatable.h"
#include "x86/heap.h"

/* --- Overhead --------------------------------------------------------------------------------- */

/* The instructions that branches.c, links.c, checks.c and logging.c emit, near enough. */
enum {
    CALL_OPERATIONS = 4,
    LOOKUP_OPERATIONS = 13,
    CHECK_OPERATIONS = 8,
    LOGGED_BLOCK_OPERATIONS = 8,
    ENTRY_OPERATIONS = 3,
    LINE_INSTRUCTIONS = 16,
};

static unsigned ending_operations(const struct instruction *last) {
    if (last->kind < KIND_JUMP)
        return 0;
    bool looks_up = last->is_indirect || last->kind >= KIND_RETURN;
    return (last->kind == KIND_CALL ? CALL_OPERATIONS : 0) + (looks_up ? LOOKUP_OPERATIONS : 0);
}

static unsigned logging_operations(const struct source_block *block) {
    const int16_t *weights = block->weights.of;
    uint32_t mode = engine.mode.flags;
    int entries = (mode & LOGS_DATA ? weights[TR_LOADS] + weights[TR_STORES] : 0) +
                  (mode & LOGS_FETCHES ? 1 + (int)block->count / LINE_INSTRUCTIONS : 0) +
                  (mode & LOGS_BRANCHES ? weights[TR_BRANCHES] : 0) +
                  (mode & LOGS_SITES ? (int)block->count : 0);
    if (!logs_all_blocks())
        return mode ? ENTRY_OPERATIONS : 0;
    return LOGGED_BLOCK_OPERATIONS + ENTRY_OPERATIONS * (unsigned)entries;
}

/* A longer loop takes more cycles than an update of its counter does, on any core. */
static bool closes_short_loop(const struct source_block *block) {
    enum { SHORT_LOOP_BYTES = 160 };
    for (const struct instruction *at = block->instructions;
         at < block->instructions + block->count; at++)
        if (at->kind >= KIND_CONDITIONAL && at->kind <= KIND_JUMP && !at->is_indirect &&
            at->pc - at->target <= SHORT_LOOP_BYTES)
            return true;
    return false;
}

/* All of an uncounted block is ours. Rounding keeps the classes few. */
struct overhead overhead_of(const struct source_block *block, const struct code_range *range,
                            unsigned copies, unsigned guarding) {
    enum { ROUNDED = 4 };
    unsigned count = (unsigned)block->count;
    bool is_ours = is_uncounted(block->instructions[0].pc);
    unsigned operations =
        guarding + ending_operations(&block->instructions[count - 1]) +
        heap_operations(block->instructions[0].pc, &block->instructions[count - 1]) +
        (range->may_change ? CHECK_OPERATIONS + count : 0) +
        (is_ours ? 2 * count : logging_operations(block));
    return (struct overhead){(operations * copies + ROUNDED / 2) / ROUNDED * ROUNDED,
                             copies == 1 && !is_ours && closes_short_loop(block), copies};
}

/* --- Tallies ---------------------------------------------------------------------------------- */

enum { CLASS_STRIPES = 4 };

static uint32_t plain_offset(size_t event, unsigned stripe) {
    return (uint32_t)(AT_COUNTERS + (event * TR_STRIPES + stripe % TR_STRIPES) * sizeof(uint64_t));
}

bool is_same_class(const struct tr_class *one, const struct tr_class *other) {
    return one->stripe == other->stripe && one->is_loop_turn == other->is_loop_turn &&
           one->operations == other->operations && one->operation == other->operation &&
           weights_are_equal(&one->weights, &other->weights);
}

/* Adds it only if there are fewer than `most`. Other processes add classes too, with no lock
 * between us. */
static int find_class(const struct tr_class *class, uint32_t most) {
    struct tr_control *control = engine.control;
    const word_pair *pairs = (const word_pair *)class->weights.of;
    uint64_t rest = class->stripe | class->is_loop_turn << 7 | (uint64_t) class->operations << 8 |
                    (uint64_t) class->operation << 24;
    uint32_t hash = (uint32_t)hash_add(hash_add(hash_add(pairs[0][0], rest << 32), pairs[0][1]),
                                       hash_add(0, pairs[1][0]) + pairs[1][1]);
    for (size_t index = hash >> 16; index < (hash >> 16) + LENGTH(control->class_table); index++) {
        uint16_t *slot = &control->class_table[index % LENGTH(control->class_table)];
        uint16_t found = __atomic_load_n(slot, __ATOMIC_ACQUIRE);
        if (found && found <= TR_CLASSES && is_same_class(&control->classes[found - 1], class))
            return found - 1;
        if (found)
            continue;
        uint32_t number = control->class_count < most
                              ? __atomic_fetch_add(&control->class_count, 1, __ATOMIC_RELAXED)
                              : TR_CLASSES;
        if (number >= TR_CLASSES)
            return NO_CLASS;
        control->classes[number] = *class;
        __atomic_store_n(slot, (uint16_t)(number + 1), __ATOMIC_RELEASE);
        return (int)number;
    }
    return NO_CLASS;
}

int class_number(const struct tr_class *class) {
    return find_class(class, TR_CLASSES);
}

static void add_overhead(struct tally *tally, enum tr_overhead kind, unsigned amount,
                         unsigned stripe) {
    ASSERT(tally->count < LENGTH(tally->additions));
    size_t offset = offsetof(struct tr_context, overhead) +
                    (kind * TR_STRIPES + stripe % TR_STRIPES) * sizeof(uint64_t);
    tally->additions[tally->count++] = (struct addition){(uint32_t)offset, (int32_t)amount, {{0}}};
}

/* Each of these is overhead too, so where there are operations the updates count as more of them.
 */
static void plan_plain_overhead(struct tally *tally, struct overhead overhead, unsigned stripe) {
    unsigned updates = (unsigned)tally->count * overhead.copies + 1 + overhead.is_loop_turn;
    if (overhead.operations)
        add_overhead(tally, TR_OPERATIONS, overhead.operations + updates, stripe);
    else
        add_overhead(tally, TR_UPDATES, updates, stripe);
    if (overhead.is_loop_turn)
        add_overhead(tally, TR_LOOP_TURNS, 1, stripe);
}

static void plan_plain(struct tally *tally, const struct tr_weights *weights, unsigned stripe) {
    for (tr_event_set wanted = engine.wanted; wanted; wanted &= wanted - 1) {
        enum tr_event event = tr_first_event(wanted);
        if (!weights->of[event])
            continue;
        struct addition *addition = &tally->additions[tally->count++];
        *addition = (struct addition){plain_offset(event, stripe), weights->of[event], {{0}}};
        addition->weights.of[event] = weights->of[event];
    }
}

static void keep_wanted(struct tr_weights *to, const struct tr_weights *from) {
    const weight_lanes bits = {1, 2, 4, 8, 16, 32, 64, 128};
    for (size_t i = 0; i < 2; i++)
        ((weight_lanes *)to->of)[i] =
            ((const weight_lanes *)from->of)[i] & ((bits & (int16_t)(engine.wanted >> 8 * i)) != 0);
}

static void plan(struct tally *tally, const struct tr_weights *weights, struct overhead overhead,
                 unsigned stripe, uint32_t most_classes) {
    if (!engine.counts_overhead)
        overhead = (struct overhead){0};
    struct tr_class class = {.stripe = (uint8_t)(stripe % CLASS_STRIPES),
                             .is_loop_turn = overhead.is_loop_turn,
                             .operations = (uint16_t)overhead.operations};
    keep_wanted(&class.weights, weights);
    tally->count = 0;
    /* An exact profile's rows count, and no thread reads its own, unless its clocks need that. */
    if ((is_exact_profile() && engine.uses_classes && !is_repeatable()) ||
        (weights_are_equal(&class.weights, &(struct tr_weights){{0}}) && overhead.operations == 0))
        return;
    int number =
        engine.uses_classes && !engine.skips_classes ? find_class(&class, most_classes) : NO_CLASS;
    if (number != NO_CLASS) {
        draft_note_class(number, &class);
        tally->additions[tally->count++] =
            (struct addition){class_counter(number), 1, class.weights};
        return;
    }
    draft_refuse(); /* the next run may have room for the class */
    plan_plain(tally, weights, stripe);
    if (overhead.copies)
        plan_plain_overhead(tally, overhead, stripe);
}

/* Traces have many more different weights than blocks do, and must leave some classes for the first
 * tier of later processes. */
enum { CLASSES_FOR_TRACES = TR_CLASSES - TR_CLASSES / 6 };

/* A long block updates its counter too seldom to need stripes. */
void tally_plan_block(struct tally *tally, const struct source_block *block,
                      const struct tr_weights *weights, struct overhead overhead, unsigned stripe) {
    enum { LONG_INSTRUCTIONS = 24 };
    plan(tally, weights, overhead, block->count < LONG_INSTRUCTIONS ? stripe : 0,
         block->has_legs ? CLASSES_FOR_TRACES : TR_CLASSES);
}

void tally_plan_exit(struct tally *tally, const struct tr_weights *weights, bool is_expected) {
    plan(tally, weights, (struct overhead){0}, 0, is_expected ? CLASSES_FOR_TRACES : 0);
}

void tally_plan(struct tally *tally, const struct tr_weights *weights, unsigned stripe) {
    plan(tally, weights, (struct overhead){0}, stripe, TR_CLASSES);
}

bool tally_fits_flags(const struct tally *tally, enum kills kills) {
    bool only_increments = true;
    for (size_t i = 0; i < tally->count; i++)
        only_increments &= tally->additions[i].amount == 1;
    return kills == KILLS_ALL || (kills == KILLS_ALL_BUT_CARRY && only_increments);
}

static void note_added(struct emitter *emitter, const struct addition *addition) {
    weights_add(&emitter->now.owed, &addition->weights, -1);
    emit_note(emitter);
}

/*     inc qword gs:[COUNTER]      or      add qword gs:[COUNTER], AMOUNT
 *
 * Changes the arithmetic flags; inc leaves the carry. */
void tally_emit_over_flags(struct emitter *emitter, const struct tally *tally) {
    for (const struct addition *at = tally->additions; at < tally->additions + tally->count; at++) {
        bool is_short = at->amount == (int8_t)at->amount;
        EMIT(emitter, 0x65, 0x48, at->amount == 1 ? 0xff : is_short ? 0x83 : 0x81, 0x04, 0x25);
        emit_32(emitter, at->offset);
        draft_note_counter(emitter->at, at->offset);
        if (at->amount != 1)
            emit_bytes(emitter, &at->amount, is_short ? 1 : sizeof at->amount);
        note_added(emitter, at);
    }
}

/*     mov REGISTER, gs:[COUNTER]
 *     lea REGISTER, [REGISTER + AMOUNT]
 *     mov gs:[COUNTER], REGISTER
 */
void tally_emit_over_register(struct emitter *emitter, const struct tally *tally, enum reg reg) {
    for (const struct addition *at = tally->additions; at < tally->additions + tally->count; at++) {
        emit_load(emitter, reg, at->offset);
        draft_note_counter(emitter->at, at->offset);
        emit_advance(emitter, reg, at->amount);
        emit_store(emitter, at->offset, reg);
        draft_note_counter(emitter->at, at->offset);
        note_added(emitter, at);
    }
}

/* r11 seldom holds anything that the next instructions are waiting for. */
void tally_emit_spilling(struct emitter *emitter, const struct tally *tally) {
    if (tally->count == 0)
        return;
    emit_spill(emitter, 1, R11);
    tally_emit_over_register(emitter, tally, R11);
    emit_unspill(emitter, 1);
}

/*     kmovw TO, K     or     kmovq TO, K     or     vmovmskps TO, V    and its kin */
void emit_read_mask(struct emitter *emitter, const struct instruction *instruction, enum reg to) {
    uint8_t modrm = (uint8_t)(0xc0 | (to & 7) << 3 | (instruction->mask & 7));
    uint8_t rex = (to >= R8 ? REX_R : 0) | (instruction->mask >= 8 ? REX_B : 0);
    uint8_t vex = (uint8_t)(0xe1 ^ rex << 5);
    bool is_wide = instruction->lanes * instruction->lane_bytes > 16;
    if (instruction->amount == AMOUNT_MASK_REGISTER)
        EMIT(emitter, 0xc4, vex, instruction->lanes <= 16 ? 0x78 : 0xfb, 0x93, modrm);
    else if (instruction->amount == AMOUNT_MASK_MMX)
        EMIT(emitter, 0x40 | rex, 0x0f, 0xd7, modrm);
    else if (instruction->lane_bytes == 1) /* pmovmskb, as this machine may have no AVX */
        EMIT(emitter, 0x66, 0x40 | rex, 0x0f, 0xd7, modrm);
    else
        EMIT(emitter, 0xc4, vex, (uint8_t)(0x78 | is_wide << 2 | (instruction->lane_bytes == 8)),
             0x50, modrm);
}

/*     spill rax
 *     (save the flags)
 *     (the mask, into rax)
 *     shl rax, 64 - LANES
 *     popcnt rax, rax
 *     mov gs:[amount], rax
 *     (restore the flags)
 *     unspill rax
 */
static void emit_count_lanes(struct emitter *emitter, const struct instruction *instruction) {
    emit_spill(emitter, 0, RAX);
    emit_save_flags(emitter);
    emit_read_mask(emitter, instruction, RAX);
    EMIT(emitter, 0x48, 0xc1, 0xe0, (uint8_t)(64 - instruction->lanes), 0xf3, 0x48, 0x0f, 0xb8,
         0xc0);
    emit_store(emitter, AT_AMOUNT, RAX);
    emit_restore_flags(emitter);
    emit_unspill(emitter, 0);
}

/* A string instruction can be interrupted part-way, and then owes for the elements that are done.
 */
void amount_emit_before(struct emitter *emitter, const struct instruction *instruction) {
    if (instruction->amount != AMOUNT_REPEATS) {
        emit_count_lanes(emitter, instruction);
        return;
    }
    emit_store(emitter, AT_AMOUNT, RCX);
    emitter->now.flags |= STATE_REPEATS;
    emitter->now.per_element = state_intern(&instruction->weights_each);
    emit_note(emitter);
}

/*     not rcx
 *     lea rax, [rax + rcx + 1]          ; these two only after a string instruction
 *
 * and then, for each event:
 *
 *     mov rcx, gs:[COUNTER]
 *     lea rcx, [rcx + SCALE * rax]      ; as often as it takes
 *     mov gs:[COUNTER], rcx
 */
void amount_emit_after(struct emitter *emitter, const struct instruction *instruction) {
    struct tr_weights owed = instruction->weights_each;
    emitter->now.per_element = state_intern(&owed);
    emit_note(emitter);
    emit_spill(emitter, 0, RAX);
    emit_spill(emitter, 1, RCX);
    emit_load(emitter, RAX, AT_AMOUNT);
    if (instruction->amount == AMOUNT_REPEATS)
        EMIT(emitter, 0x48, 0xf7, 0xd1, 0x48, 0x8d, 0x44, 0x08, 0x01);
    for (size_t event = 0; event < TR_WEIGHED_EVENTS; event++) {
        if (!owed.of[event])
            continue;
        emit_load(emitter, RCX, plain_offset(event, 1));
        for (int power; owed.of[event]; owed.of[event] = (int16_t)(owed.of[event] - (1 << power))) {
            power = MIN(31 - __builtin_clz((unsigned)owed.of[event]), 3);
            EMIT(emitter, 0x48, 0x8d, 0x0c, (uint8_t)(power << 6 | RCX));
        }
        emit_store(emitter, plain_offset(event, 1), RCX);
        emitter->now.per_element = state_intern(&owed);
        emit_note(emitter);
    }
    emitter->now.flags &= (uint8_t)~STATE_REPEATS;
    emit_unspill(emitter, 1);
    emit_unspill(emitter, 0);
}
