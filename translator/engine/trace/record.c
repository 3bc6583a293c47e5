#include "trace/record.h"

#include "counting.h"
#include "trace/pen.h"

enum { INSTRUCTION_WORDS = 32 }; /* more than any one adds */

/* The replay finds these in other entries, with their addresses or outcomes. */
#define UNWEIGHED (TR_MEMORY_EVENTS | TR_BIT(TR_BRANCHES_TAKEN))

static bool mode_has(uint32_t flag) {
    return engine.mode.flags & flag;
}

/* Those that the block leaves alone for longest, from an instruction on. */
static unsigned unused_registers(const struct source_block *block, size_t index) {
    unsigned unused = UINT16_MAX & ~(1U << RSP);
    for (; index < block->count; index++) {
        unsigned fewer = unused & ~block->instructions[index].registers_used;
        if (!(fewer & (fewer - 1)))
            break;
        unused = fewer;
    }
    return unused;
}

static uint64_t last_line(const struct instruction *instruction) {
    return (end_of(instruction) - 1) / TR_LINE_BYTES;
}

/* The first of its lines that the event buffer needs, which may be past its last. A few
 * neighbouring lines are in different sets, so fetching one of them again changes nothing. A call's
 * code is shared between blocks, so its entries must not depend on what precedes it. */
static uint64_t take_new_lines(struct emitter *emitter, const struct instruction *instruction) {
    enum { NEIGHBOURS = 4 };
    struct tr_range *fetched = &emitter->fetched;
    uint64_t first = instruction->pc / TR_LINE_BYTES;
    if (!mode_has(LOGS_FETCHES))
        return UINT64_MAX;
    if (first < fetched->start || first > fetched->end || instruction->kind == KIND_CALL)
        *fetched = (struct tr_range){first, first};
    first = fetched->end;
    fetched->end = MAX(fetched->end, last_line(instruction) + 1);
    fetched->start = MAX(fetched->start + NEIGHBOURS, fetched->end) - NEIGHBOURS;
    return first;
}

static bool is_predicted(const struct instruction *instruction) {
    const int16_t *weights = instruction->weights.of;
    return mode_has(LOGS_BRANCHES) &&
           (weights[TR_BRANCHES_CONDITIONAL] || weights[TR_BRANCHES_INDIRECT]);
}

/* longjmp() and exceptions end in an indirect jump, with the stack pointer already moved. */
static bool moves_between_frames(const struct instruction *instruction) {
    return mode_has(LOGS_CALLS) &&
           (instruction->kind == KIND_CALL || instruction->kind == KIND_RETURN ||
            (instruction->kind == KIND_JUMP && instruction->is_indirect));
}

enum {
    XCHG = 0x87,
    MOV_TO_RM = 0x89,
    MOV_FROM_RM = 0x8b,
    LEA = 0x8d,
    XCHG_RSP = 0x94,
    POP_RSP = 0x5c
};

static bool moves_register(const struct instruction *instruction) {
    return (instruction->opcode == MOV_TO_RM || instruction->opcode == MOV_FROM_RM) &&
           instruction->bytes[instruction->modrm_offset] >= 0xc0;
}

static bool is_add_sub_or_and(uint8_t opcode) {
    return opcode == 0x81 || opcode == 0x83 || opcode <= 0x05 || (opcode >= 0x20 && opcode <= 0x2d);
}

/* Clang makes room for an array by way of another register. */
static bool comes_from_rsp(const struct source_block *block, size_t index, unsigned source) {
    for (const struct instruction *at = &block->instructions[index]; at-- > block->instructions;)
        if (at->registers_written & source && !is_add_sub_or_and(at->opcode))
            return moves_register(at) && at->registers_used & 1U << RSP;
    return false;
}

/* Whether it may switch stacks. What comes from rsp or the frame pointer is taken not to. */
static bool loads_rsp(const struct source_block *block, size_t index) {
    const struct instruction *instruction = &block->instructions[index];
    unsigned others = instruction->registers_used & ~(1U << RSP | 1U << RBP);
    if (!mode_has(LOGS_CALLS) || instruction->kind != KIND_PLAIN ||
        !(instruction->registers_written & 1U << RSP))
        return false;
    if (moves_register(instruction))
        return others && !comes_from_rsp(block, index, others);
    if (instruction->opcode == LEA)
        return others || instruction->is_rip_relative;
    return instruction->opcode == MOV_FROM_RM || instruction->opcode == XCHG ||
           instruction->opcode == XCHG_RSP || (instruction->opcode == POP_RSP && !others);
}

static uint32_t sampled_in(const struct tr_weights *weights) {
    uint32_t events = 0;
    for (uint32_t rest = engine.mode.sampled & ~UNWEIGHED; rest; rest &= rest - 1)
        events |= weights->of[__builtin_ctz(rest)] ? rest & -rest : 0;
    return events;
}

static uint16_t weight_tag(enum entry_kind kind, const struct tr_weights *weights, int event) {
    return tag_of(kind, (unsigned)(weights->of[event] << EVENT_BITS | event));
}

static void write_mask(struct emitter *emitter, const struct instruction *instruction) {
    emit_read_mask(emitter, instruction, cursor_scratch(emitter));
    append_register(emitter, cursor_scratch(emitter));
}

/* The first entry also tells the replay which instruction it has come to. */
static void write_weights(struct emitter *emitter, const struct instruction *instruction) {
    const struct tr_weights *once = &instruction->weights, *each = &instruction->weights_each;
    if (!sampled_in(once))
        append_constant(emitter, tag_of(ENTRY_WEIGHT, 0), instruction->pc);
    for (uint32_t events = sampled_in(once); events; events &= events - 1)
        append_constant(emitter, weight_tag(ENTRY_WEIGHT, once, __builtin_ctz(events)),
                        instruction->pc);
    for (uint32_t events = sampled_in(each); events; events &= events - 1) {
        append_constant(emitter, weight_tag(ENTRY_LANE_WEIGHT, each, __builtin_ctz(events)),
                        instruction->lanes);
        write_mask(emitter, instruction);
    }
}

static void write_access(struct emitter *emitter, const struct instruction *instruction,
                         const struct access *access) {
    const struct address *address = &access->address;
    uint16_t tag = tag_of(access->kind, access_detail(access->use, access->bytes));
    if (access->lanes.count) {
        uint64_t lanes = 0;
        memcpy(&lanes, &access->lanes, sizeof access->lanes);
        append_constant(emitter, tag, lanes);
        append_address(emitter, address);
        write_mask(emitter, instruction);
        if (access->kind == ENTRY_GATHER)
            append_vector(emitter, access->index_vector, index_words(access->lanes));
    } else if (address->base == NO_REGISTER && address->index == NO_REGISTER && !address->uses_fs) {
        append_constant(emitter, tag, (uint64_t)address->displacement);
    } else {
        append_address(emitter, address);
        set_tag(emitter, tag);
    }
    if (access->kind == ENTRY_BIT || access->kind == ENTRY_TABLE)
        append_register(emitter, access->offset);
}

/* Its last two words are written afterwards, by log_emit_after() or at a signal. */
static void write_repeats(struct emitter *emitter, const struct accesses *accesses) {
    unsigned detail = accesses->each[0].bytes << REPEATS_BITS;
    for (const struct access *at = accesses->each; at < accesses->each + accesses->count; at++)
        detail |= at->address.base == RSI ? READS_SOURCE
                  : at->use == USE_READ   ? READS_DESTINATION
                                          : WRITES_DESTINATION;
    append_constant(emitter, tag_of(ENTRY_REPEATS, detail), 0);
    append_register(emitter, RSI);
    append_register(emitter, RDI);
    emitter->now.buffer.words = emitter->logged += 2;
    emitter->now.flags |= STATE_LOGS_REPEATS;
    emit_note(emitter);
}

/*         spill rcx
 *         loop taken
 *         (clear the entry's detail)
 *     taken:
 *         unspill rcx
 */
static void try_loop(struct emitter *emitter, const struct instruction *branch) {
    emit_spill(emitter, 0, RCX);
    emit_original(emitter, branch);
    uint8_t *after = emitter->at;
    set_tag_byte(emitter, false);
    patch_short(emitter, after);
    emit_unspill(emitter, 0);
}

static void write_branch(struct emitter *emitter, const struct instruction *branch,
                         const struct accesses *accesses) {
    if (branch->weights.of[TR_BRANCHES_CONDITIONAL]) {
        append_constant(emitter, tag_of(ENTRY_CONDITIONAL, true), branch->pc);
        if (branch->kind == KIND_LOOP)
            try_loop(emitter, branch);
        else
            set_tag_condition(emitter, condition_of(branch));
        return;
    }
    append_constant(emitter, tag_of(ENTRY_INDIRECT, 0), branch->pc);
    if (accesses->target_register != NO_REGISTER)
        append_register(emitter, (enum reg)accesses->target_register);
    else
        append_loaded(emitter, &accesses->each[0].address);
}

static void write_stack(struct emitter *emitter, enum stack_detail detail) {
    int64_t popped = detail == AFTER_RETURN ? sizeof(uint64_t) : 0;
    append_address(emitter, &(struct address){RSP, NO_REGISTER, 1, .displacement = popped});
    set_tag(emitter, tag_of(ENTRY_STACK, detail));
}

static void write_frame(struct emitter *emitter, const struct instruction *branch) {
    if (branch->kind == KIND_CALL) {
        append_constant(emitter, tag_of(ENTRY_CALL, 0), real_address(end_of(branch)) - 1);
        append_register(emitter, RSP);
        return;
    }
    write_stack(emitter, branch->kind == KIND_RETURN ? AFTER_RETURN : AT_JUMP);
}

static bool must_release_cursor(const struct emitter *emitter,
                                const struct instruction *instruction) {
    unsigned borrowed =
        1U << borrowed_register(emitter->now.buffer, 0) | 1U << cursor_scratch(emitter);
    return cursor_is_held(emitter) && (instruction->registers_used & borrowed ||
                                       emitter->logged > INT8_MAX - INSTRUCTION_WORDS);
}

void log_emit_before(struct emitter *emitter, const struct source_block *block, size_t index) {
    const struct instruction *instruction = &block->instructions[index];
    struct accesses accesses = {0};
    bool is_counted = !is_uncounted(instruction->pc) && !enters_uncounted(instruction);
    if (is_counted && (mode_has(LOGS_DATA) || is_predicted(instruction)))
        accesses_find(&accesses, instruction);
    size_t access_count = mode_has(LOGS_DATA) ? accesses.count : 0;
    uint64_t line = is_counted ? take_new_lines(emitter, instruction) : UINT64_MAX;
    bool fetches = line <= last_line(instruction);
    bool has_site = mode_has(LOGS_SITES) &&
                    (fetches || access_count || is_predicted(instruction) ||
                     sampled_in(&instruction->weights) || sampled_in(&instruction->weights_each));
    if (must_release_cursor(emitter, instruction))
        cursor_release(emitter);
    if (!cursor_is_held(emitter) &&
        (fetches || has_site || access_count || is_predicted(instruction) ||
         moves_between_frames(instruction) || loads_rsp(block, index)))
        cursor_acquire(emitter, unused_registers(block, index));

    for (; line <= last_line(instruction); line++)
        append_constant(emitter, tag_of(ENTRY_ACCESS, USE_FETCH),
                        line * TR_LINE_BYTES | FETCH_MARK);
    if (has_site)
        write_weights(emitter, instruction);
    if (access_count && instruction->amount == AMOUNT_REPEATS)
        write_repeats(emitter, &accesses);
    else
        for (size_t i = 0; i < access_count; i++)
            write_access(emitter, instruction, &accesses.each[i]);
    if (is_predicted(instruction))
        write_branch(emitter, instruction, &accesses);
    if (moves_between_frames(instruction))
        write_frame(emitter, instruction);
    if (loads_rsp(block, index))
        write_stack(emitter, BEFORE_LOAD);
}

void log_emit_after(struct emitter *emitter, const struct source_block *block, size_t index) {
    if (emitter->now.flags & STATE_LOGS_REPEATS) {
        emitter->logged -= 2;
        append_register(emitter, RSI);
        append_register(emitter, RDI);
        emitter->now.flags &= (uint8_t)~STATE_LOGS_REPEATS;
        emit_note(emitter);
    }
    if (loads_rsp(block, index))
        write_stack(emitter, AFTER_LOAD);
    if (index + 1 == block->count && cursor_is_held(emitter))
        cursor_release(emitter);
}
