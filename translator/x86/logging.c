/* The code that logs events to a thread's event buffer.
 *
 * A block borrows two registers that it does not use, and writes its entries at offsets from the
 * cursor, which it moves only as it gives them back. Its states say how many words count so far, so
 * a signal leaves the buffer exact. */

#include "x86/body.h"
#include "x86/counting.h"
#include "x86/operands.h"

/* --- The cursor ------------------------------------------------------------------------------- */

/* Code that writes words of the event buffer. It borrows two registers that the program is not
 * using, one for the cursor and one to work in, and never changes the flags. */

static inline bool cursor_is_held(const struct emitter *emitter) {
    return emitter->now.buffer.registers != 0;
}

static inline enum reg cursor_scratch(const struct emitter *emitter) {
    return borrowed_register(emitter->now.buffer, 1);
}

enum { REX = 0x40, REX_W = 0x48, TAG_OFFSET = ADDRESS_BITS / 8 };

static enum reg cursor_of(const struct emitter *emitter) {
    return borrowed_register(emitter->now.buffer, 0);
}

static uint8_t rex_for(unsigned reg, const struct address *address) {
    return (uint8_t)((reg & 8 ? REX_R : 0) | (address->index >= R8 ? REX_X : 0) |
                     (address->base >= R8 ? REX_B : 0));
}

/* The ModRM byte and all after it. */
static void emit_operand(struct emitter *emitter, unsigned reg, const struct address *address) {
    enum { HAS_SIB = 4, NO_INDEX = 4, NO_BASE = 5 };
    bool has_base = address->base != NO_REGISTER, has_index = address->index != NO_REGISTER;
    bool is_short = has_base && address->displacement == (int8_t)address->displacement;
    unsigned base = has_base ? address->base & 7U : NO_BASE;
    unsigned modrm = (is_short ? 0x40 : has_base ? 0x80 : 0) | (reg & 7) << 3;
    if (has_base && !has_index && base != RSP)
        EMIT(emitter, (uint8_t)(modrm | base));
    else
        EMIT(emitter, (uint8_t)(modrm | HAS_SIB),
             (uint8_t)((unsigned)__builtin_ctz(address->scale) << 6 |
                       (has_index ? address->index & 7U : NO_INDEX) << 3 | base));
    emit_bytes(emitter, &address->displacement, is_short ? 1 : sizeof(int32_t));
}

/*     OPCODE REGISTER, [ADDRESS]      or the other way round, as the opcode has it */
static void emit_with_memory(struct emitter *emitter, uint8_t rex, uint8_t opcode, unsigned reg,
                             struct address address) {
    EMIT(emitter, rex | rex_for(reg, &address), opcode);
    emit_operand(emitter, reg, &address);
}

static struct address plus(int base, int64_t displacement) {
    return (struct address){(int8_t)base, NO_REGISTER, 1, .displacement = displacement};
}

static struct address next_word(const struct emitter *emitter) {
    return plus(cursor_of(emitter), emitter->logged * (int64_t)sizeof(uint64_t));
}

static struct address last_tag(const struct emitter *emitter) {
    struct address tag = next_word(emitter);
    tag.displacement += TAG_OFFSET - (int64_t)sizeof(uint64_t);
    return tag;
}

static void note_borrowed(struct emitter *emitter, size_t spill, enum reg reg) {
    uint8_t *registers = &emitter->now.buffer.registers;
    *registers = (uint8_t)((*registers & 0xf0 >> 4 * spill) | (reg ^ RSP) << 4 * spill);
    emit_note(emitter);
}

static uint32_t spill_offset(size_t spill) {
    return (uint32_t)(AT_BUFFER_SPILLS + spill * sizeof(uint64_t));
}

/* Takes the registers. `unused` has a bit for each that may be taken, and at least two.
 *
 *     mov gs:[buffer_spills], CURSOR
 *     mov gs:[buffer_spills + 8], SCRATCH
 *     mov CURSOR, gs:[cursor]
 */
static void cursor_acquire(struct emitter *emitter, unsigned unused) {
    ASSERT(!cursor_is_held(emitter));
    ASSERT(unused & (unused - 1) && !(unused & 1U << RSP));
    static const enum reg least_used[] = {R11, R10, R9,  R8,  R15, R14, R13, R12,
                                          RBP, RBX, RDI, RSI, RDX, RCX, RAX};
    size_t spill = 0;
    for (const enum reg *reg = least_used; spill < 2; reg++) {
        if (unused & 1U << *reg) {
            emit_store(emitter, spill_offset(spill), *reg);
            note_borrowed(emitter, spill++, *reg);
        }
    }
    emit_load(emitter, cursor_of(emitter), AT_CURSOR);
}

/* Moves the thread's cursor past all that was written, and gives the registers back.
 *
 *     lea CURSOR, [CURSOR + 8 * WORDS]
 *     mov gs:[cursor], CURSOR
 *     mov CURSOR, gs:[buffer_spills]
 *     mov SCRATCH, gs:[buffer_spills + 8]
 *
 * A branch that is still to come has its words in the event buffer already, so a signal takes them
 * back.
 * */
static void cursor_release(struct emitter *emitter) {
    ASSERT(cursor_is_held(emitter));
    emit_advance(emitter, cursor_of(emitter), emitter->logged * (int32_t)sizeof(uint64_t));
    emit_store(emitter, AT_CURSOR, cursor_of(emitter));
    emitter->now.buffer.words = (int8_t)(emitter->now.buffer.words - emitter->logged);
    emitter->logged = 0;
    emit_note(emitter);
    for (size_t spill = 0; spill < 2; spill++)
        emit_load(emitter, borrowed_register(emitter->now.buffer, spill), spill_offset(spill));
    emitter->now.buffer.registers = 0;
    emit_note(emitter);
}

/*     mov [CURSOR + OFFSET], REGISTER */
static void append_register(struct emitter *emitter, enum reg reg) {
    ASSERT(cursor_is_held(emitter) && emitter->logged < INT8_MAX);
    emit_with_memory(emitter, REX_W, 0x89, reg, next_word(emitter));
    emitter->logged++;
}

/* Each of these adds a word. */
static void append_constant(struct emitter *emitter, uint16_t tag, uint64_t address) {
    emit_constant(emitter, cursor_scratch(emitter),
                  (uint64_t)tag << ADDRESS_BITS | address_in(address));
    append_register(emitter, cursor_scratch(emitter));
}

/*     mov SCRATCH, gs:[fs_base]
 *     lea SCRATCH, [SCRATCH + SCALE * INDEX + DISPLACEMENT]
 *     lea SCRATCH, [BASE + SCRATCH]
 */
static void emit_thread_local(struct emitter *emitter, struct address address) {
    int8_t scratch = (int8_t)cursor_scratch(emitter), base = address.base;
    address.base = scratch;
    emit_load(emitter, (enum reg)scratch, AT_THREAD_POINTER);
    emit_with_memory(emitter, REX_W, 0x8d, (unsigned)scratch, address);
    if (base != NO_REGISTER)
        emit_with_memory(emitter, REX_W, 0x8d, (unsigned)scratch,
                         (struct address){base, scratch, .scale = 1});
}

/* Returns the register that has it. */
static enum reg emit_address(struct emitter *emitter, const struct address *address) {
    enum reg scratch = cursor_scratch(emitter);
    bool is_simple = address->index == NO_REGISTER && !address->is_short;
    if (address->uses_fs)
        emit_thread_local(emitter, *address);
    else if (is_simple && address->base == NO_REGISTER)
        emit_constant(emitter, scratch, (uint64_t)address->displacement);
    else if (is_simple && address->displacement == 0)
        return (enum reg)address->base;
    else
        emit_with_memory(emitter, address->is_short ? REX : REX_W, 0x8d, scratch, *address);
    return scratch;
}

static void append_address(struct emitter *emitter, const struct address *address) {
    append_register(emitter, emit_address(emitter, address));
}

/* The real fs is used here, since a stale copy of its base could make the load fault. */
static void append_loaded(struct emitter *emitter, const struct address *address) {
    struct address offset = *address;
    offset.uses_fs = false;
    enum reg pointer = emit_address(emitter, &offset);
    if (address->uses_fs)
        EMIT(emitter, 0x64);
    emit_with_memory(emitter, REX_W, 0x8b, cursor_scratch(emitter), plus(pointer, 0));
    append_register(emitter, cursor_scratch(emitter));
}

/* Adds the low part of a vector register.
 *
 *     vmovups gs:[vector_spill], VECTOR        ; with EVEX only where VEX cannot name it
 *     mov SCRATCH, gs:[vector_spill + 8 * N]
 *     mov [CURSOR + OFFSET], SCRATCH           ; these two for each word
 *
 * The event buffer is not aligned for a vector, which AMD's processors can check. */
static void append_vector(struct emitter *emitter, unsigned vector, size_t words) {
    uint32_t spill = offsetof(struct thread, wide.vector_spill);
    struct address to = plus(NO_REGISTER, spill);
    uint8_t extensions = (uint8_t)(0xe1 ^ rex_for(vector, &to) << 5);
    unsigned length = (unsigned)__builtin_ctzl(words / 2);
    if (vector < 16 && length < 2)
        EMIT(emitter, 0x65, 0xc4, extensions, (uint8_t)(0x78 | length << 2), 0x11);
    else
        EMIT(emitter, 0x65, 0x62, extensions | (vector < 16 ? 0x10 : 0), 0x7c,
             (uint8_t)(0x08 | length << 5), 0x11);
    emit_operand(emitter, vector, &to);
    for (uint32_t word = 0; word < words; word++) {
        emit_load(emitter, cursor_scratch(emitter), spill + word * (uint32_t)sizeof(uint64_t));
        append_register(emitter, cursor_scratch(emitter));
    }
}

/* These change the last word: its tag, or the low byte of that.
 *
 *     mov SCRATCH, TAG
 *     mov word [CURSOR + OFFSET], SCRATCH
 *
 * A constant of 16 bits would stall Intel's decoders. */
static void set_tag(struct emitter *emitter, uint16_t tag) {
    enum reg scratch = cursor_scratch(emitter);
    EMIT(emitter, REX | (scratch >= R8 ? REX_B : 0), (uint8_t)(0xb8 | (scratch & 7)));
    emit_32(emitter, tag);
    EMIT(emitter, 0x66);
    emit_with_memory(emitter, REX, 0x89, scratch, last_tag(emitter));
}

/*     mov byte [CURSOR + OFFSET], VALUE */
static void set_tag_byte(struct emitter *emitter, uint8_t value) {
    emit_with_memory(emitter, REX, 0xc6, 0, last_tag(emitter));
    EMIT(emitter, value);
}

/*     setCONDITION [CURSOR + OFFSET] */
static void set_tag_condition(struct emitter *emitter, int condition) {
    struct address tag = last_tag(emitter);
    EMIT(emitter, REX | rex_for(0, &tag), 0x0f, (uint8_t)(0x90 | condition));
    emit_operand(emitter, 0, &tag);
}

/* --- The entries of each instruction ---------------------------------------------------------- */

enum { INSTRUCTION_WORDS = 32 }; /* more than any one adds */

/* The replay finds these in other entries, with their addresses or outcomes. */
#define UNWEIGHED (TR_MEMORY_EVENTS | TR_BIT(TR_BRANCHES_TAKEN))

static bool mode_has(uint32_t flag) {
    return engine.mode.flags & flag;
}

/* A trace's guard may look at the register of the next indirect branch ahead of time. */
static unsigned registers_needed(const struct source_block *block, size_t index) {
    const struct instruction *at = &block->instructions[index], *next = at;
    while (block->passage_count && !is_passage(next) &&
           next + 1 < block->instructions + block->count)
        next++;
    return at->registers_used | next->registers_used;
}

/* Those that the block leaves alone for longest, from an instruction on. */
static unsigned unused_registers(const struct source_block *block, size_t index) {
    unsigned unused = UINT16_MAX & ~(1U << RSP);
    for (; index < block->count; index++) {
        unsigned fewer = unused & ~registers_needed(block, index);
        if (!(fewer & (fewer - 1)))
            break;
        unused = fewer;
    }
    return unused;
}

/* Lines whose numbers differ modulo this are in different sets. Only a command's threads all have
 * caches of a shape that is known here. */
static uint64_t code_sets(void) {
    enum { ASSUMED = 4 };
    struct tr_shape shape = engine.control->geometry.of[TR_L1I];
    return engine.uses_classes && shape.ways ? MIN(shape.lines / shape.ways, 64) : ASSUMED;
}

/* Returns how many of the instruction's lines the event buffer needs. Fetching the newest line of a
 * set again changes nothing. A length of 0 only marks the end of a trace. */
static size_t take_new_lines(struct emitter *emitter, const struct instruction *instruction,
                             uint64_t lines[2]) {
    static uint64_t newest[64];
    size_t count = 0;
    if (!mode_has(LOGS_FETCHES) || instruction->length == 0)
        return 0;
    for (uint64_t line = instruction->pc / TR_LINE_BYTES;
         line * TR_LINE_BYTES < end_of(instruction); line++) {
        size_t set = line & (code_sets() - 1);
        if (!(emitter->fetched >> set & 1) || newest[set] != line)
            lines[count++] = newest[set] = line;
        emitter->fetched |= UINT64_C(1) << set;
    }
    return count;
}

static bool is_predicted(const struct instruction *instruction) {
    const int16_t *weights = instruction->weights.of;
    return mode_has(LOGS_BRANCHES) && instruction->kind != KIND_PLAIN &&
           (weights[TR_BRANCHES_CONDITIONAL] || weights[TR_BRANCHES_INDIRECT]);
}

/* longjmp() and exceptions end in an indirect jump, with the stack pointer already moved. */
static bool moves_between_frames(const struct instruction *instruction) {
    return mode_has(LOGS_CALLS) &&
           (instruction->kind == KIND_CALL || instruction->kind == KIND_RETURN ||
            (instruction->kind == KIND_JUMP && instruction->is_indirect));
}

static bool loads_rsp(const struct source_block *block, size_t index) {
    return mode_has(LOGS_CALLS) && may_switch_stacks(block, index);
}

static tr_event_set sampled_in(const struct tr_weights *weights) {
    tr_event_set events = 0;
    for (tr_event_set rest = engine.mode.sampled & ~UNWEIGHED; rest; rest &= rest - 1)
        events |= weights->of[tr_first_event(rest)] ? rest & -rest : 0;
    return events;
}

static uint16_t weight_tag(enum entry_kind kind, const struct tr_weights *weights,
                           enum tr_event event) {
    return tag_of(kind, (unsigned)weights->of[event] << EVENT_BITS | event);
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
    for (tr_event_set events = sampled_in(once); events; events &= events - 1)
        append_constant(emitter, weight_tag(ENTRY_WEIGHT, once, tr_first_event(events)),
                        instruction->pc);
    for (tr_event_set events = sampled_in(each); events; events &= events - 1) {
        append_constant(emitter, weight_tag(ENTRY_LANE_WEIGHT, each, tr_first_event(events)),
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
        /* Only the top byte of an address on the stack is sure to be 0. */
        if (address->base == RSP && address->index == NO_REGISTER && !address->uses_fs &&
            tag <= UINT8_MAX)
            set_tag_byte(emitter, (uint8_t)tag);
        else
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

static bool must_release_cursor(const struct emitter *emitter, unsigned needed) {
    unsigned borrowed =
        1U << borrowed_register(emitter->now.buffer, 0) | 1U << cursor_scratch(emitter);
    return cursor_is_held(emitter) &&
           (needed & borrowed || emitter->logged > INT8_MAX - INSTRUCTION_WORDS);
}

size_t log_emit_before(struct emitter *emitter, const struct source_block *block, size_t index) {
    const struct instruction *instruction = &block->instructions[index];
    static bool is_redundant[TRACE_INSTRUCTIONS];
    if (index == 0)
        redundant_find(block, is_redundant);
    struct accesses accesses = {0};
    bool is_counted = !is_uncounted(instruction->pc) && !enters_uncounted(instruction);
    bool has_amount = is_exact_profile() && instruction->amount;
    bool may_evict_code = mode_has(LOGS_FETCHES) && evicts_line(instruction);
    bool logs_data = mode_has(LOGS_DATA) || may_evict_code ||
                     (has_amount && instruction->amount == AMOUNT_REPEATS);
    if (is_counted && (logs_data || is_predicted(instruction)))
        accesses_find(&accesses, instruction);
    bool is_implied = mode_has(LOGS_FOR_CORE) && operations_imply(block, index, &accesses);
    size_t access_count = logs_data && !is_implied && !is_redundant[index] ? accesses.count : 0;
    uint64_t lines[2];
    size_t fetches = is_counted ? take_new_lines(emitter, instruction, lines) : 0;
    if (may_evict_code)
        emitter->fetched = 0;
    bool has_site = mode_has(LOGS_SITES) &&
                    (fetches || access_count || is_predicted(instruction) ||
                     sampled_in(&instruction->weights) || sampled_in(&instruction->weights_each));
    if (must_release_cursor(emitter, registers_needed(block, index)))
        cursor_release(emitter);
    if (!cursor_is_held(emitter) &&
        (fetches || has_site || has_amount || access_count || is_predicted(instruction) ||
         moves_between_frames(instruction) || loads_rsp(block, index)))
        cursor_acquire(emitter, unused_registers(block, index));

    int8_t before = emitter->logged;
    for (size_t i = 0; i < fetches; i++)
        append_constant(emitter, tag_of(ENTRY_ACCESS, USE_FETCH),
                        lines[i] * TR_LINE_BYTES | FETCH_MARK);
    if (has_site)
        write_weights(emitter, instruction);
    if (has_amount && instruction->amount != AMOUNT_REPEATS) {
        append_constant(emitter, tag_of(ENTRY_AMOUNT, ACTIVE_LANES), instruction->lanes);
        write_mask(emitter, instruction);
    }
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
    return (size_t)(emitter->logged - before);
}

size_t log_emit_after(struct emitter *emitter, const struct source_block *block, size_t index) {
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
    return loads_rsp(block, index);
}

void log_emit_exit(struct emitter *emitter) {
    if (!cursor_is_held(emitter))
        return;
    emitter->logged = emitter->now.buffer.words;
    cursor_release(emitter);
}
